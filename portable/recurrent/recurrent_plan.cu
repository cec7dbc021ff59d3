// Lists the requests that are long enough for chunks, and their chunks. It is one wave.
//
// Constants: those of problem.h.
#include "portable/primitives/reduce.h"
#include "portable/recurrent/chunks.h"

/// Requests that overlap may count more than the lists hold, and the rest are dropped.
struct Counts {
  uint32 requests, chunks;

  WARPWAVE_DEVICE Counts operator+(Counts other) const {
    return {requests + other.requests, ww::min(chunks + other.chunks, 0x7fffffffu)};
  }
};

WARPWAVE_KERNEL(recurrent_plan, kWaveSize) {
  wait_for_prior_kernel();
  Counts passed = {};
  for (int base = 0; base < p.batch.requests; base += kWaveSize) {
    const int index = base + thread_index();
    const Request request = read_request(p.batch, ww::min(index, p.batch.requests - 1));
    const Chunks chunks(request);
    const Counts own =
        index < p.batch.requests && is_chunked(p, request) ? Counts{1, uint32(chunks.count())} : Counts{};
    const auto sums = scan_wave(own);
    const Counts before = passed + sums.before;
    passed = passed + sums.total;
    if (own.requests && before.requests < p.most_long_requests) {
      const bool fits = before.chunks + own.chunks <= p.most_chunks;
      p.long_requests[before.requests] = {fits ? index : -1, int(before.chunks)};
    }
    // The lanes share out each request's chunks, of which a long one has hundreds.
    for (uint32 left = own.requests; const uint32 owner = wave_max(left ? thread_index() + 1 : 0);) {
      const bool is_owner = thread_index() + 1 == owner;
      const auto of_owner = [&](uint32 value) { return wave_max(is_owner ? value : 0); };
      Chunks shared = chunks;
      shared.start = of_owner(chunks.start), shared.length = of_owner(chunks.length),
      shared.save_at = of_owner(chunks.save_at);
      const uint32 first = of_owner(before.chunks);
      for (uint32 i = thread_index(); i < shared.count() && first + i < p.most_chunks; i += kWaveSize)
        p.chunks[first + i] = shared[i];
      if (is_owner) left = 0;
    }
  }
  for (uint32 i = passed.requests + thread_index(); i < p.most_long_requests; i += kWaveSize) p.long_requests[i] = {-1};
  for (uint32 i = passed.chunks + thread_index(); i < p.most_chunks; i += kWaveSize) p.chunks[i] = {};
}
