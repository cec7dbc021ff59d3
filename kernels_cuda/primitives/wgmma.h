// Warpgroup matrix products, on sm_90a.
#pragma once

#include "kernels_cuda/primitives/memory.h"

/// The wgmma descriptor of a SharedTile from `offset` bytes in, taking every `kSpacing`th group of eight rows.
template <int kSpacing = 1, typename Tile>
WARPWAVE_DEVICE uint64 matrix_descriptor(Tile tile, int offset) {
  constexpr uint64 kSwizzle128 = 1ull << 62, kEightRows = uint64(kSpacing * 1024 / 16) << 32;
  return kSwizzle128 | kEightRows | uint32(tile.address / 16 + (offset / 16 + (Tile::kPanelBytes / 16 << 16)));
}

/// The descriptor of one step's operand with no swizzle: of every eight rows, the first 16 bytes and then the last.
WARPWAVE_DEVICE uint64 step_descriptor(uint32 address) {
  return uint64(256 / 16) << 32 | 128 / 16 << 16 | address / 16;
}

WARPWAVE_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
WARPWAVE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most `kPending` of this warp's committed groups are unfinished.
template <int kPending>
WARPWAVE_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving uses of registers across a product that is still running on them.
template <typename Word, int kTiles>
WARPWAVE_DEVICE void fence_registers(Word (&tiles)[kTiles][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kTiles; ++i) {
    if constexpr (kSameType<Word, float>) {
      asm volatile("" : "+f"(tiles[i / 4][i % 4])::"memory");
    } else {
      asm volatile("" : "+r"(tiles[i / 4][i % 4])::"memory");
    }
  }
}

// An asm statement takes only literal text and operands, so the forms of wgmma are built by macros.
// clang-format off
#define WARPWAVE_TILE(i) "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
#define WARPWAVE_C8 WARPWAVE_TILE(0)
#define WARPWAVE_C16 WARPWAVE_TILE(0), WARPWAVE_TILE(1)
#define WARPWAVE_C32 WARPWAVE_C16, WARPWAVE_TILE(2), WARPWAVE_TILE(3)
#define WARPWAVE_C48 WARPWAVE_C32, WARPWAVE_TILE(4), WARPWAVE_TILE(5)
#define WARPWAVE_C64 WARPWAVE_C48, WARPWAVE_TILE(6), WARPWAVE_TILE(7)
#define WARPWAVE_C80 WARPWAVE_C64, WARPWAVE_TILE(8), WARPWAVE_TILE(9)
#define WARPWAVE_C96 WARPWAVE_C80, WARPWAVE_TILE(10), WARPWAVE_TILE(11)
#define WARPWAVE_C112 WARPWAVE_C96, WARPWAVE_TILE(12), WARPWAVE_TILE(13)
#define WARPWAVE_C128 WARPWAVE_C112, WARPWAVE_TILE(14), WARPWAVE_TILE(15)
#define WARPWAVE_C144 WARPWAVE_C128, WARPWAVE_TILE(16), WARPWAVE_TILE(17)
#define WARPWAVE_C256 WARPWAVE_C144, WARPWAVE_TILE(18), WARPWAVE_TILE(19), WARPWAVE_TILE(20), WARPWAVE_TILE(21), WARPWAVE_TILE(22), \
  WARPWAVE_TILE(23), WARPWAVE_TILE(24), WARPWAVE_TILE(25), WARPWAVE_TILE(26), WARPWAVE_TILE(27), \
  WARPWAVE_TILE(28), WARPWAVE_TILE(29), WARPWAVE_TILE(30), WARPWAVE_TILE(31)
#define WARPWAVE_TEXT8 "%0, %1, %2, %3"
#define WARPWAVE_TEXT16 WARPWAVE_TEXT8 ", %4, %5, %6, %7"
#define WARPWAVE_TEXT32 WARPWAVE_TEXT16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define WARPWAVE_TEXT48 WARPWAVE_TEXT32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define WARPWAVE_TEXT64 WARPWAVE_TEXT48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define WARPWAVE_TEXT80 WARPWAVE_TEXT64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define WARPWAVE_TEXT96 WARPWAVE_TEXT80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define WARPWAVE_TEXT112 WARPWAVE_TEXT96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define WARPWAVE_TEXT128 WARPWAVE_TEXT112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define WARPWAVE_TEXT144 WARPWAVE_TEXT128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define WARPWAVE_TEXT256 WARPWAVE_TEXT144 \
  ", %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85" \
  ", %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99" \
  ", %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113" \
  ", %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define WARPWAVE_WGMMA_OF(k, type, n, operands, ...) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n k ".f32." type "." type " {" WARPWAVE_TEXT##n "}, " operands ";" \
               : WARPWAVE_C##n : __VA_ARGS__)
#define WARPWAVE_WGMMA(...) \
  if constexpr (kSameType<T, float16>) WARPWAVE_WGMMA_OF("k16", "f16", __VA_ARGS__); \
  else WARPWAVE_WGMMA_OF("k16", "bf16", __VA_ARGS__)
#define WARPWAVE_FP8_WGMMA(...) \
  if constexpr (kSameType<T, float8_e4m3fn>) WARPWAVE_WGMMA_OF("k32", "e4m3", __VA_ARGS__); \
  else WARPWAVE_WGMMA_OF("k32", "e5m2", __VA_ARGS__)
// clang-format on

/// c (64 x kColumns) = a (64 x 16, in registers) * b, added to c if kAdd. Each warp holds 16 rows of
/// a and c as mma.sync does. b's rows in shared memory are columns of c, or if kRowMajorB, steps of the sum.
/// In FP8 a step is 32 deep, and the rows of b are always columns of c.
template <typename T, int kColumns, bool kRowMajorB, bool kAdd>
WARPWAVE_DEVICE void wgmma(float (*c)[4], const uint32 (&a)[4], uint64 b) {
#define WARPWAVE_INPUTS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kAdd)), "n"(int(kRowMajorB))
  static_assert((kColumns == 64 || kColumns == 128) && !(kIsFp8<T> && kRowMajorB));
  if constexpr (kIsFp8<T> && kColumns == 64) {
    WARPWAVE_FP8_WGMMA(64, "{%32, %33, %34, %35}, %36, %37, 1, 1", WARPWAVE_INPUTS);
  } else if constexpr (kIsFp8<T>) {
    WARPWAVE_FP8_WGMMA(128, "{%64, %65, %66, %67}, %68, %69, 1, 1", WARPWAVE_INPUTS);
  } else if constexpr (kColumns == 64) {
    WARPWAVE_WGMMA(64, "{%32, %33, %34, %35}, %36, %37, 1, 1, %38", WARPWAVE_INPUTS);
  } else {
    WARPWAVE_WGMMA(128, "{%64, %65, %66, %67}, %68, %69, 1, 1, %70", WARPWAVE_INPUTS);
  }
#undef WARPWAVE_INPUTS
}

/// The same with `a` in shared memory, for any multiple of 16 columns up to 144, and 256.
template <typename T, int kColumns, bool kRowMajorB, bool kAdd>
WARPWAVE_DEVICE void wgmma(float (*c)[4], uint64 a, uint64 b) {
  static_assert((kColumns % 16 == 0 && kColumns <= 144) || kColumns == 256);
#define WARPWAVE_FORM(n, operands, transposed)                                                            \
  if constexpr (kColumns == n && kIsFp8<T>) {                                                             \
    WARPWAVE_FP8_WGMMA(n, operands, "l"(a), "l"(b), "n"(int(kAdd)));                                      \
  } else if constexpr (kColumns == n) {                                                                   \
    WARPWAVE_WGMMA(n, operands ", 0, " transposed, "l"(a), "l"(b), "n"(int(kAdd)), "n"(int(kRowMajorB))); \
  }
  WARPWAVE_FORM(16, "%8, %9, %10, 1, 1", "%11");
  WARPWAVE_FORM(32, "%16, %17, %18, 1, 1", "%19");
  WARPWAVE_FORM(48, "%24, %25, %26, 1, 1", "%27");
  WARPWAVE_FORM(64, "%32, %33, %34, 1, 1", "%35");
  WARPWAVE_FORM(80, "%40, %41, %42, 1, 1", "%43");
  WARPWAVE_FORM(96, "%48, %49, %50, 1, 1", "%51");
  WARPWAVE_FORM(112, "%56, %57, %58, 1, 1", "%59");
  WARPWAVE_FORM(128, "%64, %65, %66, 1, 1", "%67");
  WARPWAVE_FORM(144, "%72, %73, %74, 1, 1", "%75");
  WARPWAVE_FORM(256, "%128, %129, %130, 1, 1", "%131");
#undef WARPWAVE_FORM
}
