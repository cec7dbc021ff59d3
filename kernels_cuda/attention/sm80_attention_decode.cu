// Stream-K attention for requests of a few rows, where reading the cache is all the cost. See slices.h.
//
// Warps: each takes one KV head of one slice. Neighbours take the heads of one slice, and so read whole pages.
// Stages: each warp has kStages of its own, of kKeys keys and values, filled by cp.async.
// Barriers: none, as no warp waits for another.
//
// Constants: those of slices.h, kWarps, kKeys (per stage), kStages, kQueryInShared, kRegisters.
// Alias: stream
#include "kernels_cuda/attention/slices.h"
#include "kernels_cuda/attention/warp_attention.h"

constexpr int kStrips = kKeys / kStripKeys;
constexpr int kWarpBytes = kStages * kStageBytes + (kQueryInShared ? kHeadSteps * 512 : 0);

struct StagePages {
  uint32 strip[kStrips];
};

/// Finds the pages of a segment's tiles, in order. A load in flight can hold up the arithmetic, with which it may share
/// a scoreboard. So where a strip lies in one page, the lanes load a run of 32 strips' pages at once.
class PageFinder {
 public:
  WARPWAVE_DEVICE PageFinder(const Params& p, const Segment& segment)
      : table_(p, segment.source),
        first_key_(segment.first_key),
        run_(find_run(first_key_)),
        next_run_(find_run(first_key_ + kRunKeys)) {}

  WARPWAVE_DEVICE StagePages operator()(int tile) {
    const int strip = tile * kStrips, key = first_key_ + tile * kKeys;
    if (kIsInRuns && tile > 0 && strip % 32 == 0) run_ = next_run_, next_run_ = find_run(key + kRunKeys);
    StagePages pages;
#pragma unroll
    for (int s = 0; s < kStrips; ++s)
      pages.strip[s] = kIsInRuns ? __shfl_sync(~0u, run_, strip + s) : table_.find(key + s * kStripKeys);
    return pages;
  }

 private:
  static constexpr bool kIsInRuns = kPageSize > 0 && kStripInOnePage;
  static constexpr int kRunKeys = 32 * kStripKeys;

  WARPWAVE_DEVICE uint32 find_run(int key) const {
    return kIsInRuns ? table_.find(key + lane_index() * kStripKeys) : 0;
  }

  const PageTable table_;
  const int first_key_;
  uint32 run_, next_run_;
};

WARPWAVE_DEVICE void attend_segment(const Params& p, const Segment& segment, uint32 buffer) {
  const WarpWork& work = segment.work;
  const int first_key = segment.first_key;
  PageFinder find_pages(p, segment);
  const StripCopier<kHeadDim> keys(p.k, segment.source);
  const StripCopier<kValueDim> values(p.v, segment.source);
  const int tiles = work.keys.end > work.keys.begin ? ceil_div(work.keys.end - first_key, kKeys) : 0;
  const auto keys_in = [&](int stage) { return KeyTile{buffer + stage * kStageBytes}; };
  const auto values_in = [&](int stage) { return ValueTile{keys_in(stage).address + KeyTile::kBytes}; };
  const auto start_copy = [&](int tile, int stage, const StagePages& pages) {
    if (tile < tiles) {
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
        const int row = s * kStripKeys, key = first_key + tile * kKeys + row;
        keys.copy<true>(p, keys_in(stage), row, key, pages.strip[s]);
        values.copy<true>(p, values_in(stage), row, key, pages.strip[s]);
      }
    }
    cp_async_commit();
  };

  StagePages pages[kStages];
#pragma unroll
  for (int stage = 0; stage < kStages; ++stage) pages[stage] = find_pages(stage);
  WarpCarry::Memory carried;
  WarpAttention<kQueryInShared> attention(p, work, carried);
#pragma unroll
  for (int stage = 0; stage < kStages - 1; ++stage) start_copy(stage, stage, pages[stage]);
  attention.prepare_query(buffer + kStages * kStageBytes);

  StagePages next_pages = pages[kStages - 1];
  for (int tile = 0, stage = 0, free_stage = kStages - 1; tile < tiles; ++tile) {
    start_copy(tile + kStages - 1, free_stage, next_pages);
    next_pages = find_pages(tile + kStages);
    cp_async_wait<kStages - 1>();
    __syncwarp();
    attention.attend(p, keys_in(stage), values_in(stage), first_key + tile * kKeys);
    __syncwarp();
    free_stage = stage;
    stage = stage + 1 == kStages ? 0 : stage + 1;
  }
  attention.write(p, work, segment.split);
}

// The cap leaves registers for the merge kernel to wait on the same multiprocessor.
extern "C" __global__ void __maxnreg__(kRegisters) warpwave_sm80_attention_decode(const __grid_constant__ Params p) {
  const int warp = warp_index();
  begin_reading_schedule();
  Slice slice(p, blockIdx.x * kWarps + warp);
  Segment segment;
  if (!slice.is_empty()) {
    segment = slice.next_segment(p);
    if (lane_index() < kStripKeys) prefetch_key(p, segment.source, segment.first_key + lane_index());
  }
  begin_streaming(p);

  for (; !slice.is_empty(); segment = slice.next_segment(p)) {
    if (segment.is_owned) attend_segment(p, segment, shared_address(dynamic_shared) + warp * kWarpBytes);
    if (segment.is_last) break;
  }
  end_streaming();
}
