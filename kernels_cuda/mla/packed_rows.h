// Keys with scales in shared memory, each as DeepSeek packs it. Only ldmatrix reads them, so they need no swizzle: a
// row's length staggers the banks. So they can come by bulk copies, which hold up the products less than cp.async does.
//
// Constants: those of portable/mla/problem.h.
#pragma once

#include "kernels_cuda/primitives/hopper.h"
#include "portable/mla/problem.h"

struct PackedRow {
  static constexpr int kScales = kLatent / kScaleColumns, kBytes = kLatent + 4 * kScales + 2 * kRope;
  uint32 address;

  WARPWAVE_DEVICE uint32 scales() const { return address + kLatent; }
  WARPWAVE_DEVICE uint32 rope() const { return scales() + 4 * kScales; }
};

/// Starts copying a key: at one go if the cache is packed alike.
WARPWAVE_DEVICE void start_packed_row(const Params& p, PackedRow row, int page, int in_page, MBarrier landed) {
  const auto copy = [&](uint32 to, const void* from, int bytes) {
    landed.expect_bytes(bytes);
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;"
        :
        : "r"(to), "l"(from), "r"(bytes), "r"(landed.address), "l"(cache_policy(p.blocks_per_slice == 1))
        : "memory");
  };
  const void *latents = key_row(p.latent, page, in_page), *rope = key_row(p.rope, page, in_page);
  const float* scales = key_row(p.latent_scales, page, in_page);
  const int64 stride = p.latent_scales.column_stride();
  if (stride == 1 && latents == scales - kLatent / 4 && rope == scales + PackedRow::kScales)
    return copy(row.address, latents, PackedRow::kBytes);
  copy(row.address, latents, kLatent), copy(row.rope(), rope, 2 * kRope);
#pragma unroll
  for (int i = 0; i < PackedRow::kScales; ++i) cp_async_word(row.scales() + 4 * i, scales + i * stride);
  // This holds the phase up until they have landed, and counts as no arrival.
  asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(landed.address) : "memory");
}

/// By a warp, whose first `kRows` lanes each name a key. It arrives once.
template <int kRows>
WARPWAVE_DEVICE void start_packed_rows(const Params& p, PackedRow first, int page, int in_page, MBarrier landed) {
  const int lane = unhoisted_lane();
  if (lane < kRows && page >= 0) start_packed_row(p, {first.address + lane * PackedRow::kBytes}, page, in_page, landed);
  // A NaN that the stage held would survive its weight of 0.
  if (const uint32 dead = __ballot_sync(~0u, lane < kRows && page < 0)) {
#pragma unroll 1
    for (int byte = 16 * lane; byte < kRows * PackedRow::kBytes; byte += 16 * 32)
      if (dead >> byte / PackedRow::kBytes & 1) store_chunk(first.address + byte, {0, 0, 0, 0});
    fence_async_proxy();
  }
  __syncwarp();
  landed.arrive_if(lane == 0);
}
