// One step of weights in shared memory, as the checkpoint has them: how it is filled, and how a lane decodes its part
// to wgmma's A operand.
//
// A step is 128 bytes of each row, or 256 of 16-bit weights. A *unit* is 128 columns, which is two *panels* of x. Each
// warp has kSets sets of 16 rows, and of a set each quad of lanes has two that make neighbouring results, or one gated.
//
// Constants: those of portable/linear/matmul.h and portable/primitives/weights.h, kGroupRows, kGroupColumns,
// kZeroPoints, kTileRows, kWarpgroups (of consumers).
#pragma once

#include "kernels_cuda/linear/tiny_codes.h"
#include "kernels_cuda/primitives/hopper.h"
#include "kernels_cuda/primitives/wgmma.h"
#include "portable/linear/matmul.h"

constexpr int kSets = kTileRows / 64 / kWarpgroups, kTileColumns = kTileRows / kRowsPerColumn;
constexpr int kPanelDepth = 64, kDepthAtOnce = 2 * kPanelDepth, kStepDepth = kWeightBits == 4 ? 256 : 128;
constexpr int kQuadColumns = 2 / kRowsPerColumn;

/// A stage's rows are one run of the matrix, or one of the gate's half and one of the other.
constexpr int kRuns = kGated && !kInterleaved ? 2 : 1, kRunRows = kTileRows / kRuns;

/// Which of the tile's pairs of rows a quad takes. Neighbouring quads read other halves of the banks.
WARPWAVE_DEVICE uint32 pair_of_quad(uint32 quad, int set) {
  const uint32 own = quad % 8, spread = kRuns == 2 ? own / 2 + own % 2 * 4 : own / 4 * 4 + own % 2 * 2 + own / 2 % 2;
  return (quad / 8 * kSets + set) * 8 + spread;
}

WARPWAVE_DEVICE uint32 stage_row(uint32 pair, int i) { return kRuns == 2 ? i * kRunRows + pair : 2 * pair + i; }

/// What a block multiplies at one go.
struct Part {
  int matrix, first_token, tokens, first_column, first_step, depth;
  bool is_read_once;

  WARPWAVE_DEVICE uint32 first_row(const Matmul& p, int run) const {
    return kRuns == 2 ? run * p.out_width + first_column : first_column * kRowsPerColumn;
  }

  /// The row of groups for one of a stage. Rows past the end repeat the last.
  WARPWAVE_DEVICE uint32 group_row(const Matmul& p, uint32 row) const {
    return ww::min<uint32>(first_row(p, row / kRunRows) + row % kRunRows, p.out_width * kRowsPerColumn - 1) /
           kGroupRows;
  }
};

/// Into a whole register. The compiler would carry narrower ones round a loop by packing and unpacking them.
template <int kBytes>
WARPWAVE_DEVICE uint32 load_bits(uint32 from) {
  uint32 bits;
  if constexpr (kBytes == 1) asm volatile("ld.shared.u8 %0, [%1];" : "=r"(bits) : "r"(from) : "memory");
  if constexpr (kBytes == 2) asm volatile("ld.shared.u16 %0, [%1];" : "=r"(bits) : "r"(from) : "memory");
  if constexpr (kBytes == 4) asm volatile("ld.shared.u32 %0, [%1];" : "=r"(bits) : "r"(from) : "memory");
  return bits;
}

/// A row's scales or zero points of one step take up to 16 bytes, and start anywhere: gpt-oss has 90 to a row. So a
/// stage has a *window* for each row, the two aligned chunks that hold them. Rows that always share a block share one.
struct Windows {
  static constexpr int kRows = kGroupRows > 1 && kRuns == 1 ? 32 : 1, kCount = kTileRows / kRows;
  static constexpr int kBytes = ceil_div(kCount * 32, 1024) * 1024;

  /// By a warp. Groups past the row's last arrive as zeros. Rows past the end reach only results that are dropped.
  template <typename Element>
  WARPWAVE_DEVICE static void fill(uint32 to, const View<Element, 3>& view, const Matmul& p, const Part& part,
                                   uint32 step) {
    const uint32 own = lane_index() % 2 * 16, first = step * kStepDepth / kGroupColumns;
    const uint32 last = (ww::min<uint32>((step + 1) * kStepDepth, p.in_width) - 1) / kGroupColumns;
    const Element* of_step = view.at(part.matrix) + first;
    const auto copy = [&](uint32 window, uint64 from, int bytes) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to + window * 32 + own), "l"(from), "r"(bytes)
                   : "memory");
    };
    // A row's chunks lie as those of the row 16 before do. That matters, as one warp is slow at arithmetic.
    constexpr int kAlike = kGroupRows == 1 ? kRunRows / 16 : 1;
#pragma unroll 2
    for (uint32 window = lane_index() / 2; window < kCount; window += 16 * kAlike) {
      const uint32 row = part.group_row(p, window * kRows), stride = view.stride[1];
      const uint64 begin = reinterpret_cast<uint64>(of_step + row * stride);
      const int bytes = clamp<int>(uint32(begin) % 16 + (last + 1 - first) * sizeof(Element) - own, 0, 16);
      const int rows_left = p.out_width * kRowsPerColumn - row;
      uint64 from = begin / 16 * 16 + (bytes ? own : 0);
#pragma unroll
      for (int i = 0; i < kAlike; ++i, from += uint64(stride) * 16 * sizeof(Element))
        if (i == 0 || 16 * i < rows_left) copy(window + 16 * i, from, bytes);
    }
  }
};

struct WeightStage {
  using Rows = SharedTile<kTileRows, kStepDepth * kWeightBits / 8>;
  static constexpr int kBytes = Rows::kBytes + (kHasGroups + kZeroPoints) * Windows::kBytes;
  uint32 address;

  WARPWAVE_DEVICE uint32 scales() const { return address + Rows::kBytes; }
  WARPWAVE_DEVICE uint32 zero_points() const { return scales() + Windows::kBytes; }

  /// By one thread. The map's dimensions are a row, the rows and the matrices.
  WARPWAVE_DEVICE void load_weights(const TensorMap& map, const Matmul& p, const Part& part, int step,
                                    MBarrier landed) const {
    // Where steps end in mid-line, as gpt-oss's do, the next one needs that line again.
    const uint64 policy = cache_policy(part.is_read_once && uint32(p.weight.stride[1] * sizeof(Stored)) % 128 == 0);
    landed.expect_bytes(Rows::kBytes);
#pragma unroll
    for (int i = 0; i < Rows::kPanels * kRuns; ++i) {
      tma_load(address + i * kRunRows * 128, map, landed,
               (step * Rows::kPanels + i / kRuns) * int(128 / sizeof(Stored)), part.first_row(p, i % kRuns),
               part.matrix, 0, policy);
    }
  }

  /// By a warp.
  WARPWAVE_DEVICE void load_groups(const Matmul& p, const Part& part, int step) const {
    if constexpr (kHasGroups) Windows::fill(scales(), p.group_scales, p, part, step);
    if constexpr (kZeroPoints) Windows::fill(zero_points(), p.zero_points, p, part, step);
  }
};

/// A lane's way into its quad's windows.
template <typename Element>
class WindowReader {
  /// Then a lane's groups have the same place in every step.
  static constexpr bool kDivides = kDepthAtOnce % kGroupColumns == 0;

 public:
  WARPWAVE_DEVICE WindowReader(const View<Element, 3>& view, const Matmul& p, const Part& part, uint32 quad) {
#pragma unroll
    for (int n = 0; n < 2 * kSets; ++n) {
      const uint32 row = stage_row(pair_of_quad(quad, n / 2), n % 2);
      const uint32 skew = reinterpret_cast<uint64>(view.at(part.matrix, part.group_row(p, row))) % 16;
      const uint32 window =
          row / Windows::kRows * 32 + (kDivides ? lane_column() / kGroupColumns * sizeof(Element) : 0);
      firsts_[n] = in_register(window << 16 | skew);
    }
  }

  /// Of the `n`th of the quad's rows, for the weights so many columns after the lane's first of a step.
  WARPWAVE_DEVICE uint32 at(uint32 windows, int n, uint32 step, uint32 columns) const {
    const uint32 first = step * kStepDepth / kGroupColumns, skew = (firsts_[n] + first * uint32(sizeof(Element))) % 16;
    const uint32 group = (columns + (kDivides ? 0 : step * kStepDepth % kGroupColumns + lane_column())) / kGroupColumns;
    return load_bits<sizeof(Element)>(windows + (firsts_[n] >> 16) + skew + group * uint32(sizeof(Element)));
  }

 private:
  WARPWAVE_DEVICE static uint32 lane_column() { return LinearUnit::quarter() * (128 / kWeightBits); }

  /// A row's window, and below that how far into a chunk its first group lies.
  uint32 firsts_[2 * kSets];
};

/// The operands of a set's four products with one panel.
using PanelOperands = uint32[4][4];

/// Of quantised weights, a lane takes whole chunks, and so needs x in the order of token_stage.h.
class WeightReader {
  using Unit = LinearUnit;
  /// A lane's chunks of a row in a unit, and the groups that they lie in.
  static constexpr int kChunks = kWeightBits / 4 % 4, kGroups = kGroupColumns < (kChunks == 1 ? 32 : 128) ? 2 : 1;
  static constexpr int kSetBytes = 16 / kRuns * 128;

 public:
  WARPWAVE_DEVICE WeightReader(const Matmul& p, const Part& part, uint32 quad)
      : scales_(p.group_scales, p, part, quad), zero_points_(p.zero_points, p, part, quad) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      // ldmatrix takes the address of each row from another lane.
      const uint32 lane = lane_index(), pair = pair_of_quad(kChunks ? quad : quad / 8 * 8 + lane % 8, 0);
      const uint32 row = stage_row(pair, kChunks ? i : lane / 8 % 2);
      places_[i] = in_register(WeightStage::Rows{0}.chunk(row, kChunks ? lane % 4 : lane / 16, 0));
    }
  }

  /// Reads one of a step's units into registers.
  WARPWAVE_DEVICE void load(WeightStage stage, uint32 step, int unit) {
    stage_ = stage.address;
#pragma unroll
    for (int n = 0; n < 2 * kSets; ++n) {
#pragma unroll
      for (int j = 0; j < (kHasGroups ? kGroups : 0); ++j) {
        const uint32 columns = unit * kDepthAtOnce + j * (kChunks == 1 ? 16 : kPanelDepth);
        groups_[n][j] = {scales_.at(stage.scales(), n, step, columns),
                         kZeroPoints ? zero_points_.at(stage.zero_points(), n, step, columns) : 8u};
      }
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk)
        load_chunk(stored_[n][chunk], stage_ + (places_[n % 2] ^ 64 * (unit + chunk)) + n / 2 * kSetBytes);
    }
#pragma unroll
    for (int set = 0; set < (kHasTinyCodes ? kSets : 0); ++set)
      tiny_[set] = TinyCodes(groups_[2 * set][0].scale, groups_[2 * set + 1][0].scale);
  }

  /// No product may still be running on `operands`.
  WARPWAVE_DEVICE void decode(PanelOperands& operands, int set, int panel) {
    if constexpr (kWeightBits == 16) {
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const uint32 fixed = set * kSetBytes + panel * WeightStage::Rows::kPanelBytes;
        ldmatrix<false>(operands[k], stage_ + (places_[0] ^ 32 * k) + fixed);
      }
    } else {
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const int i = n % 2, half = n / 2;
        // Or the compiler could start ahead of the wait for the product that uses the operands.
        if (half == 0) fence_registers(stored_[2 * set + i]);
        const ChunkWords pairs = decode_eight(set, i, panel, half);
#pragma unroll
        for (int j = 0; j < 4; ++j) operands[2 * half + j / 2][j % 2 * 2 + i] = pairs.item[j];
      }
      if constexpr (kHasTinyCodes) tiny_[set].finish(operands);
    }
    fence_registers(operands);
  }

 private:
  struct GroupBits {
    uint32 scale, zero_point;
  };

  WARPWAVE_DEVICE ChunkWords decode_eight(int set, int i, int panel, int half) const {
    const auto& stored = stored_[2 * set + i];
    const GroupBits bits = groups_[2 * set + i][panel * kGroups / 2];
    const Group group = {bit_cast<Vector<Scale, 4 / sizeof(Scale)>>(bits.scale).item[0], bits.zero_point};
    if constexpr (kWeightBits == 8) {
      return decode_chunk<Unit>({stored[panel][2 * half], stored[panel][2 * half + 1]}, 0, group);
    } else if constexpr (kHasTinyCodes) {
      return tiny_[set].decode(stored[0][2 * panel + half], i);
    } else {
      return Unit::decode_nibbles<true, true>(stored[0][2 * panel + half], group);
    }
  }

  WindowReader<Scale> scales_;
  WindowReader<uint8> zero_points_;
  uint32 stage_, places_[2], stored_[2 * kSets][kChunks + !kChunks][4];
  GroupBits groups_[2 * kSets][kGroups] = {};
  TinyCodes tiny_[kSets];
};
