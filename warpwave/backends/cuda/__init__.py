"""The host halves of the kernels in `kernels_cuda/`."""

from warpwave.backends.base import KernelBackend


class CudaBackend(KernelBackend):
    name = "cuda"
    priority = 20
    kernels = {}
