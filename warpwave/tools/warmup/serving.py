"""A model as an engine serves it, and the stand-ins on which its layers' calls are made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import warpwave
from warpwave.core.formats import FORMATS
from warpwave.core.gating import is_gated
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import TensorInfo, allocate
from warpwave.integrations.quantization import Scheme
from warpwave.tools.warmup.model_config import Model

# The sweep varies the first. No kernel is compiled for the second.
TOKENS, PAGES = 2, 64
FP8_GROUP = 128


def dense(dtype: str, *shape: int) -> Any:
    return allocate(TensorInfo((), (), dtype, ("cpu", 0)), shape)


def columns(tensor: TensorInfo, width: int) -> TensorInfo:
    """A slice of the last dimension."""
    return replace(tensor, shape=(*tensor.shape[:-1], width))


PER_TOKEN, INDPTR = dense("int32", TOKENS), dense("int32", TOKENS + 1)
PAGE_TABLE = dense("int32", TOKENS, PAGES)


def share(size: int, ranks: int, what: str) -> int:
    if size % ranks:
        raise ValueError(f"--tensor-parallel is {ranks}; expected a divisor of the model's {size} {what}")
    return size // ranks


@dataclass(frozen=True)
class Serving:
    """A model, and the choices of an engine that bear on its kernels."""

    model: Model
    page_sizes: Sequence[int]
    kv_dtype: str
    ranks: int
    """Of tensor parallelism."""

    def rows(self, *shape: int) -> Any:
        return dense(self.model.dtype, TOKENS, *shape)

    def norm(self, x: TensorInfo) -> None:
        norm = warpwave.gemma_rmsnorm if "gemma" in self.model.traits else warpwave.rmsnorm
        norm(x, dense(x.dtype, x.shape[-1]))

    def weights(self, scheme: Scheme | None, *shape: int) -> dict[str, Any]:
        """The arguments of `linear` for a matrix, or for a stack of them."""
        if scheme is None:
            return {"weight": dense(self.model.dtype, *shape)}
        kind, (*stack, rows, width) = FORMATS[scheme.format], shape
        made = {"weight": dense(kind.dtype, *stack, rows, width // kind.packing)}
        counts = (*stack, *map(ceil_div, (rows, width), scheme.block or (1, width)))
        made["scale"] = dense(self.model.dtype if scheme.format == "int4" else str(kind.scale_dtype), *counts)
        if scheme.has_zero_points:
            made["zero_points"] = dense("uint8", *counts)
        return made | ({"global_scale": 1.0} if scheme.format == "nvfp4" else {})

    def linear(self, rows: int, width: int, activation: str | None = None, has_bias: bool = False) -> None:
        bias = dense(self.model.dtype, rows) if has_bias else None
        # gpt-oss quantises only its experts.
        schemes: list[Scheme | None] = [each for each in self.model.schemes if each.method != "mxfp4"]
        for scheme in schemes or [None]:
            layer = self.weights(scheme, rows, width)
            for allow_fp8 in {False, layer["weight"].dtype.startswith("float8")}:
                warpwave.linear(self.rows(width), **layer, bias=bias, activation=activation, allow_fp8=allow_fp8)

    def mlp(self, width: int) -> None:
        for activation in (None, self.model.activation):
            self.linear(width * (1 + is_gated(self.model.activation)), self.model.hidden, activation)
        self.linear(self.model.hidden, width)
        if not is_gated(self.model.activation):
            return
        getattr(warpwave, f"{self.model.activation}_and_mul")(self.rows(2 * width))
        if self.model.has_fp8_weights and width % FP8_GROUP == 0:
            warpwave.silu_and_mul_fp8(self.rows(2 * width), per=FP8_GROUP)

    def heads(self) -> tuple[int, int]:
        """Of one rank. With more ranks than KV heads, each has a copy of one."""
        q_heads = share(self.model.q_heads, self.ranks, "query heads")
        return q_heads, share(max(self.model.kv_heads, self.ranks), self.ranks, "KV heads")
