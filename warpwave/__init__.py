"""GPU kernels for LLM inference, with one meaning on NVIDIA and AMD.

The public API is the names below. The submodules are internal, and may change in any release.
"""

from warpwave.backends.base import Backend
from warpwave.errors import CompileError, FallbackWarning, NoBackendError
from warpwave.ops.activation import gelu_and_mul, gelu_tanh_and_mul, silu_and_mul
from warpwave.ops.attention import paged_attention, ragged_attention
from warpwave.ops.attention_plan import AttentionPlan, plan_attention
from warpwave.ops.cascade import cascade_attention
from warpwave.ops.distributions import mask_top_k, renormalize, softmax
from warpwave.ops.explain import explain, workspace_size
from warpwave.ops.kv_cache import append_kv
from warpwave.ops.lora import lora, lora_expand, lora_shrink
from warpwave.ops.merge import merge_states
from warpwave.ops.norm import add_rmsnorm, gemma_add_rmsnorm, gemma_rmsnorm, layernorm, rmsnorm
from warpwave.ops.rope import rope, rope_append_kv
from warpwave.ops.rope_cache import rope_cache
from warpwave.ops.sampling import sample, sample_from_probs
from warpwave.ops.scale import scale
from warpwave.ops.speculation import verify_draft

__version__ = "0.1.0"

__all__ = [
    "AttentionPlan",
    "Backend",
    "CompileError",
    "FallbackWarning",
    "NoBackendError",
    "add_rmsnorm",
    "append_kv",
    "cascade_attention",
    "explain",
    "gelu_and_mul",
    "gelu_tanh_and_mul",
    "gemma_add_rmsnorm",
    "gemma_rmsnorm",
    "layernorm",
    "lora",
    "lora_expand",
    "lora_shrink",
    "mask_top_k",
    "merge_states",
    "paged_attention",
    "plan_attention",
    "ragged_attention",
    "renormalize",
    "rmsnorm",
    "rope",
    "rope_append_kv",
    "rope_cache",
    "sample",
    "sample_from_probs",
    "scale",
    "silu_and_mul",
    "softmax",
    "verify_draft",
    "workspace_size",
]
