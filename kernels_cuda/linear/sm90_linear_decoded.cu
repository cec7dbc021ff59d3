// x W^T on Hopper. Persistent blocks take tiles, whose K may be split. To add the splits up within a cluster is no
// faster than linear_merge.cu, and leaves a tenth of the multiprocessors idle.
//
// Constants: those of decoding_pipeline.h.
#define WARPWAVE_TAKES_TENSOR_MAPS
#include "kernels_cuda/linear/decoding_pipeline.h"
#include "portable/linear/problem.h"

template <typename Function>
WARPWAVE_DEVICE void for_own_parts(const Params& p, Function take) {
  const uint32 parts = ceil_div<uint32>(p.matmul.out_width, kTileColumns) * p.splits * p.token_tiles;
  for (uint32 index = blockIdx.x; index < parts; index += gridDim.x) take(index);
}

/// The parts that read the same weights are close.
WARPWAVE_DEVICE Part part_at(const Params& p, uint32 index) {
  int first_step = 0;
  // Many calls are spared the divisions, which hold the first load up.
  if (p.splits > 1) first_step = index % p.splits * p.split_steps, index /= p.splits;
  const int depth = ww::min(p.split_steps * kStepDepth, p.matmul.in_width - first_step * kStepDepth);
  if (p.token_tiles == 1) return {0, 0, p.tokens, int(index) * kTileColumns, first_step, depth, true};
  // Even tiles: one with few tokens would decode as many weights as a full one.
  constexpr int kUnit = ww::min(kTileTokens, 16);
  const int tile_tokens = ceil_div<uint32>(p.tokens, kUnit * p.token_tiles) * kUnit;
  const int first_token = index % p.token_tiles * tile_tokens, first_column = index / p.token_tiles * kTileColumns;
  return {0, first_token, ww::min(p.tokens - first_token, tile_tokens), first_column, first_step, depth, false};
}

WARPWAVE_DEVICE void write_partials(const Params& p, const Part& part, int split, const LaneSums& sums) {
  const int width = p.matmul.out_width;
#pragma unroll
  for (int set = 0; set < kSets; ++set) {
    const int column = sums.first_column(part, set);
    if (column >= width) continue;
    sums.for_each_token(part, set, partial(p, split, part.first_token, column, 0), width * kRowsPerColumn,
                        [&](float* to, float first, float second) {
                          if (kGated) to[0] = first, to[width] = second;
                          if (!kGated) *reinterpret_cast<float2*>(to) = {first, second};
                        });
  }
}

WARPWAVE_KERNEL(sm90_linear_decoded, kThreads, 1) {
  const auto produce = [&](Producer& producer) {
    for_own_parts(p, [&](uint32 index) {
      const Part part = part_at(p, index);
      producer.copy(p.weight_map, p.matmul, part, [&](int row) { return part.first_token + row; });
    });
  };
  const auto consume = [&](Consumer& consumer) {
    for_own_parts(p, [&](uint32 index) {
      const Part part = part_at(p, index);
      consumer.run_part(p.matmul, part, [&](const LaneSums& sums) {
        p.splits == 1 ? sums.write(p.matmul, part) : write_partials(p, part, index % p.splits, sums);
      });
    });
  };
  run_pipeline(p.weight_map, produce, consume);
}
