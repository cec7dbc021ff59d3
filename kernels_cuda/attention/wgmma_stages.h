// What the warps of a Hopper attention kernel share: their roles, and the rings of tiles between them.
//
// Warps, in order: kCopyWarps that copy, kWidenWarps that widen FP8 tiles to float16, and a consumer for each 16 rows.
// Stages: one of Q, and kStages each of K and V as the cache has them. A widened tile passes through kWideStages more.
// Beside FP8 queries only V is widened. Every role meets the tiles in one order, with K one tile ahead of V.
//
// Constants: those of problem.h, kRows, kKeys (per stage), kStages, kWideStages, kCopyWarps, kWidenWarps.
#pragma once

#include "kernels_cuda/attention/tile_items.h"
#include "kernels_cuda/primitives/ring.h"

constexpr int kGroupThreads = 128, kCopyThreads = 32 * kCopyWarps;
constexpr int kProducerWarps = kCopyWarps + kWidenWarps, kConsumerWarps = kRows / kWarpRows;
static_assert(kProducerWarps % 4 == 0 && kFp8 == (kWidenWarps > 0));

/// Named barriers. The first hands the next item to all the copying warps; each consumer warpgroup has one of each
/// other kind.
constexpr int kCopyBarrier = 1, kFirstQueryBarrier = 2, kFirstTurnBarrier = 4;

/// The keys or the values. Unless they are widened, the two rings are one.
template <int kSteps, bool kWidens>
struct CacheRings {
  using Copied = SharedTile<kKeys, kSteps * 16 * sizeof(Stored)>;
  using Tile = SharedTile<kKeys, kSteps * 16 * (kWidens ? 2 : sizeof(Stored))>;
  static constexpr bool kIsWidened = kWidens;
  static constexpr int kWideSlots = kWidens ? kWideStages : 0, kSlots = kWideSlots + kStages;
  static constexpr int kBytes = kWideSlots * Tile::kBytes + kStages * Copied::kBytes;

  Ring<Copied, kStages> copied;
  Ring<Tile, kWidens ? kWideStages : kStages> ready;

  WARPWAVE_DEVICE CacheRings(const uint8* tiles, const uint64 (*barriers)[2])
      : copied(tiles + kWideSlots * Tile::kBytes, barriers + kWideSlots), ready(tiles, barriers) {}

  WARPWAVE_DEVICE void init() {
    copied.init(kCopyThreads, kWidens ? kWidenWarps : kConsumerWarps);
    if constexpr (kWidens) ready.init(kWidenWarps, kConsumerWarps);
  }
};

using QueryTile = SharedTile<kRows, kHeadSteps * 16 * sizeof(Query)>;
using KeyRings = CacheRings<kHeadSteps, kFp8 && !kScoresInFp8>;
using ValueRings = CacheRings<kValueSteps, kFp8>;

struct Shared {
  uint8 query[QueryTile::kBytes], keys[KeyRings::kBytes], values[ValueRings::kBytes];
  uint64 query_barriers[2], key_barriers[KeyRings::kSlots][2], value_barriers[ValueRings::kSlots][2];
  // Two of each, so that the next can be written while the last is still read.
  Item items[2];
  int64 claimed[2];
};
static_assert(sizeof(Shared) <= QueryTile::kBytes + KeyRings::kBytes + ValueRings::kBytes + 512);

WARPWAVE_DEVICE Shared& shared() { return *reinterpret_cast<Shared*>(dynamic_shared); }

struct Rings {
  Ring<QueryTile, 1> query{shared().query, shared().query_barriers};
  KeyRings keys{shared().keys, shared().key_barriers};
  ValueRings values{shared().values, shared().value_barriers};

  /// An item comes with its queries. One with no key tiles is the last.
  WARPWAVE_DEVICE const Item& wait_for_item() const {
    query.wait_until_full();
    return shared().items[query.parity];
  }
};

/// The whole block calls this.
WARPWAVE_DEVICE void init_rings() {
  if (threadIdx.x == 0) {
    Rings rings;
    rings.query.init(kCopyThreads + 1, kWidenWarps + kConsumerWarps);
    rings.keys.init();
    rings.values.init();
    fence_async_proxy();
  }
  __syncthreads();
}
