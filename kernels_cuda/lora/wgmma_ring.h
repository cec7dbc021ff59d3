// A ring of stages that all of a block's threads fill, and all its warpgroups multiply.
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

  /// For each step, `multiply(stage)` starts the products, and `finish(step)` follows them.
  template <typename Multiply, typename Finish>
  WARPWAVE_DEVICE void run(Multiply multiply, Finish finish) const {
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      cp_async_wait<kCount - 2>();
      fence_async_proxy();
      __syncthreads();
      wgmma_fence();
      multiply(stage(step));
      wgmma_commit();
      fill(step + kCount - 1);
      wgmma_wait<0>();
      finish(step);
    }
  }

 private:
  WARPWAVE_DEVICE Stage stage(uint32 step) const { return {address_ + step % kCount * Stage::kBytes}; }

  WARPWAVE_DEVICE void fill(int step) const {
    if (step < steps_) start_(stage(step), step);
    cp_async_commit();
  }

  const uint32 address_;
  const int steps_;
  const Start& start_;
};
