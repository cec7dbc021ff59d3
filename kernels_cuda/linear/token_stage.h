// 128 columns of x in shared memory, as wgmma's B operand, and how one warp brings them there.
//
// Of every eight columns, wgmma wants two from each lane of a quad. Picking those out of quantised weights would cost
// more than decoding them, so the columns of x are put in the order in which the lanes' own chunks decode.
//
// Constants: those of weight_stage.h, kTileTokens, kDense.
#pragma once

#include "kernels_cuda/linear/weight_stage.h"
#include "kernels_cuda/primitives/row_copies.h"

using TokenStage = SharedTile<kTileTokens, 2 * kDepthAtOnce>;

class TokenCopier {
 public:
  /// `source(i)` is the row of x that is the part's `i`th token.
  template <typename Source>
  WARPWAVE_DEVICE TokenCopier(const Matmul& p, int count, Source source) : p_(p), count_(count) {
#pragma unroll
    for (int i = 0; i < ceil_div(kTileTokens, 32); ++i) sources_[i] = source(ww::min(32 * i + lane_index(), count - 1));
  }

  /// Rows past the part's last repeat that, or keep what the stage held. They reach only results that are not written.
  WARPWAVE_DEVICE void fill(TokenStage stage, int first_column) const {
    const uint32 lane = lane_index(), column = first_column + lane % 8 * kChunk, row_bytes = p_.x.stride[0] * sizeof(T);
    const uint8* from = reinterpret_cast<const uint8*>(p_.x.data + column);
    const uint32 places[] = {stage.chunk(lane / 8, lane % 8, 0), stage.chunk(lane / 8 + 4, lane % 8, 0)};
#pragma unroll
    for (int first = 0; first < kTileTokens; first += 4) {
      if (first % 16 == 0 && first >= count_) break;
      const uint32 source = __shfl_sync(~0u, sources_[first / 32], first + lane / 8);
#pragma unroll(kDense ? 2 : 1)
      for (int panel = 0; panel < 2; ++panel) {
        const uint32 to = places[first / 4 % 2] + first / 8 * 1024 + panel * TokenStage::kPanelBytes;
        const int own = column + panel * kPanelDepth;
        if constexpr (kDense) {
          cp_async_chunk_unless(own >= p_.in_width, to, from + uint64(source) * row_bytes + 128 * panel);
        } else {
          copy_chunk<false>(to, p_.x.at(source), p_.x.column_stride(), own, p_.in_width);
        }
      }
    }
    cp_async_commit();
    cp_async_wait<0>();
    __syncwarp();
    if constexpr (kWeightBits < 16) reorder(stage);
    fence_async_proxy();
  }

 private:
  /// Eight tokens at a time. Each lane reads what it needs of every quarter's columns, for four of a token's chunks.
  WARPWAVE_DEVICE void reorder(TokenStage stage) const {
    // The other way round, the producers would spill.
    const uint32 lane = kWeightBits == 4 ? lane_index() : unhoisted_lane(), row = lane % 8, part = lane / 8;
    const uint32 own_panel = part / 2 * TokenStage::kPanelBytes;
    constexpr int kAtOnce = ww::min(kTileTokens / 8, 2);
#pragma unroll 1
    for (int first = 0; first < count_; first += 8 * kAtOnce) {
      const TokenStage rows = {stage.address + first * 128};
      uint32 read[kAtOnce][4][4];
#pragma unroll
      for (int n = 0; n < 4 * kAtOnce; ++n) {
        const int q = n % 4;
        const uint32 from =
            kWeightBits == 4 ? rows.chunk(row, part, 4 * q) : rows.chunk(row, part % 2, 2 * q) + own_panel;
        load_chunk(read[n / 4][q], from + n / 4 * 1024);
      }
      __syncwarp();
#pragma unroll
      for (int n = 0; n < 4 * kAtOnce; ++n) {
        uint32 words[4];
#pragma unroll
        for (int q = 0; q < 4; ++q)
          words[q] = kWeightBits == 4 ? LinearUnit::interleaved_pair(read[n / 4][q], n % 4) : read[n / 4][q][n % 4];
        store_chunk(rows.chunk(row, part % 2 * 4, n % 4) + own_panel + n / 4 * 1024, words);
      }
    }
  }

  const Matmul& p_;
  const int count_;
  uint32 sources_[ceil_div(kTileTokens, 32)];
};
