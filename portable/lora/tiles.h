// What the tiled kernels ask of a vendor's matrix unit.
//
// The unit multiplies 16 tokens by 16 rows of weights over 32 columns. A lane gives chunk `Unit::quarter()` of the
// tokens `Unit::token_row(i)` and of the weights `Unit::weight_row(i)`, for each i below kLaneRows. For its i-th
// token it gets the sums with weights 4 * quarter to 4 * quarter + 3. The order of the columns within a sum is the
// unit's own affair, so operands go from memory to the unit in whole chunks, with no shuffle.
#pragma once

#include "portable/lora/mapping.h"

constexpr int kUnitRows = 16, kUnitDepth = 32, kLaneRows = kUnitRows * kUnitDepth / kChunk / kWaveSize;

using ChunkWords = Words<T, kChunk>;
using Operand = ChunkWords[kLaneRows];
using Products = float[kLaneRows][4];

/// Rows of `kWidth` elements in shared memory. Chunks are permuted by row, so that no unit meets a bank conflict.
template <int kWidth>
struct StagedRows {
  static_assert(kWidth % (8 * kChunk) == 0);
  ChunkWords* chunks;

  WARPWAVE_DEVICE ChunkWords& at(int row, int chunk) const {
    return chunks[row * (kWidth / kChunk) + (chunk ^ ((row & 1) << 2 | (row >> 1 & 3)))];
  }
};
