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

  /// Stages are filled through registers, so there is nothing to wait for but the barrier.
  static constexpr bool kCopiesAsync = false;

  WARPWAVE_DEVICE static void commit() {}

  template <int kPending>
  WARPWAVE_DEVICE static void wait() {}
};
