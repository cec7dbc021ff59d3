// Gives each pair its row, in order of expert and then of token, and lists the tiles.
//
// Constants: those of pairs.h.
#include "portable/moe/pairs.h"
#include "portable/primitives/reduce.h"

/// Turns `next_row` from the block's counts, if it is the only one, into where its pairs of each expert start.
WARPWAVE_DEVICE void find_starts(const Params& p, uint32 (&next_row)[kMaxExperts]) {
  // Rows in the low word and tiles in the high, so that one scan sums both.
  WARPWAVE_SHARED uint64 carried;
  uint64 passed = 0;
  for (int first = 0; first < p.experts; first += kThreads) {
    const int expert = first + thread_index();
    int rows = 0, in_earlier_blocks = 0;
    if (expert < p.experts && !p.counts) rows = next_row[expert];
    if (expert < p.experts && p.counts) {
#pragma unroll 16
      for (int block = 0; block < p.blocks; ++block) {
        const int count = p.counts[block * p.experts + expert];
        rows += count;
        in_earlier_blocks += block < block_index() ? count : 0;
      }
    }
    const int tiles = ceil_div<uint32>(rows, kTileRows);
    const uint64 own = uint64(tiles) << 32 | uint32(rows), before = passed + block_sum_before<kThreads>(own);
    const int first_row = uint32(before), first_tile = before >> 32;
    if (expert < p.experts) next_row[expert] = first_row + in_earlier_blocks;
    if (p.ends && expert < p.experts && block_index() == 0) p.ends[expert] = first_row + rows;
    for (int tile = block_index(); tile < tiles; tile += p.blocks) {
      p.expert_of_tile[first_tile + tile] = {expert, first_row, rows, first_tile};
    }
    if (thread_index() == kThreads - 1) carried = before + own;
    block_barrier();
    passed = carried;
  }
  if (block_index() == 0 && thread_index() == 0) *p.tile_count = passed >> 32;
}

/// Of the lanes of this wave that have the same expert: how many there are, how many come before, and the first's
/// thread.
struct Sharers {
  int count = 0, rank = 0, first = 0;

  WARPWAVE_DEVICE Sharers(const Vector<int, 4> (&experts)[kThreads / 4], int expert) {
#pragma unroll
    for (int run = kWaveSize / 32 - 1; run >= 0; --run) {
      const int start = thread_index() / kWaveSize * kWaveSize + 32 * run, before = thread_index() - start;
      uint32 same = 0;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const Vector<int, 4> others = experts[start / 4 + i];
#pragma unroll
        for (int j = 0; j < 4; ++j) same |= uint32(others.item[j] == expert) << (4 * i + j);
      }
      count += popcount(same), rank += popcount(same & uint32((1ull << clamp(before, 0, 32)) - 1));
      if (same) first = start + popcount(~same & (same - 1));
    }
  }
};

WARPWAVE_KERNEL(moe_group, kThreads) {
  WARPWAVE_SHARED uint32 next_row[kMaxExperts];
  WARPWAVE_SHARED Vector<int, 4> experts[kThreads / 4];
  WARPWAVE_SHARED int first_rows[kThreads];
  if (p.counts) {
    wait_for_prior_kernel();
  } else {
    count_pairs(p, next_row);
  }
  find_starts(p, next_row);

  for (int round = 0; round < p.rounds; ++round) {
    const uint32 pair = own_pair(p, round);
    const int live = ww::min<int>(p.pairs - (pair - thread_index()), kThreads);
    if (live <= 0) break;
    const int expert = experts[thread_index() / 4].item[thread_index() % 4] = expert_of(p, pair);
    block_barrier();
    const Sharers sharers(experts, expert);
    // The waves take turns, so that the order is that of the pairs.
    for (int turn = 0; turn * kWaveSize < live; ++turn) {
      if (turn == thread_index() / kWaveSize && expert >= 0 && sharers.rank == 0)
        first_rows[thread_index()] = atomic_add(&next_row[expert], sharers.count);
      block_barrier();
    }
    const int row = expert < 0 ? -1 : first_rows[sharers.first] + sharers.rank;
    if (pair < p.pairs) p.row_of_pair[pair] = row;
    if (expert >= 0) p.token_of_row[row] = pair / kTopK;
  }
}
