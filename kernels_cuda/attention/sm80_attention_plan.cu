// Writes the schedule of a batch, in one block. Every length is clamped here to what the tensors
// hold, so the kernels that follow can trust it.
//
// Constants: kThreads.
// Alias: plan
#include "kernels_cuda/attention/schedule.h"
#include "portable/attention/request.h"

struct Params {
  Indices kv_lens, q_indptr, kv_indptr;
  Indices kv_lens_copy, q_indptr_copy, kv_indptr_copy;
  Schedule* schedule;
  uint64* next_item;
  int requests, tokens, group, kv_heads, page_size, table_width, window_left, window_right;
  int multiprocessors, batch_invariant;
  int stream_rows;  // The most that a decode request has.
};

constexpr int kMaxRounds = 4;  // As in warpwave/ops/attention/cuda_scratch.py.

template <int kCount>
struct Sums {
  int64 value[kCount];
};

/// Returns `running` plus the values of the threads before this one, and adds all to `running`.
template <int kCount>
WARPWAVE_DEVICE Sums<kCount> scan_block(const Sums<kCount>& own, Sums<kCount>& running) {
  __shared__ int64 of_warp[kCount][kThreads / 32];
  const int warp = threadIdx.x / 32;
  Sums<kCount> before;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const auto sums = scan_wave(own.value[i]);
    if (lane_index() == 0) of_warp[i][warp] = sums.total;
    before.value[i] = sums.before;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    before.value[i] += running.value[i];
#pragma unroll
    for (int other = 0; other < kThreads / 32; ++other) {
      if (other < warp) before.value[i] += of_warp[i][other];
      running.value[i] += of_warp[i][other];
    }
  }
  __syncthreads();
  return before;
}

WARPWAVE_DEVICE Request read_request(const Params& p, int index) {
  if (index >= p.requests) return {};
  const RequestBounds bounds = read_bounds(p, p.kv_indptr, p.page_size, index);
  return {0, 0, 0, bounds.table_row, bounds.table_column, bounds.q_start, bounds.q_len, bounds.kv_len};
}

/// The tiles of a request, and the mean cost of one. A decode request has none.
struct Tiles {
  int count, cost;
};

WARPWAVE_DEVICE Tiles tiles_of(const Params& p, const Request& request) {
  const int rows = request.q_len * p.group;
  if (rows <= p.stream_rows) return {0, 0};
  const int middle = request.q_len / 2, queries = ceil_div(kTileRows, p.group);
  const Window window = {p.window_left, p.window_right};
  const KeyRange keys = visible_keys(request.q_len, request.kv_len, middle, middle + queries / 2, window);
  return {ceil_div(rows, kTileRows), runs_in(keys, kCostKeys) + 1};
}

WARPWAVE_DEVICE void list_decodes(const Params& p, int64& tile_cost) {
  enum { kEntries, kStrips, kMaskEntries, kCost };
  Request* list = p.schedule->decode_list();
  Sums<4> total = {};
  for (int base = 0; base < p.requests; base += kThreads) {
    Request request = read_request(p, base + threadIdx.x);
    const Tiles tiles = tiles_of(p, request);
    const bool is_listed = request.q_len > 0 && tiles.count == 0;
    const Window window = {p.window_left, p.window_right};
    const KeyRange keys = visible_keys(request.q_len, request.kv_len, 0, request.q_len - 1, window);
    request.work = is_listed ? runs_in(keys, kStripKeys) + kStartStrips : 0;
    const auto before = scan_block<4>(
        {is_listed, request.work, int64(request.q_len) * request.kv_len, int64(tiles.count) * tiles.cost}, total);
    request.work_end = before.value[kStrips] + request.work;
    request.mask_start = before.value[kMaskEntries];
    if (is_listed) list[before.value[kEntries]] = request;
  }
  for (int i = total.value[kEntries] + threadIdx.x; i < p.requests; i += kThreads)
    list[i].work_end = total.value[kStrips];
  if (threadIdx.x == 0) p.schedule->strips = total.value[kStrips];
  tile_cost = total.value[kCost] * p.kv_heads;
}

WARPWAVE_DEVICE void list_prefills(const Params& p, int64 tile_cost) {
  enum { kEntries, kItems, kMaskEntries, kParts };
  Request* list = p.schedule->prefill_list(p.requests);
  // Keys are split until each multiprocessor has a few items, as long as the items stay long.
  const int64 fair_share = tile_cost / p.multiprocessors;
  const int64 wanted_items = clamp<int64>(fair_share / 16, 1, kMaxRounds) * p.multiprocessors;
  Sums<4> total = {};
  // Items are handed out in order. Heavy ones go first, so that light ones level the finish.
  for (int pass = 0; pass < 2 && tile_cost > 0; ++pass) {
    total.value[kMaskEntries] = 0;
    for (int base = 0; base < p.requests; base += kThreads) {
      Request request = read_request(p, base + threadIdx.x);
      const Tiles tiles = tiles_of(p, request);
      request.parts =
          p.batch_invariant ? 1 : clamp<int64>(tiles.cost * wanted_items / tile_cost, 1, (tiles.cost - 1) / 2);
      const bool is_heavy = tiles.cost / request.parts > fair_share / 8;
      const bool is_listed = tiles.count > 0 && is_heavy == (pass == 0);
      request.work = is_listed ? int64(tiles.count) * request.parts : 0;
      const auto before = scan_block<4>(
          {is_listed, request.work, int64(request.q_len) * request.kv_len, request.parts > 1 ? request.work : 0},
          total);
      request.work_end = before.value[kItems] + request.work;
      request.mask_start = before.value[kMaskEntries];
      request.first_part = before.value[kParts];
      if (is_listed) list[before.value[kEntries]] = request;
    }
  }
  for (int i = total.value[kEntries] + threadIdx.x; i < p.requests; i += kThreads)
    list[i].work_end = total.value[kItems];
  if (threadIdx.x != 0) return;
  p.schedule->items = total.value[kItems];
  p.schedule->split_parts = total.value[kParts];
  p.schedule->tile_cost = tile_cost;
}

WARPWAVE_KERNEL(sm80_attention_plan, kThreads) {
  // No early start for the next kernel, which may read the schedule before it waits.
  join_prior_kernel();
  const auto first_token = [&](int at) { return p.q_indptr.data ? read_clamped(p.q_indptr, at, 0, p.tokens) : at; };
  const int first = first_token(0), end = first_token(p.requests);
  int64 tile_cost;
  list_decodes(p, tile_cost);
  list_prefills(p, tile_cost);
  copy_lengths<kThreads>(p);
  if (threadIdx.x == 0) {
    p.schedule->first_token = first;
    p.schedule->end_token = ww::max(first, end);
    if (p.next_item) *p.next_item = 0;
  }
  __threadfence();
}
