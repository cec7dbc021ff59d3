// Filling the stages of the Hopper MLA kernels. The eight warps that hold the output do it between their products, as
// there are no registers left for a warpgroup that only copies.
//
// Constants: those of portable/mla/problem.h; kStages; kKeys, of a tile; kStripKeys, the keys in a box of TMA, or 0 to
// copy by cp.async; Held, the type of a stage: Stored, or float16 to have FP8 widened there.
#pragma once

#include "kernels_cuda/mla/packed_rows.h"
#include "kernels_cuda/primitives/fp8_operands.h"
#include "kernels_cuda/primitives/mma.h"
#include "kernels_cuda/primitives/ring.h"
#include "portable/mla/problem.h"

static_assert(kLatent == 512 && kRope == 64);
constexpr int kGroupThreads = 128, kScoreWarps = 4, kOutputWarps = 8;
constexpr int kPanelColumns = 128 / sizeof(Held), kLatentPanels = kLatent / kPanelColumns;
constexpr bool kTma = kStripKeys > 0, kWidens = Format<Held>::kBits > Format<Stored>::kBits;
/// Otherwise each thread copies by cp.async, and arrives for itself.
constexpr bool kCopiesInBulk = kTma || kHasScales;
static_assert(!kHasScales || !(kTma || kWidens));

/// The panels of the latents, and then one of rotary keys. With scales it has packed rows instead. Either way, the last
/// panel takes the tile's weights.
struct CacheTile : SharedTile<kKeys, sizeof(Held) * (kLatent + kRope)> {
  static constexpr int kWeightsOffset = kHasScales ? kKeys * PackedRow::kBytes : kLatentPanels * kPanelBytes;
  static constexpr int kBytes = kWeightsOffset + (kHasScales ? kTileRows * 2 * kKeys : kPanelBytes);
  /// From a key's latents to those of the 16th after it.
  static constexpr int kStepBytes = 16 * (kHasScales ? PackedRow::kBytes : 128);

  WARPWAVE_DEVICE PackedRow row(int key) const { return {address + key * PackedRow::kBytes}; }

  /// As `chunk`, in either layout.
  WARPWAVE_DEVICE uint32 latents(int key, int lane_chunk, int fixed_chunk) const {
    return kHasScales ? row(key).address + 16 * (lane_chunk + fixed_chunk)
                      : chunk(key, lane_chunk % 8, fixed_chunk) + lane_chunk / 8 * kPanelBytes;
  }
};
/// Its second barrier says that a tile's weights are ready.
using CacheRing = Ring<CacheTile, kStages>;

/// An item with no keys still has one tile, all hidden, so that it needs no path of its own.
WARPWAVE_DEVICE bool is_last_tile(const Item& item, int key) { return key + kKeys >= item.end_key; }

/// TMA brings whole strips, and a NaN past the last key would survive its weight of 0. The scoring warps call this.
WARPWAVE_DEVICE void clear_dead_keys(CacheTile tile, int live) {
  if constexpr (kTma) {
    constexpr int kRowChunks = 8 * kLatentPanels, kStrip = kTma ? kStripKeys : 1;
    const uint32 first = tile.address + threadIdx.x % kRowChunks / 8 * CacheTile::kPanelBytes + threadIdx.x % 8 * 16;
#pragma unroll 1
    for (int row = live + threadIdx.x / kRowChunks; row < ceil_div(live, kStrip) * kStrip;
         row += kGroupThreads / kRowChunks) {
      store_chunk(first + row * 128, {0, 0, 0, 0});
    }
  }
}

/// Walks the tiles of a list of items, ahead of the products.
class Copier {
 public:
  WARPWAVE_DEVICE Copier(const Params& p, const Item* items, int count, int warp)
      : item_(items), end_(items + count), key_(items->first_key), warp_(warp) {
    entry_ = item_->entry_of(p, key_ + lane_key());
    step(p);
  }

  /// Starts copying the next tile, if there is one, to the ring's slot.
  WARPWAVE_DEVICE void refill(const Params& p, const CacheRing& ring) {
    const bool has_tile = __any_sync(~0u, in_page_ >= 0);
    if (has_tile) {
      if constexpr (kTma) {
        start_boxes(p, ring);
      } else if constexpr (kHasScales) {
        start_packed_rows<kWarpKeys>(p, ring.tile().row(warp_ * kWarpKeys), page_, in_page_, ring.full());
      } else {
        for_each_run([&](bool is_rope, int row, int column) { start_run(p, ring.tile(), is_rope, row, column); });
        if constexpr (!kWidens) ring.full().arrive_after_copies();
      }
      step(p);
    }
    if constexpr (kWidens) {
      cp_async_commit();
      if (must_widen_) widen({ring, (ring.slot + kStages - 1) % kStages});
      must_widen_ = has_tile;
    }
  }

  WARPWAVE_DEVICE void fill(const Params& p, CacheRing ring) {
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage, ring.advance()) refill(p, ring);
  }

 private:
  static constexpr int kWarpKeys = kKeys / kOutputWarps;
  // Eight lanes copy 128 bytes of a row at a time.
  static constexpr int kChunk = 16 / sizeof(Stored), kCopies = kLatent / (8 * kChunk);
  static constexpr int kCopyStep = 8 * kChunk / kPanelColumns * CacheTile::kPanelBytes;

  /// A lane's copies, as runs of chunks kCopyStep apart: `visit(is_rope, row, column)`.
  template <typename Visit>
  WARPWAVE_DEVICE void for_each_run(Visit visit) const {
    constexpr int kRopeLanes = kRope * sizeof(Stored) / 16;
    static_assert(kWarpKeys * kRopeLanes % 32 == 0);
#pragma unroll
    for (int first = 0; first < kWarpKeys; first += 4) {
      const int lane = unhoisted_lane();
      visit(false, warp_ * kWarpKeys + first + lane / 8, lane % 8 * kChunk);
      if (first % (32 / kRopeLanes) == 0)
        visit(true, warp_ * kWarpKeys + first + lane / kRopeLanes, kLatent + lane % kRopeLanes * kChunk);
    }
  }

  WARPWAVE_DEVICE static uint32 first_chunk(CacheTile tile, int row, int column) {
    return tile.chunk(row, column % kPanelColumns * sizeof(Held) / 16, 0) +
           column / kPanelColumns * CacheTile::kPanelBytes;
  }

  /// The key of a tile whose page this lane looks up: the first of a strip, or one of the warp's own.
  WARPWAVE_DEVICE int lane_key() const {
    return kTma ? unhoisted_lane() * kStripKeys % kKeys : warp_ * kWarpKeys + unhoisted_lane() % kWarpKeys;
  }

  /// The page table is read a tile early, so that nothing waits for it.
  WARPWAVE_DEVICE void step(const Params& p) {
    page_ = in_page_ = -1;
    if (item_ == end_) return;
    page_ = entry_.page(p), in_page_ = uint32(key_ + lane_key()) % kPageSize;
    if (!is_last_tile(*item_, key_)) {
      key_ += kKeys;
    } else if (++item_ != end_) {
      key_ = item_->first_key;
    }
    if (item_ != end_) entry_ = item_->entry_of(p, key_ + lane_key());
  }

  /// Each warp takes a panel of latents. A page of -1 lies outside the tensor, and arrives as zeros.
  WARPWAVE_DEVICE void start_boxes(const Params& p, const CacheRing& ring) const {
    const uint64 policy = cache_policy(p.blocks_per_slice == 1);
#pragma unroll
    for (int strip = 0; strip * kStripKeys < kKeys; ++strip) {
      const int page = __shfl_sync(~0u, page_, strip), in_page = __shfl_sync(~0u, in_page_, strip);
      const auto copy = [&](const TensorMap& map, int panel, int column) {
        ring.full().expect_bytes(kStripKeys * 128);
        const uint32 to = ring.tile().address + panel * CacheTile::kPanelBytes + strip * kStripKeys * 128;
        tma_load(to, map, ring.full(), column, in_page, 0, page, policy);
      };
      if (elect_one()) {
        if (warp_ < kLatentPanels) copy(p.latent_map, warp_, warp_ * kPanelColumns);
        if (warp_ == kOutputWarps - 1 - strip) copy(p.rope_map, kLatentPanels, 0);
        if ((strip + 1) * kStripKeys == kKeys) ring.full().arrive();
      }
    }
  }

  WARPWAVE_DEVICE void start_run(const Params& p, CacheTile tile, bool is_rope, int row, int column) const {
    const int page = __shfl_sync(~0u, page_, row % kWarpKeys), in_page = __shfl_sync(~0u, in_page_, row % kWarpKeys);
    const uint32 to = first_chunk(tile, row, column);
    const int read = ww::max(page, 0);
    const Stored* from =
        (is_rope ? reinterpret_cast<const Stored*>(key_row(p.rope, read, in_page)) : key_row(p.latent, read, in_page)) +
        column % kLatent;
#pragma unroll
    for (int i = 0; i < (is_rope ? 1 : kCopies); ++i) {
      cp_async_chunk<(kHeads <= kTileRows)>(to + i * kCopyStep, from + i * 8 * kChunk, page >= 0);
    }
  }

  /// FP8 lands where the first half of its widened form will lie, so each thread widens its own copies in place.
  WARPWAVE_DEVICE void widen(const CacheRing& ring) const {
    cp_async_wait<1>();
    for_each_run([&](bool is_rope, int row, int column) {
      const uint32 first = first_chunk(ring.tile(), row, column);
#pragma unroll
      for (int i = 0; i < (is_rope ? 1 : kCopies); ++i) widen_chunk(first + i * kCopyStep);
    });
    ring.full().arrive();
  }

  WARPWAVE_DEVICE static void widen_chunk(uint32 address) {
    uint32 narrow[4];
    load_chunk(narrow, address);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint32 low = narrow[2 * half], high = narrow[2 * half + 1];
      store_chunk(address ^ 16 * half, {widen_fp8_pair<Stored, 0, 1>(low), widen_fp8_pair<Stored, 2, 3>(low),
                                        widen_fp8_pair<Stored, 0, 1>(high), widen_fp8_pair<Stored, 2, 3>(high)});
    }
  }

  const Item *item_, *end_;
  int key_;  // With `entry_`, of the tile after the next.
  PageEntry entry_;
  int page_, in_page_;  // Of the next tile. `in_page_` is -1 if there is none.
  int must_widen_ = 0;
  const int warp_;
};
