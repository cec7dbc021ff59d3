// Merges the parts of split rows, and zeroes the rows of `out` that belong to no request.
//
// There is a warp for each block of scratch. The warps of one set of rows share out its columns, so
// each has about the same to read however many parts there are.
//
// Constants: those of problem.h, kWarps.
#include "kernels_cuda/attention/output.h"

constexpr int kQuads = kValueDim / 4, kInFlight = 4;

/// A weighted sum of parts, relative to the base-2 log-sum-exp `top`.
struct Sum {
  float top, weight, value[4];

  WARPWAVE_DEVICE void raise_to(float higher) {
    const float shrink = higher == top ? 1.0f : fast_exp2(top - higher);
    top = higher;
    weight *= shrink;
#pragma unroll
    for (float& x : value) x *= shrink;
  }

  WARPWAVE_DEVICE void add(float lse, const Vector<float, 4>& part) {
    const float share = lse == -infinity() ? 0.0f : fast_exp2(lse - top);
    weight += share;
#pragma unroll
    for (int i = 0; i < 4; ++i) value[i] = multiply_add(share, part[i], value[i]);
  }
};

WARPWAVE_DEVICE void merge_block(const Params& p, const PartialInfo& info) {
  // A warp's lanes are `width` neighbouring quads of columns, times enough sets to share out the parts.
  const int sets = smaller(1 << (32 - __clz(ceil_div(info.parts, kInFlight) - 1)), 32), width = 32 / sets;
  const int set = lane_index() >> (__ffs(width) - 1), quads = info.rows * kQuads;
  for (int first = info.part * width; first < quads; first += info.parts * width) {
    const int quad = first + (lane_index() & (width - 1));
    const bool is_live = quad < quads;
    const int row = is_live ? quad / kQuads : 0, column = quad % kQuads * 4;
    Sum sum = {-infinity()};
    for (int base = set; base < info.parts; base += sets * kInFlight) {
      float lses[kInFlight], top = sum.top;
      Vector<float, 4> parts[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int part = base + i * sets;
        const int64 at = int64(block_of(p, info, part)) * p.block_rows + row;
        lses[i] = part < info.parts ? p.partial_lses[at] : -infinity();
        parts[i] = load_vector<4, true>(p.partial_outputs + at * kValueDim, 1, column, part < info.parts ? kValueDim : 0);
      }
#pragma unroll
      for (const float lse : lses) top = fmaxf(top, lse);
      sum.raise_to(top);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) sum.add(lses[i], parts[i]);
    }

    float top = sum.top;
    for (int lanes = width; lanes < 32; lanes *= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, lanes));
    sum.raise_to(top);
    for (int lanes = width; lanes < 32; lanes *= 2) {
      sum.weight += __shfl_xor_sync(~0u, sum.weight, lanes);
#pragma unroll
      for (float& x : sum.value) x += __shfl_xor_sync(~0u, x, lanes);
    }
    if (!is_live || set != 0) continue;
    const RowPlace place = place_row(info.q_start, info.kv_head, info.first_row + row);
    const float shrink = finish_row(p, place, sum.top + fast_log2(sum.weight), column == 0);
    const float factor = sum.weight == 0.0f ? 0.0f : shrink * fast_reciprocal(sum.weight);
    store_vector<kDenseQ>(p.out.at(place.token, place.head), p.out.column_stride(), column, kValueDim,
                          make_vector<T, 4>([&](int i) { return sum.value[i] * factor; }));
  }
}

WARPWAVE_DEVICE void zero_padding(const Params& p, int first_token, int end_token, int warp) {
  const int heads = p.kv_heads * kGroup, live = end_token - first_token;
  for (int64 row = warp; row < int64(p.tokens - live) * heads; row += gridDim.x * kWarps) {
    const int padding = uint32(row) / heads, head = uint32(row) % heads;
    const int token = padding < first_token ? padding : padding + live;
    for (int column = lane_index() * 4; column < kValueDim; column += 32 * 4) {
      store_vector<kDenseQ>(p.out.at(token, head), p.out.column_stride(), column, kValueDim, Vector<T, 4>{});
    }
    if (p.lse.data && lane_index() == 0) *p.lse.at(token, head) = -infinity();
  }
}

WARPWAVE_KERNEL(merge_parts, kWarps * 32) {
  const int block = blockIdx.x * kWarps + warp_index();
  wait_for_prior_kernel();
  const int first_token = p.schedule->first_token, end_token = p.schedule->end_token;
  if (block < p.stream_blocks || block < p.stream_blocks + used_tile_blocks(p)) {
    const PartialInfo info = p.partial_infos[block];
    if (info.parts > 0) merge_block(p, info);
  }
  zero_padding(p, first_token, end_token, block);
}
