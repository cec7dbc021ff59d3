// A ring of stages that all of a block's threads fill, and all its warpgroups multiply.
//
// Constants: kThreads.
#pragma once

#include "kernels_cuda/primitives/hopper.h"
#include "kernels_cuda/primitives/row_copies.h"
#include "kernels_cuda/primitives/wgmma.h"

/// `start(stage, step)` makes a thread's copies. The first steps' begin at once.
template <typename Stage, int kCount, typename Start>
class WgmmaRing {
 public:
  WARPWAVE_DEVICE WgmmaRing(uint32 address, int steps, const Start& start)
      : address_(address), steps_(steps), start_(start) {
#pragma unroll 1
    for (int step = 0; step < kCount - 1; ++step) fill(step);
  }

  /// For one sum over all the steps. `multiply(stage, step)` starts the products, which run on into the next step.
  template <typename Multiply>
  WARPWAVE_DEVICE void accumulate(Multiply multiply) const {
    land<kCount - 2>(), meet();
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      multiply(stage(step), step);
      wgmma_commit();
      wgmma_wait<1>();
      land<kCount - 3>(), meet();
      fill(step + kCount - 1);
    }
    wgmma_wait<0>();
  }

  /// For a result at each step, which `finish(step)` takes. The second of two warpgroups puts that off until the first
  /// multiplies again, so that the tensor cores have work meanwhile.
  template <typename Multiply, typename Finish>
  WARPWAVE_DEVICE void run(Multiply multiply, Finish finish) const {
    const bool is_late = warp_index() >= 4;
    land<kCount - 2>(), meet();
    if (is_late) fill(kCount - 1);
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      multiply(stage(step));
      wgmma_commit();
      // Straight after `finish`, the fence would wait for its writes.
      is_late ? land<kCount - 2>() : land<kCount - 3>();
      wgmma_wait<0>();
      if (is_late) meet();
      fill(step + kCount - 1 + is_late);
      finish(step);
      if (!is_late) meet();
    }
  }

 private:
  /// Waits for all but a thread's last `kPending` fills.
  template <int kPending>
  WARPWAVE_DEVICE static void land() {
    cp_async_wait<kPending>();
    fence_async_proxy();
  }

  /// Unlike __syncthreads, it may stand in two places.
  WARPWAVE_DEVICE static void meet() { named_barrier_wait(1, kThreads); }

  WARPWAVE_DEVICE Stage stage(uint32 step) const { return {address_ + step % kCount * Stage::kBytes}; }

  WARPWAVE_DEVICE void fill(int step) const {
    if (step < steps_) start_(stage(step), step);
    cp_async_commit();
  }

  const uint32 address_;
  const int steps_;
  const Start& start_;
};
