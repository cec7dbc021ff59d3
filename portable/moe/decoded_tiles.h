// A grouped GEMM whose weights are decoded to T as they are used. A block takes one item, as a tile of `linear`.
//
// Constants: those of item_tile.h and portable/linear/tile_product.h.
#pragma once

#include "portable/linear/tile_product.h"
#include "portable/moe/item_tile.h"

template <typename Unit>
WARPWAVE_DEVICE void decoded_tiles(const Params& p, SharedMemory& shared) {
  const Matmul& matmul = p.matmul;
  wait_for_prior_kernel();
  Item item;
  if (!p.items.find_own(item)) return;
  const Tile tile = tile_of(matmul, item);
  Loader<Unit> loader(matmul, tile);
  loader.gather(matmul, [&](int row) { return p.items.source_row(item, row); });
  Product<Unit> product(matmul, tile);
  multiply_tile(tile, loader, product, shared);
  tile.finish(shared.sums, [&](int row, int column, auto sum) { matmul.write(item.expert, row, column, sum); });
}
