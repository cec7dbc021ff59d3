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
    date: 2026-12-31
    compiler: nvrtc 13.0.88
    torch: 2.13.0+cpu
    rows:
      cuda:
        delta_rule: {sources: 431c1e3da3, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        indexer_scores: {sources: ce7bfc2fc3, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_indexer]}
        linear: {sources: 1c9388bc5e, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [linear_merge, sm80_linear_tiles]}
        lora: {sources: d86ecd7f17, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_expand, sm80_lora_shrink]}
        lora_expand: {sources: 4210fcde70, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_expand]}
        lora_shrink: {sources: 55adfe6a6e, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_shrink]}
        mamba2: {sources: 431c1e3da3, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        mla_attention: {sources: 0543ffbc8a, passed: 2, dtypes: [bfloat16, float16], head_sizes: [512/64], features: [lse], kernels: [mla_merge, sm80_mla]}
        moe: {sources: 24e8d19494, passed: 2, dtypes: [bfloat16, float16], features: [expert_map], kernels: [moe_combine, moe_group, sm80_moe_gemm]}
        paged_attention: {sources: 6310d2f7e3, passed: 2, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse], kernels: [sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill]}
        plan_attention: {sources: c4bd08630c, passed: 2, dtypes: [int32], kernels: [sm80_attention_plan]}
        ragged_attention: {sources: 6310d2f7e3, passed: 2, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse], kernels: [sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill]}
        sparse_mla_attention: {sources: 3d734e336a, passed: 2, dtypes: [bfloat16, float16], head_sizes: [512/64], features: [lse], kernels: [mla_list_slots, mla_merge, sm80_mla]}
      portable:
        add_rmsnorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        append_indexer: {sources: 8c7c8beff5, passed: 2, dtypes: [bfloat16, float16], kernels: [append_rows]}
        append_kv: {sources: 713d9aa0eb, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        append_mla: {sources: 713d9aa0eb, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        causal_conv: {sources: eac47046fc, passed: 2, dtypes: [bfloat16, float16], kernels: [causal_conv]}
        delta_rule: {sources: d4c9e7d4a1, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 998d01c059, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_norm]}
        gelu_and_mul: {sources: 265ca05024, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: 265ca05024, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        gemma_rmsnorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        layernorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [norm]}
        lora: {sources: a060e90387, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: dc797ac4b8, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 74cf77e213, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_shrink_vectors]}
        mamba2: {sources: d4c9e7d4a1, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_step]}
        mask_top_k: {sources: 876d76639f, passed: 2, dtypes: [bfloat16, float16], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: 1ab03eca8e, passed: 2, dtypes: [bfloat16, float16], kernels: [merge_states]}
        quantize_fp8: {sources: 1e62d7f4db, passed: 2, dtypes: [bfloat16, float16], kernels: [quantize]}
        renormalize: {sources: 876d76639f, passed: 2, dtypes: [bfloat16, float16], features: [top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        rmsnorm_fp8: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        rope: {sources: 713d9aa0eb, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        rope_append_kv: {sources: 713d9aa0eb, passed: 2, dtypes: [bfloat16, float16], features: [qk_norm], kernels: [rope_append]}
        route_experts: {sources: ca6c584429, passed: 2, dtypes: [bfloat16, float16], features: [bias, groups], kernels: [moe_route]}
        sample: {sources: 7bf6a6fd6f, passed: 2, dtypes: [bfloat16, float16], features: [min_p, top_k, top_p], kernels: [bracket, gather_candidates, histogram, row_stats, select_threshold]}
        sample_from_probs: {sources: 38a2d1cb09, passed: 2, dtypes: [bfloat16, float16], kernels: [sample]}
        scale: {sources: 85abddb96f, passed: 2, dtypes: [bfloat16, float16], kernels: [scale]}
        sigmoid_gate: {sources: 08c2cdde3b, passed: 2, dtypes: [bfloat16, float16], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: 265ca05024, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: 1e62d7f4db, passed: 2, dtypes: [bfloat16, float16], kernels: [quantize]}
        softmax: {sources: 1ccb60802f, passed: 2, dtypes: [bfloat16, float16], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 41bcd4904a, passed: 2, dtypes: [bfloat16, float16], kernels: [top_k_indices]}
        verify_draft: {sources: 1b0b40bf25, passed: 2, dtypes: [bfloat16, float16], kernels: [verify_draft]}

  - skus: [H100]
    level: measured
    date: 2026-12-31
    compiler: nvrtc 13.0.88
    torch: 2.11.0+cu130
    board: NVIDIA H100 80GB HBM3
    driver: 580.178.04
    rows:
      cuda:
        delta_rule: {sources: 431c1e3da3, passed: 117, worst_error: 0.68, of_ceiling: {delta-decode-64: 0.97, delta-prefill-1x8192: 0.26, delta-decode-1: 0.38, delta-decode-256: 0.99, delta-verify-64x4: 0.94, delta-prefill-16x512: 0.39, kda-prefill-1x8192: 0.18}, times: {decode: {delta-decode-64: 92.64, delta-decode-1: 3.67, delta-decode-256: 363.13, delta-verify-64x4: 238.20}, prefill: {delta-prefill-1x8192: 264.02, delta-prefill-16x512: 230.62, kda-prefill-1x8192: 609.29}}, dtypes: [bfloat16, float16], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        indexer_scores: {sources: 057184b8de, passed: 53, worst_error: 0.16, of_ceiling: {indexer-64x32k: 0.83}, times: {any: {indexer-64x32k: 110.28}}, dtypes: [bfloat16, float16, float8_e4m3fn], features: [fp8_kv], kernels: [sm90_indexer]}
        linear: {sources: 156795280b, passed: 268, worst_error: 0.53, of_ceiling: {linear-bf16-1: 0.95, linear-bf16-32: 0.94, linear-fp8-1: 0.91, linear-fp8-32: 0.80}, times: {few_tokens: {linear-bf16-1: 79.73, linear-bf16-32: 80.97, linear-fp8-1: 41.51, linear-fp8-32: 47.89}}, dtypes: [bfloat16, float16], features: [activation, allow_fp8, batch_invariant, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [linear_merge, quantize, sm80_linear_stream, sm80_linear_tiles, sm90_linear_decoded, sm90_linear_gemm]}
        lora: {sources: 062b575300, passed: 124, worst_error: 0.47, of_ceiling: {lora-decode: 0.61, lora-shared: 0.31, lora-prefill: 0.80, lora-rank128: 0.72, lora-rank256: 0.69}, times: {decode: {lora-decode: 10.03}, short_segments: {lora-shared: 7.73}, long_segments: {lora-prefill: 86.73, lora-rank128: 53.82, lora-rank256: 64.68}}, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_expand_vectors, lora_group, lora_shrink_vectors, sm80_lora_expand, sm80_lora_shrink, sm90_lora_expand, sm90_lora_shrink]}
        lora_expand: {sources: 42cada52e5, passed: 84, worst_error: 0.35, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_expand_vectors, lora_group, sm80_lora_expand, sm90_lora_expand]}
        lora_shrink: {sources: ecbc4c81f9, passed: 82, worst_error: 0.25, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_group, lora_shrink_vectors, sm80_lora_shrink, sm90_lora_shrink]}
        mamba2: {sources: 431c1e3da3, passed: 79, worst_error: 0.40, of_ceiling: {mamba2-decode-64: 0.98, mamba2-prefill-1x8192: 0.41}, times: {decode: {mamba2-decode-64: 183.15}, prefill: {mamba2-prefill-1x8192: 255.13}}, dtypes: [bfloat16, float16], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        mla_attention: {sources: ca33d7ac60, passed: 170, worst_error: 0.48, of_ceiling: {mla-16-heads: 0.92, mla-verify-4: 0.80}, times: {decode: {mla-16-heads: 106.17}, drafts: {mla-verify-4: 124.63}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [256/0, 512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, fp8_q, latent_scales, lse, page_indptr, sinks], kernels: [mla_merge, sm80_mla, sm90_mla_fp8, sm90_mla_narrow, sm90_mla_wide]}
        moe: {sources: dfe5a6cbfb, passed: 191, worst_error: 0.73, of_ceiling: {moe-qwen3-1: 0.72, moe-qwen3-4096: 0.59, moe-qwen3-16: 0.89, moe-qwen3-64: 0.92, moe-deepseek-4096: 0.78}, times: {few_tokens: {moe-qwen3-1: 33.70, moe-qwen3-16: 259.11, moe-qwen3-64: 406.67}, many_tokens: {moe-qwen3-4096: 659.64, moe-deepseek-4096: 1158.83}}, dtypes: [bfloat16, float16], features: [batch_invariant, bias, clamp, cut_blocks, expert_map, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, relu2, row_scales, zero_points], kernels: [moe_combine, moe_count, moe_group, quantize, sm80_moe_decoded, sm80_moe_gemm, sm80_moe_stream, sm90_moe_decoded, sm90_moe_gemm]}
        paged_attention: {sources: 313a42b5ef, passed: 434, worst_error: 0.49, of_ceiling: {decode-8b: 0.98, verify-4: 0.98, prefill-8k: 0.88, mixed: 0.86, fp8-prefill: 0.81, fp8-verify-8: 0.91, verify-16: 0.94, group32-decode: 0.80, verify-5: 0.95, verify-8: 0.94, prefill-16x1k: 0.63, prefill-chunked: 0.87}, times: {decode: {decode-8b: 351.56, group32-decode: 54.28}, drafts: {verify-4: 354.06, fp8-verify-8: 193.13, verify-5: 366.36, verify-8: 369.23}, prefill: {prefill-8k: 774.08, fp8-prefill: 840.62, prefill-16x1k: 269.77, prefill-chunked: 769.95}, mixed: {mixed: 418.27, verify-16: 375.19}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [8, 16, 24, 32, 40, 64, 72, 80, 96, 128, 136, 224, 256, 320, 512, 64/40, 512/64, 192/128, 264/392, 512/448], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, sm80_attention_decode, sm80_attention_large, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill, sm80_attention_reset, sm90_attention_drafts, sm90_attention_large, sm90_attention_prefill]}
        plan_attention: {sources: c4bd08630c, passed: 26, dtypes: [int32, int64], features: [batch_invariant, page_indptr, window], kernels: [sm80_attention_plan]}
        ragged_attention: {sources: 0a4d62883b, passed: 62, worst_error: 0.30, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [64, 72, 128, 512, 192/128], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, sm80_attention_decode, sm80_attention_large, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill, sm90_attention_drafts, sm90_attention_large, sm90_attention_prefill]}
        sparse_mla_attention: {sources: 9b81ea3603, passed: 60, worst_error: 0.39, of_ceiling: {sparse-decode-bf16-64: 0.71}, times: {any: {sparse-decode-bf16-64: 76.36}}, dtypes: [bfloat16, float16], head_sizes: [512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, latent_scales, lse, sinks], kernels: [mla_list_slots, mla_merge, sm80_mla, sm90_mla_fp8, sm90_mla_narrow, sm90_mla_wide]}
      portable:
        add_rmsnorm: {sources: 906aee495d, passed: 69, worst_error: 0.25, of_ceiling: {add_rmsnorm-8192: 0.98}, times: {any: {add_rmsnorm-8192: 91.13}}, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 906aee495d, passed: 69, of_ceiling: {add_rmsnorm_fp8-8192: 0.96}, times: {any: {add_rmsnorm_fp8-8192: 81.04}}, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        append_indexer: {sources: 8c7c8beff5, passed: 36, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [append_rows]}
        append_kv: {sources: 713d9aa0eb, passed: 80, worst_error: 0.24, of_ceiling: {append_kv-8192: 0.91}, times: {any: {append_kv-8192: 24.31}}, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [rope_append]}
        append_mla: {sources: 9ff78523e2, passed: 49, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv, latent_scales], kernels: [append_rows, rope_append]}
        causal_conv: {sources: eac47046fc, passed: 63, worst_error: 0.24, of_ceiling: {conv-prefill-8192: 0.90}, times: {any: {conv-prefill-8192: 98.91}}, dtypes: [bfloat16, float16, float32], kernels: [causal_conv]}
        delta_rule: {sources: d4c9e7d4a1, passed: 118, worst_error: 0.60, of_ceiling: {delta-decode-64: 0.97, delta-prefill-1x8192: 0.01, delta-decode-1: 0.39, delta-decode-256: 0.99, delta-verify-64x4: 0.94, delta-prefill-16x512: 0.04, kda-prefill-1x8192: 0.02}, times: {decode: {delta-decode-64: 92.60, delta-decode-1: 3.60, delta-decode-256: 363.11, delta-verify-64x4: 238.14}, prefill: {delta-prefill-1x8192: 5981.48, delta-prefill-16x512: 2211.58, kda-prefill-1x8192: 7292.91}}, dtypes: [bfloat16, float16, float32], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 998d01c059, passed: 54, worst_error: 0.25, of_ceiling: {gated_rmsnorm-8192: 0.99}, times: {any: {gated_rmsnorm-8192: 67.31}}, dtypes: [bfloat16, float16, float32], kernels: [gated_norm]}
        gelu_and_mul: {sources: 265ca05024, passed: 56, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: 265ca05024, passed: 55, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: 906aee495d, passed: 60, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        gemma_rmsnorm: {sources: 906aee495d, passed: 57, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        layernorm: {sources: 906aee495d, passed: 63, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [bias, no_weight], kernels: [norm]}
        lora: {sources: a060e90387, passed: 109, worst_error: 0.25, of_ceiling: {lora-decode: 0.60, lora-shared: 0.05, lora-prefill: 0.02, lora-rank128: 0.01, lora-rank256: 0.01}, times: {decode: {lora-decode: 10.18}, short_segments: {lora-shared: 53.67}, long_segments: {lora-prefill: 3260.14, lora-rank128: 3318.99, lora-rank256: 6716.13}}, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: dc797ac4b8, passed: 76, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 74cf77e213, passed: 74, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_shrink_vectors]}
        mamba2: {sources: d4c9e7d4a1, passed: 80, worst_error: 0.55, of_ceiling: {mamba2-decode-64: 0.98, mamba2-prefill-1x8192: 0.02}, times: {decode: {mamba2-decode-64: 183.15}, prefill: {mamba2-prefill-1x8192: 5601.76}}, dtypes: [bfloat16, float16, float32], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_step]}
        mask_top_k: {sources: 876d76639f, passed: 58, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: 1ab03eca8e, passed: 49, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [merge_states]}
        quantize_fp8: {sources: 3e16382530, passed: 85, of_ceiling: {quantize_fp8-8192: 0.98}, times: {any: {quantize_fp8-8192: 59.78}}, dtypes: [bfloat16, float16, float32], kernels: [quantize, reset_scale]}
        renormalize: {sources: 876d76639f, passed: 80, worst_error: 0.33, dtypes: [bfloat16, float16, float32], features: [joint, top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: 906aee495d, passed: 61, worst_error: 0.25, of_ceiling: {rmsnorm-8192: 0.96}, times: {any: {rmsnorm-8192: 46.07}}, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rmsnorm_fp8: {sources: 906aee495d, passed: 65, of_ceiling: {rmsnorm_fp8-8192: 0.92}, times: {any: {rmsnorm_fp8-8192: 63.46}}, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rope: {sources: 713d9aa0eb, passed: 81, worst_error: 0.25, of_ceiling: {rope-8192: 0.93}, times: {any: {rope-8192: 59.77}}, dtypes: [bfloat16, float16, float32], features: [mrope], kernels: [rope_append]}
        rope_append_kv: {sources: 713d9aa0eb, passed: 117, worst_error: 0.26, dtypes: [bfloat16, float16, float32], features: [fp8_kv, mrope, qk_norm, v_norm], kernels: [rope_append]}
        route_experts: {sources: ca6c584429, passed: 79, worst_error: 0.23, of_ceiling: {route-deepseek-4096: 0.17}, times: {any: {route-deepseek-4096: 8.58}}, dtypes: [bfloat16, float16, float32], features: [bias, groups, is_padding, sqrtsoftplus], kernels: [moe_route]}
        sample: {sources: 1784f9bcb0, passed: 135, worst_error: 0.18, of_ceiling: {sample-greedy-256: 0.81}, times: {any: {sample-greedy-256: 52.41}}, dtypes: [bfloat16, float16, float32], features: [joint, logprob_out, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        sample_from_probs: {sources: 1784f9bcb0, passed: 81, dtypes: [bfloat16, float16, float32], features: [joint, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        scale: {sources: 85abddb96f, passed: 52, worst_error: 0.23, of_ceiling: {scale-8192: 0.97}, times: {any: {scale-8192: 45.84}}, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        sigmoid_gate: {sources: 08c2cdde3b, passed: 55, worst_error: 0.25, of_ceiling: {sigmoid_gate-8192: 0.99}, times: {any: {sigmoid_gate-8192: 67.37}}, dtypes: [bfloat16, float16, float32], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: 265ca05024, passed: 59, worst_error: 0.25, of_ceiling: {silu_and_mul-8192: 1.01}, times: {any: {silu_and_mul-8192: 231.07}}, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: 1e62d7f4db, passed: 69, of_ceiling: {silu_and_mul_fp8-8192: 1.02}, times: {any: {silu_and_mul_fp8-8192: 191.13}}, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [quantize]}
        softmax: {sources: 1ccb60802f, passed: 43, worst_error: 0.38, dtypes: [bfloat16, float16, float32], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 41bcd4904a, passed: 54, of_ceiling: {indexer-top-k-prefill-4096: 0.35}, times: {any: {indexer-top-k-prefill-4096: 489.32}}, dtypes: [bfloat16, float16, float32], kernels: [top_k_indices]}
        verify_draft: {sources: 1b0b40bf25, passed: 59, dtypes: [bfloat16, float16, float32], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: 5583db1077, passed: 122, worst_error: 0.79, of_ceiling: {linear-bf16-1: 0.93, linear-bf16-32: 0.90, linear-fp8-1: 0.18, linear-fp8-32: 0.18}, times: {few_tokens: {linear-bf16-1: 81.50, linear-bf16-32: 84.67, linear-fp8-1: 210.96, linear-fp8-32: 212.76}}, dtypes: [bfloat16, float16], features: [activation, allow_fp8, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gated_activation, linear_decode]}
        moe: {sources: 36c3ab34b1, passed: 81, worst_error: 0.64, of_ceiling: {moe-qwen3-1: 0.39, moe-qwen3-4096: 0.42, moe-qwen3-16: 0.77, moe-qwen3-64: 0.80, moe-deepseek-4096: 0.64}, times: {few_tokens: {moe-qwen3-1: 61.80, moe-qwen3-16: 298.89, moe-qwen3-64: 465.83}, many_tokens: {moe-qwen3-4096: 920.78, moe-deepseek-4096: 1420.10}}, dtypes: [bfloat16], features: [expert_map], kernels: [gated_activation, moe_combine, moe_count, moe_gather, moe_group]}

  - skus: [H100]
    level: measured
    date: 2026-12-31
    compiler: nvrtc 13.0.88
    torch: 2.11.0+cu130
    board: NVIDIA H100 80GB HBM3
    driver: 580.178.04
    cudnn: 9.19.0.56 with front end 1.35.1
    rows:
      cudnn:
        paged_attention: {sources: 48743d6be5, passed: 111, worst_error: 0.32, of_ceiling: {verify-4: 0.90, prefill-8k: 0.68, mixed: 0.55, verify-5: 0.88, verify-16: 0.34, verify-8: 0.86, prefill-16x1k: 0.44, prefill-chunked: 0.68}, times: {drafts: {verify-4: 385.26, verify-5: 396.76, verify-8: 405.73}, prefill: {prefill-8k: 1010.01, prefill-16x1k: 393.62, prefill-chunked: 1000.58}, mixed: {mixed: 649.13, verify-16: 1031.36}}, dtypes: [bfloat16, float16], head_sizes: [64, 128, 256, 192/128], features: [lse, page_indptr], kernels: [cudnn_gather, cudnn_scatter, cudnn_split, sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm90_attention_drafts, sm90_attention_prefill]}

  - skus: [H200]
    level: measured
    date: 2026-12-31
    compiler: nvrtc 13.0.88
    torch: 2.11.0+cu130
    board: NVIDIA H200
    driver: 580.178.04
    rows:
      cuda:
        delta_rule: {sources: 431c1e3da3, passed: 117, worst_error: 0.68, of_ceiling: {delta-decode-64: 0.95, delta-prefill-1x8192: 0.19, delta-decode-1: 0.32, delta-decode-256: 0.98, delta-verify-64x4: 0.91, delta-prefill-16x512: 0.28, kda-prefill-1x8192: 0.13}, times: {decode: {delta-decode-64: 67.10, delta-decode-1: 3.13, delta-decode-256: 259.79, delta-verify-64x4: 174.96}, prefill: {delta-prefill-1x8192: 260.51, delta-prefill-16x512: 225.21, kda-prefill-1x8192: 609.91}}, dtypes: [bfloat16, float16], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        indexer_scores: {sources: 057184b8de, passed: 53, worst_error: 0.16, of_ceiling: {indexer-64x32k: 0.74}, times: {any: {indexer-64x32k: 87.39}}, dtypes: [bfloat16, float16, float8_e4m3fn], features: [fp8_kv], kernels: [sm90_indexer]}
        linear: {sources: 156795280b, passed: 268, worst_error: 0.53, of_ceiling: {linear-bf16-1: 0.97, linear-bf16-32: 0.95, linear-fp8-1: 0.88, linear-fp8-32: 0.77}, times: {few_tokens: {linear-bf16-1: 55.22, linear-bf16-32: 56.41, linear-fp8-1: 30.22, linear-fp8-32: 35.31}}, dtypes: [bfloat16, float16], features: [activation, allow_fp8, batch_invariant, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [linear_merge, quantize, sm80_linear_stream, sm80_linear_tiles, sm90_linear_decoded, sm90_linear_gemm]}
        lora: {sources: 062b575300, passed: 124, worst_error: 0.47, of_ceiling: {lora-decode: 0.48, lora-shared: 0.24, lora-prefill: 0.73, lora-rank128: 0.63, lora-rank256: 0.59}, times: {decode: {lora-decode: 9.04}, short_segments: {lora-shared: 7.26}, long_segments: {lora-prefill: 67.62, lora-rank128: 43.83, lora-rank256: 53.20}}, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_expand_vectors, lora_group, lora_shrink_vectors, sm80_lora_expand, sm80_lora_shrink, sm90_lora_expand, sm90_lora_shrink]}
        lora_expand: {sources: 42cada52e5, passed: 84, worst_error: 0.35, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_expand_vectors, lora_group, sm80_lora_expand, sm90_lora_expand]}
        lora_shrink: {sources: ecbc4c81f9, passed: 82, worst_error: 0.25, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_group, lora_shrink_vectors, sm80_lora_shrink, sm90_lora_shrink]}
        mamba2: {sources: 431c1e3da3, passed: 79, worst_error: 0.40, of_ceiling: {mamba2-decode-64: 0.97, mamba2-prefill-1x8192: 0.29}, times: {decode: {mamba2-decode-64: 131.09}, prefill: {mamba2-prefill-1x8192: 253.07}}, dtypes: [bfloat16, float16], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        mla_attention: {sources: ca33d7ac60, passed: 170, worst_error: 0.48, of_ceiling: {mla-16-heads: 0.92, mla-verify-4: 0.77}, times: {decode: {mla-16-heads: 75.09}, drafts: {mla-verify-4: 92.12}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [256/0, 512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, fp8_q, latent_scales, lse, page_indptr, sinks], kernels: [mla_merge, sm80_mla, sm90_mla_fp8, sm90_mla_narrow, sm90_mla_wide]}
        moe: {sources: dfe5a6cbfb, passed: 191, worst_error: 0.73, of_ceiling: {moe-qwen3-1: 0.62, moe-qwen3-4096: 0.67, moe-qwen3-16: 0.87, moe-qwen3-64: 0.92, moe-deepseek-4096: 0.76}, times: {few_tokens: {moe-qwen3-1: 27.62, moe-qwen3-16: 187.13, moe-qwen3-64: 286.88}, many_tokens: {moe-qwen3-4096: 597.67, moe-deepseek-4096: 843.55}}, dtypes: [bfloat16, float16], features: [batch_invariant, bias, clamp, cut_blocks, expert_map, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, relu2, row_scales, zero_points], kernels: [moe_combine, moe_count, moe_group, quantize, sm80_moe_decoded, sm80_moe_gemm, sm80_moe_stream, sm90_moe_decoded, sm90_moe_gemm]}
        paged_attention: {sources: 313a42b5ef, passed: 434, worst_error: 0.49, of_ceiling: {decode-8b: 0.99, verify-4: 0.99, prefill-8k: 0.90, mixed: 0.70, fp8-prefill: 0.83, fp8-verify-8: 0.72, verify-16: 0.92, group32-decode: 0.75, verify-5: 0.94, verify-8: 0.94, prefill-16x1k: 0.64, prefill-chunked: 0.84}, times: {decode: {decode-8b: 245.34, group32-decode: 41.13}, drafts: {verify-4: 247.97, fp8-verify-8: 172.27, verify-5: 260.58, verify-8: 260.61}, prefill: {prefill-8k: 792.30, fp8-prefill: 859.46, prefill-16x1k: 276.93, prefill-chunked: 827.38}, mixed: {mixed: 362.78, verify-16: 268.18}}, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [8, 16, 24, 32, 40, 64, 72, 80, 96, 128, 136, 224, 256, 320, 512, 64/40, 512/64, 192/128, 264/392, 512/448], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, sm80_attention_decode, sm80_attention_large, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill, sm80_attention_reset, sm90_attention_drafts, sm90_attention_large, sm90_attention_prefill]}
        plan_attention: {sources: c4bd08630c, passed: 26, dtypes: [int32, int64], features: [batch_invariant, page_indptr, window], kernels: [sm80_attention_plan]}
        ragged_attention: {sources: 0a4d62883b, passed: 62, worst_error: 0.30, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [64, 72, 128, 512, 192/128], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, sm80_attention_decode, sm80_attention_large, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill, sm90_attention_drafts, sm90_attention_large, sm90_attention_prefill]}
        sparse_mla_attention: {sources: 9b81ea3603, passed: 60, worst_error: 0.39, of_ceiling: {sparse-decode-bf16-64: 0.64}, times: {any: {sparse-decode-bf16-64: 73.83}}, dtypes: [bfloat16, float16], head_sizes: [512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, latent_scales, lse, sinks], kernels: [mla_list_slots, mla_merge, sm80_mla, sm90_mla_fp8, sm90_mla_narrow, sm90_mla_wide]}
      portable:
        add_rmsnorm: {sources: 906aee495d, passed: 69, worst_error: 0.25, of_ceiling: {add_rmsnorm-8192: 0.94}, times: {any: {add_rmsnorm-8192: 67.32}}, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 906aee495d, passed: 69, of_ceiling: {add_rmsnorm_fp8-8192: 0.93}, times: {any: {add_rmsnorm_fp8-8192: 59.34}}, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        append_indexer: {sources: 8c7c8beff5, passed: 36, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [append_rows]}
        append_kv: {sources: 713d9aa0eb, passed: 80, worst_error: 0.24, of_ceiling: {append_kv-8192: 0.87}, times: {any: {append_kv-8192: 18.06}}, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [rope_append]}
        append_mla: {sources: 9ff78523e2, passed: 49, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv, latent_scales], kernels: [append_rows, rope_append]}
        causal_conv: {sources: eac47046fc, passed: 63, worst_error: 0.24, of_ceiling: {conv-prefill-8192: 0.87}, times: {any: {conv-prefill-8192: 72.39}}, dtypes: [bfloat16, float16, float32], kernels: [causal_conv]}
        delta_rule: {sources: d4c9e7d4a1, passed: 118, worst_error: 0.60, of_ceiling: {delta-decode-64: 0.95, delta-prefill-1x8192: 0.01, delta-decode-1: 0.31, delta-decode-256: 0.98, delta-verify-64x4: 0.91, delta-prefill-16x512: 0.03, kda-prefill-1x8192: 0.01}, times: {decode: {delta-decode-64: 67.01, delta-decode-1: 3.15, delta-decode-256: 259.59, delta-verify-64x4: 174.56}, prefill: {delta-prefill-1x8192: 5880.42, delta-prefill-16x512: 2223.52, kda-prefill-1x8192: 7278.91}}, dtypes: [bfloat16, float16, float32], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 998d01c059, passed: 54, worst_error: 0.25, of_ceiling: {gated_rmsnorm-8192: 0.86}, times: {any: {gated_rmsnorm-8192: 54.95}}, dtypes: [bfloat16, float16, float32], kernels: [gated_norm]}
        gelu_and_mul: {sources: 265ca05024, passed: 56, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: 265ca05024, passed: 55, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: 906aee495d, passed: 60, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        gemma_rmsnorm: {sources: 906aee495d, passed: 57, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        layernorm: {sources: 906aee495d, passed: 63, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [bias, no_weight], kernels: [norm]}
        lora: {sources: a060e90387, passed: 109, worst_error: 0.25, of_ceiling: {lora-decode: 0.48, lora-shared: 0.03, lora-prefill: 0.01, lora-rank128: 0.01, lora-rank256: 0.00}, times: {decode: {lora-decode: 9.00}, short_segments: {lora-shared: 53.96}, long_segments: {lora-prefill: 3289.05, lora-rank128: 3340.51, lora-rank256: 6771.02}}, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: dc797ac4b8, passed: 76, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 74cf77e213, passed: 74, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_shrink_vectors]}
        mamba2: {sources: d4c9e7d4a1, passed: 80, worst_error: 0.55, of_ceiling: {mamba2-decode-64: 0.97, mamba2-prefill-1x8192: 0.01}, times: {decode: {mamba2-decode-64: 130.97}, prefill: {mamba2-prefill-1x8192: 5523.02}}, dtypes: [bfloat16, float16, float32], head_sizes: [128, 16/8, 64/8, 128/8, 64/24, 64/48, 64/56, 64/72, 77/65, 128/24, 256/64, 96/192], kernels: [recurrent_step]}
        mask_top_k: {sources: 876d76639f, passed: 58, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: 1ab03eca8e, passed: 49, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [merge_states]}
        quantize_fp8: {sources: 3e16382530, passed: 85, of_ceiling: {quantize_fp8-8192: 0.94}, times: {any: {quantize_fp8-8192: 43.92}}, dtypes: [bfloat16, float16, float32], kernels: [quantize, reset_scale]}
        renormalize: {sources: 876d76639f, passed: 80, worst_error: 0.33, dtypes: [bfloat16, float16, float32], features: [joint, top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: 906aee495d, passed: 61, worst_error: 0.25, of_ceiling: {rmsnorm-8192: 0.93}, times: {any: {rmsnorm-8192: 33.91}}, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rmsnorm_fp8: {sources: 906aee495d, passed: 65, of_ceiling: {rmsnorm_fp8-8192: 0.75}, times: {any: {rmsnorm_fp8-8192: 55.15}}, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rope: {sources: 713d9aa0eb, passed: 81, worst_error: 0.25, of_ceiling: {rope-8192: 0.89}, times: {any: {rope-8192: 44.10}}, dtypes: [bfloat16, float16, float32], features: [mrope], kernels: [rope_append]}
        rope_append_kv: {sources: 713d9aa0eb, passed: 117, worst_error: 0.26, dtypes: [bfloat16, float16, float32], features: [fp8_kv, mrope, qk_norm, v_norm], kernels: [rope_append]}
        route_experts: {sources: ca6c584429, passed: 79, worst_error: 0.23, of_ceiling: {route-deepseek-4096: 0.12}, times: {any: {route-deepseek-4096: 8.38}}, dtypes: [bfloat16, float16, float32], features: [bias, groups, is_padding, sqrtsoftplus], kernels: [moe_route]}
        sample: {sources: 1784f9bcb0, passed: 135, worst_error: 0.18, of_ceiling: {sample-greedy-256: 0.69}, times: {any: {sample-greedy-256: 43.09}}, dtypes: [bfloat16, float16, float32], features: [joint, logprob_out, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        sample_from_probs: {sources: 1784f9bcb0, passed: 81, dtypes: [bfloat16, float16, float32], features: [joint, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        scale: {sources: 85abddb96f, passed: 52, worst_error: 0.23, of_ceiling: {scale-8192: 0.96}, times: {any: {scale-8192: 32.75}}, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        sigmoid_gate: {sources: 08c2cdde3b, passed: 55, worst_error: 0.25, of_ceiling: {sigmoid_gate-8192: 1.00}, times: {any: {sigmoid_gate-8192: 47.40}}, dtypes: [bfloat16, float16, float32], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: 265ca05024, passed: 59, worst_error: 0.25, of_ceiling: {silu_and_mul-8192: 1.03}, times: {any: {silu_and_mul-8192: 161.59}}, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: 1e62d7f4db, passed: 69, of_ceiling: {silu_and_mul_fp8-8192: 0.92}, times: {any: {silu_and_mul_fp8-8192: 150.53}}, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [quantize]}
        softmax: {sources: 1ccb60802f, passed: 43, worst_error: 0.38, dtypes: [bfloat16, float16, float32], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 41bcd4904a, passed: 54, of_ceiling: {indexer-top-k-prefill-4096: 0.26}, times: {any: {indexer-top-k-prefill-4096: 470.89}}, dtypes: [bfloat16, float16, float32], kernels: [top_k_indices]}
        verify_draft: {sources: 1b0b40bf25, passed: 59, dtypes: [bfloat16, float16, float32], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: 5583db1077, passed: 122, worst_error: 0.79, of_ceiling: {linear-bf16-1: 0.95, linear-bf16-32: 0.87, linear-fp8-1: 0.17, linear-fp8-32: 0.17}, times: {few_tokens: {linear-bf16-1: 56.29, linear-bf16-32: 61.83, linear-fp8-1: 158.00, linear-fp8-32: 158.62}}, dtypes: [bfloat16, float16], features: [activation, allow_fp8, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gated_activation, linear_decode]}
        moe: {sources: 36c3ab34b1, passed: 81, worst_error: 0.64, of_ceiling: {moe-qwen3-1: 0.29, moe-qwen3-4096: 0.47, moe-qwen3-16: 0.55, moe-qwen3-64: 0.61, moe-deepseek-4096: 0.52}, times: {few_tokens: {moe-qwen3-1: 58.19, moe-qwen3-16: 293.59, moe-qwen3-64: 432.70}, many_tokens: {moe-qwen3-4096: 855.42, moe-deepseek-4096: 1231.47}}, dtypes: [bfloat16], features: [expert_map], kernels: [gated_activation, moe_combine, moe_count, moe_gather, moe_group]}

  - skus: [H200]
    level: measured
    date: 2026-12-31
    compiler: nvrtc 13.0.88
    torch: 2.11.0+cu130
    board: NVIDIA H200
    driver: 580.178.04
    cudnn: 9.19.0.56 with front end 1.35.1
    rows:
      cudnn:
        paged_attention: {sources: 48743d6be5, passed: 111, worst_error: 0.32, of_ceiling: {verify-4: 0.89, prefill-8k: 0.68, mixed: 0.46, verify-5: 0.85, verify-16: 0.24, verify-8: 0.84, prefill-16x1k: 0.45, prefill-chunked: 0.68}, times: {drafts: {verify-4: 275.23, verify-5: 288.28, verify-8: 293.90}, prefill: {prefill-8k: 1044.92, prefill-16x1k: 393.26, prefill-chunked: 1026.26}, mixed: {mixed: 547.72, verify-16: 1035.65}}, dtypes: [bfloat16, float16], head_sizes: [64, 128, 256, 192/128], features: [lse, page_indptr], kernels: [cudnn_gather, cudnn_scatter, cudnn_split, sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm90_attention_drafts, sm90_attention_prefill]}

  - skus: [B200]
    level: compiled
    date: 2026-12-31
    compiler: nvrtc 13.0.88
    torch: 2.13.0+cpu
    rows:
      cuda:
        delta_rule: {sources: 431c1e3da3, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        indexer_scores: {sources: ce7bfc2fc3, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_indexer]}
        linear: {sources: 1c9388bc5e, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [linear_merge, sm80_linear_tiles]}
        lora: {sources: d86ecd7f17, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_expand, sm80_lora_shrink]}
        lora_expand: {sources: 4210fcde70, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_expand]}
        lora_shrink: {sources: 55adfe6a6e, passed: 2, dtypes: [bfloat16, float16], kernels: [sm80_lora_shrink]}
        mamba2: {sources: 431c1e3da3, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_plan, recurrent_step, sm80_recurrent_prepare, sm80_recurrent_scan]}
        mla_attention: {sources: 0543ffbc8a, passed: 2, dtypes: [bfloat16, float16], head_sizes: [512/64], features: [lse], kernels: [mla_merge, sm80_mla]}
        moe: {sources: 24e8d19494, passed: 2, dtypes: [bfloat16, float16], features: [expert_map], kernels: [moe_combine, moe_group, sm80_moe_gemm]}
        paged_attention: {sources: 6310d2f7e3, passed: 2, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse], kernels: [sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill]}
        plan_attention: {sources: c4bd08630c, passed: 2, dtypes: [int32], kernels: [sm80_attention_plan]}
        ragged_attention: {sources: 6310d2f7e3, passed: 2, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse], kernels: [sm80_attention_decode, sm80_attention_merge, sm80_attention_plan, sm80_attention_prefill]}
        sparse_mla_attention: {sources: 3d734e336a, passed: 2, dtypes: [bfloat16, float16], head_sizes: [512/64], features: [lse], kernels: [mla_list_slots, mla_merge, sm80_mla]}
      portable:
        add_rmsnorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        append_indexer: {sources: 8c7c8beff5, passed: 2, dtypes: [bfloat16, float16], kernels: [append_rows]}
        append_kv: {sources: 713d9aa0eb, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        append_mla: {sources: 713d9aa0eb, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        causal_conv: {sources: eac47046fc, passed: 2, dtypes: [bfloat16, float16], kernels: [causal_conv]}
        delta_rule: {sources: d4c9e7d4a1, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 998d01c059, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_norm]}
        gelu_and_mul: {sources: 265ca05024, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: 265ca05024, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        gemma_rmsnorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        layernorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], features: [bias], kernels: [norm]}
        lora: {sources: a060e90387, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: dc797ac4b8, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 74cf77e213, passed: 2, dtypes: [bfloat16, float16], kernels: [lora_shrink_vectors]}
        mamba2: {sources: d4c9e7d4a1, passed: 2, dtypes: [bfloat16, float16], head_sizes: [64/24], kernels: [recurrent_step]}
        mask_top_k: {sources: 876d76639f, passed: 2, dtypes: [bfloat16, float16], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: 1ab03eca8e, passed: 2, dtypes: [bfloat16, float16], kernels: [merge_states]}
        quantize_fp8: {sources: 1e62d7f4db, passed: 2, dtypes: [bfloat16, float16], kernels: [quantize]}
        renormalize: {sources: 876d76639f, passed: 2, dtypes: [bfloat16, float16], features: [top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        rmsnorm_fp8: {sources: 906aee495d, passed: 2, dtypes: [bfloat16, float16], kernels: [norm]}
        rope: {sources: 713d9aa0eb, passed: 2, dtypes: [bfloat16, float16], kernels: [rope_append]}
        rope_append_kv: {sources: 713d9aa0eb, passed: 2, dtypes: [bfloat16, float16], features: [qk_norm], kernels: [rope_append]}
        route_experts: {sources: ca6c584429, passed: 2, dtypes: [bfloat16, float16], features: [bias, groups], kernels: [moe_route]}
        sample: {sources: 7bf6a6fd6f, passed: 2, dtypes: [bfloat16, float16], features: [min_p, top_k, top_p], kernels: [bracket, gather_candidates, histogram, row_stats, select_threshold]}
        sample_from_probs: {sources: 38a2d1cb09, passed: 2, dtypes: [bfloat16, float16], kernels: [sample]}
        scale: {sources: 85abddb96f, passed: 2, dtypes: [bfloat16, float16], kernels: [scale]}
        sigmoid_gate: {sources: 08c2cdde3b, passed: 2, dtypes: [bfloat16, float16], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: 265ca05024, passed: 2, dtypes: [bfloat16, float16], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: 1e62d7f4db, passed: 2, dtypes: [bfloat16, float16], kernels: [quantize]}
        softmax: {sources: 1ccb60802f, passed: 2, dtypes: [bfloat16, float16], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 41bcd4904a, passed: 2, dtypes: [bfloat16, float16], kernels: [top_k_indices]}
        verify_draft: {sources: 1b0b40bf25, passed: 2, dtypes: [bfloat16, float16], kernels: [verify_draft]}
      torch_mm:
        moe: {sources: b881eb038f, passed: 1, dtypes: [bfloat16], features: [expert_map], kernels: [gated_activation, moe_combine, moe_gather, moe_group]}

  - skus: [MI300X]
    level: emulated
    date: 2026-12-31
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    aiter: 0.1.7.post2.dev18 with ROCm 6.4.43484
    rows:
      aiter:
        paged_attention: {sources: 38177a55aa, passed: 133, worst_error: 0.36, dtypes: [bfloat16, float16], head_sizes: [128], features: [lse, page_indptr, soft_cap], kernels: [aiter_lse, aiter_tables, decode, prefill]}

  - skus: [MI300X]
    level: emulated
    date: 2026-12-31
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    rows:
      hip:
        delta_rule: {sources: dacd857219, passed: 87, worst_error: 0.68, dtypes: [bfloat16, float16], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [gfx942_recurrent_prepare, gfx942_recurrent_scan, recurrent_plan, recurrent_step]}
        indexer_scores: {sources: 53a8c1d8fd, passed: 39, worst_error: 0.16, dtypes: [bfloat16, float16, float8_e4m3fn], features: [fp8_kv], kernels: [gfx942_indexer]}
        linear: {sources: ffd0f5f8e8, passed: 84, worst_error: 0.26, dtypes: [bfloat16, float16], features: [activation, allow_fp8, batch_invariant, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gfx942_linear_tiles, linear_merge]}
        lora: {sources: 65fde7263d, passed: 89, worst_error: 0.43, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_expand, gfx942_lora_shrink, lora_expand_vectors, lora_group, lora_shrink_vectors]}
        lora_expand: {sources: 92a4d6fb57, passed: 56, worst_error: 0.35, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_expand, lora_expand_vectors, lora_group]}
        lora_shrink: {sources: 0ba07a3669, passed: 55, worst_error: 0.24, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_shrink, lora_group, lora_shrink_vectors]}
        mamba2: {sources: dacd857219, passed: 55, worst_error: 0.40, dtypes: [bfloat16, float16], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [gfx942_recurrent_prepare, gfx942_recurrent_scan, recurrent_plan, recurrent_step]}
        mla_attention: {sources: 5d1f70b421, passed: 113, worst_error: 0.33, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [256/0, 512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, fp8_q, latent_scales, lse, page_indptr, sinks], kernels: [gfx942_mla, mla_merge]}
        moe: {sources: 94bd8b8f58, passed: 129, worst_error: 0.53, dtypes: [bfloat16, float16], features: [batch_invariant, bias, clamp, cut_blocks, expert_map, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, relu2, row_scales, zero_points], kernels: [gfx942_moe_decoded, gfx942_moe_gemm, moe_combine, moe_count, moe_group, quantize]}
        paged_attention: {sources: 1496ff3224, passed: 298, worst_error: 0.32, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [8, 13, 16, 32, 40, 64, 72, 80, 96, 128, 136, 224, 256, 320, 512, 64/40, 512/64, 192/128, 264/392, 512/448], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, gfx942_attention, gfx942_attention_large]}
        plan_attention: {sources: 9944323db5, passed: 26, dtypes: [int32, int64], features: [batch_invariant, page_indptr, window], kernels: [attention_plan]}
        ragged_attention: {sources: 1496ff3224, passed: 47, worst_error: 0.46, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [64, 72, 128, 512, 192/128], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, gfx942_attention, gfx942_attention_large]}
        sparse_mla_attention: {sources: 8588c493e5, passed: 43, worst_error: 0.46, dtypes: [bfloat16, float16], head_sizes: [512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, latent_scales, lse, sinks], kernels: [gfx942_mla, mla_list_slots, mla_merge]}
      portable:
        add_rmsnorm: {sources: 906aee495d, passed: 52, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 906aee495d, passed: 56, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        append_indexer: {sources: 8c7c8beff5, passed: 25, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [append_rows]}
        append_kv: {sources: 713d9aa0eb, passed: 61, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [rope_append]}
        append_mla: {sources: 9ff78523e2, passed: 38, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv, latent_scales], kernels: [append_rows, rope_append]}
        causal_conv: {sources: eac47046fc, passed: 51, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [causal_conv]}
        delta_rule: {sources: d4c9e7d4a1, passed: 88, worst_error: 0.25, dtypes: [bfloat16, float16, float32], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 998d01c059, passed: 40, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [gated_norm]}
        gelu_and_mul: {sources: 265ca05024, passed: 43, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: 265ca05024, passed: 42, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: 906aee495d, passed: 47, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        gemma_rmsnorm: {sources: 906aee495d, passed: 44, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        layernorm: {sources: 906aee495d, passed: 47, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [bias, no_weight], kernels: [norm]}
        lora: {sources: a060e90387, passed: 86, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: dc797ac4b8, passed: 57, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 74cf77e213, passed: 56, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_shrink_vectors]}
        mamba2: {sources: d4c9e7d4a1, passed: 56, worst_error: 0.24, dtypes: [bfloat16, float16, float32], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [recurrent_step]}
        mask_top_k: {sources: 876d76639f, passed: 47, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: 1ab03eca8e, passed: 38, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [merge_states]}
        quantize_fp8: {sources: 3e16382530, passed: 70, dtypes: [bfloat16, float16, float32], kernels: [quantize, reset_scale]}
        renormalize: {sources: 876d76639f, passed: 65, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [joint, top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: 906aee495d, passed: 44, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rmsnorm_fp8: {sources: 906aee495d, passed: 52, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rope: {sources: 713d9aa0eb, passed: 56, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [mrope], kernels: [rope_append]}
        rope_append_kv: {sources: 713d9aa0eb, passed: 86, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [fp8_kv, mrope, qk_norm, v_norm], kernels: [rope_append]}
        route_experts: {sources: ca6c584429, passed: 65, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [bias, groups, is_padding, sqrtsoftplus], kernels: [moe_route]}
        sample: {sources: 1784f9bcb0, passed: 96, worst_error: 0.19, dtypes: [bfloat16, float16, float32], features: [joint, logprob_out, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        sample_from_probs: {sources: 1784f9bcb0, passed: 56, dtypes: [bfloat16, float16, float32], features: [joint, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        scale: {sources: 85abddb96f, passed: 38, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        sigmoid_gate: {sources: 08c2cdde3b, passed: 41, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: 265ca05024, passed: 45, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: 1e62d7f4db, passed: 56, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [quantize]}
        softmax: {sources: 1ccb60802f, passed: 32, worst_error: 0.25, dtypes: [bfloat16, float16, float32], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 41bcd4904a, passed: 41, dtypes: [bfloat16, float16, float32], kernels: [top_k_indices]}
        verify_draft: {sources: 1b0b40bf25, passed: 44, dtypes: [bfloat16, float16, float32], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: 5583db1077, passed: 76, worst_error: 0.36, dtypes: [bfloat16, float16], features: [activation, allow_fp8, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gated_activation, linear_decode]}

  - skus: [MI350X, MI355X]
    level: emulated
    date: 2026-12-31
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    aiter: 0.1.7.post2.dev18 with ROCm 6.4.43484
    rows:
      aiter:
        paged_attention: {sources: 48fb69503b, passed: 146, worst_error: 0.36, dtypes: [bfloat16, float16], head_sizes: [128, 192/128], features: [lse, page_indptr, soft_cap], kernels: [aiter_fmha_finish, aiter_fmha_pack, aiter_lse, aiter_tables, decode, fmha, prefill]}
        ragged_attention: {sources: f8b9c478b4, passed: 29, worst_error: 0.27, dtypes: [bfloat16], head_sizes: [128, 192/128], features: [lse], kernels: [aiter_fmha_finish, aiter_fmha_pack, fmha]}

  - skus: [MI350X, MI355X]
    level: emulated
    date: 2026-12-31
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    rows:
      hip:
        delta_rule: {sources: dacd857219, passed: 87, worst_error: 0.68, dtypes: [bfloat16, float16], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [gfx942_recurrent_prepare, gfx942_recurrent_scan, recurrent_plan, recurrent_step]}
        indexer_scores: {sources: 53a8c1d8fd, passed: 39, worst_error: 0.16, dtypes: [bfloat16, float16, float8_e4m3fn], features: [fp8_kv], kernels: [gfx942_indexer]}
        linear: {sources: ffd0f5f8e8, passed: 84, worst_error: 0.26, dtypes: [bfloat16, float16], features: [activation, allow_fp8, batch_invariant, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gfx942_linear_tiles, linear_merge]}
        lora: {sources: 65fde7263d, passed: 92, worst_error: 0.43, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_expand, gfx942_lora_shrink, lora_expand_vectors, lora_group, lora_shrink_vectors]}
        lora_expand: {sources: 92a4d6fb57, passed: 56, worst_error: 0.35, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_expand, lora_expand_vectors, lora_group]}
        lora_shrink: {sources: 0ba07a3669, passed: 55, worst_error: 0.24, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [gfx942_lora_shrink, lora_group, lora_shrink_vectors]}
        mamba2: {sources: dacd857219, passed: 55, worst_error: 0.40, dtypes: [bfloat16, float16], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [gfx942_recurrent_prepare, gfx942_recurrent_scan, recurrent_plan, recurrent_step]}
        mla_attention: {sources: dbfacdce6e, passed: 113, worst_error: 0.33, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [256/0, 512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, fp8_q, latent_scales, lse, page_indptr, sinks], kernels: [gfx942_mla, gfx950_mla, mla_merge]}
        moe: {sources: 36c752f82f, passed: 129, worst_error: 0.53, dtypes: [bfloat16, float16], features: [batch_invariant, bias, clamp, cut_blocks, expert_map, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, relu2, row_scales, zero_points], kernels: [gfx942_moe_decoded, gfx942_moe_gemm, gfx950_moe_gemm, moe_combine, moe_count, moe_group, quantize]}
        paged_attention: {sources: 9a0813f763, passed: 298, worst_error: 0.36, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [8, 13, 16, 32, 40, 64, 72, 80, 96, 128, 136, 224, 256, 320, 512, 64/40, 512/64, 192/128, 264/392, 512/448], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, gfx942_attention, gfx942_attention_large, gfx950_attention]}
        plan_attention: {sources: 9944323db5, passed: 26, dtypes: [int32, int64], features: [batch_invariant, page_indptr, window], kernels: [attention_plan]}
        ragged_attention: {sources: 9a0813f763, passed: 47, worst_error: 0.49, dtypes: [bfloat16, float16, float8_e4m3fn, float8_e5m2], head_sizes: [64, 72, 128, 512, 192/128], features: [alibi_slopes, batch_invariant, bidirectional_ends, fp8_kv, fp8_q, lse, mask, sinks, soft_cap, window], kernels: [attention_merge, attention_plan, gfx942_attention, gfx942_attention_large, gfx950_attention]}
        sparse_mla_attention: {sources: 7813c9f908, passed: 43, worst_error: 0.46, dtypes: [bfloat16, float16], head_sizes: [512/0, 256/64, 512/64], features: [batch_invariant, fp8_kv, latent_scales, lse, sinks], kernels: [gfx942_mla, gfx950_mla, mla_list_slots, mla_merge]}
      portable:
        add_rmsnorm: {sources: 906aee495d, passed: 52, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 906aee495d, passed: 56, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        append_indexer: {sources: 8c7c8beff5, passed: 25, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [append_rows]}
        append_kv: {sources: 713d9aa0eb, passed: 61, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [rope_append]}
        append_mla: {sources: 9ff78523e2, passed: 38, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv, latent_scales], kernels: [append_rows, rope_append]}
        causal_conv: {sources: eac47046fc, passed: 51, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [causal_conv]}
        delta_rule: {sources: d4c9e7d4a1, passed: 88, worst_error: 0.25, dtypes: [bfloat16, float16, float32], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [recurrent_step]}
        gated_rmsnorm: {sources: 998d01c059, passed: 40, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [gated_norm]}
        gelu_and_mul: {sources: 265ca05024, passed: 43, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gelu_tanh_and_mul: {sources: 265ca05024, passed: 42, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        gemma_add_rmsnorm: {sources: 906aee495d, passed: 47, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [float32_residual, no_weight], kernels: [norm]}
        gemma_rmsnorm: {sources: 906aee495d, passed: 44, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        layernorm: {sources: 906aee495d, passed: 47, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [bias, no_weight], kernels: [norm]}
        lora: {sources: a060e90387, passed: 86, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: dc797ac4b8, passed: 57, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 74cf77e213, passed: 56, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_shrink_vectors]}
        mamba2: {sources: d4c9e7d4a1, passed: 56, worst_error: 0.24, dtypes: [bfloat16, float16, float32], head_sizes: [128, 64/8, 128/8, 64/24, 64/56, 128/24], kernels: [recurrent_step]}
        mask_top_k: {sources: 876d76639f, passed: 47, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        merge_states: {sources: 1ab03eca8e, passed: 38, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [merge_states]}
        quantize_fp8: {sources: 3e16382530, passed: 70, dtypes: [bfloat16, float16, float32], kernels: [quantize, reset_scale]}
        renormalize: {sources: 876d76639f, passed: 65, worst_error: 0.28, dtypes: [bfloat16, float16, float32], features: [joint, top_k, top_p], kernels: [apply_threshold, bracket, gather_candidates, histogram, row_stats, select_threshold]}
        rmsnorm: {sources: 906aee495d, passed: 44, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rmsnorm_fp8: {sources: 906aee495d, passed: 52, dtypes: [bfloat16, float16, float32], features: [no_weight], kernels: [norm]}
        rope: {sources: 713d9aa0eb, passed: 56, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [mrope], kernels: [rope_append]}
        rope_append_kv: {sources: 713d9aa0eb, passed: 86, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [fp8_kv, mrope, qk_norm, v_norm], kernels: [rope_append]}
        route_experts: {sources: ca6c584429, passed: 65, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [bias, groups, is_padding, sqrtsoftplus], kernels: [moe_route]}
        sample: {sources: 1784f9bcb0, passed: 96, worst_error: 0.19, dtypes: [bfloat16, float16, float32], features: [joint, logprob_out, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        sample_from_probs: {sources: 1784f9bcb0, passed: 56, dtypes: [bfloat16, float16, float32], features: [joint, min_p, top_k, top_p, valid_out], kernels: [bracket, gather_candidates, histogram, row_stats, sample, select_threshold]}
        scale: {sources: 85abddb96f, passed: 38, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        sigmoid_gate: {sources: 08c2cdde3b, passed: 41, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [sigmoid_gate]}
        silu_and_mul: {sources: 265ca05024, passed: 45, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [gated_activation]}
        silu_and_mul_fp8: {sources: 1e62d7f4db, passed: 56, dtypes: [bfloat16, float16, float32], features: [clamp, interleaved], kernels: [quantize]}
        softmax: {sources: 1ccb60802f, passed: 32, worst_error: 0.25, dtypes: [bfloat16, float16, float32], kernels: [apply_threshold, row_stats]}
        top_k_indices: {sources: 41bcd4904a, passed: 41, dtypes: [bfloat16, float16, float32], kernels: [top_k_indices]}
        verify_draft: {sources: 1b0b40bf25, passed: 44, dtypes: [bfloat16, float16, float32], kernels: [verify_draft]}
      torch_mm:
        linear: {sources: 5583db1077, passed: 76, worst_error: 0.36, dtypes: [bfloat16, float16], features: [activation, allow_fp8, bias, clamp, cut_blocks, fp8_weights, int4_weights, interleaved, mxfp4_weights, nvfp4_weights, row_scales, zero_points], kernels: [gated_activation, linear_decode]}
