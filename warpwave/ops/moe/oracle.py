"""What `moe` should give."""

from typing import Any

import torch
from torch import Tensor

from warpwave.ops.attention.oracle import product
from warpwave.ops.linear.oracle import activated, values

_BLOCK = 128


def _project(x: Tensor, name: str, layer: dict[str, Any], expert: int, quantizes: bool) -> Tensor:
    """In float64 the weights are only dequantised. Plain torch also quantises `x`, where the op says so."""
    given: list[Any] = [layer.get(f"{name}_{part}") for part in ("scale", "zero_points", "global_scale", "bias")]
    scale, zero_points, global_scale, bias = (
        part[expert] if getattr(part, "shape", ()) not in ((), (1,)) else part for part in given
    )
    weights = layer[name][expert]
    if quantizes:
        wide = torch.promote_types(x.dtype, torch.float32)
        groups = x.to(wide).reshape(len(x), -1, _BLOCK)
        if x.dtype != torch.float64:
            steps = groups.abs().amax(-1, keepdim=True).clamp(min=1e-30) / torch.finfo(weights.dtype).max
            groups = (groups / steps).to(weights.dtype).to(wide) * steps
    matrix = values(weights, scale, zero_points, global_scale, layer.get("interleaved", False))
    sums = (groups.flatten(1) @ matrix.to(wide).T).to(x.dtype) if quantizes else product(x, matrix.to(x.dtype).T)
    return sums if bias is None else sums + bias


def _quantizes(layer: dict[str, Any]) -> bool:
    down = layer["down"]
    if not down.is_floating_point() or down.element_size() > 1 or any(size % _BLOCK for size in down.shape[1:]):
        return False
    for name in ("gate_up", "down"):
        (rows, columns), counts = layer[name].shape[1:], getattr(layer[f"{name}_scale"], "shape", ())[1:]
        has_blocks = len(counts) == 2 and counts != (rows, 1)
        if has_blocks and (layer.get("interleaved") or counts != (rows // _BLOCK, columns // _BLOCK)):
            return False
    return True


def moe(
    dtype: torch.dtype,
    x: Tensor,
    expert_ids: Tensor,
    expert_weights: Tensor,
    expert_map: Tensor | None = None,
    **layer: Any,
) -> Tensor:
    experts, quantizes = len(layer["down"]), _quantizes(layer)
    total = torch.zeros(x.shape, dtype=torch.promote_types(dtype, torch.float32), device=x.device)
    for name, expert in enumerate(range(experts) if expert_map is None else expert_map.tolist()):
        tokens, choices = (expert_ids == name).nonzero().unbind(1)
        if 0 <= expert < experts and len(tokens):
            # Before it is quantised, the intermediate is rounded once, as the op says. Another rounding would move some
            # values to the next FP8 code, and the error of plain torch would then be no measure of the op's.
            wide = total.dtype if quantizes else dtype
            gate_and_up = _project(x[tokens].to(wide), "gate_up", layer, expert, quantizes)
            # The activation rounds once, as a fused one does. A second rounding may cancel a row's errors by luck.
            intermediate = activated(gate_and_up.to(total.dtype), **{"activation": "silu", **layer}).to(dtype)
            result = _project(intermediate, "down", layer, expert, quantizes).to(total.dtype)
            total.index_add_(0, tokens, result * expert_weights[tokens, choices, None])
    return total.to(dtype)
