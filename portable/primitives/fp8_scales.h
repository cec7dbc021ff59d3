// The scale of a group of FP8 values, and rounding to it.
#pragma once

#include "portable/primitives/reduce.h"

constexpr float kLeastScale = 0x1p-126f;

/// Of the finite elements; 0 if there are none.
template <typename Element, int kSize>
WARPWAVE_DEVICE float largest_magnitude(const Vector<Element, kSize>& values) {
  float largest = 0.0f;
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    // An infinity times 0 is NaN, which the maximum passes over.
    largest = larger_number(largest, magnitude(multiply_add(values[i], 0.0f, values[i])));
  }
  return largest;
}

template <int kTeam, int kUse = 0>
WARPWAVE_DEVICE float team_largest(float value) {
  return team_reduce<kTeam, kUse>(value, [](float a, float b) { return larger_number(a, b); });
}

/// A finite `x / divisor` to its last place, in fewer instructions than a division.
WARPWAVE_DEVICE float quotient(float x, float divisor, float reciprocal) {
  const float rough = x * reciprocal;
  return multiply_add(-multiply_add(rough, divisor, -x), reciprocal, rough);
}

template <typename Fp8>
WARPWAVE_DEVICE float fp8_scale(float largest) {
  return larger_number(quotient(largest, kLargestFp8<Fp8>, 1.0f / kLargestFp8<Fp8>), kLeastScale);
}

/// `values / scale`, saturated. Quotients of 16-bit values often lie on a tie, so their last place is corrected.
/// A scale that `fp8_scale` did not make may lie outside the range of the fast reciprocal.
template <typename Fp8, bool kIsGiven = false, typename Element, int kSize>
WARPWAVE_DEVICE Vector<Fp8, kSize> quantize(const Vector<Element, kSize>& values, float scale) {
  const float reciprocal = kIsGiven ? 1.0f / scale : fast_reciprocal(scale);
  return make_vector<Fp8, kSize>([&](int i) {
    const float rough = values[i] * reciprocal;
    if constexpr (sizeof(Element) > 2) return rough;
    const float exact = quotient(values[i], scale, reciprocal);
    return exact == exact ? exact : rough;
  });
}
