// The parameters that the attention kernels share, and how they divide the GPU and the scratch.
//
// Constants: T (the output), Query, Stored (keys and values), Sink, Slope, kHeadDim, kValueDim, kGroup (query heads per
// KV head), kPageSize (0 for ragged keys), kDenseQ (q and out), kDenseKv, kWindow (on the left), kHalves (1 if a warp
// has at most 8 rows, else 2), kSoftCap, kAlibi, kMask, kRanges.
#pragma once

#include "kernels_cuda/attention/schedule.h"

#if defined(WARPWAVE_ON_WGMMA)
constexpr bool kOnWgmma = true;
#else
constexpr bool kOnWgmma = false;
#endif
constexpr bool kFp8 = kIsFp8<Stored>, kIsScaled = Format<Stored>::kIsScaled;
constexpr int kHeadSteps = ceil_div(kHeadDim, 16), kValueSteps = ceil_div(kValueDim, 16);
/// Whether Q K is on the FP8 tensor cores, and the columns that one of its products sums.
constexpr bool kScoresInFp8 = kOnWgmma && kIsFp8<Query>;
constexpr int kStepColumns = kScoresInFp8 ? 32 : 16;

/// A share in merging the parts of a warp's rows. The parts fill neighbouring blocks of scratch.
struct alignas(16) MergeJob {
  int q_start, first_row, rows, kv_head;
  int first_block, parts;
  int share, shares;  // `shares` is 0 where there is nothing to do.
};

struct Params {
#if defined(WARPWAVE_ON_WGMMA)
  TensorMap k_map, v_map;
#endif
  View<Query, 3> q;
  View<T, 3> out;
  View<Stored, 4> k, v;  // Ragged keys are one page.
  View<float, 2> lse;
  View<Sink, 1> sinks;
  View<Slope, 1> alibi_slopes;
  View<uint8, 1> mask;
  Indices page_table;
  Floats k_scale, v_scale;
  const Schedule* schedule;
  uint64* next_item;
  // Blocks of scratch: two for each 16 rows of a stream's worker, then one for each warp of a split tile.
  MergeJob* merge_jobs;  // Those of tiles.
  float* partial_lses;   // Base 2.
  float* partial_outputs;
  int64 mask_entries;
  int requests, tokens, kv_heads, pages, window_left, window_right;
  // A worker takes one KV head of one slice. A multiprocessor has `stream_workers` of them.
  int multiprocessors, stream_workers, slices, decode_blocks, prefill_blocks, block_rows;
  float scale, soft_cap;
  float strip_cost;  // Against one unit of tile cost. 0 unless the two kinds of kernel run side by side.
  Indices bidirectional_ends;
  Floats q_scale;
};

WARPWAVE_DEVICE Window window_of(const Params& p) { return {kWindow ? p.window_left : 0x7fffffff, p.window_right}; }

/// The schedule is whole before any kernel after the plan kernel can start, so it may be read ahead of the
/// wait. What earlier kernels left of it in the L1 cache must be dropped first.
WARPWAVE_DEVICE void begin_reading_schedule() {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  // With no release, it takes no trip to L2.
  asm volatile("fence.acquire.gpu;" ::: "memory");
#else
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
}

/// Whether the prefill and the decode kernel run at once, to keep both the tensor cores and the memory busy.
WARPWAVE_DEVICE bool runs_side_by_side(const Params& p) { return p.strip_cost > 0.0f && p.schedule->items > 0; }

/// How many multiprocessors work on prefill. The rest decode.
WARPWAVE_DEVICE int prefill_multiprocessors(const Params& p) {
  const Schedule& schedule = *p.schedule;
  int64 count = p.multiprocessors;
  if (p.strip_cost > 0.0f && schedule.strips > 0) {
    const float prefill = schedule.tile_cost, decode = p.strip_cost * schedule.strips * p.kv_heads;
    count = clamp<int>(count * prefill / (prefill + decode) + 0.5f, 1, count - 1);
  }
  return ww::min(count, schedule.items * p.kv_heads);
}

/// The blocks of scratch that split tiles fill. With too little scratch, none is split.
WARPWAVE_DEVICE int used_prefill_blocks(const Params& p) {
  const int64 needed = int64(p.schedule->split_parts) * p.kv_heads * (kTileRows / kWarpRows);
  return needed <= p.prefill_blocks ? needed : 0;
}

/// The parts of some rows are interleaved in runs of columns. A run is a line where it can be, so that blocks write
/// lines of their own, and the merge reads whole ones.
struct Partials {
  static constexpr int kRun = kValueDim % 32 == 0 ? 32 : 8;
  float *outputs, *lses;
  int parts;

  WARPWAVE_DEVICE Partials(const Params& p, int first_block, int parts)
      : outputs(p.partial_outputs + int64(first_block) * p.block_rows * kValueDim),
        lses(p.partial_lses + first_block * p.block_rows),
        parts(parts) {}

  WARPWAVE_DEVICE float* lse(int part, int row) const { return lses + (row * parts + part); }

  WARPWAVE_DEVICE float* output(int part, int row, uint32 column) const {
    return outputs + (((row * (kValueDim / kRun) + column / kRun) * parts + part) * kRun + column % kRun);
  }
};

/// Adds a head's sink to a base-2 log-sum-exp, writes that out, and returns what the output is scaled by.
WARPWAVE_DEVICE float finish_row(const Params& p, RowPlace place, float lse, bool writes_lse) {
  float correction = 1.0f;
  if (p.sinks.data) {
    const float sink = to_float(*p.sinks.at(place.head)) * kLog2E;
    if (sink != -infinity()) {
      const float ratio = fast_exp2(-fabsf(lse - sink));
      correction = (lse >= sink ? 1.0f : ratio) / (1.0f + ratio);
      lse = fmaxf(lse, sink) + fast_log2(1.0f + ratio);
    }
  }
  if (writes_lse && p.lse.data) *p.lse.at(place.token, place.head) = lse * kLn2;
  return correction;
}
