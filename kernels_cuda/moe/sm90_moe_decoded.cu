// One persistent grouped GEMM on 4-bit or FP8 weights and 16-bit inputs, on Hopper.
//
// Constants: those of portable/moe/items.h and kernels_cuda/linear/decoding_pipeline.h.
#include "kernels_cuda/linear/decoding_pipeline.h"
#include "kernels_cuda/moe/own_items.h"

struct Params {
  TensorMap weight_map;
  Matmul matmul;
  Items<kTileTokens, kTileColumns> items;
};

WARPWAVE_KERNEL(sm90_moe_decoded, kThreads, 1) {
  const auto produce = [&](Producer& producer) {
    for_own_items(p.items, [&](int index) {
      const Item item = p.items[index];
      const Part part = {item.expert, item.first_row,    item.rows,        item.first_column,
                         0,           p.matmul.in_width, item.is_only_tile};
      producer.copy(p.weight_map, p.matmul, part, [&](int row) { return p.items.source_row(item, row); });
    });
  };
  const auto consume = [&](Consumer& consumer) {
    for_own_items(p.items, [&](int) {
      const Part part = consumer.next_part();
      consumer.run_part(p.matmul, part, [&](const LaneSums& sums) { sums.write(p.matmul, part); });
    });
  };
  run_pipeline(p.weight_map, produce, consume);
}
