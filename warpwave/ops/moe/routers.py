"""Routing calls to test with, and a judge that works each row out in Python's floats."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from warpwave.testing.accuracy import assert_accurate

_DEEPSEEK_V3 = {"scoring": "sigmoid", "renormalize": True, "bias": True, "scale": 2.5}
ROUTERS: dict[str, dict[str, Any]] = {
    "qwen3": {"experts": 128, "top_k": 8, "renormalize": True},
    "qwen2": {"experts": 60, "top_k": 4},
    "mixtral": {"experts": 8, "top_k": 2, "renormalize": True},
    "deepseek_v2": {"experts": 160, "top_k": 6, "groups": 8, "top_groups": 3, "scale": 16.0},
    "deepseek_v3": {"experts": 256, "top_k": 8, "groups": 8, "top_groups": 4, **_DEEPSEEK_V3},
    "deepseek_v4": {"experts": 256, "top_k": 6, **_DEEPSEEK_V3, "scoring": "sqrtsoftplus", "scale": 1.5},
    "kimi_k2": {"experts": 384, "top_k": 8, **_DEEPSEEK_V3},
    "llama4": {"experts": 16, "top_k": 1, "scoring": "sigmoid"},
    "qwen3_next": {"experts": 512, "top_k": 10, "renormalize": True},
    "odd_groups": {"experts": 35, "top_k": 14, "groups": 5, "top_groups": 2, **_DEEPSEEK_V3},
    "biased_softmax": {"experts": 77, "top_k": 5, "bias": True},
    "every_expert": {"experts": 5, "top_k": 5},
    "one_expert": {"experts": 1, "top_k": 1},
}

# Float32 may order either way two scores that differ by less than this share of the numbers that made them.
_SLACK = 1e-5
_UNDERFLOW = 2.0**-126


def routing_arguments(router: str, tokens: int, dtype: torch.dtype, seed: int = 0) -> dict[str, Any]:
    generator, options = torch.Generator().manual_seed(seed), dict(ROUTERS[router])
    experts = options.pop("experts")
    if "bias" in options:
        options["bias"] = 0.2 * torch.randn(experts, generator=generator)
    return {"logits": (1.5 * torch.randn(tokens, experts, generator=generator)).to(dtype), **options}


def _scores(logits: list[float], scoring: str) -> list[float]:
    if scoring == "sigmoid":
        return [1 / (1 + math.exp(min(-logit, 700))) for logit in logits]
    if scoring == "sqrtsoftplus":
        return [math.sqrt(math.log1p(math.exp(-abs(logit))) + max(logit, 0)) for logit in logits]
    top = max(logits)
    terms = [math.exp(logit - top) if not math.isnan(logit + top) else math.nan for logit in logits]
    total = sum(terms)
    return [term / total for term in terms]


def _pick(merits: Mapping[int, float], count: int, floor: float) -> tuple[list[int], bool]:
    """The best keys, and whether float32 must agree. `floor` is the least magnitude that errors scale with."""
    merits = {key: -math.inf if math.isnan(merit) else merit for key, merit in merits.items()}
    ranked = sorted(merits, key=lambda key: (-merits[key], key))
    neighbours = itertools.pairwise(merits[key] for key in ranked[: count + 1])
    return ranked[:count], not any(0 < a - b < _SLACK * max(abs(a), floor) + _UNDERFLOW for a, b in neighbours)


def _route_row(logits: list[float], bias: list[float] | None, options: Mapping[str, Any]) -> tuple[list[int], bool]:
    scores = _scores(logits, options.get("scoring", "softmax"))
    merits = scores if bias is None else [score + shift for score, shift in zip(scores, bias, strict=True)]
    merits = [-math.inf if math.isnan(merit) else merit for merit in merits]
    groups, floor = options.get("groups", 1), 0.0 if bias is None else 0.1
    size, leaders = len(merits) // groups, 1 if bias is None else 2
    by_group = {group: sum(sorted(merits[group * size : (group + 1) * size])[-leaders:]) for group in range(groups)}
    kept, groups_are_clear = _pick(by_group, options.get("top_groups") or groups, floor)
    ids, is_clear = _pick({e: merit for e, merit in enumerate(merits) if e // size in kept}, options["top_k"], floor)
    return ids, groups_are_clear and is_clear


def _weights(dtype: torch.dtype, ids: Tensor, arguments: Mapping[str, Any]) -> Tensor:
    logits: Tensor = arguments["logits"].cpu().to(dtype)
    scores = {"sigmoid": logits.sigmoid(), "sqrtsoftplus": logits.logaddexp(logits.new_zeros(())).sqrt()}
    weights = scores.get(arguments.get("scoring", ""), logits.softmax(-1)).gather(1, ids.long())
    if arguments.get("renormalize"):
        weights = weights / (weights.sum(-1, keepdim=True) + 1e-20)
    return weights * float(arguments.get("scale", 1.0))


def assert_routed(op: str, arguments: Mapping[str, Any], results: Sequence[Tensor]) -> None:
    shape = (len(arguments["logits"]), arguments["top_k"])
    assert [(x.shape, x.dtype) for x in results] == [(shape, torch.int32), (shape, torch.float32)]
    ids, weights = (result.cpu() for result in results)
    bias = arguments["bias"].tolist() if "bias" in arguments else None
    is_padding = arguments["is_padding"].cpu() if "is_padding" in arguments else torch.zeros(len(ids), dtype=torch.bool)
    assert (ids[is_padding] == -1).all() and not weights[is_padding].any(), "a padding token has experts"
    for row, (logits, came) in enumerate(zip(arguments["logits"].tolist(), ids.tolist(), strict=True)):
        if is_padding[row]:
            continue
        if len(set(came) & set(range(len(logits)))) != len(came):
            raise AssertionError(f"row {row} has experts {came}; expected distinct ones below {len(logits)}")
        wanted, is_clear = _route_row(logits, bias, arguments)
        if is_clear and came != wanted:
            raise AssertionError(f"row {row} has experts {came}; expected {wanted}")
    exact, plain = (
        _weights(dtype, ids.clamp(min=0), arguments)[~is_padding] for dtype in (torch.float64, torch.float32)
    )
    assert_accurate(weights[~is_padding], exact, plain, name="expert_weights")
