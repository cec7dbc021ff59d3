// What the Hopper MLA kernels share: how a block starts, and how it goes through its items.
//
// Warps: one warpgroup scores a tile and makes its weights. Two multiply those by the latents, and refill the stage.
// Stages: kStages tiles of the cache. Each has an mbarrier for "landed", and one for "its weights are ready".
// Named barriers: kListBarrier publishes the items, kScoreBarrier joins the scoring warps, kOutputBarrier the output
// warps before a refill, and kWeightsBarrier guards the wide kernel's one set of row factors.
//
// Constants: those of cache_tiles.h.
#pragma once

#include "kernels_cuda/mla/cache_tiles.h"
#include "kernels_cuda/primitives/online_softmax.h"
#include "portable/mla/schedule.h"

constexpr int kBlockThreads = 3 * kGroupThreads;
enum NamedBarrier { kListBarrier = 1, kScoreBarrier, kOutputBarrier, kWeightsBarrier };

struct Control {
  Item items[kListedItems];
  uint64 barriers[kStages][2];
  int item_count;
};

/// Hides the scores of the keys from `key` that a lane's two rows don't see.
template <int kTiles>
WARPWAVE_DEVICE void apply_mask(const Params& p, const Item& item, float (&scores)[kTiles][4], int upper_row, int key) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int visible = item.end_of_visible(p, upper_row + 8 * half) - key - lane_index() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 4 * kTiles; ++i) {
      if (i % 4 / 2 == half && key_offset(i) >= visible) scores[i / 4][i % 4] = -infinity();
    }
  }
}

/// Two lanes share the lines of a row.
template <typename Element, typename RopeElement>
WARPWAVE_DEVICE void prefetch_row(const Element* latent, const RopeElement* rope) {
  constexpr int kLine = 128 / sizeof(Element);
#pragma unroll
  for (int column = 0; column < kLatent; column += 2 * kLine) prefetch_line(latent + column + threadIdx.x % 2 * kLine);
  if (threadIdx.x % 2 == 0) prefetch_line(rope);
}

/// Memory would idle for some 5 µs, while the prior kernel ends and the items are listed. So this asks the L2 cache for
/// some of what the block would read if all requests were alike; if they are not, another block needs it. The prior
/// kernel may yet change the indices read here, which can only waste the prefetch.
WARPWAVE_DEVICE void prefetch_likely_share(const Params& p) {
  const auto guess = [](const Indices& indices, int64 offset) { return load_relaxed(page_entry(indices, offset)); };
  const uint32 slice = blockIdx.x / p.blocks_per_slice, row_tile = blockIdx.x % p.blocks_per_slice,
               requests = ww::max(p.requests, 1);
  const uint32 parts = p.part_rows ? ww::max(p.slices / requests, 1u) : 1, row = threadIdx.x / 2;
  const uint32 request = slice / parts * ceil_div<uint32>(requests, p.slices);
  if (request >= p.requests) return;
  const uint32 kv_len = guess(p.kv_lens, request * p.kv_lens.stride);
  const uint32 first_page = p.page_indptr.data ? guess(p.page_indptr, request * p.page_indptr.stride) : 0;
  const uint32 q_start = p.q_indptr.data ? guess(p.q_indptr, request * p.q_indptr.stride) : request;
  const uint32 q_row = row_tile * kTileRows + row, token = q_start + q_row / kHeads;
  if (row < kTileRows && token < p.tokens)
    prefetch_row(p.q_latent.at(token, q_row % kHeads), p.q_rope.at(token, q_row % kHeads));
  // Blocks that share their keys are bound by arithmetic, not by memory.
  if (p.blocks_per_slice > 1) return;

  // The keys are spread out. The L2 cache delivers little faster than memory, which would idle through a run of hits.
  constexpr int kRows = kGroupThreads / 2, kLaneKeys = 2;
  const uint32 part_keys = ceil_div(kv_len, parts * kSpanKeys) * kSpanKeys;
  const uint32 step = ww::max(part_keys / (kLaneKeys * kRows), 1u);
  uint32 keys[kLaneKeys], pages[kLaneKeys];
#pragma unroll
  for (int i = 0; i < kLaneKeys; ++i) {
    const uint32 within = (i * kRows + row) * step;
    keys[i] = slice % parts * part_keys + within;
    const uint32 column = first_page + keys[i] / kPageSize;
    const bool exists = within < part_keys && keys[i] < kv_len && column < p.table_width;
    pages[i] = exists ? guess(p.page_table, request * p.page_table.row_stride + column * p.page_table.stride) : ~0u;
  }
#pragma unroll
  for (int i = 0; i < kLaneKeys; ++i) {
    const uint32 in_page = keys[i] % kPageSize;
    if (pages[i] < p.pages) prefetch_row(key_row(p.latent, pages[i], in_page), key_row(p.rope, pages[i], in_page));
  }
}

/// The pipeline drains between two lists, which only a block with many short requests has.
template <bool kLists, typename Role>
WARPWAVE_DEVICE void work(const Params& p, Control& control, Role role) {
  wait_for_prior_kernel();
  for (int done = 0;; done += kListedItems) {
    if (kLists && warp_index() == kScoreWarps) control.item_count = list_items(p, done, control.items);
    named_barrier_wait(kListBarrier, kBlockThreads);
    const int left = __shfl_sync(~0u, control.item_count - done, 0);
    if (left > 0) role.run(p, control.items, ww::min(left, kListedItems));
    if (left <= kListedItems) break;
    named_barrier_wait(kListBarrier, kBlockThreads);
  }
}

/// The body of a kernel. Each role is made from its warp's number, and has `run(p, items, count)` and `kRegisters`.
template <typename Scorer, typename Accumulator>
WARPWAVE_DEVICE void run_block(const Params& p, Control& control, CacheRing ring) {
  if (threadIdx.x == 32) {
    if (kTma) prefetch_tensor_map(p.latent_map), prefetch_tensor_map(p.rope_map);
    ring.init(kCopiesInBulk ? kOutputWarps : 32 * kOutputWarps, kGroupThreads);
    fence_async_proxy();
  }
  const int warp = warp_index();
  constexpr bool kScorerClaims = Scorer::kRegisters > Accumulator::kRegisters;
  if (warp < kScoreWarps) {
    kScorerClaims ? claim_registers<Scorer::kRegisters>() : release_registers<Scorer::kRegisters>();
    prefetch_likely_share(p);
    work<false>(p, control, Scorer(warp));
  } else {
    kScorerClaims ? release_registers<Accumulator::kRegisters>() : claim_registers<Accumulator::kRegisters>();
    work<true>(p, control, Accumulator(warp - kScoreWarps));
  }
}
