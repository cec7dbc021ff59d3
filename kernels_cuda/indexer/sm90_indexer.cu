// The indexer's scores on Hopper. A block is one warpgroup, and takes a unit alone.
//
// Keys are wgmma's A operand, and the query's heads its B. So a lane ends with a quarter of the heads for each of its
// two keys, and adds most of them up without a shuffle. FP8 is widened in registers, unless the caller allows its own
// tensor cores, whose sums have 14 bits. Stages: each warp has kStages of its own, of 16 keys and their scales.
//
// Constants: those of portable/indexer/units.h, Factor (T, or Stored), kHeads, kHeadDim, kThreads, kStages,
// kResidentBlocks; kDense, for the queries and the cache.
#include "kernels_cuda/indexer/relu.h"
#include "kernels_cuda/primitives/hopper.h"
#include "kernels_cuda/primitives/mma_unit.h"
#include "kernels_cuda/primitives/row_copies.h"
#include "kernels_cuda/primitives/wgmma.h"
#include "portable/indexer/units.h"

constexpr int kTileKeys = 64, kMostHeads = 64, kSteps = kHeadDim * sizeof(Factor) / 32;
/// A *piece* is 16 bytes of a key for each lane of a quad, which make kLaneWords of an operand.
constexpr int kLaneColumns = 16 / sizeof(Stored), kPieces = kHeadDim / (4 * kLaneColumns),
              kLaneWords = kLaneColumns * sizeof(Factor) / 4;
using QueryTile = SharedTile<kMostHeads, kHeadDim * sizeof(Factor)>;
static_assert(kThreads == 128 && kHeads <= kMostHeads);

/// The `n`th word of some elements, as `Factor`.
template <typename Element>
WARPWAVE_DEVICE uint32 operand_word(const uint32* words, int n) {
  if constexpr (kIsFp8<Factor>) {
    return words[n];
  } else {
    return pair_of<MmaUnit, Element>(words, n);
  }
}

struct Stage {
  using Keys = SharedTile<16, kHeadDim * sizeof(Stored)>;
  static constexpr int kBytes = Keys::kBytes + 16 * sizeof(float);
  Keys keys;

  WARPWAVE_DEVICE uint32 scale(int row) const { return keys.address + Keys::kBytes + 4 * row; }
};

class QueryScorer {
 public:
  WARPWAVE_DEVICE QueryScorer(const Params& p, const KeySpan& unit)
      : p_(p), unit_(unit), table_(page_entry(p.page_table, unit.request * p.page_table.row_stride)) {}

  WARPWAVE_DEVICE void run() {
#pragma unroll 1
    for (int tile = 0; tile < kStages - 1; ++tile) start_tile(tile, stage_at(tile));
    stage_query();
    fence_async_proxy();
    __syncthreads();
    int slot = 0, free_slot = kStages - 1;
#pragma unroll 1
    for (int tile = 0; tile * kTileKeys < unit_.end - unit_.first; ++tile) {
      cp_async_wait<kStages - 2>();
      __syncwarp();
      float products[kMostHeads / 8][4], scale = 1.0f;
      uint32 operands[kSteps][4];
      start_products(products, operands, stage_at(slot));
      if constexpr (kIsFp8<Stored>)
        asm volatile("ld.shared.f32 %0, [%1];" : "=f"(scale) : "r"(stage_at(slot).scale(written_row())) : "memory");
      start_tile(tile + kStages - 1, stage_at(free_slot));
      wgmma_wait<0>();
      fence_registers(products), fence_registers(operands);
      write(products, warp_key(tile), scale);
      if (kIsInOnePage && (tile + kStages) % 32 == 0) pages_ = page_of(warp_key(tile + kStages + unhoisted_lane()));
      free_slot = slot, slot = slot + 1 == kStages ? 0 : slot + 1;
    }
    // The next unit replaces the query.
    __syncthreads();
  }

 private:
  /// A warp's keys start at a multiple of 16, so they lie within one such page.
  static constexpr bool kIsInOnePage = kPageSize % 16 == 0;
  static constexpr int kRowLanes = 4 * kPieces;

  /// A lane's two keys, so placed that neighbouring quads read other halves of the banks.
  WARPWAVE_DEVICE static int lane_row(int i) { return 8 * i + lane_index() / 8 + lane_index() / 4 % 2 * 4; }
  WARPWAVE_DEVICE static int written() { return threadIdx.x % 2; }
  WARPWAVE_DEVICE static int written_row() { return lane_row(written()); }

  WARPWAVE_DEVICE int warp_key(int tile) const { return unit_.first + tile * kTileKeys + 16 * warp_; }
  WARPWAVE_DEVICE Stage stage_at(int slot) const {
    return {query_.address + QueryTile::kBytes + (warp_ * kStages + slot) * Stage::kBytes};
  }

  /// A key past the end repeats the last.
  WARPWAVE_DEVICE uint32 page_of(int key) const {
    const int64 entry = uint32(ww::min(key, unit_.end - 1)) / kPageSize * p_.page_table.stride;
    return ww::min<uint32>(table_[entry << p_.page_table.is_wide], p_.pages - 1);
  }

  /// What lies past the end reaches only scores that are not written.
  WARPWAVE_DEVICE void start_tile(int tile, Stage stage) const {
    const uint32 first = warp_key(tile), lane = lane_index();
    if (first < unit_.end) {
      const uint32 held = __shfl_sync(~0u, pages_, tile);
      const auto place_in = [&](const auto& cache, uint32 row) {
        if constexpr (kIsInOnePage)
          return cache.at(held, first % kPageSize + lane / kRowLanes) + (row - lane / kRowLanes) * cache.stride[1];
        else
          return cache.at(page_of(first + row), (first + row) % kPageSize);
      };
#pragma unroll
      for (int n = 0; n < kRowLanes / 2; ++n) {
        const uint32 row = n * (32 / kRowLanes) + lane / kRowLanes, chunk = lane % kRowLanes;
        const uint32 to = stage.keys.chunk(row, chunk % 8, 0) + chunk / 8 * Stage::Keys::kPanelBytes;
        const Stored* key = place_in(p_.keys, row);
        // Widening leaves no registers for the hint.
        if (kDense && kIsFp8<Factor> && unit_.is_only_query) {
          cp_async_chunk<true>(to, key + chunk * kLaneColumns, true);
        } else {
          copy_chunk<kDense>(to, key, p_.keys.column_stride(), chunk * kLaneColumns, kHeadDim);
        }
      }
      if (kIsFp8<Stored> && lane < 16) cp_async_word(stage.scale(lane), place_in(p_.key_scales, lane));
    }
    cp_async_commit();
  }

  /// The words of each piece are transposed, to meet the keys' own. A head past the last repeats that, with a weight of
  /// 0.
  WARPWAVE_DEVICE void stage_query() {
    constexpr int kRowChunks = kHeadDim / kChunk, kPasses = kMostHeads * kRowChunks / kThreads;
    constexpr int kWords = kChunk * sizeof(Factor) / 4;
    const uint32 own = threadIdx.x % kRowChunks, quarter = own * kChunk / kLaneColumns % 4;
    const uint32 first_chunk = own * kChunk / (4 * kLaneColumns) * kLaneWords + own * kWords % kLaneWords;
#pragma unroll(kDense ? kPasses : 1)
    for (int pass = 0; pass < kPasses; ++pass) {
      const int head = (pass * kThreads + threadIdx.x) / kRowChunks;
      const auto words = bit_cast<Words<Query, kChunk>>(load_vector<kChunk, kDense>(
          p_.q.at(unit_.token, ww::min(head, kHeads - 1)), p_.q.column_stride(), own * kChunk, kHeadDim));
#pragma unroll
      for (int n = 0; n < kWords; ++n) {
        store_word(query_.chunk(head, first_chunk % 8, n) + first_chunk / 8 * QueryTile::kPanelBytes + 4 * quarter,
                   operand_word<Query>(words.item, n));
      }
    }
#pragma unroll
    for (int i = 0; i < kMostHeads / 4; ++i) {
      const int head = i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
      weights_[i] = head < kHeads ? to_float(*p_.weights.at(unit_.token, head)) : 0.0f;
    }
  }

  WARPWAVE_DEVICE void start_products(float (&products)[kMostHeads / 8][4], uint32 (&operands)[kSteps][4],
                                      Stage stage) const {
    uint32 pieces[2][kPieces][4];
#pragma unroll
    for (int n = 0; n < 2 * kPieces; ++n)
      load_chunk(pieces[n % 2][n / 2], stage.keys.chunk(lane_row(0), threadIdx.x % 4, n / 2 * 4) + n % 2 * 8 * 128);
#pragma unroll
    for (int n = 0; n < 4 * kSteps; ++n)
      operands[n / 4][n % 4] = operand_word<Stored>(pieces[n % 2][n / 2 / kLaneWords], n / 2 % kLaneWords);
    fence_registers(operands);
    wgmma_fence();
    const uint64 query = matrix_descriptor(query_, 0);
    wgmma<Factor, kMostHeads, false, false>(products, operands[0], query);
#pragma unroll
    for (int step = 1; step < kSteps; ++step)
      wgmma<Factor, kMostHeads, false, true>(products, operands[step],
                                             query + (step / 4 * QueryTile::kPanelBytes + step % 4 * 32) / 16);
    wgmma_commit();
  }

  WARPWAVE_DEVICE void write(const float (&products)[kMostHeads / 8][4], int first, float scale) const {
    float sums[2] = {};
#pragma unroll
    for (int n = 0; n < 4 * ceil_div(kHeads, 8); ++n)
      sums[n % 4 / 2] = multiply_add(relu(products[n / 4][n % 4]), weights_[n / 4 * 2 + n % 2], sums[n % 4 / 2]);
    float sum = (written() ? sums[1] : sums[0]) + shuffle_xor(written() ? sums[0] : sums[1], 1);
    sum += shuffle_xor(sum, 2);
    const int key = first + written_row();
    if (threadIdx.x % 4 < 2 && key < unit_.end) *p_.scores.at(unit_.token, key) = sum * scale;
  }

  const Params& p_;
  const KeySpan& unit_;
  const uint32* const table_;
  const int warp_ = warp_index();
  /// The warp's page of each of 32 tiles, a lane for each.
  uint32 pages_ = kIsInOnePage ? page_of(warp_key(lane_index())) : 0;
  const QueryTile query_ = {shared_address(dynamic_shared)};
  float weights_[kMostHeads / 4];
};

WARPWAVE_KERNEL(sm90_indexer, kThreads, kResidentBlocks) {
  for_own_units(p, block_index(), p.blocks, [&](const KeySpan& unit) { QueryScorer(p, unit).run(); });
}
