// The scores of a tile of FP8 keys, as keys times queries. Only that first operand of a wgmma can come from registers,
// where the keys are widened. The queries stay in shared memory.
//
// Constants: those of block.h; kMultipliesFp8, to give FP8 queries and keys to the tensor cores as they are.
#pragma once

#include "kernels_cuda/mla/transposed_softmax.h"

static_assert(!kMultipliesFp8 || kSameType<Query, float8_e4m3fn>);
using QueryTile = SharedTile<kTileRows, (kMultipliesFp8 ? 1 : 2) * (kLatent + kRope)>;
/// With kHasScales the rotary keys are not FP8, and go to the tensor cores as they are.
constexpr int kFp8Columns = kHasScales ? kLatent : kLatent + kRope;

/// The scales of a lane's two keys. A scaled latent need not fit float16, so a power of two is taken out of each key's
/// scales, and goes into its score and its weight.
class KeyScales {
 public:
  static constexpr int kGroups = PackedRow::kScales;

  /// What is left of each group's scales, as float16, in the order in which the lanes of an A operand hold the keys.
  struct Memory {
    Vector<uint32, 2> of[kGroups][kKeys / 16][4];
  };

  WARPWAVE_DEVICE void take(CacheTile tile, int warp, Memory& memory) {
    const int lane = unhoisted_lane(), key = lane / 4;
    float left[2][kGroups];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32 scales[kGroups], largest = 0;
      load_chunk(scales, tile.row(16 * warp + key + 8 * half).scales());
#pragma unroll
      for (int group = 0; group < kGroups; ++group) largest = ww::max(largest, scales[group] & 0x7f800000);
      // Under 128 is left, and 128 times e4m3's largest value fits. The limits keep a row's sum within float32.
      exponents_[half] = clamp<int>(int(largest >> 23) - 127 - 6, -80, 110);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) left[half][group] = bit_cast<float>(scales[group]) * share(half);
    }
    uint32 own = 0;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      left_[group] = pack_pair<float16>(left[0][group], left[1][group]);
      own |= left_[group] & -uint32(lane % 4 == group);
    }
    // Keys 2t and 2t + 1 make one word, and 2t + 8 and 2t + 9 the next.
    const uint32 beside = __shfl_xor_sync(~0u, own, 4);
    memory.of[lane % 4][warp][key / 2].item[key % 2] = __byte_perm(own, beside, key % 2 ? 0x3276 : 0x5410);
  }

  /// A pair of the key's values in a group of columns, times what is left of its scale.
  WARPWAVE_DEVICE uint32 apply(uint32 pair, int half, int group) const {
    return kHasScales ? multiply_float16_pairs(pair, __byte_perm(left_[group], 0, half ? 0x3232 : 0x1010)) : pair;
  }

  WARPWAVE_DEVICE int exponent(int half) const { return kHasScales ? exponents_[half] : 0; }
  WARPWAVE_DEVICE float share(int half) const { return power_of_two(-exponent(half)); }

 private:
  uint32 left_[kGroups];
  int exponents_[2];
};

/// A scoring warp's part in the scores. All four must meet at a barrier between `take_queries` and `find_logs`, and
/// again before the next `take_queries`.
class TransposedScores {
 public:
  struct Memory {
    uint8 queries[QueryTile::kBytes];
    RowValues to_log2;  // For narrowed queries, whose rows differ in it.
  };

  WARPWAVE_DEVICE TransposedScores(const Params& p, Memory& memory, int warp)
      : memory_(memory), to_log2_(query_scale(p) * p.kv_scale[0] * kLog2E), warp_(warp) {}

  /// Four lanes take a row, each 16 columns at a time.
  WARPWAVE_DEVICE void take_queries(const Params& p, const Item& item) const {
    constexpr int kPassRows = kGroupThreads / 4, kRuns = (kLatent + kRope) / 64, kWords = 4 * sizeof(Query);
    // The registers hold one pass at a time.
    if (const int row = threadIdx.x / 2; row >= kPassRows && row < item.rows)
      prefetch_row(p.q_latent.at(item.token(row), item.head(row)), p.q_rope.at(item.token(row), item.head(row)));
    const int lane = unhoisted_lane(), quarter = lane % 4;
#pragma unroll 1
    for (int first = 8 * warp_; first < kTileRows; first += kPassRows) {
      const int row = first + lane / 4, end = row < item.rows ? kLatent : 0;
      const Query *latent = p.q_latent.at(item.token(row), item.head(row)),
                  *rope = p.q_rope.at(item.token(row), item.head(row));
      Vector<uint32, kWords> runs[kRuns];
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const Query* from = run < kLatent / 64 ? latent + 64 * run : rope;
        runs[run] = bit_cast<Words<Query, 16>>(load_vector<16, true>(from, 1, 16 * quarter, end));
      }
      if constexpr (kNarrows) {
        const auto word = [&](int i) -> uint32& { return runs[i / kWords].item[i % kWords]; };
        const int exponent = narrow_to_float16<kFp8Columns / 64 * kWords, 4>(word);
        if (quarter == 0) memory_.to_log2.of[row] = to_log2_ * power_of_two(-exponent);
      }
#pragma unroll
      for (int run = 0; run < kRuns; ++run) store_run(runs[run].item, row, run, quarter);
    }
    fence_async_proxy();
  }

  /// The base-2 logarithms of the weights, each with its key's exponent. Calls `near_end` as the last products start.
  template <typename NearEnd>
  WARPWAVE_DEVICE void find_logs(Scores& logs, CacheTile tile, KeyScales& scales, KeyScales::Memory& scales_memory,
                                 NearEnd near_end) const {
    Scores rope;
    if constexpr (kMultipliesFp8) {
      multiply_fp8(logs, tile, near_end);
    } else {
      if constexpr (kHasScales) start_rope(rope, tile), scales.take(tile, warp_, scales_memory);
      multiply_widened(logs, tile, scales, near_end);
      if constexpr (kHasScales) fence_registers(rope);
    }
#pragma unroll
    for (int pair = 0; pair < kRowPairs; ++pair) {
      const Vector<float, 2> to_log2 =
          kNarrows ? memory_.to_log2.of_pair(pair) : Vector<float, 2>{{to_log2_, to_log2_}};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float& log = logs[pair][i];
        if constexpr (kHasScales) {
          const int exponent = scales.exponent(i / 2);
          log = multiply_add(log * power_of_two(exponent), to_log2[i % 2],
                             multiply_add(rope[pair][i], to_log2_, float(exponent)));
        } else {
          // Not to be fused with what follows: the bases come from these rounded values.
          log = __fmul_rn(log, to_log2[i % 2]);
        }
      }
    }
  }

 private:
  static constexpr bool kNarrows = kSameType<Query, bfloat16>;
  // The steps whose keys are widened at once, and how many such batches may be running meanwhile. The rotary sums
  // of kHasScales leave fewer registers.
  static constexpr int kBatchSteps = kHasScales ? 2 : 4, kRunningBatches = kHasScales ? 2 : 1;

  WARPWAVE_DEVICE QueryTile queries() const { return {shared_address(memory_.queries)}; }

  template <typename Tile>
  WARPWAVE_DEVICE static uint64 step_of(Tile tile, int step) {
    return matrix_descriptor(tile, step / 4 * Tile::kPanelBytes + step % 4 * 32);
  }

  /// ldmatrix gives a lane four neighbouring columns of an FP8 key, where the operand wants two and the two that are
  /// eight on. The order of a sum's terms is free, so the queries' pairs are dealt out to match.
  WARPWAVE_DEVICE void store_run(const uint32* words, int row, int run, int quarter) const {
    if constexpr (kMultipliesFp8) {
      store_chunk(queries().chunk(row, quarter, 4 * run), {words[0], words[1], words[2], words[3]});
    } else {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        uint32 pairs[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if constexpr (kIsFp8<Query>) {
            pairs[i] = side ? widen_fp8_pair<Query, 2, 3>(words[i]) : widen_fp8_pair<Query, 0, 1>(words[i]);
          } else {
            pairs[i] = words[64 * run < kFp8Columns ? 2 * i + side : 4 * side + i];
          }
        }
        store_chunk(queries().chunk(row, 2 * quarter, 8 * run + side), pairs);
      }
    }
  }

  WARPWAVE_DEVICE void start_rope(Scores& sums, CacheTile tile) const {
    const int lane = unhoisted_lane();
    uint32 keys[kRope / 16][4];
#pragma unroll
    for (int step = 0; step < kRope / 16; ++step)
      ldmatrix<false>(keys[step], tile.row(16 * warp_ + lane % 16).rope() + lane / 16 * 16 + step * 32);
    fence_registers(keys);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kRope / 16; ++step) {
      const uint64 rows = step_of(queries(), kLatent / 16 + step);
      step ? wgmma_of_held<T, kTileRows, true>(sums, keys[step], rows)
           : wgmma_of_held<T, kTileRows, false>(sums, keys[step], rows);
    }
    wgmma_commit();
  }

  template <typename NearEnd>
  WARPWAVE_DEVICE void multiply_widened(Scores& sums, CacheTile tile, const KeyScales& scales, NearEnd near_end) const {
    constexpr int kSteps = kFp8Columns / 16;
    uint32 stored[kBatchSteps / 2][4];
    const auto fetch = [&](int first) {
#pragma unroll
      for (int i = 0; i < kBatchSteps / 2; ++i)
        ldmatrix<false>(stored[i], tile.latents(16 * warp_ + lane_index() % 16, lane_index() / 16, first + 2 * i));
    };
    fetch(0);
#pragma unroll
    for (int first = 0; first < kSteps; first += kBatchSteps) {
      uint32 keys[kBatchSteps][4];
#pragma unroll
      for (int i = 0; i < 2 * kBatchSteps; ++i) {
        const int half = i % 2, group = 16 * first / kScaleColumns;
        uint32 low, high;
        widen_fp8_word<Stored, false>(low, high, stored[i / 4][i % 4]);
        keys[i / 2][half] = scales.apply(low, half, group), keys[i / 2][2 + half] = scales.apply(high, half, group);
      }
      fence_registers(keys);
      if (first + kBatchSteps < kSteps) fetch(first + kBatchSteps);
      if (first == kSteps - 6 / kBatchSteps * kBatchSteps) near_end();
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < kBatchSteps; ++i) {
        const uint64 rows = step_of(queries(), first + i);
        first + i ? wgmma_of_held<float16, kTileRows, true>(sums, keys[i], rows)
                  : wgmma_of_held<float16, kTileRows, false>(sums, keys[i], rows);
      }
      wgmma_commit();
      first + kBatchSteps < kSteps ? wgmma_wait<kRunningBatches>() : wgmma_wait<0>();
    }
    fence_registers(sums);
  }

  /// The FP8 tensor cores keep only some 14 bits of a running sum, so it is made in parts.
  template <typename NearEnd>
  WARPWAVE_DEVICE void multiply_fp8(Scores& sums, CacheTile tile, NearEnd near_end) const {
    constexpr int kSteps = kFp8Columns / 32, kParts = 3, kPartSteps = kSteps / kParts;
    Scores parts[kParts];
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (step == kSteps - kPartSteps) near_end();
      const uint64 keys = step_of(tile, step), rows = step_of(queries(), step);
      step % kPartSteps ? wgmma<Query, kTileRows, false, true>(parts[step / kPartSteps], keys, rows)
                        : wgmma<Query, kTileRows, false, false>(parts[step / kPartSteps], keys, rows);
    }
    wgmma_commit();
    wgmma_wait<0>();
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      fence_registers(parts[part]);
#pragma unroll
      for (int i = 0; i < 4 * kRowPairs; ++i)
        sums[i / 4][i % 4] = part ? sums[i / 4][i % 4] + parts[part][i / 4][i % 4] : parts[part][i / 4][i % 4];
    }
  }

  Memory& memory_;
  const float to_log2_;
  const int warp_;
};
