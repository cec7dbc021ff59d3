// What a kernel needs whose rows are the columns of its wgmmas, so that it can widen their other operand in registers.
#pragma once

#include "kernels_cuda/primitives/carry.h"
#include "kernels_cuda/primitives/mma.h"
#include "kernels_cuda/primitives/wgmma.h"

/// c (64 x kColumns) = a (64 x 16, in registers) * b, added to c if kAdd. b's rows are columns of c.
template <typename T, int kColumns, bool kAdd>
WARPWAVE_DEVICE void wgmma_of_held(float (*c)[4], const uint32 (&a)[4], uint64 b) {
#define WARPWAVE_INPUTS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kAdd))
  if constexpr (kColumns == 16) {
    WARPWAVE_WGMMA(16, "{%8, %9, %10, %11}, %12, %13, 1, 1, 0", WARPWAVE_INPUTS);
  } else if constexpr (kColumns == 32) {
    WARPWAVE_WGMMA(32, "{%16, %17, %18, %19}, %20, %21, 1, 1, 0", WARPWAVE_INPUTS);
  } else {
    wgmma<T, kColumns, false, kAdd>(c, a, b);
  }
#undef WARPWAVE_INPUTS
}

/// A word of FP8 values as two pairs of float16: bytes 0 and 1, then 2 and 3, or if `kCrossed` 0 and 2, then 1 and 3.
/// Unlike two calls of `widen_fp8_pair`, it reads the upper half of the word with no shift.
template <typename Fp8, bool kCrossed>
WARPWAVE_DEVICE void widen_fp8_word(uint32& first, uint32& second, uint32 word) {
  if constexpr (kSameType<Fp8, float8_e4m3fn>) {
    asm("{\n.reg .b16 low, high;\nmov.b32 {low, high}, %2;\n"
        "cvt.rn.f16x2.e4m3x2 %0, low;\ncvt.rn.f16x2.e4m3x2 %1, high;\n}"
        : "=r"(first), "=r"(second)
        : "r"(kCrossed ? __byte_perm(word, 0, 0x3120) : word));
  } else {
    first = widen_fp8_pair<Fp8, 0, 1 + kCrossed>(word), second = widen_fp8_pair<Fp8, 2 - kCrossed, 3>(word);
  }
}

WARPWAVE_DEVICE uint32 multiply_float16_pairs(uint32 a, uint32 b) {
  uint32 product;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
  return product;
}

/// Waits at a numbered barrier, and returns whether any of its threads said so.
WARPWAVE_DEVICE bool named_barrier_any(int number, int threads, bool says) {
  uint32 any;
  asm volatile("{\n.reg .pred p, q;\nsetp.ne.u32 p, %3, 0;\nbar.red.or.pred q, %1, %2, p;\nselp.u32 %0, 1, 0, q;\n}"
               : "=r"(any)
               : "r"(number), "r"(threads), "r"(int(says))
               : "memory");
  return any;
}

/// A Carry for each of `kPairs` pairs of rows, which alternate among its 4 * `kTiles` accumulators.
template <int kTiles, int kPairs>
class Carries {
 public:
  using One = Carry<kTiles, 2, 1>;
  using Memory = typename One::Memory[kPairs];

  WARPWAVE_DEVICE explicit Carries(typename One::Memory* memory) : first_(*memory), rest_(memory + 1) {}
  WARPWAVE_DEVICE One operator[](int pair) const { return pair == 0 ? first_ : rest_[pair - 1]; }

 private:
  const One first_;
  const Carries<kTiles, kPairs - 1> rest_;
};

template <int kTiles>
class Carries<kTiles, 1> {
 public:
  using One = Carry<kTiles, 2, 1>;

  WARPWAVE_DEVICE explicit Carries(typename One::Memory* memory) : only_(*memory) {}
  WARPWAVE_DEVICE One operator[](int) const { return only_; }

 private:
  const One only_;
};
