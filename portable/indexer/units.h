// How the indexer's work is shared out. A *unit* is one query with a span of its keys. The workers take the units in
// turn, which evens out any mix of lengths, and gives neighbours the same keys for a prompt's neighbouring queries.
//
// Constants: T, Query, Stored, Weight, kPageSize.
#pragma once

#include "portable/attention/keys.h"
#include "portable/attention/request.h"

struct Params {
  View<Query, 3> q;
  View<Weight, 2> weights;
  View<Stored, 3> keys;
  View<float, 2> key_scales, scores;
  Indices page_table, kv_lens, q_indptr;
  int requests, tokens, pages, table_width, width, blocks;
};

/// Of the keys from `first` to `end`, of which there is at least one.
struct KeySpan {
  int request, token, first, end;
  bool is_only_query;
};

/// Spans are kMinSpan times a power of two. To begin one, with its query, takes as long as kStartKeys do.
constexpr int kMinSpan = 64, kSpans = 7, kStartKeys = 256;

/// Elements `2 * pair` and `2 * pair + 1` of some words, as `T`.
template <typename Unit, typename Element>
WARPWAVE_DEVICE uint32 pair_of(const uint32* words, int pair) {
  if constexpr (kIsFp8<Element>) {
    return pair % 2 ? Unit::template widen<T, Element, true>(words[pair / 2])
                    : Unit::template widen<T, Element, false>(words[pair / 2]);
  } else {
    return words[pair];
  }
}

/// Past the last request it is empty.
WARPWAVE_DEVICE RequestBounds read_request(const Params& p, int index) {
  RequestBounds request = read_bounds<true>(p, {}, kPageSize, ww::min(index, p.requests - 1));
  if (index >= p.requests) request.q_len = 0;
  return request;
}

/// The one with which the busiest worker ends soonest. A whole wave calls this.
WARPWAVE_DEVICE uint32 choose_span(const Params& p, int workers) {
  float units[kSpans] = {};
  for (int index = thread_index() % kWaveSize; index < p.requests; index += kWaveSize) {
    const RequestBounds request = read_request(p, index);
#pragma unroll
    for (int i = 0; i < kSpans; ++i)
      units[i] += float(request.q_len) * ceil_div<uint32>(ww::min(request.kv_len, p.width), kMinSpan << i);
  }
  uint32 best = kMinSpan;
  float least = infinity();
#pragma unroll
  for (int i = 0; i < kSpans; ++i) {
    const float all = team_reduce<kWaveSize>(units[i], [](float a, float b) { return a + b; });
    const float cost = float(uint32((all - 0.5f) * fast_reciprocal(workers)) + 1) * ((kMinSpan << i) + kStartKeys);
    if (cost < least) least = cost, best = kMinSpan << i;
  }
  // It is the same in all lanes, but only this lets the compiler keep it in a scalar register.
  return wave_max(best);
}

/// Waits for the prior kernel, and calls `take(unit)` for each of a worker's. A worker is one or more whole waves.
template <typename Take>
WARPWAVE_DEVICE void for_own_units(const Params& p, int worker, int workers, Take take) {
  const int lane = thread_index() % kWaveSize;
  wait_for_prior_kernel();
  const uint32 span = choose_span(p, workers);

  // `unit` counts from the first unit of request `first`. The lengths are read anew for each, to spare registers.
  int64 unit = worker;
  for (int first = 0; first < p.requests;) {
    const RequestBounds held = read_request(p, first + lane);
    const auto units = scan_wave(int64(held.q_len) * ceil_div<uint32>(ww::min(held.kv_len, p.width), span));
    if (unit >= units.total) {
      unit -= units.total, first += kWaveSize;
      continue;
    }
    const uint32 owner = wave_max(units.before <= unit ? lane : 0);
    const auto of_owner = [&](uint32 value) -> int { return wave_max(lane == owner ? value : 0); };
    const uint32 place = of_owner(unit - units.before), q_len = of_owner(held.q_len);
    const int query = place % q_len, begin = place / q_len * span, token = of_owner(held.q_start) + query;
    const int visible = ww::min(position_of(q_len, of_owner(held.kv_len), query) + 1, p.width);
    if (begin < visible)
      take(KeySpan{int(first + owner), token, begin, ww::min<int>(begin + span, visible), q_len == 1});
    unit += workers;
  }
}
