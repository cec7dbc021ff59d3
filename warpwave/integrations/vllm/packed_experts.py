"""4-bit experts on `moe`. vLLM's own method makes and loads the weights, and ours leaves them as they are stored."""

import functools
from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.fused_moe import FusedMoEMethodBase

import warpwave
from warpwave.core.formats import FORMATS
from warpwave.core.sizes import ceil_div, round_up
from warpwave.integrations.vllm import expert_layers, fit, report, switch

_METHODS = {
    "GptOssMxfp4MoEMethod": ("mxfp4", "weight"),
    "Mxfp4MoEMethod": ("mxfp4", "weight"),
    "CompressedTensorsWNA16MoEMethod": ("int4", "weight_packed"),
    "CompressedTensorsW4A4Nvfp4MoEMethod": ("nvfp4", "weight_packed"),
}
"""The format of each, and the name of its weights."""


def _multiple(name: str) -> int:
    """Of a rank's intermediate size. gpt-oss's ranks each take whole groups."""
    return 32 if name == "mxfp4" else 1


def _matrix(layer: Any, theirs: str, ours: str, weight_name: str) -> dict[str, Any]:
    def part(name: str) -> Any:
        return getattr(getattr(layer, f"{theirs}_{name}", None), "data", None)

    weight, scale, packed = part(weight_name), part("weight_scale"), part("weight_zero_point")
    made = {ours: weight, f"{ours}_scale": scale}
    if (bias := part("bias")) is not None:
        made[f"{ours}_bias"] = bias.to(layer.moe_config.in_dtype)
    if (divisor := part("weight_global_scale")) is not None:
        made[f"{ours}_global_scale"] = 1 / divisor
    if packed is not None:
        made[f"{ours}_zero_points"] = codes = torch.full_like(scale, 8, dtype=torch.uint8)
        for expert, tensors in enumerate(zip(weight, scale, packed, strict=True)):
            if (own := warpwave.repack_int4("compressed-tensors", *tensors)["zero_points"]) is not None:
                codes[expert] = own
    return made


class _Packed(FusedMoEMethodBase):
    """It has no kernel of vLLM's, so the layer itself runs the shared experts and gathers other ranks' tokens."""

    skip_forward_padding = has_unpadded_output = is_monolithic = supports_eplb = supports_pre_processed_weights = False

    def maybe_roundup_sizes(self, *sizes: Any) -> tuple[int, int]:
        hidden, intermediate = FusedMoEMethodBase.maybe_roundup_sizes(self, *sizes)
        return hidden, round_up(intermediate, _multiple(_METHODS[self.method_name][0]))

    def process_weights_after_loading(self, layer: Any) -> None:
        name = _METHODS[self.method_name][1]
        self._layer = _matrix(layer, "w13", "gate_up", name) | _matrix(layer, "w2", "down", name)
        self._layer |= expert_layers.gating_of(self.moe)

    def get_fused_moe_quant_config(self, layer: Any) -> None:
        return None

    def apply(self, layer: Any, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, **unused: Any) -> Tensor:
        if layer.apply_router_weight_on_input:
            x = x * topk_weights.to(x.dtype)
        weights = expert_layers.routing_weights(topk_weights, layer.apply_router_weight_on_input)
        invariant = bool(envs.VLLM_BATCH_INVARIANT)
        out: Tensor = warpwave.moe(
            x, topk_ids, weights, **self._layer, expert_map=layer.expert_map, batch_invariant=invariant
        )
        return out


def _refusal(method: Any, name: str) -> str | None:
    config, kind = method.moe, FORMATS[name]
    parallel = config.moe_parallel_config
    unserved = {
        "another back end was asked for": config.moe_backend not in ("auto", "warpwave"),
        "only integers of 4 bits are supported": getattr(method, "num_bits", 4) != 4,
        f"{config.activation.value} is not supported": config.activation.value not in expert_layers.ACTIVATIONS,
        "all-to-all dispatch and load balancing are not supported": parallel.use_all2all_kernels
        or parallel.enable_eplb,
        "LoRA is not supported": config.is_lora_enabled,
    }
    weights: dict[str, Any] = {}
    for matrix, (experts, rows, columns) in expert_layers.shapes(config, _multiple(name)).items():
        group = kind.block[1] if kind.block else method.group_size if method.group_size > 0 else columns
        scale_dtype = getattr(torch, str(kind.scale_dtype)) if kind.block else config.in_dtype
        weights[matrix] = fit.tensor(getattr(torch, kind.dtype), experts, rows, columns // kind.packing)
        weights[f"{matrix}_scale"] = fit.tensor(scale_dtype, experts, rows, ceil_div(columns, group))
        weights |= {f"{matrix}_global_scale": 1.0} if name == "nvfp4" else {}
    case = "" if fit.arch() == "sm_90" else "other layers"
    why = switch.against("experts", case) or next(filter(unserved.get, unserved), None)
    return why or expert_layers.kernel_refusal(config, weights)


@functools.cache
def _extended(theirs: type) -> type:
    """vLLM's loaders go by the name."""
    return type(theirs.__name__, (_Packed, theirs), {})


def take(method: Any) -> type | None:
    """The class for vLLM's method to become, if any."""
    if method.method_name not in _METHODS:
        return None
    name = _METHODS[method.method_name][0]
    layers = f"{expert_layers.describe(method.moe)}, {name.upper()}"
    theirs: Any = type(method)
    return _extended(theirs) if report.serves("experts", layers, _refusal(method, name)) else None
