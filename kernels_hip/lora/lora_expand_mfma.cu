// The tiled LoRA expand on matrix cores.
#include "kernels_hip/lora/mfma_unit.h"
#include "portable/lora/expand_tiles.h"

WARPWAVE_KERNEL(lora_expand_mfma, kThreads, kResidentBlocks) { expand_tiles<MfmaUnit>(p); }
