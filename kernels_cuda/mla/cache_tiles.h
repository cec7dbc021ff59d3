// Filling the stages of mla_wgmma.cu. The eight warps that hold the output do it between their products, as there are
// no registers left for a warpgroup that only copies.
//
// Constants: those of portable/mla/problem.h, and kStripKeys: the keys in a box of TMA, or 0 to copy by cp.async.
#pragma once

#include "kernels_cuda/primitives/mma.h"
#include "kernels_cuda/primitives/ring.h"
#include "portable/mla/problem.h"

constexpr int kStages = 3, kKeys = kSpanKeys, kOutputWarps = 8;
constexpr int kLatentPanels = kLatent / 64;
constexpr bool kTma = kStripKeys > 0;

/// Eight panels of latents, then one of rotary keys.
using CacheTile = SharedTile<kKeys, 2 * (kLatent + kRope)>;
using CacheRing = Ring<CacheTile, kStages>;

/// An item with no keys still has one tile, all hidden, so that it needs no path of its own.
WARPWAVE_DEVICE bool is_last_tile(const Item& item, int key) { return key + kKeys >= item.end_key; }

/// Walks the tiles of a list of items, ahead of the products.
class Copier {
 public:
  WARPWAVE_DEVICE Copier(const Params& p, const Item* items, int count, int warp)
      : item_(items), end_(items + count), key_(items->first_key), warp_(warp) {
    look_up_pages(p);
  }

  /// Starts copying the next tile, if there is one, to the ring's slot. Returns whether there was.
  WARPWAVE_DEVICE bool start(const Params& p, const CacheRing& ring) {
    if (item_ == end_) return false;
    if constexpr (kTma) {
      start_boxes(p, ring);
    } else {
#pragma unroll
      for (int half = 0; half < 2; ++half) start_row(p, ring.tile(), row(half), pages_[half]);
      if constexpr (kFp8) commit_copies();
      if constexpr (!kFp8) ring.full().arrive_after_copies();
    }
    if (!is_last_tile(*item_, key_)) {
      key_ += kKeys;
    } else if (++item_ != end_) {
      key_ = item_->first_key;
    }
    if (item_ != end_) look_up_pages(p);
    return true;
  }

  /// FP8 lands where the first half of its widened form will lie, so each thread widens its own copies in place.
  WARPWAVE_DEVICE void widen(const CacheRing& ring) const {
    wait_for_copies<0>();
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      const uint32 first = first_chunk(ring.tile(), row(half));
#pragma unroll
      for (int i = 0; i <= kCopies; ++i) {
        if (i < kCopies || has_rope_chunk()) widen_chunk(first + i * kCopyStep);
      }
    }
    fence_async_proxy();
    ring.full().arrive();
  }

 private:
  // Eight lanes copy 128 bytes of a row at a time.
  static constexpr int kChunk = 16 / sizeof(Stored), kCopies = kLatent / (8 * kChunk);
  static constexpr int kCopyStep = kChunk / 8 * CacheTile::kPanelBytes;

  WARPWAVE_DEVICE int row(int half) const { return warp_ * 8 + half * 4 + unhoisted_lane() / 8; }
  WARPWAVE_DEVICE static int column() { return unhoisted_lane() % 8 * kChunk; }
  WARPWAVE_DEVICE static bool has_rope_chunk() { return column() < kRope; }

  WARPWAVE_DEVICE static uint32 first_chunk(CacheTile tile, int row) {
    return tile.chunk(row, column() % 64 / 8, 0) + column() / 64 * CacheTile::kPanelBytes;
  }

  /// One tile early, so that the copy need not wait for the page table.
  WARPWAVE_DEVICE void look_up_pages(const Params& p) {
    if constexpr (kTma) {
      pages_[0] = item_->page_of(p, key_ + lane_index() * kStripKeys % kKeys);
    } else {
#pragma unroll
      for (int half = 0; half < 2; ++half) pages_[half] = item_->page_of(p, key_ + row(half));
    }
  }

  /// Each warp takes a panel of latents. A page of -1 lies outside the tensor, and arrives as zeros.
  WARPWAVE_DEVICE void start_boxes(const Params& p, const CacheRing& ring) const {
    const uint64 policy = cache_policy(kEvict && p.teammates == 1);
#pragma unroll
    for (int strip = 0; strip * kStripKeys < kKeys; ++strip) {
      const int page = __shfl_sync(~0u, pages_[0], strip), in_page = uint32(key_ + strip * kStripKeys) % kPageSize;
      const uint32 to = ring.tile().address + strip * kStripKeys * 128;
      if (elect_one()) {
        ring.full().expect_bytes((1 + (warp_ == strip)) * kStripKeys * 128);
        copy_box_async(to + warp_ * CacheTile::kPanelBytes, p.latent_map, ring.full(), warp_ * 64, in_page, 0, page,
                       policy);
        if (warp_ == strip) {
          copy_box_async(to + kLatentPanels * CacheTile::kPanelBytes, p.rope_map, ring.full(), 0, in_page, 0, page,
                         policy);
        }
        if ((strip + 1) * kStripKeys == kKeys) ring.full().arrive();
      }
    }
  }

  WARPWAVE_DEVICE void start_row(const Params& p, CacheTile tile, int row, int page) const {
    const int in_page = uint32(key_ + row) % kPageSize;
    const uint32 to = first_chunk(tile, row);
    const Stored* latent = p.latent.at(larger(page, 0), in_page) + column();
#pragma unroll
    for (int i = 0; i < kCopies; ++i) copy_chunk_async<false>(to + i * kCopyStep, latent + i * 8 * kChunk, page >= 0);
    if (has_rope_chunk()) {
      copy_chunk_async<false>(to + kCopies * kCopyStep, p.rope.at(larger(page, 0), in_page) + column(), page >= 0);
    }
  }

  WARPWAVE_DEVICE static uint32 as_operand(uint32 halves) {
    if constexpr (kSameType<T, float16>) return halves;
    return pack_pair<T>(to_float(float16{uint16(halves)}), to_float(float16{uint16(halves >> 16)}));
  }

  WARPWAVE_DEVICE static void widen_chunk(uint32 address) {
    uint32 narrow[4], wide[4];
    load_chunk(narrow, address);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        wide[2 * i] = as_operand(widen_fp8_pair<Stored, 0, 1>(narrow[2 * half + i]));
        wide[2 * i + 1] = as_operand(widen_fp8_pair<Stored, 2, 3>(narrow[2 * half + i]));
      }
      store_chunk(address ^ 16 * half, wide);
    }
  }

  const Item *item_, *end_;
  int key_, pages_[2];
  const int warp_;
};
