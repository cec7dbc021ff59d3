// The tiled LoRA shrink on tensor cores.
#include "kernels_cuda/primitives/mma_unit.h"
#include "portable/lora/shrink_tiles.h"

WARPWAVE_KERNEL(lora_shrink_mma, kThreads) { shrink_tiles<MmaUnit>(p, dynamic_shared); }
