// What only AITER's libraries use: buffer addressing, 32 x 32 matrix instructions and a few runtime functions.
#include <hip/hip_runtime_api.h>

#include "machine.h"

namespace {

/// `buffer_load` and `buffer_store` through a raw descriptor. A word past the descriptor's size reads as 0 and is not
/// written; any other must lie in a buffer that was passed. A load with no destination register goes to LDS.
void transfer_buffer(Wave& wave, const Instruction& in, int words, bool is_write) {
  const bool to_lds = in.text.ends_with(" lds");
  const Operand* address = &in.operands.at(!to_lds);
  const u32* descriptor = &wave.scalar[address[1].index];
  constexpr u32 kAddLaneId = 1 << 23;
  if (descriptor[1] >> 16 || descriptor[3] & kAddLaneId) throw Fault("a strided or swizzled buffer");
  const u64 base = descriptor[0] | u64(descriptor[1]) << 32;
  const auto lane_offsets = address[0].kind == Operand::kOff ? Lanes<u32>{} : wave.read<u32>(address[0]);
  const u64 shared_offset = u64(wave.uniform<u32>(address[2])) + in.offset;

  for (int lane = 0; lane < kLanes; ++lane) {
    if (!wave.is_active(lane)) continue;
    for (int word = 0; word < words; ++word) {
      const u64 lds_offset = wave.scalar[kM0] + in.offset + 4 * (lane * words + word);
      if (to_lds && lds_offset + 4 > wave.block->lds.size()) throw Fault("an access outside LDS");
      void* held = &wave.vector.at(in.operands[0].index + (to_lds ? 0 : word))[lane];
      if (to_lds) held = &wave.block->lds[lds_offset];
      const u64 offset = lane_offsets[lane] + shared_offset + 4 * word;
      if (offset + 4 <= descriptor[2]) {
        u8* memory = wave.global(base + offset, 4, is_write);
        is_write ? std::memcpy(memory, held, 4) : std::memcpy(held, memory, 4);
      } else if (!is_write) {
        std::memset(held, 0, 4);
      }
    }
  }
}

/// D = A B + C, with A of 32 x K and B of K x 32. With n = K / 2, A[i][k] and B[k][i] are element k % n of lane
/// 32 * (k / n) + i, and D[i][j] is register 4 * (i / 8) + i % 4 of lane 32 * (i / 4 % 2) + j. Composable Kernel
/// declares this layout (WarpGemmAttributeMfmaImplBf16Bf16F32M32N32K16), and its prefill is right only if it holds.
template <int kDepth, f32 (*kWiden)(u16)>
void multiply(Wave& wave, const Instruction& in) {
  constexpr int kPerLane = kDepth / 2;
  if (~wave.exec()) throw Fault("a matrix instruction with inactive lanes");
  f32 factors[2][kDepth][32];
  for (int side = 0; side < 2; ++side) {
    const Operand& source = in.operands[1 + side];
    if (source.kind != Operand::kVector) throw Fault("expected a vector operand");
    for (int k = 0; k < kDepth; ++k) {
      const u32* words = &wave.vector.at(source.index + k % kPerLane / 2)[32 * (k / kPerLane)];
      for (int i = 0; i < 32; ++i) factors[side][k][i] = kWiden(words[i] >> 16 * (k % 2));
    }
  }
  Lanes<f32> sums[16];
  for (int r = 0; r < 16; ++r) {
    Operand addend = in.operands[3];
    addend.index += r;
    sums[r] = wave.read<f32>(addend);
  }
  for (int k = 0; k < kDepth; ++k) {
    for (int i = 0; i < 32; ++i) {
      f32* row = &sums[4 * (i / 8) + i % 4][32 * (i / 4 % 2)];
      for (int j = 0; j < 32; ++j) row[j] += factors[0][k][i] * factors[1][k][j];
    }
  }
  for (int r = 0; r < 16; ++r) wave.vector.at(in.operands[0].index + r) = std::bit_cast<Lanes<u32>>(sums[r]);
}

/// A comparison that also becomes the mask of active lanes.
void keep_lanes_at_least(Wave& wave, const Instruction& in) {
  const auto bound = wave.read<u32>(in.operands[1]), values = wave.read<u32>(in.operands[2]);
  u64 mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= u64(wave.is_active(lane) && bound[lane] <= values[lane]) << lane;
  wave.set_uniform(in.operands[0], mask);
  wave.set_pair(kExec, mask);
}

}  // namespace

OPCODES {
  for (const auto& [name, words] : {std::pair<std::string, int>{"dword", 1}, {"dwordx2", 2}, {"dwordx4", 4}}) {
    for (const bool is_write : {false, true}) {
      const auto execute = [=](Wave& wave, const Instruction& in) { transfer_buffer(wave, in, words, is_write); };
      define((is_write ? "buffer_store_" : "buffer_load_") + name, execute, "offen offset lds");
    }
  }
  define("v_mfma_f32_32x32x8_f16", multiply<8, from_f16>);
  define("v_mfma_f32_32x32x8_bf16", multiply<8, from_bf16>);
  define("v_mfma_f32_32x32x16_f16", multiply<16, from_f16>);
  define("v_mfma_f32_32x32x16_bf16", multiply<16, from_bf16>);
  define("v_cmpx_le_u32", keep_lanes_at_least);
}

// Composable Kernel links these to time a kernel. The shim never asks it to, since that would synchronise.
extern "C" {
hipError_t hipEventCreate(hipEvent_t*) { return hipErrorNotSupported; }
hipError_t hipEventDestroy(hipEvent_t) { return hipErrorNotSupported; }
hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipErrorNotSupported; }
hipError_t hipEventSynchronize(hipEvent_t) { return hipErrorNotSupported; }
hipError_t hipEventElapsedTime(float*, hipEvent_t, hipEvent_t) { return hipErrorNotSupported; }
hipError_t hipStreamSynchronize(hipStream_t) { return hipErrorNotSupported; }
}
