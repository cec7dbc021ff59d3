"""What temperature and the filters make of a row, by sorting it in float64."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

LEAST_PROBABILITY = 2.0**-126


def per_row(value: float | Tensor, beside: Tensor) -> Tensor:
    """A float32 setting as a float64 column."""
    if not isinstance(value, Tensor):
        value = torch.full((), value, dtype=torch.float32, device=beside.device)
    return value.double().reshape(-1, 1)


def without_nan(logits: Tensor) -> Tensor:
    return logits.double().masked_fill(logits.isnan(), -torch.inf)


def is_valid(logits: Tensor) -> Tensor:
    return logits.amax(-1) > -torch.inf


def logits_of(probs: Tensor) -> Tensor:
    wide = probs.double()
    return wide.masked_fill(wide < LEAST_PROBABILITY, 0).log()


def tempered(logits: Tensor, temperature: Tensor) -> Tensor:
    """Relative to the largest, so that logits of +inf share the probability. A greedy row is taken at 1."""
    top = logits.amax(-1, keepdim=True)
    below = torch.where((logits == top) & (top > -torch.inf), 0, without_nan(logits - top))
    return below / torch.where(temperature > 0, temperature, 1)


def filtered(
    logits: Tensor,
    temperature: Tensor,
    top_k: int | Tensor | None = None,
    top_p: float | Tensor | None = None,
    min_p: float | Tensor | None = None,
    joint: bool = False,
) -> Tensor:
    """`logits`, which hold no NaN, with -inf for the tokens that are dropped."""
    if top_k is None and top_p is None and min_p is None:
        return logits
    ranked, tokens = logits.sort(dim=-1, descending=True, stable=True)
    weights = tempered(ranked, temperature).exp()
    drops = torch.zeros_like(ranked, dtype=torch.bool)
    if top_k is not None:
        limit = top_k[:, None] if isinstance(top_k, Tensor) else top_k
        drops |= (torch.arange(logits.shape[1], device=logits.device) >= limit) & (limit > 0)
    if top_p is not None:
        share = per_row(top_p, logits)
        before = functional.pad((weights if joint else weights.masked_fill(drops, 0)).cumsum(-1), (1, 0))
        rising = ranked.neg().contiguous()
        likelier = before.gather(1, torch.searchsorted(rising, rising))
        drops |= (likelier >= share * before[:, -1:]) & (likelier > 0) & (share < 1)
    if min_p is not None:
        drops |= weights < per_row(min_p, logits).clamp(max=1)
    return logits.masked_fill(torch.empty_like(drops).scatter_(1, tokens, drops), -torch.inf)


def _write_probabilities(logits: Tensor, temperature: Tensor, out: Tensor, **filters: Any) -> None:
    weights = tempered(filtered(without_nan(logits), temperature, **filters), temperature).exp()
    first = torch.arange(logits.shape[1], device=logits.device) == weights.argmax(-1, keepdim=True)
    weights = torch.where(temperature > 0, weights, weights * first)
    # The top weighs 1, so only a row with nothing in it has less.
    probs = weights / weights.sum(-1, keepdim=True).clamp(min=1)
    out.copy_(probs.masked_fill(logits.isnan().any(-1, keepdim=True), torch.nan))


def softmax(logits: Tensor, temperature: float | Tensor, out: Tensor) -> None:
    _write_probabilities(logits, per_row(temperature, logits), out)


def renormalize(probs: Tensor, out: Tensor, **filters: Any) -> None:
    _write_probabilities(logits_of(probs), per_row(1.0, probs), out, **filters)


def mask_top_k(logits: Tensor, top_k: int | Tensor, out: Tensor) -> None:
    out.copy_(filtered(without_nan(logits), per_row(1.0, logits), top_k).masked_fill(logits.isnan(), torch.nan))
