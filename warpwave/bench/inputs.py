"""The tensors of a workload, which every contender is given."""

import itertools
import math
from typing import Any, TypeAlias

import torch

import warpwave
from warpwave.bench.workloads import Attention, Lora, Mla, Moe, Quantizer, Routing, Rows, Sampling, Workload

Inputs: TypeAlias = dict[str, Any]
"""By the name of the op's parameter."""

SCALE_BLOCK = 128

_MOST_COPIES = 32
# Several times the L2 of any card that we run on.
_COLD_BYTES = 512 << 20
# A model has one of each for all its tokens, so they are warm in real use too.
_SHARED = ("weight", "cos_sin", "bias")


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
    caches = {
        name: _normal(device, pages, w.page_size, w.kv_heads, w.head_dim).to(getattr(torch, w.kv_dtype))
        for name in (("k_cache",) if isinstance(w, Mla) else ("k_cache", "v_cache"))
    }
    return {
        "q": q,
        **caches,
        "page_table": page_table,
        "kv_lens": torch.tensor(w.kv_lens, dtype=torch.int32, device=device),
        "q_indptr": None if set(w.q_lens) == {1} else indptr(w.q_lens, device),
        "out": q.new_empty(len(q), w.q_heads, w.latent_dim if isinstance(w, Mla) else w.head_dim),
    }


def latent_operands(w: Mla, x: Inputs) -> list[torch.Tensor]:
    """The two parts of the queries, and then those of the cache."""
    return [part for whole in (x["q"], x["k_cache"][:, :, 0]) for part in whole.tensor_split([w.latent_dim], dim=-1)]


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


def _moe(w: Moe, device: torch.device) -> Inputs:
    x = _normal(device, w.tokens, w.hidden)
    ids = torch.tensor(w.expert_ids, dtype=torch.int32, device=device)
    made = {"x": x, "expert_ids": ids, "expert_weights": torch.randn(ids.shape, device=device).softmax(1)}
    for name, rows, columns in (("gate_up", 2 * w.intermediate, w.hidden), ("down", w.hidden, w.intermediate)):
        weights = _normal(device, w.experts, rows, columns)
        made[name] = weights.to(torch.float8_e4m3fn) if w.fp8 else weights.mul_(columns**-0.5)
        if w.fp8:
            scales = 0.5 + torch.rand(w.experts, rows // SCALE_BLOCK, columns // SCALE_BLOCK, device=device)
            made[f"{name}_scale"] = scales * columns**-0.5
    if w.experts < w.global_experts:
        everyone = torch.arange(w.global_experts, dtype=torch.int32, device=device)
        made["expert_map"] = everyone.masked_fill(everyone >= w.experts, -1)
    return {**made, "out": torch.empty_like(x)}


def _routing(w: Routing, device: torch.device) -> Inputs:
    return {
        "logits": torch.randn(w.tokens, w.experts, device=device),
        "bias": 0.1 * torch.randn(w.experts, device=device) if w.scoring == "sigmoid" else None,
        "expert_ids": torch.zeros(w.tokens, w.top_k, dtype=torch.int32, device=device),
        "expert_weights": torch.zeros(w.tokens, w.top_k, device=device),
    }


def _quantizer(w: Quantizer, device: torch.device) -> Inputs:
    made = {"x": _normal(device, w.tokens, w.width * (2 if w.op == "silu_and_mul_fp8" else 1))}
    if w.op == "add_rmsnorm_fp8":
        made["residual"] = _normal(device, w.tokens, w.width)
    if "rmsnorm" in w.op:
        made["weight"] = 1 + _normal(device, w.width) / 8
    made["out"] = torch.empty(w.tokens, w.width, dtype=torch.float8_e4m3fn, device=device)
    made["scales"] = torch.empty(w.tokens, 1 if isinstance(w.per, str) else w.width // w.per, device=device)
    return made


def make(workload: Workload, device: torch.device | str) -> Inputs:
    """Random inputs and room for the outputs. On the `meta` device they take no memory."""
    device = torch.device(device)
    if isinstance(workload, Moe):
        return _moe(workload, device)
    if isinstance(workload, Routing):
        return _routing(workload, device)
    if isinstance(workload, Quantizer):
        return _quantizer(workload, device)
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
