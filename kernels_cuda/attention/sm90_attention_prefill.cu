// Persistent attention for tiles of 128 rows on Hopper.
//
// Warps: a producer warpgroup, and two consumer warpgroups of 64 rows each. From a 16-bit cache all four producer warps
// claim items and copy. From an FP8 cache one does, or two without TMA, and the others widen. wgmma_stages.h has the
// stages and the barriers.
//
// Constants: those of wgmma_copier.h and wgmma_consumer.h.
#define WARPWAVE_ON_WGMMA
// Alias: tile_wgmma
#include "kernels_cuda/attention/wgmma_consumer.h"
#include "kernels_cuda/attention/wgmma_copier.h"
#include "kernels_cuda/attention/wgmma_widener.h"

static_assert(kRows == kTileRows && kProducerWarps == 4);

WARPWAVE_DEVICE void run_copier(const Params& p, int blocks, int warp) {
  Rings rings;
  const int64 count = item_count(p);
  int64 index = blockIdx.x;
  // A warp with more strips has no registers to keep the count in.
  for (int round = 0; index < (kCopyWarps == 4 ? count : item_count(p)); round ^= 1) {
    const Item item = find_item(p, index);
    // Claimed late, so that the order of items balances the load, yet in time to hide the atomic.
    const auto claim = [&] {
      if (threadIdx.x == 0) index = claim_item(p, blocks, index);
    };
    if (item.key_tiles == 0) {
      claim();
    } else {
      copy_item(p, item, rings, warp, claim);
    }
    if constexpr (kCopyWarps > 1) {
      if (threadIdx.x == 0) shared().claimed[round] = index;
      named_barrier_wait(kCopyBarrier, kCopyThreads);
      index = shared().claimed[round];
    } else {
      index = __shfl_sync(~0u, index, 0);
    }
  }
  finish_copying(p, rings);
}

WARPWAVE_KERNEL(sm90_attention_prefill, 3 * kGroupThreads, 1) {
  begin_reading_schedule();
  if (p.schedule->items == 0) {
    // Leaves at once, so that the decode kernel can get ready. One warp stays to keep the order.
    allow_next_kernel();
    if (blockIdx.x == 0 && threadIdx.x == 0) join_prior_kernel();
    return;
  }
  init_rings();
  wait_for_prior_kernel();
  // The blocks that leave here make room for the decode kernel.
  const int blocks = prefill_multiprocessors(p);
  if (blockIdx.x >= blocks) return;

  const int warp = warp_index();
  if (warp < kProducerWarps) {
    release_registers<56>();
    if (warp < kCopyWarps) {
      run_copier(p, blocks, warp);
    } else {
      run_widener(warp - kCopyWarps);
    }
  } else {
    claim_registers<224>();
    Consumer(warp - kProducerWarps).run(p);
  }
}
