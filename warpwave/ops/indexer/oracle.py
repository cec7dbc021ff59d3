"""What the indexer and its top-k should give, a row at a time."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from warpwave.ops.attention.oracle import product
from warpwave.ops.mla.oracle import append_rows, append_scaled_rows
from warpwave.testing.accuracy import bits


def _queries(kv_lens: Tensor, q_indptr: Tensor | None) -> Iterator[tuple[int, int, int]]:
    """The row of each, its request, and how many keys it sees."""
    cuts = range(len(kv_lens) + 1) if q_indptr is None else q_indptr.tolist()
    for request, ((begin, end), length) in enumerate(zip(pairwise(cuts), kv_lens.tolist(), strict=True)):
        yield from ((row, request, max(length - (end - 1 - row), 0)) for row in range(begin, end))


def append_indexer(
    dtype: torch.dtype, k: Tensor, k_cache: Tensor, slots: Tensor, k_scales: Tensor | None = None
) -> tuple[Tensor, ...]:
    if k_scales is None:
        return (append_rows(dtype, k, k_cache, slots),)
    stored, scales = append_scaled_rows(dtype, k, k_cache, k_scales[..., None], slots, 2.0**-22)
    return stored, scales[..., 0]


def indexer_scores(
    dtype: torch.dtype,
    q: Tensor,
    weights: Tensor,
    k_cache: Tensor,
    page_table: Tensor,
    kv_lens: Tensor,
    scores: Tensor,
    q_indptr: Tensor | None = None,
    k_scales: Tensor | None = None,
    allow_fp8: bool = False,
) -> Tensor:
    """`scores` as they should be afterwards. Plain torch multiplies FP8 into bfloat16."""
    dtype = torch.bfloat16 if dtype.itemsize == 1 else dtype
    wide = torch.promote_types(dtype, torch.float32)
    result = scores.to(wide, copy=True)
    for row, request, length in _queries(kv_lens, q_indptr):
        pages = page_table[request, : -(-length // k_cache.shape[1])].long()
        keys = bits(k_cache)[pages].view(k_cache.dtype).flatten(0, 1)[:length].to(dtype)
        terms = product(keys, q[row].to(dtype).T).to(wide).clamp(min=0) * weights[row].to(wide)
        result[row, :length] = terms.sum(1) * (1 if k_scales is None else k_scales[pages].flatten()[:length])
    return result


def top_k_indices(
    scores: Tensor,
    top_k: int,
    kv_lens: Tensor | None = None,
    q_indptr: Tensor | None = None,
    page_table: Tensor | None = None,
    page_size: int = 1,
) -> Tensor:
    result = torch.full((len(scores), top_k), -1)
    kv_lens = torch.full((len(scores),), scores.shape[1]) if kv_lens is None else kv_lens
    for row, request, length in _queries(kv_lens, q_indptr):
        costs = [math.inf if math.isnan(score) else -score for score in scores[row, :length].tolist()]
        best = sorted(sorted(range(length), key=costs.__getitem__)[:top_k])
        if page_table is not None:
            pages = page_table[request].tolist()
            best = [max(pages[key // page_size] * page_size + key % page_size, -1) for key in best]
        result[row, : len(best)] = torch.tensor(best)
    return result
