"""vLLM's attention back end, metadata builder and implementation, on `append_kv` and a plan for each step."""

from dataclasses import dataclass
from typing import Any

import numpy
import torch
from torch import Tensor
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.forward_context import get_forward_context
from vllm.platforms import current_platform
from vllm.utils.torch_utils import np_to_pinned_tensor
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
)
from vllm.v1.attention.backends.utils import fill_mm_prefix_query_ranges

import warpwave
from warpwave.integrations.vllm import NAME, fit, switch

BACKEND = f"{__name__}.WarpwaveBackend"
# On gfx942 that is the fnuz format, for which vLLM has doubled a checkpoint's scales.
_FP8_CACHES = fit.FP8_CACHES | dict.fromkeys(("fp8", "fp8_e4m3"), current_platform.fp8_dtype())
_ENCODERS = (AttentionType.ENCODER, AttentionType.ENCODER_ONLY)
# Their layers ask for these only once a back end is chosen.
_UNSERVED_MODELS = {"step1": "square-root ALiBi", "rnj1": "chunks with look-back"}


@dataclass
class WarpwaveMetadata:
    """vLLM's own tensors, which keep their addresses. Lengths are read on the device, so any graph replays."""

    num_actual_tokens: int
    query_start_loc: Tensor
    seq_lens: Tensor
    block_table: Tensor
    causal: bool
    is_decode: bool
    """Whether token `i` is the one query of request `i`. vLLM replays such a graph only for such a batch."""
    mm_prefix_range_tensor: Tensor | None = None
    """Our `bidirectional_ends`. Gemma 4 clears a field of this name for the layers that stay causal."""


class WarpwaveBuilder(AttentionMetadataBuilder):
    _cudagraph_support = AttentionCGSupport.ALWAYS
    supports_draft_decode_metadata_update = True

    def __init__(self, kv_cache_spec: Any, layer_names: list[str], vllm_config: Any, device: torch.device) -> None:
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        self._ends = torch.zeros(vllm_config.scheduler_config.max_num_batched_tokens, dtype=torch.int32, device=device)

    def _bidirectional_ends(self, batch: Any) -> Tensor:
        """Always in one buffer, so that a graph captured with no image replays with any."""
        # vLLM gives the first and the last position of each token's range, or -1.
        ranges = numpy.full((batch.num_actual_tokens, 2), -1, dtype=numpy.int32)
        ends, starts, lengths = self._ends[: len(ranges)], batch.query_start_loc_cpu, batch.seq_lens_cpu_upper_bound
        if not fill_mm_prefix_query_ranges(ranges, batch.mm_req_doc_ranges, starts, lengths):
            return ends.zero_()
        return ends.copy_(np_to_pinned_tensor(ranges[:, 1] + 1), non_blocking=True)

    def build(self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False) -> WarpwaveMetadata:
        batch = common_attn_metadata
        if not isinstance(batch.causal, bool):
            raise NotImplementedError("warpwave does not honour a choice of causal for each request")
        if batch.rswa_prefix_lens is not None:
            raise NotImplementedError("warpwave does not honour a reference window")
        requests = len(batch.query_start_loc) - 1
        lengths, table = batch.seq_lens[:requests], batch.block_table_tensor[:requests]
        is_decode = batch.max_query_len == 1 and batch.num_actual_tokens == requests
        # A request's last query sees to its last key in any case.
        ends = None if is_decode or batch.mm_req_doc_ranges is None else self._bidirectional_ends(batch)
        tokens, starts = batch.num_actual_tokens, batch.query_start_loc
        return WarpwaveMetadata(tokens, starts, lengths, table, batch.causal, is_decode, ends)

    def update_draft_decode_metadata(self, metadata: WarpwaveMetadata) -> None:
        """Each step of a draft plans again from the same tensors."""


class WarpwaveImpl(AttentionImpl):
    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int | None = None,
        alibi_slopes: list[float] | None = None,
        sliding_window: int | None = None,
        kv_cache_dtype: str = "auto",
        logits_soft_cap: float | None = None,
        attn_type: str = AttentionType.DECODER,
        kv_sharing_target_layer_name: str | None = None,
        sinks: Tensor | None = None,
        **unknown: Any,
    ) -> None:
        if unknown := {name: value for name, value in unknown.items() if value is not None}:
            raise NotImplementedError(f"warpwave does not honour {', '.join(unknown)}")
        if not WarpwaveBackend.supports_attn_type(attn_type):
            raise NotImplementedError(f"warpwave does not serve {attn_type} attention")
        if not WarpwaveBackend.supports_kv_cache_dtype(kv_cache_dtype):
            raise NotImplementedError(f"warpwave does not read a {kv_cache_dtype} cache")
        self.num_heads, self.num_kv_heads, self.head_size = num_heads, num_kv_heads or num_heads, head_size
        self.scale, self.kv_cache_dtype, self.attn_type = float(scale), kv_cache_dtype, attn_type
        self.kv_sharing_target_layer_name = kv_sharing_target_layer_name
        self.sinks = sinks
        # vLLM builds its layers with their device as the default.
        self.alibi_slopes = None if alibi_slopes is None else torch.tensor(alibi_slopes, dtype=torch.float32)
        # Its window counts the query's own key, and its soft cap of 0 is none.
        self._reach = None if sliding_window is None else sliding_window - 1
        self._soft_cap = logits_soft_cap or None
        self._batch_invariant = bool(envs.VLLM_BATCH_INVARIANT)

    def caches(self, layer: Any, kv_cache: Tensor) -> dict[str, Any]:
        """From `[blocks, heads, block_size, key + value]`, in any memory order."""
        scales = {}
        if self.kv_cache_dtype in _FP8_CACHES:
            kv_cache = kv_cache.view(_FP8_CACHES[self.kv_cache_dtype])
            scales = {"k_scale": layer._k_scale, "v_scale": layer._v_scale}
        keys, values = kv_cache.transpose(1, 2).tensor_split([self.head_size], dim=-1)
        return {"k_cache": keys, "v_cache": values, **scales}

    def do_kv_cache_update(
        self, layer: Any, key: Tensor, value: Tensor, kv_cache: Tensor, slot_mapping: Tensor
    ) -> None:
        if self.attn_type in _ENCODERS or not kv_cache.numel():
            return
        # Either may be padded.
        tokens = min(len(key), len(slot_mapping))
        warpwave.append_kv(key[:tokens], value[:tokens], slots=slot_mapping[:tokens], **self.caches(layer, kv_cache))

    def forward(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        attn_metadata: WarpwaveMetadata | None,
        output: Tensor,
        output_scale: Tensor | None = None,
        output_block_scale: Tensor | None = None,
    ) -> Tensor:
        if output_scale is not None or output_block_scale is not None:
            raise NotImplementedError("warpwave does not quantise the output of attention")
        if attn_metadata is None:
            # The run that measures memory.
            return output.zero_()
        self.attend(layer, query, key, value, kv_cache, attn_metadata, output, get_forward_context().additional_kwargs)
        return output

    def attend(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        batch: WarpwaveMetadata,
        output: Tensor,
        plans: dict[Any, Any],
    ) -> None:
        """`plans` lasts for one pass of the model. So the first layer plans, and a graph of the pass holds that."""
        tokens, starts = batch.num_actual_tokens, batch.query_start_loc
        visibility: dict[str, Any] = {
            "causal": batch.causal,
            "window_left": self._reach,
            "window_right": None if batch.causal else self._reach,
            "batch_invariant": self._batch_invariant,
        }
        options: dict[str, Any] = {
            "scale": self.scale,
            "soft_cap": self._soft_cap,
            "sinks": self.sinks,
            "alibi_slopes": self.alibi_slopes,
            "bidirectional_ends": batch.mm_prefix_range_tensor,
            "out": output[:tokens],
        }
        if self.attn_type in _ENCODERS:
            q, k, v = query[:tokens], key[:tokens], value[:tokens]
            warpwave.ragged_attention(q, k, v, starts, starts, **visibility, **options)
            return
        name = (NAME, id(batch), self.num_heads, *kv_cache.shape[1:3], self._reach)
        if name not in plans:
            plans[name] = warpwave.plan_attention(
                batch.block_table,
                batch.seq_lens,
                # With no starts, the kernel for long queries is not launched.
                None if batch.is_decode else starts,
                tokens=tokens,
                q_heads=self.num_heads,
                kv_heads=kv_cache.shape[1],
                page_size=kv_cache.shape[2],
                **visibility,
            )
        plans[name].run(query[:tokens], **self.caches(layer, kv_cache), **options)


class WarpwaveBackend(AttentionBackend):
    supported_kv_cache_dtypes = ["auto", "float16", "bfloat16", *_FP8_CACHES]
    forward_includes_kv_cache_update = False

    @staticmethod
    def get_name() -> str:
        return NAME

    @staticmethod
    def get_impl_cls() -> type[WarpwaveImpl]:
        return WarpwaveImpl

    @staticmethod
    def get_builder_cls() -> type[WarpwaveBuilder]:
        return WarpwaveBuilder

    @classmethod
    def supports_attn_type(cls, attn_type: str) -> bool:
        return attn_type in (AttentionType.DECODER, *_ENCODERS)

    @classmethod
    def supports_sink(cls) -> bool:
        return True

    @classmethod
    def supports_sliding_window(cls) -> bool:
        return True

    @classmethod
    def supports_mm_prefix(cls) -> bool:
        return True

    @classmethod
    def supports_non_causal(cls) -> bool:
        return True

    @classmethod
    def supports_per_head_quant_scales(cls) -> bool:
        return True

    @classmethod
    def supports_batch_invariance(cls) -> bool:
        return True

    @classmethod
    def supports_combination(
        cls,
        head_size: int,
        dtype: torch.dtype,
        kv_cache_dtype: str | None,
        block_size: int | None,
        use_mla: bool,
        has_sink: bool,
        use_sparse: bool,
        use_mm_prefix: bool,
        device_capability: Any,
    ) -> str | None:
        """Asks the registry, so vLLM refuses at its start what would fall to the slow `reference`."""
        q, lengths = fit.tensor(dtype, 1, 1, head_size), fit.tensor(torch.int32, 1)
        cache = fit.tensor(_FP8_CACHES.get(kv_cache_dtype or "", dtype), 1, block_size or 16, 1, head_size)
        sinks = fit.tensor(torch.float32, 1) if has_sink else None
        return fit.cache_refusal(dtype, kv_cache_dtype) or fit.refusal(
            warpwave.paged_attention, q, cache, cache, lengths[None], lengths, sinks=sinks, capability=device_capability
        )


def refusal(wanted: Any, heads: int | None) -> str | None:
    """Takes what vLLM's selector knows of a layer."""
    model = get_current_vllm_config().model_config
    described = model and model.hf_text_config
    if feature := _UNSERVED_MODELS.get(getattr(described, "model_type", "")):
        return f"{feature} not supported"
    if getattr(described, "dual_chunk_attention_config", None):
        return "dual-chunk attention not supported"
    capability = current_platform.get_device_capability()
    reasons = WarpwaveBackend.validate_configuration(device_capability=capability, **wanted._asdict())
    return "; ".join(reasons) or switch.against("attention", "multimodal prefixes" if wanted.use_mm_prefix else "")


def rehearse(runner: Any) -> None:
    config, device = runner.vllm_config, runner.device
    indices = torch.zeros(3, dtype=torch.int32, device=device)
    table = torch.zeros(2, 2, dtype=torch.int32, device=device)
    for layer in config.compilation_config.static_forward_context.values():
        if not isinstance(impl := getattr(layer, "impl", None), WarpwaveImpl):
            continue
        sizes = [(impl.num_heads, impl.head_size), (impl.num_kv_heads, impl.head_size)]
        sizes += [(impl.num_kv_heads, layer.head_size_v), (impl.num_heads, layer.head_size_v)]
        q, k, v, out = (torch.empty(2, *size, dtype=layer.dtype, device=device) for size in sizes)
        impl.do_kv_cache_update(layer, k, v, layer.kv_cache, indices.long())
        if impl.attn_type in _ENCODERS or layer.kv_cache.numel():
            with_images = [(False, indices[:2])] if layer.use_mm_prefix else []
            for is_decode, ends in [(True, None), (False, None), *with_images]:
                # Whether it is causal is no part of a kernel.
                batch = WarpwaveMetadata(2, indices, indices[:2], table, True, is_decode, ends)
                impl.attend(layer, q, k, v, layer.kv_cache, batch, out, {})
