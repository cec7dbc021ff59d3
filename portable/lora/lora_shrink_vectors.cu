// The shrink with no matrix unit: a block multiplies one token by kRows rows of A.
//
// Constants: those of problem.h; kThreads; kRows; kDense, for x and A.
#include "portable/lora/mapping.h"

/// The chunks of each row that a thread has in flight.
constexpr int kInFlight = kDense ? 2 : 1;
using RowSums = Vector<float, kRows>;

WARPWAVE_KERNEL(lora_shrink_vectors, kThreads) {
  const int first_row = block_index() % p.parts * kRows;
  wait_for_prior_kernel();
  const TokenTile tile = find_tile<1>(p, block_index() / p.parts);
  const int live_rows = p.slices * tile.rank - first_row;
  if (tile.rank == 0 || (kFused && live_rows <= 0)) return;

  const float scale = p.scale[tile.adapter];
  const int depth = live_rows > 0 ? p.in_width : 0;
  RowSums sums = {};
  for (int base = thread_index() * kChunk; base < depth; base += kInFlight * kThreads * kChunk) {
    Chunk x[kInFlight], a[kInFlight][kRows];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int column = base + i * kThreads * kChunk;
      x[i] = load_vector<kChunk, kDense>(p.x.at(tile.first), p.x.column_stride(), column, depth);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const T* weights = p.a.at(tile.adapter, first_row + row);
        a[i][row] = load_vector<kChunk, kDense>(weights, p.a.column_stride(), column, row < live_rows ? depth : 0);
      }
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
#pragma unroll
        for (int j = 0; j < kChunk; ++j) sums.item[row] = multiply_add(x[i][j], a[i][row][j], sums.item[row]);
      }
    }
  }
  sums = team_reduce<kThreads>(sums, [](RowSums one, RowSums other) {
    return make_vector<float, kRows>([&](int row) { return one[row] + other[row]; });
  });
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (thread_index() == row && first_row + row < p.slices * p.max_rank) {
      *p.hidden.at(0, tile.first, first_row + row) = from_float<Hidden>(row < live_rows ? sums[row] * scale : 0.0f);
    }
  }
}
