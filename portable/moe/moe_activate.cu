// The gated activation between two grouped matmuls of a library, on the rows that experts own.
//
// Constants: T, kActivation, kClamped, kInterleaved, kThreads.
#include "portable/activation/gate_and_value.h"
#include "portable/primitives/activation.h"

struct Params {
  const T* sums;
  T* gated;
  const int* ends;
  Clamp clamp;
  int experts, width, threads;
};

constexpr int kVector = 8;

WARPWAVE_KERNEL(moe_activate, kThreads) {
  const uint32 vectors_per_row = p.width / kVector;
  wait_for_prior_kernel();
  const int vectors = p.ends[p.experts - 1] * vectors_per_row;
  // From the last row, which the matmul has left in the cache.
  for (int index = vectors - 1 - (block_index() * kThreads + thread_index()); index >= 0; index -= p.threads) {
    const int64 start = int64(index / vectors_per_row) * p.width;
    const int column = index % vectors_per_row * kVector;
    const auto in = load_gate_and_value<kVector, true, kInterleaved>(p.sums + 2 * start, 1, p.width, column, p.width);
    const auto product =
        make_vector<T, kVector>([&](int i) { return gated<kActivation, kClamped>(in.gate[i], in.value[i], p.clamp); });
    store_vector<true>(p.gated + start, 1, column, p.width, product);
  }
}
