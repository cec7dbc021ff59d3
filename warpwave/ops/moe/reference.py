"""Routing, and the experts one at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from warpwave.core.matrix import FP8_BLOCK, Matrix
from warpwave.ops.linear.reference import project
from warpwave.ops.moe.op import DOWN, GATE_UP, quantizes_inputs
from warpwave.ops.quantize.reference import quantize_fp8

_SCORES: dict[str, Callable[[Tensor], Tensor]] = {
    "softmax": lambda logits: logits.softmax(-1),
    "sigmoid": Tensor.sigmoid,
    "sqrtsoftplus": lambda logits: functional.softplus(logits).sqrt(),
}


def _without_nan(merits: Tensor) -> Tensor:
    return merits.masked_fill(merits.isnan(), -torch.inf)


def _best(merits: Tensor, count: int) -> Tensor:
    return merits.argsort(dim=-1, descending=True, stable=True)[..., :count]


def route_experts(
    logits: Tensor,
    top_k: int,
    scoring: str,
    renormalize: bool,
    bias: Tensor | None,
    groups: int,
    top_groups: int,
    scale: float,
    is_padding: Tensor | None,
    expert_ids: Tensor,
    expert_weights: Tensor,
) -> None:
    # torch's vector and scalar loops differ in the last place of a float32, which would break ties by position.
    scores = _SCORES[scoring](logits.double().contiguous()).float()
    merits = _without_nan(scores if bias is None else scores + bias.float())
    candidates = torch.arange(logits.shape[1], device=logits.device).expand(logits.shape)
    if top_groups < groups:
        leaders = merits.reshape(len(logits), groups, -1).topk(1 if bias is None else 2).values
        kept = _best(_without_nan(leaders.sum(-1)), top_groups).sort().values
        candidates = candidates[0].reshape(groups, -1)[kept].flatten(1)
    ids = candidates.gather(1, _best(merits.gather(1, candidates), top_k))
    weights = scores.gather(1, ids)
    if renormalize:
        weights = weights / (weights.sum(-1, keepdim=True) + 1e-20)
    expert_ids.copy_(ids)
    expert_weights.copy_(weights * scale)
    if is_padding is not None:
        expert_ids.masked_fill_(is_padding[:, None], -1)
        expert_weights.masked_fill_(is_padding[:, None], 0)


def _project(x: Tensor, matrix: Matrix, layer: dict[str, Any], expert: int) -> Tensor:
    rows = x
    if quantizes_inputs(layer):
        values = x.new_empty(x.shape, dtype=layer["down"].dtype)
        scales = x.new_empty(len(x), x.shape[1] // FP8_BLOCK, dtype=torch.float32)
        quantize_fp8(x, FP8_BLOCK, None, values, scales)
        rows = values.float() * scales.repeat_interleave(FP8_BLOCK, 1)
    return project(rows, matrix, layer, expert).to(x.dtype)


def moe(
    x: Tensor, expert_ids: Tensor, expert_weights: Tensor, expert_map: Tensor | None, out: Tensor, **layer: Any
) -> None:
    ids, experts = expert_ids.long(), len(layer["down"])
    if expert_map is not None:
        padded = torch.cat([expert_map.long(), ids.new_full((1,), -1)])
        ids = padded[torch.where((ids >= 0) & (ids < len(expert_map)), ids, len(expert_map))]
    # A graph must serve any routing, so there each expert sees every token.
    is_captured = x.is_cuda and torch.cuda.is_current_stream_capturing()
    every_token = torch.arange(len(x), device=x.device)

    outputs = x.new_zeros(*ids.shape, x.shape[1])
    for expert in range(experts):
        is_own = ids == expert
        tokens = every_token if is_captured else every_token[is_own.any(1)]
        if len(tokens) == 0:
            continue
        result = _project(_project(x[tokens], GATE_UP, layer, expert), DOWN, layer, expert)
        outputs[tokens] = torch.where(is_own[tokens][..., None], result[:, None], outputs[tokens])

    weights = torch.where((ids >= 0) & (ids < experts), expert_weights.float(), 0)
    total = x.new_zeros(x.shape, dtype=torch.float32)
    for choice in range(ids.shape[1]):
        total += weights[:, choice, None] * outputs[:, choice]
    out.copy_(total)
