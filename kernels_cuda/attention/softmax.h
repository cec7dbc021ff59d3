// The softmax of a warp's 16 rows of attention: what each row sees, and what is done to its scores.
#pragma once

#include "kernels_cuda/attention/problem.h"
#include "kernels_cuda/primitives/fp8_operands.h"
#include "kernels_cuda/primitives/online_softmax.h"
#include "portable/attention/queries.h"
#include "portable/attention/ranges.h"
#include "portable/attention/scores.h"

/// The rows of a request that a warp works on, and the keys that it takes for them.
struct WarpWork {
  int64 mask_start;
  int q_start, q_len, kv_len, kv_head, first_row;
  KeyRange keys;

  WARPWAVE_DEVICE int rows() const { return clamp(q_len * kGroup - first_row, 0, kWarpRows); }
  WARPWAVE_DEVICE bool is_live(int half) const { return lane_index() / 4 + 8 * half < rows(); }

  /// This lane's upper or lower row. Rows past the request's end repeat its last.
  WARPWAVE_DEVICE uint32 row(int half) const {
    return ww::min(first_row + lane_index() / 4 + 8 * half, q_len * kGroup - 1);
  }
};

/// On wgmma the softmax has no time for a multiplication of each score, so a cache's scale joins that of the exponent.
constexpr bool kScalesEachScore = (kIsScaled && !kOnWgmma) || kSoftCap || kAlibi;
constexpr bool kScalesEachRow = kIsScaled && !kScalesEachScore;

class Softmax : public OnlineSoftmax<Operand, kHalves, kScalesEachRow> {
 public:
  WARPWAVE_DEVICE Softmax(const Params& p, const WarpWork& work)
      : OnlineSoftmax(kScalesEachScore ? kLog2E : p.scale * kLog2E) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int query = work.row(r) / kGroup;
      KeyRange visible = visible_keys(work.q_len, work.kv_len, query, query, window_of(p));
      if constexpr (kRanges) visible = with_range(visible, work.kv_len, p.bidirectional_ends, work.q_start + query);
      visible_[r] = {kWindow ? visible.begin : 0, ww::min(visible.end, work.keys.end)};
      scale_[r] = kIsScaled ? score_scale(p, work.kv_head) : p.scale;
      position_[r] = position_of(work.q_len, work.kv_len, query);
      if constexpr (kAlibi)
        slope_[r] = to_float(*p.alibi_slopes.at(place_row(kGroup, 0, work.kv_head, work.row(r)).head));
      if constexpr (kMask) {
        const int64 start = work.mask_start + int64(query) * work.kv_len;
        mask_[r] = p.mask.at(start);
        // Entries past the end of the mask are hidden. `start` is negative only if the lengths overflowed.
        visible_[r].end = clamp<int64>(start < 0 ? 0 : p.mask_entries - start, 0, visible_[r].end);
      }
    }
  }

  /// Makes up for a factor that was put into a row of q.
  WARPWAVE_DEVICE void scale_row(int half, float factor) { scale_[half] *= factor; }

  /// Call once before weigh(), on wgmma beside a scaled cache. Returns whether to negate q: the scale of the exponent
  /// must be positive, and a tensor of scales may hold anything.
  WARPWAVE_DEVICE bool settle_scales() {
#pragma unroll
    for (int r = 0; r < 2 && kScalesEachRow; ++r) {
      const float to_log2 = fabsf(scale_[r]) * kLog2E;
      set_scale(r, to_log2 < 0x1p-126f ? 0x1p-126f : to_log2);
    }
    return kScalesEachRow && bit_cast<int>(scale_[0]) < 0;
  }

  /// Turns the scores of the keys from `first_key` into weights. Then rescale(), if must_rescale().
  template <int kTiles>
  WARPWAVE_DEVICE void weigh(const Params& p, float (&scores)[kTiles][4], int first_key) {
    prepare(p, scores, first_key);
    OnlineSoftmax::weigh(scores);
  }

  /// All that precedes the softmax itself.
  template <int kTiles>
  WARPWAVE_DEVICE void prepare(const Params& p, float (&scores)[kTiles][4], int first_key) const {
    if constexpr (kScalesEachScore) transform(p, scores, first_key);
    const bool is_cut = (kWindow && first_key < visible_[kHalves - 1].begin) ||
                        first_key + 8 * kTiles > ww::min(visible_[0].end, visible_[kHalves - 1].end);
    if (kMask || __any_sync(~0u, is_cut)) apply_mask(p, scores, first_key);
  }

 private:
  template <int kTiles>
  WARPWAVE_DEVICE void transform(const Params& p, float (&scores)[kTiles][4], int first_key) const {
    const int lane_key = first_key + lane_index() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 4 * kTiles; ++i) {
      const int r = i % 4 / 2;
      float& score = scores[i / 4][i % 4];
      score = kSoftCap ? soft_capped(score * (scale_[r] * fast_reciprocal(p.soft_cap)), p.soft_cap)
                       : __fmul_rn(score, scale_[r]);
      if constexpr (kAlibi) score = with_alibi(score, slope_[r], float(lane_key - position_[r]) + key_offset(i));
    }
  }

  template <int kTiles>
  WARPWAVE_DEVICE void apply_mask(const Params& p, float (&scores)[kTiles][4], int first_key) const {
    const int lane_key = first_key + lane_index() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 4 * kTiles; ++i) {
      const int r = i % 4 / 2;
      bool is_visible = key_offset(i) < visible_[r].end - lane_key;
      if constexpr (kWindow) is_visible = is_visible && key_offset(i) >= visible_[r].begin - lane_key;
      if constexpr (kMask) is_visible = is_visible && mask_[r][(lane_key + key_offset(i)) * p.mask.stride[0]];
      if (!is_visible) scores[i / 4][i % 4] = -infinity();
    }
  }

  KeyRange visible_[2];
  float scale_[2], slope_[2];
  int position_[2];
  const uint8* mask_[2];
};
