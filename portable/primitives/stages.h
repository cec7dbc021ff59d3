// Two ways to bring a loop's operands through shared memory ahead of their use. The whole block must call them.
#pragma once

#include "portable/primitives/tiles.h"

/// Through a ring of `kRingStages`, which `start(step)` fills with the unit's asynchronous copies.
template <typename Unit, int kRingStages, typename Start, typename Use>
WARPWAVE_DEVICE void through_ring(int steps, Start start, Use use) {
  const auto start_and_commit = [&](int step) {
    if (step < steps) start(step);
    Unit::commit();
  };
#pragma unroll
  for (int step = 0; step < kRingStages - 1; ++step) start_and_commit(step);
  for (int step = 0; step < steps; ++step) {
    Unit::template wait<kRingStages - 2>();
    block_barrier();
    start_and_commit(step + kRingStages - 1);
    use(step);
  }
}

/// Through one stage. `load(step)` reads into registers while the step before is used, and `store(step)` empties them.
template <typename Load, typename Store, typename Use>
WARPWAVE_DEVICE void through_registers(int steps, Load load, Store store, Use use) {
  if (steps > 0) load(0);
  for (int step = 0; step < steps; ++step) {
    block_barrier();
    store(step);
    block_barrier();
    if (step + 1 < steps) load(step + 1);
    use(step);
  }
}
