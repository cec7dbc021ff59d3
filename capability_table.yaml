# Does this op work on my card, and how is that known? docs/capabilities.md describes the format.
format: 1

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
    date: 2026-12-25
    compiler: nvrtc 13.0.88
    torch: 2.13.0+cpu
    rows:
      cuda:
        lora: {sources: 7c45338cd5, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_mma, lora_shrink_mma]}
        lora_expand: {sources: 7c83a99e15, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_mma]}
        lora_shrink: {sources: 3495242043, passed: 1, dtypes: [bfloat16], kernels: [lora_shrink_mma]}
        mla_attention: {sources: d03abf1eca, passed: 1, dtypes: [bfloat16], head_sizes: [512/64], features: [lse], kernels: [mla_merge, mla_mma]}
        moe: {sources: ab9572a563, passed: 1, dtypes: [bfloat16], features: [expert_map], kernels: [experts_mma, moe_combine, moe_group]}
        paged_attention: {sources: 02c6f70e24, passed: 1, dtypes: [bfloat16], head_sizes: [128], features: [lse], kernels: [merge_parts, plan, stream, tile_mma]}
        plan_attention: {sources: e32602986c, passed: 1, dtypes: [int32], kernels: [plan]}
        ragged_attention: {sources: 02c6f70e24, passed: 1, dtypes: [bfloat16], head_sizes: [128], features: [lse], kernels: [merge_parts, plan, stream, tile_mma]}
      portable:
        add_rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        append_kv: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], kernels: [heads]}
        append_mla: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], kernels: [heads]}
        gelu_and_mul: {sources: 936f471a4b, passed: 1, dtypes: [bfloat16], kernels: [gate]}
        gelu_tanh_and_mul: {sources: 936f471a4b, passed: 1, dtypes: [bfloat16], kernels: [gate]}
        gemma_add_rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        gemma_rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        layernorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], features: [bias], kernels: [norm]}
        lora: {sources: 166ac2576a, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: 56c81ba2a9, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 055f9c1991, passed: 1, dtypes: [bfloat16], kernels: [lora_shrink_vectors]}
        mask_top_k: {sources: 419d4a0025, passed: 1, dtypes: [bfloat16], features: [top_k], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        merge_states: {sources: 02d1def01c, passed: 1, dtypes: [bfloat16], kernels: [merge]}
        quantize_fp8: {sources: 4d08292265, passed: 1, dtypes: [bfloat16], kernels: [quantize]}
        renormalize: {sources: 419d4a0025, passed: 1, dtypes: [bfloat16], features: [top_k, top_p], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        rmsnorm_fp8: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        rope: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], kernels: [heads]}
        rope_append_kv: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], features: [qk_norm], kernels: [heads]}
        route_experts: {sources: bbbf2c25f6, passed: 1, dtypes: [bfloat16], features: [bias, groups], kernels: [route]}
        sample: {sources: bd118c7040, passed: 1, dtypes: [bfloat16], features: [min_p, top_k, top_p], kernels: [bracket, histogram, settle, sift, survey]}
        sample_from_probs: {sources: 312a1e2a38, passed: 1, dtypes: [bfloat16], kernels: [sample]}
        scale: {sources: 7a40af8e82, passed: 1, dtypes: [bfloat16], kernels: [scale]}
        silu_and_mul: {sources: 936f471a4b, passed: 1, dtypes: [bfloat16], kernels: [gate]}
        silu_and_mul_fp8: {sources: 4d08292265, passed: 1, dtypes: [bfloat16], kernels: [quantize]}
        softmax: {sources: 486161b4a1, passed: 1, dtypes: [bfloat16], kernels: [rewrite, survey]}
        verify_draft: {sources: ffb98980ca, passed: 1, dtypes: [bfloat16], kernels: [verify]}

  - skus: [H100]
    level: compiled
    date: 2026-12-25
    compiler: nvrtc 13.0.88
    torch: 2.13.0+cpu
    rows:
      cuda:
        lora: {sources: 7c45338cd5, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_mma, lora_shrink_mma]}
        lora_expand: {sources: 7c83a99e15, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_mma]}
        lora_shrink: {sources: 3495242043, passed: 1, dtypes: [bfloat16], kernels: [lora_shrink_mma]}
        mla_attention: {sources: 502c7170a3, passed: 1, dtypes: [bfloat16], head_sizes: [512/64], features: [lse], kernels: [mla_merge, mla_stream]}
        moe: {sources: efda2776bf, passed: 1, dtypes: [bfloat16], features: [expert_map], kernels: [experts_wgmma, moe_combine, moe_group]}
        paged_attention: {sources: 197f3e18b3, passed: 1, dtypes: [bfloat16], head_sizes: [128], features: [lse], kernels: [merge_parts, plan, stream, tile_wgmma]}
        plan_attention: {sources: e32602986c, passed: 1, dtypes: [int32], kernels: [plan]}
        ragged_attention: {sources: 197f3e18b3, passed: 1, dtypes: [bfloat16], head_sizes: [128], features: [lse], kernels: [merge_parts, plan, stream, tile_wgmma]}
      portable:
        add_rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        append_kv: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], kernels: [heads]}
        append_mla: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], kernels: [heads]}
        gelu_and_mul: {sources: 936f471a4b, passed: 1, dtypes: [bfloat16], kernels: [gate]}
        gelu_tanh_and_mul: {sources: 936f471a4b, passed: 1, dtypes: [bfloat16], kernels: [gate]}
        gemma_add_rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        gemma_rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        layernorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], features: [bias], kernels: [norm]}
        lora: {sources: 166ac2576a, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: 56c81ba2a9, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 055f9c1991, passed: 1, dtypes: [bfloat16], kernels: [lora_shrink_vectors]}
        mask_top_k: {sources: 419d4a0025, passed: 1, dtypes: [bfloat16], features: [top_k], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        merge_states: {sources: 02d1def01c, passed: 1, dtypes: [bfloat16], kernels: [merge]}
        quantize_fp8: {sources: 4d08292265, passed: 1, dtypes: [bfloat16], kernels: [quantize]}
        renormalize: {sources: 419d4a0025, passed: 1, dtypes: [bfloat16], features: [top_k, top_p], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        rmsnorm_fp8: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        rope: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], kernels: [heads]}
        rope_append_kv: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], features: [qk_norm], kernels: [heads]}
        route_experts: {sources: bbbf2c25f6, passed: 1, dtypes: [bfloat16], features: [bias, groups], kernels: [route]}
        sample: {sources: bd118c7040, passed: 1, dtypes: [bfloat16], features: [min_p, top_k, top_p], kernels: [bracket, histogram, settle, sift, survey]}
        sample_from_probs: {sources: 312a1e2a38, passed: 1, dtypes: [bfloat16], kernels: [sample]}
        scale: {sources: 7a40af8e82, passed: 1, dtypes: [bfloat16], kernels: [scale]}
        silu_and_mul: {sources: 936f471a4b, passed: 1, dtypes: [bfloat16], kernels: [gate]}
        silu_and_mul_fp8: {sources: 4d08292265, passed: 1, dtypes: [bfloat16], kernels: [quantize]}
        softmax: {sources: 486161b4a1, passed: 1, dtypes: [bfloat16], kernels: [rewrite, survey]}
        verify_draft: {sources: ffb98980ca, passed: 1, dtypes: [bfloat16], kernels: [verify]}

  - skus: [H200]
    level: measured
    date: 2026-12-25
    compiler: nvrtc 13.0.88
    torch: 2.11.0+cu130
    board: NVIDIA H200
    driver: 580.178.04
    rows:
      cuda:
        lora: {sources: 0c77ed8dd0, passed: 91, worst_error: 0.47, of_ceiling: {lora-prefill: 0.73}, dtypes: [bfloat16, float16], features: [batch_invariant], kernels: [lora_expand_mma, lora_expand_vectors, lora_group, lora_shrink_mma, lora_shrink_vectors]}
        lora_expand: {sources: 3e3eaeb368, passed: 57, worst_error: 0.35, dtypes: [bfloat16], features: [batch_invariant], kernels: [lora_expand_mma, lora_expand_vectors, lora_group]}
        lora_shrink: {sources: a88a4ed985, passed: 55, worst_error: 0.25, dtypes: [bfloat16], features: [batch_invariant], kernels: [lora_group, lora_shrink_mma, lora_shrink_vectors]}
        mla_attention: {sources: 4f775c80f8, passed: 110, worst_error: 0.29, of_ceiling: {mla-16-heads: 0.91}, dtypes: [bfloat16, float16], head_sizes: [512/64], features: [batch_invariant, fp8_kv, lse, page_indptr], kernels: [mla_merge, mla_mma, mla_stream, mla_wgmma]}
        moe: {sources: 60307d7b8b, passed: 103, worst_error: 0.83, of_ceiling: {moe-qwen3-16: 0.88}, dtypes: [bfloat16, float16], features: [expert_map, fp8_weights], kernels: [experts_mma, experts_wgmma, moe_combine, moe_count, moe_group, quantize]}
        paged_attention: {sources: 958e84aa3a, passed: 267, worst_error: 0.37, of_ceiling: {decode-8b: 1.02, prefill-8k: 0.85, mixed: 0.75}, dtypes: [bfloat16, float16], head_sizes: [8, 16, 32, 40, 64, 72, 80, 96, 128, 136, 224, 256, 64/40, 192/128], features: [alibi_slopes, batch_invariant, fp8_kv, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [merge_parts, plan, reset, stream, tile_mma, tile_wgmma]}
        plan_attention: {sources: e32602986c, passed: 22, dtypes: [int32, int64], features: [batch_invariant, page_indptr, window], kernels: [plan]}
        ragged_attention: {sources: 48e197c061, passed: 37, worst_error: 0.30, dtypes: [bfloat16, float16], head_sizes: [64, 128, 192/128], features: [alibi_slopes, fp8_kv, lse, mask, sinks, soft_cap, window], kernels: [merge_parts, plan, stream, tile_mma, tile_wgmma]}
      portable:
        add_rmsnorm: {sources: 88e0c71343, passed: 50, worst_error: 0.25, of_ceiling: {add_rmsnorm-8192: 0.93}, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 88e0c71343, passed: 52, of_ceiling: {add_rmsnorm_fp8-8192: 0.93}, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        append_kv: {sources: c48fda67d2, passed: 66, worst_error: 0.24, of_ceiling: {append_kv-8192: 0.87}, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [heads]}
        append_mla: {sources: c48fda67d2, passed: 26, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [heads]}
        gelu_and_mul: {sources: 936f471a4b, passed: 36, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [gate]}
        gelu_tanh_and_mul: {sources: 936f471a4b, passed: 36, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [gate]}
        gemma_add_rmsnorm: {sources: 88e0c71343, passed: 41, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        gemma_rmsnorm: {sources: 88e0c71343, passed: 41, worst_error: 0.25, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        layernorm: {sources: 88e0c71343, passed: 47, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [bias], kernels: [norm]}
        lora: {sources: 166ac2576a, passed: 88, worst_error: 0.25, of_ceiling: {lora-prefill: 0.02}, dtypes: [bfloat16, float16, float32], features: [batch_invariant], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: 56c81ba2a9, passed: 58, worst_error: 0.28, dtypes: [bfloat16, float32], features: [batch_invariant], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 055f9c1991, passed: 56, worst_error: 0.25, dtypes: [bfloat16, float32], features: [batch_invariant], kernels: [lora_shrink_vectors]}
        mask_top_k: {sources: 419d4a0025, passed: 40, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        merge_states: {sources: 02d1def01c, passed: 32, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [merge]}
        quantize_fp8: {sources: be57095618, passed: 70, of_ceiling: {quantize_fp8-8192: 0.94}, dtypes: [bfloat16, float16, float32], kernels: [quantize, reset_scale]}
        renormalize: {sources: 419d4a0025, passed: 65, worst_error: 0.33, dtypes: [bfloat16, float16, float32], features: [joint, top_k, top_p], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        rmsnorm: {sources: 88e0c71343, passed: 46, worst_error: 0.22, of_ceiling: {rmsnorm-8192: 0.93}, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        rmsnorm_fp8: {sources: 88e0c71343, passed: 48, of_ceiling: {rmsnorm_fp8-8192: 0.75}, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        rope: {sources: c48fda67d2, passed: 57, worst_error: 0.25, of_ceiling: {rope-8192: 0.89}, dtypes: [bfloat16, float16, float32], kernels: [heads]}
        rope_append_kv: {sources: c48fda67d2, passed: 90, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [fp8_kv, qk_norm], kernels: [heads]}
        route_experts: {sources: bbbf2c25f6, passed: 61, worst_error: 0.23, of_ceiling: {route-deepseek-4096: 0.12}, dtypes: [bfloat16, float16, float32], features: [bias, groups], kernels: [route]}
        sample: {sources: d88e4d267b, passed: 110, worst_error: 0.18, of_ceiling: {sample-greedy-256: 0.68}, dtypes: [bfloat16, float16, float32], features: [joint, logprob_out, min_p, top_k, top_p, valid_out], kernels: [bracket, histogram, sample, settle, sift, survey]}
        sample_from_probs: {sources: d88e4d267b, passed: 53, dtypes: [bfloat16, float16, float32], features: [joint, min_p, top_k, top_p, valid_out], kernels: [bracket, histogram, sample, settle, sift, survey]}
        scale: {sources: 7a40af8e82, passed: 39, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        silu_and_mul: {sources: 936f471a4b, passed: 40, worst_error: 0.25, of_ceiling: {silu_and_mul-8192: 1.03}, dtypes: [bfloat16, float16, float32], kernels: [gate]}
        silu_and_mul_fp8: {sources: 4d08292265, passed: 51, of_ceiling: {silu_and_mul_fp8-8192: 0.91}, dtypes: [bfloat16, float16, float32], kernels: [quantize]}
        softmax: {sources: 486161b4a1, passed: 28, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [rewrite, survey]}
        verify_draft: {sources: ffb98980ca, passed: 44, dtypes: [bfloat16, float16, float32], kernels: [verify]}

  - skus: [B200]
    level: compiled
    date: 2026-12-25
    compiler: nvrtc 13.0.88
    torch: 2.13.0+cpu
    rows:
      cuda:
        lora: {sources: 7c45338cd5, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_mma, lora_shrink_mma]}
        lora_expand: {sources: 7c83a99e15, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_mma]}
        lora_shrink: {sources: 3495242043, passed: 1, dtypes: [bfloat16], kernels: [lora_shrink_mma]}
        mla_attention: {sources: d03abf1eca, passed: 1, dtypes: [bfloat16], head_sizes: [512/64], features: [lse], kernels: [mla_merge, mla_mma]}
        moe: {sources: ab9572a563, passed: 1, dtypes: [bfloat16], features: [expert_map], kernels: [experts_mma, moe_combine, moe_group]}
        paged_attention: {sources: 02c6f70e24, passed: 1, dtypes: [bfloat16], head_sizes: [128], features: [lse], kernels: [merge_parts, plan, stream, tile_mma]}
        plan_attention: {sources: e32602986c, passed: 1, dtypes: [int32], kernels: [plan]}
        ragged_attention: {sources: 02c6f70e24, passed: 1, dtypes: [bfloat16], head_sizes: [128], features: [lse], kernels: [merge_parts, plan, stream, tile_mma]}
      portable:
        add_rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        append_kv: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], kernels: [heads]}
        append_mla: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], kernels: [heads]}
        gelu_and_mul: {sources: 936f471a4b, passed: 1, dtypes: [bfloat16], kernels: [gate]}
        gelu_tanh_and_mul: {sources: 936f471a4b, passed: 1, dtypes: [bfloat16], kernels: [gate]}
        gemma_add_rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        gemma_rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        layernorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], features: [bias], kernels: [norm]}
        lora: {sources: 166ac2576a, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: 56c81ba2a9, passed: 1, dtypes: [bfloat16], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 055f9c1991, passed: 1, dtypes: [bfloat16], kernels: [lora_shrink_vectors]}
        mask_top_k: {sources: 419d4a0025, passed: 1, dtypes: [bfloat16], features: [top_k], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        merge_states: {sources: 02d1def01c, passed: 1, dtypes: [bfloat16], kernels: [merge]}
        quantize_fp8: {sources: 4d08292265, passed: 1, dtypes: [bfloat16], kernels: [quantize]}
        renormalize: {sources: 419d4a0025, passed: 1, dtypes: [bfloat16], features: [top_k, top_p], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        rmsnorm: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        rmsnorm_fp8: {sources: 88e0c71343, passed: 1, dtypes: [bfloat16], kernels: [norm]}
        rope: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], kernels: [heads]}
        rope_append_kv: {sources: c48fda67d2, passed: 1, dtypes: [bfloat16], features: [qk_norm], kernels: [heads]}
        route_experts: {sources: bbbf2c25f6, passed: 1, dtypes: [bfloat16], features: [bias, groups], kernels: [route]}
        sample: {sources: bd118c7040, passed: 1, dtypes: [bfloat16], features: [min_p, top_k, top_p], kernels: [bracket, histogram, settle, sift, survey]}
        sample_from_probs: {sources: 312a1e2a38, passed: 1, dtypes: [bfloat16], kernels: [sample]}
        scale: {sources: 7a40af8e82, passed: 1, dtypes: [bfloat16], kernels: [scale]}
        silu_and_mul: {sources: 936f471a4b, passed: 1, dtypes: [bfloat16], kernels: [gate]}
        silu_and_mul_fp8: {sources: 4d08292265, passed: 1, dtypes: [bfloat16], kernels: [quantize]}
        softmax: {sources: 486161b4a1, passed: 1, dtypes: [bfloat16], kernels: [rewrite, survey]}
        verify_draft: {sources: ffb98980ca, passed: 1, dtypes: [bfloat16], kernels: [verify]}

  - skus: [MI300X]
    level: emulated
    date: 2026-12-25
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    aiter: 0.1.7.post2.dev18 with ROCm 6.4.43484
    rows:
      aiter:
        paged_attention: {sources: 505b2db7d6, passed: 8, worst_error: 0.29, dtypes: [bfloat16], head_sizes: [128], features: [lse, page_indptr], kernels: [aiter_lse, aiter_tables, decode, prefill]}

  - skus: [MI300X]
    level: emulated
    date: 2026-12-25
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    rows:
      hip:
        lora: {sources: 4c8295ae60, passed: 9, worst_error: 0.42, dtypes: [bfloat16], kernels: [lora_expand_mfma, lora_expand_vectors, lora_group, lora_shrink_mfma, lora_shrink_vectors]}
        lora_expand: {sources: a50c04ab51, passed: 5, worst_error: 0.30, dtypes: [bfloat16], kernels: [lora_expand_mfma, lora_expand_vectors, lora_group]}
        lora_shrink: {sources: af9ca67769, passed: 5, worst_error: 0.24, dtypes: [bfloat16], kernels: [lora_group, lora_shrink_mfma, lora_shrink_vectors]}
        mla_attention: {sources: 3ac2ef3a6d, passed: 13, worst_error: 0.20, dtypes: [bfloat16], head_sizes: [512/64], features: [fp8_kv, lse], kernels: [mla_merge, mla_mfma]}
        moe: {sources: bd1152e2df, passed: 9, worst_error: 0.68, dtypes: [bfloat16, float16], features: [expert_map, fp8_weights], kernels: [experts_mfma, moe_combine, moe_group, quantize]}
        paged_attention: {sources: 92e297c643, passed: 12, worst_error: 0.24, dtypes: [bfloat16], head_sizes: [128], features: [alibi_slopes, batch_invariant, fp8_kv, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attend, finish, plan]}
        plan_attention: {sources: 9b9e91c9df, passed: 1, dtypes: [int32], kernels: [plan]}
        ragged_attention: {sources: 92e297c643, passed: 2, worst_error: 0.20, dtypes: [bfloat16], head_sizes: [128], features: [lse], kernels: [attend, finish, plan]}
      portable:
        add_rmsnorm: {sources: 88e0c71343, passed: 7, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 88e0c71343, passed: 17, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        append_kv: {sources: c48fda67d2, passed: 6, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [heads]}
        append_mla: {sources: c48fda67d2, passed: 4, worst_error: 0.00, dtypes: [bfloat16, float16, float32], kernels: [heads]}
        gelu_and_mul: {sources: 936f471a4b, passed: 4, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [gate]}
        gelu_tanh_and_mul: {sources: 936f471a4b, passed: 4, worst_error: 0.22, dtypes: [bfloat16, float16, float32], kernels: [gate]}
        gemma_add_rmsnorm: {sources: 88e0c71343, passed: 4, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        gemma_rmsnorm: {sources: 88e0c71343, passed: 4, worst_error: 0.25, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        layernorm: {sources: 88e0c71343, passed: 7, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [bias], kernels: [norm]}
        lora: {sources: 166ac2576a, passed: 5, worst_error: 0.24, dtypes: [bfloat16], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: 56c81ba2a9, passed: 5, worst_error: 0.23, dtypes: [bfloat16], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 055f9c1991, passed: 5, worst_error: 0.24, dtypes: [bfloat16], kernels: [lora_shrink_vectors]}
        mask_top_k: {sources: 419d4a0025, passed: 5, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        merge_states: {sources: 02d1def01c, passed: 5, worst_error: 0.21, dtypes: [bfloat16, float16, float32], kernels: [merge]}
        quantize_fp8: {sources: 4d08292265, passed: 17, dtypes: [bfloat16, float16, float32], kernels: [quantize]}
        renormalize: {sources: 419d4a0025, passed: 5, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [top_k, top_p], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        rmsnorm: {sources: 88e0c71343, passed: 4, worst_error: 0.22, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        rmsnorm_fp8: {sources: 88e0c71343, passed: 17, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        rope: {sources: c48fda67d2, passed: 6, worst_error: 0.25, dtypes: [bfloat16, float16, float32], kernels: [heads]}
        rope_append_kv: {sources: c48fda67d2, passed: 6, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [fp8_kv, qk_norm], kernels: [heads]}
        route_experts: {sources: bbbf2c25f6, passed: 29, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [bias, groups], kernels: [route]}
        sample: {sources: d88e4d267b, passed: 7, dtypes: [bfloat16, float16, float32], features: [min_p, top_k, top_p], kernels: [bracket, histogram, sample, settle, sift, survey]}
        sample_from_probs: {sources: 312a1e2a38, passed: 5, dtypes: [bfloat16, float16, float32], kernels: [sample]}
        scale: {sources: 7a40af8e82, passed: 6, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        silu_and_mul: {sources: 936f471a4b, passed: 6, worst_error: 0.20, dtypes: [bfloat16, float16, float32], kernels: [gate]}
        silu_and_mul_fp8: {sources: 4d08292265, passed: 17, dtypes: [bfloat16, float16, float32], kernels: [quantize]}
        softmax: {sources: 486161b4a1, passed: 5, worst_error: 0.17, dtypes: [bfloat16, float16, float32], kernels: [rewrite, survey]}
        verify_draft: {sources: ffb98980ca, passed: 5, dtypes: [bfloat16, float16, float32], kernels: [verify]}

  - skus: [MI350X, MI355X]
    level: emulated
    date: 2026-12-25
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    aiter: 0.1.7.post2.dev18 with ROCm 6.4.43484
    rows:
      aiter:
        paged_attention: {sources: 505b2db7d6, passed: 8, worst_error: 0.29, dtypes: [bfloat16], head_sizes: [128], features: [lse, page_indptr], kernels: [aiter_lse, aiter_tables, decode, prefill]}

  - skus: [MI350X, MI355X]
    level: emulated
    date: 2026-12-25
    compiler: clang 22.1.8
    torch: 2.13.0+cpu
    rows:
      hip:
        lora: {sources: 4c8295ae60, passed: 9, worst_error: 0.42, dtypes: [bfloat16], kernels: [lora_expand_mfma, lora_expand_vectors, lora_group, lora_shrink_mfma, lora_shrink_vectors]}
        lora_expand: {sources: a50c04ab51, passed: 5, worst_error: 0.30, dtypes: [bfloat16], kernels: [lora_expand_mfma, lora_expand_vectors, lora_group]}
        lora_shrink: {sources: af9ca67769, passed: 5, worst_error: 0.24, dtypes: [bfloat16], kernels: [lora_group, lora_shrink_mfma, lora_shrink_vectors]}
        mla_attention: {sources: 3ac2ef3a6d, passed: 13, worst_error: 0.20, dtypes: [bfloat16], head_sizes: [512/64], features: [fp8_kv, lse], kernels: [mla_merge, mla_mfma]}
        moe: {sources: bd1152e2df, passed: 9, worst_error: 0.68, dtypes: [bfloat16, float16], features: [expert_map, fp8_weights], kernels: [experts_mfma, moe_combine, moe_group, quantize]}
        paged_attention: {sources: 92e297c643, passed: 12, worst_error: 0.24, dtypes: [bfloat16], head_sizes: [128], features: [alibi_slopes, batch_invariant, fp8_kv, lse, mask, page_indptr, sinks, soft_cap, window], kernels: [attend, finish, plan]}
        plan_attention: {sources: 9b9e91c9df, passed: 1, dtypes: [int32], kernels: [plan]}
        ragged_attention: {sources: 92e297c643, passed: 2, worst_error: 0.20, dtypes: [bfloat16], head_sizes: [128], features: [lse], kernels: [attend, finish, plan]}
      portable:
        add_rmsnorm: {sources: 88e0c71343, passed: 7, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        add_rmsnorm_fp8: {sources: 88e0c71343, passed: 17, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        append_kv: {sources: c48fda67d2, passed: 6, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [fp8_kv], kernels: [heads]}
        append_mla: {sources: c48fda67d2, passed: 4, worst_error: 0.00, dtypes: [bfloat16, float16, float32], kernels: [heads]}
        gelu_and_mul: {sources: 936f471a4b, passed: 4, worst_error: 0.24, dtypes: [bfloat16, float16, float32], kernels: [gate]}
        gelu_tanh_and_mul: {sources: 936f471a4b, passed: 4, worst_error: 0.22, dtypes: [bfloat16, float16, float32], kernels: [gate]}
        gemma_add_rmsnorm: {sources: 88e0c71343, passed: 4, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        gemma_rmsnorm: {sources: 88e0c71343, passed: 4, worst_error: 0.25, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        layernorm: {sources: 88e0c71343, passed: 7, worst_error: 0.24, dtypes: [bfloat16, float16, float32], features: [bias], kernels: [norm]}
        lora: {sources: 166ac2576a, passed: 5, worst_error: 0.24, dtypes: [bfloat16], kernels: [lora_expand_vectors, lora_shrink_vectors]}
        lora_expand: {sources: 56c81ba2a9, passed: 5, worst_error: 0.23, dtypes: [bfloat16], kernels: [lora_expand_vectors]}
        lora_shrink: {sources: 055f9c1991, passed: 5, worst_error: 0.24, dtypes: [bfloat16], kernels: [lora_shrink_vectors]}
        mask_top_k: {sources: 419d4a0025, passed: 5, dtypes: [bfloat16, float16, float32], features: [top_k], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        merge_states: {sources: 02d1def01c, passed: 5, worst_error: 0.21, dtypes: [bfloat16, float16, float32], kernels: [merge]}
        quantize_fp8: {sources: 4d08292265, passed: 17, dtypes: [bfloat16, float16, float32], kernels: [quantize]}
        renormalize: {sources: 419d4a0025, passed: 5, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [top_k, top_p], kernels: [bracket, histogram, rewrite, settle, sift, survey]}
        rmsnorm: {sources: 88e0c71343, passed: 4, worst_error: 0.22, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        rmsnorm_fp8: {sources: 88e0c71343, passed: 17, dtypes: [bfloat16, float16, float32], kernels: [norm]}
        rope: {sources: c48fda67d2, passed: 6, worst_error: 0.25, dtypes: [bfloat16, float16, float32], kernels: [heads]}
        rope_append_kv: {sources: c48fda67d2, passed: 6, worst_error: 0.25, dtypes: [bfloat16, float16, float32], features: [fp8_kv, qk_norm], kernels: [heads]}
        route_experts: {sources: bbbf2c25f6, passed: 29, worst_error: 0.23, dtypes: [bfloat16, float16, float32], features: [bias, groups], kernels: [route]}
        sample: {sources: d88e4d267b, passed: 7, dtypes: [bfloat16, float16, float32], features: [min_p, top_k, top_p], kernels: [bracket, histogram, sample, settle, sift, survey]}
        sample_from_probs: {sources: 312a1e2a38, passed: 5, dtypes: [bfloat16, float16, float32], kernels: [sample]}
        scale: {sources: 7a40af8e82, passed: 6, worst_error: 0.23, dtypes: [bfloat16, float16, float32], kernels: [scale]}
        silu_and_mul: {sources: 936f471a4b, passed: 6, worst_error: 0.20, dtypes: [bfloat16, float16, float32], kernels: [gate]}
        silu_and_mul_fp8: {sources: 4d08292265, passed: 17, dtypes: [bfloat16, float16, float32], kernels: [quantize]}
        softmax: {sources: 486161b4a1, passed: 5, worst_error: 0.17, dtypes: [bfloat16, float16, float32], kernels: [rewrite, survey]}
        verify_draft: {sources: ffb98980ca, passed: 5, dtypes: [bfloat16, float16, float32], kernels: [verify]}
