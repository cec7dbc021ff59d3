// Merges the split-K parts of rows, and zeroes the rows of `out` that belong to no request.
//
// Each warp takes jobs on its own. Rows with more parts have more jobs, which share out the columns, so each warp has
// about the same to read. This kernel is all latency, hence the little that it does after its wait.
//
// Constants: those of slices.h, kWarps, kRegisters, kHelpers (warps here for each worker of the stream),
// kPartsAtOnce (that a lane loads).
// Alias: merge_parts
#include "kernels_cuda/attention/slices.h"
#include "portable/attention/merge.h"

constexpr int kRuns = kValueDim / 8;  // A lane merges a run of eight columns.

/// With `is_warmup`, goes through the motions without touching memory.
WARPWAVE_DEVICE void merge(const Params& p, const MergeJob& job, bool is_warmup) {
  const int team_bits = ww::min(32 - __clz(ceil_div(job.parts, kPartsAtOnce) - 1), 5), team = 1 << team_bits;
  const int member = lane_index() & (team - 1), teams = 32 >> team_bits, runs = job.rows * kRuns;
  const Partials partials(p, job.first_block, job.parts);
#pragma unroll 1
  for (int first = job.share * teams; first < runs; first += job.shares * teams) {
    const uint32 run = first + (lane_index() >> team_bits), row = run / kRuns, column = run % kRuns * 8;
    const bool is_live = run < runs && !is_warmup;
    MergeState<8> sum;
#pragma unroll 1
    for (int part = member * kPartsAtOnce; part < job.parts; part += team * kPartsAtOnce) {
      const int count = is_live ? job.parts - part : 0;
      float lses[kPartsAtOnce];
      Vector<float, 8> parts[kPartsAtOnce];
#pragma unroll
      for (int i = 0; i < kPartsAtOnce; ++i) {
        lses[i] = i < count ? partials.lse(part, row)[i] : -infinity();
        parts[i] = load_vector<8, true>(partials.output(part, row, column) + Partials::kRun * i, 1, 0, count - i);
      }
      sum.add(lses, parts);
    }
    sum.combine(team);
    if (!is_live || member != 0) continue;
    const RowPlace place = place_row(kGroup, job.q_start, job.kv_head, job.first_row + row);
    const auto output = sum.output(finish_row(p, place, sum.lse(), column == 0));
    store_vector<kDenseQ>(p.out.at(place.token, place.head), p.out.column_stride(), column, kValueDim, output);
  }
}

/// The slices whose first segment is of a request share its merge, so none has more than one job.
WARPWAVE_DEVICE MergeJob decode_merge_job(const Params& p, int warp) {
  const int worker = warp / kHelpers;
  if (2 * kRowBlocks * worker >= p.decode_blocks) return {};
  Slice slice(p, worker);
  if (slice.is_empty()) return {};
  const Segment segment = slice.next_segment(p);
  if (segment.split.parts == 1) return {};
  // The first helpers of all slices come first, so that a short merge spreads over the GPU.
  const int share = warp % kHelpers * segment.shares + segment.share;
  MergeJob job = merge_job(segment.work, segment.split, share, segment.shares * kHelpers);
  // The parts of each 16 rows follow those of the 16 before, so one job can take them all.
  if constexpr (kRowBlocks > 1) job.rows = segment.work.q_len * kGroup;
  return job;
}

WARPWAVE_DEVICE void zero_padding(const Params& p, int first_token, int live_tokens, int warp) {
  const int heads = p.kv_heads * kGroup;
  for (int64 row = warp; row < (p.tokens - live_tokens) * heads; row += gridDim.x * kWarps) {
    const int padding = uint32(row) / heads, head = uint32(row) % heads;
    const int token = padding < first_token ? padding : padding + live_tokens;
    store_vector<kDenseQ>(p.out.at(token, head), p.out.column_stride(), lane_index() * 8, kValueDim, Vector<T, 8>{});
    if (p.lse.data && lane_index() == 0) *p.lse.at(token, head) = -infinity();
  }
}

// The cap lets a block wait beside one of the stream.
extern "C" __global__ void __maxnreg__(kRegisters) warpwave_sm80_attention_merge(const __grid_constant__ Params p) {
  const int warp = blockIdx.x * kWarps + warp_index();
  begin_reading_schedule();
  const int first_token = p.schedule->first_token, live_tokens = p.schedule->end_token - first_token;
  // Where tiles leave fewer jobs than there are warps, several help with each.
  const uint32 tile_jobs = used_prefill_blocks(p), warps = gridDim.x * kWarps;
  const uint32 helpers = tile_jobs > 0 ? ww::max(warps / tile_jobs, 1u) : 0;
  MergeJob job = decode_merge_job(p, warp);
  // One loop, so that the warm-up leaves the very instructions of the merge in the cache.
  bool is_warmup = true;
#pragma unroll 1
  for (uint32 next = warp_index() * gridDim.x + blockIdx.x;;) {
    if (job.shares > 0) merge(p, job, is_warmup);
    if (is_warmup) {
      wait_for_prior_kernel();
      is_warmup = false;
    } else if (next < tile_jobs * helpers) {
      job = p.merge_jobs[p.decode_blocks + next % tile_jobs];
      job.share += next / tile_jobs * job.shares, job.shares *= helpers;
      next += warps;
    } else {
      break;
    }
  }
  if (live_tokens < p.tokens) zero_padding(p, first_token, live_tokens, warp);
}
