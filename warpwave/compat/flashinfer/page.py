"""`flashinfer.page`."""

import torch
from torch import Tensor

import warpwave
from warpwave.compat._indices import locate_rows, pick, slots_of
from warpwave.compat.flashinfer._layout import FP8, PagedCache, paged_views


def get_seq_lens(kv_indptr: Tensor, kv_last_page_len: Tensor, page_size: int) -> Tensor:
    """Each request's length in tokens."""
    return (kv_indptr.diff() - 1).clamp(min=0) * page_size + kv_last_page_len


def get_batch_indices_positions(
    append_indptr: Tensor, seq_lens: Tensor, nnz: int,
    batch_indices: Tensor | None = None, positions: Tensor | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The request and the position of each of `nnz` new tokens, which `seq_lens` counts. Padding gets -1 and 0."""
    for name, given in (("batch_indices", batch_indices), ("positions", positions)):
        if given is not None and given.shape != (nnz,):
            raise ValueError(f"get_batch_indices_positions: {name} has shape {list(given.shape)}; expected [{nnz}]")
    request, index = locate_rows(append_indptr, nnz)
    position = (pick(seq_lens - append_indptr.diff(), request) + index).masked_fill(request < 0, 0)
    return (
        request.int() if batch_indices is None else batch_indices.copy_(request),
        position.int() if positions is None else positions.copy_(position),
    )


def _slots(batch_indices: Tensor, positions: Tensor, kv_indices: Tensor, kv_indptr: Tensor, page_size: int) -> Tensor:
    if batch_indices.shape != positions.shape:
        raise ValueError(f"positions has shape {list(positions.shape)}; expected that of batch_indices")
    first, end = pick(kv_indptr[:-1], batch_indices), pick(kv_indptr[1:], batch_indices)
    return slots_of(kv_indices, first, end, positions, page_size)


def _widened(x: Tensor) -> Tensor:
    """FlashInfer's callers quantise first. float16 holds every FP8 number, so the append stores it unchanged."""
    return x.to(torch.float16) if x.dtype in FP8 else x


def append_paged_kv_cache(
    append_key: Tensor, append_value: Tensor, batch_indices: Tensor, positions: Tensor, paged_kv_cache: PagedCache,
    kv_indices: Tensor, kv_indptr: Tensor, kv_last_page_len: Tensor, kv_layout: str = "NHD",
) -> None:  # fmt: skip
    """`warpwave.append_kv`, for tokens given by request and position. Request -1 is skipped."""
    k_cache, v_cache = paged_views(paged_kv_cache, kv_layout)
    slots = _slots(batch_indices, positions, kv_indices, kv_indptr, k_cache.shape[1])
    warpwave.append_kv(_widened(append_key), _widened(append_value), k_cache, v_cache, slots)


def append_paged_mla_kv_cache(
    append_ckv: Tensor, append_kpe: Tensor, batch_indices: Tensor, positions: Tensor,
    ckv_cache: Tensor, kpe_cache: Tensor, kv_indices: Tensor, kv_indptr: Tensor, kv_last_page_len: Tensor,
) -> None:  # fmt: skip
    """`warpwave.append_mla`, for tokens given by request and position. Request -1 is skipped."""
    slots = _slots(batch_indices, positions, kv_indices, kv_indptr, ckv_cache.shape[1])
    warpwave.append_mla(_widened(append_ckv), _widened(append_kpe), ckv_cache, kpe_cache, slots)
