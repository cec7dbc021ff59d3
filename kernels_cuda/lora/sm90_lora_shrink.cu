// The shrink of high ranks and long segments, on Hopper. A block multiplies 128 tokens by 128 rows of A, over one
// split-K part. Both pass through a ring, with a block barrier a step, and a warpgroup takes 64 tokens. What TMA can't
// read, such as tokens out of order, all threads copy by cp.async, which is slower.
// The two parts of a split are a cluster. They trade halves of their sums, which leaves the expand a quarter to read.
//
// Constants: those of portable/lora/problem.h, kThreads, kTokens, kRows, kStages, kCluster; kDense, for x and A;
// kDenseHidden; kTmaX and kTmaA, for those that have a map.
#define WARPWAVE_TAKES_TENSOR_MAPS
#include "kernels_cuda/lora/wgmma_ring.h"
#include "portable/lora/mapping.h"

constexpr int kDepth = 64, kRowsAtOnce = kThreads / 8, kPasses = (kTokens + kRows) / kRowsAtOnce;
using Stage = SharedTile<kTokens + kRows, kDepth * sizeof(T)>;
static_assert(kThreads == 2 * kTokens && kSplits == 1 && kCluster <= 2);

/// Of the tiles of eight rows, each block of a cluster finishes so many.
constexpr int kOwnTiles = kRows / 8 / kCluster;

/// Behind the ring lies a barrier for the TMA of each stage.
constexpr int kTmaBytes = (kTmaX * kTokens + kTmaA * kRows) * 128, kBarrierBytes = 128;
WARPWAVE_DEVICE MBarrier landed_by_tma(uint32 step) {
  return {shared_address(dynamic_shared) + kStages * Stage::kBytes + step % kStages * 8};
}

/// Behind those: the other block's sums of this one's tiles, thread by thread, and a barrier that counts them.
constexpr int kTradedBytes = kOwnTiles * kThreads * 16;
WARPWAVE_DEVICE uint32 traded(int tile) { return landed_by_tma(0).address + kBarrierBytes + tile * kThreads * 16; }

WARPWAVE_DEVICE void begin_trading() {
  if (threadIdx.x == 0) {
    const MBarrier landed = {traded(kOwnTiles)};
    landed.init(1), landed.expect_bytes(kTradedBytes), landed.arrive();
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed;");
}

/// Leaves the sums of both blocks of a cluster in the first kOwnTiles: for block 1, those of the later rows.
WARPWAVE_DEVICE void trade(float (&sums)[kRows / 8][4], uint32 own) {
  uint32 others;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(others) : "r"(traded(0)), "r"(own ^ 1));
  asm volatile("barrier.cluster.wait;" ::: "memory");
#pragma unroll
  for (int n = 0; n < kOwnTiles; ++n) {
    float given[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float early = sums[n][i], late = sums[(n + kOwnTiles) % (kRows / 8)][i];
      given[i] = own ? early : late, sums[n][i] = own ? late : early;
    }
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
                     others + (n * kThreads + threadIdx.x) * 16),
                 "r"(others + kTradedBytes), "f"(given[0]), "f"(given[1]), "f"(given[2]), "f"(given[3])
                 : "memory");
  }
  MBarrier{traded(kOwnTiles)}.wait(0);
#pragma unroll
  for (int n = 0; n < kOwnTiles; ++n) {
    uint32 words[4];
    load_chunk(words, traded(n) + threadIdx.x * 16);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[n][i] += bit_cast<float>(words[i]);
  }
}

WARPWAVE_KERNEL(sm90_lora_shrink, kThreads) {
  const int part = block_index() % p.parts, split = part % kCluster, first_row = part / kCluster * kRows;
  if (kTmaBytes && threadIdx.x == 0) {
    if (kTmaX) prefetch_tensor_map(p.x_map);
    if (kTmaA) prefetch_tensor_map(p.a_map);
    for (int step = 0; step < kStages; ++step) landed_by_tma(step).init(1);
    fence_async_proxy();
  }
  __syncthreads();
  wait_for_prior_kernel();
  const TokenTile tile = find_tile<kTokens>(p, block_index() / p.parts);
  const int live_rows = p.slices * tile.rank - first_row;
  if (tile.rank == 0 || (kFused && live_rows <= 0)) return;
  if constexpr (kCluster > 1) begin_trading();

  // A row past the last reaches only sums that are dropped.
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
    if (kTmaBytes && warp_index() == 0 && elect_one()) {
      const MBarrier landed = landed_by_tma(step);
      const int column = begin + step * kDepth;
      landed.expect_bytes(kTmaBytes), landed.arrive();
      if (kTmaX) tma_load(stage.address, p.x_map, landed, column, tile.first, 0, 0);
      if (kTmaA) tma_load(stage.address + kTokens * 128, p.a_map, landed, column, first_row, tile.adapter, 0);
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (pass < kTokens / kRowsAtOnce ? kTmaX : kTmaA) continue;
      copy_chunk<kDense>(stage.chunk(threadIdx.x / 8, threadIdx.x % 8, 0) + pass * kRowsAtOnce * 128, sources[pass],
                         pass < kTokens / kRowsAtOnce ? p.x.column_stride() : p.a.column_stride(),
                         begin + step * kDepth + threadIdx.x % 8 * kChunk, end);
    }
  };
  float sums[kRows / 8][4] = {};
  const auto multiply = [&](Stage stage, int step) {
    if (kTmaBytes) landed_by_tma(step).wait(uint32(step) / kStages % 2);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < kDepth / 16; ++k) {
      wgmma<T, kRows, false, true>(sums, matrix_descriptor(stage, warp_index() / 4 * 64 * 128 + 32 * k),
                                   matrix_descriptor(stage, kTokens * 128 + 32 * k));
    }
  };
  const int steps = ceil_div(ww::max(end - begin, 0), kDepth);
  const WgmmaRing<Stage, kStages, decltype(start)> ring(shared_address(dynamic_shared), steps, start);
  fence_registers(sums);
  ring.accumulate(multiply);
  fence_registers(sums);
  if constexpr (kCluster > 1) trade(sums, split);

#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int token = warp_index() * 16 + 8 * r + lane_index() / 4, own = split * kOwnTiles * 8 + lane_index() % 4 * 2;
    if (token >= tile.count) continue;
    Hidden* row = p.hidden.at(0, tile.token(p, token), first_row + own);
    const int left = p.slices * p.max_rank - first_row - own;
#pragma unroll
    for (int n = 0; n < kOwnTiles; ++n) {
      const auto pair =
          make_vector<Hidden, 2>([&](int j) { return 8 * n + own + j < live_rows ? sums[n][2 * r + j] * scale : 0; });
      store_vector<kDenseHidden>(row, p.hidden.column_stride(), 8 * n, left, pair);
    }
  }
}
