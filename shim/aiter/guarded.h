// Keeps AITER's failures from crossing the C interface as exceptions.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <exception>

namespace warpwave {

/// Runs `launch`. Returns null, or the message of what it threw or of a launch that failed.
template <typename Launch>
const char* guarded(Launch launch) noexcept {
  thread_local char message[512];
  try {
    // AITER's launches report only through the thread's last error, so an older one must not be taken for theirs.
    (void)hipGetLastError();
    launch();
    const hipError_t status = hipGetLastError();
    if (status == hipSuccess) return nullptr;
    std::snprintf(message, sizeof message, "AITER's launch failed: %s", hipGetErrorString(status));
  } catch (const std::exception& error) {
    std::snprintf(message, sizeof message, "AITER failed: %s", error.what());
  } catch (...) {
    return "AITER failed with an unknown exception";
  }
  return message;
}

}  // namespace warpwave
