// The shrink of high ranks and long segments, on Hopper. A block multiplies 128 tokens by 128 rows of A, over one
// split-K part. All threads copy both through a ring, with a block barrier a step, and a warpgroup takes 64 tokens.
//
// Constants: those of portable/lora/problem.h, kThreads, kTokens, kRows, kStages; kDense, for x and A; kDenseHidden.
#include "kernels_cuda/lora/wgmma_ring.h"
#include "portable/lora/mapping.h"

constexpr int kDepth = 64, kRowsAtOnce = kThreads / 8, kPasses = (kTokens + kRows) / kRowsAtOnce;
using Stage = SharedTile<kTokens + kRows, kDepth * sizeof(T)>;
static_assert(kThreads == 2 * kTokens);

WARPWAVE_KERNEL(sm90_lora_shrink, kThreads) {
  const int part = block_index() % p.parts, split = part % kSplits, first_row = part / kSplits * kRows;
  wait_for_prior_kernel();
  const TokenTile tile = find_tile<kTokens>(p, block_index() / p.parts);
  const int live_rows = p.slices * tile.rank - first_row;
  if (tile.rank == 0 || (kFused && live_rows <= 0)) return;

  // A row past the last repeats that, and reaches only sums that are dropped.
  const T* sources[kPasses];
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int row = pass * kRowsAtOnce + threadIdx.x / 8;
    sources[pass] = pass < kTokens / kRowsAtOnce
                        ? p.x.at(tile.token(p, ww::min(row, tile.count - 1)))
                        : p.a.at(tile.adapter, first_row + ww::min(row - kTokens, live_rows - 1));
  }
  const float scale = p.scale[tile.adapter];
  const int begin = split * p.part_size, end = live_rows > 0 ? ww::min(begin + p.part_size, p.in_width) : 0;
  const auto start = [&](Stage stage, int step) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      copy_chunk<kDense>(stage.chunk(threadIdx.x / 8, threadIdx.x % 8, 0) + pass * kRowsAtOnce * 128, sources[pass],
                         pass < kTokens / kRowsAtOnce ? p.x.column_stride() : p.a.column_stride(),
                         begin + step * kDepth + threadIdx.x % 8 * kChunk, end);
    }
  };
  float sums[kRows / 8][4] = {};
  const auto multiply = [&](Stage stage) {
    fence_registers(sums);
#pragma unroll
    for (int k = 0; k < kDepth / 16; ++k) {
      wgmma<T, kRows, false, true>(sums, matrix_descriptor(stage, warp_index() / 4 * 64 * 128 + 32 * k),
                                   matrix_descriptor(stage, kTokens * 128 + 32 * k));
    }
  };
  WgmmaRing<Stage, kStages, decltype(start)> ring(shared_address(dynamic_shared),
                                                  ceil_div(ww::max(end - begin, 0), kDepth), start);
  ring.run(multiply, [&](int) { fence_registers(sums); });

#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int token = warp_index() * 16 + 8 * r + lane_index() / 4, own = lane_index() % 4 * 2;
    if (token >= tile.count) continue;
    Hidden* row = p.hidden.at(split, tile.token(p, token), first_row + own);
    const int left = p.slices * p.max_rank - first_row - own;
#pragma unroll
    for (int n = 0; n < kRows / 8; ++n) {
      const auto pair =
          make_vector<Hidden, 2>([&](int j) { return 8 * n + own + j < live_rows ? sums[n][2 * r + j] * scale : 0; });
      store_vector<kDenseHidden>(row, p.hidden.column_stride(), 8 * n, left, pair);
    }
  }
}
