// x W^T for 4-bit weights and the fewest tokens, on the tensor cores of any GPU from sm_80 on.
#include "kernels_cuda/linear/stream.h"
#include "portable/linear/split_tile.h"

WARPWAVE_KERNEL(sm80_linear_stream, kThreads) {
  const SplitTile tile(p);
  Stream stream(p.matmul, tile);
  wait_for_prior_kernel();
  const TileSums& sums = multiply(stream);
  tile.write(p, tile.own_column(p.matmul), sums);
}
