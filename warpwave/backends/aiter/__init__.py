"""Attention on AMD's AITER, through the C interface in `shim/aiter/`."""

from warpwave.backends.aiter import attention
from warpwave.backends.aiter.installation import installation
from warpwave.backends.base import KernelBackend
from warpwave.call import Spec
from warpwave.devices import AMD_ARCHS
from warpwave.tensors import HALF_FLOATS

_HEAD_DIMS = (64, 128, 256)
# Not fp8_kv, for which AITER rounds the queries and the softmax's weights to FP8 too. Not batch_invariant, since
# the batch decides which of its kernels runs, or whether it declines.
_FEATURES = ("page_indptr", "window", "soft_cap", "alibi_slopes", "lse")


class AiterBackend(KernelBackend):
    name = "aiter"
    priority = 30
    kernels = {"paged_attention": (attention.paged_attention, _FEATURES)}

    def decline(self, spec: Spec) -> str | None:
        if spec.device.arch not in AMD_ARCHS:
            return f"needs {' or '.join(AMD_ARCHS)}, not {spec.device.arch}"
        if spec.dtype not in HALF_FLOATS:
            return f"needs float16 or bfloat16, not {spec.dtype}"
        if spec.head_dims and spec.head_dims not in [(size, size) for size in _HEAD_DIMS]:
            return f"needs keys and values of one size among {_HEAD_DIMS}, not {spec.head_dims}"
        return installation().fault
