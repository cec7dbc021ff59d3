"""FlashInfer's conventions for rows, seeds and results, around warpwave's sampling ops."""

from typing import Any

import torch
from torch import Tensor

import warpwave

Seed = int | Tensor | None

# Odd and large, so that the seeds of neighbouring rows meet no others.
_ROW_STRIDE = 0x1E3779B97F4A7C15


def as_setting(name: str, value: Any) -> Any:
    """A filter or a temperature in the dtype that warpwave takes. FlashInfer casts tensors of any."""
    if not isinstance(value, Tensor):
        return value
    return value.int() if name == "top_k" else value.float()


def _for_rows(value: int | Tensor, rows: int) -> int | Tensor:
    if isinstance(value, Tensor):
        value = value.view(torch.int64) if value.dtype == torch.uint64 else value
        return value.reshape(1).expand(rows) if value.numel() == 1 else value
    return value - 2**64 if value >= 2**63 else value


def randomness(
    scores: Tensor, generator: torch.Generator | None, seed: Seed, offset: Seed, batch_invariant: bool = False
) -> dict[str, Any]:
    """warpwave's `seed` and `offset`. As in FlashInfer, the generator is used unless both are given."""
    rows = len(scores)
    if seed is None or offset is None:
        if generator is None:
            return {"seed": None, "offset": 0}
        if generator.device.type != scores.device.type:
            return {"seed": int(torch.randint(2**62, (), generator=generator, device=generator.device)), "offset": 0}
        return {"seed": torch.randint(2**62, (rows,), generator=generator, device=scores.device), "offset": 0}
    seed, offset = _for_rows(seed, rows), _for_rows(offset, rows)
    if isinstance(seed, Tensor) and seed.shape == (rows,) and not batch_invariant:
        # Rows that share a seed draw apart in FlashInfer, and alike in warpwave.
        seed = seed + torch.arange(rows, device=seed.device) * _ROW_STRIDE
    return {"seed": seed, "offset": offset}


def is_joint(filter_apply_order: str) -> bool:
    if filter_apply_order not in ("top_k_first", "joint"):
        raise ValueError(f"filter_apply_order is {filter_apply_order!r}; expected 'top_k_first' or 'joint'")
    return filter_apply_order == "joint"


def _prepared(
    scores: Tensor, indices: Tensor | None, check_nan: bool, out: Tensor | None, filters: dict[str, Any]
) -> tuple[Tensor, dict[str, Any]]:
    """The scores with a row for each draw, and the filters and the output that go with them."""
    if check_nan and bool(scores.isnan().any()):
        raise ValueError("sampling: the input contains NaN")
    options = {name: as_setting(name, value) for name, value in filters.items()}
    if indices is not None:
        for name, value in options.items():
            if isinstance(value, Tensor) and value.numel() != 1 and value.shape != scores.shape[:1]:
                raise ValueError(f"sampling: {name} has shape {list(value.shape)}; expected [{len(scores)}]")
        # Clamped, as an index out of range would end the process's use of the GPU.
        rows = indices.clamp(0, len(scores) - 1)
        scores = scores[rows]
        options = {name: x[rows] if isinstance(x, Tensor) and x.numel() != 1 else x for name, x in options.items()}
    if isinstance(top_k := options.get("top_k"), Tensor):
        options["top_k"] = _for_rows(top_k, len(scores))
    if out is None:
        out = scores.new_empty(len(scores), dtype=torch.int32 if indices is None else indices.dtype)
    return scores, {**options, "out": out}


def draw_from_probs(
    probs: Tensor, indices: Tensor | None, source: tuple[torch.Generator | None, Seed, Seed, bool],
    check_nan: bool, return_valid: bool, out: Tensor | None, **filters: Any,
) -> Any:  # fmt: skip
    probs, options = _prepared(probs, indices, check_nan, out, filters)
    valid = probs.new_empty(len(probs), dtype=torch.bool) if return_valid else None
    tokens = warpwave.sample_from_probs(probs, valid_out=valid, **options, **randomness(probs, *source))
    return (tokens, valid) if return_valid else tokens


def draw_from_logits(
    logits: Tensor, indices: Tensor | None, source: tuple[torch.Generator | None, Seed, Seed, bool],
    check_nan: bool, temperature: float | Tensor | None, return_logprob: bool, out: Tensor | None,
    logprob_out: Tensor | None, **filters: Any,
) -> Any:  # fmt: skip
    logits, options = _prepared(logits, indices, check_nan, out, filters)
    if return_logprob and logprob_out is None:
        logprob_out = logits.new_empty(len(logits), dtype=torch.float32)
    temperature = 1.0 if temperature is None else as_setting("temperature", temperature)
    tokens = warpwave.sample(logits, temperature, logprob_out=logprob_out, **options, **randomness(logits, *source))
    return tokens if logprob_out is None else (tokens, logprob_out)
