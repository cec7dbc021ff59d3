// The indexer's scores on a matrix unit: for each query and each key that it sees, the sum over the heads of a weight
// times relu(q . k), times the key's scale.
//
// A wave takes a unit of units.h alone. It keeps all the query's heads in registers as A operands, and streams keys
// from the cache straight into B operands, kAhead tiles ahead. So there is no shared memory and no barrier.
//
// Constants: those of units.h; T, in which the products are made; kHeads, kHeadDim, kThreads, kAhead; kDense, for the
// queries and the cache.
#pragma once

#include "portable/indexer/units.h"
#include "portable/primitives/tiles.h"

constexpr int kHeadTiles = (kHeads + kUnitRows - 1) / kUnitRows, kDepthUnits = kHeadDim / kUnitDepth;
/// A lane loads 16 bytes of a key at once, which are its chunks of this many operands.
constexpr int kPieceUnits = 16 / sizeof(Stored) / kChunk, kPieceColumns = kPieceUnits * kChunk;
static_assert(kDepthUnits % kPieceUnits == 0);

template <typename Unit>
class QueryScorer {
 public:
  WARPWAVE_DEVICE QueryScorer(const Params& p, const KeySpan& unit)
      : p_(p),
        table_(page_entry(p.page_table, unit.request * p.page_table.row_stride)),
        token_(unit.token),
        first_(unit.first),
        end_(unit.end) {}

  WARPWAVE_DEVICE void run() {
    Pages pages[kAhead + 1];
#pragma unroll
    for (int i = 0; i <= kAhead; ++i) pages[i] = look_up(first_ + i * kUnitRows);
    Tile tiles[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) tiles[i] = load(first_ + i * kUnitRows, pages[i]);
    load_query();
#pragma unroll 1
    for (int turn = first_; turn < end_; turn += kAhead * kUnitRows) {
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        const int key = turn + i * kUnitRows;
        Operand keys[kDepthUnits];
        to_operands(keys, tiles[i]);
        const float scale = tiles[i].scale;
        tiles[i] = load(key + kAhead * kUnitRows, pages[kAhead]);
        pages[kAhead] = look_up(key + (kAhead + 1) * kUnitRows);
        score(keys, key, scale);
      }
    }
  }

 private:
  /// A tile starts at a multiple of its rows, so it lies within one such page.
  static constexpr bool kIsInOnePage = kPageSize % kUnitRows == 0;

  /// The lanes that have the same keys' products with other heads: how many, and how far apart.
  static constexpr int kHeadLanes = kWaveSize / 4, kHeadsApart = Unit::kQuarterLanes == 1 ? 4 : 1;

  /// The entries of the page table for each `key_of`, as they were read. Nothing waits for them until they are used.
  struct Pages {
    uint32 of_key[kLaneRows + 1];
  };

  struct Tile {
    Words<Stored, kPieceColumns> pieces[kLaneRows][kDepthUnits / kPieceUnits];
    float scale;  // Of the row that the lane writes.
  };

  /// The order of a sum's terms is free, as long as keys and queries agree on it.
  WARPWAVE_DEVICE static int column_of_chunk(int unit) {
    return (unit / kPieceUnits * 4 + Unit::quarter()) * kPieceColumns + unit % kPieceUnits * kChunk;
  }

  WARPWAVE_DEVICE static int written_row() { return 4 * Unit::quarter() + Unit::a_row(0) % 4; }

  /// The keys that a lane loads, and last the one whose score it writes. One past the end repeats the last.
  WARPWAVE_DEVICE uint32 key_of(int first, int i) const {
    return ww::min(first + (i < kLaneRows ? Unit::b_row(i) : written_row()), end_ - 1);
  }

  WARPWAVE_DEVICE Pages look_up(int first) const {
    Pages pages;
#pragma unroll
    for (int i = 0; i <= kLaneRows; ++i) {
      const int64 offset = key_of(first, i) / kPageSize * p_.page_table.stride;
      pages.of_key[i] = kIsInOnePage && i > 0 ? pages.of_key[0] : table_[offset << p_.page_table.is_wide];
    }
    return pages;
  }

  WARPWAVE_DEVICE Tile load(int first, const Pages& pages) const {
    const auto place_in = [&](const auto& cache, int i) {
      return cache.at(ww::min<uint32>(pages.of_key[i], p_.pages - 1), key_of(first, i) % kPageSize);
    };
    Tile tile;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
#pragma unroll
      for (int n = 0; n < kDepthUnits / kPieceUnits; ++n)
        tile.pieces[i][n] = read<kPieceColumns>(place_in(p_.keys, i), p_.keys.column_stride(), n * kPieceUnits);
    }
    tile.scale = kIsFp8<Stored> ? *place_in(p_.key_scales, kLaneRows) : 1.0f;
    return tile;
  }

  template <int kSize, typename Element>
  WARPWAVE_DEVICE static Words<Element, kSize> read(const Element* row, int64 stride, int unit) {
    if (kDense) stride = 1;
    return bit_cast<Words<Element, kSize>>(
        load_vector<kSize, kDense>(row + column_of_chunk(unit) * stride, stride, 0, kSize));
  }

  WARPWAVE_DEVICE static void to_operands(Operand (&keys)[kDepthUnits], const Tile& tile) {
#pragma unroll
    for (int unit = 0; unit < kDepthUnits; ++unit) {
#pragma unroll
      for (int word = 0; word < 4 * kLaneRows; ++word) {
        const uint32* piece = tile.pieces[word / 4][unit / kPieceUnits].item;
        keys[unit][word / 4].item[word % 4] = pair_of<Unit, Stored>(piece, unit % kPieceUnits * 4 + word % 4);
      }
    }
  }

  /// A head past the last repeats that, with a weight of 0.
  WARPWAVE_DEVICE void load_query() {
#pragma unroll
    for (int n = 0; n < kHeadTiles * kLaneRows; ++n) {
      const int tile = n / kLaneRows, i = n % kLaneRows, head = tile * kUnitRows + Unit::a_row(i);
      const bool is_live = kHeads % kUnitRows == 0 || head < kHeads;
      weights_[tile][i] = is_live ? to_float(*p_.weights.at(token_, head)) : 0.0f;
#pragma unroll
      for (int unit = 0; unit < kDepthUnits; ++unit) {
        const auto chunk = read<kChunk>(p_.q.at(token_, is_live ? head : kHeads - 1), p_.q.column_stride(), unit);
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
          const int word = pair * kLaneRows + i;
          query_[tile][unit][word / 4].item[word % 4] = pair_of<Unit, Query>(chunk.item, pair);
        }
      }
    }
  }

  /// Of two sums that the lanes `bit` apart both have a part of, each ends with one.
  WARPWAVE_DEVICE static float trade(float even, float odd, int bit) {
    const bool is_odd = Unit::a_row(0) & bit;
    return (is_odd ? odd : even) + shuffle_xor(is_odd ? even : odd, bit * kHeadsApart);
  }

  WARPWAVE_DEVICE void score(const Operand (&keys)[kDepthUnits], int first, float scale) const {
    float sums[4] = {};
#pragma unroll
    for (int tile = 0; tile < kHeadTiles; ++tile) {
      Products products = {};
#pragma unroll
      for (int unit = 0; unit < kDepthUnits; ++unit) Unit::multiply_loaded(products, query_[tile][unit], keys[unit]);
#pragma unroll
      for (int n = 0; n < 4 * kLaneRows; ++n)
        sums[n % 4] = multiply_add(Unit::relu(products[n / 4][n % 4]), weights_[tile][n / 4], sums[n % 4]);
    }
    float sum = trade(trade(sums[0], sums[1], 1), trade(sums[2], sums[3], 1), 2);
#pragma unroll
    for (int bit = 4; bit < kHeadLanes; bit *= 2) sum += shuffle_xor(sum, bit * kHeadsApart);
    if (Unit::a_row(0) < 4 && first + written_row() < end_) *p_.scores.at(token_, first + written_row()) = sum * scale;
  }

  const Params& p_;
  const uint32* const table_;
  const int token_, first_, end_;
  Operand query_[kHeadTiles][kDepthUnits];
  float weights_[kHeadTiles][kLaneRows];
};

/// `Unit` also has a `relu` that keeps a NaN.
template <typename Unit>
WARPWAVE_DEVICE void score_keys(const Params& p) {
  constexpr int kWaves = kThreads / kWaveSize;
  for_own_units(p, block_index() * kWaves + thread_index() / kWaveSize, p.blocks * kWaves,
                [&](const KeySpan& unit) { QueryScorer<Unit>(p, unit).run(); });
}
