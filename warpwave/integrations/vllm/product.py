"""The operator of every linear layer that we take. It chooses by the tokens, since vLLM compiles one graph for all."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from vllm import _custom_ops, envs
from vllm.model_executor.layers.quantization.utils import w8a8_utils

import warpwave
from warpwave.core.matrix import FP8_BLOCK
from warpwave.integrations.vllm import fit, layers, report, switch

# With more, torch's own is as fast.
MOST_PLAIN_TOKENS = 64
# With more, the product is bound by arithmetic, and CUTLASS is faster.
MOST_FP8_TOKENS = 128
GATED_ROW = "a gated activation, in its linear layer"

_unmade: dict[tuple[Any, ...], Callable[..., Any]] = {}
"""For each kind of product that has gone to another library, the call that a step with few tokens will make."""


def against(case: str = "") -> str | None:
    return switch.against("linear", case if fit.arch() == "sm_90" else "not Hopper")


def cutlass_takes(weight: Tensor, scale: Tensor) -> bool:
    if weight.dtype != torch.float8_e4m3fn or envs.VLLM_BATCH_INVARIANT or any(size % 16 for size in weight.shape):
        return False
    if scale.shape in ((), (1,), (len(weight),), (len(weight), 1)):
        return bool(w8a8_utils.cutlass_fp8_supported())
    is_whole = tuple(size * FP8_BLOCK for size in scale.shape) == weight.shape
    return is_whole and bool(w8a8_utils.CUTLASS_BLOCK_FP8_SUPPORTED)


def _on_cutlass(x: Tensor, weight: Tensor, bias: Tensor | None, scale: Tensor) -> Tensor:
    out: Tensor
    if scale.ndim < 2 or scale.shape == (len(weight), 1):
        values, scales = warpwave.quantize_fp8(x)
        out = _custom_ops.cutlass_scaled_mm(values, weight.T, scales, scale.reshape(-1, 1), x.dtype, bias)
        return out
    # For blocks it takes column-major scales, and no bias.
    results = x.new_empty(x.shape, dtype=weight.dtype), scale.new_empty(scale.shape[1], len(x)).T
    values, scales = warpwave.quantize_fp8(x, per=FP8_BLOCK, out=results)
    out = _custom_ops.cutlass_scaled_mm(values, weight.T, scales, scale.T, x.dtype)
    return out if bias is None else out.add_(bias)


def _linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, scale: Tensor | None, zero_points: Tensor | None,
    activation: str | None,
) -> Tensor:  # fmt: skip
    if activation:
        report.serves("fusion", GATED_ROW, None)
    ours: Callable[[Tensor], Tensor] = functools.partial(
        warpwave.linear, weight=weight, bias=bias, scale=scale, zero_points=zero_points, activation=activation,
        allow_fp8=weight.dtype == torch.float8_e4m3fn, batch_invariant=bool(envs.VLLM_BATCH_INVARIANT),
    )  # fmt: skip
    rows = x.reshape(-1, x.shape[-1])
    if scale is None and (len(rows) > MOST_PLAIN_TOKENS or x.dtype != weight.dtype):
        out = functional.linear(rows, weight, bias)
    elif scale is not None and len(rows) > MOST_FP8_TOKENS and cutlass_takes(weight, scale):
        out = _on_cutlass(rows, weight, bias, scale)
    else:
        out = ours(rows)
        return out.view(*x.shape[:-1], out.shape[1])
    kind = (x.dtype, weight.dtype, weight.shape, scale is None or scale.shape, bias is None, activation)
    if kind not in _unmade and (scale is not None or x.dtype == weight.dtype):
        _unmade[kind] = functools.partial(ours, x.new_empty(2, x.shape[-1]))
    if activation:
        out = getattr(warpwave, f"{activation}_and_mul")(out)
    return out.view(*x.shape[:-1], out.shape[1])


def _new_result(x: Tensor, weight: Tensor, *rest: object) -> Tensor:
    return x.new_empty(*x.shape[:-1], len(weight) // (2 if rest[-1] else 1))


LINEAR = layers.operator(_linear, _new_result)


def rehearse(runner: Any) -> None:
    """The run that measures memory has reached every layer by now, with many tokens."""
    for call in _unmade.values():
        call()
