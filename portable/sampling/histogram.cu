// Counts a row's tokens by their depth below its top. See problem.h.
//
// It counts rather than weighs: a wave's increments of one address are merged, where sums would take turns.
#include "portable/sampling/chunk.h"

WARPWAVE_KERNEL(histogram, kThreads) {
  WARPWAVE_SHARED uint32 counts[kBins];
  for (int bin = thread_index(); bin < kBins; bin += kThreads) counts[bin] = 0;
  wait_for_prior_kernel();
  Chunk chunk(p, true);
  const Request request(p, chunk.row);
  if (!request.is_counted()) return;
  chunk.load(p);
  const Summary row = summary_of_row(p, request, chunk.row);
  if (request.top_k == 0 && !request.cuts_by_mass(row)) return;

  const Weights weights(request, row.top);
  const float bins_per_depth = 1.0f / bin_width(request, weights, row);
  block_barrier();
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    // NaN, which is also the depth of a negative probability, fails the comparison.
    const float place = magnitude(weights.depth(chunk.score[i]) * bins_per_depth);
    if (place < kBins) atomic_add(&counts[int(place)], 1);
  }
  block_barrier();
  for (int bin = thread_index(); bin < kBins; bin += kThreads) {
    if (counts[bin]) atomic_add(&p.histograms[int64(chunk.row) * kBins + bin], counts[bin]);
  }
}
