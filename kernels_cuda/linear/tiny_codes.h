// 4-bit weights to bfloat16 in one floating-point operation for each pair, where `decode_nibbles` takes two.
//
// A code that is put among the lowest bits of a bfloat16 is a tiny multiple of its value, subnormal or not. Times a
// huge multiple of the scale, that is the weight. Only a small scale has such a multiple, so a larger one is split, and
// its *excess*, a power of two, is made up for afterwards. Checkpoints seldom have one.
//
// Constants: those of portable/primitives/weights.h, and kZeroPoints.
#pragma once

#include "kernels_cuda/linear/unit.h"

constexpr bool kHasTinyCodes = kSameType<T, bfloat16> && (kFormat == kMxfp4 || (kFormat == kInt4 && !kZeroPoints));

/// For a group of each of two rows. Each member has a half for either row.
class TinyCodes {
  using Unit = LinearUnit;
  static constexpr uint32 kBoth = Unit::kBoth, kOne = 0x3f80 * kBoth, kInfinity = 0x7f80 * kBoth;

 public:
  TinyCodes() = default;

  /// From the scales' bits. The whole warp must call it.
  WARPWAVE_DEVICE TinyCodes(uint32 first, uint32 second) {
    const uint32 scales = __byte_perm(first, second, 0x5410);
    if constexpr (kFormat == kMxfp4) {
      const uint32 small = least(scales, 128 * kBoth);
      for_low_ = for_high_ = (small + 126 * kBoth) << 7, excess_ = (scales - small) << 7;
    } else {
      const uint32 exponents = scales & kInfinity;
      excess_ = exponents - least(exponents, 0x3c80 * kBoth);
      // 2^127 * 4, 16 times that, and -8.
      for_high_ = times(times(scales - excess_, 0x7f00 * kBoth), 0x4080 * kBoth);
      for_low_ = times(for_high_, 0x4180 * kBoth), offset_ = times(scales - excess_, 0xc100 * kBoth);
    }
    has_excess_ = __any_sync(~0u, excess_);
  }

  /// Eight weights of the `i`th row, in the order of `decode_nibbles<true, true>`.
  WARPWAVE_DEVICE ChunkWords decode(uint32 word, int i) const {
    ChunkWords weights;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const uint32 tiny = kFormat == kMxfp4 ? Unit::spread_e2m1(word, j) & 0x81c0 * kBoth : Unit::code_pair(word, j);
      const uint32 offset = kFormat == kMxfp4 ? Unit::kSign : twice(offset_, i);
      weights.item[j] = Unit::multiply_add_pairs(tiny, twice(j % 2 ? for_high_ : for_low_, i), offset);
    }
    return weights;
  }

  /// For operands whose words are of either row in turn.
  template <int kCount>
  WARPWAVE_DEVICE void finish(uint32 (&operands)[kCount][4]) const {
    if (__builtin_expect(!has_excess_, true)) return;
    // The most is 2^127, which only MXFP4's code 255 has, or a scale of INT4 from 2^121 on. That is made NaN.
    const uint32 powers = least(excess_ + kOne, 0x7f00 * kBoth);
    const uint32 factors = powers | ((powers + 0x100 * kBoth) >> 15 & kBoth) * 0xff;
#pragma unroll
    for (int n = 0; n < 4 * kCount; ++n) operands[n / 4][n % 4] = times(operands[n / 4][n % 4], twice(factors, n % 2));
  }

 private:
  WARPWAVE_DEVICE static uint32 times(uint32 a, uint32 b) { return Unit::multiply_add_pairs(a, b, Unit::kSign); }

  WARPWAVE_DEVICE static uint32 least(uint32 a, uint32 b) {
    asm("min.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
  }

  /// In this form it costs no instruction.
  WARPWAVE_DEVICE static uint32 twice(uint32 pair, int i) {
    uint16 halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
    asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[i]));
    return pair;
  }

  uint32 for_low_, for_high_, offset_, excess_;
  bool has_excess_;
};
