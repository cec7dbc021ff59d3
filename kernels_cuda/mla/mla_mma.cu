// MLA on the tensor cores of any GPU from sm_80 on.
#include "kernels_cuda/primitives/mma_unit.h"
#include "portable/mla/attend_tiles.h"

static_assert(sizeof(Shared) <= kSharedBytes);

WARPWAVE_KERNEL(mla_mma, kThreads, kResidentBlocks) {
  attend_tiles<MmaUnit>(p, *reinterpret_cast<Shared*>(dynamic_shared));
}
