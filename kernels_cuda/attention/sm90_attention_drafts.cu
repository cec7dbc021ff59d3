// Stream-K attention for drafts and wide groups on Hopper, in place of sm80_attention_decode.cu. See slices.h.
//
// Each block takes one KV head of one slice, whose requests have up to 64 rows.
// Warps: a warpgroup that copies, one that widens if the cache is FP8, and one consumer warpgroup. wgmma_stages.h has
// the stages and the barriers.
//
// Constants: those of slices.h, wgmma_copier.h and wgmma_consumer.h; kRegisters, of each thread at the launch.
#define WARPWAVE_ON_WGMMA
#include "kernels_cuda/attention/slices.h"
#include "kernels_cuda/attention/wgmma_consumer.h"
#include "kernels_cuda/attention/wgmma_copier.h"
#include "kernels_cuda/attention/wgmma_widener.h"

constexpr int kProducerRegisters = 72, kConsumerRegisters = 240;
static_assert(kRows == kStreamRows && kConsumerWarps == 4);
static_assert(kProducerWarps * kProducerRegisters + kConsumerWarps * kConsumerRegisters <=
              (kProducerWarps + kConsumerWarps) * kRegisters);

/// A segment with no keys still takes one tile, all hidden, and so writes its zeros the usual way.
WARPWAVE_DEVICE Item item_of(const Segment& segment) {
  const int tiles = ceil_div(segment.work.keys.end - segment.first_key, kKeys);
  return {segment.work, segment.source, segment.split, segment.first_key, ww::max(tiles, 1)};
}

WARPWAVE_DEVICE void run_copier(const Params& p, int warp) {
  Slice slice(p, blockIdx.x);
  Segment segment;
  if (!slice.is_empty()) {
    segment = slice.next_segment(p);
    prefetch_key(p, segment.source, segment.first_key + threadIdx.x);
    if (kTma && threadIdx.x == 0) prefetch_tensor_map(p.k_map), prefetch_tensor_map(p.v_map);
  }
  begin_streaming(p);

  Rings rings;
  for (; !slice.is_empty(); segment = slice.next_segment(p)) {
    if (segment.is_owned) copy_item(p, item_of(segment), rings, warp, [] {});
    if (segment.is_last) break;
  }
  finish_copying(p, rings);
  end_streaming();
}

// The cap leaves registers for the merge kernel to wait on the same multiprocessor.
extern "C" __global__ void __maxnreg__(kRegisters) warpwave_sm90_attention_drafts(const __grid_constant__ Params p) {
  begin_reading_schedule();
  init_rings();
  const int warp = warp_index();
  if (warp < kProducerWarps) {
    release_registers<kProducerRegisters>();
    if (warp < kCopyWarps) {
      run_copier(p, warp);
    } else {
      begin_streaming(p);
      run_widener(warp - kCopyWarps);
    }
  } else {
    claim_registers<kConsumerRegisters>();
    begin_streaming(p);
    Consumer(warp - kProducerWarps).run(p);
  }
}
