// The delta rule and Mamba-2 as one problem. For each token, a row `s` of a head's state takes
//
//   s *= decay;  s += beta (v - s.k) k;  out = s.q + skip v
//
// Mamba-2 has no `s.k` and no norm of q and k. Its time step is both `g` and `beta`, its B is k, and its C is q.
//
// Constants: T, Decay, Beta, State (types), kIsDelta, kChannelDecay (a decay for each element of a key).
#pragma once

#include "portable/primitives/activation.h"
#include "portable/recurrent/batch.h"

/// A layer's small vector or matrix. Its type is decided at run time, since engines differ and it is read once.
struct Parameter {
  enum : int64 { kAbsent, kFloat16, kBfloat16, kFloat32 };
  const uint16* data;
  int64 stride[2], type;

  /// 0 if it is absent, when `data` is any valid address. With no branch, several reads are in flight at once.
  WARPWAVE_DEVICE float at(int head, int channel = 0) const {
    const int is_wide = type == kFloat32;
    const uint16* halves = data + ((head * stride[0] + channel * stride[1]) << is_wide);
    const uint32 low = halves[0], high = halves[is_wide];
    const uint32 bits = (high << 16 | (is_wide ? low : 0)) & -uint32(type != kAbsent);
    return type == kFloat16 ? half_to_float(low) : bit_cast<float>(bits);
  }
};

struct alignas(8) Span {
  int first, count;
};

struct alignas(8) LongRequest {
  int index, first_chunk;
};

/// What a token's sums are multiplied by in a chunk. They hold the norms, and a decay that is one for all channels.
struct alignas(16) TokenFactors {
  float query, read;  ///< The chunk's first state times q, and times k.
  float write;        ///< The token's change, as it enters the chunk's last state.
  float decay;        ///< The first state, as it enters the last.
};

struct Params {
  Batch batch;
  View<T, 3> q, k, v, out;
  View<Decay, 3> g;
  View<Beta, 2> beta;
  View<State, 4> states;
  Parameter rate, bias, skip;
  // Scratch; see chunks.h.
  Span* chunks;
  LongRequest* long_requests;
  T* matrices;
  TokenFactors* factors;
  T* rows;
  float* decays;
  Divisor blocks_per_request, teams_per_head, heads_per_key;  // Of recurrent_step.cu.
  int heads, key_heads, group, key_dim, value_dim;
  int longest_stepped, most_chunks, most_long_requests;
  float scale, dt_min, dt_max;
};

WARPWAVE_DEVICE bool is_chunked(const Params& p, const Request& request) {
  return request.slot >= 0 && !request.is_draft && request.length > p.longest_stepped;
}

/// The slot of a request's first state, or -1 for zeros.
WARPWAVE_DEVICE int source_slot(const Params& p, const Request& request, int index) {
  return !request.has_state ? -1 : request.last_draft > 0 ? p.batch.slot(index, request.last_draft) : request.slot;
}

/// An estimate and a step of Newton's method. An exact square root has a branch, which would stall a token's other
/// sums.
WARPWAVE_DEVICE float inverse_norm(float squares) {
  const float x = squares + 1e-6f, y = fast_exp2(-0.5f * fast_log2(x));
  return multiply_add(0.5f * y, multiply_add(-x * y, y, 1.0f), y);
}

/// log(1 + t) is 2 atanh(t / (2 + t)), whose series keeps the precision of a small result as a logarithm would not.
WARPWAVE_DEVICE float softplus(float x) {
  const float t = fast_exp(-ww::abs(x)), z = t * fast_reciprocal(2.0f + t);
  float series = 2.0f / 13;
#pragma unroll
  for (int n = 11; n > 0; n -= 2) series = multiply_add(series, z * z, 2.0f / n);
  return multiply_add(series, z, ww::fmax(x, 0.0f));
}

/// Turns a head's `g` and `beta`, as the caller has them, into its decay and beta.
struct Gates {
  const Params& p;
  float rate;

  WARPWAVE_DEVICE Gates(const Params& p, int head) : p(p), rate(p.rate.at(head)) {
    if constexpr (kIsDelta) rate = -fast_exp(rate);
  }

  WARPWAVE_DEVICE bool are_raw() const { return p.rate.type != Parameter::kAbsent; }
  WARPWAVE_DEVICE float time_step(float dt, float bias) const { return clamp(softplus(dt + bias), p.dt_min, p.dt_max); }

  WARPWAVE_DEVICE float decay(float g, float bias) const {
    if constexpr (!kIsDelta) return fast_exp(rate * time_step(g, bias));
    const float from_raw = rate * softplus(g + bias);
    return fast_exp(are_raw() ? from_raw : g);
  }

  WARPWAVE_DEVICE float beta(float beta, float bias) const {
    if constexpr (!kIsDelta) return time_step(beta, bias);
    return are_raw() ? sigmoid(beta) : beta;
  }
};
