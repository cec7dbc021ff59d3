# Does this op work on my card, and how is that known? docs/deploy/capabilities.md describes the format.
format: 2

# The one part that is kept by hand. The registry obeys these entries, and `explain` quotes them.
known_bad:
  # The report is of causal calls. One variant of ours serves causal and other calls, so both are refused.
  - backend: aiter
    op: paged_attention
    arch: gfx950
    versions: {rocm: {from: 7.2, below: 7.3}}
    when: {kernel: prefill, without: soft_cap}
    reason: ROCm 7.2 is reported to miscompile its prefill on gfx950, where there is no soft_cap
    source:
      - https://github.com/ROCm/aiter/pull/1904
      - https://github.com/AMD-Ecosystem/flashinfer/pull/286

  # This also keeps out the pools past 2**32 elements, for which prefill gives zeros. Decode's offsets have 64 bits.
  - backend: aiter
    op: paged_attention
    versions: {aiter: {from: 0.1.7}}
    when: {kernel: prefill, aiter_cache_bytes: {from: 2 GiB}}
    reason: needs the cache to span under 2 GiB for prefill, whose addresses would wrap
    source:
      - https://github.com/ROCm/aiter/issues/3062
      - https://github.com/ROCm/aiter/issues/2517

  - backend: aiter
    op: paged_attention
    versions: {aiter: {from: 0.1.7}}
    when:
      - {kernel: prefill, q.bytes: {from: 2 GiB}}
      - {kernel: prefill, out.bytes: {from: 2 GiB}}
    reason: needs q and out to span under 2 GiB for prefill, whose addresses would wrap
    source: the 32-bit offsets of the batch prefill kernel in the Composable Kernel of amd-aiter 0.1.7.post2.dev18

# `warpwave certify` rewrites what is under `runs`, and leaves the rest of this file as it is.
runs:
  - skus: [A100]
    level: compiled
    date: 2027-01-01
    compiler: nvrtc 13.0.88
    torch: 2.13.0+cpu
    rows:
      cuda:
        delta_rule: {sources: eeeaa05d62, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        indexer_scores: {sources: c526aeab80, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_indexer]}
        linear: {sources: 7e3ecbefb7, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [linear_merge, sm80_linear_tiles]}
        lora: {sources: a2ea6ce494, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_expand, sm80_lora_shrink]}
        lora_expand: {sources: 7206983579, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_expand]}
        lora_shrink: {sources: 175b06a2b6, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_shrink]}
        mamba2: {sources: eeeaa05d62, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        mla_attention: {sources: 6d09c0b067, passed: 2, dtypes: [bfloat16, float16], head_sizes: [512/64], features: [lse], kernels: [mla_merge, sm80_mla]}
        moe: {sources: 52df066984, passed: 2, dtypes: [bfloat16, float16], features: [expert_map], kernels: [moe_combine, moe_group, sm80_moe_gemm]}
        paged_attention: {sources: 25b2b208f4, passed: 2, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse], kernels: [sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill]}
        plan_attention: {sources: 372b56cccb, passed: 2, dtypes: [int32], kernels: [sm80_attention_plan]}
        ragged_attention: {sources: 25b2b208f4, passed: 2, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse], kernels: [sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill]}
        sparse_mla_attention: {sources: c3148ad34e, passed: 2, dtypes: [bfloat16, float16], head_sizes: [512/64], features: [lse], kernels: [mla_list_slots, mla_merge, sm80_mla]}
      portable:
        add_rmsnorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        add_rmsnorm_fp8: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        append_indexer: {sources: 9e385f3846, passed: 2, dtypes: [bfloat16, float16], kernels: [append_rows]}
        append_kv: {sources: 076b2d3480, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        append_mla: {sources: 076b2d3480, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        causal_conv: {sources: 604f5d7105, passed: 2, dtypes: [bfloat16, float16], kernels: [causal_conv]}
        delta_rule: {sources: ddbc02df67, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 4e5eca9819, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_norm]}
        gelu_and_mul: {sources: fdbbf07797, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: fdbbf07797, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        gemma_rmsnorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        layernorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [norm]}
        lora: {sources: 65cc0909e8, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: c8c67e6c01, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 84648b231c, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_shrink_vectors]}
        mamba2: {sources: ddbc02df67, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_step]}
        mask_top_k: {sources: 2dc1dcffd4, passed: 2, dtypes: [bfloat16, float16], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: cbc0c5c45b, passed: 2, dtypes: [bfloat16, float16], kernels: [merge_states]}
        quantize_fp8: {sources: d24a745531, passed: 2, dtypes: [bfloat16, float16], kernels: [quantize]}
        renormalize: {sources: 2dc1dcffd4, passed: 2, dtypes: [bfloat16, float16], features: [top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        rmsnorm_fp8: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        rope: {sources: 076b2d3480, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        rope_append_kv: {sources: 076b2d3480, passed: 2, dtypes: [bfloat16, float16], features: [qk_norm], kernels: [rope_append]}
        route_experts: {sources: 2ec7d1daa8, passed: 2, dtypes: [bfloat16, float16], features: [bias, groups], kernels: [moe_route]}
        sample: {sources: 582b4ed87b, passed: 2, dtypes: [bfloat16, float16], features: [min_p, top_k, top_p], kernels: [bracket, gather_candidates, histogram, row_stats, select_threshold]}
        sample_from_probs: {sources: 440200f417, passed: 2, dtypes: [bfloat16, float16], kernels: [sample]}
        scale: {sources: b55fb3a616, passed: 2, dtypes: [bfloat16, float16], kernels: [scale]}
        sigmoid_gate: {sources: 34d277ba9d, passed: 2, dtypes: [bfloat16, float16], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: fdbbf07797, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: d24a745531, passed: 2, dtypes: [bfloat16, float16], kernels: [quantize]}
        softmax: {sources: 8554203fa9, passed: 2, dtypes: [bfloat16, float16], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 89a045896c, passed: 2, dtypes: [bfloat16, float16], kernels: [top_k_indices]}
        verify_draft: {sources: ea1f99b552, passed: 2, dtypes: [bfloat16, float16], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: 0b46f6e493, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [linear_bias]}

  - skus: [H100]
    level: measured
    date: 2027-01-01
    compiler: nvrtc 13.0.88
    torch: 2.11.0+cu130
    board: NVIDIA H100 80GB HBM3
    driver: 580.178.04
    rows:
      cuda:
        delta_rule: {sources: eeeaa05d62, passed: 117, worst_error: 0.68, of_ceiling: {delta-decode-64: 0.96, delta-prefill-1x8192: 0.26, delta-decode-1: 0.38, delta-decode-256: 0.98, delta-verify-64x4: 0.94, delta-prefill-16x512: 0.39, kda-prefill-1x8192: 0.19}, times: {decode: {delta-decode-64: 92.69, delta-decode-1: 3.65, delta-decode-256: 363.20, delta-verify-64x4: 238.27}, prefill: {delta-prefill-1x8192: 265.33, delta-prefill-16x512: 229.60, kda-prefill-1x8192: 590.88}}, dtypes: [bfloat16, float16], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        indexer_scores: {sources: 4377acde54, passed: 57, worst_error: 0.16, of_ceiling: {indexer-64x32k: 0.85}, times: {any: {indexer-64x32k: 107.64}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], features: [allow_fp8, fp8_kv], kernels: [sm90_indexer]}
        linear: {sources: e0b61a49cd, passed: 274, worst_error: 0.53, of_ceiling: {linear-bf16-1: 0.95, linear-bf16-32: 0.94, linear-fp8-1: 0.91, linear-fp8-32: 0.80}, times: {few_tokens: {linear-bf16-1: 79.74, linear-bf16-32: 80.76, linear-fp8-1: 41.39, linear-fp8-32: 48.16}}, dtypes: [bfloat16, float16], features: [activation, allow_fp8, batch_invariant, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [linear_merge, quantize, sm80_linear_stream, sm80_linear_tiles, sm90_linear_decoded, sm90_linear_gemm]}
        lora: {sources: 026d035e0c, passed: 124, worst_error: 0.47, of_ceiling: {lora-decode: 0.60, lora-shared: 0.32, lora-prefill: 0.80, lora-rank128: 0.81, lora-rank256: 0.74}, times: {decode: {lora-decode: 10.10}, short_segments: {lora-shared: 7.69}, long_segments: {lora-prefill: 86.67, lora-rank128: 48.15, lora-rank256: 59.98}}, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_expand_vectors, lora_group, lora_shrink_vectors, sm80_lora_expand, sm80_lora_shrink, sm90_lora_expand, sm90_lora_shrink]}
        lora_expand: {sources: 638175364b, passed: 84, worst_error: 0.35, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_expand_vectors, lora_group, sm80_lora_expand, sm90_lora_expand]}
        lora_shrink: {sources: e4a151bd8c, passed: 82, worst_error: 0.25, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_group, lora_shrink_vectors, sm80_lora_shrink, sm90_lora_shrink]}
        mamba2: {sources: eeeaa05d62, passed: 79, worst_error: 0.40, of_ceiling: {mamba2-decode-64: 0.98, mamba2-prefill-1x8192: 0.41}, times: {decode: {mamba2-decode-64: 182.70}, prefill: {mamba2-prefill-1x8192: 255.95}}, dtypes: [bfloat16, float16], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        mla_attention: {sources: ab63486bde, passed: 170, worst_error: 0.48, of_ceiling: {mla-16-heads: 0.92, mla-verify-4: 0.80}, times: {decode: {mla-16-heads: 105.87}, drafts: {mla-verify-4: 124.81}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [256/0, 512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, fp8_q, latent_scales, lse, page_indptr, sinks], kernels: [mla_merge, sm80_mla, sm90_mla_fp8, sm90_mla_narrow, sm90_mla_wide]}
        moe: {sources: fd377a619c, passed: 192, worst_error: 0.73, of_ceiling: {moe-qwen3-1: 0.73, moe-qwen3-4096: 0.60, moe-qwen3-16: 0.89, moe-qwen3-64: 0.91, moe-deepseek-4096: 0.78}, times: {few_tokens: {moe-qwen3-1: 33.13, moe-qwen3-16: 259.42, moe-qwen3-64: 408.00}, many_tokens: {moe-qwen3-4096: 652.43, moe-deepseek-4096: 1156.43}}, dtypes: [bfloat16, float16], features: [batch_invariant, bias, clamp, cut_blocks, expert_map, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, relu2, row_scales, zero_points], kernels: [moe_combine, moe_count, moe_group, quantize, sm80_moe_decoded, sm80_moe_gemm, sm80_moe_stream, sm90_moe_decoded, sm90_moe_gemm]}
        paged_attention: {sources: 81a717abb5, passed: 446, worst_error: 0.49, of_ceiling: {decode-8b: 0.98, verify-4: 0.98, prefill-8k: 0.89, mixed: 0.82, fp8-prefill: 0.80, fp8-verify-8: 0.91, verify-16: 0.93, group32-decode: 0.81, verify-5: 0.94, verify-8: 0.93, prefill-16x1k: 0.64, prefill-chunked: 0.89}, times: {decode: {decode-8b: 351.26, group32-decode: 53.37}, drafts: {verify-4: 353.53, fp8-verify-8: 191.59, verify-5: 366.58, verify-8: 372.09}, prefill: {prefill-8k: 785.00, fp8-prefill: 868.43, prefill-16x1k: 272.79, prefill-chunked: 773.71}, mixed: {mixed: 437.47, verify-16: 376.15}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [8, 16, 24, 32, 40, 64, 72, 80, 96, 128, 136, 224, 256, 320, 512, 64/40, 512/64, 192/128, 264/392, 512/448], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, sm80_attention_decode, sm80_attention_large, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill, sm80_attention_reset, sm90_attention_drafts, sm90_attention_large, sm90_attention_prefill]}
        plan_attention: {sources: 372b56cccb, passed: 27, dtypes: [int32, int64], features: [batch_invariant, page_indptr, window], kernels: [sm80_attention_plan]}
        ragged_attention: {sources: 0003db2e4c, passed: 62, worst_error: 0.30, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [64, 72, 128, 512, 192/128], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, sm80_attention_decode, sm80_attention_large, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill, sm90_attention_drafts, sm90_attention_large, sm90_attention_prefill]}
        sparse_mla_attention: {sources: 6870884754, passed: 60, worst_error: 0.39, of_ceiling: {sparse-decode-bf16-64: 0.71}, times: {any: {sparse-decode-bf16-64: 76.34}}, dtypes: [bfloat16, float16], head_sizes: [512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, latent_scales, lse, sinks], kernels: [mla_list_slots, mla_merge, sm80_mla, sm90_mla_fp8, sm90_mla_narrow, sm90_mla_wide]}
      portable:
        add_rmsnorm: {sources: daa22ac6c9, passed: 69, worst_error: 0.25, of_ceiling: {add_rmsnorm-8192: 0.98}, times: {any: {add_rmsnorm-8192: 91.02}}, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        add_rmsnorm_fp8: {sources: daa22ac6c9, passed: 69, of_ceiling: {add_rmsnorm_fp8-8192: 0.96}, times: {any: {add_rmsnorm_fp8-8192: 80.63}}, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        append_indexer: {sources: 9e385f3846, passed: 36, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [append_rows]}
        append_kv: {sources: 076b2d3480, passed: 80, worst_error: 0.24, of_ceiling: {append_kv-8192: 0.91}, times: {any: {append_kv-8192: 24.46}}, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [rope_append]}
        append_mla: {sources: 0a3623c9e4, passed: 49, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv, latent_scales], kernels: [append_rows, rope_append]}
        causal_conv: {sources: 604f5d7105, passed: 63, worst_error: 0.24, of_ceiling: {conv-prefill-8192: 0.90}, times: {any: {conv-prefill-8192: 98.96}}, dtypes: [bfloat16, float16, float32], kernels: [causal_conv]}
        delta_rule: {sources: ddbc02df67, passed: 118, worst_error: 0.60, of_ceiling: {delta-decode-64: 0.96, delta-prefill-1x8192: 0.01, delta-decode-1: 0.37, delta-decode-256: 0.98, delta-verify-64x4: 0.94, delta-prefill-16x512: 0.04, kda-prefill-1x8192: 0.02}, times: {decode: {delta-decode-64: 92.71, delta-decode-1: 3.75, delta-decode-256: 363.16, delta-verify-64x4: 238.17}, prefill: {delta-prefill-1x8192: 6025.78, delta-prefill-16x512: 2238.26, kda-prefill-1x8192: 7355.39}}, dtypes: [bfloat16, float16, float32], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 4e5eca9819, passed: 54, worst_error: 0.25, of_ceiling: {gated_rmsnorm-8192: 0.98}, times: {any: {gated_rmsnorm-8192: 67.75}}, dtypes: [bfloat16, float16, float32], kernels: [gated_norm]}
        gelu_and_mul: {sources: fdbbf07797, passed: 56, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: fdbbf07797, passed: 55, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: daa22ac6c9, passed: 60, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        gemma_rmsnorm: {sources: daa22ac6c9, passed: 57, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        layernorm: {sources: daa22ac6c9, passed: 63, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [bias, no_weight], kernels: [norm]}
        lora: {sources: 65cc0909e8, passed: 109, worst_error: 0.25, of_ceiling: {lora-decode: 0.59, lora-shared: 0.04, lora-prefill: 0.02, lora-rank128: 0.01, lora-rank256: 0.01}, times: {decode: {lora-decode: 10.23}, short_segments: {lora-shared: 54.19}, long_segments: {lora-prefill: 3285.85, lora-rank128: 3349.48, lora-rank256: 6763.43}}, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: c8c67e6c01, passed: 76, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 84648b231c, passed: 74, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_shrink_vectors]}
        mamba2: {sources: ddbc02df67, passed: 80, worst_error: 0.55, of_ceiling: {mamba2-decode-64: 0.98, mamba2-prefill-1x8192: 0.02}, times: {decode: {mamba2-decode-64: 182.68}, prefill: {mamba2-prefill-1x8192: 6021.44}}, dtypes: [bfloat16, float16, float32], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_step]}
        mask_top_k: {sources: 2dc1dcffd4, passed: 58, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: cbc0c5c45b, passed: 49, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [merge_states]}
        quantize_fp8: {sources: 2fa919006a, passed: 85, of_ceiling: {quantize_fp8-8192: 0.98}, times: {any: {quantize_fp8-8192: 59.57}}, dtypes: [bfloat16, float16, float32], kernels: [quantize, reset_scale]}
        renormalize: {sources: 2dc1dcffd4, passed: 80, worst_error: 0.33, dtypes: [bfloat16, float16, float32], features: [joint, top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: daa22ac6c9, passed: 61, worst_error: 0.25, of_ceiling: {rmsnorm-8192: 0.96}, times: {any: {rmsnorm-8192: 46.12}}, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rmsnorm_fp8: {sources: daa22ac6c9, passed: 65, of_ceiling: {rmsnorm_fp8-8192: 0.93}, times: {any: {rmsnorm_fp8-8192: 62.57}}, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rope: {sources: 076b2d3480, passed: 81, worst_error: 0.25, of_ceiling: {rope-8192: 0.93}, times: {any: {rope-8192: 59.72}}, dtypes: [bfloat16, float16, float32], features: [mrope], kernels: [rope_append]}
        rope_append_kv: {sources: 076b2d3480, passed: 117, worst_error: 0.26, dtypes: [bfloat16, float16, float32], features: [fp8_kv, mrope, qk_norm, v_norm], kernels: [rope_append]}
        route_experts: {sources: 2ec7d1daa8, passed: 79, worst_error: 0.23, of_ceiling: {route-deepseek-4096: 0.16}, times: {any: {route-deepseek-4096: 8.70}}, dtypes: [bfloat16, float16, float32], features: [bias, groups, is_padding, sqrtsoftplus], kernels: [moe_route]}
        sample: {sources: 942ba3cb6f, passed: 135, worst_error: 0.18, of_ceiling: {sample-greedy-256: 0.80}, times: {any: {sample-greedy-256: 52.44}}, dtypes: [bfloat16, float16, float32], features: [joint, logprob_out, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        sample_from_probs: {sources: 942ba3cb6f, passed: 81, dtypes: [bfloat16, float16, float32], features: [joint, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        scale: {sources: b55fb3a616, passed: 52, worst_error: 0.23, of_ceiling: {scale-8192: 0.97}, times: {any: {scale-8192: 45.83}}, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        sigmoid_gate: {sources: 34d277ba9d, passed: 55, worst_error: 0.25, of_ceiling: {sigmoid_gate-8192: 0.99}, times: {any: {sigmoid_gate-8192: 67.37}}, dtypes: [bfloat16, float16, float32], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: fdbbf07797, passed: 59, worst_error: 0.25, of_ceiling: {silu_and_mul-8192: 1.01}, times: {any: {silu_and_mul-8192: 230.74}}, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: d24a745531, passed: 69, of_ceiling: {silu_and_mul_fp8-8192: 1.02}, times: {any: {silu_and_mul_fp8-8192: 190.72}}, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [quantize]}
        softmax: {sources: 8554203fa9, passed: 43, worst_error: 0.38, dtypes: [bfloat16, float16, float32], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 89a045896c, passed: 55, of_ceiling: {indexer-top-k-prefill-4096: 0.39}, times: {any: {indexer-top-k-prefill-4096: 439.68}}, dtypes: [bfloat16, float16, float32], kernels: [top_k_indices]}
        verify_draft: {sources: ea1f99b552, passed: 59, dtypes: [bfloat16, float16, float32], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: a79a9bdd7a, passed: 129, worst_error: 0.75, of_ceiling: {linear-bf16-1: 0.93, linear-bf16-32: 0.90, linear-fp8-1: 0.18, linear-fp8-32: 0.18}, times: {few_tokens: {linear-bf16-1: 81.49, linear-bf16-32: 84.69, linear-fp8-1: 210.55, linear-fp8-32: 212.53}}, dtypes: [bfloat16, float16], features: [activation, allow_fp8, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gated_activation, linear_bias, linear_decode]}
        moe: {sources: 54f7313643, passed: 83, worst_error: 0.38, of_ceiling: {moe-qwen3-1: 0.39, moe-qwen3-4096: 0.44, moe-qwen3-16: 0.78, moe-qwen3-64: 0.81, moe-deepseek-4096: 0.73}, times: {few_tokens: {moe-qwen3-1: 62.10, moe-qwen3-16: 296.45, moe-qwen3-64: 461.04}, many_tokens: {moe-qwen3-4096: 891.14, moe-deepseek-4096: 1243.56}}, dtypes: [bfloat16], features: [expert_map], kernels: [moe_activate, moe_combine, moe_count, moe_group, moe_scatter]}

  - skus: [H100]
    level: measured
    date: 2027-01-01
    compiler: nvrtc 13.0.88
    torch: 2.11.0+cu130
    board: NVIDIA H100 80GB HBM3
    driver: 580.178.04
    cudnn: 9.19.0.56 with front end 1.35.1
    rows:
      cudnn:
        paged_attention: {sources: fce3ed9b3e, passed: 116, worst_error: 0.35, of_ceiling: {verify-4: 0.90, prefill-8k: 0.68, mixed: 0.55, verify-5: 0.87, verify-16: 0.34, verify-8: 0.85, prefill-16x1k: 0.45, prefill-chunked: 0.68}, times: {drafts: {verify-4: 383.40, verify-5: 398.58, verify-8: 407.48}, prefill: {prefill-8k: 1019.97, prefill-16x1k: 390.45, prefill-chunked: 1006.87}, mixed: {mixed: 648.35, verify-16: 1032.11}}, dtypes: [bfloat16, float16], head_sizes: [64, 128, 256, 192/128], features: [lse, page_indptr], kernels: [cudnn_gather, cudnn_scatter, cudnn_split, sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm90_attention_drafts, sm90_attention_prefill]}

  - skus: [H200]
    level: measured
    date: 2027-01-01
    compiler: nvrtc 13.0.88
    torch: 2.11.0+cu130
    board: NVIDIA H200
    driver: 580.178.04
    rows:
      cuda:
        delta_rule: {sources: eeeaa05d62, passed: 117, worst_error: 0.68, of_ceiling: {delta-decode-64: 0.94, delta-prefill-1x8192: 0.19, delta-decode-1: 0.30, delta-decode-256: 0.98, delta-verify-64x4: 0.91, delta-prefill-16x512: 0.28, kda-prefill-1x8192: 0.14}, times: {decode: {delta-decode-64: 67.16, delta-decode-1: 3.33, delta-decode-256: 259.63, delta-verify-64x4: 174.60}, prefill: {delta-prefill-1x8192: 259.52, delta-prefill-16x512: 223.80, kda-prefill-1x8192: 586.09}}, dtypes: [bfloat16, float16], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        indexer_scores: {sources: 4377acde54, passed: 57, worst_error: 0.16, of_ceiling: {indexer-64x32k: 0.84}, times: {any: {indexer-64x32k: 77.40}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], features: [allow_fp8, fp8_kv], kernels: [sm90_indexer]}
        linear: {sources: e0b61a49cd, passed: 274, worst_error: 0.53, of_ceiling: {linear-bf16-1: 0.97, linear-bf16-32: 0.95, linear-fp8-1: 0.88, linear-fp8-32: 0.77}, times: {few_tokens: {linear-bf16-1: 55.05, linear-bf16-32: 56.54, linear-fp8-1: 30.50, linear-fp8-32: 35.28}}, dtypes: [bfloat16, float16], features: [activation, allow_fp8, batch_invariant, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [linear_merge, quantize, sm80_linear_stream, sm80_linear_tiles, sm90_linear_decoded, sm90_linear_gemm]}
        lora: {sources: 026d035e0c, passed: 124, worst_error: 0.47, of_ceiling: {lora-decode: 0.48, lora-shared: 0.24, lora-prefill: 0.73, lora-rank128: 0.70, lora-rank256: 0.62}, times: {decode: {lora-decode: 9.01}, short_segments: {lora-shared: 7.22}, long_segments: {lora-prefill: 67.79, lora-rank128: 39.56, lora-rank256: 50.58}}, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_expand_vectors, lora_group, lora_shrink_vectors, sm80_lora_expand, sm80_lora_shrink, sm90_lora_expand, sm90_lora_shrink]}
        lora_expand: {sources: 638175364b, passed: 84, worst_error: 0.35, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_expand_vectors, lora_group, sm80_lora_expand, sm90_lora_expand]}
        lora_shrink: {sources: e4a151bd8c, passed: 82, worst_error: 0.25, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_group, lora_shrink_vectors, sm80_lora_shrink, sm90_lora_shrink]}
        mamba2: {sources: eeeaa05d62, passed: 79, worst_error: 0.40, of_ceiling: {mamba2-decode-64: 0.97, mamba2-prefill-1x8192: 0.29}, times: {decode: {mamba2-decode-64: 131.17}, prefill: {mamba2-prefill-1x8192: 252.13}}, dtypes: [bfloat16, float16], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        mla_attention: {sources: ab63486bde, passed: 170, worst_error: 0.48, of_ceiling: {mla-16-heads: 0.92, mla-verify-4: 0.76}, times: {decode: {mla-16-heads: 74.72}, drafts: {mla-verify-4: 92.55}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [256/0, 512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, fp8_q, latent_scales, lse, page_indptr, sinks], kernels: [mla_merge, sm80_mla, sm90_mla_fp8, sm90_mla_narrow, sm90_mla_wide]}
        moe: {sources: fd377a619c, passed: 192, worst_error: 0.73, of_ceiling: {moe-qwen3-1: 0.64, moe-qwen3-4096: 0.67, moe-qwen3-16: 0.88, moe-qwen3-64: 0.92, moe-deepseek-4096: 0.77}, times: {few_tokens: {moe-qwen3-1: 26.89, moe-qwen3-16: 185.57, moe-qwen3-64: 285.17}, many_tokens: {moe-qwen3-4096: 585.37, moe-deepseek-4096: 835.59}}, dtypes: [bfloat16, float16], features: [batch_invariant, bias, clamp, cut_blocks, expert_map, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, relu2, row_scales, zero_points], kernels: [moe_combine, moe_count, moe_group, quantize, sm80_moe_decoded, sm80_moe_gemm, sm80_moe_stream, sm90_moe_decoded, sm90_moe_gemm]}
        paged_attention: {sources: 81a717abb5, passed: 446, worst_error: 0.49, of_ceiling: {decode-8b: 1.01, verify-4: 1.00, prefill-8k: 0.89, mixed: 0.69, fp8-prefill: 0.80, fp8-verify-8: 0.72, verify-16: 0.94, group32-decode: 0.75, verify-5: 0.95, verify-8: 0.95, prefill-16x1k: 0.64, prefill-chunked: 0.88}, times: {decode: {decode-8b: 240.99, group32-decode: 41.08}, drafts: {verify-4: 244.33, fp8-verify-8: 171.86, verify-5: 257.11, verify-8: 259.56}, prefill: {prefill-8k: 787.52, fp8-prefill: 873.06, prefill-16x1k: 274.43, prefill-chunked: 781.54}, mixed: {mixed: 368.79, verify-16: 262.83}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [8, 16, 24, 32, 40, 64, 72, 80, 96, 128, 136, 224, 256, 320, 512, 64/40, 512/64, 192/128, 264/392, 512/448], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, sm80_attention_decode, sm80_attention_large, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill, sm80_attention_reset, sm90_attention_drafts, sm90_attention_large, sm90_attention_prefill]}
        plan_attention: {sources: 372b56cccb, passed: 27, dtypes: [int32, int64], features: [batch_invariant, page_indptr, window], kernels: [sm80_attention_plan]}
        ragged_attention: {sources: 0003db2e4c, passed: 62, worst_error: 0.30, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [64, 72, 128, 512, 192/128], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, sm80_attention_decode, sm80_attention_large, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill, sm90_attention_drafts, sm90_attention_large, sm90_attention_prefill]}
        sparse_mla_attention: {sources: 6870884754, passed: 60, worst_error: 0.39, of_ceiling: {sparse-decode-bf16-64: 0.63}, times: {any: {sparse-decode-bf16-64: 73.58}}, dtypes: [bfloat16, float16], head_sizes: [512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, latent_scales, lse, sinks], kernels: [mla_list_slots, mla_merge, sm80_mla, sm90_mla_fp8, sm90_mla_narrow, sm90_mla_wide]}
      portable:
        add_rmsnorm: {sources: daa22ac6c9, passed: 69, worst_error: 0.25, of_ceiling: {add_rmsnorm-8192: 0.94}, times: {any: {add_rmsnorm-8192: 67.30}}, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        add_rmsnorm_fp8: {sources: daa22ac6c9, passed: 69, of_ceiling: {add_rmsnorm_fp8-8192: 0.93}, times: {any: {add_rmsnorm_fp8-8192: 59.22}}, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        append_indexer: {sources: 9e385f3846, passed: 36, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [append_rows]}
        append_kv: {sources: 076b2d3480, passed: 80, worst_error: 0.24, of_ceiling: {append_kv-8192: 0.87}, times: {any: {append_kv-8192: 18.17}}, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [rope_append]}
        append_mla: {sources: 0a3623c9e4, passed: 49, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv, latent_scales], kernels: [append_rows, rope_append]}
        causal_conv: {sources: 604f5d7105, passed: 63, worst_error: 0.24, of_ceiling: {conv-prefill-8192: 0.87}, times: {any: {conv-prefill-8192: 72.61}}, dtypes: [bfloat16, float16, float32], kernels: [causal_conv]}
        delta_rule: {sources: ddbc02df67, passed: 118, worst_error: 0.60, of_ceiling: {delta-decode-64: 0.95, delta-prefill-1x8192: 0.01, delta-decode-1: 0.30, delta-decode-256: 0.98, delta-verify-64x4: 0.91, delta-prefill-16x512: 0.03, kda-prefill-1x8192: 0.01}, times: {decode: {delta-decode-64: 67.09, delta-decode-1: 3.26, delta-decode-256: 259.67, delta-verify-64x4: 174.53}, prefill: {delta-prefill-1x8192: 5924.29, delta-prefill-16x512: 2231.90, kda-prefill-1x8192: 7281.06}}, dtypes: [bfloat16, float16, float32], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 4e5eca9819, passed: 54, worst_error: 0.25, of_ceiling: {gated_rmsnorm-8192: 0.89}, times: {any: {gated_rmsnorm-8192: 53.36}}, dtypes: [bfloat16, float16, float32], kernels: [gated_norm]}
        gelu_and_mul: {sources: fdbbf07797, passed: 56, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: fdbbf07797, passed: 55, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: daa22ac6c9, passed: 60, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        gemma_rmsnorm: {sources: daa22ac6c9, passed: 57, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        layernorm: {sources: daa22ac6c9, passed: 63, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [bias, no_weight], kernels: [norm]}
        lora: {sources: 65cc0909e8, passed: 109, worst_error: 0.25, of_ceiling: {lora-decode: 0.48, lora-shared: 0.03, lora-prefill: 0.02, lora-rank128: 0.01, lora-rank256: 0.00}, times: {decode: {lora-decode: 9.00}, short_segments: {lora-shared: 53.90}, long_segments: {lora-prefill: 3282.56, lora-rank128: 3341.15, lora-rank256: 6763.31}}, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: c8c67e6c01, passed: 76, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 84648b231c, passed: 74, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_shrink_vectors]}
        mamba2: {sources: ddbc02df67, passed: 80, worst_error: 0.55, of_ceiling: {mamba2-decode-64: 0.97, mamba2-prefill-1x8192: 0.01}, times: {decode: {mamba2-decode-64: 130.98}, prefill: {mamba2-prefill-1x8192: 5901.12}}, dtypes: [bfloat16, float16, float32], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_step]}
        mask_top_k: {sources: 2dc1dcffd4, passed: 58, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: cbc0c5c45b, passed: 49, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [merge_states]}
        quantize_fp8: {sources: 2fa919006a, passed: 85, of_ceiling: {quantize_fp8-8192: 0.97}, times: {any: {quantize_fp8-8192: 42.51}}, dtypes: [bfloat16, float16, float32], kernels: [quantize, reset_scale]}
        renormalize: {sources: 2dc1dcffd4, passed: 80, worst_error: 0.33, dtypes: [bfloat16, float16, float32], features: [joint, top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: daa22ac6c9, passed: 61, worst_error: 0.25, of_ceiling: {rmsnorm-8192: 0.94}, times: {any: {rmsnorm-8192: 33.63}}, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rmsnorm_fp8: {sources: daa22ac6c9, passed: 65, of_ceiling: {rmsnorm_fp8-8192: 0.78}, times: {any: {rmsnorm_fp8-8192: 52.76}}, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rope: {sources: 076b2d3480, passed: 81, worst_error: 0.25, of_ceiling: {rope-8192: 0.89}, times: {any: {rope-8192: 44.19}}, dtypes: [bfloat16, float16, float32], features: [mrope], kernels: [rope_append]}
        rope_append_kv: {sources: 076b2d3480, passed: 117, worst_error: 0.26, dtypes: [bfloat16, float16, float32], features: [fp8_kv, mrope, qk_norm, v_norm], kernels: [rope_append]}
        route_experts: {sources: 2ec7d1daa8, passed: 79, worst_error: 0.23, of_ceiling: {route-deepseek-4096: 0.12}, times: {any: {route-deepseek-4096: 8.42}}, dtypes: [bfloat16, float16, float32], features: [bias, groups, is_padding, sqrtsoftplus], kernels: [moe_route]}
        sample: {sources: 942ba3cb6f, passed: 135, worst_error: 0.18, of_ceiling: {sample-greedy-256: 0.69}, times: {any: {sample-greedy-256: 43.14}}, dtypes: [bfloat16, float16, float32], features: [joint, logprob_out, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        sample_from_probs: {sources: 942ba3cb6f, passed: 81, dtypes: [bfloat16, float16, float32], features: [joint, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        scale: {sources: b55fb3a616, passed: 52, worst_error: 0.23, of_ceiling: {scale-8192: 0.96}, times: {any: {scale-8192: 32.73}}, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        sigmoid_gate: {sources: 34d277ba9d, passed: 55, worst_error: 0.25, of_ceiling: {sigmoid_gate-8192: 1.00}, times: {any: {sigmoid_gate-8192: 47.42}}, dtypes: [bfloat16, float16, float32], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: fdbbf07797, passed: 59, worst_error: 0.25, of_ceiling: {silu_and_mul-8192: 1.02}, times: {any: {silu_and_mul-8192: 161.57}}, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: d24a745531, passed: 69, of_ceiling: {silu_and_mul_fp8-8192: 0.94}, times: {any: {silu_and_mul_fp8-8192: 146.59}}, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [quantize]}
        softmax: {sources: 8554203fa9, passed: 43, worst_error: 0.38, dtypes: [bfloat16, float16, float32], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 89a045896c, passed: 55, of_ceiling: {indexer-top-k-prefill-4096: 0.30}, times: {any: {indexer-top-k-prefill-4096: 412.38}}, dtypes: [bfloat16, float16, float32], kernels: [top_k_indices]}
        verify_draft: {sources: ea1f99b552, passed: 59, dtypes: [bfloat16, float16, float32], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: a79a9bdd7a, passed: 129, worst_error: 0.75, of_ceiling: {linear-bf16-1: 0.95, linear-bf16-32: 0.93, linear-fp8-1: 0.17, linear-fp8-32: 0.17}, times: {few_tokens: {linear-bf16-1: 56.29, linear-bf16-32: 58.08, linear-fp8-1: 158.10, linear-fp8-32: 159.19}}, dtypes: [bfloat16, float16], features: [activation, allow_fp8, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gated_activation, linear_bias, linear_decode]}
        moe: {sources: 54f7313643, passed: 83, worst_error: 0.38, of_ceiling: {moe-qwen3-1: 0.28, moe-qwen3-4096: 0.49, moe-qwen3-16: 0.58, moe-qwen3-64: 0.62, moe-deepseek-4096: 0.59}, times: {few_tokens: {moe-qwen3-1: 60.62, moe-qwen3-16: 282.43, moe-qwen3-64: 427.46}, many_tokens: {moe-qwen3-4096: 809.46, moe-deepseek-4096: 1084.54}}, dtypes: [bfloat16], features: [expert_map], kernels: [moe_activate, moe_combine, moe_count, moe_group, moe_scatter]}

  - skus: [H200]
    level: measured
    date: 2027-01-01
    compiler: nvrtc 13.0.88
    torch: 2.11.0+cu130
    board: NVIDIA H200
    driver: 580.178.04
    cudnn: 9.19.0.56 with front end 1.35.1
    rows:
      cudnn:
        paged_attention: {sources: fce3ed9b3e, passed: 116, worst_error: 0.35, of_ceiling: {verify-4: 0.90, prefill-8k: 0.68, mixed: 0.47, verify-5: 0.86, verify-16: 0.24, verify-8: 0.84, prefill-16x1k: 0.45, prefill-chunked: 0.68}, times: {drafts: {verify-4: 272.29, verify-5: 286.24, verify-8: 291.60}, prefill: {prefill-8k: 1026.60, prefill-16x1k: 388.61, prefill-chunked: 1009.73}, mixed: {mixed: 538.86, verify-16: 1021.56}}, dtypes: [bfloat16, float16], head_sizes: [64, 128, 256, 192/128], features: [lse, page_indptr], kernels: [cudnn_gather, cudnn_scatter, cudnn_split, sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm90_attention_drafts, sm90_attention_prefill]}

  - skus: [B200]
    level: compiled
    date: 2027-01-01
    compiler: nvrtc 13.0.88
    torch: 2.13.0+cpu
    rows:
      cuda:
        delta_rule: {sources: eeeaa05d62, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        indexer_scores: {sources: c526aeab80, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_indexer]}
        linear: {sources: 7e3ecbefb7, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [linear_merge, sm80_linear_tiles]}
        lora: {sources: a2ea6ce494, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_expand, sm80_lora_shrink]}
        lora_expand: {sources: 7206983579, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_expand]}
        lora_shrink: {sources: 175b06a2b6, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_shrink]}
        mamba2: {sources: eeeaa05d62, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        mla_attention: {sources: 6d09c0b067, passed: 2, dtypes: [bfloat16, float16], head_sizes: [512/64], features: [lse], kernels: [mla_merge, sm80_mla]}
        moe: {sources: 52df066984, passed: 2, dtypes: [bfloat16, float16], features: [expert_map], kernels: [moe_combine, moe_group, sm80_moe_gemm]}
        paged_attention: {sources: 25b2b208f4, passed: 2, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse], kernels: [sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill]}
        plan_attention: {sources: 372b56cccb, passed: 2, dtypes: [int32], kernels: [sm80_attention_plan]}
        ragged_attention: {sources: 25b2b208f4, passed: 2, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse], kernels: [sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill]}
        sparse_mla_attention: {sources: c3148ad34e, passed: 2, dtypes: [bfloat16, float16], head_sizes: [512/64], features: [lse], kernels: [mla_list_slots, mla_merge, sm80_mla]}
      portable:
        add_rmsnorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        add_rmsnorm_fp8: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        append_indexer: {sources: 9e385f3846, passed: 2, dtypes: [bfloat16, float16], kernels: [append_rows]}
        append_kv: {sources: 076b2d3480, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        append_mla: {sources: 076b2d3480, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        causal_conv: {sources: 604f5d7105, passed: 2, dtypes: [bfloat16, float16], kernels: [causal_conv]}
        delta_rule: {sources: ddbc02df67, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 4e5eca9819, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_norm]}
        gelu_and_mul: {sources: fdbbf07797, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: fdbbf07797, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        gemma_rmsnorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        layernorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [norm]}
        lora: {sources: 65cc0909e8, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: c8c67e6c01, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 84648b231c, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_shrink_vectors]}
        mamba2: {sources: ddbc02df67, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_step]}
        mask_top_k: {sources: 2dc1dcffd4, passed: 2, dtypes: [bfloat16, float16], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: cbc0c5c45b, passed: 2, dtypes: [bfloat16, float16], kernels: [merge_states]}
        quantize_fp8: {sources: d24a745531, passed: 2, dtypes: [bfloat16, float16], kernels: [quantize]}
        renormalize: {sources: 2dc1dcffd4, passed: 2, dtypes: [bfloat16, float16], features: [top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        rmsnorm_fp8: {sources: daa22ac6c9, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        rope: {sources: 076b2d3480, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        rope_append_kv: {sources: 076b2d3480, passed: 2, dtypes: [bfloat16, float16], features: [qk_norm], kernels: [rope_append]}
        route_experts: {sources: 2ec7d1daa8, passed: 2, dtypes: [bfloat16, float16], features: [bias, groups], kernels: [moe_route]}
        sample: {sources: 582b4ed87b, passed: 2, dtypes: [bfloat16, float16], features: [min_p, top_k, top_p], kernels: [bracket, gather_candidates, histogram, row_stats, select_threshold]}
        sample_from_probs: {sources: 440200f417, passed: 2, dtypes: [bfloat16, float16], kernels: [sample]}
        scale: {sources: b55fb3a616, passed: 2, dtypes: [bfloat16, float16], kernels: [scale]}
        sigmoid_gate: {sources: 34d277ba9d, passed: 2, dtypes: [bfloat16, float16], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: fdbbf07797, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: d24a745531, passed: 2, dtypes: [bfloat16, float16], kernels: [quantize]}
        softmax: {sources: 8554203fa9, passed: 2, dtypes: [bfloat16, float16], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 89a045896c, passed: 2, dtypes: [bfloat16, float16], kernels: [top_k_indices]}
        verify_draft: {sources: ea1f99b552, passed: 2, dtypes: [bfloat16, float16], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: 0b46f6e493, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [linear_bias]}
        moe: {sources: e0a736a724, passed: 1, dtypes: [bfloat16], features: [expert_map], kernels: [moe_activate, moe_combine, moe_group, moe_scatter]}

  - skus: [MI300X]
    level: emulated
    date: 2027-01-01
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    aiter: 0.1.7.post2.dev18 with ROCm 6.4.43484
    rows:
      aiter:
        paged_attention: {sources: 74f3426442, passed: 135, worst_error: 0.36, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse, page_indptr, soft_cap], kernels: [aiter_lse, aiter_tables, decode, prefill]}

  - skus: [MI300X]
    level: emulated
    date: 2027-01-01
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    rows:
      hip:
        delta_rule: {sources: 1783a212cd, passed: 87, worst_error: 0.68, dtypes: [bfloat16, float16], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [gfx942_recurrent_prepare, gfx942_recurrent_scan, recurrent_plan, recurrent_step]}
        indexer_scores: {sources: 36a88662f6, passed: 42, worst_error: 0.16, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], features: [allow_fp8, fp8_kv], kernels: [gfx942_indexer]}
        linear: {sources: 41cf1efdf6, passed: 84, worst_error: 0.26, dtypes: [bfloat16, float16], features: [activation, allow_fp8, batch_invariant, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gfx942_linear_tiles, linear_merge]}
        lora: {sources: 91c925cac4, passed: 89, worst_error: 0.43, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_expand, gfx942_lora_shrink, lora_expand_vectors, lora_group, lora_shrink_vectors]}
        lora_expand: {sources: 3cee1305cd, passed: 56, worst_error: 0.35, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_expand, lora_expand_vectors, lora_group]}
        lora_shrink: {sources: 48b1e20c8e, passed: 55, worst_error: 0.24, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_shrink, lora_group, lora_shrink_vectors]}
        mamba2: {sources: 1783a212cd, passed: 55, worst_error: 0.40, dtypes: [bfloat16, float16], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [gfx942_recurrent_prepare, gfx942_recurrent_scan, recurrent_plan, recurrent_step]}
        mla_attention: {sources: 48b6eac103, passed: 113, worst_error: 0.33, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [256/0, 512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, fp8_q, latent_scales, lse, page_indptr, sinks], kernels: [gfx942_mla, mla_merge]}
        moe: {sources: 007598a50c, passed: 130, worst_error: 0.57, dtypes: [bfloat16, float16], features: [batch_invariant, bias, clamp, cut_blocks, expert_map, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, relu2, row_scales, zero_points], kernels: [gfx942_moe_decoded, gfx942_moe_gemm, moe_combine, moe_count, moe_group, quantize]}
        paged_attention: {sources: 2fbddd41ad, passed: 303, worst_error: 0.32, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [8, 13, 16, 32, 40, 64, 72, 80, 96, 128, 136, 224, 256, 320, 512, 64/40, 512/64, 192/128, 264/392, 512/448], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, gfx942_attention, gfx942_attention_large]}
        plan_attention: {sources: 87bcfc1de1, passed: 26, dtypes: [int32, int64], features: [batch_invariant, page_indptr, window], kernels: [attention_plan]}
        ragged_attention: {sources: 2fbddd41ad, passed: 47, worst_error: 0.46, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [64, 72, 128, 512, 192/128], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, gfx942_attention, gfx942_attention_large]}
        sparse_mla_attention: {sources: cf9a03fd6b, passed: 43, worst_error: 0.46, dtypes: [bfloat16, float16], head_sizes: [512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, latent_scales, lse, sinks], kernels: [gfx942_mla, mla_list_slots, mla_merge]}
      portable:
        add_rmsnorm: {sources: daa22ac6c9, passed: 52, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        add_rmsnorm_fp8: {sources: daa22ac6c9, passed: 56, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        append_indexer: {sources: 9e385f3846, passed: 25, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [append_rows]}
        append_kv: {sources: 076b2d3480, passed: 61, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [rope_append]}
        append_mla: {sources: 0a3623c9e4, passed: 38, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv, latent_scales], kernels: [append_rows, rope_append]}
        causal_conv: {sources: 604f5d7105, passed: 51, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [causal_conv]}
        delta_rule: {sources: ddbc02df67, passed: 88, worst_error: 0.25, dtypes: [bfloat16, float16, float32], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 4e5eca9819, passed: 40, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [gated_norm]}
        gelu_and_mul: {sources: fdbbf07797, passed: 43, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: fdbbf07797, passed: 42, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: daa22ac6c9, passed: 47, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        gemma_rmsnorm: {sources: daa22ac6c9, passed: 44, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        layernorm: {sources: daa22ac6c9, passed: 47, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [bias, no_weight], kernels: [norm]}
        lora: {sources: 65cc0909e8, passed: 86, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: c8c67e6c01, passed: 57, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 84648b231c, passed: 56, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_shrink_vectors]}
        mamba2: {sources: ddbc02df67, passed: 56, worst_error: 0.24, dtypes: [bfloat16, float16, float32], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [recurrent_step]}
        mask_top_k: {sources: 2dc1dcffd4, passed: 47, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: cbc0c5c45b, passed: 38, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [merge_states]}
        quantize_fp8: {sources: 2fa919006a, passed: 70, dtypes: [bfloat16, float16, float32], kernels: [quantize, reset_scale]}
        renormalize: {sources: 2dc1dcffd4, passed: 65, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [joint, top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: daa22ac6c9, passed: 44, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rmsnorm_fp8: {sources: daa22ac6c9, passed: 52, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rope: {sources: 076b2d3480, passed: 56, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [mrope], kernels: [rope_append]}
        rope_append_kv: {sources: 076b2d3480, passed: 86, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [fp8_kv, mrope, qk_norm, v_norm], kernels: [rope_append]}
        route_experts: {sources: 2ec7d1daa8, passed: 65, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [bias, groups, is_padding, sqrtsoftplus], kernels: [moe_route]}
        sample: {sources: 942ba3cb6f, passed: 96, worst_error: 0.19, dtypes: [bfloat16, float16, float32], features: [joint, logprob_out, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        sample_from_probs: {sources: 942ba3cb6f, passed: 56, dtypes: [bfloat16, float16, float32], features: [joint, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        scale: {sources: b55fb3a616, passed: 38, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        sigmoid_gate: {sources: 34d277ba9d, passed: 41, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: fdbbf07797, passed: 45, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: d24a745531, passed: 56, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [quantize]}
        softmax: {sources: 8554203fa9, passed: 32, worst_error: 0.25, dtypes: [bfloat16, float16, float32], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 89a045896c, passed: 42, dtypes: [bfloat16, float16, float32], kernels: [top_k_indices]}
        verify_draft: {sources: ea1f99b552, passed: 44, dtypes: [bfloat16, float16, float32], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: a79a9bdd7a, passed: 77, worst_error: 0.36, dtypes: [bfloat16, float16], features: [activation, allow_fp8, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gated_activation, linear_bias, linear_decode]}

  - skus: [MI350X, MI355X]
    level: emulated
    date: 2027-01-01
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    aiter: 0.1.7.post2.dev18 with ROCm 6.4.43484
    rows:
      aiter:
        paged_attention: {sources: 9646d49877, passed: 147, worst_error: 0.36, dtypes: [bfloat16, float16], head_sizes: [128, 192/128], features: [lse, page_indptr, soft_cap], kernels: [aiter_fmha_finish, aiter_fmha_pack, aiter_lse, aiter_tables, decode, fmha, prefill]}
        ragged_attention: {sources: cbb26b66d1, passed: 29, worst_error: 0.27, dtypes: [bfloat16], head_sizes: [128, 192/128], features: [lse], kernels: [aiter_fmha_finish, aiter_fmha_pack, fmha]}

  - skus: [MI350X, MI355X]
    level: emulated
    date: 2027-01-01
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    rows:
      hip:
        delta_rule: {sources: 1783a212cd, passed: 87, worst_error: 0.68, dtypes: [bfloat16, float16], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [gfx942_recurrent_prepare, gfx942_recurrent_scan, recurrent_plan, recurrent_step]}
        indexer_scores: {sources: 36a88662f6, passed: 42, worst_error: 0.16, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], features: [allow_fp8, fp8_kv], kernels: [gfx942_indexer]}
        linear: {sources: 41cf1efdf6, passed: 84, worst_error: 0.26, dtypes: [bfloat16, float16], features: [activation, allow_fp8, batch_invariant, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gfx942_linear_tiles, linear_merge]}
        lora: {sources: 91c925cac4, passed: 92, worst_error: 0.43, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_expand, gfx942_lora_shrink, lora_expand_vectors, lora_group, lora_shrink_vectors]}
        lora_expand: {sources: 3cee1305cd, passed: 56, worst_error: 0.35, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_expand, lora_expand_vectors, lora_group]}
        lora_shrink: {sources: 48b1e20c8e, passed: 55, worst_error: 0.24, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_shrink, lora_group, lora_shrink_vectors]}
        mamba2: {sources: 1783a212cd, passed: 55, worst_error: 0.40, dtypes: [bfloat16, float16], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [gfx942_recurrent_prepare, gfx942_recurrent_scan, recurrent_plan, recurrent_step]}
        mla_attention: {sources: d5a17d0303, passed: 113, worst_error: 0.33, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [256/0, 512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, fp8_q, latent_scales, lse, page_indptr, sinks], kernels: [gfx942_mla, gfx950_mla, mla_merge]}
        moe: {sources: ee6df42e0e, passed: 130, worst_error: 0.57, dtypes: [bfloat16, float16], features: [batch_invariant, bias, clamp, cut_blocks, expert_map, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, relu2, row_scales, zero_points], kernels: [gfx942_moe_decoded, gfx942_moe_gemm, gfx950_moe_gemm, moe_combine, moe_count, moe_group, quantize]}
        paged_attention: {sources: fa09a62d2d, passed: 303, worst_error: 0.36, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [8, 13, 16, 32, 40, 64, 72, 80, 96, 128, 136, 224, 256, 320, 512, 64/40, 512/64, 192/128, 264/392, 512/448], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, gfx942_attention, gfx942_attention_large, gfx950_attention]}
        plan_attention: {sources: 87bcfc1de1, passed: 26, dtypes: [int32, int64], features: [batch_invariant, page_indptr, window], kernels: [attention_plan]}
        ragged_attention: {sources: fa09a62d2d, passed: 47, worst_error: 0.49, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [64, 72, 128, 512, 192/128], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, gfx942_attention, gfx942_attention_large, gfx950_attention]}
        sparse_mla_attention: {sources: 010db291d1, passed: 43, worst_error: 0.46, dtypes: [bfloat16, float16], head_sizes: [512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, latent_scales, lse, sinks], kernels: [gfx942_mla, gfx950_mla, mla_list_slots, mla_merge]}
      portable:
        add_rmsnorm: {sources: daa22ac6c9, passed: 52, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        add_rmsnorm_fp8: {sources: daa22ac6c9, passed: 56, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        append_indexer: {sources: 9e385f3846, passed: 25, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [append_rows]}
        append_kv: {sources: 076b2d3480, passed: 61, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [rope_append]}
        append_mla: {sources: 0a3623c9e4, passed: 38, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv, latent_scales], kernels: [append_rows, rope_append]}
        causal_conv: {sources: 604f5d7105, passed: 51, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [causal_conv]}
        delta_rule: {sources: ddbc02df67, passed: 88, worst_error: 0.25, dtypes: [bfloat16, float16, float32], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 4e5eca9819, passed: 40, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [gated_norm]}
        gelu_and_mul: {sources: fdbbf07797, passed: 43, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: fdbbf07797, passed: 42, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: daa22ac6c9, passed: 47, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        gemma_rmsnorm: {sources: daa22ac6c9, passed: 44, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        layernorm: {sources: daa22ac6c9, passed: 47, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [bias, no_weight], kernels: [norm]}
        lora: {sources: 65cc0909e8, passed: 86, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: c8c67e6c01, passed: 57, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 84648b231c, passed: 56, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_shrink_vectors]}
        mamba2: {sources: ddbc02df67, passed: 56, worst_error: 0.24, dtypes: [bfloat16, float16, float32], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [recurrent_step]}
        mask_top_k: {sources: 2dc1dcffd4, passed: 47, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: cbc0c5c45b, passed: 38, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [merge_states]}
        quantize_fp8: {sources: 2fa919006a, passed: 70, dtypes: [bfloat16, float16, float32], kernels: [quantize, reset_scale]}
        renormalize: {sources: 2dc1dcffd4, passed: 65, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [joint, top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: daa22ac6c9, passed: 44, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rmsnorm_fp8: {sources: daa22ac6c9, passed: 52, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rope: {sources: 076b2d3480, passed: 56, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [mrope], kernels: [rope_append]}
        rope_append_kv: {sources: 076b2d3480, passed: 86, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [fp8_kv, mrope, qk_norm, v_norm], kernels: [rope_append]}
        route_experts: {sources: 2ec7d1daa8, passed: 65, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [bias, groups, is_padding, sqrtsoftplus], kernels: [moe_route]}
        sample: {sources: 942ba3cb6f, passed: 96, worst_error: 0.19, dtypes: [bfloat16, float16, float32], features: [joint, logprob_out, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        sample_from_probs: {sources: 942ba3cb6f, passed: 56, dtypes: [bfloat16, float16, float32], features: [joint, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        scale: {sources: b55fb3a616, passed: 38, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        sigmoid_gate: {sources: 34d277ba9d, passed: 41, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: fdbbf07797, passed: 45, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: d24a745531, passed: 56, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [quantize]}
        softmax: {sources: 8554203fa9, passed: 32, worst_error: 0.25, dtypes: [bfloat16, float16, float32], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 89a045896c, passed: 42, dtypes: [bfloat16, float16, float32], kernels: [top_k_indices]}
        verify_draft: {sources: ea1f99b552, passed: 44, dtypes: [bfloat16, float16, float32], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: a79a9bdd7a, passed: 77, worst_error: 0.36, dtypes: [bfloat16, float16], features: [activation, allow_fp8, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gated_activation, linear_bias, linear_decode]}
