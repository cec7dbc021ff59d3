"""FP8 and INT4 linear layers on `linear`, as kernels that vLLM's quantisation methods choose among."""

from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.kernels.linear import FP8ScaledMMLinearKernel, MPLinearKernel
from vllm.model_executor.parameter import permute_param_layout_
from vllm.scalar_type import scalar_types

import warpwave
from warpwave.core.sizes import ceil_div
from warpwave.integrations.vllm import fit, patches, product, report


def _answer(name: str, why: str | None, dtype: torch.dtype, weight: Tensor, scale: Tensor) -> tuple[bool, str | None]:
    width = weight.shape[1] * (8 if weight.dtype == torch.int32 else 1)
    why = product.against("FP8 blocks" if weight.is_floating_point() and scale.ndim == 2 else "") or why
    why = why or fit.refusal(warpwave.linear, fit.tensor(dtype, 1, width), weight, scale=scale)
    if not why and product.cutlass_takes(weight, scale):
        name += f", up to {product.MOST_FP8_TOKENS} tokens"
    return report.serves("linear", f"{len(weight)} x {width}, {name}", why), why


class _Anywhere:
    @classmethod
    def is_supported(cls, compute_capability: int | None = None) -> tuple[bool, str | None]:
        return True, None

    @classmethod
    def supports_batch_invariance(cls) -> bool:
        return True


class WarpwaveInt4Kernel(_Anywhere, MPLinearKernel):
    @classmethod
    def get_min_capability(cls) -> int:
        return 0

    @classmethod
    def can_implement(cls, c: Any) -> tuple[bool, str | None]:
        (width, rows), stored = c.partition_weight_shape, scalar_types.uint4 if c.zero_points else scalar_types.uint4b8
        group = width if c.group_size in (-1, c.full_weight_shape[0]) else c.group_size
        why = f"{c.weight_type} is not supported" if c.weight_type != stored else None
        why = why or ("a group is cut between ranks" if width % group else None)
        scale = fit.tensor(c.act_type, rows, width // group)
        return _answer("INT4", why, c.act_type, fit.tensor(torch.int32, rows, width // 8), scale)

    def process_weights_after_loading(self, layer: Any) -> None:
        if not self.config.zero_points:
            self._retire_unused_zp(layer)
        by_rows = {"input_dim": 1, "output_dim": 0}
        self._transform_param(
            layer, self.w_q_name, lambda x: permute_param_layout_(x, **by_rows, packed_dim=1).contiguous()
        )
        self._transform_param(layer, self.w_s_name, lambda x: permute_param_layout_(x, **by_rows).contiguous())
        layer.warpwave_zero_points = warpwave.repack_int4("compressed-tensors", *self._get_weight_params(layer))[
            "zero_points"
        ]

    def apply_weights(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        weight, scale, _ = self._get_weight_params(layer)
        out: Tensor = product.LINEAR(x, weight, bias, scale, layer.warpwave_zero_points, None)
        return out


class WarpwaveFp8Kernel(_Anywhere, FP8ScaledMMLinearKernel):
    @classmethod
    def executed_activation_key(cls, activation_quant_key: Any) -> None:
        """Inputs stay in 16 bits, except in the large steps that go to CUTLASS."""

    @classmethod
    def can_implement(cls, c: Any) -> tuple[bool, str | None]:
        group = c.weight_quant_key.scale.group_shape
        scale = fit.tensor(torch.float32, *(map(ceil_div, c.weight_shape, group) if min(group) > 0 else (1,)))
        return _answer(
            "FP8", fit.fnuz_refusal(), c.input_dtype, fit.tensor(torch.float8_e4m3fn, *c.weight_shape), scale
        )

    def apply_weights(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        # vLLM transposes all but those in blocks.
        has_blocks = min(self.config.weight_quant_key.scale.group_shape) > 0
        scale = layer.weight_scale if getattr(layer, "weight_scale_inv", None) is None else layer.weight_scale_inv
        out: Tensor = product.LINEAR(x, layer.weight if has_blocks else layer.weight.T, bias, scale.float(), None, None)
        return out

    def apply_scaled_mm(self, **operands: Any) -> Tensor:
        raise NotImplementedError("warpwave's linear takes no quantised inputs")


def install() -> None:
    for kernel, kind in ((WarpwaveInt4Kernel, "mp"), (WarpwaveFp8Kernel, "fp8"), (WarpwaveFp8Kernel, "fp8_block")):
        patches.prefer_linear_kernel(kernel, kind)
