// One small kernel for each thing that the launcher sets up. Every wait gives up in the end, so a fault in the
// launcher fails a test and can't hang it.
//
// Constants: kProbe, kThreads.
#include "portable/primitives/numbers.h"

enum Probe { kAdd, kShared, kCluster, kLeader, kFollower, kTile };

constexpr int64 kPatienceCycles = 1000000000;

struct alignas(64) Descriptor {
  uint64 words[16];
};

struct Params {
  Descriptor map;
  const int* from;
  int* to;
  int64 value;
};

template <typename Condition>
WARPWAVE_DEVICE bool wait_until(Condition condition) {
  for (const int64 start = clock64(); clock64() - start < kPatienceCycles;) {
    if (condition()) return true;
  }
  return false;
}

/// Fills `value` words of dynamic shared memory with their own indices, and returns the last ones.
WARPWAVE_DEVICE void use_shared(const Params& p) {
  extern __shared__ int words[];
  for (int i = thread_index(); i < p.value; i += kThreads) words[i] = i;
  block_barrier();
  p.to[thread_index()] = words[p.value - kThreads + thread_index()];
}

#if __CUDA_ARCH__ >= 900

WARPWAVE_DEVICE void report_cluster(const Params& p) {
  int size, rank;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  p.to[block_index()] = 10 * size + rank;
}

/// Copies the box of kThreads words whose corner is at column 32 of row `value`.
WARPWAVE_DEVICE void copy_tile(const Params& p) {
  __shared__ __align__(128) int tile[kThreads];
  __shared__ uint64 barrier;
  const uint32 to = __cvta_generic_to_shared(tile), landed = __cvta_generic_to_shared(&barrier);
  if (thread_index() == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(landed) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  block_barrier();
  if (thread_index() == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(landed), "r"(4 * kThreads) : "memory");
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];"
        :
        : "r"(to), "l"(&p.map), "r"(landed), "r"(32), "r"(int(p.value))
        : "memory");
  }
  __syncwarp();
  const bool has_landed = wait_until([&] {
    uint32 done;
    asm volatile("{\n.reg .pred p;\nmbarrier.test_wait.parity.shared::cta.b64 p, [%1], 0;\nselp.u32 %0, 1, 0, p;\n}"
                 : "=r"(done)
                 : "r"(landed)
                 : "memory");
    return done != 0;
  });
  p.to[thread_index()] = has_landed ? tile[thread_index()] : -1;
}

#endif

WARPWAVE_KERNEL(probe, kThreads) {
  // The leader sees the follower's mark only if the follower starts while the leader runs. The follower copies the
  // leader's verdict only after it has waited.
  [[maybe_unused]] volatile int* const marks = p.to;
  if constexpr (kProbe == kFollower) marks[0] = 1;
  wait_for_prior_kernel();
  if constexpr (kProbe == kLeader) marks[1] = wait_until([&] { return marks[0] == 1; }) ? 1 : -1;
  if constexpr (kProbe == kFollower) marks[2] = marks[1];

  if constexpr (kProbe == kAdd) p.to[thread_index()] = p.from[thread_index()] + int(p.value);
  if constexpr (kProbe == kShared) use_shared(p);
#if __CUDA_ARCH__ >= 900
  if constexpr (kProbe == kCluster) report_cluster(p);
  if constexpr (kProbe == kTile) copy_tile(p);
#endif
}
