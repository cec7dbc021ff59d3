// The matrix unit of portable/lora/tiles.h, on MFMA.
#pragma once

#include "kernels_hip/primitives/mfma.h"
#include "kernels_hip/primitives/wave.h"
#include "portable/lora/tiles.h"

struct MfmaUnit {
  WARPWAVE_DEVICE static int quarter() { return lane_index() / 16; }
  WARPWAVE_DEVICE static int token_row(int) { return lane_index() % 16; }
  WARPWAVE_DEVICE static int weight_row(int) { return lane_index() % 16; }

  WARPWAVE_DEVICE static void multiply(Products& sums, const Operand& tokens, const Operand& weights) {
    Accumulator result = {sums[0][0], sums[0][1], sums[0][2], sums[0][3]};
    result = mfma<T>(bit_cast<Fragment>(weights[0]), bit_cast<Fragment>(tokens[0]), result);
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[0][j] = result[j];
  }

  WARPWAVE_DEVICE static int token_to_fetch() { return token_row(0); }
  WARPWAVE_DEVICE static int weight_to_fetch() { return weight_row(0); }
  WARPWAVE_DEVICE static int chunk_to_fetch(bool) { return quarter(); }

  template <typename ChunkAt>
  WARPWAVE_DEVICE static void fetch(Operand& operand, ChunkAt chunk) {
    operand[0] = chunk(0);
  }

  WARPWAVE_DEVICE static uint32 place_of_word(uint32 word) { return word; }

  WARPWAVE_DEVICE static void multiply_loaded(Products& sums, const Operand& tokens, const Operand& weights) {
    multiply(sums, tokens, weights);
  }

  WARPWAVE_DEVICE static uint32 add_pairs(uint32 one, uint32 other) {
    const auto first = bit_cast<Vector<T, 2>>(one), second = bit_cast<Vector<T, 2>>(other);
    return pack_pair<T>(first[0] + second[0], first[1] + second[1]);
  }

  /// Stages are filled through registers, so there is nothing to wait for but the barrier.
  static constexpr bool kCopiesAsync = false;

  WARPWAVE_DEVICE static void commit() {}

  template <int kPending>
  WARPWAVE_DEVICE static void wait() {}
};
