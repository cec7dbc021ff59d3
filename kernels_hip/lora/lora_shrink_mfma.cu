// The tiled LoRA shrink on matrix cores.
#include "kernels_hip/primitives/mfma_unit.h"
#include "portable/lora/shrink_tiles.h"

WARPWAVE_KERNEL(lora_shrink_mfma, kThreads) {
  WARPWAVE_SHARED ChunkWords shared[kSharedBytes / sizeof(ChunkWords)];
  shrink_tiles<MfmaUnit>(p, shared);
}
