"""The calls of a latent attention layer."""

from dataclasses import replace

import warpwave
from warpwave.core.tensors import FP8, TensorInfo
from warpwave.ops.mla.op import SCALE_COLUMNS
from warpwave.tools.warmup.serving import INDPTR, PAGE_TABLE, PAGES, PER_TOKEN, TOKENS, Serving, columns, dense


def _packed_caches(serving: Serving, page_size: int) -> tuple[TensorInfo, TensorInfo, TensorInfo]:
    """The latents, rotary keys and scales of DeepSeek's FP8 cache."""
    model = serving.model
    scales = model.latent_dim // SCALE_COLUMNS
    row_bytes = model.latent_dim + 4 * scales + 2 * model.rotary_dim
    return (
        columns(dense(serving.kv_dtype, PAGES, page_size, row_bytes), model.latent_dim),
        columns(dense(model.dtype, PAGES, page_size, row_bytes // 2), model.rotary_dim),
        columns(dense("float32", PAGES, page_size, row_bytes // 4), scales),
    )


def _indexer(serving: Serving, page_size: int) -> TensorInfo:
    """Returns the slots. Engines keep the keys in FP8 whatever the other cache is, so both forms are warmed."""
    model = serving.model
    heads, width = model.index_heads, model.index_head_dim
    q, k, weights = serving.rows(heads, width), serving.rows(width), dense("float32", TOKENS, heads)
    warpwave.layernorm(k, dense(model.dtype, width), dense(model.dtype, width))
    for interleaved in (False, True):
        cos_sin = dense("float32", PAGES, model.rotary_dim)
        warpwave.rope(q, serving.rows(1, width), PER_TOKEN, cos_sin, interleaved=interleaved)
    fp8, scores = serving.kv_dtype if serving.kv_dtype in FP8 else FP8[0], dense("float32", TOKENS, PAGES * page_size)
    for queries, stored in ((model.dtype, model.dtype), (model.dtype, fp8), (fp8, fp8)):
        cache = dense(stored, PAGES, page_size, width)
        scales = dense("float32", PAGES, page_size) if stored == fp8 else None
        warpwave.append_indexer(k, cache, PER_TOKEN, k_scales=scales)
        # Neither this nor the top-k has a kernel of its own for a q_indptr.
        operands = replace(q, dtype=queries), weights, cache, PAGE_TABLE, PER_TOKEN
        for allow_fp8 in {False, queries == fp8}:
            warpwave.indexer_scores(*operands, scores=scores, k_scales=scales, allow_fp8=allow_fp8)
    slots: TensorInfo = warpwave.top_k_indices(scores, model.index_top_k, PER_TOKEN)
    return slots


def latent_attention(serving: Serving) -> None:
    model, (heads, _) = serving.model, serving.heads()
    width = model.latent_dim + model.rotary_dim
    compressed = serving.rows(width)
    serving.norm(columns(compressed, model.latent_dim))
    if model.q_rank:
        serving.norm(serving.rows(model.q_rank))
    q = serving.rows(heads, model.head_dim)
    q_rope, k_rope = columns(q, model.rotary_dim), columns(serving.rows(1, width), model.rotary_dim)
    for interleaved in (False, True):
        cos_sin = dense("float32", PAGES, model.rotary_dim)
        warpwave.rope(q_rope, k_rope, PER_TOKEN, cos_sin, interleaved=interleaved)
    # Prefill is not absorbed. A long one is done in chunks of keys, which are merged.
    out, lse = warpwave.ragged_attention(
        q, q, serving.rows(heads, model.value_dim), INDPTR, INDPTR, causal=model.causal, return_lse=True
    )
    warpwave.merge_states(out, lse, out, lse)
    for page_size in serving.page_sizes:
        buffer = dense(serving.kv_dtype, PAGES, page_size, width)
        caches = (columns(buffer, model.latent_dim), columns(buffer, model.rotary_dim))
        rows = (columns(compressed, model.latent_dim), columns(compressed, model.rotary_dim))
        warpwave.append_mla(*rows, *caches, PER_TOKEN)
        q_latent = serving.rows(heads, model.latent_dim)
        for q_indptr in (None, INDPTR):
            warpwave.mla_attention(q_latent, q_rope, *caches, PAGE_TABLE, PER_TOKEN, q_indptr, scale=1.0)
        if "indexer" not in model.traits:
            continue
        slots = _indexer(serving, page_size)
        warpwave.sparse_mla_attention(q_latent, q_rope, *caches, slots, scale=1.0)
        if serving.kv_dtype in FP8 and model.latent_dim % SCALE_COLUMNS == 0:
            latent, rope, scales = _packed_caches(serving, page_size)
            warpwave.append_mla(*rows, latent, rope, PER_TOKEN, latent_scales=scales)
            warpwave.sparse_mla_attention(q_latent, q_rope, latent, rope, slots, scale=1.0, latent_scales=scales)
