// Adds up each token's expert outputs, weighted, in the order of its choices.
//
// Constants: T, Weight, kThreads, kTopK, kVectors (of a token, for each thread), kDense (out), kSorted.
#include "portable/moe/tiles.h"
#include "portable/primitives/vectors.h"

struct Params {
  const T* expert_outputs;
  const int* row_of_pair;
  Pairs pairs;
  View<Weight, 2> expert_weights;
  View<T, 2> out;
  int width, threads_per_token, threads;
};

constexpr int kVector = 8, kBatch = kTopK < 8 ? kTopK : 8;
/// The rows that are read at once. A single one is not read if it is skipped.
constexpr int kRows = kVectors == 1 ? kBatch : 1;

WARPWAVE_DEVICE int row_of(const Params& p, uint32 token, int choice) {
  const uint32 pair = token * kTopK + choice;
  return kSorted ? p.row_of_pair[pair] : p.pairs.expert(token, choice) < 0 ? -1 : int(pair);
}

// Left to aim at more blocks, the assembler would save registers by reading the rows in several trips.
WARPWAVE_KERNEL(moe_combine, kThreads, 2) {
  const uint32 index = uint32(block_index()) * kThreads + thread_index(), token = index / p.threads_per_token;
  const auto column = [&](int vector) {
    return (index % p.threads_per_token + vector * p.threads_per_token) * kVector;
  };
  wait_for_prior_kernel();
  if (index >= p.threads) return;

  float sums[kVectors][kVector] = {};
  for (int first = 0; first < kTopK; first += kBatch) {
    int rows[kBatch];
    float weights[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const bool is_choice = kTopK % kBatch == 0 || first + i < kTopK;
      rows[i] = is_choice ? row_of(p, token, first + i) : -1;
      weights[i] = is_choice ? to_float(*p.expert_weights.at(token, first + i)) : 0.0f;
    }
#pragma unroll
    for (int choice = 0; choice < kBatch; choice += kRows) {
      if (kRows == 1 && rows[choice] < 0) continue;
      Vector<T, kVector> outputs[kRows * kVectors];
#pragma unroll
      for (int i = 0; i < kRows * kVectors; ++i) {
        const int row = rows[choice + i / kVectors];
        outputs[i] = load_vector<kVector, true>(p.expert_outputs + int64(row) * p.width, 1, column(i % kVectors),
                                                row < 0 ? 0 : p.width);
      }
#pragma unroll
      for (int i = 0; i < kRows * kVectors; ++i) {
        const float weight = rows[choice + i / kVectors] < 0 ? 0.0f : weights[choice + i / kVectors];
        float (&sum)[kVector] = sums[i % kVectors];
#pragma unroll
        for (int j = 0; j < kVector; ++j) sum[j] = multiply_add(weight, outputs[i][j], sum[j]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kVectors; ++i) {
    const auto total = make_vector<T, kVector>([&](int j) { return sums[i][j]; });
    store_vector<kDense>(p.out.at(token), p.out.column_stride(), column(i), p.width, total);
  }
}
