// The matrix unit of portable/lora/tiles.h, on mma.sync and cp.async.
#pragma once

#include "kernels_cuda/primitives/mma.h"
#include "portable/lora/tiles.h"

struct MmaUnit {
  WARPWAVE_DEVICE static int quarter() { return lane_index() % 4; }
  WARPWAVE_DEVICE static int token_row(int i) { return lane_index() / 4 + 8 * i; }

  /// One mma gives a lane two neighbouring sums. The rows are dealt out so that two give it four.
  WARPWAVE_DEVICE static int weight_row(int i) { return lane_index() / 8 * 4 + 2 * i + lane_index() / 4 % 2; }

  WARPWAVE_DEVICE static void multiply(Products& sums, const Operand& tokens, const Operand& weights) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float c[4] = {sums[0][2 * i], sums[0][2 * i + 1], sums[1][2 * i], sums[1][2 * i + 1]};
#pragma unroll
      for (int k = 0; k < 4; k += 2) {
        const uint32 a[4] = {tokens[0].item[k], tokens[1].item[k], tokens[0].item[k + 1], tokens[1].item[k + 1]};
        mma<T>(c, a, weights[i].item[k], weights[i].item[k + 1]);
      }
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[j / 2][2 * i + j % 2] = c[j];
    }
  }

  static constexpr bool kCopiesAsync = true;

  WARPWAVE_DEVICE static void copy(ChunkWords* to, const T* from, bool is_live) {
    copy_chunk_async(shared_address(to), from, is_live);
  }

  WARPWAVE_DEVICE static void commit() { commit_copies(); }

  template <int kPending>
  WARPWAVE_DEVICE static void wait() {
    wait_for_copies<kPending>();
  }
};
