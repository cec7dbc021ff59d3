// What every LoRA kernel is given. warpwave/ops/lora/recipes.py packs it.
//
// Constants: T; Hidden, the type of the low-rank rows; kSplits, how many partial sums each of those is kept as;
// kFused, whether one call runs both halves.
#pragma once

#include "portable/primitives/tiles.h"
#include "portable/primitives/views.h"

struct Params {
#if defined(WARPWAVE_TAKES_TENSOR_MAPS)
  TensorMap x_map, a_map;
#endif
  View<const T, 2> x;
  View<const T, 3> a, b;
  View<T, 2> y;
  View<Hidden, 3> hidden;  ///< [split, token, column]
  Indices adapters, lengths, ranks, slice_offsets;
  Floats scale;
  const int* order;  ///< The token at each place of the segments; null if they are in order.
  int tokens;
  int segments;  ///< -1 if there is an adapter for each token.
  int adapter_count, max_rank, slices, in_width, out_width;
  int parts;      ///< The blocks that share a tile of tokens.
  int part_size;  ///< The columns of x or of y that each takes.
};

/// An expand that follows its own shrink starts only once the shrink has waited for all earlier work. So it may
/// read everything but `hidden` while the shrink runs, and calls wait_for_prior_kernel() when it needs that.
WARPWAVE_DEVICE void wait_unless_fused() {
  if constexpr (!kFused) wait_for_prior_kernel();
}

/// Zeroes all but the first `count` elements. What lies past an adapter's rank may be NaN.
template <typename Element, int kSize>
WARPWAVE_DEVICE Vector<Element, kSize> keep_first(const Vector<Element, kSize>& vector, int count) {
  constexpr int kPerWord = 4 / sizeof(Element);
  auto words = bit_cast<Words<Element, kSize>>(vector);
#pragma unroll
  for (int i = 0; i < kSize / kPerWord; ++i) {
    words.item[i] &= count >= (i + 1) * kPerWord ? ~0u : count > i * kPerWord ? 0xffffu : 0u;
  }
  return bit_cast<Vector<Element, kSize>>(words);
}
