"""FlashAttention's caches, which are paged or hold one row for each sequence."""

import math

import torch
from torch import Tensor

import warpwave
from warpwave.compat._indices import slots_of

_LARGEST_PAGE = 256


def rows_as_pages(k_cache: Tensor, v_cache: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Paged views of caches `[sequences, length, heads, size]`, and the page table of the sequences `rows`.

    A sequence could be one page. But kernels are compiled for a page size, so a cache that grows would compile
    at every step.
    """
    sequences, length = k_cache.shape[:2]
    if sequences * length == 0:
        k, v = (cache.new_empty(0, 1, *cache.shape[2:]) for cache in (k_cache, v_cache))
        return k, v, rows.new_empty(len(rows), 0)
    # How many tokens apart the sequences lie. It exceeds their length in a slice of a longer cache.
    pitch = k_cache.stride(0) // max(k_cache.stride(1), 1)
    if pitch < length or any(cache.stride(0) != pitch * cache.stride(1) for cache in (k_cache, v_cache)):
        k_cache, v_cache, pitch = k_cache.contiguous(), v_cache.contiguous(), length
    size = math.gcd(length, pitch, _LARGEST_PAGE)
    pages = ((sequences - 1) * pitch + length) // size

    def paged(cache: Tensor) -> Tensor:
        step = cache.stride(1) if length > 1 else cache.stride(0) // pitch
        return cache.as_strided((pages, size, *cache.shape[2:]), (size * step, step, *cache.stride()[2:]))

    table = rows[:, None] * (pitch // size) + torch.arange(length // size, dtype=rows.dtype, device=rows.device)
    return paged(k_cache), paged(v_cache), table


def append(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, table: Tensor, positions: Tensor) -> None:
    """Writes `k` and `v`, `[batch * tokens, heads, size]`, at `positions` `[batch, tokens]` of the pages in `table`."""
    first = torch.arange(len(table), device=table.device)[:, None] * table.shape[1]
    slots = slots_of(table.flatten(), first, first + table.shape[1], positions, k_cache.shape[1])
    warpwave.append_kv(k, v, k_cache, v_cache, slots.flatten())
