// The matrix cores: D = A B + C, with A of 16 x K and B of K x 16.
//
// With n = K / 4 elements in a lane, A[i][k] is element k % n of lane 16 * (k / n) + i, B[k][j] is element k % n of
// lane 16 * (k / n) + j, and D[i][j] is register i % 4 of lane 16 * (i / 4) + j.
//
// For K = 16, that is what AMD's Matrix Instruction Calculator prints for CDNA3. For K = 32, it is what Composable
// Kernel declares (WarpGemmAttributeMfmaImplBf16Bf16F32M16N16K32), and what AITER's decode kernel is written for:
// tests/aiter runs that kernel here.
#include "machine.h"

namespace {

template <int kDepth, f32 (*kWiden)(u16)>
void multiply(Wave& wave, const Instruction& in) {
  constexpr int kPerLane = kDepth / 4;
  // The hardware ignores EXEC here, and would use the stale registers of inactive lanes.
  if (~wave.exec()) throw Fault("a matrix instruction with inactive lanes");
  f32 factors[2][kDepth][16];
  for (int side = 0; side < 2; ++side) {
    const Operand& source = in.operands[1 + side];
    if (source.kind != Operand::kVector) throw Fault("expected a vector operand");
    for (int k = 0; k < kDepth; ++k) {
      const u32* words = &wave.vector.at(source.index + k % kPerLane / 2)[16 * (k / kPerLane)];
      for (int i = 0; i < 16; ++i) factors[side][k][i] = kWiden(words[i] >> 16 * (k % 2));
    }
  }
  Lanes<f32> sums[4];
  for (int r = 0; r < 4; ++r) {
    Operand addend = in.operands[3];
    addend.index += r;
    sums[r] = wave.read<f32>(addend);
  }
  for (int k = 0; k < kDepth; ++k) {
    for (int i = 0; i < 16; ++i) {
      for (int j = 0; j < 16; ++j) sums[i % 4][16 * (i / 4) + j] += factors[0][k][i] * factors[1][k][j];
    }
  }
  for (int r = 0; r < 4; ++r) wave.vector.at(in.operands[0].index + r) = std::bit_cast<Lanes<u32>>(sums[r]);
}

}  // namespace

OPCODES {
  define("v_mfma_f32_16x16x16_f16", multiply<16, from_f16>);
  define("v_mfma_f32_16x16x16_bf16", multiply<16, from_bf16>);
  define("v_mfma_f32_16x16x32_f16", multiply<32, from_f16>);
  define("v_mfma_f32_16x16x32_bf16", multiply<32, from_bf16>);
}
