// The warps that multiply. Each warpgroup has 64 rows, and runs a softmax under its own P V and any other's wgmmas.
// With kTakesTurns, two warpgroups take turns at their exponentials. With kGuessesMax, which is for where
// the softmax is the bound, a warp starts them without looking for a new row max, unless a recent tile had one.
//
// With FP8 queries, Q K is on the FP8 tensor cores, whose sums have about 14 bits. That is enough for one head, and not
// for a row of keys. So P V stays in float16, which also keeps the small weights.
//
// Constants: those of wgmma_stages.h, kTma, kQueryInRegisters, kTakesTurns, kGuessesMax.
#pragma once

#include "kernels_cuda/attention/wgmma_stages.h"
#include "kernels_cuda/primitives/mma.h"
#include "kernels_cuda/primitives/wgmma.h"

using Keys = KeyRings::Tile;
using Values = ValueRings::Tile;
constexpr int kScoreSteps = ceil_div(kHeadDim, kStepColumns), kOutputTiles = Values::kPanels * 8;

/// What Q K multiplies: FP8 queries as they are, and any others as the operand of P V.
Operand score_operand(T);
template <typename Fp8>
Fp8 score_operand(Fp8);
using ScoreOperand = decltype(score_operand(Query{}));

/// One consumer warp's side of the pipeline.
class Consumer {
 public:
  WARPWAVE_DEVICE explicit Consumer(int warp) : warp_(warp) {}

  WARPWAVE_DEVICE void run(const Params& p) {
    if (kTakesTurns && warp_ >= 4) named_barrier_arrive(kFirstTurnBarrier, 2 * kGroupThreads);
    for (;;) {
      const Item& item = rings_.wait_for_item();
      const int tiles = __shfl_sync(~0u, item.key_tiles, 0);
      if (tiles == 0) break;
      if (kRows == kTileRows && __any_sync(~0u, item.work_of(warp_ / 4 * 4).rows() == 0)) {
        skip(p, item, tiles);
      } else {
        attend(p, item, tiles);
      }
    }
  }

 private:
  /// A warpgroup with no rows leaves the arithmetic units to the other. It meets the barriers in attend()'s order.
  WARPWAVE_DEVICE void skip(const Params& p, const Item& item, int tiles) {
    const auto pass = [](auto& ring) { ring.wait_until_full(), __syncwarp(), ring.release(); };
    item.post_merge_job(p, warp_);
    pass(rings_.query);
    pass(rings_.keys.ready);
    for (int tile = 1; tile < tiles; ++tile) {
      pass(rings_.keys.ready);
      pass(rings_.values.ready);
      float none[2] = {};
      wait_for_turn(none);
      end_turn(none);
    }
    pass(rings_.values.ready);
  }

  WARPWAVE_DEVICE void attend(const Params& p, const Item& item, int tiles) {
    take_query();
    Softmax softmax(p, item.work_of(warp_));
    if constexpr (kFp8) prepare_query(softmax);
    float scores[kKeys / 8][4], output[kOutputTiles][4] = {};
    uint32 weights[kKeys / 16][4];
    Carry<kOutputTiles>::Memory carried;
    Carry<kOutputTiles> carry(carried);
    int key = item.first_key;
    const bool has_cut_strip = __any_sync(~0u, (item.source.live.begin | item.source.live.end) % kStripKeys != 0);

    wait_for_tile(rings_.keys, !kQueryInRegisters || (has_cut_strip && (kWindow || tiles == 1)));
    start_scores(scores);
    wgmma_wait<0>();
    finish_scores(scores, tiles == 1);
    softmax.weigh(p, scores, key);
    Softmax::pack(weights, scores);
    // Under a window, the tile that is a row's first here may be a later one in another batch.
    if (kWindow) carry.fold_if_due<kKeys>(key, output, softmax.lane_sums());

    for (int tile = 1; tile < tiles; ++tile) {
      key += kKeys;
      wait_for_tile(rings_.keys, has_cut_strip && tile == tiles - 1);
      start_scores(scores);
      wait_for_tile(rings_.values, kWindow && has_cut_strip && tile == 1);
      start_output(output, weights);
      wgmma_wait<1>();
      finish_scores(scores, tile == tiles - 1);
      softmax.prepare(p, scores, key);
      const bool guesses = kGuessesMax && pause_ == 0;
      pause_ -= pause_ > 0;
      // A guess writes the weights as it goes, so it must wait for the product that reads them.
      if (guesses) wait_for_output(output, weights), rings_.values.ready.release();
      const auto begin = [&](float (&row_maxima)[2]) { wait_for_turn(row_maxima); };
      if (!guesses || !softmax.try_to_weigh(weights, scores, begin, [&](float* sums) { end_turn(sums); })) {
        // Or the compiler would keep the guess's values for this.
        if constexpr (kGuessesMax) fence_registers(scores);
        float row_maxima[2];
        Softmax::find_row_max(scores, row_maxima);
        if (!guesses) wait_for_turn(row_maxima);
        softmax.OnlineSoftmax::weigh(scores, row_maxima);
        // The branch also keeps the assembler from moving the second wait ahead of the exponentials.
        const bool must_rescale = softmax.template must_rescale<true>();
        if (!guesses) end_turn(softmax.lane_sums());
        if (must_rescale) {
          wgmma_wait<0>();
          fence_registers(output);
          softmax.rescale(output, carry, key);
        }
        wait_for_output(output, weights);
        if (!guesses) rings_.values.ready.release();
        Softmax::pack(weights, scores);
        if (must_rescale || guesses) pause_ = kPauseTiles;
      }
      carry.fold_if_due<kKeys>(key, output, softmax.lane_sums());
    }

    wait_for_tile(rings_.values, has_cut_strip);
    start_output(output, weights);
    wait_for_output(output, weights);
    rings_.values.ready.release();
    carry.add_to(key, output, softmax.lane_sums());
    write_rows(p, item.work_of(warp_), item.split_of(warp_), softmax, output);
    // The merge finds a stream's jobs by itself.
    if constexpr (kRows == kTileRows) item.post_merge_job(p, warp_);
  }

  /// The operands hold the exponentials behind the barrier.
  WARPWAVE_DEVICE void wait_for_turn(float (&row_maxima)[2]) const {
    if constexpr (kTakesTurns) {
      asm volatile("bar.sync %2, %3;"
                   : "+f"(row_maxima[0]), "+f"(row_maxima[1])
                   : "r"(kFirstTurnBarrier + (warp_ / 4 & 1)), "n"(2 * kGroupThreads)
                   : "memory");
    }
  }

  /// No sum is negative. But without its sign here, the assembler would arrive ahead of the exponentials.
  WARPWAVE_DEVICE void end_turn(const float* sums) const {
    if constexpr (kTakesTurns)
      named_barrier_arrive(kFirstTurnBarrier + 1 - warp_ / 4 + (bit_cast<uint32>(sums[0] + sums[1]) >> 31),
                           2 * kGroupThreads);
  }

  /// What cp.async wrote needs a fence before wgmma reads it. With TMA that is only a cut strip, or q.
  /// Whoever widens a tile or prepares q has fenced it.
  template <typename Cache>
  WARPWAVE_DEVICE static void wait_for_tile(const Cache& cache, bool has_plain_copies) {
    cache.ready.wait_until_full();
    if (!Cache::kIsWidened && (!kTma || has_plain_copies)) fence_async_proxy();
  }

  /// Calls `move(words, address)` for each step of this warp's queries, with the address that ldmatrix takes.
  template <typename Move>
  WARPWAVE_DEVICE void move_query(Move move) {
    const int lane = unhoisted_lane(), row = warp_ * kWarpRows + lane % 16;
#pragma unroll
    for (int step = 0; step < kScoreSteps; ++step)
      move(query_[step], rings_.query.tile().chunk(row, lane / 16, 2 * step));
  }

  WARPWAVE_DEVICE void take_query() {
    if constexpr (kQueryInRegisters || kFp8) {
      move_query([](uint32(&words)[4], uint32 address) { ldmatrix<false>(words, address); });
      __syncwarp();
    }
    if constexpr (kQueryInRegisters) rings_.query.release();
  }

  /// Beside an FP8 cache, bfloat16 queries go to float16, and the scales to the softmax.
  WARPWAVE_DEVICE void prepare_query(Softmax& softmax) {
    if constexpr (!kSameType<Query, ScoreOperand>) {
#pragma unroll
      for (int r = 0; r < 2; ++r) softmax.scale_row(r, narrow_query_row(query_, r));
    }
    const uint32 signs = softmax.settle_scales() ? (kScoresInFp8 ? 0x80808080 : 0x80008000) : 0;
#pragma unroll
    for (int i = 0; i < 4 * kScoreSteps; ++i) query_[i / 4][i % 4] ^= signs;
    if constexpr (kQueryInRegisters) {
      fence_registers(query_);
    } else {
      move_query([](uint32(&words)[4], uint32 address) { stmatrix<false>(address, words); });
      fence_async_proxy();
      named_barrier_wait(kFirstQueryBarrier + warp_ / 4, kGroupThreads);
    }
  }

  template <int kStep = 0>
  WARPWAVE_DEVICE void start_scores(float (&scores)[kKeys / 8][4]) {
    if constexpr (kStep == 0) wgmma_fence();
    const uint64 keys = matrix_descriptor(rings_.keys.ready.tile(), kStep / 4 * Keys::kPanelBytes + kStep % 4 * 32);
    if constexpr (kQueryInRegisters) {
      wgmma<ScoreOperand, kKeys, false, (kStep > 0)>(scores, query_[kStep], keys);
    } else {
      const QueryTile rows = {rings_.query.tiles + warp_ / 4 * 64 * 128};
      const uint64 query = matrix_descriptor(rows, kStep / 4 * QueryTile::kPanelBytes + kStep % 4 * 32);
      wgmma<ScoreOperand, kKeys, false, (kStep > 0)>(scores, query, keys);
    }
    if constexpr (kStep + 1 < kScoreSteps) {
      start_scores<kStep + 1>(scores);
    } else {
      wgmma_commit();
    }
  }

  WARPWAVE_DEVICE void finish_scores(float (&scores)[kKeys / 8][4], bool is_last) {
    fence_registers(scores);
    rings_.keys.ready.release();
    if (!kQueryInRegisters && is_last) {
      __syncwarp();
      rings_.query.release();
    }
  }

  WARPWAVE_DEVICE void start_output(float (&output)[kOutputTiles][4], uint32 (&weights)[kKeys / 16][4]) {
    fence_registers(output);
    fence_registers(weights);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
#pragma unroll
      for (int panel = 0; panel < Values::kPanels; panel += 2) {
        const uint64 values =
            matrix_descriptor(rings_.values.ready.tile(), panel * Values::kPanelBytes + step * 16 * 128);
        if (panel + 1 < Values::kPanels) {
          wgmma<Operand, 128, true, true>(output + 8 * panel, weights[step], values);
        } else {
          wgmma<Operand, 64, true, true>(output + 8 * panel, weights[step], values);
        }
      }
    }
    wgmma_commit();
  }

  WARPWAVE_DEVICE static void wait_for_output(float (&output)[kOutputTiles][4], uint32 (&weights)[kKeys / 16][4]) {
    wgmma_wait<0>();
    fence_registers(output);
    fence_registers(weights);
  }

  /// A wrong guess costs as much as five right ones save, and holds three other warps up.
  static constexpr int kPauseTiles = 16;

  const int warp_;
  int pause_ = 0;
  Rings rings_;
  uint32 query_[kScoreSteps][4];  // Without kQueryInRegisters, only while it is prepared.
};
