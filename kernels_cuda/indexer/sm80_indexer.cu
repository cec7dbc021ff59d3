// The indexer's scores on the tensor cores of any GPU from sm_80 on.
#include "kernels_cuda/indexer/relu.h"
#include "kernels_cuda/primitives/mma_unit.h"
#include "portable/indexer/score_keys.h"

struct ScoringUnit : MmaUnit {
  WARPWAVE_DEVICE static float relu(float x) { return ::relu(x); }
};

WARPWAVE_KERNEL(sm80_indexer, kThreads, kResidentBlocks) { score_keys<ScoringUnit>(p); }
