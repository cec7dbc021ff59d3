"""Latent attention: short queries on `mla_attention`, and prefill, whose keys vLLM expands, on `ragged_attention`."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.attention.mla_attention import (
    MLACommonBackend,
    MLACommonDecodeMetadata,
    MLACommonImpl,
    MLACommonMetadataBuilder,
    QueryLenSupport,
)
from vllm.platforms import current_platform
from vllm.v1.attention.backend import AttentionCGSupport, MultipleOf
from vllm.v1.attention.backends.mla.prefill.base import MLAPrefillBackend

import warpwave
from warpwave.integrations.vllm import NAME, fit, report, switch
from warpwave.ops.mla.packed import packed_views

BACKEND = f"{__name__}.WarpwaveMLABackend"
PACKED_FP8, _PACKED_BYTES = "fp8_ds_mla", 656
# The latent and the rotary columns of a head, of which vLLM's selector knows only the sum.
_WIDTHS = {320: (256, 64), 512: (512, 0), 576: (512, 64)}
_PREFILL = "prefill"


@dataclass
class _Decode(MLACommonDecodeMetadata):
    query_start_loc: Tensor


class WarpwaveMLABuilder(MLACommonMetadataBuilder):
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH
    query_len_support = QueryLenSupport.VARLEN
    supports_non_causal_multi_token_decode = True
    supports_draft_decode_metadata_update = True
    # As for FlashMLA: up to so many queries cost less than expanding their request's whole cache.
    reorder_batch_threshold = 128

    def _build_decode(
        self, block_table_tensor: Tensor, seq_lens_device: Tensor, query_start_loc_device: Tensor, **unused: Any
    ) -> _Decode:
        return _Decode(block_table_tensor, seq_lens_device, None, query_start_loc_device)

    def update_draft_decode_metadata(self, metadata: Any) -> None:
        """The lengths are read on the device."""


def _cache_views(kv_cache: Tensor, kv_cache_dtype: str, latent_dim: int) -> dict[str, Tensor]:
    if kv_cache_dtype == PACKED_FP8:
        return packed_views(kv_cache, torch.bfloat16, latent_dim)
    if fp8 := fit.FP8_CACHES.get(kv_cache_dtype):
        kv_cache = kv_cache.view(fp8)
    return dict(zip(("latent_cache", "rope_cache"), kv_cache.tensor_split([latent_dim], dim=-1), strict=True))


class LatentCache:
    """What the dense and the sparse back end share."""

    kv_cache_dtype: str
    kv_lora_rank: int

    def caches(self, kv_cache: Tensor, scale: Tensor) -> dict[str, Any]:
        views = _cache_views(kv_cache, self.kv_cache_dtype, self.kv_lora_rank)
        return {**views, "kv_scale": scale if self.kv_cache_dtype in fit.FP8_CACHES else None}

    def do_kv_cache_update(
        self,
        kv_c_normed: Tensor,
        k_pe: Tensor,
        kv_cache: Tensor,
        slot_mapping: Tensor,
        kv_cache_dtype: str,
        k_scale: Tensor,
        skip_scale: bool = False,
    ) -> None:
        if not kv_cache.numel():
            return
        # Either may be padded.
        slots = slot_mapping.flatten()[: len(kv_c_normed)]
        caches = self.caches(kv_cache, k_scale) | ({"kv_scale": None} if skip_scale else {})
        warpwave.append_mla(kv_c_normed[: len(slots)], k_pe[: len(slots)].squeeze(1), slots=slots, **caches)


class WarpwaveMLAImpl(LatentCache, MLACommonImpl):
    supports_pcp = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.supports_quant_query_input = False

    def forward_mqa(self, q: Any, kv_c_and_k_pe_cache: Tensor, attn_metadata: Any, layer: Any) -> tuple[Any, None]:
        q_latent, q_rope = q if isinstance(q, tuple) else q.tensor_split([self.kv_lora_rank], dim=-1)
        batch = attn_metadata.decode
        out = warpwave.mla_attention(
            q_latent,
            q_rope,
            page_table=batch.block_table,
            kv_lens=batch.seq_lens,
            q_indptr=batch.query_start_loc,
            scale=self.scale,
            causal=attn_metadata.causal,
            **self.caches(kv_c_and_k_pe_cache, layer._k_scale),
        )
        return out, None


class WarpwaveMLABackend(MLACommonBackend):
    # Prefill reads the cache with vLLM's own kernel, which has no e5m2.
    supported_kv_cache_dtypes = ["auto", "float16", "bfloat16", "fp8", "fp8_e4m3"]

    @staticmethod
    def get_name() -> str:
        return NAME

    @staticmethod
    def get_impl_cls() -> type[WarpwaveMLAImpl]:
        return WarpwaveMLAImpl

    @staticmethod
    def get_builder_cls() -> type[WarpwaveMLABuilder]:
        return WarpwaveMLABuilder

    @staticmethod
    def get_supported_kernel_block_sizes(kv_cache_spec: Any = None) -> list[Any]:
        return [MultipleOf(16)]

    @classmethod
    def get_preferred_block_size(cls, default_block_size: int) -> int:
        """A tile of keys is then one copy."""
        return 64

    @classmethod
    def supports_non_causal(cls) -> bool:
        return True


class WarpwavePrefill(MLAPrefillBackend):
    @staticmethod
    def get_name() -> str:
        return NAME

    def supports_out(self) -> bool:
        return True

    def attend(self, *operands: Tensor, causal: bool, has_lse: bool, out: Tensor | None = None) -> Any:
        if not has_lse:
            return warpwave.ragged_attention(*operands, causal=causal, scale=self.scale, out=out)
        tokens, heads, _ = operands[0].shape
        lse = operands[0].new_empty((heads, tokens), dtype=torch.float32)
        out, _ = warpwave.ragged_attention(
            *operands, causal=causal, scale=self.scale, return_lse=True, out=(out, lse.T)
        )
        return out, lse

    def run_prefill_new_tokens(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        return_softmax_lse: bool,
        out: Tensor | None = None,
        output_scale: Tensor | None = None,
    ) -> Any:
        if output_scale is not None:
            raise NotImplementedError("warpwave does not quantise the output of attention")
        starts = self._prefill_metadata.query_start_loc
        return self.attend(q, k, v, starts, starts, causal=True, has_lse=return_softmax_lse, out=out)

    def run_prefill_context_chunk(self, chunk: Any, q: Tensor, k: Tensor, v: Tensor, out: Tensor | None = None) -> Any:
        return self.attend(q, k, v, chunk.query_start_loc, chunk.cu_seq_lens, causal=False, has_lse=True, out=out)


def kernel_refusal(op: Any, wanted: Any, heads: int | None, *batch: Tensor) -> str | None:
    """Why an op of latent attention can't take the layer that vLLM's selector describes."""
    dtype, stored, sizes = wanted.dtype, wanted.kv_cache_dtype, _WIDTHS.get(wanted.head_size)
    if sizes is None:
        return f"takes heads of {', '.join(map(str, _WIDTHS))}, not {wanted.head_size}"
    if stored == PACKED_FP8:
        cache = fit.tensor(torch.uint8, 1, 16, _PACKED_BYTES)
    else:
        cache = fit.tensor(fit.FP8_CACHES.get(stored, dtype), 1, 16, sum(sizes))
    latent_cache, rope_cache, *scales = _cache_views(cache, stored, sizes[0]).values()
    operands = (*(fit.tensor(dtype, 1, heads or 1, size) for size in sizes), latent_cache, rope_cache)
    return (
        fit.cache_refusal(dtype, stored)
        or (fit.fnuz_refusal() if cache.itemsize == 1 else None)
        or fit.refusal(op, *operands, *batch, scale=1.0, latent_scales=next(iter(scales), None))
    )


def refusal(wanted: Any, heads: int | None) -> str | None:
    """Takes what vLLM's selector knows of a layer."""
    capability, lengths = current_platform.get_device_capability(), fit.tensor(torch.int32, 1)
    if reasons := WarpwaveMLABackend.validate_configuration(device_capability=capability, **wanted._asdict()):
        return "; ".join(reasons)
    is_behind = wanted.kv_cache_dtype in fit.FP8_CACHES and fit.arch() == "sm_90" and (heads or 1) > 32
    return (
        kernel_refusal(warpwave.mla_attention, wanted, heads, lengths[None], lengths)
        or switch.against("mla", "Hopper, FP8 cache, over 32 heads" if is_behind else "")
        or switch.against("mla", "" if wanted.head_size == 576 else "not 512 + 64")
    )


def prefill_backend(wanted: Any) -> type[WarpwavePrefill] | None:
    sizes, starts = wanted.mla_dimensions, fit.tensor(torch.int32, 2)
    q = fit.tensor(wanted.dtype, 1, 1, sizes.qk_nope_head_dim + sizes.qk_rope_head_dim)
    why = fit.refusal(warpwave.ragged_attention, q, q, fit.tensor(wanted.dtype, 1, 1, sizes.v_head_dim), starts, starts)
    # vLLM's sparse and context-parallel layers ask more of a prefill than its interface says.
    decodes = [row for row in report.rows if row[0] in ("mla", "sparse") and row[1] not in (_PREFILL, "all")]
    if any(map(report.rows.get, decodes)):
        why = "it goes with vLLM's decode"
    return WarpwavePrefill if report.serves("mla", _PREFILL, why) else None


def rehearse(runner: Any) -> None:
    indices = torch.zeros(3, dtype=torch.int32, device=runner.device)
    batch = SimpleNamespace(causal=True, decode=_Decode(indices.new_zeros(2, 2), indices[:2], None, indices))
    for layer in runner.vllm_config.compilation_config.static_forward_context.values():
        if not isinstance(impl := getattr(layer, "impl", None), WarpwaveMLAImpl) or not layer.kv_cache.numel():
            continue
        sizes = (impl.kv_lora_rank, impl.qk_rope_head_dim, impl.qk_head_dim, impl.v_head_dim)
        latent, rope, q, v = (indices.new_empty(2, impl.num_heads, size, dtype=layer.act_dtype) for size in sizes)
        impl.do_kv_cache_update(latent[:, 0], rope[:, :1], layer.kv_cache, indices.long(), "", layer._k_scale)
        impl.forward_mqa((latent, rope), layer.kv_cache, batch, layer)
        if isinstance(layer.prefill_backend, WarpwavePrefill):
            for has_lse in (False, True):
                layer.prefill_backend.attend(q, q, v, indices, indices, causal=True, has_lse=has_lse)
