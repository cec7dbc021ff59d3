// MLA on matrix cores.
#include "kernels_hip/primitives/mfma_unit.h"
#include "portable/mla/attend_tiles.h"

WARPWAVE_KERNEL(mla_mfma, kThreads, kResidentBlocks) {
  WARPWAVE_SHARED Shared shared;
  static_assert(sizeof(shared) <= kSharedBytes);
  attend_tiles<MfmaUnit>(p, shared);
}
