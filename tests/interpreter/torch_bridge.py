"""Passing CPU tensors to warpwave's ops as if they were on an AMD GPU.

Only their DLPack device is changed. From there on the registry, the JIT and the launcher run as they are.
"""

import contextlib
import ctypes
import dataclasses
from unittest import mock

import torch
import tvm_ffi
from torch.utils import dlpack

from warpwave.backends import torch_mm
from warpwave.core.tensors import TensorInfo, describe, is_tensor
from warpwave.runtime.dispatch import Op, forget_recipes

from . import runtime

DEVICES = {"gfx950": 0, "gfx942": 1}
_CPU, _ROCM = 1, 10
_UNSIGNED = 1

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _relabelled(capsule, device_type, index):
    # A DLTensor starts with its data pointer, and then its device.
    (ctypes.c_int32 * 2).from_address(_capsule_pointer(capsule, b"dltensor") + 8)[:] = device_type, index
    return capsule


def on_device(value, arch="gfx950"):
    """A CPU tensor as a DLPack tensor on an interpreted device; anything else as it is."""
    if not is_tensor(value) or describe(value).place != ("cpu", 0):
        return value
    if isinstance(value, TensorInfo):
        return dataclasses.replace(value, place=("rocm", DEVICES[arch]))
    # Torch 2.9's own DLPack has no FP8, so its tensors go the way that the launcher's do.
    exported = tvm_ffi.from_dlpack(value.detach()) if isinstance(value, torch.Tensor) else value
    return tvm_ffi.from_dlpack(_relabelled(exported.__dlpack__(), _ROCM, DEVICES[arch]))


def span(tensor, is_writable):
    """The bytes from a tensor's first element to its last, for `reachable`."""
    info = describe(tensor)
    if info.numel == 0:
        return info.address, info.address, is_writable
    reaches = [(size - 1) * stride for size, stride in zip(info.shape, info.strides, strict=True)]
    lowest, highest = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + 1
    # An op may be given a dtype that it refuses, and that TensorInfo has no size for.
    itemsize = (tensor.dtype.bits + 7) // 8 if isinstance(tensor, tvm_ffi.Tensor) else info.itemsize
    return info.address + lowest * itemsize, info.address + highest * itemsize, is_writable


@contextlib.contextmanager
def interpreted(arch="gfx950"):
    """Within it, an op on CPU tensors runs on an interpreted GPU, and may touch only its own arguments."""
    runtime.load()
    real_run, real_from_dlpack, real_mm = Op.run, dlpack.from_dlpack, torch.mm

    def run(op, *arguments):
        arguments = [on_device(value, arch) for value in arguments]
        named = zip(op.parameters, arguments[:-1], strict=True)
        spans = [span(value, name in op.outputs) for name, value in named if isinstance(value, tvm_ffi.Tensor)]
        with runtime.reachable(spans):
            real_run(op, *arguments)

    def from_dlpack(value):
        """For `reference` and the checked mode, which read the tensors with torch."""
        if not isinstance(value, tvm_ffi.Tensor):
            return real_from_dlpack(value)
        capsule = _relabelled(value.__dlpack__(), _CPU, 0)
        if not value.dtype.startswith("float8"):
            return real_from_dlpack(capsule)
        # Torch 2.9 takes FP8 only as bytes. The dtype's code follows the device and the rank.
        ctypes.c_uint8.from_address(_capsule_pointer(capsule, b"dltensor") + 20).value = _UNSIGNED
        return real_from_dlpack(capsule).view(getattr(torch, value.dtype))

    def memory(address, size, device):
        """torch's matmuls run on the CPU, between our kernels."""
        return torch.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype=torch.uint8)

    def mm(*operands, out_dtype=None, **options):
        """torch has no `out_dtype` on a CPU."""
        return real_mm(*(each.to(out_dtype or each.dtype) for each in operands), **options)

    with (
        mock.patch.object(torch, "mm", mm),
        mock.patch.object(Op, "run", run),
        mock.patch.object(dlpack, "from_dlpack", from_dlpack),
        mock.patch.object(torch_mm, "_held", runtime.HeldResult()),
        mock.patch.multiple(
            torch_mm, _has_gpu=lambda: True, _memory=memory, _on_stream=lambda *_: contextlib.nullcontext()
        ),
    ):
        try:
            yield
        finally:
            forget_recipes()
