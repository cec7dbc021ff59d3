// Copies each token of x to the rows of its pairs, for a matmul that can't gather. Each block takes one token, so
// that x is read once.
//
// Constants: T, kThreads, kTopK, kDense (x).
#include "portable/primitives/vectors.h"
#include "portable/primitives/views.h"

struct Params {
  View<T, 2> x;
  T* rows;
  const int* row_of_pair;
  int width;
};

constexpr int kVector = 8, kBatch = 4, kApart = kThreads * kVector, kChoices = kTopK < 16 ? kTopK : 16;

WARPWAVE_KERNEL(moe_scatter, kThreads) {
  const T* from = p.x.at(block_index());
  wait_for_prior_kernel();
  for (int choice = 0; choice < kTopK; choice += kChoices) {
    int rows[kChoices], last_row = -1;
#pragma unroll
    for (int i = 0; i < kChoices; ++i) {
      rows[i] = choice + i < kTopK ? p.row_of_pair[block_index() * kTopK + choice + i] : -1;
      last_row = ww::max(last_row, rows[i]);
    }
    if (last_row < 0) continue;
    for (int first = thread_index() * kVector; first < p.width; first += kBatch * kApart) {
      Vector<T, kVector> values[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        values[i] = load_vector<kVector, kDense>(from, p.x.column_stride(), first + i * kApart, p.width);
#pragma unroll
      for (const int row : rows) {
        if (row < 0) continue;
#pragma unroll
        for (int i = 0; i < kBatch; ++i)
          store_vector<true>(p.rows + int64(row) * p.width, 1, first + i * kApart, p.width, values[i]);
      }
    }
  }
}
