"""Index arithmetic on the device. Nothing here synchronises, or reads outside a tensor whatever the others hold."""

import torch
from torch import Tensor


def even_indptr(requests: int, length: int, device: torch.device) -> Tensor:
    """Where each request starts, if all have `length` rows."""
    if length == 0:
        return torch.zeros(requests + 1, dtype=torch.int32, device=device)
    return torch.arange(0, requests * length + 1, length, dtype=torch.int32, device=device)


def pick(values: Tensor, places: Tensor) -> Tensor:
    """`values[places]`, with -1 where a place is outside `values`."""
    if len(values) == 0:
        return torch.full_like(places, -1)
    inside = places.clamp(0, len(values) - 1)
    return torch.where(inside == places, values[inside], -1)


def locate_rows(indptr: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Each row's request, or -1 if it has none, and its index within that request."""
    row = torch.arange(rows, dtype=indptr.dtype, device=indptr.device)
    request = torch.searchsorted(indptr.contiguous(), row, right=True) - 1
    return request.masked_fill(request == len(indptr) - 1, -1), row - pick(indptr, request)


def slots_of(table: Tensor, first: Tensor, end: Tensor, positions: Tensor, page_size: int) -> Tensor:
    """The cache slot of each position, whose request has the pages `table[first:end]`; -1 if it is outside them."""
    entry = first + positions // page_size
    page = pick(table, entry).long()
    is_inside = (positions >= 0) & (entry < end) & (page >= 0)
    return torch.where(is_inside, page * page_size + positions % page_size, -1)
