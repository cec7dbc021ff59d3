// The items of prefill work: one tile of a request's rows, one KV head, and one part of the keys.
#pragma once

#include "kernels_cuda/attention/gather.h"
#include "kernels_cuda/attention/output.h"

struct Item {
  WarpWork work;  // Of the tile's first warp.
  KeySource source;
  Split split;               // Of the tile's first warp.
  int first_key, key_tiles;  // No key tiles: there is nothing to do.

  WARPWAVE_DEVICE WarpWork work_of(int warp) const {
    WarpWork own = work;
    own.first_row += warp * kWarpRows;
    return own;
  }

  WARPWAVE_DEVICE Split split_of(int warp) const {
    return {split.part, split.parts, split.first_block + warp * split.parts};
  }

  WARPWAVE_DEVICE void post_merge_job(const Params& p, int warp) const {
    if (split.parts == 1 || lane_index() != 0) return;
    const Split own = split_of(warp);
    p.merge_jobs[own.first_block + own.part] = merge_job(work_of(warp), own, own.part, own.parts);
  }
};

WARPWAVE_DEVICE int64 item_count(const Params& p) { return p.schedule->items * p.kv_heads; }

/// Takes the next item that no block has, or with no counter the block's next in turn. The first `blocks` items are the
/// blocks' own.
WARPWAVE_DEVICE int64 claim_item(const Params& p, int blocks, int64 last) {
  return blocks + (p.next_item ? atomicAdd(p.next_item, 1ull) : last);
}

/// Decodes an item, with a whole warp. Neighbouring items read the same keys at about the same time,
/// which the L2 cache turns into one read. Within a request the last rows, which see the most keys, go first.
WARPWAVE_DEVICE Item find_item(const Params& p, int64 index) {
  const Request* list = p.schedule->prefill_list(p.requests);
  const int64 probe = probe_requests(list, 0, p.requests);
  const int64 unit = index >> 32 ? index / p.kv_heads : uint32(index) / uint32(p.kv_heads);
  const int kv_head = index - unit * p.kv_heads;
  const Request request = list[find_request(list, p.requests, unit, probe)];
  const int rows = request.q_len * kGroup, tiles = ceil_div(rows, kTileRows);
  const uint32 within = unit - (request.work_end - request.work);
  const int tile = tiles - 1 - within % tiles, part = within / tiles;
  const int first_row = tile * kTileRows, last_row = ww::min(first_row + kTileRows, rows) - 1;
  const int parts = request.parts > 1 && used_prefill_blocks(p) > 0 ? request.parts : 1;

  KeyRange keys = visible_keys(request.q_len, request.kv_len, first_row / kGroup, last_row / kGroup, window_of(p));
  if constexpr (kRanges) {
    keys = with_ranges(keys, request.kv_len, p.bidirectional_ends, request.q_start + first_row / kGroup,
                       request.q_start + last_row / kGroup);
  }
  if (parts > 1) {
    const uint32 runs = runs_in(keys, kCostKeys), first_run = keys.begin / kCostKeys;
    const auto boundary = [&](uint32 n) {
      return clamp<int>((first_run + runs / parts * n + runs % parts * n / parts) * kCostKeys, keys.begin, keys.end);
    };
    keys = {boundary(part), boundary(part + 1)};
  }
  // Copying on to the end of the strip, while the keys are the request's, lets it go whole.
  const int strip_end =
      keys.end > keys.begin ? ww::min(ceil_div(keys.end, kStripKeys) * kStripKeys, request.kv_len) : keys.end;
  const int blocks_before =
      ((request.first_part + tile * parts) * p.kv_heads + kv_head * parts) * (kTileRows / kWarpRows);
  // Key tiles start at multiples of their size, so a row meets the same ones in any batch. An item
  // with no keys still takes one, all hidden, and so writes its zeros the usual way.
  return {{request.mask_start, request.q_start, request.q_len, request.kv_len, kv_head, first_row, keys},
          key_source(p, request, kv_head, {keys.begin, strip_end}),
          {part, parts, p.decode_blocks + blocks_before},
          keys.begin / kKeys * kKeys,
          part < parts ? ww::max(runs_in(keys, kKeys), 1) : 0};
}
