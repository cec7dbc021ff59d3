// Warp-level tensor-core instructions, from sm_80 on.
#pragma once

#include "kernels_cuda/primitives/memory.h"

/// Four 8 x 8 matrices of 16-bit elements; lanes 8i to 8i + 7 give the rows of matrix i.
template <bool kTransposed>
WARPWAVE_DEVICE void ldmatrix(uint32 (&out)[4], uint32 row_address) {
#define WARPWAVE_LOAD(form)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])                   \
               : "r"(row_address)                                                         \
               : "memory")
  if constexpr (kTransposed) WARPWAVE_LOAD(".trans");
  if constexpr (!kTransposed) WARPWAVE_LOAD("");
#undef WARPWAVE_LOAD
}

/// c (16 x 8) += a (16 x 16) * b (16 x 8). Lane 4g + t holds rows g and g + 8 of c, columns 2t and 2t + 1.
template <typename T>
WARPWAVE_DEVICE void mma(float (&c)[4], const uint32 (&a)[4], uint32 b0, uint32 b1) {
#define WARPWAVE_MMA(type)                                                   \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kSameType<T, float16>) WARPWAVE_MMA("f16");
  if constexpr (kSameType<T, bfloat16>) WARPWAVE_MMA("bf16");
#undef WARPWAVE_MMA
}

/// Bytes `kLow` and `kHigh` of a word of FP8 values, exactly, as a pair of float16.
template <typename Fp8, int kLow, int kHigh>
WARPWAVE_DEVICE uint32 widen_fp8_pair(uint32 word) {
  // e5m2 is the upper byte of a float16.
  const uint32 upper_bytes = __byte_perm(word, 0, 0x0404 | kLow << 4 | kHigh << 12);
  if constexpr (kSameType<Fp8, float8_e5m2>) return upper_bytes;
  uint32 pair;
#if __CUDA_ARCH__ >= 890
  // Both orders in use move whole halves of one permuted word, so its two calls share the permute.
  const uint32 ordered = kHigh == kLow + 1 ? word : __byte_perm(word, 0, 0x3120);
  // Taken apart by a move, the word's upper half needs no shift.
  uint16 halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(ordered));
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(halves[kLow != 0]));
#else
  // Shifted into place the value is 256 times too small. All ones, e4m3's NaN, carries into a float16 NaN.
  const uint32 shifted = upper_bytes >> 1 & 0x3f803f80;
  const uint32 bits = (upper_bytes & 0x80008000) | shifted | ((shifted + 0x00800080) & 0x40004000);
  asm("mul.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(bits), "r"(0x5c005c00));
#endif
  return pair;
}

/// An mma whose B operand is a word of four FP8 values, in the order of the sum.
template <typename Fp8>
WARPWAVE_DEVICE void mma_fp8(float (&c)[4], const uint32 (&a)[4], uint32 b) {
  mma<float16>(c, a, widen_fp8_pair<Fp8, 0, 1>(b), widen_fp8_pair<Fp8, 2, 3>(b));
}

/// A transposing ldmatrix moves FP8 in pairs, so a word has two columns: the even make one mma and the odd another.
template <typename Fp8>
WARPWAVE_DEVICE void mma_fp8_transposed(float (*c)[4], const uint32 (&a)[4], uint32 low, uint32 high) {
  mma<float16>(c[0], a, widen_fp8_pair<Fp8, 0, 2>(low), widen_fp8_pair<Fp8, 0, 2>(high));
  mma<float16>(c[1], a, widen_fp8_pair<Fp8, 1, 3>(low), widen_fp8_pair<Fp8, 1, 3>(high));
}
