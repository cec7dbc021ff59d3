// The first pass over a row: summarises each chunk. See problem.h.
#include "portable/sampling/chunk.h"

WARPWAVE_KERNEL(survey, kThreads) {
  wait_for_prior_kernel();
  Chunk chunk(p, false);
  chunk.load(p);
  const Request request(p, chunk.row);
  if (request.is_counted() && chunk.index % p.chunks == 0) {
    for (int bin = thread_index(); bin < kBins; bin += kThreads) p.histograms[int64(chunk.row) * kBins + bin] = 0;
  }

  BelowTop rest = BelowTop::nothing();
  float top = -infinity();
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    rest.has_nan |= chunk.score[i] != chunk.score[i];
    chunk.score[i] = usable(chunk.score[i]);
    top = larger(top, chunk.score[i]);
    if (chunk.score[i] > -infinity()) rest.bottom = smaller(rest.bottom, chunk.score[i]);
  }
  top = team_max<kSegmentLanes>(top);
  if (request.keeps_few() && thread_index() % kSegmentLanes == 0 && chunk.first_token < p.vocabulary) {
    p.segment_tops[int64(chunk.row) * p.segments + chunk.first_token / kSegment] = top;
  }

  top = team_max<kThreads>(top);
  const Weights weights(request, top);
#pragma unroll
  for (int i = kItems - 1; i >= 0; --i) {
    rest.mass += weights(chunk.score[i]);
    if (chunk.score[i] == top) rest.first = chunk.token(i);
  }
  const Summary summary = rest.of_team<kThreads>(top);
  if (thread_index() == 0) p.summaries[chunk.index] = summary;
}
