// What sm_90a adds: mbarriers, TMA, register reallocation and warpgroup matrix products.
#pragma once

#include "kernels_cuda/primitives/memory.h"

/// An mbarrier in shared memory. A phase ends when its arrivals and expected bytes are all in.
struct Barrier {
  uint32 address;

  WARPWAVE_DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  WARPWAVE_DEVICE void arrive() const { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address) : "memory"); }

  /// Arrives once this thread's cp.async copies have landed.
  WARPWAVE_DEVICE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address) : "memory");
  }

  WARPWAVE_DEVICE void expect_bytes(int bytes) const {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  /// Waits for the phase of this parity to end. On a new barrier, parity 1 counts as ended.
  WARPWAVE_DEVICE void wait(int parity) const {
    asm volatile(
        "{\n.reg .pred done;\nAGAIN:\n"
        "mbarrier.try_wait.parity.shared.b64 done, [%0], %1;\n"
        "@!done bra AGAIN;\n}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// Numbered barriers for part of a block. Number 0 is __syncthreads.
WARPWAVE_DEVICE void named_barrier_wait(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

/// True in one lane of a converged warp.
WARPWAVE_DEVICE bool elect_one() {
  uint32 elected;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.u32 %0, 1, 0, p;\n}" : "=r"(elected));
  return elected;
}

/// Orders ordinary accesses to shared memory, cp.async among them, with those of TMA and wgmma.
WARPWAVE_DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// Starts copying one box of a 4-D tensor. What lies outside the tensor arrives as zeros.
WARPWAVE_DEVICE void copy_box_async(uint32 to, const TensorMap& map, Barrier landed, int x, int y, int z, int w) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], "
      "[%2];" ::"r"(to),
      "l"(&map), "r"(landed.address), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

template <int kCount>
WARPWAVE_DEVICE void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
WARPWAVE_DEVICE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

/// The wgmma descriptor of the part of a SharedTile that starts `offset` bytes in.
template <typename Tile>
WARPWAVE_DEVICE uint64 matrix_descriptor(Tile tile, int offset) {
  constexpr uint64 kSwizzle128 = 1ull << 62, kEightRows = uint64(1024 / 16) << 32;
  return kSwizzle128 | kEightRows | uint32(tile.address / 16 + (offset / 16 + (Tile::kPanelBytes / 16 << 16)));
}

WARPWAVE_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
WARPWAVE_DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most `kPending` of this warp's committed groups are unfinished.
template <int kPending>
WARPWAVE_DEVICE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving uses of registers across a product that is still running on them.
template <typename Word, int kTiles>
WARPWAVE_DEVICE void pin_registers(Word (&tiles)[kTiles][4]) {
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
#define WARPWAVE_C8(i) "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
#define WARPWAVE_C32(i) WARPWAVE_C8(i), WARPWAVE_C8(i + 1), WARPWAVE_C8(i + 2), WARPWAVE_C8(i + 3)
#define WARPWAVE_C64 WARPWAVE_C32(0), WARPWAVE_C32(4)
#define WARPWAVE_C128 WARPWAVE_C64, WARPWAVE_C32(8), WARPWAVE_C32(12)
#define WARPWAVE_TEXT64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define WARPWAVE_TEXT128 WARPWAVE_TEXT64 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WARPWAVE_WGMMA_OF(type, n, operands, ...) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" WARPWAVE_TEXT##n "}, " operands ";" \
               : WARPWAVE_C##n : __VA_ARGS__)
#define WARPWAVE_WGMMA(...) \
  if constexpr (kSameType<T, float16>) WARPWAVE_WGMMA_OF("f16", __VA_ARGS__); else WARPWAVE_WGMMA_OF("bf16", __VA_ARGS__)
// clang-format on

/// c (64 x kColumns) = a (64 x 16, in registers) * b, added to c if kAdd. Each warp holds 16 rows of
/// a and c as mma.sync does. b's rows in shared memory are columns of c, or if kRowMajorB, steps of the sum.
template <typename T, int kColumns, bool kRowMajorB, bool kAdd>
WARPWAVE_DEVICE void warpgroup_mma(float (*c)[4], const uint32 (&a)[4], uint64 b) {
#define WARPWAVE_INPUTS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kAdd)), "n"(int(kRowMajorB))
  if constexpr (kColumns == 64) {
    WARPWAVE_WGMMA(64, "{%32, %33, %34, %35}, %36, %37, 1, 1, %38", WARPWAVE_INPUTS);
  } else {
    static_assert(kColumns == 128);
    WARPWAVE_WGMMA(128, "{%64, %65, %66, %67}, %68, %69, 1, 1, %70", WARPWAVE_INPUTS);
  }
#undef WARPWAVE_INPUTS
}

/// The same with `a` in shared memory.
template <typename T, int kColumns, bool kRowMajorB, bool kAdd>
WARPWAVE_DEVICE void warpgroup_mma(float (*c)[4], uint64 a, uint64 b) {
  if constexpr (kColumns == 64) {
    WARPWAVE_WGMMA(64, "%32, %33, %34, 1, 1, 0, %35", "l"(a), "l"(b), "n"(int(kAdd)), "n"(int(kRowMajorB)));
  } else {
    static_assert(kColumns == 128);
    WARPWAVE_WGMMA(128, "%64, %65, %66, 1, 1, 0, %67", "l"(a), "l"(b), "n"(int(kAdd)), "n"(int(kRowMajorB)));
  }
}
