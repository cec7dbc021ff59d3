// Adds the bias to a library's float32 sums, and rounds. Each thread takes one vector of one row.
//
// Constants: T, kThreads, kVector (elements), kDense.
#include "portable/primitives/vectors.h"
#include "portable/primitives/views.h"

struct Params {
  const float* sums;
  View<T, 1> bias;
  View<T, 2> out;
  int width, vectors_per_row, vectors;
};

WARPWAVE_KERNEL(linear_bias, kThreads) {
  const uint32 index = uint32(block_index()) * kThreads + thread_index();
  const uint32 row = index / p.vectors_per_row;
  const int column = index % p.vectors_per_row * kVector;
  wait_for_prior_kernel();
  if (index >= p.vectors) return;

  const auto sums = load_vector<kVector, kDense>(p.sums + int64(row) * p.width, 1, column, p.width);
  const auto bias = load_vector<kVector, kDense>(p.bias.data, p.bias.column_stride(), column, p.width);
  const auto result = make_vector<T, kVector>([&](int i) { return sums[i] + bias[i]; });
  store_vector<kDense>(p.out.at(row), p.out.column_stride(), column, p.width, result);
}
