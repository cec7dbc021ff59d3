// Reductions over a team: a power of two of neighbouring threads, within a wave or the whole block.
#pragma once

#include "portable/primitives/vectors.h"

template <typename T>
WARPWAVE_DEVICE T shuffle_xor(T value, int lanes) {
  auto words = bit_cast<Words<T, 1>>(value);
#pragma unroll
  for (int i = 0; i < sizeof(T) / 4; ++i) words.item[i] = shuffle_xor_bits(words.item[i], lanes);
  return bit_cast<T>(words);
}

/// Gives every thread of a team the same combination of the team's values, in a fixed order. The
/// whole block must call it. A team wider than a wave is the block; `kUse` then tells apart the
/// reductions of one kernel, each of which has its own shared memory.
template <int kTeam, int kUse = 0, typename T, typename Combine>
WARPWAVE_DEVICE T team_reduce(T value, Combine combine) {
#pragma unroll
  for (int lanes = smaller(kTeam, kWaveSize) / 2; lanes > 0; lanes /= 2) {
    value = combine(value, shuffle_xor(value, lanes));
  }
  if constexpr (kTeam > kWaveSize) {
    constexpr int kWaves = kTeam / kWaveSize;
    WARPWAVE_SHARED T of_wave[kWaves];
    if (thread_index() % kWaveSize == 0) of_wave[thread_index() / kWaveSize] = value;
    block_barrier();
    value = team_reduce<kWaves>(of_wave[thread_index() % kWaves], combine);
  }
  return value;
}

template <int kTeam, int kUse = 0>
WARPWAVE_DEVICE float team_sum(float value) {
  return team_reduce<kTeam, kUse>(value, [](float a, float b) { return a + b; });
}
