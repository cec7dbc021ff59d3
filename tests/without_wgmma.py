"""A pytest plug-in that makes Hopper run the attention kernels of the other NVIDIA GPUs."""

from warpwave.backends.cuda import attention

attention.USE_WGMMA = False
