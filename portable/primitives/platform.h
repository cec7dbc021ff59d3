// What differs between the vendors' compilers. Device code includes no vendor header, so a variant
// compiles in a fraction of a second and needs no toolkit.
#pragma once

using int64 = long long;
using uint64 = unsigned long long;
using uint32 = unsigned int;
using uint16 = unsigned short;
using uint8 = unsigned char;

#if defined(__HIP__)
#define WARPWAVE_DEVICE __attribute__((device, always_inline)) inline
#define WARPWAVE_SHARED __attribute__((shared))
// The body reads `p` where the launch put it. As a parameter it would be copied: to scalar registers, of which there
// are few, or to scratch if a field is chosen at run time.
#define WARPWAVE_KERNEL(name, threads, ...)                                                    \
  WARPWAVE_DEVICE void body_of_##name(const Params& p);                                        \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads),             \
                            amdgpu_waves_per_eu(waves_per_simd(threads, ##__VA_ARGS__)))) void \
  warpwave_##name(Params) {                                                                    \
    body_of_##name(*(const Params*)__builtin_amdgcn_kernarg_segment_ptr());                    \
  }                                                                                            \
  WARPWAVE_DEVICE void body_of_##name(const Params& p)

/// What it takes for the four SIMDs of a compute unit to hold `blocks` at once.
constexpr int waves_per_simd(int threads, int blocks = 1) { return (threads * blocks + 255) / 256; }
#else
#define WARPWAVE_DEVICE __device__ __forceinline__
#define WARPWAVE_SHARED __shared__
/// Defines the kernel of a source file. Its one parameter is `p`, the file's own `Params`.
#define WARPWAVE_KERNEL(name, ...) \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) warpwave_##name(const __grid_constant__ Params p)
#endif

#if defined(__CUDACC_RTC__)
#define WARPWAVE_OFFSET(type, field) ((uint64)__INTADDR__(&((type*)0)->field))
#else
#define WARPWAVE_OFFSET(type, field) __builtin_offsetof(type, field)
#endif

template <typename A, typename B>
constexpr bool kSameType = false;
template <typename A>
constexpr bool kSameType<A, A> = true;

constexpr int kWaveSize = WARPWAVE_WAVE_SIZE;

#if defined(__HIP__)

WARPWAVE_DEVICE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }
WARPWAVE_DEVICE int block_index() { return __builtin_amdgcn_workgroup_id_x(); }
WARPWAVE_DEVICE void wait_for_prior_kernel() {}
WARPWAVE_DEVICE void allow_next_kernel() {}
WARPWAVE_DEVICE void keep_packed(uint32&) {}

WARPWAVE_DEVICE void block_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

WARPWAVE_DEVICE uint32 shuffle_xor_bits(uint32 bits, int lanes) {
  return __builtin_amdgcn_ds_bpermute(((thread_index() % kWaveSize) ^ lanes) * 4, bits);
}

WARPWAVE_DEVICE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
WARPWAVE_DEVICE float fast_log2(float x) { return __builtin_amdgcn_logf(x); }
WARPWAVE_DEVICE float fast_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
WARPWAVE_DEVICE float half_to_float(uint16 bits) { return __builtin_bit_cast(_Float16, bits); }
WARPWAVE_DEVICE float square_root(float x) { return __builtin_sqrtf(x); }
WARPWAVE_DEVICE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
WARPWAVE_DEVICE int leading_zeros(uint64 x) { return __builtin_clzll(x); }
WARPWAVE_DEVICE int popcount(uint32 x) { return __builtin_popcount(x); }

namespace ww {
WARPWAVE_DEVICE float fmax(float a, float b) { return __builtin_fmaxf(a, b); }
WARPWAVE_DEVICE float fmin(float a, float b) { return __builtin_fminf(a, b); }
}  // namespace ww

WARPWAVE_DEVICE uint32 atomic_add(uint32* sum, uint32 x) {
  return __hip_atomic_fetch_add(sum, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

WARPWAVE_DEVICE void atomic_max(uint32* address, uint32 x) {
  __hip_atomic_fetch_max(address, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

WARPWAVE_DEVICE uint32 wave_max(uint32 x) {
#pragma unroll
  for (int lanes = kWaveSize / 2; lanes > 0; lanes /= 2) x = __builtin_elementwise_max(x, shuffle_xor_bits(x, lanes));
  return x;
}

#else

WARPWAVE_DEVICE int thread_index() { return threadIdx.x; }
WARPWAVE_DEVICE int block_index() { return blockIdx.x; }

/// From sm_90 a kernel is launched while the one before it still runs. This waits for that one,
WARPWAVE_DEVICE void join_prior_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// and this lets the next be launched in turn.
WARPWAVE_DEVICE void allow_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Every kernel calls this before it touches global memory.
WARPWAVE_DEVICE void wait_for_prior_kernel() { join_prior_kernel(), allow_next_kernel(); }
WARPWAVE_DEVICE void block_barrier() { __syncthreads(); }

/// After a conditional load. The compiler would unpack the word under the condition, and so wait for each load in turn.
WARPWAVE_DEVICE void keep_packed(uint32& word) { asm("" : "+r"(word)); }

WARPWAVE_DEVICE uint32 shuffle_xor_bits(uint32 bits, int lanes) { return __shfl_xor_sync(~0u, bits, lanes); }

WARPWAVE_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

WARPWAVE_DEVICE float fast_log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

WARPWAVE_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

WARPWAVE_DEVICE float half_to_float(uint16 bits) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
  return wide;
}

WARPWAVE_DEVICE float square_root(float x) { return sqrtf(x); }

/// Rounds once. Written out where the compiler's own choice of fusing could differ between variants.
WARPWAVE_DEVICE float multiply_add(float a, float b, float c) { return __fmaf_rn(a, b, c); }

/// Of a word that is not 0.
WARPWAVE_DEVICE int leading_zeros(uint64 x) { return __clzll(x); }
WARPWAVE_DEVICE int popcount(uint32 x) { return __popc(x); }

/// These two ignore a NaN, and take one instruction.
namespace ww {
WARPWAVE_DEVICE float fmax(float a, float b) { return fmaxf(a, b); }
WARPWAVE_DEVICE float fmin(float a, float b) { return fminf(a, b); }
}  // namespace ww

/// In shared or global memory; returns the sum before. There is none for floats, whose order would change the bits.
WARPWAVE_DEVICE uint32 atomic_add(uint32* sum, uint32 x) { return atomicAdd(sum, x); }
WARPWAVE_DEVICE void atomic_max(uint32* address, uint32 x) { atomicMax(address, x); }

/// The whole wave must call it.
WARPWAVE_DEVICE uint32 wave_max(uint32 x) { return __reduce_max_sync(~0u, x); }

#endif
