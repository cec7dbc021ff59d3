// out = activation(gate) * value, for x = [gate, value]. Each thread takes one vector of one row.
//
// Constants: T, kActivation, kRank (leading dimensions), kThreads, kVector (elements), kDense.
#include "portable/primitives/vectors.h"
#include "portable/primitives/views.h"

enum Activation { kSilu, kGelu, kGeluTanh };

struct Params {
  RowShape<kRank> shape;
  View<T, kRank + 1> x, out;
  int width, vectors_per_row, vectors;
};

WARPWAVE_DEVICE float sigmoid(float x) { return fast_reciprocal(1.0f + fast_exp(-x)); }

/// The normal distribution function, from formula 7.1.26 of Abramowitz and Stegun: within 8e-8.
WARPWAVE_DEVICE float normal_cdf(float x) {
  const float t = fast_reciprocal(multiply_add(magnitude(x), 0.3275911f * 0.70710678f, 1.0f));
  float series = multiply_add(t, 1.061405429f, -1.453152027f);
  series = multiply_add(t, series, 1.421413741f);
  series = multiply_add(t, series, -0.284496736f);
  series = multiply_add(t, series, 0.254829592f);
  const float tail = 0.5f * t * series * fast_exp(-0.5f * x * x);
  return x < 0.0f ? tail : 1.0f - tail;
}

WARPWAVE_DEVICE float activate(float x) {
  if constexpr (kActivation == kSilu) return x * sigmoid(x);
  if constexpr (kActivation == kGelu) return x * normal_cdf(x);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision for negative u.
  return x * sigmoid(x * multiply_add(x * x, 1.5957691216f * 0.044715f, 1.5957691216f));
}

WARPWAVE_KERNEL(gate, kThreads) {
  const uint32 index = uint32(block_index()) * kThreads + thread_index();
  const uint32 row = index / p.vectors_per_row;
  const int column = index % p.vectors_per_row * kVector;
  const T* x = p.shape.row(p.x, row);
  const int64 stride = kDense ? 1 : p.x.column_stride();
  wait_for_prior_kernel();
  if (index >= p.vectors) return;

  const auto gate = load_vector<kVector, kDense>(x, stride, column, p.width);
  const auto value = load_vector<kVector, kDense>(x + p.width * stride, stride, column, p.width);
  const auto product = make_vector<T, kVector>([&](int i) { return activate(gate[i]) * value[i]; });
  store_vector<kDense>(p.shape.row(p.out, row), p.out.column_stride(), column, p.width, product);
}
