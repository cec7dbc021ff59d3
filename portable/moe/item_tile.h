// An item of a grouped GEMM as a tile of `linear`.
//
// Constants: those of items.h and portable/linear/tile.h.
#pragma once

#include "portable/linear/tile.h"
#include "portable/moe/items.h"

constexpr int kTileColumns = kTileRows / kRowsPerColumn;

struct Params {
  Matmul matmul;
  Items<kTileTokens, kTileColumns> items;
};

WARPWAVE_DEVICE Tile tile_of(const Matmul& p, const Item& item) {
  const int columns = ww::min(kTileColumns, p.out_width - item.first_column);
  return {item.expert,
          item.first_row,
          item.rows,
          item.first_column,
          columns,
          0,
          int(ceil_div<uint32>(p.in_width, kStepDepth))};
}
