// Attention with heads over 256 for wide tiles, on Hopper. A block takes one item of item_schedule.h, of 128 rows.
//
// A warpgroup's registers hold 64 rows of half the output. So the two consumers go over the keys once for each half;
// or if the item has only 64 rows, once, each for its own half. The scores are worked out twice either way, which costs
// less than to fetch the keys twice as often.
// Stages: all the queries, and a ring that the producer warpgroup fills with 128 columns of 64 keys or values at a
// time.
//
// Constants: those of item_row.h and carry.h, kPageSize, kIsWhole, kStages.
#include "kernels_cuda/primitives/online_softmax.h"
#include "kernels_cuda/primitives/ring.h"
#include "kernels_cuda/primitives/wgmma.h"
#include "portable/attention/item_row.h"
#include "portable/attention/queries.h"

constexpr int kGroupThreads = 128, kGroupRows = 64, kStepKeys = 2 * kKeys, kStageColumns = 128;
constexpr int kKeyStages = kHeadDim / kStageColumns, kHalfStages = kKeyStages / 2;
static_assert(kTileRows == 2 * kGroupRows && kValueDim == kHeadDim && kThreads == 3 * kGroupThreads);
using QueryTile = SharedTile<kTileRows, kHeadDim * sizeof(T)>;
using Stage = SharedTile<kStepKeys, kStageColumns * sizeof(T)>;

struct Shared {
  uint8 queries[QueryTile::kBytes], stages[kStages][Stage::kBytes];
  uint64 barriers[kStages][2];
  Item item;
};
static_assert(sizeof(Shared) <= kSharedBytes);

WARPWAVE_DEVICE Shared& shared() { return *reinterpret_cast<Shared*>(dynamic_shared); }

/// The order of the stages, which both sides follow.
struct Walk {
  Ring<Stage, kStages> ring = {shared().stages, shared().barriers};
  const Item& item = shared().item;
  const int first_key = wave_uniform(item.keys.begin / kStepKeys * kStepKeys);
  /// An item with no keys still takes a step, all hidden, and so writes its zeros the usual way.
  const int end_key = wave_uniform(ww::max(item.keys.end, first_key + 1));
  const int passes = wave_uniform(item.end_row - item.first_row > kGroupRows ? 2 : 1);
};

class Producer : Walk {
  static constexpr int kRowsAtOnce = kGroupThreads / 8, kOwnKeys = kStepKeys / kRowsAtOnce;
  static constexpr uint32 kPageKeys = kPageSize > 0 ? kPageSize : 1;

 public:
  WARPWAVE_DEVICE void run(const Params& p) {
    look_up(p, first_key, next_pages_);
    copy_queries(p);
    for (int pass = 0; pass < passes; ++pass) {
      for (int key = first_key; key < end_key; key += kStepKeys) {
        uint32 pages[kOwnKeys];
#pragma unroll
        for (int i = 0; i < kOwnKeys; ++i) pages[i] = ww::min<uint32>(next_pages_[i], p.pages - 1);
        look_up(p, key + kStepKeys < end_key ? key + kStepKeys : first_key, next_pages_);
        copy_stages(p.k, p.head_dim, key, pages, 0, kKeyStages);
        copy_stages(p.v, p.value_dim, key, pages, pass * kHalfStages, kKeyStages / passes);
      }
    }
    // A thread must not end before the arrivals that it has promised.
    cp_async_commit();
    cp_async_wait<0>();
  }

 private:
  WARPWAVE_DEVICE static uint32 own_row() { return threadIdx.x / 8; }
  WARPWAVE_DEVICE static uint32 own_chunk() { return threadIdx.x % 8; }

  /// The keys are put in such an order that a lane's scores are of runs of four, as `ItemRow` has them.
  WARPWAVE_DEVICE static int own_key(int key, int i) {
    return key + i * kRowsAtOnce + own_row() % 8 / 2 * 4 + own_row() / 8 * 2 + own_row() % 2;
  }

  /// No other key is read: it may hold NaN, and its entry of the table anything.
  WARPWAVE_DEVICE bool is_live(int key) const { return key >= keys_.begin && key < keys_.end; }

  WARPWAVE_DEVICE void look_up(const Params& p, int key, uint32 (&pages)[kOwnKeys]) const {
    const Indices& table = p.page_table;
#pragma unroll
    for (int i = 0; i < kOwnKeys; ++i) {
      const int64 entry = item.request.kv_start + uint32(own_key(key, i)) / kPageKeys;
      pages[i] = kPageSize > 0 ? 0 : entry;
      if (kPageSize > 0 && is_live(own_key(key, i)))
        pages[i] = *page_entry(table, item.request_index * table.row_stride + entry * table.stride);
    }
  }

  /// They land with the first stage.
  WARPWAVE_DEVICE void copy_queries(const Params& p) const {
    const QueryTile tile = {shared_address(shared().queries)};
#pragma unroll 1
    for (int row = own_row(); row < passes * kGroupRows; row += kRowsAtOnce) {
      const RowPlace place =
          place_row(p.group, item.request.q_start, item.kv_head, ww::min(item.first_row + row, item.end_row - 1));
      const T* from = p.q.at(place.token, place.head) + own_chunk() * 8;
#pragma unroll
      for (int chunk = 0; chunk < kHeadDim / 8; chunk += 8) {
        const bool is_within = kIsWhole || (chunk + own_chunk()) * 8 < p.head_dim;
        cp_async_chunk<false>(tile.chunk(row, own_chunk(), chunk), from + chunk * 8, is_within);
      }
    }
  }

  WARPWAVE_DEVICE void copy_stages(const View<T, 4>& cache, int width, int key, const uint32 (&pages)[kOwnKeys],
                                   int first_stage, int count) {
    int column = first_stage * kStageColumns + own_chunk() * 8;
    const T* rows[kOwnKeys];
#pragma unroll
    for (int i = 0; i < kOwnKeys; ++i)
      rows[i] = cache.at(pages[i], uint32(own_key(key, i)) % kPageKeys, item.kv_head) + column;
#pragma unroll 1
    for (; count > 0; --count, column += kStageColumns, ring.advance()) {
      ring.wait_until_empty();
#pragma unroll
      for (int i = 0; i < kOwnKeys; ++i) {
#pragma unroll
        for (int chunk = 0; chunk < kStageColumns / 8; chunk += 8) {
          cp_async_chunk<false>(ring.tile().chunk(own_row(), own_chunk(), chunk) + i * kRowsAtOnce * 128,
                                rows[i] + chunk * 8,
                                is_live(own_key(key, i)) && (kIsWhole || column + chunk * 8 < width));
        }
        rows[i] += kStageColumns;
      }
      ring.full().arrive_after_copies();
    }
  }

  const KeyRange keys_ = item.keys;
  uint32 next_pages_[kOwnKeys];
};

/// A lane's scores of one row with kKeys keys.
struct RowScores {
  float (*tiles)[4];
  int row;

  WARPWAVE_DEVICE float& operator[](int i) { return tiles[i / 2][2 * row + i % 2]; }

  WARPWAVE_DEVICE void operator*=(float factor) {
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) (*this)[i] *= factor;
  }
};

class Consumer : Walk {
  static constexpr int kOutputTiles = kHalfStages * kStageColumns / 8;
  using Output = float[kOutputTiles][4];
  using Softmax = OnlineSoftmax<T, 2>;

 public:
  WARPWAVE_DEVICE void run(const Params& p) {
#pragma unroll
    for (int r = 0; r < 2; ++r)
      rows_[r].begin(p, item, item.first_row + first_row() + warp_ % 4 * 16 + 8 * r + lane_index() / 4);
#pragma unroll 1
    for (int pass = 0; pass < passes; ++pass) attend(p, passes == 1 ? warp_ / 4 : pass);
  }

 private:
  WARPWAVE_DEVICE int first_row() const { return passes == 1 ? 0 : warp_ / 4 * kGroupRows; }

  WARPWAVE_DEVICE void attend(const Params& p, int half) {
    const float scale = score_scale(p, item.kv_head);
    Softmax softmax(1.0f);
    Output output = {};
    Carry<kOutputTiles>::Memory carried;
    Carry<kOutputTiles> carry(carried);
#pragma unroll 1
    for (int key = first_key; key < end_key; key += kStepKeys) {
      float scores[kStepKeys / 8][4];
      multiply_keys(scores);
      if (passes == 1 && half == 1) skip_half();
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        RowScores own = {scores + n / 2 * kKeys / 8, n % 2};
        rows_[n % 2].make_logits(p, item, own, key + n / 2 * kKeys, scale, item.visible_to_all);
      }
      softmax.weigh(scores);
      if (softmax.must_rescale()) softmax.rescale(output, carry, key);
      uint32 weights[kStepKeys / 16][4];
      Softmax::pack(weights, scores);
      multiply_values(output, weights);
      if (passes == 1 && half == 0) skip_half();
      carry.fold_if_due<kStepKeys>(key, output, softmax.lane_sums());
    }
    carry.add_to(end_key, output, softmax.lane_sums());
#pragma unroll
    for (int r = 0; r < 2; ++r) write_row(p, output, softmax.total(r), r, half);
  }

  /// Calls `start(i)` for each of so many stages, and releases each once its products are done.
  template <int kCount, typename Start>
  WARPWAVE_DEVICE void through_stages(Start start) {
    MBarrier used;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      ring.wait_until_full();
      fence_async_proxy();
      wgmma_fence();
      start(i);
      wgmma_commit();
      if (i > 0) wgmma_wait<1>(), used.arrive_if(lane_index() == 0);
      used = ring.empty();
      ring.advance();
    }
    wgmma_wait<0>();
    used.arrive_if(lane_index() == 0);
  }

  /// The values that are the other warpgroup's.
  WARPWAVE_DEVICE void skip_half() {
#pragma unroll
    for (int i = 0; i < kHalfStages; ++i) ring.wait_until_full(), ring.release();
  }

  WARPWAVE_DEVICE void multiply_keys(float (&scores)[kStepKeys / 8][4]) {
    const uint64 queries = matrix_descriptor(QueryTile{shared_address(shared().queries) + first_row() * 128}, 0);
    through_stages<kKeyStages>([&](int stage) {
      const uint64 keys = matrix_descriptor(ring.tile(), 0);
#pragma unroll
      for (int step = 0; step < kStageColumns / 16; ++step) {
        const uint64 a = queries + ((2 * stage + step / 4) * QueryTile::kPanelBytes + step % 4 * 32) / 16;
        const uint64 b = keys + (step / 4 * Stage::kPanelBytes + step % 4 * 32) / 16;
        if (stage + step == 0) wgmma<T, kStepKeys, false, false>(scores, a, b);
        if (stage + step > 0) wgmma<T, kStepKeys, false, true>(scores, a, b);
      }
    });
    fence_registers(scores);
  }

  WARPWAVE_DEVICE void multiply_values(Output& output, uint32 (&weights)[kStepKeys / 16][4]) {
    fence_registers(output), fence_registers(weights);
    through_stages<kHalfStages>([&](int stage) {
#pragma unroll
      for (int step = 0; step < kStepKeys / 16; ++step) {
        wgmma<T, kStageColumns, true, true>(output + stage * kStageColumns / 8, weights[step],
                                            matrix_descriptor(ring.tile(), 0) + step * 16 * 128 / 16);
      }
    });
    fence_registers(output), fence_registers(weights);
  }

  template <typename Element>
  WARPWAVE_DEVICE static void store_row(Element* to, int end, const Output& output, int r, float factor) {
#pragma unroll
    for (int n = 0; n < kOutputTiles; ++n)
      store_vector<true>(to, 1, 8 * n, end,
                         make_vector<Element, 2>([&](int j) { return output[n][2 * r + j] * factor; }));
  }

  WARPWAVE_DEVICE void write_row(const Params& p, const Output& output, Softmax::Total total, int r, int half) const {
    const float sink = rows_[r].sink(p, item), higher = ww::fmax(total.lse, sink);
    const bool has_sink = sink != -infinity();
    const float own = has_sink ? fast_exp2(total.lse - higher) : 1.0f,
                sum = has_sink ? own + fast_exp2(sink - higher) : 1.0f;
    const float factor = total.factor * p.v_scale[item.kv_head] * own / sum;
    const int first = half * kOutputTiles * 8 + lane_index() % 4 * 2;
    const auto write = [&](auto* row) {
      store_row(row + first, kIsWhole ? kValueDim : p.value_dim - first, output, r, factor);
    };
    rows_[r].write(p, item, has_sink ? higher + fast_log2(sum) : total.lse, first == 0, write, write);
  }

  const int warp_ = warp_index() - 4;
  ItemRow<4, 1> rows_[2];
};

WARPWAVE_KERNEL(sm90_attention_large, kThreads, 1) {
  wait_for_prior_kernel();
  // The grid is the most that the shapes allow.
  if (block_index() >= p.schedule->items[kShape]) return;
  const Item item = find_item(p, block_index());
  if (threadIdx.x == 0) {
    shared().item = item;
    Ring<Stage, kStages>(shared().stages, shared().barriers).init(kGroupThreads, 2 * kGroupThreads / 32);
  }
  __syncthreads();
  if (warp_index() < 4) {
    release_registers<56>();
    Producer().run(p);
  } else {
    claim_registers<224>();
    Consumer().run(p);
  }
}
