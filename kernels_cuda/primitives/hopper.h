// What sm_90a adds: mbarriers, TMA and register reallocation.
#pragma once

#include "kernels_cuda/primitives/memory.h"

/// An mbarrier in shared memory. A phase ends when its arrivals and expected bytes are all in.
struct MBarrier {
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

  /// Has no branch, so it may stand among running products.
  WARPWAVE_DEVICE void arrive_if(bool condition) const {
    asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %1, 0;\n@p mbarrier.arrive.shared.b64 _, [%0];\n}" ::"r"(address),
                 "r"(int(condition))
                 : "memory");
  }

  WARPWAVE_DEVICE bool has_ended(int parity) const {
    uint32 ended;
    asm volatile("{\n.reg .pred p;\nmbarrier.test_wait.parity.shared.b64 p, [%1], %2;\nselp.u32 %0, 1, 0, p;\n}"
                 : "=r"(ended)
                 : "r"(address), "r"(parity)
                 : "memory");
    return ended;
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

WARPWAVE_DEVICE void named_barrier_arrive(int number, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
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
WARPWAVE_DEVICE void tma_load(uint32 to, const TensorMap& map, MBarrier landed, int x, int y, int z, int w) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], "
      "[%2];" ::"r"(to),
      "l"(&map), "r"(landed.address), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

/// The same, under a policy for the L2 cache.
WARPWAVE_DEVICE void tma_load(uint32 to, const TensorMap& map, MBarrier landed, int x, int y, int z, int w,
                              uint64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], %7;" ::"r"(to),
      "l"(&map), "r"(landed.address), "r"(x), "r"(y), "r"(z), "r"(w), "l"(policy)
      : "memory");
}

/// To L2, in whole chunks of 16 bytes.
WARPWAVE_DEVICE void prefetch_bytes(const void* address, uint32 bytes) {
  if (bytes) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

WARPWAVE_DEVICE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// The reverse of ldmatrix.
template <bool kTransposed>
WARPWAVE_DEVICE void stmatrix(uint32 row_address, const uint32 (&words)[4]) {
#define WARPWAVE_STORE(form)                                                                                  \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" form ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address), \
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])                                     \
               : "memory")
  if constexpr (kTransposed) WARPWAVE_STORE(".trans");
  if constexpr (!kTransposed) WARPWAVE_STORE("");
#undef WARPWAVE_STORE
}

template <int kCount>
WARPWAVE_DEVICE void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
WARPWAVE_DEVICE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}
