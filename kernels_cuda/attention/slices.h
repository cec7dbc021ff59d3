// Stream-K for decode: the strips of all its requests, end to end, in equal slices. A few short requests
// may each get whole slices instead, as to begin a second request would cost a slice more than the imbalance.
// It depends on the schedule alone, so the decode and the merge kernel each work it out before they wait.
//
// Constants: those of problem.h, kStreamRows and kKeys (the most that a worker takes at a time).
#pragma once

#include "kernels_cuda/attention/gather.h"
#include "kernels_cuda/attention/output.h"

constexpr int kRowBlocks = kStreamRows / kWarpRows;

/// The part of one request that lies in a slice.
struct Segment {
  WarpWork work;
  KeySource source;
  Split split;
  int first_key;
  bool is_owned;  // With no scratch, a request belongs whole to the slice that begins it.
  bool is_last;
  int share, shares;  // Of the request's merge, if this is the slice's first segment.
};

/// One KV head of one slice: the work of a decode warp, or of a block of sm90_attention_drafts.cu.
class Slice {
 public:
  WARPWAVE_DEVICE Slice(const Params& p, int worker) : index_(worker / p.kv_heads), kv_head_(worker % p.kv_heads) {
    const Request* list = p.schedule->decode_list();
    const int64 strips = p.schedule->strips, probe = probe_requests(list, 0, p.requests);
    int slices = p.slices;
    if (runs_side_by_side(p)) {
      slices = clamp((p.multiprocessors - prefill_multiprocessors(p)) * p.stream_workers / p.kv_heads, 1, slices);
    }
    const int filled = clamp<int64>(strips / kMinStrips, 1, slices);
    length_ = divide(strips, filled);
    longer_ = strips - length_ * filled;
    request_ = -1;
    // Drafts have many rows to merge, so slices with no keys are of use too.
    if (kRowBlocks == 1) slices = filled;
    if (index_ >= slices || strips == 0) return;
    const bool is_small = p.requests <= 32 && strips * slices < 1 << 30 && p.decode_blocks > 0;
    if ((!is_small || !take_whole(probe, strips, slices)) && index_ < filled)
      request_ = find_request(list, p.requests, begin(index_), probe);
  }

  WARPWAVE_DEVICE bool is_empty() const { return request_ < 0; }

  WARPWAVE_DEVICE Segment next_segment(const Params& p) {
    const Request request = p.schedule->decode_list()[request_++];
    const int64 start = request.work_end - request.work, end = begin(index_ + 1);
    const bool can_split = p.decode_blocks > 0, begins_here = start >= begin(index_);
    int first_strip = 0, end_strip = request.work - kStartStrips;
    Split split = {0, 1};
    int share = 0, shares = 0;
    if (is_whole()) {
      share = longer_, shares = -length_;
      split = {share, fewest_parts(end_strip, shares)};
      first_strip = uint32(end_strip * split.part) / split.parts;
      end_strip = uint32(end_strip * (split.part + 1)) / split.parts;
    } else if (can_split) {
      first_strip = ww::max<int64>(begin(index_) - start - kStartStrips, 0);
      end_strip = ww::min(end, request.work_end) - start - kStartStrips;
      const int first_slice = slice_of(start), last_slice = slice_of(request.work_end - 1);
      split = {index_ - first_slice, last_slice - first_slice + 1};
      const int skipped = start != begin(first_slice);
      share = split.part - skipped, shares = split.parts - skipped;
    }
    // A slice has blocks for the request that it continues, then for a request that it begins.
    split.first_block = (2 * (kv_head_ * p.slices + index_ - split.part) + 1) * kRowBlocks;
    // The last query sees to the last key, so a bidirectional range adds none.
    const KeyRange visible = visible_keys(request.q_len, request.kv_len, 0, request.q_len - 1, window_of(p));
    const int aligned = visible.begin / kStripKeys * kStripKeys, first_key = aligned + first_strip * kStripKeys;
    const int key_begin = ww::max(first_key, visible.begin);
    const KeyRange keys = {key_begin, ww::max(ww::min(aligned + end_strip * kStripKeys, visible.end), key_begin)};
    return {{request.mask_start, request.q_start, request.q_len, request.kv_len, kv_head_, 0, keys},
            key_source(p, request, kv_head_, keys),
            split,
            first_key,
            (can_split || begins_here) && (kRowBlocks == 1 || split.part < split.parts),
            is_whole() || request.work_end >= end,
            share,
            shares};
  }

 private:
  static constexpr int kMinStrips = 2 * kRowBlocks;
  /// What a slice loses by having parts of two requests.
  static constexpr int kCrossingStrips = kRowBlocks > 1 ? 24 : kStartStrips;

  /// On wgmma a part of a tile takes as long as a whole one, so fewer parts may end as soon, with less to merge.
  WARPWAVE_DEVICE static int fewest_parts(int strips, uint32 slices) {
    if constexpr (kRowBlocks == 1) return slices;
    const uint32 tiles = ww::max(ceil_div(strips, kKeys / kStripKeys), 1), each = (tiles + slices - 1) / slices;
    return (tiles + each - 1) / each;
  }

  /// Gives each request one slice and its share of the others, if that ends no later. A lane has a request's `end`.
  WARPWAVE_DEVICE bool take_whole(uint32 end, uint32 strips, int slices) {
    const auto before = [](uint32 total) { return __shfl_up_sync(~0u, total, 1) & -uint32(lane_index() > 0); };
    const uint32 work = end - before(end), listed = __popc(__ballot_sync(~0u, work > 0));
    if (listed > slices) return false;
    const uint32 end_slice = ww::min<uint32>(lane_index() + 1, listed) + end * (slices - listed) / strips;
    const uint32 first_slice = before(end_slice), parts = end_slice - first_slice;
    if (__any_sync(~0u, work > parts * uint32(length_ + 1 + kCrossingStrips))) return false;
    request_ = __popc(__ballot_sync(~0u, end_slice <= index_));
    longer_ = index_ - __shfl_sync(~0u, first_slice, request_), length_ = -int(__shfl_sync(~0u, parts, request_));
    return true;
  }

  WARPWAVE_DEVICE bool is_whole() const { return length_ < 0; }

  /// Divides in 32 bits where it can: a 64-bit division is slow, and this is on the way to the first load.
  WARPWAVE_DEVICE static int64 divide(int64 a, int64 b) { return (a | b) >> 32 ? a / b : uint32(a) / uint32(b); }

  WARPWAVE_DEVICE int64 begin(int slice) const { return slice * length_ + ww::min(slice, longer_); }

  WARPWAVE_DEVICE int slice_of(int64 strip) const {
    const bool is_in_longer = strip < begin(longer_);
    return divide(is_in_longer ? strip : strip - longer_, length_ + is_in_longer);
  }

  int index_, kv_head_, request_;
  // The first `longer_` slices have one strip more, so that none is left empty. Registers are short, so for a whole
  // slice these two hold its place among the request's slices, and minus their count.
  int longer_;
  int64 length_;
};

/// A stream's wait. A prefill kernel with work lets the stream start only after its own wait, and the two write no
/// common memory.
WARPWAVE_DEVICE void begin_streaming(const Params& p) {
  if (!runs_side_by_side(p)) join_prior_kernel();
  allow_next_kernel();
}

/// The merge waits for the stream alone, so that must outlast the prefill kernel. One block is enough.
/// A second wait costs nothing, and to remember the first would spill.
WARPWAVE_DEVICE void end_streaming() {
  if (blockIdx.x == gridDim.x - 1) join_prior_kernel();
}
