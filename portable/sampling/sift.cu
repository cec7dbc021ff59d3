// Sums the tokens above a row's bracket, draws among them if kDraws, and lists those within it. See problem.h.
#include "portable/sampling/chunk.h"

WARPWAVE_KERNEL(sift, kThreads) {
  wait_for_prior_kernel();
  Chunk chunk(p, false);
  const Request request(p, chunk.row);
  if (!request.is_sifted()) return;
  Bracket& bracket = p.brackets[chunk.row];
  const float low = bracket.low, high = bracket.high, noise_to_beat = bracket.noise_to_beat;
  const Weights weights(request, bracket.top);
  const Generator generator(p, chunk.row);
  chunk.load(p);

  const auto is_listed = [&](float score) { return score >= low && !(score > high); };
  uint32 listed = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (kFromProbs) chunk.score[i] = usable(chunk.score[i]);
    listed += is_listed(chunk.score[i]);
  }
  // The order of the list changes from run to run, and nothing that is read from it depends on that.
  uint32 place = listed && p.lists ? atomic_add(&bracket.listed, listed) : 0;

  Tally above = {0.0f, 0};
  Candidate best = no_candidate();
#pragma unroll
  for (int quad = 0; quad < kItems; quad += 4) {
    const float* score = chunk.score + quad;
    if (!(score[0] > high || score[1] > high || score[2] > high || score[3] > high)) continue;
    Vector<uint32, 4> words = {};
    if (kDraws) words = generator.words(chunk.token(quad) / 4);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const bool is_above = score[i] > high;
      const float weight = is_above ? weights(score[i]) : 0.0f;
      above = {above.mass + weight, above.count + is_above};
      if (kDraws && is_above && weight >= request.min_p && float(words.item[i]) <= weight * noise_to_beat) {
        best = better(best, request.candidate(score[i], chunk.token(quad + i), words.item[i]));
      }
    }
  }

  if (listed && place + listed <= p.list_size) {
    uint64* list = p.lists + int64(chunk.row) * p.list_size;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (is_listed(chunk.score[i])) list[place++] = rank_of(usable(chunk.score[i]), chunk.token(i));
    }
  }
  above = team_tally<kThreads>(above);
  if (kDraws) best = team_best<kThreads>(best);
  if (thread_index() != 0) return;
  p.tallies[chunk.index] = above;
  if (kDraws) p.best_of_chunk[chunk.index] = best;
}
