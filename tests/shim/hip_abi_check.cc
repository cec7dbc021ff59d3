// Holds the HIP parts of shim/detail/vendor_abi.h, and the calls in gpu_runtime.h, to AMD's own header.
// It passes by compiling and returning 0.
#include <hip/hip_runtime_api.h>

#include <cstddef>

#include "detail/vendor_abi.h"

namespace ours = warpwave::detail::abi::hip;

static_assert(hipSuccess == 0 && sizeof(hipError_t) == sizeof(int) && sizeof(hipDeviceAttribute_t) == sizeof(int));
static_assert(ours::kWarpSize == hipDeviceAttributeWarpSize);
static_assert(ours::kMultiprocessorCount == hipDeviceAttributeMultiprocessorCount);
static_assert(ours::kCapabilityMajor == hipDeviceAttributeComputeCapabilityMajor);
static_assert(ours::kCapabilityMinor == hipDeviceAttributeComputeCapabilityMinor);
static_assert(ours::kSharedMemoryOptIn == hipDeviceAttributeMaxSharedMemoryPerBlock);
static_assert(ours::kNotCapturing == hipStreamCaptureStatusNone && sizeof(hipStreamCaptureStatus) == sizeof(int));
static_assert(ours::kDeviceToHost == hipMemcpyDeviceToHost);

using Ours = ours::DeviceProperties;
using Theirs = hipDeviceProp_tR0600;
static_assert(sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs));
static_assert(offsetof(Ours, name) == offsetof(Theirs, name) && sizeof(Ours::name) == sizeof(Theirs::name));
static_assert(offsetof(Ours, architecture) == offsetof(Theirs, gcnArchName) &&
              sizeof(Ours::architecture) == sizeof(Theirs::gcnArchName));

/// A function converts to this only if it has a form with exactly these parameters.
template <typename... Parameters>
using Takes = hipError_t (*)(Parameters...);

static_assert(sizeof(Takes<int*>{hipGetDevice}) && sizeof(Takes<int>{hipSetDevice}));
static_assert(sizeof(Takes<int*>{hipRuntimeGetVersion}));
static_assert(sizeof(Takes<int*, hipDeviceAttribute_t, int>{hipDeviceGetAttribute}));
static_assert(sizeof(Takes<Theirs*, int>{hipGetDevicePropertiesR0600}));
static_assert(sizeof(Takes<hipModule_t*, const void*>{hipModuleLoadData}));
static_assert(sizeof(Takes<hipFunction_t*, hipModule_t, const char*>{hipModuleGetFunction}));
static_assert(sizeof(Takes<hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                           hipStream_t, void**, void**>{hipModuleLaunchKernel}));
static_assert(sizeof(Takes<void**, size_t, hipStream_t>{hipMallocAsync}));
static_assert(sizeof(Takes<void*, hipStream_t>{hipFreeAsync}));
static_assert(sizeof(Takes<hipStream_t>{hipStreamSynchronize}));
static_assert(sizeof(Takes<hipStream_t, hipStreamCaptureStatus*>{hipStreamIsCapturing}));
static_assert(sizeof(Takes<void*, const void*, size_t, hipMemcpyKind>{hipMemcpy}));

// HIP casts these to pointers, which no constant expression can compare.
int main() {
  return reinterpret_cast<size_t>(HIP_LAUNCH_PARAM_BUFFER_POINTER) != ours::kLaunchBufferPointer ||
         reinterpret_cast<size_t>(HIP_LAUNCH_PARAM_BUFFER_SIZE) != ours::kLaunchBufferSize ||
         reinterpret_cast<size_t>(HIP_LAUNCH_PARAM_END) != ours::kLaunchEnd;
}
