"""A pytest plug-in that makes Hopper run the kernels of the other NVIDIA GPUs."""

from warpwave.backends.cuda import hopper

hopper.USE_WGMMA = False
