// Zeroes the counter from which the tile kernels take their items. It lives in the call's scratch
// and not in the plan, so that one plan can run on two streams at once.
#include "portable/primitives/numbers.h"

struct Params {
  uint64* next_item;
};

WARPWAVE_KERNEL(reset, 32) {
  wait_for_prior_kernel();
  if (threadIdx.x == 0) *p.next_item = 0;
}
