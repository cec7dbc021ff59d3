// How a block of a tiled expand reads the low-rank rows of its tokens.
//
// Constants: those of problem.h; kThreads, kTokens; kRank, the largest rank rounded up; kDenseHidden.
#pragma once

#include "portable/lora/mapping.h"

template <int kLoads, bool kAligned, typename Store>
WARPWAVE_DEVICE void add_up_hidden(const Params& p, int rank, const int* tokens, int slice, Store store) {
  constexpr int kSize = kChunk / 2, kPerRow = kRank / kSize, kPasses = (kTokens * kPerRow - 1) / kThreads + 1;
  constexpr int kInFlight = ww::min(kPasses, kAligned ? kLoads / kSplits : 1);
#pragma unroll 1
  for (uint32 first = thread_index(); first < kTokens * kPerRow; first += kInFlight * kThreads) {
    Vector<Hidden, kSize> splits[kInFlight][kSplits];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int row = (first + i * kThreads) / kPerRow, column = (first + i * kThreads) % kPerRow * kSize;
      const int token = row < kTokens ? tokens[row] : -1, end = token < 0 ? 0 : rank;
#pragma unroll
      for (int split = 0; split < kSplits; ++split) {
        const Hidden* of_slice = p.hidden.at(split, token, slice * rank);
        splits[i][split] = load_vector<kSize, kAligned>(of_slice, p.hidden.column_stride(), column, end);
      }
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int row = (first + i * kThreads) / kPerRow, column = (first + i * kThreads) % kPerRow * kSize;
      const auto sums = make_vector<T, kSize>([&](int j) {
        float sum = splits[i][0][j];
#pragma unroll
        for (int split = 1; split < kSplits; ++split) sum += splits[i][split][j];
        return sum;
      });
#pragma unroll
      for (int j = 0; j < kSize / 2; ++j)
        if (row < kTokens) store(row, column / 2 + j, bit_cast<Words<T, kSize>>(sums).item[j]);
    }
  }
}

/// Adds up and rounds the splits of one slice's low-rank rows, with `kLoads` in flight for each thread, and calls
/// `store(row, word, pair)`. Past the rank, and for a token of -1, they are zeros.
template <int kLoads, typename Store>
WARPWAVE_DEVICE void stage_hidden(const Params& p, int rank, const int* tokens, int slice, Store store) {
  if (kDenseHidden && rank % (kChunk / 2) == 0) return add_up_hidden<kLoads, true>(p, rank, tokens, slice, store);
  add_up_hidden<kLoads, false>(p, rank, tokens, slice, store);
}
