// x W^T for any number of tokens.
//
// Constants: those of tile_product.h.
#pragma once

#include "portable/linear/split_tile.h"
#include "portable/linear/tile_product.h"

template <typename Unit>
WARPWAVE_DEVICE void linear_tiles(const Params& p, SharedMemory& shared) {
  const SplitTile tile(p);
  Loader<Unit> loader(p.matmul, tile);
  Product<Unit> product(p.matmul, tile);
  wait_for_prior_kernel();
  const Column own = tile.own_column(p.matmul);
  multiply_tile(tile, loader, product, shared);
  tile.write(p, own, shared.sums);
}
