// A block's chunk of a row, held in registers. A few neighbouring lanes share each segment of `kSegment` tokens.
#pragma once

#include "portable/sampling/problem.h"

constexpr int kVector = 16 / sizeof(T);
constexpr int kSegmentLanes = kSegment / kItems;

struct Chunk {
  int index, row, first_token;
  float score[kItems];  ///< As stored, and -inf past the end of the row.

  /// Passes take turns to go `backwards`, and so begin with what the last one left in the L2.
  WARPWAVE_DEVICE Chunk(const Params& p, bool backwards) {
    index = backwards ? p.rows * p.chunks - 1 - block_index() : block_index();
    row = index / p.chunks;
    const int segment = (index % p.chunks * kThreads + thread_index()) / kSegmentLanes;
    first_token = segment * kSegment + thread_index() % kSegmentLanes * kVector;
  }

  WARPWAVE_DEVICE int token(int item) const {
    return first_token + item / kVector * kSegmentLanes * kVector + item % kVector;
  }

  WARPWAVE_DEVICE void load(const Params& p) {
    Vector<T, kVector> vectors[kItems / kVector];
#pragma unroll
    for (int i = 0; i < kItems / kVector; ++i) {
      vectors[i] =
          load_vector<kVector, kDense>(p.scores.at(row), p.scores.column_stride(), token(i * kVector), p.vocabulary);
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      score[i] = token(kDense ? i - i % kVector : i) < p.vocabulary ? vectors[i / kVector][i % kVector] : -infinity();
    }
  }
};
