// The expand on a matrix unit. A block keeps the low-rank rows of kTokens tokens in shared memory, and walks its
// columns. At each step a wave multiplies by 32 rows of B, which no other wave needs and so go straight to registers.
// The products cross shared memory between two block barriers, so that y is read and written in long runs.
//
// Constants: those of hidden.h; kDense, for B and y; kDynamicBytes, if the rows and the products take more than a
// kernel may declare.
#pragma once

#include "portable/lora/hidden.h"
#include "portable/primitives/tiles.h"

constexpr int kRankSteps = kRank / kUnitDepth;
// Two units side by side give a lane a whole chunk of a row.
constexpr int kWaveColumns = 2 * kUnitRows, kBlockColumns = kThreads / kWaveSize * kWaveColumns;
constexpr int kStagedRank = (kRank + 63) / 64 * 64;
/// Such a block has a multiprocessor to itself, so no other hides its wait for the low-rank rows. They get the
/// registers of y, whose first part is read after them.
constexpr bool kIsLarge = kRank > 64 && kTokens >= 64;
using HiddenOffset = SwizzledOffset<kStagedRank>;
using ProductOffset = SwizzledOffset<kBlockColumns>;

/// A wave's 32 rows of B.
template <typename Unit>
struct WaveWeights {
  const Params& p;
  const TokenTile& tile;
  const uint32 first_own = unsigned_thread() / kWaveSize * kWaveColumns;
  const HiddenOffset hidden_place = HiddenOffset::of_lane(Unit::a_fetch_row(), Unit::fetch_chunk(true));
  const ProductOffset product_place = ProductOffset::of_lane(Unit::a_row(0), first_own / kChunk + Unit::quarter());
  Operand b[kRankSteps][2];

  WARPWAVE_DEVICE void load(int first, int end) {
#pragma unroll
    for (int i = 0; i < 2 * kLaneRows; ++i) {
      const uint32 side = i % 2, row = Unit::b_row(i / 2);
      const int column = first + first_own + row / 4 * kChunk + 4 * side + row % 4;
      // A column past the end repeats the last, and its products are dropped.
      const T* weights = p.b.at(tile.adapter, ww::min(column, end - 1));
#pragma unroll
      for (int step = 0; step < kRankSteps; ++step) {
        const int first_rank = step * kUnitDepth + Unit::quarter() * kChunk;
        b[step][side][i / 2] =
            bit_cast<ChunkWords>(load_vector<kChunk, kDense>(weights, p.b.column_stride(), first_rank, tile.rank));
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

  WARPWAVE_DEVICE void multiply(void* hidden, void* products) {
    constexpr int kLaneRowStep = kUnitRows / kLaneRows;
    if (kDense && tile.rank % kChunk) drop_padding();
    // Unrolled further, its conditions would take all of AMD's scalar registers.
#pragma unroll(kIsLarge ? 2 : kTokens / kUnitRows)
    for (int first = 0; first < kTokens; first += kUnitRows) {
      if (first >= tile.count) continue;
      Products sums[2] = {};
#pragma unroll
      for (int step = 0; step < kRankSteps; ++step) {
        if (step > 1 && step * kUnitDepth >= tile.rank) continue;
        Operand tokens;
        Unit::fetch(tokens, [&](int n) -> ChunkWords& {
          return hidden_place.in(hidden, first, step * kUnitDepth / kChunk + n);
        });
#pragma unroll
        for (int side = 0; side < 2; ++side) Unit::multiply_loaded(sums[side], tokens, b[step][side]);
      }
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) {
        const Chunk rounded = make_vector<T, kChunk>([&](int j) { return sums[j / 4][i][j % 4]; });
        product_place.in(products, first + i * kLaneRowStep) = bit_cast<ChunkWords>(rounded);
      }
    }
  }
};

/// A thread's share of a step's part of y: the same chunk of several rows.
template <typename Unit>
struct ThreadOutputs {
  static constexpr int kRowChunks = kBlockColumns / kChunk, kRowsAtOnce = kThreads / kRowChunks;
  static constexpr int kPasses = kTokens / kRowsAtOnce;
  const Params& p;
  const TokenTile& tile;
  /// Where each row starts in y. Volatile, or they would all be kept in registers.
  const volatile int64* row_offsets;
  const uint32 own_row = unsigned_thread() / kRowChunks, own_chunk = unsigned_thread() % kRowChunks;
  const ProductOffset place = ProductOffset::of_lane(own_row, own_chunk);
  ChunkWords y[kPasses];

  WARPWAVE_DEVICE bool is_live(int pass) const { return pass * kRowsAtOnce < tile.count - int(own_row); }
  WARPWAVE_DEVICE T* row(int pass) const { return p.y.data + row_offsets[own_row + pass * kRowsAtOnce]; }

  WARPWAVE_DEVICE void load(int first, int end) {
    const int column = first + own_chunk * kChunk;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      y[pass] = bit_cast<ChunkWords>(
          load_vector<kChunk, kDense>(row(pass), p.y.column_stride(), column, is_live(pass) ? end : 0));
    }
  }

  WARPWAVE_DEVICE void add(void* products, int first, Columns columns) const {
    const int column = first + own_chunk * kChunk;
    const auto sums = [&](int pass) {
      ChunkWords words = place.in(products, pass * kRowsAtOnce);
#pragma unroll
      for (int j = 0; j < kChunk / 2; ++j) words.item[j] = Unit::add_pairs(y[pass].item[j], words.item[j]);
      return bit_cast<Chunk>(words);
    };
    if (kDense && columns.begin <= column && column + kChunk <= columns.end) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        store_vector<true>(row(pass), 1, column, is_live(pass) ? columns.end : 0, sums(pass));
      }
    } else if (column < columns.end) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        if (!is_live(pass)) continue;
        const Chunk values = sums(pass);
        T* const start = row(pass);
#pragma unroll
        for (int j = 0; j < kChunk; ++j) {
          if (columns.has(column + j)) start[(column + j) * (kDense ? 1 : p.y.column_stride())] = values.item[j];
        }
      }
    }
  }
};

template <typename Unit>
WARPWAVE_DEVICE void expand_tiles(const Params& p, void* dynamic = nullptr) {
  constexpr int kHiddenChunks = kTokens * kStagedRank / kChunk, kProductChunks = kTokens * kBlockColumns / kChunk;
  static_assert(!kDynamicBytes || (kHiddenChunks + kProductChunks) * sizeof(ChunkWords) <= kDynamicBytes);
  WARPWAVE_SHARED ChunkWords own_hidden[kDynamicBytes ? 1 : kHiddenChunks],
      own_products[kDynamicBytes ? 1 : kProductChunks];
  ChunkWords* const hidden = kDynamicBytes ? static_cast<ChunkWords*>(dynamic) : own_hidden;
  ChunkWords* const products = kDynamicBytes ? hidden + kHiddenChunks : own_products;
  WARPWAVE_SHARED int64 row_offsets[kTokens];
  WARPWAVE_SHARED int tokens[kTokens];
  wait_unless_fused();
  const TokenTile tile = find_tile<kTokens>(p, block_index() / p.parts);
  if (const int row = thread_index(); row < kTokens) {
    tokens[row] = row < tile.count ? tile.token(p, row) : -1;
    row_offsets[row] = tokens[row] * p.y.stride[0];
  }
  block_barrier();

  for (int slice = 0; slice < p.slices && tile.rank > 0; ++slice) {
    const Columns columns = columns_of_slice(p, slice);
    if (columns.begin >= columns.end) continue;
    WaveWeights<Unit> weights = {p, tile};
    ThreadOutputs<Unit> outputs = {p, tile, row_offsets};
    int first = columns.begin / kWaveColumns * kWaveColumns;
    weights.load(first, columns.end);
    if (!kIsLarge) outputs.load(first, columns.end);

    wait_for_prior_kernel();
    constexpr int kLoads = kIsLarge ? 16 : kTokens > kUnitRows ? 4 : 8;
    stage_hidden<kLoads>(p, tile.rank, tokens, slice, [&](int row, uint32 word, uint32 pair) {
      constexpr uint32 kUnitWords = kUnitDepth / 2, kChunkWords = kChunk / 2;
      const uint32 moved = word - word % kUnitWords + Unit::place_of_word(word % kUnitWords);
      HiddenOffset(row, moved / kChunkWords).in(hidden).item[moved % kChunkWords] = pair;
    });
    if (kIsLarge) outputs.load(first, columns.end);
    for (; first < columns.end; first += kBlockColumns) {
      const int next = first + kBlockColumns;
      block_barrier();
      weights.multiply(hidden, products);
      if (next < columns.end) weights.load(next, columns.end);
      block_barrier();
      outputs.add(products, first, columns);
      if (next < columns.end) outputs.load(next, columns.end);
    }
  }
  // Even a block with no work waits, so that this kernel ends after the one before it.
  wait_for_prior_kernel();
}
