// MLA from an FP8 cache on Hopper's wgmma, for tiles of 16, 32 or 64 rows. block.h has the roles, stages and barriers.
//
// A 16-bit cache already keeps shared memory almost as busy as the tensor cores, so there is no time to widen FP8
// there. Both products are transposed instead. The cache is then their first operand, which is widened in registers,
// and they are only as wide as the rows are many. A tile's weights, in float16, are written to its last panel. Each
// output warp has 64 columns.
//
// Constants: those of transposed_scores.h.
#define WARPWAVE_TAKES_TENSOR_MAPS
#include "kernels_cuda/mla/transposed_scores.h"

static_assert(kFp8 && !kWidens && kKeys == 64 && (!kHasScales || kSameType<Stored, float8_e4m3fn>));
using WeightTile = SharedTile<kTileRows, 2 * kKeys>;
/// Hands the weights over only near the end of the next tile's scores, where that has landed, for the reason that
/// sm90_mla_wide.cu gives. Scales slow the scores so much that the tensor cores have time for both.
constexpr bool kHoldsWeights = !kHasScales;

/// What goes to the output warps with a tile's weights.
struct Handover {
  // What a row's output is multiplied by before the tile's product, and after that of an item's last.
  RowValues corrections, factors;
  KeyScales::Memory scales;
  int has_corrections;
};

struct Shared {
  uint8 stages[kStages][CacheTile::kBytes];
  TransposedScores::Memory scores;
  TransposedSoftmax::Memory softmax;
  Handover handovers[kStages];
  Control control;
};
static_assert(sizeof(Shared) <= 227 * 1024);

WARPWAVE_DEVICE Shared& shared() { return *reinterpret_cast<Shared*>(dynamic_shared); }
WARPWAVE_DEVICE CacheRing new_ring() { return {shared().stages, shared().control.barriers}; }
WARPWAVE_DEVICE WeightTile weights_of(CacheTile tile) { return {tile.address + CacheTile::kWeightsOffset}; }

class Scorer {
 public:
  static constexpr int kRegisters = kHasScales ? 152 : 136;

  WARPWAVE_DEVICE explicit Scorer(int warp) : warp_(warp) {}

  WARPWAVE_DEVICE void run(const Params& p, const Item* items, int count) {
    for (int i = 0; i < count; ++i) score(p, items[i]);
  }

 private:
  WARPWAVE_DEVICE void score(const Params& p, const Item& item) {
    const TransposedScores scores(p, shared().scores, warp_);
    scores.take_queries(p, item);
    TransposedSoftmax::SumCarries::Memory carried;
    TransposedSoftmax softmax(shared().softmax, carried, warp_);
    named_barrier_wait(kScoreBarrier, kGroupThreads);
    const int visible_to_all = item.end_of_visible(p, 0);
    for (int key = __shfl_sync(~0u, item.first_key, 0);; key += kKeys) {
      Handover& handover = shared().handovers[ring_.slot];
      ring_.wait_until_full();
      if (!kCopiesInBulk) fence_async_proxy();
      Scores weights;
      KeyScales scales;
      scores.find_logs(weights, ring_.tile(), scales, handover.scales, [&] { weighed_.arrive_if(arrival_pending_); });
      if (key + kKeys > visible_to_all) hide_unseen(p, item, weights, key);
      // After this, the other scoring warps are done with the keys too.
      const bool has_corrections = softmax.fit_bases(weights, key, handover.corrections);
      if (threadIdx.x == 0) handover.has_corrections = has_corrections;
      softmax.weigh(weights, {scales.share(0), scales.share(1)});
      write_weights(weights);
      const bool is_last = __any_sync(~0u, is_last_tile(item, key));
      if (is_last) {
        clear_dead_keys(ring_.tile(), item.end_key - key);
        softmax.total(key, [&](int row, float factor, float lse) {
          if constexpr (kHasSinks) factor *= item.add_sink(p, row, lse);
          handover.factors.of[row] = factor * p.kv_scale[0];
          if (row < item.rows) item.write_lse(p, row, lse);
        });
      }
      fence_async_proxy();
      weighed_ = ring_.empty();
      ring_.advance();
      arrival_pending_ = kHoldsWeights && !is_last && __all_sync(~0u, ring_.full().has_ended(ring_.parity));
      weighed_.arrive_if(!arrival_pending_);
      if (is_last) break;
      softmax.fold_if_due(key);
    }
  }

  WARPWAVE_DEVICE void hide_unseen(const Params& p, const Item& item, Scores& logs, int key) const {
    const int lane = unhoisted_lane(), upper_key = key + 16 * warp_ + lane / 4;
#pragma unroll
    for (int i = 0; i < 4 * kRowPairs; ++i) {
      const int row = i / 4 * 8 + lane % 4 * 2 + i % 2;
      if (upper_key + i % 4 / 2 * 8 >= item.end_of_visible(p, row)) logs[i / 4][i % 4] = -infinity();
    }
  }

  WARPWAVE_DEVICE void write_weights(const Scores& weights) const {
    uint32 words[kRowPairs / 2][4];
    OnlineSoftmax<float16, 2>::pack(words, weights);
    const int row = lane_index() / 16 * 8 + lane_index() % 8, chunk = 2 * warp_ + lane_index() / 8 % 2;
#pragma unroll
    for (int i = 0; i < kRowPairs / 2; ++i)
      stmatrix<true>(weights_of(ring_.tile()).chunk(row, chunk, 0) + i * 16 * 128, words[i]);
  }

  const int warp_;
  CacheRing ring_ = new_ring();
  MBarrier weighed_ = {};
  bool arrival_pending_ = false;
};

class Accumulator {
 public:
  static constexpr int kRegisters = kHasScales ? 176 : 184;

  WARPWAVE_DEVICE explicit Accumulator(int warp) : warp_(warp) {}

  WARPWAVE_DEVICE void run(const Params& p, const Item* items, int count) {
    Copier copier(p, items, count, warp_);
    copier.fill(p, ring_);
    for (int i = 0; i < count; ++i) {
      const Item& item = items[i];
      Output output = {};
      OutputCarries::Memory carried;
      const OutputCarries carries(carried);
      for (int key = item.first_key;; key += kKeys) {
        Handover& handover = shared().handovers[ring_.slot];
        ring_.empty().wait(ring_.parity);
        if (__any_sync(~0u, handover.has_corrections)) rescale(output, carries, key, handover.corrections);
        multiply(output, handover.scales);
        const bool is_last = __any_sync(~0u, is_last_tile(item, key));
        if (is_last) {
          for_each_pair(output, [&](int pair, auto sums) { carries[pair].add_to(key, sums, nullptr); });
          write(p, item, output, handover.factors);
        }
        named_barrier_wait(kOutputBarrier, 32 * kOutputWarps);
        copier.refill(p, ring_);
        ring_.advance();
        if (is_last) break;
        for_each_pair(output, [&](int pair, auto sums) { carries[pair].fold_if_due<kKeys>(key, sums, nullptr); });
      }
    }
  }

 private:
  static constexpr int kColumns = kLatent / kOutputWarps, kChunks = kColumns / 16;
  /// Of each chunk's 16 columns, lane 4g + t has 2g and 2g + 1 where scores have their two keys.
  using Output = Scores[kChunks];
  using OutputCarries = Carries<kChunks, kRowPairs>;

  /// Calls `visit(pair, sums)`, with the sums in the form that a carry takes.
  template <typename Visit>
  WARPWAVE_DEVICE static void for_each_pair(Output& output, Visit visit) {
#pragma unroll
    for (int pair = 0; pair < kRowPairs; ++pair) {
      float sums[kChunks][4];
#pragma unroll
      for (int i = 0; i < 4 * kChunks; ++i) sums[i / 4][i % 4] = output[i / 4][pair][i % 4];
      visit(pair, sums);
#pragma unroll
      for (int i = 0; i < 4 * kChunks; ++i) output[i / 4][pair][i % 4] = sums[i / 4][i % 4];
    }
  }

  WARPWAVE_DEVICE static void rescale(Output& output, const OutputCarries& carries, int key, RowValues& corrections) {
    for_each_pair(output, [&](int pair, auto sums) {
      const Vector<float, 2> by = corrections.of_pair(pair);
      carries[pair].rescale(key, by[0], by[1]);
#pragma unroll
      for (int i = 0; i < 4 * kChunks; ++i) sums[i / 4][i % 4] *= by[i % 2];
    });
  }

  /// A batch is 16 keys of two chunks. It is widened while the one before runs, and the one after is fetched.
  WARPWAVE_DEVICE void multiply(Output& output, const KeyScales::Memory& scales) const {
    constexpr int kStepBatches = kChunks / 2, kBatches = kKeys / 16 * kStepBatches;
    const int lane = unhoisted_lane();
    uint32 stored[4];
    Vector<uint32, 2> left;
    const auto fetch = [&](int batch) {
      const int step = batch / kStepBatches, chunk = batch % kStepBatches * 2;
      ldmatrix<true>(
          stored, ring_.tile().latents(lane % 16, warp_ * kChunks + lane / 16, chunk) + step * CacheTile::kStepBytes);
      if (kHasScales && chunk == 0) left = scales.of[warp_ * kColumns / kScaleColumns][step][lane % 4];
    };
    fetch(0);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) fence_registers(output[chunk]);
#pragma unroll
    for (int batch = 0; batch < kBatches; ++batch) {
      // A transposing ldmatrix moves FP8 in pairs, so a word has two columns of two keys.
      uint32 values[2][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        uint32 &even = values[i / 2][i % 2 * 2], &odd = values[i / 2][i % 2 * 2 + 1];
        widen_fp8_word<Stored, true>(even, odd, stored[i]);
        if constexpr (kHasScales)
          even = multiply_float16_pairs(even, left.item[i % 2]), odd = multiply_float16_pairs(odd, left.item[i % 2]);
      }
      fence_registers(values);
      if (batch + 1 < kBatches) fetch(batch + 1);
      wgmma_fence();
      const uint64 weights = matrix_descriptor(weights_of(ring_.tile()), batch / kStepBatches * 32);
#pragma unroll
      for (int i = 0; i < 2; ++i)
        wgmma_of_held<float16, kTileRows, true>(output[batch % kStepBatches * 2 + i], values[i], weights);
      wgmma_commit();
      batch + 1 < kBatches ? wgmma_wait<1>() : wgmma_wait<0>();
    }
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) fence_registers(output[chunk]);
  }

  /// Eight lanes fill a sector of a row.
  WARPWAVE_DEVICE void write(const Params& p, const Item& item, const Output& output, const RowValues& factors) const {
    const int lane = unhoisted_lane(), column = warp_ * kColumns + lane / 4 * 2;
    const auto write_rows = [&](auto row_start, auto element) {
#pragma unroll
      for (int i = 0; i < 2 * kRowPairs; ++i) {
        const int row = i / 2 * 8 + lane % 4 * 2 + i % 2;
        if (row >= item.rows) continue;
        auto* to = row_start(row) + column;
        const float factor = factors.of[row];
#pragma unroll
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          const auto value = [&](int j) { return output[chunk][i / 2][2 * j + i % 2] * factor; };
          store_vector<true>(to + 16 * chunk, 1, 0, 2, make_vector<decltype(element), 2>(value));
        }
      }
    };
    if (item.slot >= 0) {
      write_rows([&](int row) { return item.partial_output(p, row); }, 0.0f);
    } else {
      write_rows([&](int row) { return p.out.at(item.token(row), item.head(row)); }, T{});
    }
  }

  const int warp_;
  CacheRing ring_ = new_ring();
};

WARPWAVE_KERNEL(sm90_mla_fp8, kBlockThreads, 1) { run_block<Scorer, Accumulator>(p, shared().control, new_ring()); }
