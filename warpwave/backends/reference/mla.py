"""Latent attention: attention with one KV head, whose keys are the two caches side by side."""

from typing import Any

import torch
from torch import Tensor

from warpwave.backends.reference.attention import _attend_requests, _ranges, _take
from warpwave.backends.reference.heads import append_kv

_UNUSED = dict.fromkeys(("window_left", "window_right", "soft_cap", "sinks", "alibi_slopes", "mask"))


def mla_attention(
    q_latent: Tensor,
    q_rope: Tensor,
    latent_cache: Tensor,
    rope_cache: Tensor,
    page_table: Tensor,
    kv_lens: Tensor,
    q_indptr: Tensor | None,
    page_indptr: Tensor | None,
    kv_scale: float | Tensor | None,
    **options: Any,
) -> None:
    pages, page_size = latent_cache.shape[:2]
    entries, width = page_table.flatten().long(), page_table.shape[-1]
    if page_indptr is None:
        page_indptr = torch.arange(len(kv_lens) + 1, device=q_latent.device) * width
    starts, counts = _ranges(page_indptr, len(entries))

    def gather(request: int, keys: Tensor) -> tuple[Tensor, Tensor]:
        page = entries[(starts[request] + keys // page_size).clamp(max=len(entries) - 1)].clamp(0, pages - 1)
        latent, rope = (_take(cache, page, keys % page_size).float()[:, None] for cache in (latent_cache, rope_cache))
        return torch.cat([latent, rope], dim=-1), latent

    q = torch.cat([q_latent, q_rope], dim=-1)
    kv_lens = kv_lens.long().clamp(min=0).minimum(counts * page_size)
    options.update(_UNUSED, k_scale=kv_scale, v_scale=kv_scale)
    _attend_requests(q, q_indptr, kv_lens, width * page_size if pages else 0, gather, **options)


def append_mla(
    latent: Tensor,
    rope: Tensor,
    latent_cache: Tensor,
    rope_cache: Tensor,
    slots: Tensor,
    kv_scale: float | Tensor | None,
) -> None:
    k, v, k_cache, v_cache = (tensor.unsqueeze(-2) for tensor in (latent, rope, latent_cache, rope_cache))
    append_kv(k, v, k_cache, v_cache, slots, kv_scale, kv_scale)
