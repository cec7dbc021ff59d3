// The experts' product on 4-bit weights for a single token, on the tensor cores of any GPU from sm_80 on.
#include "kernels_cuda/linear/stream.h"
#include "portable/moe/item_tile.h"

static_assert(!kSorted);

WARPWAVE_KERNEL(sm80_moe_stream, kThreads) {
  wait_for_prior_kernel();
  Item item;
  if (!p.items.find_own(item)) return;
  Tile tile = tile_of(p.matmul, item);
  tile.first_token = p.items.source_row(item, 0);
  Stream stream(p.matmul, tile);
  tile.finish(multiply(stream),
              [&](int, int column, auto sum) { p.matmul.write(item.expert, item.first_row, column, sum); });
}
