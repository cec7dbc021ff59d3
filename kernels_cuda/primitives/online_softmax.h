// The online softmax of a warp's 16 rows, in the register layout of mma.sync and wgmma: lane 4g + t
// holds rows g and g + 8, and of every eight keys, 2t and 2t + 1.
#pragma once

#include "kernels_cuda/primitives/carry.h"
#include "portable/primitives/reduce.h"

/// How far a lane's score number `i` lies from its first, in keys.
WARPWAVE_DEVICE int key_offset(int i) { return i / 4 * 8 + i % 2; }

/// The weights will be rounded to `Operand`. With `kHalves` of 1, only the upper eight rows are used.
/// With `kScalesEachRow`, each row has a scale of its own, which set_scale() gives it.
template <typename Operand, int kHalves, bool kScalesEachRow = false>
class OnlineSoftmax {
 public:
  /// A score times `to_log2` is the base-2 logarithm of its weight.
  WARPWAVE_DEVICE explicit OnlineSoftmax(float to_log2) : to_log2_{to_log2} {}

  WARPWAVE_DEVICE void set_scale(int half, float to_log2) { to_log2_[half * kScalesEachRow] = to_log2; }

  /// The max of each of a lane's rows.
  template <int kTiles>
  WARPWAVE_DEVICE static void find_row_max(const float (&scores)[kTiles][4], float (&found)[2]) {
#pragma unroll
    for (int r = 0; r < kHalves; ++r) {
      float row_maxima[2] = {scores[0][2 * r], scores[0][2 * r + 1]};
#pragma unroll
      for (int i = 2; i < 2 * kTiles; ++i) row_maxima[i % 2] = fmaxf(row_maxima[i % 2], scores[i / 2][2 * r + i % 2]);
      found[r] = quad_max(fmaxf(row_maxima[0], row_maxima[1]));
    }
  }

  /// Turns scores into weights. Then rescale(), if must_rescale().
  template <int kTiles>
  WARPWAVE_DEVICE void weigh(float (&scores)[kTiles][4]) {
    float row_maxima[2];
    find_row_max(scores, row_maxima);
    weigh(scores, row_maxima);
  }

  /// For warps that share the keys of their rows, and so have to agree on the row max.
  template <int kTiles>
  WARPWAVE_DEVICE void weigh(float (&scores)[kTiles][4], const float (&row_maxima)[2]) {
    float base[2] = {};
#pragma unroll
    for (int r = 0; r < kHalves; ++r) {
      const float tile_max = row_maxima[r];
      const bool moves = (tile_max - row_max_[r]) * to_log2(r) > kRescaleThreshold;
      correction_[r] = moves ? fast_exp2((row_max_[r] - tile_max) * to_log2(r)) : 1.0f;
      if (moves) row_max_[r] = tile_max;
      base[r] = row_max_[r] == -infinity() ? 0.0f : row_max_[r];
    }
    if (__builtin_expect(is_huge(base), 0)) {
#pragma unroll
      for (int r = 0; r < kHalves; ++r) {
        const float removed = fabsf(base[r]) * to_log2(r) > kHuge ? base[r] : 0.0f;
#pragma unroll
        for (int i = 0; i < 2 * kTiles; ++i) scores[i / 2][2 * r + i % 2] -= removed;
        base[r] -= removed;
      }
    }
#pragma unroll
    for (int r = 0; r < kHalves; ++r) {
      sum_[r] = multiply_add(sum_[r], correction_[r], exponentiate(scores, scores, r, base[r]));
    }
  }

  /// weigh() and pack(), on the guess that no row max moves, which takes finding them off the way to the exponentials.
  /// Returns whether the guess held for the whole warp. If so, the bits are theirs, and otherwise they must follow.
  /// Calls `before(row_maxima)` and `after(sums)` around the exponentials.
  template <int kSteps, typename Before, typename After>
  WARPWAVE_DEVICE bool try_to_weigh(uint32 (&packed)[kSteps][4], const float (&scores)[2 * kSteps][4], Before before,
                                    After after) {
    float weights[2 * kSteps][4], sums[2] = {};
    before(row_max_);
    // The branch also keeps the assembler from moving the exponentials ahead of `before`.
    if (__builtin_expect(is_huge(row_max_), 0)) return after(sums), false;
#pragma unroll
    for (int r = 0; r < kHalves; ++r) sums[r] = exponentiate(weights, scores, r, row_max_[r]);
    after(sums);
    pack(packed, weights);
    uint32 most[2] = {packed[0][0], packed[0][1]};
#pragma unroll
    for (int i = 2; i < 4 * kSteps; ++i) asm("max.u16x2 %0, %0, %1;" : "+r"(most[i % 2]) : "r"(packed[i / 4][i % 4]));
    asm("max.u16x2 %0, %0, %1;" : "+r"(most[0]) : "r"(most[1]));
    // The weight of a score that is just at the threshold.
    constexpr uint32 kPower = kRescaleThreshold + kExponentOffset;
    constexpr uint32 kLimit = kSameType<Operand, float16> ? (15 + kPower) << 10 : (127 + kPower) << 7;
    if (__any_sync(~0u, ww::max(most[0] >> 16, most[0] & 0xffff) >= kLimit)) return false;
#pragma unroll
    for (int r = 0; r < kHalves; ++r) sum_[r] += sums[r];
    return true;
  }

  /// Weights as the A operand of P V.
  template <int kSteps>
  WARPWAVE_DEVICE static void pack(uint32 (&packed)[kSteps][4], const float (&weights)[2 * kSteps][4]) {
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      const float* pair = &weights[i / 2][i % 2 * 2];
      packed[i / 4][i % 4] = i % 2 >= kHalves ? 0 : pack_pair<Operand>(pair[0], pair[1]);
    }
  }

  /// No sum is negative. But without the test that `kBeforeWait` adds, the assembler sinks the exponentials below the
  /// branch, and so below the wait for the wgmma that is to hide them.
  template <bool kBeforeWait = false>
  WARPWAVE_DEVICE bool must_rescale() const {
    return __any_sync(~0u, correction_[0] != 1.0f || correction_[kHalves - 1] != 1.0f ||
                               (kBeforeWait && fminf(sum_[0], sum_[kHalves - 1]) < 0.0f));
  }

  WARPWAVE_DEVICE float correction(int half) const { return correction_[half]; }

  /// Brings the output so far to the scale of the latest weights.
  template <int kTiles>
  WARPWAVE_DEVICE void rescale(float (&output)[kTiles][4], Carry<kTiles, kHalves> carry, int key) const {
    carry.rescale(key, correction_[0], correction_[kHalves - 1]);
#pragma unroll
    for (int i = 0; i < 4 * kTiles; ++i)
      if (i % 4 / 2 < kHalves) output[i / 4][i % 4] *= correction_[i % 4 / 2];
  }

  /// What a row's output is multiplied by, and its base-2 log-sum-exp.
  struct Total {
    float factor, lse;
  };

  WARPWAVE_DEVICE float* lane_sums() { return sum_; }

  WARPWAVE_DEVICE float sum(int half) const { return quad_sum(sum_[half]); }

  WARPWAVE_DEVICE Total total(int half) const { return total(half, sum(half)); }

  WARPWAVE_DEVICE Total total(int half, float sum) const {
    if (sum == 0.0f) return {0.0f, -infinity()};
    return {fast_reciprocal(sum), multiply_add(row_max_[half], to_log2(half),
                                               fast_log2(sum * bit_cast<float>((127 - kExponentOffset) << 23)))};
  }

 private:
  // Weights are relative to a row max that moves only when it is exceeded by this power of two. So
  // after the first keys, the output is hardly ever rescaled.
  static constexpr int kRescaleThreshold = kSameType<Operand, float16> ? 9 : 12;
  // Weights are scaled by this power of two: clear of float16's subnormals, or so that the sums keep their range.
  static constexpr int kExponentOffset = kSameType<Operand, float16> ? 6 : -7;
  static constexpr float kHuge = 256.0f;

  WARPWAVE_DEVICE float to_log2(int half) const { return to_log2_[half * kScalesEachRow]; }

  /// Of any row of the warp. exponentiate() rounds base * to_log2 first, which only huge scores would notice.
  WARPWAVE_DEVICE bool is_huge(const float (&base)[2]) const {
    const float largest = kScalesEachRow ? fmaxf(fabsf(base[0]) * to_log2(0), fabsf(base[1]) * to_log2(1))
                                         : fmaxf(fabsf(base[0]), fabsf(base[1])) * to_log2(0);
    return __any_sync(~0u, largest > kHuge);
  }

  /// Returns the sum of a row's weights. Added to the row sum one by one, small ones would be rounded away.
  template <int kTiles>
  WARPWAVE_DEVICE float exponentiate(float (&weights)[kTiles][4], const float (&scores)[kTiles][4], int r,
                                     float base) const {
    const float shift = multiply_add(-base, to_log2(r), kExponentOffset);
    float sums[2];
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      float& weight = weights[i / 2][2 * r + i % 2];
      weight = fast_exp2(multiply_add(scores[i / 2][2 * r + i % 2], to_log2(r), shift));
      sums[i % 2] = i < 2 ? weight : sums[i % 2] + weight;
    }
    return sums[0] + sums[1];
  }

  float to_log2_[1 + kScalesEachRow], row_max_[2] = {-infinity(), -infinity()}, sum_[2] = {}, correction_[2];
};
