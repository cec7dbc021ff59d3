// The expand of high ranks and long segments, on Hopper. A block keeps the low-rank rows of 128 tokens in
// registers, and walks its columns, whose rows of B pass through a ring. Each warpgroup takes 64 tokens.
//
// y is never loaded: the L2 cache adds the products to it. Each element gets one addition, so the bits repeat.
//
// Constants: those of portable/lora/hidden.h, kStages; kDense, for B and y.
#include "kernels_cuda/lora/wgmma_ring.h"
#include "kernels_cuda/primitives/mma.h"
#include "portable/lora/hidden.h"

constexpr int kStepColumns = 64, kPrefetchedColumns = 256, kRowsAtOnce = kThreads / 8;
using HiddenTile = SharedTile<kTokens, kRank * sizeof(T)>;
using Stage = SharedTile<kStepColumns, kRank * sizeof(T)>;
static_assert(kThreads == 2 * kTokens && kRank % 64 == 0);

struct Shared {
  uint8 hidden[HiddenTile::kBytes], stages[kStages][Stage::kBytes];
  int tokens[kTokens];
};

WARPWAVE_DEVICE void add_to_chunk(T* chunk, const ChunkWords& words) {
#define WARPWAVE_ADD(type)                                                                                  \
  asm volatile("red.global.add.noftz.v4." type " [%0], {%1, %2, %3, %4};" ::"l"(chunk), "r"(words.item[0]), \
               "r"(words.item[1]), "r"(words.item[2]), "r"(words.item[3])                                   \
               : "memory")
  if constexpr (kSameType<T, float16>) WARPWAVE_ADD("f16x2");
  if constexpr (kSameType<T, bfloat16>) WARPWAVE_ADD("bf16x2");
#undef WARPWAVE_ADD
}

WARPWAVE_DEVICE void add_to_row(const Params& p, T* row, int column, Columns columns, const Chunk& products) {
  if (kDense && columns.begin <= column && column + kChunk <= columns.end)
    return add_to_chunk(row + column, bit_cast<ChunkWords>(products));
#pragma unroll
  for (int j = 0; j < kChunk; ++j) {
    T& element = row[(column + j) * p.y.column_stride()];
    if (columns.has(column + j)) element = from_float<T>(to_float(element) + products[j]);
  }
}

WARPWAVE_DEVICE void expand_slice(const Params& p, Shared& shared, const TokenTile& tile, int slice, Columns columns) {
  const int first = columns.begin / kStepColumns * kStepColumns;
  // The rows of B are put in such an order that a lane's sums with 32 of them are of neighbouring columns.
  const int own_row = threadIdx.x / 8, own_column = own_row % 8 / 2 * 8 + own_row / 8 * 2 + own_row % 2;
  const auto start = [&](Stage stage, int step) {
#pragma unroll
    for (int rows = 0; rows < kStepColumns; rows += kRowsAtOnce) {
      const T* weights =
          p.b.at(tile.adapter, ww::min(first + step * kStepColumns + rows + own_column, columns.end - 1));
#pragma unroll
      for (int chunk = 0; chunk < kRank / kChunk; chunk += 8) {
        copy_chunk<kDense>(stage.chunk(own_row, threadIdx.x % 8, chunk) + rows * 128, weights, p.b.column_stride(),
                           (chunk + threadIdx.x % 8) * kChunk, tile.rank);
      }
    }
  };
  const WgmmaRing<Stage, kStages, decltype(start)> ring(shared_address(shared.stages),
                                                        ceil_div(columns.end - first, kStepColumns), start);

  // Memory would idle while the low-rank rows are added up.
  if (kDense && threadIdx.x < tile.count) {
    prefetch_bytes(p.y.at(shared.tokens[threadIdx.x]) + first,
                   ww::min(columns.end - first, kPrefetchedColumns) / kChunk * 16);
  }
  wait_for_prior_kernel();
  const HiddenTile hidden = {shared_address(shared.hidden)};
  stage_hidden<32>(p, tile.rank, shared.tokens, slice, [&](int row, int word, uint32 pair) {
    store_word(hidden.chunk(row, word / 4 % 8, 0) + word / 32 * HiddenTile::kPanelBytes + word % 4 * 4, pair);
  });
  const int tokens[] = {shared.tokens[warp_index() * 16 + lane_index() / 4],
                        shared.tokens[warp_index() * 16 + lane_index() / 4 + 8]};
  // From shared memory, these would take as much of its time as the weights do.
  uint32 held[kRank / 16][4];
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kRank / 16; ++k)
    ldmatrix<false>(held[k], hidden.chunk(warp_index() * 16 + lane_index() % 16, lane_index() / 16, 2 * k));
  float sums[kStepColumns / 8][4];
  const auto multiply = [&](Stage stage) {
    const uint64 weights = matrix_descriptor(stage, 0);
    wgmma_fence();
    wgmma<T, kStepColumns, false, false>(sums, held[0], weights);
#pragma unroll
    for (int k = 1; k < kRank / 16; ++k)
      wgmma<T, kStepColumns, false, true>(sums, held[k], weights + (k / 4 * Stage::kPanelBytes + k % 4 * 32) / 16);
  };
  ring.run(multiply, [&](int step) {
    // An addition that misses the L2 cache is slow. Two threads fetch a token's lines for two later steps.
    const int token = shared.tokens[threadIdx.x / 2];
    const int ahead = first + (step + threadIdx.x % 2) * kStepColumns + kPrefetchedColumns;
    if (kDense && step % 2 == 0 && token >= 0 && ahead < columns.end) prefetch_line(p.y.at(token) + ahead);
    fence_registers(sums);
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const int r = n / 2, half = n % 2;
      if (tokens[r] < 0) continue;
      add_to_row(p, p.y.at(tokens[r]), first + step * kStepColumns + 32 * half + lane_index() % 4 * kChunk, columns,
                 make_vector<T, kChunk>([&](int j) { return sums[4 * half + j / 2][2 * r + j % 2]; }));
    }
  });
  // The next slice replaces what the other warpgroup may still be reading.
  __syncthreads();
}

WARPWAVE_KERNEL(sm90_lora_expand, kThreads) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared);
  wait_unless_fused();
  const TokenTile tile = find_tile<kTokens>(p, block_index() / p.parts);
  if (const int row = thread_index(); row < kTokens) shared.tokens[row] = row < tile.count ? tile.token(p, row) : -1;
  __syncthreads();
  for (int slice = 0; slice < p.slices && tile.rank > 0; ++slice) {
    const Columns columns = columns_of_slice(p, slice);
    if (columns.begin < columns.end) expand_slice(p, shared, tile, slice, columns);
  }
  // Even a block with no work waits, so that this kernel ends after the one before it.
  wait_for_prior_kernel();
}
