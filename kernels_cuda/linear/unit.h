// The matrix unit of portable/linear/tile.h, on mma.sync.
#pragma once

#include "kernels_cuda/primitives/mma_unit.h"
#include "portable/primitives/weights.h"

struct LinearUnit : MmaUnit {
  static constexpr uint32 kBoth = 0x10001, kSign = 0x8000 * kBoth;

  WARPWAVE_DEVICE static int token() { return lane() / 4; }

  /// `copy`, or nothing. A branch around each would take several times the instructions.
  WARPWAVE_DEVICE static void copy_if(bool condition, ChunkWords* to, const void* from, bool is_live) {
    asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %3, 0;\n@p cp.async.cg.shared.global [%0], [%1], 16, %2;\n}" ::"r"(
                     shared_address(to)),
                 "l"(from), "r"(is_live ? 16 : 0), "r"(int(condition))
                 : "memory");
  }

  WARPWAVE_DEVICE static void multiply_tokens(float (&sums)[4], const Operand& a, const ChunkWords& x) {
#pragma unroll
    for (int i = 0; i < 4; i += 2)
      mma<T>(sums, {a[0].item[i], a[1].item[i], a[0].item[i + 1], a[1].item[i + 1]}, x.item[i], x.item[i + 1]);
  }

  /// Two at a time: the codes are put into the bits of a pair of `T`, which one exact operation makes their values.
  /// Without `kScaled` the scale is left to the caller. With `kInterleaved` the order is 0, 4, 1, 5, 2, 6, 3, 7.
  template <bool kScaled = true, bool kInterleaved = false>
  WARPWAVE_DEVICE static ChunkWords decode_nibbles(uint32 word, Group group) {
    constexpr bool kIsHalf = kSameType<T, float16>;
    constexpr uint32 kOne = (kIsHalf ? 0x3c00 : 0x3f80) * kBoth;
    // The power of two whose last place is 1, and that between e2m1's exponent and T's.
    constexpr uint32 kAnchor = (kIsHalf ? 0x6400 : 0x4300) * kBoth, kRebias = (kIsHalf ? 0x7400 : 0x7e80) * kBoth;
    constexpr int kShift = kIsHalf ? 9 : 6;
    const uint32 scale = scale_pair(group.scale);
    ChunkWords weights;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32 bytes = kInterleaved ? word >> 4 * i : __byte_perm(word, word >> 4, 0x4400 + 0x1111 * i);
      const uint32 codes = bytes & 15 * kBoth;
      const uint32 spread = kIsHalf        ? codes << kShift | codes << 12
                            : kInterleaved ? spread_e2m1(word, i)
                                           : codes * 0x1040;
      const uint32 values = kFormat == kInt4
                                ? multiply_add_pairs(masked_into(bytes, 15 * kBoth, kAnchor), kOne,
                                                     (kSign | kAnchor) + group.zero_point * kBoth)
                                : multiply_add_pairs(spread & (kSign | (7 << kShift) * kBoth), kRebias, kSign);
      weights.item[i] = kScaled ? multiply_add_pairs(values, scale, kSign) : values;
    }
    return weights;
  }

  /// Codes `i` and `i + 4` of a word, with the size and the sign of each where bfloat16 has its lowest exponents and
  /// its sign, among other bits. The codes of a byte are spread together, and don't overlap.
  WARPWAVE_DEVICE static uint32 spread_e2m1(uint32 word, int i) {
    uint32 spread = i < 2 ? word << 2 : word >> 6;
    // Its lowest nine bits of each half, and the others' of this.
    asm("lop3.b32 %0, %0, %1, 0x01ff01ff, 0xe4;" : "+r"(spread) : "r"(i < 2 ? word << 8 : word));
    return i % 2 ? spread : spread << 4;
  }

  /// Odd ones are left four bits up, which spares a shift.
  WARPWAVE_DEVICE static uint32 code_pair(uint32 word, int i) {
    return word >> i / 2 * 8 & (i % 2 ? 0xf0 : 0xf) * kBoth;
  }

  /// Columns `i` and `i + 4` of a chunk of x, to go with `kInterleaved`.
  WARPWAVE_DEVICE static uint32 interleaved_pair(const uint32 (&chunk)[4], int i) {
    return __byte_perm(chunk[i / 2], chunk[2 + i / 2], i % 2 ? 0x7632 : 0x5410);
  }

  WARPWAVE_DEVICE static uint32 multiply_add_pairs(uint32 a, uint32 b, uint32 c) {
    if constexpr (kSameType<T, float16>) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    if constexpr (kSameType<T, bfloat16>) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
  }

 private:
  WARPWAVE_DEVICE static uint32 scale_pair(T scale) { return __byte_perm(scale.bits, 0, 0x1010); }

  template <typename Other>
  WARPWAVE_DEVICE static uint32 scale_pair(Other scale) {
    return pack_pair<T>(scale_value(scale), scale_value(scale));
  }

  /// (word & mask) | bits. With two constants the compiler takes two instructions.
  WARPWAVE_DEVICE static uint32 masked_into(uint32 word, uint32 mask, uint32 bits) {
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
    return word;
  }
};
