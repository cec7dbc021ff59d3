// Batch prefill on AITER's `mha_batch_prefill`.
#include <stdexcept>

#include "guarded.h"
#include "interface.h"

// What AITER's generators wrote for this variant, and `kDataType`, their name for its dtype. These sources
// share most of Composable Kernel's headers, so one translation unit builds much faster than several.
#include "aiter_variant.h"

namespace {

aiter::mha_batch_prefill_args arguments_of(const WarpwaveAiterPrefill& call) {
  aiter::mha_batch_prefill_args args{};
  args.q_ptr = call.q;
  args.k_ptr = call.k_cache;
  args.v_ptr = call.v_cache;
  args.o_ptr = call.out;
  args.lse_ptr = call.lse;
  args.seqstart_q_ptr = call.q_bounds;
  args.kv_indptr = const_cast<int32_t*>(call.kv_bounds);
  args.kv_page_indices = const_cast<int32_t*>(call.slots);

  args.batch = call.segments;
  args.seqlen_q = call.tokens;
  // The lengths are on the device, so the grid allows for one segment that has every row.
  args.max_seqlen_q = call.tokens;
  args.seqlen_k = args.num_total_pages = call.slot_limit;
  args.hdim_q = args.hdim_v = call.head_dim;
  args.nhead_q = call.q_heads;
  args.nhead_k = call.kv_heads;

  args.stride_q = call.q_stride;
  args.nhead_stride_q = call.q_head_stride;
  args.stride_o = call.out_stride;
  args.nhead_stride_o = call.out_head_stride;
  args.nhead_stride_lse = call.tokens;
  args.stride_k = args.stride_v = call.slot_stride;
  args.nhead_stride_k = args.nhead_stride_v = call.kv_head_stride;

  args.scale_s = call.scale;
  args.scale_p = args.scale_o = 1.0f;
  args.logits_soft_cap = call.soft_cap;
  // A window without ends stands in for no mask, so that one variant serves both.
  args.mask_type = static_cast<ck_tile::index_t>(mask_enum::mask_bottom_right);
  args.window_size_left = -1;
  args.window_size_right = call.causal ? 0 : -1;
  return args;
}

}  // namespace

const char* warpwave_aiter_prefill_v1(const WarpwaveAiterPrefill* call, void* stream) {
  return warpwave::guarded([&] {
    const ck_tile::stream_config config{static_cast<hipStream_t>(stream)};
    const float status = aiter::mha_batch_prefill(arguments_of(*call), config, kDataType, /*is_group_mode=*/true,
                                                  mask_enum::mask_bottom_right, bias_enum::no_bias,
                                                  /*has_lse=*/true, /*use_ext_asm=*/false);
    if (status < 0) throw std::runtime_error("mha_batch_prefill has no kernel for the call");
  });
}
