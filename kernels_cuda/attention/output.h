// Writing a warp's rows: to `out`, or to a block of scratch when other warps have more of their keys.
#pragma once

#include "kernels_cuda/attention/softmax.h"
#include "portable/primitives/vectors.h"

/// FP8 tiles reach mma.sync in another order, which q and the output follow.
constexpr bool kPermutesColumns = kFp8 && !kOnWgmma;

/// The first of the two neighbouring columns that a lane holds in each half of a step of 16.
WARPWAVE_DEVICE int pair_column(int step, int half) {
  return 16 * step + (kPermutesColumns ? 4 * (lane_index() % 4) + 2 * half : 8 * half + 2 * (lane_index() % 4));
}

template <int kTiles>
WARPWAVE_DEVICE float2 output_pair(const float (&output)[kTiles][4], int r, int step, int half, float factor) {
  if constexpr (kPermutesColumns)
    return {output[2 * step][2 * r + half] * factor, output[2 * step + 1][2 * r + half] * factor};
  return {output[2 * step + half][2 * r] * factor, output[2 * step + half][2 * r + 1] * factor};
}

/// Neighbours trade one of a step's pairs, so that each has four columns in a row, and a store fills whole sectors.
/// Returns the first of those.
template <typename Pair>
WARPWAVE_DEVICE int join_pairs(Pair& first, Pair& second, int step) {
  if constexpr (kPermutesColumns) return pair_column(step, 0);
  const bool is_odd = lane_index() % 2;
  const Pair traded = shuffle_xor(is_odd ? first : second, 1);
  first = is_odd ? traded : first, second = is_odd ? second : traded;
  return pair_column(step, 0) + (is_odd ? 6 : 0);
}

template <int kTiles>
WARPWAVE_DEVICE void write_final(const Params& p, const WarpWork& work, const Softmax& softmax,
                                 const float (&output)[kTiles][4]) {
#pragma unroll
  for (int r = 0; r < kHalves; ++r) {
    const RowPlace place = place_row(kGroup, work.q_start, work.kv_head, work.row(r));
    const Softmax::Total total = softmax.total(r);
    const bool is_live = work.is_live(r);
    float factor = total.factor * finish_row(p, place, total.lse, is_live && lane_index() % 4 == 0);
    if constexpr (kIsScaled) factor *= p.v_scale[work.kv_head];
    T* row = p.out.at(place.token, place.head);
#pragma unroll
    for (int step = 0; step < kValueSteps; ++step) {
      const float2 first = output_pair(output, r, step, 0, factor), second = output_pair(output, r, step, 1, factor);
      Words<T, 4> words = {pack_pair<T>(first.x, first.y), pack_pair<T>(second.x, second.y)};
      const int column = join_pairs(words.item[0], words.item[1], step);
      store_vector<kDenseQ>(row, p.out.column_stride(), column, is_live ? kValueDim : 0, bit_cast<Vector<T, 4>>(words));
    }
  }
}

/// Which part of its rows' keys a warp has, and where the parts go.
struct Split {
  int part, parts, first_block;
};

WARPWAVE_DEVICE MergeJob merge_job(const WarpWork& work, const Split& split, int share, int shares) {
  return {work.q_start, work.first_row, work.rows(), work.kv_head, split.first_block, split.parts, share, shares};
}

template <int kTiles>
WARPWAVE_DEVICE void write_rows(const Params& p, const WarpWork& work, const Split& split, const Softmax& softmax,
                                const float (&output)[kTiles][4]) {
  if (split.parts == 1) return write_final(p, work, softmax, output);
  const Partials partials(p, split.first_block, split.parts);
#pragma unroll
  for (int r = 0; r < kHalves; ++r) {
    const Softmax::Total total = softmax.total(r);
    const int row = lane_index() / 4 + 8 * r, end = work.is_live(r) ? kValueDim : 0;
    if (lane_index() % 4 == 0 && end) *partials.lse(split.part, row) = total.lse;
    const float factor = kIsScaled ? total.factor * p.v_scale[work.kv_head] : total.factor;
#pragma unroll
    for (int step = 0; step < kValueSteps; ++step) {
      float2 first = output_pair(output, r, step, 0, factor), second = output_pair(output, r, step, 1, factor);
      const int column = join_pairs(first, second, step);
      if (column < end)
        *reinterpret_cast<float4*>(partials.output(split.part, row, column)) = {first.x, first.y, second.x, second.y};
    }
  }
}
