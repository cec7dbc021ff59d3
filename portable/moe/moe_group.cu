// Puts the (token, choice) pairs in order of expert, with a block per expert, and lists the tiles.
//
// Every block counts all the pairs itself, which spares a second launch. Only counts are summed atomically, so the
// order of rows is fixed.
//
// Constants: kThreads, kTopK, kTileRows, kMostExperts.
#include "portable/moe/tiles.h"
#include "portable/primitives/reduce.h"
#include "portable/primitives/views.h"

struct Params {
  Indices expert_ids, expert_map;
  int* token_of_row;
  int* row_of_pair;  // -1 for a pair that is skipped.
  ExpertRows* expert_of_tile;
  int* tile_count;
  int pairs, experts, known_ids;
};

constexpr int kBatch = 8;

/// The local experts of a thread's next pairs, -1 where skipped. No branch parts the reads, so all are in flight.
WARPWAVE_DEVICE void read_experts(const Params& p, int first_pair, int (&experts)[kBatch]) {
  int64 ids[kBatch];
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    const uint32 pair = smaller(first_pair + i * kThreads, p.pairs - 1);
    ids[i] = p.expert_ids.at(pair / kTopK, pair % kTopK);
  }
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    const bool is_known = uint64(ids[i]) < uint64(p.known_ids) && first_pair + i * kThreads < p.pairs;
    ids[i] = is_known ? ids[i] : -1;
  }
  if (p.expert_map.data) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (ids[i] >= 0) ids[i] = p.expert_map[ids[i]];
    }
  }
#pragma unroll
  for (int i = 0; i < kBatch; ++i) experts[i] = uint64(ids[i]) < uint64(p.experts) ? int(ids[i]) : -1;
}

struct Counts {
  int rows, tiles;
};

WARPWAVE_KERNEL(moe_group, kThreads) {
  WARPWAVE_SHARED uint32 rows_of[kMostExperts];
  const int expert = block_index(), thread = thread_index();
  for (int other = thread; other <= expert; other += kThreads) rows_of[other] = 0;
  block_barrier();
  wait_for_prior_kernel();

  int matches = 0, experts[kBatch];
  for (int first = thread; first < p.pairs; first += kBatch * kThreads) {
    read_experts(p, first, experts);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      matches += experts[i] == expert;
      if (uint32(experts[i]) <= uint32(expert)) atomic_add(&rows_of[experts[i]], 1);
      if (expert == 0 && experts[i] < 0 && first + i * kThreads < p.pairs) p.row_of_pair[first + i * kThreads] = -1;
    }
  }
  // Its barrier also publishes `rows_of`.
  int row = block_sum_before<kThreads>(matches);

  Counts before = {};
  for (int other = thread; other < expert; other += kThreads) {
    before.rows += rows_of[other];
    before.tiles += ceil_div<uint32>(rows_of[other], kTileRows);
  }
  before = team_reduce<kThreads>(before, [](Counts a, Counts b) { return Counts{a.rows + b.rows, a.tiles + b.tiles}; });
  const int rows = rows_of[expert], tiles = ceil_div(rows, kTileRows);
  for (int tile = thread; tile < tiles; tile += kThreads) {
    p.expert_of_tile[before.tiles + tile] = {expert, before.rows, rows, before.tiles};
  }
  if (thread == 0 && expert == p.experts - 1) *p.tile_count = before.tiles + tiles;

  row += before.rows;
  for (int first = thread; matches > 0 && first < p.pairs; first += kBatch * kThreads) {
    if (p.pairs > kBatch * kThreads) read_experts(p, first, experts);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (experts[i] != expert) continue;
      const uint32 pair = first + i * kThreads;
      p.token_of_row[row] = pair / kTopK;
      p.row_of_pair[pair] = row++;
      --matches;
    }
  }
}
