// The expand on a matrix unit. A block keeps the low-rank rows of kTokens tokens in shared memory, and its waves walk
// its columns, 32 each at a time. No two waves use the same part of B or y, so those go straight to registers.
//
// Constants: those of problem.h; kThreads, kTokens; kRank, the largest rank rounded up to the unit's depth; kDense,
// for B and y; kDenseHidden.
#pragma once

#include "portable/lora/tiles.h"

constexpr int kTokenUnits = kTokens / kUnitRows, kRankSteps = kRank / kUnitDepth;
// Two units side by side give a lane a whole chunk of y.
constexpr int kWaveColumns = 2 * kUnitRows, kBlockColumns = kThreads / kWaveSize * kWaveColumns;
constexpr int kStagedRank = (kRank + 63) / 64 * 64;
using StagedHidden = StagedRows<kStagedRank>;

/// The token of each row of the tile, in shared memory; -1 past its end.
struct TokenList {
  int* tokens;

  /// Read anew each time, or the address of every row would be kept in registers.
  WARPWAVE_DEVICE int operator[](int row) const { return static_cast<volatile int*>(tokens)[row]; }
};

/// Adds up the splits of one slice's low-rank rows and rounds them, with zeros past the rank and the tokens.
template <bool kAligned>
WARPWAVE_DEVICE void stage_hidden(const Params& p, int rank, TokenList tokens, int slice, StagedHidden staged) {
  constexpr int kSize = kChunk / 2, kPerRow = kRank / kSize, kPasses = (kTokens * kPerRow - 1) / kThreads + 1;
  constexpr int kInFlight = smaller(kPasses, kAligned ? (kTokens > kUnitRows ? 4 : 8) / kSplits : 1);
#pragma unroll 1
  for (int first = thread_index(); first < kTokens * kPerRow; first += kInFlight * kThreads) {
    Vector<Hidden, kSize> splits[kInFlight][kSplits];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int row = (first + i * kThreads) / kPerRow, column = (first + i * kThreads) % kPerRow * kSize;
      const int token = row < kTokens ? tokens[row] : -1, end = token < 0 ? 0 : rank;
#pragma unroll
      for (int split = 0; split < kSplits; ++split) {
        const Hidden* of_slice = p.hidden.at(split, token, slice * rank);
        splits[i][split] = load_vector<kSize, kAligned>(of_slice, p.hidden.column_stride(), column, end);
      }
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int row = (first + i * kThreads) / kPerRow, column = (first + i * kThreads) % kPerRow * kSize;
      const auto sums = make_vector<T, kSize>([&](int j) {
        float sum = splits[i][0][j];
#pragma unroll
        for (int split = 1; split < kSplits; ++split) sum += splits[i][split][j];
        return sum;
      });
      if (row < kTokens) {
        store_vector<true>(reinterpret_cast<T*>(&staged.at(row, column / kChunk)), 1, column % kChunk, kChunk, sums);
      }
    }
  }
}

/// A wave's 32 columns of B and y.
template <typename Unit>
struct WaveColumns {
  const Params& p;
  const TokenTile& tile;
  TokenList tokens;
  Operand b[kRankSteps][2];
  ChunkWords y[kTokenUnits][kLaneRows];

  WARPWAVE_DEVICE void load(int first, int end) {
    const int own = Unit::quarter() * kChunk;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
#pragma unroll
      for (int t = 0; t < kTokenUnits; ++t) {
        const int token = tokens[t * kUnitRows + Unit::token_row(i)];
        y[t][i] = bit_cast<ChunkWords>(
            load_vector<kChunk, kDense>(p.y.at(token), p.y.column_stride(), first + own, token < 0 ? 0 : end));
      }
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const int column = first + Unit::weight_row(i) / 4 * kChunk + 4 * side + Unit::weight_row(i) % 4;
#pragma unroll
        for (int step = 0; step < kRankSteps; ++step) {
          b[step][side][i] =
              bit_cast<ChunkWords>(load_vector<kChunk, kDense>(p.b.at(tile.adapter, column), p.b.column_stride(),
                                                               step * kUnitDepth + own, column < end ? tile.rank : 0));
        }
      }
    }
  }

  /// A dense load takes whole chunks, and the rank may end within one.
  WARPWAVE_DEVICE void drop_padding() {
#pragma unroll
    for (int step = 0; step < kRankSteps; ++step) {
      const int count = tile.rank - step * kUnitDepth - Unit::quarter() * kChunk;
#pragma unroll
      for (int i = 0; i < 2 * kLaneRows; ++i) {
        ChunkWords& words = b[step][i % 2][i / 2];
        words = bit_cast<ChunkWords>(keep_first(bit_cast<Chunk>(words), count));
      }
    }
  }

  WARPWAVE_DEVICE void store(int token, int column, Columns columns, const Chunk& values) const {
    if (kDense && columns.begin <= column && column + kChunk <= columns.end) {
      store_vector<true>(p.y.at(token), 1, column, columns.end, values);
      return;
    }
#pragma unroll
    for (int j = 0; j < kChunk; ++j) {
      if (columns.has(column + j)) p.y.at(token)[(column + j) * (kDense ? 1 : p.y.column_stride())] = values.item[j];
    }
  }

  WARPWAVE_DEVICE void update(StagedHidden staged, int first, Columns columns) {
    if (kDense && tile.rank % kChunk) drop_padding();
#pragma unroll
    for (int t = 0; t < kTokenUnits; ++t) {
      if (t * kUnitRows >= tile.count) continue;
      Products sums[2] = {};
#pragma unroll
      for (int step = 0; step < kRankSteps; ++step) {
        if (step > 1 && step * kUnitDepth >= tile.rank) continue;
        Operand hidden;
#pragma unroll
        for (int i = 0; i < kLaneRows; ++i) {
          hidden[i] = staged.at(t * kUnitRows + Unit::token_row(i), step * (kUnitDepth / kChunk) + Unit::quarter());
        }
#pragma unroll
        for (int side = 0; side < 2; ++side) Unit::multiply(sums[side], hidden, b[step][side]);
      }
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) {
        const Chunk before = bit_cast<Chunk>(y[t][i]);
        const Chunk after = make_vector<T, kChunk>([&](int j) { return before[j] + sums[j / 4][i][j % 4]; });
        const int token = tokens[t * kUnitRows + Unit::token_row(i)];
        if (token >= 0) store(token, first + Unit::quarter() * kChunk, columns, after);
      }
    }
  }
};

template <typename Unit>
WARPWAVE_DEVICE void expand_tiles(const Params& p) {
  WARPWAVE_SHARED ChunkWords hidden_chunks[kTokens * kStagedRank / kChunk];
  WARPWAVE_SHARED int token_of_row[kTokens];
  const StagedHidden staged = {hidden_chunks};
  const TokenList tokens = {token_of_row};
  wait_unless_fused();
  const TokenTile tile = find_tile<kTokens>(p, block_index() / p.parts);
  if (const int row = thread_index(); row < kTokens) token_of_row[row] = row < tile.count ? tile.token(p, row) : -1;
  block_barrier();
  for (int slice = 0; slice < p.slices && tile.rank > 0; ++slice) {
    const Columns columns = columns_of_slice(p, slice);
    if (columns.begin >= columns.end) continue;
    WaveColumns<Unit> wave = {p, tile, tokens};
    int first = (columns.begin / kWaveColumns + thread_index() / kWaveSize) * kWaveColumns;
    wave.load(first, columns.end);

    wait_for_prior_kernel();
    if (kDenseHidden && tile.rank % (kChunk / 2) == 0) {
      stage_hidden<true>(p, tile.rank, tokens, slice, staged);
    } else {
      stage_hidden<false>(p, tile.rank, tokens, slice, staged);
    }
    block_barrier();
    while (first < columns.end) {
      wave.update(staged, first, columns);
      first += kBlockColumns;
      if (first < columns.end) wave.load(first, columns.end);
    }
    if (slice + 1 < p.slices) block_barrier();
  }
  // Even a block with no work waits, so that this kernel ends after the one before it.
  wait_for_prior_kernel();
}
