// The matrix unit of portable/lora/tiles.h, on mma.sync and cp.async.
#pragma once

#include "kernels_cuda/primitives/mma.h"
#include "portable/lora/tiles.h"

struct MmaUnit {
  WARPWAVE_DEVICE static uint32 lane() { return unsigned_thread() % 32; }
  WARPWAVE_DEVICE static int quarter() { return lane() % 4; }
  WARPWAVE_DEVICE static int token_row(int i) { return lane() / 4 + 8 * i; }

  /// One mma gives a lane two neighbouring sums. The rows are dealt out so that two give it four.
  WARPWAVE_DEVICE static int dealt(uint32 row, uint32 i) { return row / 2 * 4 + 2 * i + row % 2; }
  WARPWAVE_DEVICE static int weight_row(int i) { return dealt(lane() / 4, i); }

  /// Adds the products over 16 columns with the weights `dealt(..., i)`.
  WARPWAVE_DEVICE static void add(Products& sums, int i, const uint32 (&tokens)[4], uint32 low, uint32 high) {
    float c[4] = {sums[0][2 * i], sums[0][2 * i + 1], sums[1][2 * i], sums[1][2 * i + 1]};
    mma<T>(c, tokens, low, high);
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[j / 2][2 * i + j % 2] = c[j];
  }

  WARPWAVE_DEVICE static int token_to_fetch() { return lane() % 16; }
  WARPWAVE_DEVICE static int weight_to_fetch() { return dealt(lane() % 8, lane() / 16); }
  WARPWAVE_DEVICE static int chunk_to_fetch(bool of_tokens) { return of_tokens ? lane() / 16 : lane() / 8 % 2; }

  /// `chunk(n)` is the one that lies `n` after the lane's own.
  template <typename ChunkAt>
  WARPWAVE_DEVICE static void fetch(Operand& operand, ChunkAt chunk) {
#pragma unroll
    for (int half = 0; half < 2; ++half) load_matrices<false>(operand[half].item, shared_address(&chunk(2 * half)));
  }

  WARPWAVE_DEVICE static void multiply(Products& sums, const Operand& tokens, const Operand& weights) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < 2; ++i)
        add(sums, i, tokens[half].item, weights[half].item[2 * i], weights[half].item[2 * i + 1]);
    }
  }

  WARPWAVE_DEVICE static uint32 place_of_word(uint32 word) { return word % 4 * 4 + word / 4; }

  WARPWAVE_DEVICE static void multiply_loaded(Products& sums, const Operand& tokens, const Operand& weights) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < 2; ++i)
        add(sums, i, tokens[half].item, weights[i].item[2 * half], weights[i].item[2 * half + 1]);
    }
  }

  /// Two sums of `T` at once. sm_80 has no plain add for bfloat16.
  WARPWAVE_DEVICE static uint32 add_pairs(uint32 one, uint32 other) {
    if constexpr (kSameType<T, float16>) {
      asm("add.rn.f16x2 %0, %0, %1;" : "+r"(one) : "r"(other));
    } else {
      asm("fma.rn.bf16x2 %0, %0, %2, %1;" : "+r"(one) : "r"(other), "r"(0x3f803f80));
    }
    return one;
  }

  static constexpr bool kCopiesAsync = true;

  WARPWAVE_DEVICE static void copy(ChunkWords* to, const T* from, bool is_live) {
    copy_chunk_async<false>(shared_address(to), from, is_live);
  }

  WARPWAVE_DEVICE static void commit() { commit_copies(); }

  template <int kPending>
  WARPWAVE_DEVICE static void wait() {
    wait_for_copies<kPending>();
  }
};
