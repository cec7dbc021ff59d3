// The tile of a block of `linear`, whose K may be split between blocks.
//
// Constants: those of tile.h.
#pragma once

#include "portable/linear/problem.h"
#include "portable/linear/tile.h"

struct SplitTile : Tile {
  int split = 0;

  /// The blocks that read the same weights are neighbours.
  WARPWAVE_DEVICE explicit SplitTile(const Params& p) {
    uint32 block = block_index(), token_tile = 0;
    // Most calls are spared the divisions, which hold the first load up.
    if (p.token_tiles > 1) token_tile = block % p.token_tiles, block /= p.token_tiles;
    if (p.splits > 1) split = block % p.splits, block /= p.splits;
    matrix = 0, first_token = token_tile * kTileTokens, tokens = p.tokens - first_token;
    first_column = block * p.tile_columns, columns = ww::min(p.tile_columns, p.matmul.out_width - first_column);
    first_step = split * p.split_steps;
    steps = ww::min<int>(p.split_steps, ceil_div<uint32>(p.matmul.in_width, kStepDepth) - first_step);
  }

  /// Of the one column that a thread finishes. Read only then, a scale would end the kernel with a wait for memory.
  WARPWAVE_DEVICE Column own_column(const Matmul& p) const {
    static_assert(kThreads % (kTileRows / kRowsPerColumn) == 0);
    return {p.epilogue, 0, p.out_width, first_column + int(unsigned_thread() % (kTileRows / kRowsPerColumn))};
  }

  /// Writes the results, or with several splits their parts.
  WARPWAVE_DEVICE void write(const Params& p, const Column& own, const TileSums& sums) const {
    finish(sums, [&](int token, int column, auto sum) {
      if (p.splits == 1) return p.matmul.write(own, token, column, sum);
#pragma unroll
      for (int half = 0; half < kRowsPerColumn; ++half) *partial(p, split, token, column, half) = sum(half);
    });
  }
};
