# The shapes that `warpwave bench` times. Tensors are bfloat16, caches are token-major (NHD), and a request's
# pages lie scattered through the cache.

# Unless a row says otherwise: 32 query heads, 8 KV heads, head size 128, pages of 16 tokens, a causal mask.
# Each entry of `requests` is [how many, query tokens, keys]; the keys include the request's own queries.
attention:
  decode-8b: {requests: [[64, 1, 4096]]}
  decode-long: {requests: [[1, 1, 32768]]}
  decode-small: {requests: [[8, 1, 1024]]}
  # One query each, and lengths that grow by a constant factor from the shortest to the longest.
  decode-skewed: {geometric: {count: 128, shortest: 64, longest: 16384}}
  decode-70b-tp8: {requests: [[64, 1, 4096]], q_heads: 8, kv_heads: 1}
  decode-qwen-group7: {requests: [[32, 1, 2048]], q_heads: 28, kv_heads: 4}
  decode-page1: {requests: [[64, 1, 4096]], page_size: 1}
  decode-head64: {requests: [[64, 1, 2048]], q_heads: 64, head_dim: 64}
  decode-head256: {requests: [[32, 1, 2048]], q_heads: 16, head_dim: 256}
  decode-fp8: {requests: [[64, 1, 4096]], kv_dtype: float8_e4m3fn}
  verify-4: {requests: [[64, 4, 4096]]}
  prefill-8k: {requests: [[1, 8192, 8192]]}
  prefill-16x1k: {requests: [[16, 1024, 1024]]}
  prefill-chunked: {requests: [[4, 512, 16384]]}
  mixed: {requests: [[1, 2048, 4096], [127, 1, 2048]]}

# Each op at each number of tokens, named OP-TOKENS. The sizes are those of Llama 3 8B.
rows:
  ops: [rmsnorm, add_rmsnorm, silu_and_mul, rope, append_kv]
  tokens: [16, 8192]
  sizes: {hidden: 4096, intermediate: 14336, q_heads: 32, kv_heads: 8, head_dim: 128}

# Each mode at each batch size, named sample-MODE-BATCH. The logits are float32, normal with a deviation of 3.
sampling:
  temperatures: {greedy: 0.0, temperature: 0.8}
  batches: [1, 64, 256]
  vocabulary: 128256
  # Named FILTER-BATCH, at temperature 1, and with a suffix for each other deviation of the logits.
  filters:
    topk-topp: {top_k: 50, top_p: 0.9}
    topp: {top_p: 0.9}
  deviations: {"": 3.0, -flat: 0.01, -equal: 0.0, -peaked: 30.0}

# A shrink and then an expand, added into the output. Both widths are 4096.
lora:
  lora-decode: {segments: 64, tokens_each: 1, adapters: 64, rank: 16}
  lora-shared: {segments: 4, tokens_each: 32, adapters: 4, rank: 64}
  lora-prefill: {segments: 8, tokens_each: 1024, adapters: 8, rank: 64}

# Latent attention: a cache of 512 + 64 in one buffer, in pages of 64 tokens.
mla:
  mla-16-heads: {requests: [[64, 1, 4096]], q_heads: 16}
  mla-128-heads: {requests: [[64, 1, 4096]], q_heads: 128}
  mla-fp8: {requests: [[64, 1, 4096]], q_heads: 16, kv_dtype: float8_e4m3fn}
  mla-verify-4: {requests: [[64, 4, 4096]], q_heads: 16}

# The experts of one layer, named moe-MODEL-TOKENS, or moe-MODEL-fp8-TOKENS. Each token draws its experts evenly.
moe:
  # Qwen3-30B-A3B.
  qwen3:
    sizes: {experts: 128, global_experts: 128, top_k: 8, hidden: 2048, intermediate: 768}
    tokens: {bf16: [16, 64, 4096], fp8: [4096]}
  # DeepSeek-V3, on one of eight expert-parallel ranks.
  deepseek:
    sizes: {experts: 32, global_experts: 256, top_k: 8, hidden: 7168, intermediate: 2048}
    tokens: {bf16: [4096], fp8: [16, 64, 4096]}

# Each router on float32 logits, named route-MODEL-TOKENS.
routing:
  tokens: [16, 4096]
  models:
    qwen3: {experts: 128, top_k: 8}
    deepseek: {experts: 256, top_k: 8, scoring: sigmoid, groups: 8, top_groups: 4, scale: 2.5}

# Each quantiser at each number of tokens, named OP-TOKENS. `width` is that of the result.
fp8:
  tokens: [16, 8192]
  ops:
    quantize_fp8: {width: 7168, per: 128}
    rmsnorm_fp8: {width: 7168, per: 128}
    add_rmsnorm_fp8: {width: 4096, per: token}
    silu_and_mul_fp8: {width: 14336, per: token}

# What an eager call costs the host, on the inputs of a workload above.
host:
  host-rmsnorm: rmsnorm-16
  host-attention: decode-8b
