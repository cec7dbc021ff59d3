// A tile of x W^T for 4-bit weights and the fewest tokens, on the tensor cores of any GPU from sm_80 on.
//
// A warp keeps its kSlices slices of x in registers, and streams the same slices of each unit of the block's rows
// straight from global memory, kStages units ahead. Then it moves on by a step. It adds its sums to its own part of
// shared memory, so the only barrier is the one before the end. Warps for which a short last step has no slices share
// the others' rows.
//
// Constants: those of portable/linear/tile.h, and kStages.
#pragma once

#include "kernels_cuda/linear/unit.h"
#include "portable/linear/tile.h"

static_assert(kWeightBits == 4 && kDense);

/// Where a slice lies within one group, it is cheaper to scale its sums than its weights.
constexpr bool kScalesSums = kGroupColumns % kSliceDepth == 0;

/// A chunk that no one reads again, or zeros.
WARPWAVE_DEVICE static ChunkWords load_once(const void* from, bool is_live) {
  ChunkWords chunk = {};
  asm volatile(
      "{\n.reg .pred p;\nsetp.ne.u32 p, %5, 0;\n@p ld.global.L1::no_allocate.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4];\n}"
      : "+r"(chunk.item[0]), "+r"(chunk.item[1]), "+r"(chunk.item[2]), "+r"(chunk.item[3])
      : "l"(from), "r"(int(is_live)));
  return chunk;
}

/// Puts a chunk of x in the order in which 4-bit weights decode with the fewest instructions.
WARPWAVE_DEVICE ChunkWords interleaved(ChunkWords chunk) {
  ChunkWords pairs;
#pragma unroll
  for (int i = 0; i < 4; ++i) pairs.item[i] = LinearUnit::interleaved_pair(chunk.item, i);
  return pairs;
}

/// A warp's share of a step: its first column, and every `stride`th row from `first_row` on.
struct Share {
  uint32 column, first_row, stride;
};

/// Of the last step of several. The first step must give each warp's every sum a value.
WARPWAVE_DEVICE Share last_share(const Matmul& p, const Tile& tile) {
  constexpr uint32 kWaveDepth = kSlices * kSliceDepth, kStride = kRowWaves * kUnitRows;
  const uint32 begin = (tile.first_step + tile.steps - 1) * kStepDepth;
  const uint32 needed = ceil_div(p.in_width - begin, kWaveDepth);
  // Each halving of the warps that cover the step doubles the teams of them.
  uint32 team = 0, teams = 1, own = depth_wave();
#pragma unroll
  for (uint32 half = kDepthWaves / 2; half > 0 && kDepthWaves % (2 * half) == 0; half /= 2) {
    if (needed <= half) team = 2 * team + own / half, own %= half, teams *= 2;
  }
  return {begin + lane_depth<LinearUnit>() - (depth_wave() - own) * kWaveDepth,
          (team * kRowWaves + row_wave()) * kUnitRows, teams * kStride};
}

/// A warp's way through its work: down the rows, and then a step further.
struct Cursor : Share {
  uint32 step = 0;

  WARPWAVE_DEVICE explicit Cursor(const Tile& tile)
      : Share{in_register(tile.first_step * kStepDepth + lane_depth<LinearUnit>()), row_wave() * kUnitRows,
              kRowWaves * kUnitRows} {}

  WARPWAVE_DEVICE bool starts_step() const { return first_row < stride; }

  WARPWAVE_DEVICE void advance(const Matmul& p, const Tile& tile) {
    const uint32 rows = tile.columns * kRowsPerColumn;
    if ((first_row += stride) < rows) return;
    first_row = row_wave() * kUnitRows, column += kStepDepth;
    if (++step + 1 != tile.steps) return;
    static_cast<Share&>(*this) = last_share(p, tile);
    step += first_row >= rows;
  }
};

class Stream {
  using Unit = LinearUnit;

 public:
  struct Item {
    ChunkWords stored[kSlices][kLaneRows];
    Group groups[kSlices][kGroups][kLaneRows];
  };

  WARPWAVE_DEVICE Stream(const Matmul& p, const Tile& tile) : p_(p), tile_(tile), loaded_(tile), used_(tile) {}

  WARPWAVE_DEVICE bool is_done() const { return used_.step >= tile_.steps; }

  WARPWAVE_DEVICE void load(Item& item) {
    constexpr int kElements = sizeof(ChunkWords) / sizeof(Stored);
    const uint32 column = loaded_.column;
    const int columns_left = loaded_.step < tile_.steps ? p_.in_width - column : 0;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const uint32 row = tile_.row(p_, loaded_.first_row + Unit::a_row(i));
      const Stored* from = p_.weight.at(tile_.matrix, row) + column / kPacking;
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        item.stored[slice][i] = load_once(from + slice * 4 * kElements, slice * kSliceDepth < columns_left);
#pragma unroll
        for (int group = 0; group < kGroups; ++group)
          item.groups[slice][group][i] = tile_.group(p_, row, column + slice * kSliceDepth + group * kGroupColumns);
      }
    }
    loaded_.advance(p_, tile_);
  }

  WARPWAVE_DEVICE void use(const Item& item, TileSums& all_sums) {
    if (used_.starts_step()) load_x();
    float sums[kTokenUnits][4] = {};
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      float unscaled[kTokenUnits][4] = {};
#pragma unroll
      for (int part = 0; part < kWidening; ++part) {
        Operand weights;
#pragma unroll
        for (int i = 0; i < kLaneRows; ++i) {
          const Group group = item.groups[slice][part * kGroups / kWidening][i];
          weights[i] = Unit::decode_nibbles<!kScalesSums, true>(item.stored[slice][i].item[part], group);
        }
#pragma unroll
        for (int t = 0; t < kTokenUnits; ++t)
          Unit::multiply_tokens(kScalesSums ? unscaled[t] : sums[t], weights, x_[t][slice][part]);
      }
#pragma unroll
      for (int i = 0; i < (kScalesSums ? 4 * kTokenUnits : 0); ++i) {
        const float scale = scale_value(item.groups[slice][0][i % 4 / kLaneTokens].scale);
        sums[i / 4][i % 4] = multiply_add(unscaled[i / 4][i % 4], scale, sums[i / 4][i % 4]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * kTokenUnits; ++i) {
      const int token = i / 4 * kUnitTokens + Unit::quarter() * kLaneTokens + i % kLaneTokens;
      float& total = all_sums[depth_wave()][token][used_.first_row + Unit::a_row(i % 4 / kLaneTokens)];
      total = sums[i / 4][i % 4] + (used_.step ? total : 0.0f);
    }
    used_.advance(p_, tile_);
  }

 private:
  WARPWAVE_DEVICE void load_x() {
    const uint32 column = used_.column;
#pragma unroll
    for (int t = 0; t < kTokenUnits; ++t) {
      const int own = t * kUnitTokens + Unit::token(), token = tile_.first_token + own;
      const int columns_left = own < tile_.tokens ? p_.in_width - column : 0;
#pragma unroll
      for (int i = 0; i < kSlices * kWidening; ++i) {
        const int offset = i / kWidening * kSliceDepth + i % kWidening * kChunk;
        const Chunk x = load_vector<kChunk, true>(p_.x.at(token) + column, 1, offset, columns_left);
        x_[t][i / kWidening][i % kWidening] = interleaved(bit_cast<ChunkWords>(x));
      }
    }
  }

  const Matmul& p_;
  const Tile& tile_;
  Cursor loaded_, used_;
  ChunkWords x_[kTokenUnits][kSlices][kWidening];
};

/// Leaves the warps' sums for `Tile::finish`.
WARPWAVE_DEVICE TileSums& multiply(Stream& stream) {
  auto& sums = *reinterpret_cast<TileSums*>(dynamic_shared);
  Stream::Item items[kStages];
#pragma unroll
  for (auto& item : items) stream.load(item);
  while (!stream.is_done()) {
#pragma unroll
    for (auto& item : items) {
      if (stream.is_done()) break;
      stream.use(item, sums);
      stream.load(item);
    }
  }
  return sums;
}
