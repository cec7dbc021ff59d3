// The tiled LoRA expand on tensor cores.
#include "kernels_cuda/lora/mma_unit.h"
#include "portable/lora/expand_tiles.h"

WARPWAVE_KERNEL(lora_expand_mma, kThreads, kResidentBlocks) { expand_tiles<MmaUnit>(p); }
