// The expand with no matrix unit: a block takes some columns of one token. A team of kTeam lanes holds a row of B, a
// chunk each, and takes kRows of them.
//
// Constants: those of problem.h; kThreads; kTeam; kRows; kDense, for B.
#include "portable/lora/mapping.h"

constexpr int kTeams = kThreads / kTeam;
static_assert(kSplits == 1 && kTeam <= kWaveSize);

WARPWAVE_DEVICE void expand_slice(const Params& p, const TokenTile& tile, int slice, Columns columns) {
  const int first_rank = thread_index() % kTeam * kChunk;
  const int first_column = block_index() % p.parts * p.part_size + thread_index() / kTeam;
  Chunk b[kRows];
  T y[kRows] = {};
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const int column = first_column + row * kTeams, end = columns.has(column) ? tile.rank : 0;
    b[row] = load_vector<kChunk, kDense>(p.b.at(tile.adapter, column), p.b.column_stride(), first_rank, end);
    if (first_rank == 0 && columns.has(column)) y[row] = *p.y.at(tile.first, column);
  }
  wait_for_prior_kernel();
  const Hidden* of_slice = p.hidden.at(0, tile.first, slice * tile.rank);
  const auto hidden = load_vector<kChunk, false>(of_slice, p.hidden.column_stride(), first_rank, tile.rank);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const Chunk weights = keep_first(b[row], tile.rank - first_rank);
    float sum = 0.0f;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) sum = multiply_add(hidden[i], weights[i], sum);
    sum = team_sum<kTeam>(sum);
    const int column = first_column + row * kTeams;
    if (first_rank == 0 && columns.has(column)) *p.y.at(tile.first, column) = from_float<T>(to_float(y[row]) + sum);
  }
}

WARPWAVE_KERNEL(lora_expand_vectors, kThreads) {
  wait_unless_fused();
  const TokenTile tile = find_tile<1>(p, block_index() / p.parts);
  for (int slice = 0; slice < p.slices && tile.rank > 0; ++slice) {
    const Columns columns = columns_of_slice(p, slice);
    if (columns.begin < columns.end) expand_slice(p, tile, slice, columns);
  }
  // Even a block with no work waits, so that this kernel ends after the one before it.
  wait_for_prior_kernel();
}
