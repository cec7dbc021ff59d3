// Draws a token as the largest of logit + temperature * Gumbel noise, which needs no softmax.
//
// A block takes one chunk of a row. With several chunks, each leaves its best in scratch, and a
// second launch (kFinish) takes the best of those. The order of comparing can't change the result.
//
// Constants: T, kThreads, kVector (elements, a multiple of 4), kDense, kFinish.
#include "portable/primitives/philox.h"
#include "portable/primitives/reduce.h"
#include "portable/primitives/views.h"

/// The key is a double so that the noise of a tiny temperature still parts equal logits.
struct Candidate {
  double key;
  int64 token;
};

struct Params {
  View<T, 2> logits;
  Floats temperature;
  Indices seeds, offsets, out;
  int64 seed, offset;  // For all rows, where there is no tensor.
  Candidate* best_of_chunk;
  int vocabulary, chunks, chunk_size;
};

WARPWAVE_DEVICE Candidate better(const Candidate& a, const Candidate& b) {
  return b.key > a.key || (b.key == a.key && b.token < a.token) ? b : a;
}

WARPWAVE_DEVICE float gumbel_noise(uint32 bits) {
  // Small uniforms make the large noise, and there float32 is fine-grained.
  const float u = smaller((float(bits) + 0.5f) * 0x1p-32f, 1.0f - 0x1p-24f);
  // -log(1 - u), from its series where 1 - u would lose u's digits.
  const float series = u * (1.0f + u * (1.0f / 2 + u * (1.0f / 3 + u * (1.0f / 4 + u * (1.0f / 5 + u * (1.0f / 6))))));
  return -kLn2 * fast_log2(u < 0.125f ? series : -kLn2 * fast_log2(1.0f - u));
}

WARPWAVE_DEVICE Candidate best_in_chunk(const Params& p, int row, int chunk) {
  const float temperature = p.temperature[row];
  const int64 seed = p.seeds.data ? p.seeds[row] : p.seed, offset = p.offsets.data ? p.offsets[row] : p.offset;
  const int64 begin = int64(chunk) * p.chunk_size;
  const int end = smaller<int64>(begin + p.chunk_size, p.vocabulary);
  Candidate best = {-infinity(), 0};
  for (int64 column = begin + thread_index() * kVector; column < end; column += kThreads * kVector) {
    const auto logits = load_vector<kVector, kDense>(p.logits.at(row), p.logits.column_stride(), column, end);
#pragma unroll
    for (int quad = 0; quad < kVector; quad += 4) {
      Vector<uint32, 4> bits = {};
      if (temperature > 0.0f) bits = philox(seed, (column + quad) / 4, p.seeds.data ? 0 : row, offset);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        double key = logits[quad + i];
        if (temperature > 0.0f) key += double(temperature) * gumbel_noise(bits.item[i]);
        if (column + quad + i < end && key > best.key) best = {key, column + quad + i};
      }
    }
  }
  return best;
}

WARPWAVE_KERNEL(sample, kThreads) {
  wait_for_prior_kernel();
  const int row = kFinish ? block_index() : block_index() / p.chunks;
  Candidate best = {-infinity(), 0};
  if constexpr (kFinish) {
    for (int chunk = thread_index(); chunk < p.chunks; chunk += kThreads) {
      best = better(best, p.best_of_chunk[int64(row) * p.chunks + chunk]);
    }
  } else {
    best = best_in_chunk(p, row, block_index() % p.chunks);
  }
  best = team_reduce<kThreads>(best, [](const Candidate& a, const Candidate& b) { return better(a, b); });
  if (thread_index() != 0) return;
  if (kFinish || p.chunks == 1) {
    p.out.set(row, best.token);
  } else {
    p.best_of_chunk[block_index()] = best;
  }
}
