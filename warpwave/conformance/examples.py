"""A valid call of each op, as keyword arguments on the CPU. Calls that differ in `seed` alone have the same shapes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from warpwave.conformance.batches import Batch, cascade_arguments
from warpwave.conformance.fp8_cases import FP8_OPS
from warpwave.conformance.lora_cases import LORA_OPS, lora_example
from warpwave.conformance.mla_cases import MLA_OPS, append_arguments, mla_arguments
from warpwave.conformance.moe_cases import MoeCase
from warpwave.conformance.routing_cases import routing_arguments
from warpwave.conformance.sampling_cases import SAMPLING_OPS, sampling_example

NORM_OPS = ("rmsnorm", "gemma_rmsnorm", "add_rmsnorm", "gemma_add_rmsnorm", "layernorm")
GATE_OPS = ("silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul")
ROW_OPS = ("scale", *NORM_OPS, *GATE_OPS)
HEAD_OPS = ("rope", "append_kv", "rope_append_kv")
ATTENTION_OPS = ("paged_attention", "ragged_attention", "cascade_attention")
MOE_OPS = ("route_experts", "moe")
OPS = (*ROW_OPS, *HEAD_OPS, "merge_states", *SAMPLING_OPS, *LORA_OPS, *ATTENTION_OPS, *MLA_OPS, *MOE_OPS, *FP8_OPS)
# Their kernels take 16-bit floats alone, and may sum in another order for another layout.
TILED_OPS = (*ATTENTION_OPS, "mla_attention", "moe")
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
POSITIONS = 50


class Random:
    def __init__(self, seed: int, dtype: torch.dtype = torch.float32) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.dtype = dtype

    def normal(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        return torch.randn(shape, generator=self.generator).to(dtype or self.dtype)

    def integers(self, end: int, count: int) -> Tensor:
        return torch.randint(end, (count,), generator=self.generator)


def row_arguments(op: str, shape: Sequence[int], dtype: torch.dtype, seed: int = 0) -> dict[str, Any]:
    """`shape` is that of the result."""
    random, width = Random(seed, dtype), shape[-1]
    if op in GATE_OPS:
        return {"x": random.normal(*shape[:-1], 2 * width)}
    if op == "scale":
        return {"x": random.normal(*shape), "factor": -1.7}
    arguments = {"x": random.normal(*shape), "weight": random.normal(width), "eps": 1e-5}
    if op == "layernorm":
        arguments["bias"] = random.normal(width)
    if "add" in op:
        arguments["residual"] = random.normal(*shape)
    return arguments


def fp8_arguments(op: str, shape: Sequence[int], dtype: torch.dtype, seed: int = 0) -> dict[str, Any]:
    if op == "quantize_fp8":
        return {"x": Random(seed, dtype).normal(*shape)}
    return row_arguments(op.removesuffix("_fp8"), shape, dtype, seed)


def head_arguments(
    op: str,
    tokens: int = 9,
    dtype: torch.dtype = torch.bfloat16,
    *,
    heads: tuple[int, int] = (5, 3),
    head_dim: int = 64,
    rotary_dim: int | None = None,
    v_head_dim: int | None = None,
    page_size: int = 4,
    kv_dtype: torch.dtype | None = None,
    norm: bool = False,
    seed: int = 0,
) -> dict[str, Any]:
    random, (q_heads, kv_heads) = Random(seed, dtype), heads
    arguments = {"k": random.normal(tokens, kv_heads, head_dim)}
    if op != "append_kv":
        angles = 3 * random.normal(POSITIONS, (rotary_dim or head_dim) // 2, dtype=torch.float32)
        arguments["q"] = random.normal(tokens, q_heads, head_dim)
        arguments["positions"] = random.integers(POSITIONS, tokens)
        arguments["cos_sin"] = torch.cat([angles.cos(), angles.sin()], dim=1)
    if op != "rope":
        pages = tokens // page_size + 3
        arguments["v"] = random.normal(tokens, kv_heads, v_head_dim or head_dim)
        arguments["k_cache"] = random.normal(pages, page_size, kv_heads, head_dim, dtype=kv_dtype)
        arguments["v_cache"] = random.normal(pages, page_size, kv_heads, v_head_dim or head_dim, dtype=kv_dtype)
        arguments["slots"] = torch.randperm(pages * page_size, generator=random.generator)[:tokens]
    if norm and op == "rope_append_kv":
        arguments.update(q_weight=random.normal(head_dim), k_weight=random.normal(head_dim))
    return arguments


def merge_arguments(shape: Sequence[int], dtype: torch.dtype, seed: int = 0) -> dict[str, Any]:
    random = Random(seed, dtype)
    lses = {name: 3 * random.normal(*shape[:2], dtype=torch.float32) for name in ("a_lse", "b_lse")}
    return {"a": random.normal(*shape), "b": random.normal(*shape), **lses}


def sample_arguments(rows: int, vocabulary: int, dtype: torch.dtype, seed: int = 0) -> dict[str, Any]:
    random = Random(seed, dtype)
    return {
        "logits": random.normal(rows, vocabulary),
        "temperature": random.integers(4, rows) / 2,
        "seed": random.integers(2**31, rows),
        "offset": random.integers(1000, rows),
    }


def example(op: str, dtype: torch.dtype = torch.bfloat16, seed: int = 0, *, empty: bool = False) -> dict[str, Any]:
    """A small call with several launches and scratch memory, where the op ever has them. `empty` has no tokens."""
    tokens = 0 if empty else 6
    if op in ROW_OPS:
        return row_arguments(op, (tokens, 3, 264), dtype, seed)
    if op in HEAD_OPS:
        return head_arguments(op, tokens, dtype, norm=True, seed=seed)
    if op in LORA_OPS:
        return lora_example(op, dtype, seed, empty)
    if op == "merge_states":
        return merge_arguments((tokens, 3, 72), dtype, seed)
    if op in SAMPLING_OPS:
        return sampling_example(op, tokens, dtype, seed)
    if op in FP8_OPS:
        return {**fp8_arguments(op, (tokens, 3, 256), dtype, seed), "per": "token" if op == "rmsnorm_fp8" else 128}
    if op == "route_experts":
        return routing_arguments("deepseek_v3", tokens, dtype, seed)
    if op == "moe":
        return MoeCase(tokens, top_k=3, dtype=dtype, global_experts=7, seed=seed).arguments()
    if op == "append_mla":
        return append_arguments(tokens, dtype, seed=seed)
    # Each seed has other lengths, and moves the prefill to another request.
    lengths = [(1, 290 - 31 * (seed % 8)), (19, 40 + 33 * (seed % 8)), (2, 17 + seed % 8), (1, 64)]
    lengths = [] if empty else lengths[seed % 4 :] + lengths[: seed % 4]
    batch = Batch(lengths, dtype, table="ragged" if op == "ragged_attention" else "block", longest=290, seed=seed)
    if op == "mla_attention":
        return mla_arguments(batch.but(group=2))
    if op == "cascade_attention":
        return cascade_arguments(batch, [] if empty else [(3, 70 + seed % 8), (1, 16)])
    return batch.arguments()
