// Moving a few neighbouring elements at once.
//
// A thread owns the same elements whatever the layout, so every layout gives the same bits. With kDense, the host has
// seen that vectors are whole, adjacent and aligned; without, they move one element at a time.
#pragma once

#include "portable/primitives/numbers.h"

template <typename T, int kSize>
struct alignas(sizeof(T) * kSize < 16 ? sizeof(T) * kSize : 16) Vector {
  T item[kSize];

  WARPWAVE_DEVICE float operator[](int i) const { return to_float(item[i]); }
};

/// Whole words, which the compiler moves in one instruction and keeps packed in registers.
template <typename T, int kSize>
using Words = Vector<uint32, sizeof(T) * kSize / 4>;

/// The elements of a row from `column`, with `fill` from `end` on.
template <int kSize, bool kDense, typename T>
WARPWAVE_DEVICE Vector<T, kSize> load_vector(const T* row, int64 stride, int column, int end, T fill = {}) {
  Vector<T, kSize> vector;
#pragma unroll
  for (int i = 0; i < kSize; ++i) vector.item[i] = fill;
  if constexpr (kDense) {
    auto words = bit_cast<Words<T, kSize>>(vector);
    if (column < end) words = *reinterpret_cast<const Words<T, kSize>*>(row + column);
    if constexpr (sizeof(T) == 2) {
#pragma unroll
      for (uint32& word : words.item) keep_packed(word);
    }
    return bit_cast<Vector<T, kSize>>(words);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      if (column + i < end) vector.item[i] = row[(column + i) * stride];
    return vector;
  }
}

/// Writes the elements that fall before `end`.
template <bool kDense, typename T, int kSize>
WARPWAVE_DEVICE void store_vector(T* row, int64 stride, int column, int end, const Vector<T, kSize>& vector) {
  if constexpr (kDense) {
    if (column < end) *reinterpret_cast<Words<T, kSize>*>(row + column) = bit_cast<Words<T, kSize>>(vector);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      if (column + i < end) row[(column + i) * stride] = vector.item[i];
  }
}

/// The vector whose element `i` is `value(i)`, rounded to `T`.
template <typename T, int kSize, typename Function>
WARPWAVE_DEVICE Vector<T, kSize> make_vector(Function value) {
  if constexpr (Format<T>::kBits == 16) {
    Words<T, kSize> words;
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i) words.item[i] = pack_pair<T>(value(2 * i), value(2 * i + 1));
    return bit_cast<Vector<T, kSize>>(words);
  } else if constexpr (kIsFp8<T> && kSize % 4 == 0) {
    Words<T, kSize> words;
#pragma unroll
    for (int i = 0; i < kSize; i += 4) {
      words.item[i / 4] = pack_fp8_pair<T>(value(i), value(i + 1)) | pack_fp8_pair<T>(value(i + 2), value(i + 3)) << 16;
    }
    return bit_cast<Vector<T, kSize>>(words);
  } else {
    Vector<T, kSize> vector;
#pragma unroll
    for (int i = 0; i < kSize; ++i) vector.item[i] = from_float<T>(value(i));
    return vector;
  }
}
