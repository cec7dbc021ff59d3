"""The calls of an attention layer."""

import itertools
from dataclasses import replace
from typing import Any

import warpwave
from warpwave.tools.warmup.serving import (
    INDPTR,
    PAGE_TABLE,
    PAGES,
    PER_TOKEN,
    TOKENS,
    Serving,
    columns,
    dense,
)


def attention(serving: Serving) -> None:
    model, (q_heads, kv_heads) = serving.model, serving.heads()
    # Only one small kernel depends on a bias, so it is built whether or not the model has one.
    for has_bias in (False, True):
        serving.linear((q_heads + 2 * kv_heads) * model.head_dim, model.hidden, has_bias=has_bias)
    serving.linear(model.hidden, q_heads * model.head_dim)
    fused = serving.rows(q_heads + 2 * kv_heads, model.head_dim)
    q, k = (replace(fused, shape=(TOKENS, heads, model.head_dim)) for heads in (q_heads, kv_heads))
    cos_sin = dense("float32", PAGES, model.rotary_dim)
    weight = dense(model.dtype, model.head_dim) if "head_norm" in model.traits else None
    if weight:
        serving.norm(q)
    norms: dict[str, Any] = {"q_weight": weight, "k_weight": weight, "v_norm": "value_norm" in model.traits}
    if norms["v_norm"]:
        warpwave.rmsnorm(k, None)
    if "output_gate" in model.traits:
        warpwave.sigmoid_gate(
            serving.rows(q_heads, model.head_dim), columns(serving.rows(q_heads, 2 * model.head_dim), model.head_dim)
        )
    sinks = dense("float32", q_heads) if "sinks" in model.traits else None
    if "qk_norm" in model.traits:
        # Over all of a token's heads: in place on one rank, and gathered from several.
        for width in (model.q_heads * model.head_dim, model.kv_heads * model.head_dim):
            serving.norm(serving.rows(width))
            serving.norm(columns(serving.rows((model.q_heads + 2 * model.kv_heads) * model.head_dim), width))
    warpwave.rope(q, k, PER_TOKEN, cos_sin)
    mrope: Any = {"mrope_section": model.mrope_section, "mrope_interleaved": "mrope_interleaved" in model.traits}
    if places := model.mrope_section and dense("int32", 3, TOKENS):
        warpwave.rope(q, k, places, cos_sin, **mrope)
    for page_size in serving.page_sizes:
        cache = dense(serving.kv_dtype, PAGES, page_size, kv_heads, model.head_dim)
        warpwave.append_kv(k, k, cache, cache, PER_TOKEN)
        warpwave.rope_append_kv(q, k, k, PER_TOKEN, cos_sin, cache, cache, PER_TOKEN, **norms)
        if places:
            warpwave.rope_append_kv(q, k, k, places, cos_sin, cache, cache, PER_TOKEN, **norms, **mrope)
        # Layers with a window may alternate with those that have none.
        for window, q_indptr in itertools.product({None, model.window}, (None, INDPTR)):
            plan = warpwave.plan_attention(
                PAGE_TABLE, PER_TOKEN, q_indptr, window_left=window, causal=model.causal,
                tokens=TOKENS, q_heads=q_heads, kv_heads=kv_heads, page_size=page_size,
            )  # fmt: skip
            plan.run(q, cache, cache, soft_cap=model.soft_cap, sinks=sinks)
            if model.has_image_ranges and q_indptr:
                plan.run(q, cache, cache, soft_cap=model.soft_cap, bidirectional_ends=PER_TOKEN)
