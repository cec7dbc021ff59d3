"""torch's own matmuls as steps of a recipe, for the products that the matrix units bound."""

import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from warpwave.backends.steps import address_of, python_step
from warpwave.core.errors import Declined
from warpwave.core.tensors import TensorInfo
from warpwave.jit import params

# An operand's words: its address, its rank, and then three sizes and three strides.
_WORDS = 8
# A grouped product's result, until the kernel that reads it has been launched.
_held = threading.local()
# torch has these for the whole process, and the first two are on by default.
_16_BIT_SUMS = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)
_settings_lock = threading.Lock()


def operand(tensor: TensorInfo | None, address: params.Field | None = None) -> params.Field:
    """With `address`, a piece of scratch in that shape."""
    shape, strides = (tensor.shape, tensor.strides) if tensor else ((), ())
    if any(stride < 0 for stride in strides):
        raise Declined("torch has no negative strides")
    spare = (0,) * (3 - len(shape))
    return params.int64_array((len(shape), *shape, *spare, *strides, *spare), address or params.pointer(tensor))


def _has_gpu() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_available())


def _memory(address: int, size: int, device: int) -> Any:
    interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
    return sys.modules["torch"].as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=f"cuda:{device}")


def _on_stream(handle: int, device: int) -> Any:
    cuda = sys.modules["torch"].cuda
    return cuda.stream(cuda.ExternalStream(handle, device) if handle else cuda.default_stream(device))


@contextlib.contextmanager
def _float32_sums() -> Iterator[None]:
    """Where cuBLAS splits K, it would round each part to 16 bits, which breaks the tolerance."""
    settings = sys.modules["torch"].backends.cuda.matmul
    with _settings_lock, contextlib.ExitStack() as restore:
        for name in _16_BIT_SUMS:
            if getattr(settings, name):
                setattr(settings, name, False)
                restore.callback(setattr, settings, name, True)
        yield


@dataclass(frozen=True)
class Product:
    """Takes the operands `x`, `weight` and `out`; then each group's end, or any float32 sums to write instead of `out`.

    torch's grouped matmul has no `out=`. There `out` is `params.result_place()`, and a call with none frees the result.
    """

    is_grouped: bool
    dtype: str
    device: int
    must_pass_self_check = False

    def prepare(self) -> None:
        """torch has nothing to build."""

    def load(self, has_bias: bool = False) -> int:
        if not _has_gpu():
            raise Declined("needs a torch that is imported, and has this GPU")
        torch = sys.modules["torch"]
        if has_bias and torch.version.hip and torch.__version__ < "2.10":
            raise Declined("a bias needs a matmul with a float32 result, which torch has on ROCm from 2.10")
        return address_of(_step(self))

    def _tensor(self, words: list[int], dtype: Any) -> Any:
        address, rank, *layout = words
        shape, strides = layout[:rank], layout[3 : 3 + rank]
        span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        return _memory(address, span * dtype.itemsize, self.device).view(dtype).as_strided(shape, strides)

    def run(self, words: Any, stream: int) -> None:
        torch = sys.modules["torch"]
        dtype = getattr(torch, self.dtype)
        *inputs, out, last = (words[n * _WORDS : (n + 1) * _WORDS] for n in range(4))
        _held.result = None
        if self.is_grouped and not out[0]:
            return
        with _on_stream(stream, self.device), _float32_sums():
            x, weight = (self._tensor(each, dtype) for each in inputs)
            if self.is_grouped:
                # It has no public name before torch 2.10.
                result = torch._grouped_mm(x, weight.mT, offs=self._tensor(last, torch.int32)).contiguous()
                _held.result, ctypes.c_void_p.from_address(out[0]).value = result, result.data_ptr()
            elif last[0]:
                torch.mm(x, weight.T, out_dtype=torch.float32, out=self._tensor(last, torch.float32))
            else:
                torch.mm(x, weight.T, out=self._tensor(out, dtype))


@functools.cache
def _step(product: Product) -> Any:
    return python_step("torch", product.run)
