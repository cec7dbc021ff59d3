// One grouped product of an MoE layer, on the tensor cores of any GPU from sm_80 on.
#include "kernels_cuda/primitives/mma_unit.h"
#include "portable/moe/expert_tiles.h"

WARPWAVE_KERNEL(experts_mma, kThreads) { expert_tiles<MmaUnit>(p, reinterpret_cast<Stage*>(dynamic_shared)); }
