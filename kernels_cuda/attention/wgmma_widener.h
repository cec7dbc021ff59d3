// The warps that widen FP8 tiles, exactly, to the float16 that wgmma multiplies.
//
// Constants: those of wgmma_stages.h.
#pragma once

#include "kernels_cuda/attention/wgmma_stages.h"
#include "kernels_cuda/primitives/mma.h"

WARPWAVE_DEVICE void widen_word(uint32* wide, uint32 word) {
  wide[0] = widen_fp8_pair<Stored, 0, 1>(word), wide[1] = widen_fp8_pair<Stored, 2, 3>(word);
}

/// A piece is eight rows of one wide panel, and a lane takes 16 of its elements. Each eight lanes have the same columns
/// of the eight rows, which the swizzle spreads over all banks, in the loads and in the stores.
template <typename Cache>
WARPWAVE_DEVICE void widen_tile(Cache& cache, int warp) {
  if constexpr (Cache::kIsWidened) {
    constexpr int kPanels = Cache::Tile::kPanels, kRoundRows = 8 * kWidenWarps;
    constexpr int kPieces = ceil_div(kKeys, kRoundRows) * kPanels, kAhead = ww::min(kPieces, 6);
    const int row = 8 * warp + lane_index() % 8, column = lane_index() / 8;
    const auto rows_before = [](int piece) { return piece / kPanels * kRoundRows; };
    const auto exists = [&](int piece) {
      return rows_before(piece) + kRoundRows <= kKeys || rows_before(piece) + 8 * warp < kKeys;
    };
    uint32 narrow[kAhead][4];
    const auto load = [&](int piece) {
      const uint32 from = cache.copied.tile().chunk(row, column, piece % kPanels * 4) + rows_before(piece) * 128;
      if (exists(piece)) load_chunk(narrow[piece % kAhead], from);
    };

    cache.copied.wait_until_full();
#pragma unroll
    for (int piece = 0; piece < kAhead; ++piece) load(piece);
    cache.ready.wait_until_empty();
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
#pragma unroll
      for (int half = 0; half < 2 && exists(piece); ++half) {
        uint32 wide[4];
        widen_word(wide, narrow[piece % kAhead][2 * half]);
        widen_word(wide + 2, narrow[piece % kAhead][2 * half + 1]);
        store_chunk(cache.ready.tile().chunk(row, 2 * column, piece % kPanels * 8 + half) + rows_before(piece) * 128,
                    wide);
      }
      if (piece + kAhead < kPieces) load(piece + kAhead);
    }
    fence_async_proxy();
    __syncwarp();
    if (lane_index() == 0) cache.ready.full().arrive();
    cache.ready.advance();
    cache.copied.release();
  }
}

WARPWAVE_DEVICE void run_widener(int warp) {
  Rings rings;
  for (;;) {
    const int tiles = __shfl_sync(~0u, rings.wait_for_item().key_tiles, 0);
    if (tiles == 0) break;
    rings.query.release();
#pragma unroll 1
    for (int tile = 0; tile <= tiles; ++tile) {
      if (tile < tiles) widen_tile(rings.keys, warp);
      if (tile > 0) widen_tile(rings.values, warp);
    }
  }
}
