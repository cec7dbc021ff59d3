// A recurrence in chunks, on tensor cores.
//
// Constants: those of scan_chunks.h, and kHasCopiers: whether another kThreads threads do all the copying.
#include "kernels_cuda/recurrent/unit.h"
#include "portable/recurrent/scan_chunks.h"

static_assert(!kHasCopiers || kStages > 1);

WARPWAVE_KERNEL(sm80_recurrent_scan, (1 + kHasCopiers) * kThreads) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared);
  if (!kHasCopiers) return scan_chunks<RecurrentUnit>(p, shared);
  if (warp_index() < kThreads / 32) return scan_chunks<RecurrentUnit, true, false>(p, shared);
  scan_chunks<RecurrentUnit, false, true>(p, shared);
}
