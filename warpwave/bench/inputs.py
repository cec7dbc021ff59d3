"""The tensors of a workload, which every contender is given."""

import itertools
import math
from typing import Any, TypeAlias

import torch

import warpwave
from warpwave.bench.workloads import Attention, Lora, Rows, Sampling, Workload

Inputs: TypeAlias = dict[str, Any]
"""By the name of the op's parameter."""

_MOST_COPIES = 32
# Several times the L2 of any card that we run on.
_COLD_BYTES = 512 << 20
# A model has one of each for all its tokens, so they are warm in real use too.
_SHARED = ("weight", "cos_sin")


def indptr(lengths: list[int], device: torch.device | str) -> torch.Tensor:
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=device)


def _normal(device: torch.device, *shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device=device)


def _attention(w: Attention, device: torch.device) -> Inputs:
    counts = torch.tensor(w.page_counts, device=device)
    pages, most_pages = sum(w.page_counts), max(w.page_counts)
    page_table = torch.zeros(len(counts), most_pages, dtype=torch.int32, device=device)
    if device.type != "meta":
        is_used = torch.arange(most_pages, device=device) < counts[:, None]
        page_table[is_used] = torch.randperm(pages, dtype=torch.int32, device=device)
    q = _normal(device, sum(w.q_lens), w.q_heads, w.head_dim)
    k_cache, v_cache = (
        _normal(device, pages, w.page_size, w.kv_heads, w.head_dim).to(getattr(torch, w.kv_dtype)) for _ in range(2)
    )
    return {
        "q": q,
        "k_cache": k_cache,
        "v_cache": v_cache,
        "page_table": page_table,
        "kv_lens": torch.tensor(w.kv_lens, dtype=torch.int32, device=device),
        "q_indptr": None if set(w.q_lens) == {1} else indptr(w.q_lens, device),
        "out": torch.empty_like(q),
    }


def _rows(w: Rows, device: torch.device) -> Inputs:
    if w.op in ("rmsnorm", "add_rmsnorm"):
        second = "out" if w.op == "rmsnorm" else "residual"
        rows = {name: _normal(device, w.tokens, w.hidden) for name in ("x", second)}
        return {**rows, "weight": 1 + _normal(device, w.hidden) / 8}
    if w.op == "silu_and_mul":
        return {"x": _normal(device, w.tokens, 2 * w.intermediate), "out": _normal(device, w.tokens, w.intermediate)}

    k = _normal(device, w.tokens, w.kv_heads, w.head_dim)
    if w.op == "rope":
        return {
            "q": _normal(device, w.tokens, w.q_heads, w.head_dim),
            "k": k,
            "positions": torch.arange(w.tokens, dtype=torch.int32, device=device),
            "cos_sin": warpwave.rope_cache(w.tokens, w.head_dim, 500000.0).to(device),
        }
    pages = torch.randperm(math.ceil(w.tokens / w.page_size), device=device)
    slots = pages[:, None] * w.page_size + torch.arange(w.page_size, device=device)
    caches = {name: _normal(device, *slots.shape, w.kv_heads, w.head_dim) for name in ("k_cache", "v_cache")}
    return {"k": k, "v": torch.randn_like(k), **caches, "slots": slots.flatten()[: w.tokens].int()}


def _lora(w: Lora, device: torch.device) -> Inputs:
    return {
        "x": _normal(device, w.tokens, w.hidden),
        "a": _normal(device, w.adapters, w.rank, w.hidden) / math.sqrt(w.hidden),
        "b": _normal(device, w.adapters, w.hidden, w.rank) / math.sqrt(w.rank),
        "y": _normal(device, w.tokens, w.hidden),
        "adapters": torch.randperm(w.segments, dtype=torch.int32, device=device) % w.adapters,
        "lengths": torch.full((w.segments,), w.tokens_each, dtype=torch.int32, device=device),
    }


def make(workload: Workload, device: torch.device | str) -> Inputs:
    """Random inputs and room for the outputs. On the `meta` device they take no memory."""
    device = torch.device(device)
    if isinstance(workload, Lora):
        return _lora(workload, device)
    if isinstance(workload, Sampling):
        return {
            "logits": workload.deviation * torch.randn(workload.batch, workload.vocabulary, device=device),
            "out": torch.empty(workload.batch, dtype=torch.int64, device=device),
        }
    return _attention(workload, device) if isinstance(workload, Attention) else _rows(workload, device)


def cold_copies(workload: Workload, inputs: Inputs) -> list[Inputs]:
    """`inputs` and enough copies that a pass over them empties the L2. The smallest rows still fit in it.

    The copies share their index tensors, as the layers of a model do, so one plan serves them all.
    """
    count = min(math.ceil(_COLD_BYTES / workload.bytes_moved), _MOST_COPIES)
    data = [name for name, x in inputs.items() if x is not None and x.is_floating_point() and name not in _SHARED]
    return [inputs, *({**inputs, **{name: inputs[name].clone() for name in data}} for _ in range(count - 1))]
