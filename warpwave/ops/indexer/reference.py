"""The indexer and its top-k. Nothing is read back to the host, so every row spans all the keys that it could have."""

import torch
from torch import Tensor

from warpwave.ops.attention.reference import take
from warpwave.ops.indexer.op import MIN_SCALE
from warpwave.ops.mla.reference import store_rows, store_scaled_rows

_ELEMENTS_AT_ONCE = 2**25


def _rows(scores: Tensor, kv_lens: Tensor | None, q_indptr: Tensor | None, room: int) -> tuple[Tensor, Tensor]:
    """Each row's request, and how many keys it sees."""
    rows = torch.arange(len(scores), device=scores.device)
    if kv_lens is None or not len(kv_lens):
        return rows, torch.full_like(rows, room if kv_lens is None else 0)
    if q_indptr is None:
        return rows, kv_lens.long().clamp(0, room)
    cuts = q_indptr.long().clamp(0, len(rows))
    requests = (torch.searchsorted(cuts, rows, right=True) - 1).clamp(0, len(kv_lens) - 1)
    later = cuts[requests + 1] - 1 - rows
    is_owned = (rows >= cuts[requests]) & (later >= 0)
    return requests, (kv_lens.long().clamp(0, room)[requests] - later).clamp(min=0) * is_owned


def append_indexer(k: Tensor, k_cache: Tensor, slots: Tensor, k_scales: Tensor | None) -> None:
    if k_scales is None:
        store_rows(k, k_cache, slots)
    else:
        store_scaled_rows(k, k_cache, k_scales[..., None], slots, MIN_SCALE)


def indexer_scores(
    q: Tensor,
    weights: Tensor,
    k_cache: Tensor,
    page_table: Tensor,
    kv_lens: Tensor,
    q_indptr: Tensor | None,
    k_scales: Tensor | None,
    allow_fp8: bool,
    scores: Tensor,
) -> None:
    pages, page_size, head_dim = k_cache.shape
    room = page_table.shape[1] * page_size
    keys = torch.arange(min(scores.shape[1], room), device=q.device)
    if not (pages and len(keys) and len(kv_lens)):
        return
    requests, lengths = _rows(scores, kv_lens, q_indptr, room)
    step = max(_ELEMENTS_AT_ONCE // (len(keys) * max(head_dim, q.shape[1])), 1)
    for rows in (slice(start, start + step) for start in range(0, len(q), step)):
        places = page_table[requests[rows, None], keys // page_size].long().clamp(0, pages - 1), keys % page_size
        products = q[rows].float().contiguous() @ take(k_cache, *places).float().contiguous().mT
        found = (weights[rows, None].float().contiguous() @ products.relu())[:, 0]
        found = found if k_scales is None else found * k_scales[places]
        scores[rows, : len(keys)] = torch.where(keys < lengths[rows, None], found, scores[rows, : len(keys)])


def top_k_indices(
    scores: Tensor,
    top_k: int,
    kv_lens: Tensor | None,
    q_indptr: Tensor | None,
    page_table: Tensor | None,
    page_size: int,
    out: Tensor,
) -> None:
    room = 2**31 if page_table is None else page_table.shape[1] * page_size
    out.fill_(-1)
    if not room or (kv_lens is not None and not len(kv_lens)):
        return
    requests, lengths = _rows(scores, kv_lens, q_indptr, room)
    columns = torch.arange(scores.shape[1], device=scores.device)
    step = max(_ELEMENTS_AT_ONCE // (len(columns) + 1), 1)
    for rows in (slice(start, start + step) for start in range(0, len(scores), step)):
        # Columns that don't count come after those that do, so they lose every tie. Adding 0 turns -0 into 0.
        ranked = (scores[rows].float() + 0.0).masked_fill(
            scores[rows].isnan() | (columns >= lengths[rows, None]), -torch.inf
        )
        best = ranked.argsort(dim=1, descending=True, stable=True)[:, :top_k].sort().values
        is_live = best < lengths[rows, None]
        if page_table is not None:
            pages = page_table[requests[rows, None], (best * is_live) // page_size].long().clamp(-1, 2**31)
            best = pages * page_size + best % page_size
        out[rows, : best.shape[1]] = torch.where(is_live & (best >= 0) & (best < 2**31), best, -1)
