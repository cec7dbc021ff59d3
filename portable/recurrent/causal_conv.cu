// The depthwise causal convolution. A thread walks one tile of a request's tokens, for kVector channels.
//
// The first blocks take each request's first tile. They alone touch its state, so no block reads what another writes.
// Each later block has a window of the batch's tokens, and takes the one further tile that starts there, if any does.
//
// Constants: T, Weight, State, kThreads, kResidentBlocks, kTaps, kVector, kBatch (tokens loaded at once), kDense,
// kDenseWeights, kDenseStates, kOneToken (as in batch.h).
#include "portable/primitives/activation.h"
#include "portable/recurrent/batch.h"
#include "portable/recurrent/prefetched.h"
#include "portable/recurrent/stores.h"

struct Params {
  Batch batch;
  View<T, 2> x, out;
  View<Weight, 2> weight;
  View<Weight, 1> bias;
  View<State, 3> states;
  Divisor parts;
  int channels, tile, has_silu;
};

constexpr int kKept = kTaps - 1;
using Inputs = Vector<T, kVector>;
using StateRow = Vector<State, kVector>;

/// The last request that starts at or before a token.
WARPWAVE_DEVICE int request_at(const Batch& batch, int token) {
  int low = 0;
  for (int high = batch.requests; high - low > 1;) {
    const int middle = (low + high) / 2;
    const bool has_started = read_clamped(batch.q_indptr, middle, 0, batch.tokens) <= token;
    low = has_started ? middle : low, high = has_started ? high : middle;
  }
  return low;
}

/// The taps of a thread's channels, channel by channel.
WARPWAVE_DEVICE Vector<Weight, kVector * kTaps> load_taps(const Params& p, int channel) {
  Vector<Weight, kVector * kTaps> taps;
  if constexpr (kDenseWeights) {
    taps = load_vector<kVector * kTaps, true>(p.weight.at(channel), 1, 0, 1);
  } else {
#pragma unroll
    for (int i = 0; i < kVector * kTaps; ++i) {
      taps.item[i] = *p.weight.at(ww::min(channel + i / kTaps, p.channels - 1), i % kTaps);
    }
  }
  return taps;
}

WARPWAVE_KERNEL(causal_conv, kThreads, kResidentBlocks) {
  const int item = p.parts.divide(block_index());
  const int channel = ((block_index() - item * p.parts.value) * kThreads + thread_index()) * kVector;
  wait_for_prior_kernel();
  if (channel >= p.channels) return;
  Prefetched<Weight, kVector * kTaps> taps;
  taps = load_taps(p, channel);
  const auto bias =
      load_vector<kVector, kDenseWeights>(p.bias.data, p.bias.stride[0], channel, p.bias.data ? p.channels : 0);

  const bool is_first = kOneToken || item < p.batch.requests;
  const int window = is_first ? 0 : (item - p.batch.requests) * p.tile;
  const Request request = read_request<kOneToken>(p.batch, is_first ? item : request_at(p.batch, window));
  const int first = is_first ? 0 : ceil_div<uint32>(ww::max(window - request.start, 0), p.tile) * p.tile;
  if (first >= request.length || (first == 0 && !is_first)) return;
  const int end = kOneToken ? 1 : ww::min(request.length - first, p.tile) + first;

  // Both walk down the tile, which spares a 64-bit product for each token.
  const T* input = p.x.at(request.start + first);
  T* output = p.out.at(request.start + first);
  const auto load = [&](const T* row, bool is_live) {
    return load_vector<kVector, kDense>(row, p.x.column_stride(), channel, is_live ? p.channels : 0);
  };
  const auto load_next = [&](int place) {
    const Inputs loaded = load(input, place < end);
    input += p.x.stride[0];
    return loaded;
  };
  const auto store_next = [&](const Inputs& result) {
    store_vector<kDense>(output, p.out.column_stride(), channel, p.channels, result);
    output += p.out.stride[0];
  };
  Prefetched<T, kVector> next[kBatch];
#pragma unroll
  for (int i = 0; i < kBatch; ++i) next[i] = load_next(first + i);
  // With a branch here, the compiler would put the loads above behind it, and so behind the slot's.
  const bool is_skipped = request.slot < 0;
  if (!kOneToken && is_skipped) {
    for (int place = first; place < end; ++place) store_next({});
    return;
  }

  Inputs before[kKept];
  Prefetched<State, kVector> older[kKept];
#pragma unroll
  for (int i = 0; i < kKept; ++i) {
    before[i] = load(p.x.at(request.start + first - kKept + i), !is_first);
    older[i] =
        load_vector<kVector, kDenseStates>(p.states.at(request.slot, request.last_draft + i), p.states.column_stride(),
                                           channel, is_first && request.has_state && !is_skipped ? p.channels : 0);
  }

  // Writes the inputs from `from` up to `to`, counted from the first new token. Those below 0 were in the state.
  const auto keep = [&](int slot, int from, int to) {
    const auto put = [&](int place, const StateRow& row) {
      const int64 stride = kDenseStates ? 1 : p.states.column_stride();
      store_whole<kDenseStates>(p.states.at(slot, place - from) + channel * stride, stride,
                                is_skipped ? 0 : p.channels - channel, row);
    };
#pragma unroll
    for (int i = 0; i < kKept; ++i) {
      if (i - kKept >= from) put(i - kKept, bit_cast<StateRow>(older[i].words));
    }
#pragma unroll 1
    for (int place = ww::max(from, 0); place < to; ++place) {
      const Inputs row = kOneToken ? bit_cast<Inputs>(next[0].words) : load(p.x.at(request.start + place), true);
      if constexpr (kSameType<State, T>)
        put(place, bit_cast<StateRow>(row));
      else
        put(place, make_vector<State, kVector>([&](int j) { return row[j]; }));
    }
  };
  if (is_first && request.save_at > 0) keep(request.save_slot, request.save_at - kKept, request.save_at);
  if (is_first) keep(request.slot, (request.is_draft ? 1 : request.length) - kKept, request.length);

  float recent[kTaps][kVector];
#pragma unroll
  for (int n = 0; n < kKept * kVector; ++n) {
    const int i = n / kVector, j = n % kVector;
    const float from_state = older[i][j], from_input = before[i][j];
    recent[i][j] = is_first ? from_state : from_input;
  }

  for (int base = first; base < end; base += kBatch) {
    Prefetched<T, kVector> inputs[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) inputs[i] = next[i], next[i] = load_next(base + kBatch + i);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (base + i >= end) return;
      const auto result = make_vector<T, kVector>([&](int j) {
        recent[kKept][j] = inputs[i][j];
        float sum = bias[j];
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) sum = multiply_add(recent[tap][j], taps[j * kTaps + tap], sum);
#pragma unroll
        for (int tap = 0; tap < kKept; ++tap) recent[tap][j] = recent[tap + 1][j];
        return p.has_silu ? activate<kSilu>(sum) : sum;
      });
      store_next(kOneToken && is_skipped ? Inputs{} : result);
    }
  }
}
