"""The sparse layers of DeepSeek V3.2 and GLM-5: their indexer, its top-k, and attention over the keys that it chose.

vLLM's model writes both caches in a fused kernel of its own, and keeps the chosen keys as positions, which later layers
and drafts may use again.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from vllm.config import get_current_vllm_config
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.attention.sparse_mla_attention import SharedTopkIndicesBuffer
from vllm.model_executor.models.deepseek_v2 import DeepseekV32IndexerCache
from vllm.models.deepseek_v32 import attention as their_layers
from vllm.platforms import current_platform
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionMetadataBuilder,
    MLAAttentionImpl,
    MultipleOf,
)
from vllm.v1.attention.backends.mla.sparse_utils import triton_convert_req_index_to_global_index
from vllm.v1.attention.ops.metadata import compute_token_to_req_indices

import warpwave
from warpwave.core.sizes import round_up
from warpwave.integrations.vllm import NAME, fit, mla, patches, report, switch

BACKEND = f"{__name__}.WarpwaveSparseBackend"
# Other models with sparse layers ask more of a back end than vLLM's interface says.
_MODEL_TYPES = ("deepseek_v32", "glm_moe_dsa")
# A longer step is scored some rows at a time.
_MOST_SCORES = 2**27
_FP8 = torch.float8_e4m3fn


@dataclass
class WarpwaveSparseMetadata:
    num_actual_tokens: int
    query_start_loc: Tensor
    seq_lens: Tensor
    block_table: Tensor
    owners: Tensor
    """The request of each token."""
    longest: int | None
    """A bound on `seq_lens`, unless a draft's later steps may raise them."""
    # To vLLM's layer every token is a decode, since no prompt's keys are expanded.
    prefill = shardq = None
    num_prefills = 0

    @property
    def num_decodes(self) -> int:
        return len(self.seq_lens)

    @property
    def num_decode_tokens(self) -> int:
        return self.num_actual_tokens


class WarpwaveSparseBuilder(AttentionMetadataBuilder):
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH
    supports_draft_decode_metadata_update = True

    def __init__(self, kv_cache_spec: Any, layer_names: list[str], vllm_config: Any, device: torch.device) -> None:
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        self._owners = torch.zeros(
            vllm_config.scheduler_config.max_num_batched_tokens, dtype=torch.int32, device=device
        )

    def build(self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False) -> Any:
        batch = common_attn_metadata
        requests, owners = len(batch.query_start_loc) - 1, batch.token_to_req_indices(self._owners)
        lengths, table = batch.seq_lens[:requests], batch.block_table_tensor[:requests]
        longest = batch.max_seq_len if batch.max_query_len > 1 else None
        return WarpwaveSparseMetadata(batch.num_actual_tokens, batch.query_start_loc, lengths, table, owners, longest)

    def update_draft_decode_metadata(self, metadata: WarpwaveSparseMetadata) -> None:
        if tokens := metadata.num_actual_tokens:
            compute_token_to_req_indices(metadata.query_start_loc, metadata.owners, tokens, tokens)


class WarpwaveSparseImpl(mla.LatentCache, MLAAttentionImpl, SharedTopkIndicesBuffer):
    is_sparse = True
    supports_dense_mha_prefill = supports_pcp = False

    def __init__(self, *, num_heads: int, scale: float, kv_cache_dtype: str, kv_lora_rank: int, **more: Any) -> None:
        self.num_heads, self.scale, self.kv_cache_dtype = num_heads, float(scale), kv_cache_dtype
        self.kv_lora_rank, self.qk_rope_head_dim = kv_lora_rank, more["qk_rope_head_dim"]
        self.init_topk_indices_buffer(more["indexer"], more["topk_indices_buffer"])

    def record_logical_topk_ready(self) -> None:
        """No other stream waits for the positions."""

    def forward_mqa(self, q: Any, kv_c_and_k_pe_cache: Tensor, attn_metadata: Any, layer: Any) -> tuple[Any, None]:
        q_latent, q_rope = q if isinstance(q, tuple) else q.tensor_split([self.kv_lora_rank], dim=-1)
        positions = self.topk_indices_buffer[: len(q_latent)]
        slots = triton_convert_req_index_to_global_index(
            attn_metadata.owners[: len(q_latent)],
            attn_metadata.block_table,
            positions,
            BLOCK_SIZE=kv_c_and_k_pe_cache.shape[1],
            NUM_TOPK_TOKENS=positions.shape[1],
            BLOCK_N=math.gcd(positions.shape[1], 128),
        )
        caches = self.caches(kv_c_and_k_pe_cache, layer._k_scale)
        return warpwave.sparse_mla_attention(q_latent, q_rope, slots=slots, scale=self.scale, **caches), None


class _Backend(AttentionBackend):
    @staticmethod
    def get_builder_cls() -> type[WarpwaveSparseBuilder]:
        return WarpwaveSparseBuilder

    @staticmethod
    def get_supported_kernel_block_sizes(kv_cache_spec: Any = None) -> list[Any]:
        return [MultipleOf(16)]

    @classmethod
    def get_preferred_block_size(cls, default_block_size: int) -> int:
        """vLLM's indexer, where that stays, takes no other."""
        return 64


class WarpwaveSparseBackend(_Backend):
    supported_kv_cache_dtypes = ["auto", "float16", "bfloat16", "fp8", "fp8_e4m3", mla.PACKED_FP8]

    @staticmethod
    def get_name() -> str:
        return NAME

    @staticmethod
    def get_impl_cls() -> type[WarpwaveSparseImpl]:
        return WarpwaveSparseImpl

    @classmethod
    def is_mla(cls) -> bool:
        return True

    @classmethod
    def is_sparse(cls) -> bool:
        return True


class WarpwaveIndexerBackend(_Backend):
    @staticmethod
    def get_name() -> str:
        return f"{NAME}_INDEXER"


class WarpwaveIndexerCache(DeepseekV32IndexerCache):
    def get_attn_backend(self) -> type[WarpwaveIndexerBackend]:
        return WarpwaveIndexerBackend

    def choose(self, q: Tensor, weights: Tensor, batch: WarpwaveSparseMetadata, positions: Tensor) -> None:
        """Fills a row of `positions` for each token."""
        (_, page_size, _), head_dim, tokens = self.kv_cache.shape, q.shape[2], batch.num_actual_tokens
        # A page has all its keys, and then their scales.
        keys, scales = self.kv_cache.flatten(1).tensor_split([page_size * head_dim], dim=1)
        cache = keys.view(_FP8).unflatten(1, (page_size, head_dim))
        width = batch.block_table.shape[1] * page_size
        # A graph is replayed with other lengths. Spare columns cost no time.
        if batch.longest and not (q.is_cuda and torch.cuda.is_current_stream_capturing()):
            width = min(round_up(batch.longest, page_size), width)
        step = max(_MOST_SCORES // width, 1)
        room = weights.new_empty(min(step, tokens), width, dtype=torch.float32)
        for begin in range(0, tokens, step):
            end, starts, lengths = min(begin + step, tokens), batch.query_start_loc, batch.seq_lens
            if tokens > step:
                # A request's keys end where its queries among these rows do.
                lengths = (lengths - (starts[1:] - end).clamp(min=0)).clamp(min=0)
                starts = starts.clamp(begin, end) - begin
            rows, scores = slice(begin, end), room[: end - begin]
            warpwave.indexer_scores(
                q[rows], weights[rows], cache, batch.block_table, lengths, starts,
                scores=scores, k_scales=scales.view(torch.float32), allow_fp8=True,
            )  # fmt: skip
            warpwave.top_k_indices(scores, positions.shape[1], lengths, starts, out=positions[rows])


def _index(theirs: Any, *args: Any, **kwargs: Any) -> Any:
    """In place of vLLM's `sparse_attn_indexer`."""
    _, name, _, q, _, _, weights, _, _, top_k, _, max_length, _, buffer = args
    context = get_forward_context()
    if not isinstance(cache := context.no_compile_layers[name], WarpwaveIndexerCache):
        return theirs(*args, **kwargs)
    if isinstance(context.attn_metadata, dict):
        cache.choose(q, weights, context.attn_metadata[name], buffer[:, :top_k])
    else:
        # vLLM measures the memory that a step takes in such a run.
        weights.new_empty(min(len(q) * max_length, _MOST_SCORES), dtype=torch.float32)
    return buffer


def refusal(wanted: Any, heads: int | None) -> str | None:
    """Takes what vLLM's selector knows of a layer."""
    config, capability = get_current_vllm_config(), current_platform.get_device_capability()
    if reason := switch.against_in(config, "sparse"):
        return reason
    if reasons := WarpwaveSparseBackend.validate_configuration(device_capability=capability, **wanted._asdict()):
        return "; ".join(reasons)
    if (kind := config.model_config.hf_text_config.model_type) not in _MODEL_TYPES:
        return f"takes the layers of {' and '.join(_MODEL_TYPES)}, not of {kind}"
    if wanted.kv_cache_dtype == mla.PACKED_FP8 and wanted.dtype != torch.bfloat16:
        return f"the rotary keys of {mla.PACKED_FP8} are bfloat16, and the model is not"
    return mla.kernel_refusal(warpwave.sparse_mla_attention, wanted, heads, fit.tensor(torch.int32, 1, 1))


def _layers(runner: Any) -> list[Any]:
    layers = runner.vllm_config.compilation_config.static_forward_context.values()
    return [layer for layer in layers if isinstance(getattr(layer, "impl", None), WarpwaveSparseImpl)]


def adopt(runner: Any) -> None:
    for indexer in (layer.indexer for layer in _layers(runner) if layer.indexer is not None):
        heads, head_dim, table = indexer.n_head, indexer.head_dim, fit.tensor(torch.int32, 1, 1)
        operands = fit.tensor(_FP8, 1, heads, head_dim), fit.tensor(torch.float32, 1, heads)
        scores, scales = fit.tensor(torch.float32, 1, 64), fit.tensor(torch.float32, 1, 64)
        cache = fit.tensor(_FP8, 1, 64, head_dim)
        why = fit.refusal(warpwave.indexer_scores, *operands, cache, table, table[0], scores=scores, k_scales=scales)
        if type(indexer) is not their_layers.DeepseekV32Indexer:
            why = f"does not know {type(indexer).__name__}"
        if report.serves("sparse", f"indexer, {heads} heads of {head_dim}", why):
            patches.extend(indexer.k_cache, WarpwaveIndexerCache)
            patches.intercept(their_layers, "sparse_attn_indexer", _index)


def rehearse(runner: Any) -> None:
    indices = torch.zeros(3, dtype=torch.int32, device=runner.device)
    batch = WarpwaveSparseMetadata(2, indices, indices[:2], indices.new_zeros(2, 2), indices[:2], None)
    for layer in (layer for layer in _layers(runner) if layer.kv_cache.numel()):
        impl, indexer = layer.impl, layer.indexer
        sizes = (impl.kv_lora_rank, impl.qk_rope_head_dim)
        q = tuple(indices.new_empty(2, impl.num_heads, size, dtype=layer.act_dtype) for size in sizes)
        impl.forward_mqa(q, layer.kv_cache, batch, layer)
        if indexer is not None and isinstance(indexer.k_cache, WarpwaveIndexerCache):
            queries = indices.new_empty(2, indexer.n_head, indexer.head_dim, dtype=_FP8)
            weights = indices.new_empty(2, indexer.n_head, dtype=torch.float32)
            indexer.k_cache.choose(queries, weights, batch, impl.topk_indices_buffer[:, : indexer.topk_tokens])
