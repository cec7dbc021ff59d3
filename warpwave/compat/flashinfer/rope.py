"""`flashinfer.rope`."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor

import warpwave
from warpwave.compat._indices import locate_rows, pick

Pair = tuple[Any, Any]
_Llama31 = tuple[float, float, int]


@cache
def _frequencies(rotary_dim: int, theta: float, scale: float, llama31: _Llama31 | None, device: torch.device) -> Tensor:
    """The angle of each pair at position 1."""
    if not scale > 0:
        raise ValueError(f"rope: rope_scale is {scale}; expected more than 0")
    scaling = None
    if llama31:
        names = ("low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
        scaling = {"rope_type": "llama3", "factor": scale, **dict(zip(names, llama31, strict=True))}
    cos, sin = warpwave.rope_cache(2, rotary_dim, theta, scaling=scaling, device="cpu")[1].double().chunk(2)
    return (torch.atan2(sin, cos) / (1 if llama31 else scale)).to(device)


def _rotate(
    q: Tensor, k: Tensor, where: Tensor | Pair, rotary_dim: int | None, interleave: bool, scale: float, theta: float,
    llama31: _Llama31 | None = None, *, in_place: bool = False,
) -> Pair:  # fmt: skip
    """`where` is each token's position, or `(indptr, offsets)`."""
    # These functions put no bound on a position, so the table is made for the tokens at hand: one row each.
    rows = torch.arange(len(q), device=q.device)
    if isinstance(where, Tensor):
        if where.shape != rows.shape:
            raise ValueError(f"rope: pos_ids has shape {list(where.shape)}; expected [{len(q)}]")
        positions = where
    else:
        indptr, offsets = where
        if len(offsets) != len(indptr) - 1:
            raise ValueError(f"rope: offsets has {len(offsets)} entries; expected {len(indptr) - 1}, one per request")
        request, index = locate_rows(indptr, len(q))
        positions, rows = pick(offsets, request) + index, rows.masked_fill(request < 0, -1)
    frequencies = _frequencies(q.shape[-1] if rotary_dim is None else rotary_dim, theta, scale, llama31, q.device)
    angles = positions[:, None] * frequencies
    cos_sin = torch.cat([angles.cos(), angles.sin()], dim=1).float()
    return warpwave.rope(q, k, rows, cos_sin, interleaved=interleave, out=(q, k) if in_place else None)


def apply_rope(
    q: Tensor, k: Tensor, indptr: Tensor, offsets: Tensor, rotary_dim: int | None = None, interleave: bool = False,
    rope_scale: float = 1, rope_theta: float = 1e4,
) -> Pair:  # fmt: skip
    """Rotates ragged `q` and `k`, where request `i` starts at position `offsets[i]`."""
    return _rotate(q, k, (indptr, offsets), rotary_dim, interleave, rope_scale, rope_theta)


def apply_rope_inplace(
    q: Tensor, k: Tensor, indptr: Tensor, offsets: Tensor, rotary_dim: int | None = None, interleave: bool = False,
    rope_scale: float = 1, rope_theta: float = 1e4,
) -> None:  # fmt: skip
    """`apply_rope`, in place."""
    _rotate(q, k, (indptr, offsets), rotary_dim, interleave, rope_scale, rope_theta, in_place=True)


def apply_rope_pos_ids(
    q: Tensor, k: Tensor, pos_ids: Tensor, rotary_dim: int | None = None, interleave: bool = False,
    rope_scale: float = 1, rope_theta: float = 1e4,
) -> Pair:  # fmt: skip
    """Rotates `q` and `k`, each `[tokens, heads, head_dim]`, to the positions `pos_ids`."""
    return _rotate(q, k, pos_ids, rotary_dim, interleave, rope_scale, rope_theta)


def apply_rope_pos_ids_inplace(
    q: Tensor, k: Tensor, pos_ids: Tensor, rotary_dim: int | None = None, interleave: bool = False,
    rope_scale: float = 1, rope_theta: float = 1e4,
) -> None:  # fmt: skip
    """`apply_rope_pos_ids`, in place."""
    _rotate(q, k, pos_ids, rotary_dim, interleave, rope_scale, rope_theta, in_place=True)


def apply_llama31_rope(
    q: Tensor, k: Tensor, indptr: Tensor, offsets: Tensor, rotary_dim: int | None = None, interleave: bool = False,
    rope_scale: float = 8, rope_theta: float = 5e5,
    low_freq_factor: float = 1, high_freq_factor: float = 4, old_context_len: int = 8192,
) -> Pair:  # fmt: skip
    """`apply_rope` with Llama 3.1's frequencies."""
    llama31 = (low_freq_factor, high_freq_factor, old_context_len)
    return _rotate(q, k, (indptr, offsets), rotary_dim, interleave, rope_scale, rope_theta, llama31)


def apply_llama31_rope_inplace(
    q: Tensor, k: Tensor, indptr: Tensor, offsets: Tensor, rotary_dim: int | None = None, interleave: bool = False,
    rope_scale: float = 8, rope_theta: float = 5e5,
    low_freq_factor: float = 1, high_freq_factor: float = 4, old_context_len: int = 8192,
) -> None:  # fmt: skip
    """`apply_llama31_rope`, in place."""
    llama31 = (low_freq_factor, high_freq_factor, old_context_len)
    _rotate(q, k, (indptr, offsets), rotary_dim, interleave, rope_scale, rope_theta, llama31, in_place=True)


def apply_llama31_rope_pos_ids(
    q: Tensor, k: Tensor, pos_ids: Tensor, rotary_dim: int | None = None, interleave: bool = False,
    rope_scale: float = 8, rope_theta: float = 5e5,
    low_freq_factor: float = 1, high_freq_factor: float = 4, old_context_len: int = 8192,
) -> Pair:  # fmt: skip
    """`apply_rope_pos_ids` with Llama 3.1's frequencies."""
    llama31 = (low_freq_factor, high_freq_factor, old_context_len)
    return _rotate(q, k, pos_ids, rotary_dim, interleave, rope_scale, rope_theta, llama31)


def apply_llama31_rope_pos_ids_inplace(
    q: Tensor, k: Tensor, pos_ids: Tensor, rotary_dim: int | None = None, interleave: bool = False,
    rope_scale: float = 8, rope_theta: float = 5e5,
    low_freq_factor: float = 1, high_freq_factor: float = 4, old_context_len: int = 8192,
) -> None:  # fmt: skip
    """`apply_llama31_rope_pos_ids`, in place."""
    llama31 = (low_freq_factor, high_freq_factor, old_context_len)
    _rotate(q, k, pos_ids, rotary_dim, interleave, rope_scale, rope_theta, llama31, in_place=True)


def _heads(name: str, x: Tensor, head_size: int) -> Tensor:
    if x.ndim == 3 and x.shape[2] == head_size:
        return x
    tokens, width = len(x), math.prod(x.shape[1:])
    if head_size < 1 or width % head_size:
        raise ValueError(f"rope: {name} has rows of {width}; expected a multiple of head_size, {head_size}")
    return x.view(tokens, width // head_size, head_size)


def apply_rope_with_cos_sin_cache(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, cos_sin_cache: Tensor, is_neox: bool = True
) -> Pair:
    """`warpwave.rope`, on `query` and `key` of `[tokens, heads * head_size]`."""
    q, k = _heads("query", query, head_size), _heads("key", key, head_size)
    rotated: Pair = warpwave.rope(q, k, positions, cos_sin_cache, interleaved=not is_neox)
    return rotated[0].view(query.shape), rotated[1].view(key.shape)


def apply_rope_with_cos_sin_cache_inplace(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, cos_sin_cache: Tensor, is_neox: bool = True
) -> None:
    """`apply_rope_with_cos_sin_cache`, in place."""
    q, k = _heads("query", query, head_size), _heads("key", key, head_size)
    warpwave.rope(q, k, positions, cos_sin_cache, interleaved=not is_neox, out=(q, k))
