// Holds the CUDA parts of shim/detail/vendor_abi.h to NVIDIA's own headers. It passes by compiling.
#include <cuda.h>
#include <driver_types.h>

#include <cstddef>

#include "detail/vendor_abi.h"

namespace ours = warpwave::detail::abi::cuda;

constexpr bool both_are(int value, int driver, int runtime) { return value == driver && value == runtime; }

static_assert(both_are(0, CUDA_SUCCESS, cudaSuccess));
static_assert(sizeof(CUresult) == sizeof(int) && sizeof(cudaError_t) == sizeof(int));
static_assert(sizeof(CUdevice) == sizeof(int) && sizeof(CUdeviceptr) == sizeof(void*));

static_assert(both_are(ours::kWarpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE, cudaDevAttrWarpSize));
static_assert(both_are(ours::kMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                       cudaDevAttrMultiProcessorCount));
static_assert(both_are(ours::kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                       cudaDevAttrComputeCapabilityMajor));
static_assert(both_are(ours::kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                       cudaDevAttrComputeCapabilityMinor));
static_assert(both_are(ours::kSharedMemoryOptIn, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                       cudaDevAttrMaxSharedMemoryPerBlockOptin));
static_assert(both_are(ours::kMaxDynamicSharedMemory, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       cudaFuncAttributeMaxDynamicSharedMemorySize));
static_assert(both_are(ours::kClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                       cudaLaunchAttributeClusterDimension));
static_assert(both_are(ours::kProgrammaticSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                       cudaLaunchAttributeProgrammaticStreamSerialization));
static_assert(both_are(ours::kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE, cudaStreamCaptureStatusNone));
static_assert(ours::kDeviceToHost == cudaMemcpyDeviceToHost);

template <typename Ours, typename Theirs>
constexpr bool kSameExtent = sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs);

// A macro, since only offsetof can take the name of a nested field.
#define SAME_FIELD(Ours, our_field, Theirs, their_field)                            \
  static_assert(offsetof(ours::Ours, our_field) == offsetof(Theirs, their_field) && \
                sizeof(static_cast<ours::Ours*>(nullptr)->our_field) ==             \
                    sizeof(static_cast<Theirs*>(nullptr)->their_field))

static_assert(kSameExtent<ours::LaunchAttribute, CUlaunchAttribute>);
SAME_FIELD(LaunchAttribute, id, CUlaunchAttribute, id);
SAME_FIELD(LaunchAttribute, value[0], CUlaunchAttribute, value.clusterDim.x);
SAME_FIELD(LaunchAttribute, value[1], CUlaunchAttribute, value.clusterDim.y);
SAME_FIELD(LaunchAttribute, value[2], CUlaunchAttribute, value.clusterDim.z);
SAME_FIELD(LaunchAttribute, value[0], CUlaunchAttribute, value.programmaticStreamSerializationAllowed);

static_assert(kSameExtent<ours::LaunchAttribute, cudaLaunchAttribute>);
SAME_FIELD(LaunchAttribute, id, cudaLaunchAttribute, id);
SAME_FIELD(LaunchAttribute, value[0], cudaLaunchAttribute, val.clusterDim.x);
SAME_FIELD(LaunchAttribute, value[1], cudaLaunchAttribute, val.clusterDim.y);
SAME_FIELD(LaunchAttribute, value[2], cudaLaunchAttribute, val.clusterDim.z);
SAME_FIELD(LaunchAttribute, value[0], cudaLaunchAttribute, val.programmaticStreamSerializationAllowed);

static_assert(kSameExtent<ours::DriverLaunchConfig, CUlaunchConfig>);
SAME_FIELD(DriverLaunchConfig, grid[0], CUlaunchConfig, gridDimX);
SAME_FIELD(DriverLaunchConfig, grid[1], CUlaunchConfig, gridDimY);
SAME_FIELD(DriverLaunchConfig, grid[2], CUlaunchConfig, gridDimZ);
SAME_FIELD(DriverLaunchConfig, block[0], CUlaunchConfig, blockDimX);
SAME_FIELD(DriverLaunchConfig, block[1], CUlaunchConfig, blockDimY);
SAME_FIELD(DriverLaunchConfig, block[2], CUlaunchConfig, blockDimZ);
SAME_FIELD(DriverLaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
SAME_FIELD(DriverLaunchConfig, stream, CUlaunchConfig, hStream);
SAME_FIELD(DriverLaunchConfig, attributes, CUlaunchConfig, attrs);
SAME_FIELD(DriverLaunchConfig, attribute_count, CUlaunchConfig, numAttrs);

static_assert(kSameExtent<ours::RuntimeLaunchConfig, cudaLaunchConfig_t>);
SAME_FIELD(RuntimeLaunchConfig, grid, cudaLaunchConfig_t, gridDim);
SAME_FIELD(RuntimeLaunchConfig, block, cudaLaunchConfig_t, blockDim);
SAME_FIELD(RuntimeLaunchConfig, shared_bytes, cudaLaunchConfig_t, dynamicSmemBytes);
SAME_FIELD(RuntimeLaunchConfig, stream, cudaLaunchConfig_t, stream);
SAME_FIELD(RuntimeLaunchConfig, attributes, cudaLaunchConfig_t, attrs);
SAME_FIELD(RuntimeLaunchConfig, attribute_count, cudaLaunchConfig_t, numAttrs);

static_assert(ours::kTensorMapBytes == sizeof(CUtensorMap));
static_assert(ours::kTensorMapUint8 == CU_TENSOR_MAP_DATA_TYPE_UINT8);
static_assert(ours::kTensorMapUint16 == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(ours::kTensorMapUint32 == CU_TENSOR_MAP_DATA_TYPE_UINT32);
static_assert(ours::kTensorMapSwizzle128 == CU_TENSOR_MAP_SWIZZLE_128B);
static_assert(ours::kTensorMapPromote128 == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
// encode_tensor_map passes a plain 0 for each of these.
static_assert(CU_TENSOR_MAP_INTERLEAVE_NONE == 0 && CU_TENSOR_MAP_SWIZZLE_NONE == 0 &&
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE == 0);
