// Adds up each token's expert outputs, weighted, in the order of its choices. Each thread takes one vector.
//
// Constants: T, Weight, kThreads, kTopK, kDense (out).
#include "portable/primitives/vectors.h"
#include "portable/primitives/views.h"

struct Params {
  const T* expert_outputs;
  const int* row_of_pair;
  View<Weight, 2> expert_weights;
  View<T, 2> out;
  int width, vectors;
};

constexpr int kVector = 8, kBatch = kTopK < 8 ? kTopK : 8;

WARPWAVE_KERNEL(moe_combine, kThreads) {
  const uint32 index = uint32(block_index()) * kThreads + thread_index(), per_token = p.width / kVector;
  const uint32 token = index / per_token;
  const int column = index % per_token * kVector;
  wait_for_prior_kernel();
  if (index >= p.vectors) return;

  float sums[kVector] = {};
  for (int first = 0; first < kTopK; first += kBatch) {
    int rows[kBatch];
    float weights[kBatch];
    Vector<T, kVector> outputs[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const bool is_choice = kTopK % kBatch == 0 || first + i < kTopK;
      rows[i] = is_choice ? p.row_of_pair[token * kTopK + first + i] : -1;
      weights[i] = is_choice ? to_float(*p.expert_weights.at(token, first + i)) : 0.0f;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const T* row = p.expert_outputs + int64(rows[i]) * p.width;
      outputs[i] = load_vector<kVector, true>(row, 1, column, rows[i] < 0 ? 0 : p.width);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const float weight = rows[i] < 0 ? 0.0f : weights[i];
#pragma unroll
      for (int j = 0; j < kVector; ++j) sums[j] = multiply_add(weight, outputs[i][j], sums[j]);
    }
  }
  const auto total = make_vector<T, kVector>([&](int j) { return sums[j]; });
  store_vector<kDense>(p.out.at(token), p.out.column_stride(), column, p.width, total);
}
