// The columns of each row's highest scores, in rising order. A block takes a row, and each wave a stretch of it.
//
// A column's *rank* is its score, and then its place counted from the end, so no two are alike. There are three passes
// over it: for a histogram of the ranks' top bits; to list the bin in which the last of the chosen lies, among which a
// radix select finds it; and to write all from that rank up. Only counts pass through atomics, so bits repeat.
// Integer instructions are the bound, so the passes compare floats, and only the listed scores get their ranks.
//
// Constants: T, kThreads, kDense, kHeld (the steps of a stretch that stay in registers).
#include "portable/attention/keys.h"
#include "portable/attention/request.h"
#include "portable/sampling/select.h"

struct Params {
  View<T, 2> scores;
  Indices out, page_table, kv_lens, q_indptr;
  int requests, tokens, table_width, page_size, width, top_k;
};

constexpr int kWaves = kThreads / kWaveSize, kVector = 8, kStep = kWaveSize * kVector;
constexpr int kBinBits = 12, kBins = 1 << kBinBits, kOwnBins = kBins / kThreads;
/// A fuller bin, as of many ties, is read from the row again in each round of the select.
constexpr int kMaxListed = 4096;

struct Shared {
  union {
    uint32 bins[kBins];
    uint64 listed[kMaxListed];
  };
  uint32 chosen_in_stretch[kWaves];
  uint32 last_bin, wanted_of_bin, listed_count;
};

constexpr uint32 kSign = 1u << 31, kInfinity = 0x7f800000;

/// Ordered as the scores are.
WARPWAVE_DEVICE uint32 order_of(float score) {
  const uint32 bits = bit_cast<uint32>(score);
  return bits & kSign ? -bits : kSign + bits;
}

/// One past that of infinity is a NaN.
WARPWAVE_DEVICE float score_of(uint32 order) { return bit_cast<float>(order & kSign ? order - kSign : -order); }

/// A bin is a score's top bits. This is the `n`th from the highest down.
WARPWAVE_DEVICE uint32 nth_bin(uint32 n) { return n < kBins / 2 ? kBins / 2 - 1 - n : n; }

struct Orders {
  uint32 low, high;
};

WARPWAVE_DEVICE Orders orders_in(uint32 bin) {
  const uint32 least = bin << (32 - kBinBits) & ~kSign, most = ww::min(least | ~0u >> kBinBits, kInfinity);
  return bin < kBins / 2 ? Orders{kSign + least, kSign + most} : Orders{kSign - most, kSign - ww::max(least, 1u)};
}

WARPWAVE_DEVICE uint64 rank_of(uint32 order, int column) { return uint64(order) << 32 | ~uint32(column); }
WARPWAVE_DEVICE uint32 wave_sum(uint32 x) {
  return team_reduce<kWaveSize>(x, [](uint32 a, uint32 b) { return a + b; });
}

/// NaN becomes -inf, and -0 becomes 0.
WARPWAVE_DEVICE float canonical(float score) { return ww::fmax(score + 0.0f, -infinity()); }

using Scores = float[kVector];

/// A bit for each score that is no less.
WARPWAVE_DEVICE uint32 at_least(const Scores& scores, float least) {
  uint32 bits = 0;
#pragma unroll
  for (int i = 0; i < kVector; ++i) bits |= uint32(scores[i] >= least) << i;
  return bits;
}

WARPWAVE_DEVICE int lowest_bit(uint32 bits) { return popcount(~bits & (bits - 1)); }

/// A row that has more scores than are wanted.
class Row {
 public:
  WARPWAVE_DEVICE Row(const Params& p, int length, Shared& shared) : p_(p), length_(length), shared_(shared) {
    Vector<T, kVector> loaded[kHeld];
#pragma unroll
    for (int step = 0; step < kHeld; ++step) loaded[step] = load(step);
#pragma unroll
    for (int step = 0; step < kHeld; ++step) to_scores(held_[step], loaded[step], step);
  }

  WARPWAVE_DEVICE void write_best() const {
    find_last_bin();
    write_from(find_last_rank());
  }

 private:
  WARPWAVE_DEVICE static int lane() { return thread_index() % kWaveSize; }
  WARPWAVE_DEVICE static int wave() { return thread_index() / kWaveSize; }

  WARPWAVE_DEVICE int column_at(int step) const { return wave() * stretch_ + step * kStep + lane() * kVector; }
  WARPWAVE_DEVICE int end() const { return ww::min((wave() + 1) * stretch_, length_); }
  WARPWAVE_DEVICE bool has(int step) const { return wave() * stretch_ + step * kStep < end(); }

  WARPWAVE_DEVICE Vector<T, kVector> load(int step) const {
    return load_vector<kVector, kDense>(p_.scores.at(block_index()), p_.scores.column_stride(), column_at(step), end());
  }

  /// Past the stretch's end is a NaN, which no comparison takes, in the lowest bin.
  WARPWAVE_DEVICE void to_scores(Scores& scores, const Vector<T, kVector>& loaded, int step) const {
#pragma unroll
    for (int i = 0; i < kVector; ++i) scores[i] = canonical(loaded[i]);
    if (wave() * stretch_ + (step + 1) * kStep <= end()) return;
#pragma unroll
    for (int i = 0; i < kVector; ++i)
      if (column_at(step) + i >= end()) scores[i] = bit_cast<float>(~0u);
  }

  /// The whole wave calls `visit(column, scores)` at each step along its stretch, of which `kFromHeld` are not read.
  template <int kFromHeld = kHeld, typename Visit>
  WARPWAVE_DEVICE void for_each_vector(Visit visit) const {
#pragma unroll
    for (int step = 0; step < kFromHeld; ++step)
      if (has(step)) visit(column_at(step), held_[step]);
    if (!has(kFromHeld)) return;
    auto next = load(kFromHeld);
    for (int step = kFromHeld; has(step); ++step) {
      Scores scores;
      to_scores(scores, next, step);
      next = load(step + 1);
      visit(column_at(step), scores);
    }
  }

  /// Calls `visit(score, column)`.
  template <int kFromHeld = kHeld, typename Visit>
  WARPWAVE_DEVICE void for_each_score(Visit visit) const {
    for_each_vector<kFromHeld>([&](int column, const Scores& scores) {
#pragma unroll
      for (int i = 0; i < kVector; ++i) visit(scores[i], column + i);
    });
  }

  WARPWAVE_DEVICE void find_last_bin() const {
#pragma unroll
    for (int i = 0; i < kOwnBins; ++i) shared_.bins[i * kThreads + thread_index()] = 0;
    block_barrier();
    for_each_score([&](float score, int) { atomic_add(&shared_.bins[bit_cast<uint32>(score) >> (32 - kBinBits)], 1); });
    block_barrier();

    const int first = thread_index() * kOwnBins;
    uint32 counts[kOwnBins], total = 0;
#pragma unroll
    for (int i = 0; i < kOwnBins; ++i) total += counts[i] = shared_.bins[nth_bin(first + i)];
    uint32 above = block_sum_before<kThreads, 1>(total);
#pragma unroll
    for (int i = 0; i < kOwnBins; above += counts[i++]) {
      if (above < p_.top_k && p_.top_k <= above + counts[i])
        shared_.last_bin = nth_bin(first + i), shared_.wanted_of_bin = p_.top_k - above, shared_.listed_count = 0;
    }
    block_barrier();
  }

  /// Also counts the chosen of each stretch.
  WARPWAVE_DEVICE uint64 find_last_rank() const {
    const Orders bin = orders_in(shared_.last_bin);
    const float low = score_of(bin.low), over_bin = score_of(bin.high + 1);
    uint32 above = 0;
    for_each_vector([&](int column, const Scores& scores) {
      const uint32 over = at_least(scores, over_bin);
      above += popcount(over);
      uint32 within = at_least(scores, low) & ~over;
      if (!within) return;
      uint32 place = atomic_add(&shared_.listed_count, popcount(within));
      for (; within && place < kMaxListed; within &= within - 1) shared_.listed[place++] = column + lowest_bit(within);
    });
    above = wave_sum(above);
    if (lane() == 0) shared_.chosen_in_stretch[wave()] = above;
    block_barrier();

    const uint32 count = shared_.listed_count;
    for (int i = thread_index(); i < count && count <= kMaxListed; i += kThreads) {
      const int column = shared_.listed[i];
      shared_.listed[i] = rank_of(order_of(canonical(to_float(*p_.scores.at(block_index(), column)))), column);
    }
    const auto ranks_of_bin = [&](auto visit) {
      if (count <= kMaxListed) {
        for (int i = thread_index(); i < count; i += kThreads) visit(shared_.listed[i], 1);
      } else {
        for_each_score<0>([&](float score, int column) {
          if (score >= low && !(score >= over_bin)) visit(rank_of(order_of(score), column), 1);
        });
      }
    };
    const Extent extent = {rank_of(bin.low, ~0), rank_of(bin.high, 0), count};
    const uint64 last = select<kThreads, false>(ranks_of_bin, extent, shared_.wanted_of_bin);
    ranks_of_bin([&](uint64 rank, uint64) {
      if (rank >= last) atomic_add(&shared_.chosen_in_stretch[~uint32(rank) / stretch_], 1);
    });
    block_barrier();
    return last;
  }

  WARPWAVE_DEVICE void write_from(uint64 last) const {
    uint32 written = wave_sum(lane() < wave() ? shared_.chosen_in_stretch[lane()] : 0);
    // A score that ties with the last is chosen only up to its column.
    const float tie = score_of(last >> 32), over_tie = score_of((last >> 32) + 1);
    const int last_column = ww::min(~uint32(last), uint32(length_));
    for_each_vector([&](int column, const Scores& scores) {
      const int tying = last_column + 1 - column;
      uint32 chosen = at_least(scores, tying >= kVector ? tie : over_tie);
      if (0 < tying && tying < kVector) chosen |= at_least(scores, tie) & ((1 << tying) - 1);
      const auto counts = scan_wave(popcount(chosen));
      for (uint32 place = written + counts.before; chosen; chosen &= chosen - 1)
        p_.out.set(block_index(), place++, column + lowest_bit(chosen));
      written += counts.total;
    });
  }

  const Params& p_;
  const int length_, stretch_ = ceil_div(length_, kWaves* kStep) * kStep;
  Shared& shared_;
  Scores held_[kHeld];
};

/// Of the block's row, or -1. The whole block calls this.
WARPWAVE_DEVICE int find_request(const Params& p) {
  if (!p.q_indptr.data) return block_index();
  int found = -1;
  for (int index = thread_index(); index < p.requests; index += kThreads) {
    const RequestBounds request = read_bounds(p, {}, p.page_size, index);
    if (uint32(block_index() - request.q_start) < request.q_len) found = index;
  }
  return team_reduce<kThreads>(found, [](int a, int b) { return ww::max(a, b); });
}

WARPWAVE_KERNEL(top_k_indices, kThreads) {
  WARPWAVE_SHARED Shared shared;
  const int token = block_index();
  wait_for_prior_kernel();
  const int index = find_request(p);
  int length = 0;
  if (index >= 0) {
    const RequestBounds request = read_bounds(p, {}, p.page_size, index);
    length = clamp(position_of(request.q_len, request.kv_len, token - request.q_start) + 1, 0, p.width);
  }
  const bool takes_all = length <= p.top_k;
  if (!takes_all) {
    Row(p, length, shared).write_best();
    if (!p.page_table.data) return;
    // Pages are looked up only now, so that the reads are in flight together.
    block_barrier();
  }
  for (int place = thread_index(); place < p.top_k; place += kThreads) {
    int64 entry = place >= length ? -1 : takes_all ? place : p.out.at(token, place);
    if (p.page_table.data && entry >= 0) {
      const int64 page = p.page_table.at(index, uint32(entry) / p.page_size);
      const int64 slot = page * p.page_size + uint32(entry) % p.page_size;
      entry = uint64(page | slot) < 1u << 31 ? slot : -1;
    }
    p.out.set(token, place, entry);
  }
}
