// Chooses a token's experts. A block is one wave and takes one token; expert e belongs to lane e % kWaveSize.
//
// Constants: T, Bias, kExperts, kGroups (1 if all are kept), kScoring, kBias.
// Alias: route
#include "portable/primitives/reduce.h"
#include "portable/primitives/views.h"

struct Params {
  View<T, 2> logits;
  View<Bias, 1> bias;
  View<int, 2> expert_ids;
  View<float, 2> expert_weights;
  int top_k, top_groups, renormalize;
  float scale;
  // Last, as its stride starts a third line of the constant cache. That miss hides behind the load of the logits.
  View<uint8, 1> is_padding;
};

enum Scoring { kSoftmax, kSigmoid, kSqrtSoftplus };

constexpr int kPerLane = (kExperts - 1) / kWaveSize + 1, kGroupSize = kExperts / kGroups;

/// Calls `visit(index, expert)` for each of this lane's experts.
template <typename Visit>
WARPWAVE_DEVICE void for_each_expert(Visit visit) {
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const int expert = i * kWaveSize + thread_index();
    if ((i + 1) * kWaveSize <= kExperts || expert < kExperts) visit(i, expert);
  }
}

/// e^x for x <= 0. A weight is float32 to its last places, and subnormal scores must still rank in order.
WARPWAVE_DEVICE float precise_exp(float x) {
  constexpr float kLog2ERest = 1.925963033e-8f;
  x = ww::max(x, -128.0f);
  const float power = x * kLog2E, rest = multiply_add(x, kLog2ERest, multiply_add(x, kLog2E, -power));
  const bool is_subnormal = power < -126.0f;
  const float rough = fast_exp2(is_subnormal ? power + 64.0f : power);
  return multiply_add(rough, rest * kLn2, rough) * (is_subnormal ? 0x1p-64f : 1.0f);
}

/// With u = e^-|x|, log(1 + u) is the series of 2 atanh(u / (2 + u)). The root of u is taken before u can underflow.
WARPWAVE_DEVICE float sqrt_softplus(float x) {
  const float root = precise_exp(-0.5f * ww::abs(x)), u = root * root, s = u / (2.0f + u);
  float series = 0.0f;
#pragma unroll
  for (int n = 15; n > 0; n -= 2) series = multiply_add(series, s * s, 2.0f / n);
  const float log_over_u = series / (2.0f + u);
  return x < 0.0f ? root * square_root(log_over_u) : square_root(multiply_add(u, log_over_u, x));
}

WARPWAVE_DEVICE void make_scores(float (&values)[kPerLane]) {
  if constexpr (kScoring == kSqrtSoftplus) {
    for_each_expert([&](int i, int) { values[i] = sqrt_softplus(values[i]); });
  } else if constexpr (kScoring == kSigmoid) {
    for_each_expert([&](int i, int) {
      const float power = precise_exp(-ww::abs(values[i])), tail = power / (1.0f + power);
      values[i] = values[i] < 0.0f ? tail : 1.0f - tail;
    });
  } else {
    float row_max = -infinity(), sum = 0.0f;
    for_each_expert([&](int i, int) { row_max = ww::fmax(row_max, values[i]); });
    row_max = team_max<kWaveSize>(row_max);
    for_each_expert([&](int i, int) { sum += values[i] = precise_exp(values[i] - row_max); });
    sum = team_sum<kWaveSize>(sum);
    for_each_expert([&](int i, int) { values[i] /= sum; });
  }
}

WARPWAVE_DEVICE float without_nan(float biased_score) { return ww::fmax(biased_score, -infinity()); }

struct TopTwo {
  float first, second;

  WARPWAVE_DEVICE static TopTwo of_both(TopTwo a, TopTwo b) {
    return {ww::max(a.first, b.first), ww::max(ww::min(a.first, b.first), ww::max(a.second, b.second))};
  }
};

/// The most lanes, a power of two, that each of so many groups can have.
constexpr int lanes_for(int groups, int lanes = kWaveSize) {
  return lanes == 1 || lanes * groups <= kWaveSize ? lanes : lanes_for(groups, lanes / 2);
}
constexpr int kGroupLanes = lanes_for(kGroups);

/// Zeroes the keys of the experts outside the best groups.
WARPWAVE_DEVICE void keep_best_groups(const float (&biased_scores)[kPerLane], uint32 (&keys)[kPerLane],
                                      int top_groups) {
  WARPWAVE_SHARED float of_expert[kExperts], of_group[kGroups];
  WARPWAVE_SHARED bool is_kept[kGroups];
  const int lane = thread_index();
  for_each_expert([&](int i, int expert) { of_expert[expert] = biased_scores[i]; });
  block_barrier();
  for (int first = 0; first < kGroups; first += kWaveSize / kGroupLanes) {
    const int group = first + lane / kGroupLanes, members = group < kGroups ? kGroupSize : 0;
    TopTwo top_two = {-infinity(), -infinity()};
#pragma unroll 8
    for (int member = lane % kGroupLanes; member < members; member += kGroupLanes) {
      top_two = TopTwo::of_both(top_two, {of_expert[group * kGroupSize + member], -infinity()});
    }
    top_two = team_reduce<kGroupLanes>(top_two, [](TopTwo a, TopTwo b) { return TopTwo::of_both(a, b); });
    if (group < kGroups && lane % kGroupLanes == 0) {
      of_group[group] = kBias ? without_nan(top_two.first + top_two.second) : top_two.first;
    }
  }
  block_barrier();
  for (int group = lane; group < kGroups; group += kWaveSize) {
    int ahead = 0;
#pragma unroll 8
    for (int other = 0; other < kGroups; ++other) {
      ahead += other < group ? of_group[other] >= of_group[group] : of_group[other] > of_group[group];
    }
    is_kept[group] = ahead < top_groups;
  }
  block_barrier();
  for_each_expert([&](int i, int expert) { keys[i] = is_kept[expert / kGroupSize] ? keys[i] : 0; });
}

/// The expert with the greatest key, and of equals the first. Its key becomes 0.
WARPWAVE_DEVICE int take_argmax(uint32 (&keys)[kPerLane]) {
  uint32 own = 0, own_index = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    own_index = keys[i] > own ? i : own_index;
    own = ww::max(own, keys[i]);
  }
  const uint32 best = wave_max(own);
  const uint32 expert = ~wave_max(own == best ? ~(own_index * kWaveSize + thread_index()) : 0);
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) keys[i] = expert - thread_index() == i * kWaveSize ? 0 : keys[i];
  return expert;
}

WARPWAVE_KERNEL(moe_route, kWaveSize) {
  WARPWAVE_SHARED float score_of[kExperts];
  WARPWAVE_SHARED uint16 chosen[kExperts];
  const int token = block_index(), lane = thread_index();
  wait_for_prior_kernel();

  const uint8 is_padding = p.is_padding.data ? *p.is_padding.at(token) : 0;
  float scores[kPerLane] = {}, biased_scores[kPerLane] = {};
  for_each_expert([&](int i, int expert) {
    scores[i] = to_float(*p.logits.at(token, expert));
    if constexpr (kBias) biased_scores[i] = to_float(*p.bias.at(expert));
  });
  make_scores(scores);
  uint32 keys[kPerLane] = {};
  for_each_expert([&](int i, int expert) {
    score_of[expert] = scores[i];
    biased_scores[i] = without_nan(biased_scores[i] + scores[i]);
    keys[i] = ordered_bits(biased_scores[i] + 0.0f);  // Adding 0 makes the two zeros one.
  });
  if constexpr (kGroups > 1) keep_best_groups(biased_scores, keys, p.top_groups);

  for (int place = 0; place < p.top_k; ++place) {
    const int expert = take_argmax(keys);
    if (lane == 0) chosen[place] = expert;
  }
  block_barrier();

  float divisor = 1.0f;
  if (p.renormalize) {
    float sum = 0.0f;
    for (int place = lane; place < p.top_k; place += kWaveSize) sum += score_of[chosen[place]];
    divisor = team_sum<kWaveSize>(sum) + 1e-20f;
  }
  for (int place = lane; place < p.top_k; place += kWaveSize) {
    *p.expert_ids.at(token, place) = is_padding ? -1 : chosen[place];
    *p.expert_weights.at(token, place) = is_padding ? 0.0f : score_of[chosen[place]] / divisor * p.scale;
  }
}
