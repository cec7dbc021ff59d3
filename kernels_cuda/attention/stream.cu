// Attention for requests of a few rows, where reading the cache is all the cost.
//
// The keys of all such requests, end to end, are cut into equal slices, so the work is level whatever
// the lengths. A warp takes one KV head of one slice through a copy pipeline of its own, and never
// waits for another warp. Neighbouring warps take the heads of one slice, and so read whole pages.
//
// Constants: those of problem.h, kWarps, kKeys (per stage), kStages.
#include "kernels_cuda/attention/warp_attention.h"

constexpr int kStrips = kKeys / kStripKeys;
constexpr int kStageBytes = KeyTile<kKeys>::kBytes + ValueTile<kKeys>::kBytes;
constexpr int kFewestStripsPerSlice = 2;

struct StagePages {
  StripPages strip[kStrips];
};

/// Attends to `work.keys`, in tiles from `first_key`.
WARPWAVE_DEVICE void stream_keys(const Params& p, const WarpWork& work, const KeySource& source, int first_key,
                                 const Split& split, uint32 buffer) {
  const int tiles = work.keys.end > work.keys.begin ? ceil_div(work.keys.end - first_key, kKeys) : 0;
  const auto find_pages = [&](int tile) {
    StagePages pages;
#pragma unroll
    for (int s = 0; s < kStrips; ++s) pages.strip[s] = source.find_pages(p, first_key + tile * kKeys + s * kStripKeys);
    return pages;
  };
  const auto keys_in = [&](int stage) { return KeyTile<kKeys>{buffer + stage * kStageBytes}; };
  const auto values_in = [&](int stage) { return ValueTile<kKeys>{keys_in(stage).address + KeyTile<kKeys>::kBytes}; };
  const auto start_copy = [&](int tile, int stage, const StagePages& pages) {
    if (tile < tiles) {
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
        const int row = s * kStripKeys, key = first_key + tile * kKeys + row;
        source.copy_strip<kHeadDim>(p, p.k, keys_in(stage), row, key, pages.strip[s]);
        source.copy_strip<kValueDim>(p, p.v, values_in(stage), row, key, pages.strip[s]);
      }
    }
    commit_copies();
  };

  StagePages pages[kStages];
#pragma unroll
  for (int stage = 0; stage < kStages; ++stage) pages[stage] = find_pages(stage);
  WarpAttention attention(p, work);
#pragma unroll
  for (int stage = 0; stage < kStages - 1; ++stage) start_copy(stage, stage, pages[stage]);
  attention.prepare_query();

  StagePages next_pages = pages[kStages - 1];
  for (int tile = 0, stage = 0, free_stage = kStages - 1; tile < tiles; ++tile) {
    start_copy(tile + kStages - 1, free_stage, next_pages);
    next_pages = find_pages(tile + kStages);
    wait_for_copies<kStages - 1>();
    __syncwarp();
    attention.attend<kKeys>(p, keys_in(stage), values_in(stage), first_key + tile * kKeys);
    __syncwarp();
    free_stage = stage;
    stage = stage + 1 == kStages ? 0 : stage + 1;
  }
  attention.write(p, work, split);
}

/// Divides in 32 bits where it can: a 64-bit division is slow, and this is on the way to the first load.
WARPWAVE_DEVICE int64 divide(int64 a, int64 b) { return (a | b) >> 32 ? a / b : uint32(a) / uint32(b); }

WARPWAVE_DEVICE void stream_slice(const Params& p, int slice, int kv_head, uint32 buffer) {
  const Request* list = p.schedule->streamed();
  const int64 strips = p.schedule->strips, probe = probe_requests(list, 0, p.requests);
  int slices = p.slices;
  if (p.strip_cost > 0.0f) slices = clamp((p.multiprocessors - tile_multiprocessors(p)) * kWarps / p.kv_heads, 1, slices);
  const int64 length = larger<int64>(divide(strips + slices - 1, slices), kFewestStripsPerSlice);
  const int64 begin = slice * length, end = smaller(begin + length, strips);

  // A slice shares at most two requests with others: one begun before it, and one that it begins.
  const bool can_split = p.stream_blocks > 0;
  const auto continuing_block = [&](int of_slice) { return of_slice * p.kv_heads + kv_head; };
  const auto beginning_block = [&](int of_slice) { return (p.slices + of_slice) * p.kv_heads + kv_head; };
  if (can_split && lane_index() == 0) {
    p.partial_infos[continuing_block(slice)].parts = 0;
    p.partial_infos[beginning_block(slice)].parts = 0;
  }
  if (begin >= end) return;

  for (int index = find_request(list, p.requests, begin, probe);; ++index) {
    const Request request = list[index];
    const int64 start = request.work_end - request.work;
    const KeyRange seen = visible_keys(request.q_len, request.kv_len, 0, request.q_len - 1, window_of(p));
    // The first strip of a request's work is the cost of starting it, and holds no keys.
    int first_strip = 0, end_strip = request.work - 1;
    Split split = {0, 1};
    if (can_split) {
      first_strip = larger<int64>(begin - start - 1, 0);
      end_strip = smaller(end, request.work_end) - start - 1;
      const int first_slice = divide(start, length), last_slice = divide(request.work_end - 1, length);
      split = {slice - first_slice, last_slice - first_slice + 1, beginning_block(first_slice), continuing_block(first_slice + 1)};
    }
    // With no scratch, a request belongs whole to the slice that begins it.
    if (can_split || start >= begin) {
      const int aligned = seen.begin / kStripKeys * kStripKeys, first_key = aligned + first_strip * kStripKeys;
      const int key_begin = larger(first_key, seen.begin);
      const KeyRange keys = {key_begin, larger(smaller(aligned + end_strip * kStripKeys, seen.end), key_begin)};
      const WarpWork work = {request.mask_start, request.q_start, request.q_len, request.kv_len, kv_head, 0, keys};
      stream_keys(p, work, key_source(p, request, kv_head, keys), first_key, split, buffer);
    }
    if (request.work_end >= end) return;
  }
}

WARPWAVE_KERNEL(stream, kWarps * 32, 1) {
  const int warp = warp_index(), worker = blockIdx.x * kWarps + warp;
  const int slice = worker / p.kv_heads, kv_head = worker % p.kv_heads;
  // The tile kernel lets this one start only after its own wait, and they touch no common memory.
  const bool runs_beside_tiles = p.strip_cost > 0.0f;
  if (!runs_beside_tiles) join_prior_kernel();
  allow_next_kernel();
  if (slice < p.slices) stream_slice(p, slice, kv_head, shared_address(dynamic_shared) + warp * kStages * kStageBytes);
  // The merge waits for this kernel alone, so this one must outlast the tile kernel. One block is enough.
  if (runs_beside_tiles && blockIdx.x == gridDim.x - 1) join_prior_kernel();
}
