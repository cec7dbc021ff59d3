// x W^T on Hopper, where x has the weights' own type: 16 bits, or FP8. Persistent blocks take tiles with all of K, so
// nothing is merged. x is wgmma's A operand, which lets a tile have as few rows of weights as it takes to fill the GPU.
// To multicast x within a cluster is slower.
//
// A *panel* is 128 bytes of each row. In FP8 it has one scale of x, and its sum, of only 14 bits, is added in float32.
// The prior kernel is then the one that quantises x, so the weights are read without waiting for it.
//
// Warps: two consumer warpgroups take 64 tokens each, or with fewer tokens every other panel. One warp each copies
// weights, x and scales. Stages: one ring, with a panel for each consumer that has its own.
//
// Constants: those of portable/linear/matmul.h, kGroupRows (1 without blocks), kTokens, kRows, kStages, kSharedBytes.
#include "kernels_cuda/primitives/ring.h"
#include "kernels_cuda/primitives/wgmma.h"
#include "portable/linear/matmul.h"
#include "portable/primitives/vectors.h"

struct Params {
  TensorMap weight_map, x_map;
  Matmul matmul;
  const float* x_scales;  // [panel, token]
  int tokens, token_tiles, column_tiles, panels;
};

constexpr bool kIsScaled = kIsFp8<Stored>, kHasBlocks = kGroupRows > 1;
constexpr int kConsumers = 256, kThreads = kConsumers + (2 + kIsScaled) * 32, kPanelBytes = 128;
constexpr int kPanels = kTokens > 64 ? 1 : 2, kTiles = kRows / 8, kColumns = kRows / kRowsPerColumn;
/// A tile's rows are one run of the matrix, or one of the gate's half and one of the other.
constexpr int kRuns = kGated && !kInterleaved ? 2 : 1, kRunRows = kRows / kRuns;
/// So many tiles of tokens go through all the weights together, while L2 holds them.
constexpr int kBand = 16;

/// With under 64 tokens, wgmma takes what follows them for the others, whose results are dropped.
struct Stage {
  static constexpr int kBytes = kPanels * (kTokens + kRows) * kPanelBytes;
  uint32 address;

  WARPWAVE_DEVICE uint32 x(int panel, int token) const { return address + (panel * kTokens + token) * kPanelBytes; }
  WARPWAVE_DEVICE uint32 weights(int panel, int row) const { return x(kPanels, panel * kRows + row); }
};

struct alignas(16) Scales {
  float of_tile[16], of_token[ww::max(kTokens, 64)];
};

struct Shared {
  uint8 stages[kStages][Stage::kBytes];
  Scales scales[kStages][kPanels];
  float2 traded[kPanels == 2 ? kTiles * kConsumers : 1];
  uint64 barriers[kStages][2];
  Column columns[kColumns];
};
static_assert(sizeof(Shared) <= kSharedBytes);

WARPWAVE_DEVICE Shared& shared() { return *reinterpret_cast<Shared*>(dynamic_shared); }
WARPWAVE_DEVICE int column_of(int panel) { return panel * int(kPanelBytes / sizeof(Stored)); }
using Stages = Ring<Stage, kStages>;

struct Tile {
  int first_token, first_column;

  WARPWAVE_DEVICE int first_row(const Params& p, int run) const {
    return kRuns == 2 ? run * p.matmul.out_width + first_column : first_column * kRowsPerColumn;
  }
};

template <typename Function>
WARPWAVE_DEVICE void for_own_tiles(const Params& p, Function take) {
#pragma unroll 1
  for (uint32 index = blockIdx.x; index < p.token_tiles * p.column_tiles; index += gridDim.x) {
    uint32 token_tile = 0, column_tile = index;
    if (p.token_tiles > 1) {
      const uint32 first = index / (kBand * p.column_tiles) * kBand, own = index - first * p.column_tiles;
      const uint32 band = ww::min<uint32>(p.token_tiles - first, kBand);
      token_tile = first + own % band, column_tile = own / band;
    }
    take(Tile{int(token_tile * kTokens), int(column_tile * kColumns)});
  }
}

/// Calls `fill(tile, first_panel)` for each stage, once it is empty.
template <typename Fill>
WARPWAVE_DEVICE void produce(const Params& p, Stages& ring, Fill fill) {
  for_own_tiles(p, [&](Tile tile) {
#pragma unroll 1
    for (int panel = 0; panel < p.panels; panel += kPanels, ring.advance()) ring.wait_until_empty(), fill(tile, panel);
  });
}

WARPWAVE_DEVICE void copy_weights(const Params& p, Stages ring) {
  const uint64 policy = cache_policy(p.token_tiles == 1);
  produce(p, ring, [&](Tile tile, int panel) {
    ring.full().expect_bytes(kPanels * kRows * kPanelBytes);
#pragma unroll
    for (int i = 0; i < kPanels * kRuns; ++i) {
      tma_load(ring.tile().weights(0, i * kRunRows), p.weight_map, ring.full(), column_of(panel + i / kRuns),
               tile.first_row(p, i % kRuns), 0, 0, policy);
    }
    ring.full().arrive();
  });
}

WARPWAVE_DEVICE void copy_x(const Params& p, Stages ring) {
  produce(p, ring, [&](Tile tile, int panel) {
    ring.full().expect_bytes(kPanels * kTokens * kPanelBytes);
#pragma unroll
    for (int i = 0; i < kPanels; ++i)
      tma_load(ring.tile().x(i, 0), p.x_map, ring.full(), column_of(panel + i), tile.first_token, 0, 0);
    ring.full().arrive();
  });
}

/// Past the last token, row or panel, the scale of the last serves.
WARPWAVE_DEVICE void copy_scales(const Params& p, Stages ring) {
  const int lane = lane_index(), own_row = lane % 16 * 8;
  produce(p, ring, [&](Tile tile, int first_panel) {
    const auto panel = [&](int i) { return ww::min(first_panel + i, p.panels - 1); };
    Scales* scales = shared().scales[ring.slot];
#pragma unroll
    for (int n = 0; n < kPanels * ceil_div(kTokens, 32); ++n) {
      const int token = n / kPanels * 32 + lane;
      const float* of_panel = p.x_scales + int64(panel(n % kPanels)) * p.tokens;
      cp_async_word(shared_address(scales[n % kPanels].of_token + token),
                    of_panel + ww::min(tile.first_token + token, p.tokens - 1));
    }
    if (kHasBlocks && lane < 16 * kPanels && own_row < kRows) {
      const uint32 row =
          ww::min(tile.first_row(p, own_row / kRunRows) + own_row % kRunRows, p.matmul.out_width * kRowsPerColumn - 1);
      cp_async_word(shared_address(scales[lane / 16].of_tile + lane % 16),
                    p.matmul.group_scales.at(0, row / kGroupRows, panel(lane / 16)));
    }
    ring.full().arrive_after_copies();
  });
  // A thread must not end before the arrivals that it has promised.
  cp_async_commit();
  cp_async_wait<0>();
}

class Consumer {
  using Sums = float[kTiles][4];

 public:
  WARPWAVE_DEVICE Consumer(const Params& p, Stages ring) : p_(p), ring_(ring) {}

  WARPWAVE_DEVICE void run(Tile tile) {
    const Column column(p_.matmul.epilogue, 0, p_.matmul.out_width, tile.first_column + threadIdx.x % kColumns);
    Sums sums = {};
#pragma unroll 1
    for (int panel = 0; panel < p_.panels; panel += kPanels) {
      if constexpr (kIsScaled) {
        add_scaled_panel(sums);
      } else {
        start_panel<true>(sums), finish_panel(sums);
      }
    }

    // The other warpgroup may still be writing the last tile.
    named_barrier_wait(1, kConsumers);
    if (threadIdx.x < kColumns) shared().columns[threadIdx.x] = column;
    if constexpr (kPanels == 2) {
#pragma unroll
      for (int n = 0; n < kTiles; ++n) shared().traded[n * kConsumers + (threadIdx.x ^ 128)] = pair(sums[n], !group_);
    }
    named_barrier_wait(1, kConsumers);
    if constexpr (kPanels == 2) {
      write(tile, group_, [&](int n) {
        const float2 own = pair(sums[n], group_), other = shared().traded[n * kConsumers + threadIdx.x];
        return float2{own.x + other.x, own.y + other.y};
      });
    } else {
#pragma unroll
      for (int r = 0; r < 2; ++r) write(tile, r, [&](int n) { return pair(sums[n], r); });
    }
  }

 private:
  WARPWAVE_DEVICE static float2 pair(const float (&sums)[4], int r) {
    return {r ? sums[2] : sums[0], r ? sums[3] : sums[1]};
  }

  /// Each lane has two.
  WARPWAVE_DEVICE int token(int r) const { return threadIdx.x / 32 % (8 / kPanels) * 16 + 8 * r + lane_index() / 4; }
  WARPWAVE_DEVICE int own_panel() const { return kPanels == 2 ? group_ : 0; }

  template <bool kAdd>
  WARPWAVE_DEVICE void start_panel(Sums& sums) const {
    const Stage stage = ring_.tile();
    const uint64 x =
        matrix_descriptor(SharedTile<64, kPanelBytes>{stage.x(own_panel(), 64 * (group_ - own_panel()))}, 0);
    const uint64 weights = matrix_descriptor(SharedTile<kRows, kPanelBytes>{stage.weights(own_panel(), 0)}, 0);
    ring_.wait_until_full();
    if constexpr (kAdd) fence_registers(sums);
    wgmma_fence();
    wgmma<Stored, kRows, false, kAdd>(sums, x, weights);
#pragma unroll
    for (int step = 1; step < 4; ++step) wgmma<Stored, kRows, false, true>(sums, x + 2 * step, weights + 2 * step);
    wgmma_commit();
  }

  WARPWAVE_DEVICE void finish_panel(Sums& sums) {
    wgmma_wait<0>();
    fence_registers(sums);
    ring_.empty().arrive_if(lane_index() == 0);
    ring_.advance();
  }

  WARPWAVE_DEVICE void add_scaled_panel(Sums& sums) {
    Sums products, factors;
    start_panel<false>(products);
    const Scales& scales = shared().scales[ring_.slot][own_panel()];
#pragma unroll
    for (int n = 0; n < 4 * kTiles; ++n)
      factors[n / 4][n % 4] = scales.of_token[token(n % 4 / 2)] * (kHasBlocks ? scales.of_tile[n / 4] : 1.0f);
    finish_panel(products);
#pragma unroll
    for (int n = 0; n < 4 * kTiles; ++n)
      sums[n / 4][n % 4] = multiply_add(products[n / 4][n % 4], factors[n / 4][n % 4], sums[n / 4][n % 4]);
  }

  /// `sums_of(n)` are the lane's two with the `n`th eight rows.
  template <typename SumsOf>
  WARPWAVE_DEVICE void write(Tile tile, int r, SumsOf sums_of) const {
    if (token(r) >= ww::min(p_.tokens - tile.first_token, kTokens)) return;
    constexpr int kStep = kInterleaved ? 4 : 8;
    const int first = lane_index() % 4 * kStep / 4, end = p_.matmul.out_width - tile.first_column - first;
    T* row = p_.matmul.out.at(tile.first_token + token(r)) + tile.first_column + first;
#pragma unroll
    for (int n = 0; n < kTiles / kRuns; ++n) {
      const Column* own = shared().columns + first + kStep * n;
      const float2 sums = sums_of(n), ups = kRuns == 2 ? sums_of(n + kTiles / 2) : sums;
      if constexpr (kInterleaved) {
        const T result = from_float<T>(own->result(sums.x, sums.y));
        if (kStep * n < end) row[kStep * n] = result;
      } else {
        const uint32 results = pack_pair<T>(own[0].result(sums.x, ups.x), own[1].result(sums.y, ups.y));
        if (kStep * n < end) *reinterpret_cast<uint32*>(row + kStep * n) = results;
      }
    }
  }

  const Params& p_;
  Stages ring_;
  const int group_ = warp_index() / 4;
};

WARPWAVE_KERNEL(sm90_linear_gemm, kThreads, 1) {
  const Stages ring(shared().stages, shared().barriers);
  const int role = warp_index() - kConsumers / 32;
  if (threadIdx.x == kConsumers) prefetch_tensor_map(p.weight_map), prefetch_tensor_map(p.x_map);
  if (threadIdx.x < kStages) {
    const Stages own(ring, threadIdx.x);
    own.full().init(2 + 32 * kIsScaled), own.empty().init(kConsumers / 32);
    fence_async_proxy();
  }
  __syncthreads();
  kIsScaled&& role == 0 ? allow_next_kernel() : wait_for_prior_kernel();

  if (role < 0) {
    Consumer consumer(p, ring);
    for_own_tiles(p, [&](Tile tile) { consumer.run(tile); });
  } else if (kIsScaled && role == 2) {
    copy_scales(p, ring);
  } else if (elect_one()) {
    role == 0 ? copy_weights(p, ring) : copy_x(p, ring);
  }
}
