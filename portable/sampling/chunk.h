// A thread's part of a block's chunk of a row. A few neighbouring lanes share each segment of `kSegment` tokens.
#pragma once

#include "portable/sampling/problem.h"

constexpr int kVector = 16 / sizeof(T);
constexpr int kSegmentLanes = kSegment / kItems;

struct Chunk {
  int index, row, first_token;
  float score[kItems];  ///< As stored, and -inf past the end of the row.

  /// Passes take turns to go `backwards`, and so begin with what the last one left in the L2.
  WARPWAVE_DEVICE Chunk(const Params& p, bool backwards) {
    const uint32 thread = thread_index();
    index = backwards ? p.rows * p.chunks - 1 - block_index() : block_index();
    row = uint32(index) / p.chunks;
    const int segment = ((index - row * p.chunks) * kThreads + thread) / kSegmentLanes;
    first_token = segment * kSegment + thread % kSegmentLanes * kVector;
  }

  WARPWAVE_DEVICE int token(uint32 item) const {
    return first_token + item / kVector * kSegmentLanes * kVector + item % kVector;
  }

  template <int kSize>
  WARPWAVE_DEVICE Vector<T, kSize> read(const Params& p, int item) const {
    const T* scores = p.scores.at(row);
    return load_vector<kSize, kDense>(scores, p.scores.column_stride(), token(item), p.vocabulary, minus_infinity());
  }

  WARPWAVE_DEVICE void load(const Params& p) {
    Vector<T, kVector> vectors[kItems / kVector];
#pragma unroll
    for (int i = 0; i < kItems / kVector; ++i) vectors[i] = read<kVector>(p, i * kVector);
#pragma unroll
    for (int i = 0; i < kItems; ++i) score[i] = vectors[i / kVector][i % kVector];
  }

 private:
  static WARPWAVE_DEVICE T minus_infinity() { return from_float<T>(-infinity()); }
};
