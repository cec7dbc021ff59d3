// Persistent attention for tiles of 128 rows on mma.sync. Hopper needs it only for unaligned tensors.
//
// Warps: eight, of 16 rows each. Each also copies a strip of keys or of values.
// Stages: kStages of kKeys keys and values, filled by cp.async. One block barrier a step both publishes and frees one.
//
// Constants: those of problem.h, kKeys (per stage), kStages.
// Alias: tile_mma
#include "kernels_cuda/attention/tile_items.h"
#include "kernels_cuda/attention/warp_attention.h"

constexpr int kWarps = kTileRows / kWarpRows, kStrips = kKeys / kStripKeys;
static_assert(2 * kStrips <= kWarps, "each warp copies at most one strip, of keys or of values");

WARPWAVE_DEVICE void attend_item(const Params& p, const Item& item, int warp) {
  const auto keys_in = [](int stage) { return KeyTile{shared_address(dynamic_shared) + stage * kStageBytes}; };
  const auto values_in = [&](int stage) { return ValueTile{keys_in(stage).address + KeyTile::kBytes}; };
  const PageTable table(p, item.source);
  const int row = warp % kStrips * kStripKeys;
  const auto strip_key = [&](int tile) { return item.first_key + tile * kKeys + row; };
  const auto start_copy = [&](int tile, uint32 page) {
    if (tile < item.key_tiles && warp < kStrips) {
      StripCopier<kHeadDim>(p.k, item.source).copy(p, keys_in(tile % kStages), row, strip_key(tile), page);
    } else if (tile < item.key_tiles && warp < 2 * kStrips) {
      StripCopier<kValueDim>(p.v, item.source).copy(p, values_in(tile % kStages), row, strip_key(tile), page);
    }
    cp_async_commit();
  };

  const WarpWork work = item.work_of(warp);
  WarpCarry::Memory carried;
  WarpAttention<false> attention(p, work, carried);
#pragma unroll
  for (int tile = 0; tile < kStages - 1; ++tile) start_copy(tile, table.find(strip_key(tile)));
  uint32 next_page = table.find(strip_key(kStages - 1));
  attention.prepare_query();
  for (int tile = 0; tile < item.key_tiles; ++tile) {
    cp_async_wait<kStages - 2>();
    __syncthreads();
    start_copy(tile + kStages - 1, next_page);
    next_page = table.find(strip_key(tile + kStages));
    if (work.rows() == 0) continue;
    attention.attend(p, keys_in(tile % kStages), values_in(tile % kStages), item.first_key + tile * kKeys);
  }
  attention.write(p, work, item.split_of(warp));
  item.post_merge_job(p, warp);
}

WARPWAVE_KERNEL(sm80_attention_prefill, kWarps * 32, 1) {
  int64& claimed = *reinterpret_cast<int64*>(dynamic_shared + kStages * kStageBytes);
  wait_for_prior_kernel();
  for (int64 index = blockIdx.x; index < item_count(p); index = claimed) {
    const Item item = find_item(p, index);
    if (item.key_tiles > 0) attend_item(p, item, warp_index());
    __syncthreads();
    if (threadIdx.x == 0) claimed = claim_item(p, gridDim.x, index);
    __syncthreads();
  }
}
