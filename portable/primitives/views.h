// How tensors reach a kernel. warpwave/jit/params.py packs each of these.
#pragma once

#include "portable/primitives/numbers.h"

/// A tensor of any strides, counted in elements. `data` is null for an absent one.
template <typename T, int kRank>
struct View {
  T* data;
  int64 stride[kRank];

  /// The address at the leading indices given.
  template <typename... Index>
  WARPWAVE_DEVICE T* at(Index... index) const {
    int dim = 0;
    int64 offset = 0;
    ((offset += index * stride[dim++]), ...);
    return data + offset;
  }

  WARPWAVE_DEVICE int64 column_stride() const { return stride[kRank - 1]; }
};

/// A vector or matrix of int32 or int64. The width is decided at run time, to save variants.
struct Indices {
  const void* data;
  int64 row_stride, stride, is_wide;

  WARPWAVE_DEVICE int64 at(int64 row, int64 column) const {
    const int64 offset = row * row_stride + column * stride;
    return is_wide ? static_cast<const int64*>(data)[offset] : static_cast<const int32*>(data)[offset];
  }

  WARPWAVE_DEVICE int64 operator[](int64 index) const { return at(0, index); }

  WARPWAVE_DEVICE void set(int64 row, int64 column, int64 value) const {
    const int64 offset = row * row_stride + column * stride;
    if (is_wide) {
      static_cast<int64*>(const_cast<void*>(data))[offset] = value;
    } else {
      static_cast<int32*>(const_cast<void*>(data))[offset] = value;
    }
  }

  WARPWAVE_DEVICE void set(int64 index, int64 value) const { set(0, index, value); }
};

/// Has no branch on the width of the indices, so that several reads are in flight at once.
WARPWAVE_DEVICE int read_clamped(const Indices& indices, int index, int lower, int upper) {
  const int* words = static_cast<const int*>(indices.data) + (index * indices.stride << indices.is_wide);
  const int low = words[0], high = words[indices.is_wide];
  const bool fits = !indices.is_wide || high == low >> 31;
  return fits ? clamp(low, lower, upper) : high < 0 ? lower : upper;
}

/// Divides a number under 2^31 in two instructions. A plain division takes twenty.
struct Divisor {
  uint32 value, multiplier, shift;

  WARPWAVE_DEVICE uint32 divide(uint32 x) const { return uint64(x) * multiplier >> shift; }
};

/// A number for each index: from a tensor, or the same for all.
struct Floats {
  const float* data;
  int64 stride;
  float constant;

  WARPWAVE_DEVICE float operator[](int64 index) const { return data ? data[index * stride] : constant; }
};

/// The leading dimensions of a row op's tensors, merged as far as the strides of all allow.
template <int kRank>
struct RowShape {
  int64 size[kRank];

  template <typename T>
  WARPWAVE_DEVICE T* row(const View<T, kRank + 1>& view, uint32 index) const {
    int64 offset = 0;
#pragma unroll
    for (int dim = kRank - 1; dim > 0; --dim) {
      offset += index % uint32(size[dim]) * view.stride[dim];
      index /= uint32(size[dim]);
    }
    return view.data + offset + index * view.stride[0];
  }
};
