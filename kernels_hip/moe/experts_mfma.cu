// One grouped product of an MoE layer, on matrix cores.
#include "kernels_hip/primitives/mfma_unit.h"
#include "portable/moe/expert_tiles.h"

WARPWAVE_KERNEL(experts_mfma, kThreads) {
  WARPWAVE_SHARED Stage stages[kStages];
  expert_tiles<MfmaUnit>(p, stages);
}
