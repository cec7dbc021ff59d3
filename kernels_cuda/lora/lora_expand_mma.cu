// The tiled LoRA expand on tensor cores.
#include "kernels_cuda/primitives/mma_unit.h"
#include "portable/lora/expand_tiles.h"

// Moving single elements takes more registers.
WARPWAVE_KERNEL(lora_expand_mma, kThreads, kDense ? kResidentBlocks : 1) { expand_tiles<MmaUnit>(p); }
