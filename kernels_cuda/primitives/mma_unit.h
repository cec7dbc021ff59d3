// The matrix unit of portable/primitives/tiles.h, on mma.sync and cp.async.
#pragma once

#include "kernels_cuda/primitives/mma.h"
#include "portable/primitives/tiles.h"

struct MmaUnit {
  WARPWAVE_DEVICE static uint32 lane() { return unsigned_thread() % 32; }
  static constexpr int kQuarterLanes = 1;
  WARPWAVE_DEVICE static int quarter() { return lane() % 4; }
  WARPWAVE_DEVICE static int token_row(int i) { return lane() / 4 + 8 * i; }

  /// One mma gives a lane two neighbouring sums. The rows are dealt out so that two give it four.
  WARPWAVE_DEVICE static int dealt(uint32 row, uint32 i) { return row / 2 * 4 + 2 * i + row % 2; }
  WARPWAVE_DEVICE static int weight_row(int i) { return dealt(lane() / 4, i); }

  /// Adds the products over 16 columns with the weights `dealt(..., i)`.
  template <typename Element = T>
  WARPWAVE_DEVICE static void add(Products& sums, int i, const uint32 (&tokens)[4], uint32 low, uint32 high) {
    float c[4] = {sums[0][2 * i], sums[0][2 * i + 1], sums[1][2 * i], sums[1][2 * i + 1]};
    mma<Element>(c, tokens, low, high);
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[j / 2][2 * i + j % 2] = c[j];
  }

  WARPWAVE_DEVICE static int token_to_fetch() { return lane() % 16; }
  WARPWAVE_DEVICE static int weight_to_fetch() { return dealt(lane() % 8, lane() / 16); }
  WARPWAVE_DEVICE static int chunk_to_fetch(bool of_tokens) { return of_tokens ? lane() / 16 : lane() / 8 % 2; }
  WARPWAVE_DEVICE static int column_of_word(int word) { return word / 2 * 8 + 2 * quarter(); }

  /// `chunk(n)` is the one that lies `n` after the lane's own.
  template <typename ChunkAt>
  WARPWAVE_DEVICE static void fetch(Operand& operand, ChunkAt chunk) {
#pragma unroll
    for (int half = 0; half < 2; ++half) load_matrices<false>(operand[half].item, shared_address(&chunk(2 * half)));
  }

  template <typename Element = T>
  WARPWAVE_DEVICE static void multiply(Products& sums, const Operand& tokens, const Operand& weights) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < 2; ++i)
        add<Element>(sums, i, tokens[half].item, weights[half].item[2 * i], weights[half].item[2 * i + 1]);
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

  WARPWAVE_DEVICE static void as_tokens(Operand& tokens, const Products (&sums)[2]) {
#pragma unroll
    for (int word = 0; word < 8; ++word) {
      const float* pair = &sums[word / 4][word % 2][word & 2];
      tokens[word / 4].item[word % 4] = pack_pair<T>(pair[0], pair[1]);
    }
  }

  WARPWAVE_DEVICE static int row_to_transpose() { return dealt(lane() % 8, lane() / 8 % 2); }
  WARPWAVE_DEVICE static int chunk_to_transpose() { return lane() / 16; }

  /// `chunk(rows, n)` is the one that lies `rows` and `n` after the lane's own.
  template <typename ChunkAt>
  WARPWAVE_DEVICE static void multiply_transposed(PanelProducts& sums, const Operand& tokens, ChunkAt chunk) {
#pragma unroll
    for (int unit = 0; unit < kPanelUnits; ++unit) {
      Operand columns;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        load_matrices<true>(columns[half].item, shared_address(&chunk(half * kUnitRows, 2 * unit)));
      }
      multiply(sums[unit], tokens, columns);
    }
  }

  /// How many of a lane's columns of a panel lie side by side.
  static constexpr int kPanelRun = 2;
  WARPWAVE_DEVICE static int panel_column(int n) { return n / 2 * 8 + 2 * quarter() + n % 2; }
  WARPWAVE_DEVICE static float panel_sum(const PanelProducts& sums, int i, int n) { return sums[n / 4][i][n % 4]; }

  /// The two FP8 values in one half of a word, exactly, as a pair of `Element`.
  template <typename Element, typename Fp8, bool kHigh>
  WARPWAVE_DEVICE static uint32 widen(uint32 word) {
    const uint32 pair = widen_fp8_pair<Fp8, 2 * kHigh, 2 * kHigh + 1>(word);
    if constexpr (kSameType<Element, float16>) return pair;
    const auto halves = bit_cast<Vector<float16, 2>>(pair);
    return pack_pair<Element>(halves[0], halves[1]);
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

  WARPWAVE_DEVICE static void copy(ChunkWords* to, const void* from, bool is_live) {
    copy_chunk_async<false>(shared_address(to), from, is_live);
  }

  WARPWAVE_DEVICE static void commit() { commit_copies(); }

  template <int kPending>
  WARPWAVE_DEVICE static void wait() {
    wait_for_copies<kPending>();
  }
};
