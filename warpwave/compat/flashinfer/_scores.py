"""FlashInfer's conventions for scores and results, around a call to one of warpwave's attention ops."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

import warpwave
from warpwave.compat._indices import even_indptr
from warpwave.compat._options import refuse, unless
from warpwave.compat.flashinfer._layout import FP8, ragged_views

LOG2_E = math.log2(math.e)

Scale = float | Tensor | None
Result = Any
"""The output, or with `return_lse` the output and the log-sum-exp."""


@dataclass(frozen=True)
class Scores:
    """The options that `plan` or `forward` sets."""

    causal: bool
    pos_encoding_mode: str
    window_left: int
    logits_soft_cap: float | None
    sm_scale: float | None
    mask: Tensor | None = None

    def __post_init__(self) -> None:
        refuse("attention", pos_encoding_mode=unless(self.pos_encoding_mode, "NONE", "ALIBI"))

    @property
    def visibility(self) -> dict[str, Any]:
        # A custom mask takes the place of the causal one.
        causal = bool(self.causal) and self.mask is None
        return {"causal": causal, "window_left": None if self.window_left < 0 else self.window_left}


@cache
def _alibi_slopes(heads: int, device: torch.device) -> Tensor:
    """As in the ALiBi paper: heads past a power of two take slopes between those of the others."""
    power = 1 << (heads.bit_length() - 1)
    steps = [*range(1, power + 1), *(head + 0.5 for head in range(heads - power))]
    return torch.tensor([2 ** (-8 * step / power) for step in steps], dtype=torch.float32, device=device)


def _as_number(name: str, scale: Scale) -> float:
    if isinstance(scale, Tensor):
        if not scale.is_cpu or scale.numel() != 1:
            raise NotImplementedError(
                f"attention: warpwave does not implement {name} as a tensor, but for the scales of an FP8 cache"
            )
        return float(scale)
    return 1.0 if scale is None else scale


def finish_lse(lse: Tensor, lse_base: str) -> Tensor:
    return lse.mul_(LOG2_E) if lse_base == "log2" else lse


def attend(
    op: Callable[..., Any], scores: Scores, q: Tensor, k: Tensor, v: Tensor,
    q_scale: Scale = None, k_scale: Scale = None, v_scale: Scale = None,
    *, out: Tensor | None = None, lse: Tensor | None = None, return_lse: bool = False,
    lse_base: str = "log2", lse_layout: str = "NH", **options: Any,
) -> Result:  # fmt: skip
    """Calls `op(q, k, v, ...)`, which knows the batch and which keys are visible."""
    if lse_base not in ("log2", "ln") or lse_layout not in ("NH", "HN"):
        raise ValueError(f"lse_base and lse_layout are {lse_base!r}, {lse_layout!r}; expected log2 or ln, NH or HN")
    scale = q.shape[-1] ** -0.5 if scores.sm_scale is None else scores.sm_scale
    scale *= _as_number("q_scale", q_scale)
    out_scale = 1.0
    if k.dtype in FP8:
        options.update(k_scale=k_scale, v_scale=v_scale)
    else:
        scale, out_scale = scale * _as_number("k_scale", k_scale), _as_number("v_scale", v_scale)
    needs_lse = bool(return_lse) or lse is not None
    if scores.pos_encoding_mode == "ALIBI":
        # FlashInfer's bias differs from ours by a constant in each row, which only a plain causal softmax hides.
        is_plain = scores.visibility["causal"] and not scores.logits_soft_cap and options.get("sinks") is None
        if needs_lse or not is_plain:
            raise NotImplementedError(
                "attention: warpwave implements pos_encoding_mode='ALIBI' only where it is causal, "
                "with no soft cap, sinks or log-sum-exp"
            )
        options["alibi_slopes"] = _alibi_slopes(q.shape[1], q.device)
    options.update(scale=scale, soft_cap=scores.logits_soft_cap or None, mask=scores.mask)

    if needs_lse:
        if lse is None:
            lse = q.new_empty(q.shape[:2] if lse_layout == "NH" else (q.shape[1], q.shape[0]), dtype=torch.float32)
        output, _ = op(q, k, v, return_lse=True, out=(out, lse if lse_layout == "NH" else lse.t()), **options)
        finish_lse(lse, lse_base)
    else:
        output = op(q, k, v, out=out, **options)
    if out_scale != 1:
        output.mul_(out_scale)
    return (output, lse) if return_lse else output


def attend_one_request(
    scores: Scores, q: Tensor, k: Tensor, v: Tensor, kv_layout: str, scales: tuple[Scale, Scale, Scale], lse: bool
) -> Result:
    k, v = ragged_views(k, v, kv_layout)
    if scores.mask is not None and len(scores.mask) != len(q) * len(k):
        raise ValueError(f"custom_mask has {len(scores.mask)} entries; expected {len(q)} queries x {len(k)} keys")
    q_indptr, kv_indptr = even_indptr(1, len(q), q.device), even_indptr(1, len(k), q.device)
    op = partial(warpwave.ragged_attention, q_indptr=q_indptr, kv_indptr=kv_indptr, **scores.visibility)
    return attend(op, scores, q, k, v, *scales, return_lse=lse)
