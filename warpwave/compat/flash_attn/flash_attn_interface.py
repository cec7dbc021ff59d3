"""`flash_attn.flash_attn_interface`."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

import warpwave
from warpwave.compat._indices import even_indptr
from warpwave.compat._options import refuse, unless
from warpwave.compat.flash_attn._cache import append, rows_as_pages


class _NoBackward(torch.autograd.Function):
    """Makes training fail, where it would go on with no gradient through attention."""

    @staticmethod
    def forward(context: Any, out: Tensor, *inputs: Tensor) -> Tensor:
        return out.detach()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> NoReturn:
        raise NotImplementedError("flash_attn: warpwave does not implement the backward pass")


def _forward_only(out: Tensor, *inputs: Tensor) -> Any:
    if torch.is_grad_enabled() and any(x.requires_grad for x in inputs):
        return _NoBackward.apply(out, *inputs)  # type: ignore[no-untyped-call]
    return out


def _options(
    function: str, scale: float | None, causal: bool, window: Sequence[int], softcap: float, slopes: Tensor | None
) -> dict[str, Any]:
    if slopes is not None and slopes.ndim == 2:
        refuse(function, alibi_slopes="[batch, heads]")
    if scale is not None and not scale > 0:
        raise ValueError(f"{function}: softmax_scale is {scale}; expected more than 0")
    left, right = (None if size < 0 else size for size in window)
    return {
        "scale": scale,
        "causal": bool(causal),
        "window_left": left,
        "window_right": None if causal else right,
        "soft_cap": softcap if softcap > 0 else None,
        "alibi_slopes": slopes,
    }


def _check_batched(function: str, **tensors: Tensor) -> None:
    batch = next(iter(tensors.values())).shape[:1]
    for name, x in tensors.items():
        if x.ndim != 4 or x.shape[:1] != batch:
            raise ValueError(
                f"{function}: {name} has shape {list(x.shape)}; expected [batch, length, heads, head_dim], "
                f"with one batch for {', '.join(tensors)}"
            )


def _their_lse(lse: Tensor, *tokens: int) -> Tensor:
    """With the heads before the last dimension of `tokens`, and +inf for a query that sees no key."""
    by_head = lse.view(*tokens, lse.shape[1]).transpose(-1, -2).contiguous()
    return by_head.masked_fill_(by_head == -torch.inf, torch.inf)


def _results(result: Any, tokens: Sequence[int], inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
    out, lse = result if isinstance(result, tuple) else (result, None)
    out = _forward_only(out.view(*tokens, *out.shape[1:]), *inputs)
    return out, None if lse is None else _their_lse(lse, *tokens)


def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: Sequence[int] = (-1, -1), softcap: float = 0.0, alibi_slopes: Tensor | None = None,
    deterministic: bool = False, return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """Attention over tensors `[batch, length, heads, head_dim]`.

    With `return_attn_probs` it returns the output, the natural log-sum-exp `[batch, heads, length]`, and an empty
    tensor, as FlashAttention does without dropout.
    """
    name = "flash_attn_func"
    refuse(name, dropout_p=unless(dropout_p, 0))
    _check_batched(name, q=q, k=k, v=v)
    result = warpwave.ragged_attention(
        q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1),
        even_indptr(len(q), q.shape[1], q.device), even_indptr(len(q), k.shape[1], q.device),
        return_lse=bool(return_attn_probs), **_options(name, softmax_scale, causal, window_size, softcap, alibi_slopes),
    )  # fmt: skip
    out, lse = _results(result, q.shape[:2], (q, k, v))
    return (out, lse, q.new_empty(0)) if return_attn_probs else out


def flash_attn_varlen_func(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: Sequence[int] = (-1, -1), softcap: float = 0.0, alibi_slopes: Tensor | None = None,
    deterministic: bool = False, return_attn_probs: bool = False, block_table: Tensor | None = None,
) -> Any:  # fmt: skip
    """`flash_attn_func` on tensors `[tokens, heads, head_dim]`; with `block_table`, `k` and `v` are paged caches.

    The log-sum-exp is `[heads, tokens]`.
    """
    name = "flash_attn_varlen_func"
    refuse(name, dropout_p=unless(dropout_p, 0))
    options = _options(name, softmax_scale, causal, window_size, softcap, alibi_slopes)
    options["return_lse"] = bool(return_attn_probs)
    if block_table is None:
        result = warpwave.ragged_attention(q, k, v, cu_seqlens_q, cu_seqlens_k, **options)
    else:
        result = warpwave.paged_attention(q, k, v, block_table, cu_seqlens_k.diff(), cu_seqlens_q, **options)
    out, lse = _results(result, q.shape[:1], (q, k, v))
    return (out, lse, q.new_empty(0)) if return_attn_probs else out


def _cached_lengths(function: str, lengths: int | Tensor, q: Tensor, capacity: int, new: int) -> Tensor:
    if isinstance(lengths, Tensor):
        if lengths.shape != q.shape[:1]:
            raise ValueError(f"{function}: cache_seqlens has shape {list(lengths.shape)}; expected [{len(q)}]")
        return lengths
    if not 0 <= lengths <= capacity - new:
        raise ValueError(f"{function}: cache_seqlens is {lengths} with {new} new keys; the cache holds {capacity}")
    return torch.full((len(q),), lengths, dtype=torch.int32, device=q.device)


def _sequences(function: str, q: Tensor, k_cache: Tensor, rows: Tensor | None, block_table: Tensor | None) -> Tensor:
    """The pages of each sequence, where a cache with no table has one page for each."""
    if block_table is not None and rows is not None:
        raise ValueError(f"{function}: cache_batch_idx is given beside block_table; expected one or the other")
    if block_table is None:
        rows = torch.arange(min(len(q), len(k_cache)), dtype=torch.int32, device=q.device) if rows is None else rows
        block_table = rows[:, None]
    if block_table.ndim != 2 or len(block_table) != len(q):
        raise ValueError(f"{function}: expected k_cache, cache_batch_idx or block_table to cover a batch of {len(q)}")
    return block_table


def flash_attn_with_kvcache(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Tensor | None = None, v: Tensor | None = None,
    rotary_cos: Tensor | None = None, rotary_sin: Tensor | None = None, cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None, cache_leftpad: Tensor | None = None, block_table: Tensor | None = None,
    softmax_scale: float | None = None, causal: bool = False, window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0, rotary_interleaved: bool = True, alibi_slopes: Tensor | None = None, num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:  # fmt: skip
    """Attention over a cache, after `k` and `v`, if given, are rotated and written to it at `cache_seqlens`.

    The caches are `[sequences, length, heads, head_dim]`, or pages of any size with `block_table`.
    """
    name = "flash_attn_with_kvcache"
    refuse(name, cache_leftpad=cache_leftpad)
    options = _options(name, softmax_scale, causal, window_size, softcap, alibi_slopes)
    _check_batched(name, q=q)
    _check_batched(name, k_cache=k_cache, v_cache=v_cache)
    if (k is None) != (v is None) or (k is not None and cache_seqlens is None):
        raise ValueError(f"{name}: expected k and v together, and cache_seqlens beside them")
    if (rotary_cos is None) != (rotary_sin is None) or (rotary_cos is not None and k is None):
        raise ValueError(f"{name}: expected rotary_cos and rotary_sin together, and k and v beside them")
    if k is not None and v is not None:
        _check_batched(name, q=q, k=k, v=v)
    (batch, q_len), new = q.shape[:2], 0 if k is None else k.shape[1]
    table = _sequences(name, q, k_cache, cache_batch_idx, block_table)
    capacity = table.shape[1] * k_cache.shape[1]
    lengths = _cached_lengths(name, capacity if cache_seqlens is None else cache_seqlens, q, capacity, new)
    queries = q.flatten(0, 1)
    if k is not None and v is not None:
        # Attention would find these faults too, but only once the cache is written.
        if q.dtype != k.dtype or q.shape[3] != k.shape[3] or q.shape[2] % max(k.shape[2], 1):
            raise ValueError(f"{name}: q is {q.dtype} {list(q.shape)}, which does not fit k, {k.dtype} {list(k.shape)}")
        if alibi_slopes is not None and alibi_slopes.shape != q.shape[2:3]:
            raise ValueError(f"{name}: alibi_slopes has shape {list(alibi_slopes.shape)}; expected [{q.shape[2]}]")
        keys = k.flatten(0, 1)
        positions = lengths[:, None] + torch.arange(new, device=q.device)
        if rotary_cos is not None and rotary_sin is not None:
            cos_sin, interleaved = torch.cat([rotary_cos, rotary_sin], dim=1), bool(rotary_interleaved)
            # With nothing to order them, all the queries stand at the first new position.
            is_ordered = bool(causal) or max(window_size) >= 0
            q_positions = lengths[:, None] + torch.arange(q_len, device=q.device) * is_ordered
            queries, _ = warpwave.rope(queries, None, q_positions.flatten(), cos_sin, interleaved=interleaved)
            keys, _ = warpwave.rope(keys, None, positions.flatten(), cos_sin, interleaved=interleaved)
        append(keys, v.flatten(0, 1), k_cache, v_cache, table, positions)
        lengths = lengths + new
    pages = rows_as_pages(k_cache, v_cache, table[:, 0]) if block_table is None else (k_cache, v_cache, table)
    q_indptr = None if q_len == 1 else even_indptr(batch, q_len, q.device)
    result = warpwave.paged_attention(
        queries, *pages, lengths, q_indptr, return_lse=bool(return_softmax_lse), **options
    )
    out, lse = _results(result, (batch, q_len), [x for x in (q, k_cache, v_cache, k, v) if x is not None])
    return (out, lse) if return_softmax_lse else out
