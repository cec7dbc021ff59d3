// Bringing keys and values from their pages to shared memory. A warp copies a strip of 16 keys.
#pragma once

#include "kernels_cuda/attention/problem.h"
#include "portable/primitives/vectors.h"

template <int kKeys>
using KeyTile = SharedTile<kKeys, kHeadSteps * 16 * sizeof(Stored)>;
template <int kKeys>
using ValueTile = SharedTile<kKeys, kValueSteps * 16 * sizeof(Stored)>;

constexpr bool kStripInOnePage = kPageSize % kStripKeys == 0;
constexpr uint32 kPageKeys = kPageSize > 0 ? kPageSize : 1;

/// The page of each of the four rows that a lane copies. Looked up well before the copy, to hide the load.
struct StripPages {
  uint32 page[kStripInOnePage ? 1 : 4];
};

/// Copies one row of `kWidth` elements, eight lanes side by side. A row that isn't live becomes zeros.
template <int kWidth, bool kDense, typename Element, typename Tile>
WARPWAVE_DEVICE void copy_row(Tile tile, int row, const Element* from, int64 stride, bool is_live) {
  constexpr int kChunk = 16 / sizeof(Element), kPadded = ceil_div(kWidth, 16) * 16;
#pragma unroll
  for (int panel = 0; panel < Tile::kPanels; ++panel) {
    const int column = (panel * 8 + lane_index() % 8) * kChunk;
    if ((panel + 1) * 8 * kChunk > kPadded && column >= kPadded) continue;
    const uint32 to = tile.chunk(row, lane_index() % 8, panel * 8);
    if constexpr (kDense) {
      copy_chunk_async(to, from + column, is_live && (kWidth == kPadded || column < kWidth));
    } else {
      const auto elements = load_vector<kChunk, false>(from, stride, column, is_live ? kWidth : 0);
      store_chunk(to, bit_cast<Words<Element, kChunk>>(elements).item);
    }
  }
}

/// Some keys of one request and KV head. Keys outside `live` are never read: they may hold NaN, and
/// their table entries anything.
struct KeySource {
  int table_row, table_column, kv_head;
  KeyRange live;

  /// Whether the strip at `first_key` has both live and dead keys.
  WARPWAVE_DEVICE bool cuts(int first_key) const {
    return uint32(live.begin - first_key - 1) < kStripKeys - 1 || uint32(live.end - first_key - 1) < kStripKeys - 1;
  }

  WARPWAVE_DEVICE bool is_live(int key) const { return uint32(key - live.begin) < uint32(live.end - live.begin); }

  WARPWAVE_DEVICE StripPages find_pages(const Params& p, int first_key) const {
    StripPages pages = {};
    if constexpr (kPageSize > 0) {
      // Of an int64 entry the low word is enough.
      const int64 words = p.page_table.is_wide + 1;
      const uint32* row = static_cast<const uint32*>(p.page_table.data) + table_row * p.page_table.row_stride * words;
#pragma unroll
      for (int i = 0; i < (kStripInOnePage ? 1 : 4); ++i) {
        const uint32 key = first_key + (kStripInOnePage ? 0 : 4 * i + lane_index() / 8);
        if (key < live.end) pages.page[i] = row[(table_column + key / kPageKeys) * (p.page_table.stride * words)];
      }
    }
    return pages;
  }

  /// Starts copying the strip at `first_key` to the rows of `tile` from `first_row`.
  template <int kWidth, typename Tile>
  WARPWAVE_DEVICE void copy_strip(const Params& p, const View<Stored, 4>& cache, Tile tile, int first_row,
                                  int first_key, const StripPages& pages) const {
    const auto locate = [&](uint32 page, uint32 key) {
      if constexpr (kPageSize == 0) return cache.at(0, int64(table_column) + key, kv_head);
      return cache.at(smaller<uint32>(page, p.pages - 1), key % kPageKeys, kv_head);
    };
    const Stored* first = locate(pages.page[0], first_key + lane_index() / 8);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = 4 * i + lane_index() / 8, key = first_key + row;
      const Stored* from = kStripInOnePage ? first + 4 * i * cache.stride[1] : locate(pages.page[kStripInOnePage ? 0 : i], key);
      // Stepping the address, not the row, keeps the swizzle of each lane a constant.
      copy_row<kWidth, kDenseKv>(Tile{tile.address + first_row * 128}, row, from, cache.column_stride(), is_live(key));
    }
  }
};

WARPWAVE_DEVICE KeySource key_source(const Params& p, const Request& request, int kv_head, KeyRange keys) {
  return {request.table_row, request.table_column, kv_head, p.pages > 0 ? keys : KeyRange{0, 0}};
}
