// Copies each row's token out of x, for a matmul that can't gather. Each block takes one row.
//
// Constants: T, kThreads, kDense (x).
#include "portable/primitives/vectors.h"
#include "portable/primitives/views.h"

struct Params {
  View<T, 2> x;
  T* rows;
  const int *token_of_row, *ends;
  int experts, width;
};

constexpr int kVector = 8, kBatch = 4, kApart = kThreads * kVector;

WARPWAVE_KERNEL(moe_gather, kThreads) {
  wait_for_prior_kernel();
  // Pairs that are skipped have no row.
  if (block_index() >= p.ends[p.experts - 1]) return;
  const T* from = p.x.at(p.token_of_row[block_index()]);
  T* to = p.rows + int64(block_index()) * p.width;
  for (int first = thread_index() * kVector; first < p.width; first += kBatch * kApart) {
    Vector<T, kVector> values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      values[i] = load_vector<kVector, kDense>(from, p.x.column_stride(), first + i * kApart, p.width);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) store_vector<true>(to, 1, first + i * kApart, p.width, values[i]);
  }
}
