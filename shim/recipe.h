// A recipe: the launches of one call, complete but for the addresses of its tensors.
// warpwave/jit/recipe.py writes the encoding that Recipe's constructor reads.
#pragma once

#include <tvm/ffi/extra/c_env_api.h>

#include <cstring>
#include <vector>

#include "arguments.h"
#include "detail/gpu_runtime.h"

namespace warpwave {

struct Reader {
  std::string_view rest;

  std::string_view bytes(size_t count) {
    if (count > rest.size()) throw std::runtime_error("the recipe is cut short");
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }

  int64_t word() {
    int64_t value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }
};

/// Device memory that belongs to one call. It is returned in stream order, so no two streams or
/// threads ever share it.
class Scratch {
 public:
  Scratch(int64_t bytes, DLDevice device, detail::Stream stream) : stream_(stream) {
    if (bytes == 0) return;
    if (!TVMFFIEnvGetDLPackManagedTensorAllocator()) {
      data_ = static_cast<char*>(detail::allocate_on_stream(bytes, stream));
      return;
    }
    // The framework's allocator is faster than the vendor's and knows its own graph pools.
    DLTensor prototype = {nullptr, device, 1, {kDLUInt, 8, 1}, &bytes, nullptr, 0};
    if (TVMFFIEnvTensorAlloc(&prototype, &tensor_) != 0) throw ErrorAlreadyRaised();
    data_ = first_element(*TVMFFITensorGetDLTensorPtr(tensor_));
  }

  ~Scratch() {
    if (tensor_) {
      TVMFFIObjectDecRef(tensor_);
    } else if (data_) {
      detail::free_on_stream(data_, stream_);
    }
  }

  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  char* data() const { return data_; }

 private:
  detail::Stream stream_;
  TVMFFIObjectHandle tensor_ = nullptr;
  char* data_ = nullptr;
};

class Recipe {
 public:
  explicit Recipe(std::string_view encoded) {
    Reader reader{encoded};
    device_.device_type = static_cast<DLDeviceType>(reader.word());
    device_.device_id = reader.word();
    scratch_bytes_ = reader.word();
    launches_.resize(reader.word());
    for (Launch& launch : launches_) {
      launch.kernel = reinterpret_cast<detail::Kernel>(reader.word());
      launch.shape.blocks = reader.word();
      launch.shape.threads = reader.word();
      launch.shape.shared_bytes = reader.word();
      launch.shape.cluster = reader.word();
      launch.shape.dependent = reader.word();
      launch.params = reader.bytes(reader.word());
      if (launch.params.size() > kMaxParamsBytes) throw std::runtime_error("parameters over 4 KiB");
      for (int64_t patches = reader.word(); patches > 0; --patches) {
        const Patch patch = read_patch(reader);
        if (patch.kind == kSize32 || patch.kind == kSize64) {
          std::memcpy(&launch.params[patch.offset], &patch.shift, patch.kind == kSize32 ? 4 : 8);
        } else {
          launch.patches.push_back(patch);
        }
      }
    }
  }

  /// Launches on the caller's current stream.
  void run(const TVMFFIAny* args) const {
    detail::DeviceGuard guard(device_.device_id);
    const detail::Stream stream = TVMFFIEnvGetStream(device_.device_type, device_.device_id);
    const Scratch scratch(scratch_bytes_, device_, stream);
    Memory own = {scratch.data(), nullptr};
    alignas(128) char params[kMaxParamsBytes];
    for (const Launch& launch : launches_) {
      std::memcpy(params, launch.params.data(), launch.params.size());
      for (const Patch& patch : launch.patches) apply(patch, args, own, params + patch.offset);
      if (launch.shape.threads == 0) {
        call_library(launch.kernel, params, stream);
      } else {
        detail::launch_kernel(launch.kernel, launch.shape, stream, params, launch.params.size());
      }
    }
  }

 private:
  static constexpr size_t kMaxParamsBytes = 4096;
  static constexpr int64_t kScratchSlot = -1, kResultSlot = -2;
  enum Kind : int64_t { kAddress, kInteger, kTensorMap, kSize32, kSize64, kResultPlace };

  /// What no argument holds. A library that allocates its own result writes the address here, for later launches.
  struct Memory {
    char *scratch, *result;
  };

  /// A field of the kernel's parameters that changes from call to call, or in a template from size to size.
  struct Patch {
    Kind kind;
    int64_t offset;  ///< Of the field in the parameters.
    int64_t slot;    ///< The argument that fills it, or a slot of `Memory`.
    int64_t shift;   ///< Bytes added to an address, or the size.
    detail::TensorMapShape map;
  };

  struct Launch {
    detail::Kernel kernel;
    detail::LaunchShape shape;
    std::string params;
    std::vector<Patch> patches;
  };

  static Patch read_patch(Reader& reader) {
    Patch patch = {static_cast<Kind>(reader.word()), reader.word(), reader.word(), reader.word(), {}};
    if (patch.kind != kTensorMap) return patch;
    patch.map.element_bytes = reader.word();
    patch.map.swizzled = reader.word();
    patch.map.rank = reader.word();
    if (patch.map.rank > 5) throw std::runtime_error("a tensor map has at most 5 dimensions");
    for (unsigned dim = 0; dim < patch.map.rank; ++dim) {
      patch.map.sizes[dim] = reader.word();
      patch.map.byte_strides[dim] = reader.word();
      patch.map.box[dim] = reader.word();
    }
    return patch;
  }

  /// A step with no threads names a function that launches kernels itself, such as those of aiter/interface.h.
  static void call_library(detail::Kernel function, const void* params, detail::Stream stream) {
    using Function = const char* (*)(const void* params, void* stream);
    if (const char* error = reinterpret_cast<Function>(function)(params, stream)) throw std::runtime_error(error);
  }

  static void apply(const Patch& patch, const TVMFFIAny* args, Memory& own, char* field) {
    if (patch.kind == kInteger) {
      std::memcpy(field, &args[patch.slot].v_int64, sizeof(int64_t));
      return;
    }
    char* base = patch.kind == kResultPlace   ? reinterpret_cast<char*>(&own.result)
                 : patch.slot == kResultSlot  ? own.result
                 : patch.slot == kScratchSlot ? own.scratch
                                              : first_element(*as_tensor(args[patch.slot]));
    char* address = base + patch.shift;
    if (patch.kind == kTensorMap) {
      detail::encode_tensor_map(field, address, patch.map);
    } else {
      std::memcpy(field, &address, sizeof address);
    }
  }

  DLDevice device_;
  int64_t scratch_bytes_;
  std::vector<Launch> launches_;
};

}  // namespace warpwave
