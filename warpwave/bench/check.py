"""Checking a contender against float64 on sampled rows, before its time is believed.

This catches a wrong call or a wrong kernel. Holding kernels to the last bit is the conformance suite's job.
"""

import bisect
import itertools
import math
import random
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from warpwave.bench.inputs import SCALE_BLOCK, Inputs
from warpwave.bench.workloads import Attention, Lora, Mla, Moe, Quantizer, Routing, Rows, Sampling, Workload
from warpwave.tensors import FP8

EPS = 1e-6

_SAMPLED_ROWS = 8
_TOLERANCE = 0.015
# Some kernels round the queries and the probabilities to FP8 as well.
_FP8_TOLERANCE = 0.1
_MOST_DEVIATIONS = 6
_SHARE_SLACK = 1e-4


class WrongResult(Exception):
    pass


def _sampled(rows: int) -> list[int]:
    return sorted({0, rows - 1, *random.sample(range(rows), min(rows, _SAMPLED_ROWS - 2))})


def _attention_row(w: Attention, inputs: Inputs, token: int) -> torch.Tensor:
    ends = list(itertools.accumulate(w.q_lens))
    request = bisect.bisect_right(ends, token)
    keys = w.kv_lens[request] - (ends[request] - 1 - token)
    pages = inputs["page_table"][request, : math.ceil(keys / w.page_size)].long()
    k, v = (
        # As bytes, since torch can't index FP8 on every device.
        cache.view(torch.uint8)[pages].view(cache.dtype).flatten(0, 1)[:keys].float().double()
        for cache in (inputs["k_cache"], inputs["k_cache" if isinstance(w, Mla) else "v_cache"])
    )
    q = inputs["q"][token].double().view(w.kv_heads, -1, w.head_dim)
    weights = (torch.einsum("hgd,khd->hgk", q, k) / math.sqrt(w.head_dim)).softmax(-1)
    return torch.einsum("hgk,khd->hgd", weights, v[..., : inputs["out"].shape[-1]])


def _expected_rows(w: Rows, inputs: Inputs, rows: list[int]) -> dict[str, torch.Tensor]:
    """What the op leaves in the sampled rows of each tensor that it writes."""

    def take(name: str) -> Any:
        return inputs[name][rows].double()

    def normed(x: Any) -> Any:
        return x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt() * inputs["weight"].double()

    def rotated(x: Any) -> Any:
        cos, sin = inputs["cos_sin"][inputs["positions"][rows].long(), None].double().chunk(2, -1)
        first, second = x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    if w.op == "rmsnorm":
        return {"out": normed(take("x"))}
    if w.op == "add_rmsnorm":
        total = take("x") + take("residual")
        return {"x": normed(total), "residual": total}
    if w.op == "silu_and_mul":
        gate, value = take("x").chunk(2, -1)
        return {"out": gate * gate.sigmoid() * value}
    if w.op == "rope":
        return {"q": rotated(take("q")), "k": rotated(take("k"))}
    return {"k_cache": take("k"), "v_cache": take("v")}


def _compare(name: str, result: torch.Tensor, rows: Any, expected: torch.Tensor, tolerance: float) -> float:
    expected = expected.flatten(1)
    error = float(((result[rows].flatten(1).double() - expected).norm(dim=1) / expected.norm(dim=1)).max())
    if not error <= tolerance:
        raise WrongResult(f"{name} is off by {error:.2g} of its norm; expected at most {tolerance}")
    return error


def _written(inputs: Inputs, call: Callable[[], Any]) -> torch.Tensor:
    inputs["out"].fill_(math.nan)
    out: torch.Tensor = call().reshape(inputs["out"].shape)
    if not out.isfinite().all():
        raise WrongResult("out has elements that are unwritten or not finite")
    return out


def _check_attention(w: Attention, inputs: Inputs, call: Callable[[], Any]) -> float:
    rows = _sampled(len(inputs["q"]))
    expected = torch.stack([_attention_row(w, inputs, token) for token in rows])
    return _compare("out", _written(inputs, call), rows, expected, _FP8_TOLERANCE if w.kv_dtype in FP8 else _TOLERANCE)


def _check_rows(w: Rows, inputs: Inputs, call: Callable[[], Any]) -> float:
    rows = _sampled(w.tokens)
    expected = _expected_rows(w, inputs, rows)
    # An earlier contender has left the right answer there.
    for name in expected.keys() & {"out", "k_cache", "v_cache"}:
        inputs[name].fill_(math.nan)
    returned = call()
    results = {name: returned if name == "out" else inputs[name] for name in expected}
    if w.op == "append_kv":
        results = {name: cache.flatten(0, 1) for name, cache in results.items()}
        rows = inputs["slots"][rows].tolist()
    return max(_compare(name, results[name], rows, expected[name], _TOLERANCE) for name in expected)


def _check_sampling(w: Sampling, inputs: Inputs, call: Callable[[], Any]) -> float:
    logits = inputs["logits"].double()
    inputs["out"].fill_(-1)
    tokens = call().long()[:, None]
    if not ((tokens >= 0) & (tokens < w.vocabulary)).all():
        raise WrongResult("a token is outside the vocabulary")
    drawn = logits.gather(1, tokens)[:, 0]
    if w.temperature == 0:
        if not drawn.equal(logits.amax(1)):
            raise WrongResult("a greedy token does not have its row's largest logit")
        return 0.0
    chances = (logits / w.temperature).softmax(1)
    if w.top_p:
        # By logit and with some slack, since libraries differ over ties and round the sum their own way.
        ranked = logits.topk(w.top_k or w.vocabulary).values
        chances = (ranked / w.temperature).softmax(1)
        likelier = chances.cumsum(1) - chances
        if (drawn < ranked.masked_fill(likelier > w.top_p + _SHARE_SLACK, math.inf).amin(1)).any():
            raise WrongResult("a token is one that the filters drop")
        logits, chances = ranked, functional.normalize(chances * (likelier < w.top_p), p=1)
    # Draws can't be compared one by one, but the sum of their logits has a known mean and variance.
    mean = (chances * logits).sum(1)
    variance = (chances * (logits - mean[:, None]).square()).sum()
    # The slack is for a lone row with one dominant token, whose rare other draws are far from normal.
    if (drawn - mean).sum().abs() > _MOST_DEVIATIONS * (variance.sqrt() + w.temperature):
        raise WrongResult("the tokens are too unlikely to come from softmax(logits / temperature)")
    return 0.0


def _check_lora(w: Lora, inputs: Inputs, call: Callable[[], Any]) -> float:
    rows = _sampled(w.tokens)
    adapters = inputs["adapters"][[row // w.tokens_each for row in rows]].long()
    added = inputs["b"][adapters].double() @ (inputs["a"][adapters].double() @ inputs["x"][rows, :, None].double())
    expected = inputs["y"][rows].double() + added[..., 0]
    call()
    return _compare("y", inputs["y"], rows, expected, _TOLERANCE)


def _moe_row(w: Moe, inputs: Inputs, token: int) -> torch.Tensor:
    def matrix(name: str, expert: int) -> Any:
        weights = inputs[name][expert].float().double()
        if not w.fp8:
            return weights
        scales = inputs[f"{name}_scale"][expert]
        return weights * scales.repeat_interleave(SCALE_BLOCK, 0).repeat_interleave(SCALE_BLOCK, 1)

    x = inputs["x"][token].double()
    total = torch.zeros_like(x)
    for expert, weight in zip(w.expert_ids[token], inputs["expert_weights"][token], strict=True):
        if expert < w.experts:
            gate, up = (matrix("gate_up", expert) @ x).chunk(2)
            total += weight * (matrix("down", expert) @ (functional.silu(gate) * up))
    return total


def _check_moe(w: Moe, inputs: Inputs, call: Callable[[], Any]) -> float:
    served = [token for token, chosen in enumerate(w.expert_ids) if min(chosen) < w.experts]
    rows = [served[index] for index in _sampled(len(served))]
    expected = torch.stack([_moe_row(w, inputs, token) for token in rows])
    out = _written(inputs, call)
    if int(out.any(1).sum()) != len(served):
        raise WrongResult("the rows of out that are not zero are not those of the tokens with a local expert")
    return _compare("out", out, rows, expected, _FP8_TOLERANCE if w.fp8 else _TOLERANCE)


def plain_routing(w: Routing, logits: torch.Tensor, bias: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
    """The ids and the weights, as a model's own code finds them."""
    if bias is None:
        weights, ids = logits.softmax(1).topk(w.top_k)
    else:
        scores = logits.sigmoid()
        merits = (scores + bias).view(len(logits), w.groups, -1)
        dropped = merits.topk(2).values.sum(2).topk(w.groups - w.top_groups, largest=False).indices
        ids = merits.scatter(1, dropped[..., None].expand(-1, -1, merits.shape[2]), -math.inf)
        ids = ids.flatten(1).topk(w.top_k).indices
        weights = scores.gather(1, ids)
    return ids, weights * (w.scale / weights.sum(1, keepdim=True))


def _check_routing(w: Routing, inputs: Inputs, call: Callable[[], Any]) -> float:
    def by_expert(ids: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return weights.new_zeros(len(ids), w.experts).scatter(1, ids.long(), weights)

    rows = _sampled(w.tokens)
    expected = by_expert(*plain_routing(w, inputs["logits"][rows].double(), inputs["bias"]))
    inputs["expert_weights"].fill_(math.nan)
    ids, weights = call() or (inputs["expert_ids"], inputs["expert_weights"])
    if not ((ids >= 0) & (ids < w.experts)).all():
        raise WrongResult("an id is that of no expert")
    return _compare("expert_weights", by_expert(ids, weights), rows, expected, _TOLERANCE)


def _check_quantizer(w: Quantizer, inputs: Inputs, call: Callable[[], Any]) -> float:
    rows = _sampled(w.tokens)
    expected = inputs["x"][rows].double()
    if w.op != "quantize_fp8":
        unfused = _expected_rows(Rows(w.name, w.op.removesuffix("_fp8"), w.tokens), inputs, rows)
        expected = unfused["x" if "residual" in inputs else "out"]
    inputs["scales"].fill_(math.nan)
    call()
    restored = inputs["out"].float().unflatten(1, (inputs["scales"].shape[1], -1)) * inputs["scales"][..., None]
    return _compare("out", restored, rows, expected, _FP8_TOLERANCE)


def check(workload: Workload, inputs: Inputs, call: Callable[[], Any]) -> float:
    """Makes the call once, and returns the worst sampled row's relative error or raises `WrongResult`.

    A call returns its result, unless it works in place.
    """
    if isinstance(workload, Attention):
        return _check_attention(workload, inputs, call)
    if isinstance(workload, Moe):
        return _check_moe(workload, inputs, call)
    if isinstance(workload, Routing):
        return _check_routing(workload, inputs, call)
    if isinstance(workload, Quantizer):
        return _check_quantizer(workload, inputs, call)
    if isinstance(workload, Lora):
        return _check_lora(workload, inputs, call)
    if isinstance(workload, Rows):
        return _check_rows(workload, inputs, call)
    return _check_sampling(workload, inputs, call)
