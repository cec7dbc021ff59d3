"""Prefill on NVIDIA's cuDNN, through its Python front end. The back end exists only where that is installed."""

from functools import partial

from warpwave.backends.cudnn import attention
from warpwave.backends.cudnn.installation import why_too_old
from warpwave.backends.kernels import Kernel, KernelBackend
from warpwave.core.call import Call, Spec
from warpwave.core.declaration import OPS
from warpwave.core.tensors import HALF_FLOATS

# Where our own attention leaves the tensor cores' real rate unused.
_FIRST_ON = ("sm_100a", "sm_103")
_COMPUTE_BOUND = ("prefill", "mixed")
_HEAD_DIMS = ((64, 64), (128, 128), (256, 256), (192, 128))


def _decline(spec: Spec) -> str | None:
    if spec.head_dims and spec.head_dims not in _HEAD_DIMS:
        return f"needs head sizes among {', '.join(map(str, _HEAD_DIMS))}, not {spec.head_dims}"
    return why_too_old()


def _leads(call: Call) -> bool:
    return call.device.arch in _FIRST_ON and OPS[call.spec.op].kind_of_work(call) in _COMPUTE_BOUND


class CudnnBackend(KernelBackend):
    is_opt_in = True

    def __init__(self, own: KernelBackend) -> None:
        """`own` serves the queries that cuDNN is not given."""
        recipe = partial(attention.recipe, own)
        kernel = Kernel("cudnn", "paged_attention", recipe, "page_indptr lse", "", HALF_FLOATS, _decline, _leads)
        super().__init__("cudnn", 15, own.vendors, [kernel])
