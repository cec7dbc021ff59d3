// The recurrence token by token, for decoding and drafts. A state is read once, held in registers, and written once.
//
// Rows of a state are independent. A team of lanes shares kVector of them, and each lane has eight keys of each. That
// tile moves in 16-byte vectors whichever dimension of the pool is dense.
//
// Constants: those of problem.h, kThreads, kTeam, kLayout, kResidentBlocks, kOneToken, kIsWhole (teams have no spare
// keys, and heads no spare rows).
#include "portable/primitives/reduce.h"
#include "portable/recurrent/prefetched.h"
#include "portable/recurrent/problem.h"
#include "portable/recurrent/stores.h"

enum Layout { kStrided, kKeysAdjoin, kValuesAdjoin };

constexpr bool kDense = kLayout != kStrided;
constexpr int kVector = 16 / sizeof(State), kKeys = 8, kRuns = kKeys / kVector;
/// The distance between a team's lanes. Neighbouring lanes have neighbouring memory.
constexpr int kApart = kLayout == kValuesAdjoin ? kWaveSize / kTeam : 1;

WARPWAVE_DEVICE int member_index() { return uint32(thread_index()) / kApart % kTeam; }
WARPWAVE_DEVICE int key_index(int i) { return (i / kVector * kTeam + member_index()) * kVector + i % kVector; }

WARPWAVE_DEVICE float sum_over_team(float value) {
#pragma unroll
  for (int lanes = kTeam / 2; lanes > 0; lanes /= 2) value += shuffle_xor(value, lanes * kApart);
  return value;
}

/// From a lane's first on.
WARPWAVE_DEVICE int keys_left(int key_dim) { return kIsWhole ? kTeam * kKeys : key_dim - key_index(0); }

/// A lane's keys are runs of kVector, this far apart.
constexpr int kRunStep = kTeam * kVector;

/// A lane's part of a vector with an element for each key.
template <typename Element>
struct KeyRuns {
  Prefetched<Element, kVector> run[kRuns];

  WARPWAVE_DEVICE void load(const View<Element, 3>& view, uint32 token, uint32 head, int key_dim) {
    const int64 stride = kDense ? 1 : view.column_stride();
    const Element* own = view.at(token, head) + uint32(key_index(0)) * stride;
#pragma unroll
    for (int i = 0; i < kRuns; ++i)
      run[i] = load_vector<kVector, kDense>(own, stride, i * kRunStep, keys_left(key_dim));
  }

  WARPWAVE_DEVICE float operator[](int i) const { return run[i / kVector][i % kVector]; }
};

struct Token {
  KeyRuns<T> q, k;
  KeyRuns<Decay> channel_g;
  Prefetched<T, kVector> v;
  Decay g;
  Beta beta;
};

/// Rows of one head from `first`, of which `count` or kVector are there. With kDense that is all or none.
struct Rows {
  uint32 head, first;
  int count;
  float state[kVector][kKeys];

  /// Calls `visit(address, stride, end, at)` for each vector in a slot. `at(i)` is the register of its element `i`.
  template <typename Visit>
  WARPWAVE_DEVICE void for_each_vector(const Params& p, int slot, Visit visit) {
    const int64 row_stride = kLayout == kValuesAdjoin ? 1 : p.states.stride[2];
    const int64 key_stride = kLayout == kKeysAdjoin ? 1 : p.states.stride[3];
    State* own = p.states.at(uint32(slot), head) + (first * row_stride + uint32(key_index(0)) * key_stride);
    const int keys = slot >= 0 && count > 0 ? keys_left(p.key_dim) : 0;
#pragma unroll
    for (int n = 0; n < kKeys; ++n) {
      if constexpr (kLayout == kValuesAdjoin) {
        const int run = n / kVector * kRunStep;
        visit(own + (run + n % kVector) * key_stride, 1, keys - run, [&](int i) -> float& { return state[i][n]; });
      } else {
        const int row = n / kRuns, run = n % kRuns;
        visit(own + row * row_stride + run * kRunStep * key_stride, key_stride,
              kDense || row < count ? keys - run * kRunStep : 0,
              [&](int i) -> float& { return state[row][run * kVector + i]; });
      }
    }
  }

  WARPWAVE_DEVICE void load(const Params& p, int slot) {
    for_each_vector(p, slot, [&](const State* address, int64 stride, int end, auto at) {
      const auto vector = load_vector<kVector, kDense>(address, stride, 0, end);
#pragma unroll
      for (int i = 0; i < kVector; ++i) at(i) = vector[i];
    });
  }

  WARPWAVE_DEVICE void store(const Params& p, int slot) {
    for_each_vector(p, slot, [&](State* address, int64 stride, int end, auto at) {
      store_whole<kDense>(address, stride, end, make_vector<State, kVector>(at));
    });
  }
};

WARPWAVE_KERNEL(recurrent_step, kThreads, kResidentBlocks) {
  constexpr uint32 kTeams = kThreads / kTeam;
  const uint32 thread = thread_index(), index = p.blocks_per_request.divide(block_index());
  const uint32 team = (block_index() - index * p.blocks_per_request.value) * kTeams +
                      thread / (kTeam * kApart) * kApart + thread % kApart;
  // A team past the last head still joins the shuffles.
  const uint32 head = ww::min<uint32>(p.teams_per_head.divide(team), p.heads - 1),
               key_head = p.heads_per_key.divide(head);
  const uint32 first = (team - head * p.teams_per_head.value) * kVector;
  Rows rows = {head, first, kIsWhole ? kVector : p.value_dim - int(first)};
  const auto values_in = [&](const View<T, 3>& view, uint32 token) {
    return view.at(token, head) + first * (kDense ? 1 : view.column_stride());
  };
  const auto load_token = [&](uint32 token) {
    Token loaded;
    loaded.q.load(p.q, token, key_head, p.key_dim), loaded.k.load(p.k, token, key_head, p.key_dim);
    if constexpr (kChannelDecay) loaded.channel_g.load(p.g, token, head, p.key_dim);
    if constexpr (!kChannelDecay) loaded.g = *p.g.at(token, head);
    loaded.v = load_vector<kVector, kDense>(values_in(p.v, token), p.v.column_stride(), 0, rows.count);
    loaded.beta = *p.beta.at(token, head);
    return loaded;
  };
  const auto store_result = [&](uint32 token, const Vector<T, kVector>& result) {
    store_vector<kDense>(values_in(p.out, token), p.out.column_stride(), 0, member_index() == 0 ? rows.count : 0,
                         result);
  };
  wait_for_prior_kernel();

  const Request request = read_request<kOneToken>(p.batch, index);
  Token next;
  if (kOneToken) next = load_token(index);
  const Gates gates(p, head);
  const float skip = kIsDelta ? 0.0f : p.skip.at(head);
  float bias[kChannelDecay ? kKeys : 1];
#pragma unroll
  for (int i = 0; i < (kChannelDecay ? kKeys : 1); ++i) bias[i] = p.bias.at(head, ww::min(key_index(i), p.key_dim - 1));
  if (!kOneToken && (request.length == 0 || is_chunked(p, request))) return;
  // With a branch here, the compiler would put the token's loads behind it, and so behind the slot's.
  if (!kOneToken && request.slot < 0) {
    for (int step = 0; step < request.length; ++step) store_result(request.start + step, {});
    return;
  }
  rows.load(p, source_slot(p, request, index));
  if (!kOneToken) next = load_token(request.start);

  for (int step = 0; step < request.length; ++step) {
    const Token token = next;
    const bool is_last = step + 1 == request.length;
    if (!is_last) next = load_token(request.start + step + 1);
    const int slot = request.is_draft ? p.batch.slot(index, step) : is_last ? request.slot : -1;

    // All the sums are of the state before its change, so that they share one round of shuffles.
    float qq = 0.0f, kk = 0.0f, qk = 0.0f, sq[kVector] = {}, sk[kVector] = {};
    float decay = kChannelDecay ? 0.0f : gates.decay(to_float(token.g), bias[0]);
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      const float q = token.q[i], k = token.k[i];
      if constexpr (kChannelDecay) decay = gates.decay(token.channel_g[i], bias[i]);
      qq = multiply_add(q, q, qq), kk = multiply_add(k, k, kk), qk = multiply_add(q, k, qk);
#pragma unroll
      for (int row = 0; row < kVector; ++row) {
        const float s = rows.state[row][i] *= decay;
        sq[row] = multiply_add(s, q, sq[row]), sk[row] = multiply_add(s, k, sk[row]);
      }
    }
    const float q_factor = kIsDelta ? p.scale * inverse_norm(sum_over_team(qq)) : 1.0f;
    const float k_factor = kIsDelta ? inverse_norm(sum_over_team(kk)) : 1.0f;
    const float beta = gates.beta(to_float(token.beta), bias[0]) * k_factor;
    qk = sum_over_team(qk);
    float result[kVector];
#pragma unroll
    for (int row = 0; row < kVector; ++row) {
      const float v = token.v[row], change = beta * (kIsDelta ? multiply_add(-k_factor, sum_over_team(sk[row]), v) : v);
      const float sum = multiply_add(change, qk, sum_over_team(sq[row]));
      result[row] = kIsDelta ? q_factor * sum : multiply_add(skip, v, sum);
#pragma unroll
      for (int i = 0; i < kKeys; ++i) rows.state[row][i] = multiply_add(change, token.k[i], rows.state[row][i]);
    }
    store_result(request.start + step,
                 make_vector<T, kVector>([&](int row) { return request.slot < 0 ? 0.0f : result[row]; }));
    if (step + 1 == request.save_at) rows.store(p, request.save_slot);
    if (kOneToken || slot >= 0) rows.store(p, slot);
  }
}
