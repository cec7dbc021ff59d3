// Paged decode on AITER's `pa_v1`.
#include "guarded.h"
#include "interface.h"

// AITER's template, rendered for this variant. It has no header, so this is also the only declaration of `pa_v1`.
#include "aiter_variant.h"

const char* warpwave_aiter_decode_v1(const WarpwaveAiterDecode* call, void* stream) {
  return warpwave::guarded([&] {
    // AITER declares its inputs without const, and only reads them.
    pa_v1(call->out, call->partials, const_cast<void*>(call->q), const_cast<void*>(call->k_cache),
          const_cast<void*>(call->v_cache), const_cast<int*>(call->slots), const_cast<int*>(call->q_bounds),
          const_cast<int*>(call->kv_bounds), call->alibi_slopes, /*q_scale_ptr=*/nullptr, /*k_scale_ptr=*/nullptr,
          /*v_scale_ptr=*/nullptr, /*fp8_out_scale_ptr=*/nullptr, call->scale, call->list_size, call->partitions,
          call->soft_cap, call->tokens, call->kv_heads, call->q_heads, call->q_stride, call->slot_stride,
          call->kv_head_stride, /*kv_seq_stride=*/0, /*sliding_window=*/0, stream);
  });
}
