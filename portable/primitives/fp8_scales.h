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

template <typename Fp8>
WARPWAVE_DEVICE float fp8_scale(float largest) {
  return larger_number(largest / kLargestFp8<Fp8>, kLeastScale);
}

/// `values / scale`, saturated. Quotients of 16-bit values often lie on a tie, so their last place is corrected.
template <typename Fp8, typename Element, int kSize>
WARPWAVE_DEVICE Vector<Fp8, kSize> quantize(const Vector<Element, kSize>& values, float scale) {
  const float reciprocal = 1.0f / scale;
  return make_vector<Fp8, kSize>([&](int i) {
    const float rough = values[i] * reciprocal;
    if constexpr (sizeof(Element) > 2) return rough;
    const float exact = multiply_add(-multiply_add(rough, scale, -values[i]), reciprocal, rough);
    return exact == exact ? exact : rough;
  });
}
