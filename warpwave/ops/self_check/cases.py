"""For each op, which sizes of a call are free, and what its tensors must hold to make a fair check.

A float tensor with no rule here is filled with normal numbers. Every other tensor that is read needs a rule.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from warpwave.backends.sizes import ceil_div
from warpwave.call import Call
from warpwave.ops.self_check.small_call import Resizing

# Long enough that attention splits a request and merges the parts.
_MOST_KEYS = 640


class Draw:
    """Random contents for one tensor of a small call, from a generator that is no one else's."""

    def __init__(self, call: Call, name: str, generator: torch.Generator) -> None:
        self.call, self.shape, self.generator = call, call[name].shape, generator
        self.count: int = call[name].numel

    def normal(self, deviation: float = 1.0) -> Tensor:
        return deviation * torch.randn(self.shape, generator=self.generator, dtype=torch.float32)

    def between(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self.shape, generator=self.generator, dtype=torch.float32)

    def integers(self, end: int, start: int = 0) -> Tensor:
        return torch.randint(start, max(end, start + 1), self.shape, generator=self.generator)

    def cycle(self, *values: float) -> Tensor:
        return torch.tensor(list(itertools.islice(itertools.cycle(values), self.count)), dtype=torch.float64)

    def even_cuts(self, end: int) -> Tensor:
        """An indptr from 0 to `end`."""
        return torch.arange(self.count) * end // max(self.count - 1, 1)

    def shape_of(self, *names: str) -> tuple[int, ...]:
        """The shape of whichever of these arguments the op has."""
        return next(tuple(self.call[name].shape) for name in names if self.call.get(name) is not None)


@dataclass(frozen=True)
class Case:
    resizing: Callable[[Call], Resizing]
    contents: Mapping[str, Callable[[Draw], Tensor]] = field(default_factory=dict)
    slack: float = 1.0
    """Widens the tolerance, for an op that rounds between its steps."""


def _fixed(wanted: Mapping[str, int], shapes: Mapping[str, str], **scalars: Any) -> Callable[[Call], Resizing]:
    return lambda call: Resizing(wanted, shapes, scalars)


def _scales(draw: Draw) -> Tensor:
    return draw.between(0.5, 1.5)


def _pages_for(call: Call, slots: int) -> int:
    cache = call.get("k_cache") or call.get("latent_cache")
    return ceil_div(slots, cache.shape[1] if cache else call.get("page_size") or 1)


def _slots(draw: Draw) -> Tensor:
    """Each a different one, and -1 for the last token and for those that don't fit."""
    pages, page_size = draw.shape_of("k_cache", "latent_cache")[:2]
    taken = torch.randperm(pages * page_size, generator=draw.generator)[: max(draw.count - 1, 1)]
    return torch.cat([taken, torch.full((draw.count - len(taken),), -1)])


def _heads(call: Call) -> Resizing:
    shapes = {
        "q k v latent rope positions slots q_out k_out": "tokens",
        "k_cache v_cache latent_cache rope_cache": "pages",
        "cos_sin": "angles",
    }
    scalars = dict.fromkeys(("k_scale", "v_scale", "kv_scale"), 0.75) | {"eps": 0.01}
    return Resizing({"tokens": 19, "pages": _pages_for(call, 320), "angles": 50}, shapes, scalars)


def _attention(call: Call) -> Resizing:
    pages, is_flat = _pages_for(call, _MOST_KEYS), call.get("page_indptr") is not None
    queries, keys = call.get("q") or call.get("q_latent"), call.get("k_cache") or call.get("k")
    group = queries.shape[1] // (keys.shape[-2] if keys else 1) if queries else 1
    # Rows for more than one tile, whatever the count of heads.
    tokens = 8 + ceil_div(160, group)
    wanted = {"tokens": tokens, "requests": 4, "pages": pages + 1, "width": pages, "entries": 4 * pages}
    wanted |= {"keys": 4 * _MOST_KEYS, "mask": tokens * _MOST_KEYS}
    rows = "tokens" if call["q_indptr"] else "requests"
    shapes = {
        "q q_latent q_rope out lse tokens": rows,
        "kv_lens kv_lens_copy": "requests",
        "q_indptr page_indptr kv_indptr q_indptr_copy page_indptr_copy": "requests+1",
        "schedule": "requests*16+16",
        "page_table": "entries" if is_flat else "requests width",
        "k_cache v_cache latent_cache rope_cache": "pages",
        "k v": "keys",
        "mask": "mask",
    }
    scalars = {"scale": max(call.spec.head_dims, default=1) ** -0.5, "soft_cap": 2.0, "window_left": 300}
    scalars |= dict.fromkeys(("k_scale", "v_scale", "kv_scale"), 0.75) | {"window_right": 9}
    return Resizing(wanted, shapes, scalars)


def _q_indptr(draw: Draw) -> Tensor:
    """One prompt, and then a query each for the other requests, as far as the rows go."""
    tokens: int = draw.call.get("tokens") or draw.shape_of("q", "q_latent", "kv_lens")[0]
    cuts = (tokens - torch.arange(draw.count).flip(0)).clamp(min=0)
    cuts[0] = 0
    return cuts


def _kv_lens(draw: Draw) -> Tensor:
    call, width = draw.call, draw.call["page_table"].shape[-1]
    page_size = call.get("page_size") or draw.shape_of("k_cache", "latent_cache")[1]
    room: int = min((width // max(draw.count, 1) if call["page_indptr"] else width) * page_size, _MOST_KEYS)
    return (draw.cycle(0.93, 1.0, 0.05, 0.3) * room).ceil()


def _page_table(draw: Draw) -> Tensor:
    return draw.integers(1 if draw.call.spec.op == "plan_attention" else draw.shape_of("k_cache", "latent_cache")[0])


def _lora(call: Call) -> Resizing:
    shapes = {
        "x": "tokens in_width",
        "y": "tokens out_width",
        "hidden out": "tokens",
        "a": "adapter_count _ in_width",
        "b": "adapter_count out_width",
        "ranks scale": "adapter_count",
        "adapters lengths": "segments" if call["lengths"] else "tokens",
    }
    wanted = {"tokens": 70, "segments": 4, "adapter_count": 3, "in_width": 1024, "out_width": 576}
    return Resizing(wanted, shapes, {"scale": 0.75})


def _lora_ranks(draw: Draw) -> Tensor:
    call = draw.call
    highest = call["b"].shape[2] if call.get("b") else call["a"].shape[1] // call["slices"]
    return draw.cycle(highest, ceil_div(highest, 2), highest)


def _lora_adapters(draw: Draw) -> Tensor:
    return draw.cycle(*range(draw.shape_of("a", "b")[0]), -1)


def _lora_lengths(draw: Draw) -> Tensor:
    return (torch.arange(draw.count + 1) * draw.shape_of("x", "y")[0] // max(draw.count, 1)).diff()


def _projection(draw: Draw) -> Tensor:
    """Weights that leave their result about as large as their input."""
    return draw.normal(draw.shape[-1] ** -0.5)


def _sampling(call: Call) -> Resizing:
    shapes = {
        "logits probs": "rows vocabulary",
        "target_probs draft_probs": "rows _ vocabulary",
        "out": "rows" if "seed" in call.arguments else "rows vocabulary",
        "draft_tokens accepted_out logprob_out valid_out temperature top_k top_p min_p seed offset": "rows",
    }
    scalars = {"temperature": 0.75, "top_p": 0.8, "min_p": 0.05, "top_k": 20, "seed": 1, "offset": 2}
    return Resizing({"rows": 6, "vocabulary": 9216}, shapes, scalars)


def _probabilities(draw: Draw) -> Tensor:
    return draw.normal(3.0).softmax(-1)


def _targets(draw: Draw) -> Tensor:
    """Most of the probability is on the tokens that the draft proposes, so that some are accepted and some are not."""
    probs = _probabilities(draw) / 4
    probs[..., 0] += 0.75
    return probs


def _moe(call: Call) -> Resizing:
    shapes = {
        "x out": "tokens hidden",
        "expert_ids expert_weights": "tokens",
        "gate_up": "experts intermediate*2 hidden",
        "down": "experts hidden intermediate",
        "gate_up_scale": "experts intermediate/64 hidden/128",
        "down_scale": "experts hidden/128 intermediate/128",
        "expert_map": "all_experts",
    }
    return Resizing({"tokens": 40, "hidden": 512, "intermediate": 256, "experts": 4, "all_experts": 6}, shapes)


def _expert_weights(draw: Draw) -> Tensor:
    return draw.normal() if draw.call["gate_up_scale"] else _projection(draw)


def _rows(call: Call) -> Resizing:
    rows = "x residual out residual_out" + ("" if call.get("per") == "tensor" else " scales")
    scalars = {"factor": -1.5, "eps": 0.25, "scale": 0.02}
    return Resizing({"rows": 5 if call["x"].ndim > 2 else 19}, {rows: "rows..."}, scalars)


_ROWS = Case(_rows, {"scale": lambda draw: draw.between(0.01, 0.02)})
_KV_SCALES = dict.fromkeys(("k_scale", "v_scale", "kv_scale"), _scales)
_HEADS = Case(
    _heads, {**_KV_SCALES, "slots": _slots, "positions": lambda draw: draw.integers(draw.shape_of("cos_sin")[0])}
)
_ATTENTION = Case(
    _attention,
    {
        **_KV_SCALES,
        "q_indptr": _q_indptr,
        "kv_lens": _kv_lens,
        "page_table": _page_table,
        "page_indptr": lambda draw: draw.even_cuts(draw.call["page_table"].numel),
        "kv_indptr": lambda draw: draw.even_cuts(max(draw.shape_of("k")[0] - 5, 1)),
        "alibi_slopes": lambda draw: draw.between(0.002, 0.02),
        "sinks": lambda draw: draw.between(3.0, 6.0),
        "mask": lambda draw: draw.integers(4) > 0,
    },
)
_LORA = Case(
    _lora,
    {
        "a": _projection,
        "b": _projection,
        "scale": _scales,
        "adapters": _lora_adapters,
        "lengths": _lora_lengths,
        "ranks": _lora_ranks,
        "slice_offsets": lambda draw: draw.even_cuts(draw.shape_of("y")[1]),
    },
)
_SAMPLING = Case(
    _sampling,
    {
        "logits": lambda draw: draw.normal(3.0),
        "probs": _probabilities,
        "target_probs": _targets,
        "draft_probs": lambda draw: _targets(draw) * 1.25,
        "draft_tokens": lambda draw: draw.cycle(0, 0, 0, 0, 1),
        "temperature": lambda draw: draw.cycle(0.75, 1.25, 1.0, 0.0),
        "top_k": lambda draw: draw.cycle(20, 700, 0),
        "top_p": lambda draw: draw.cycle(0.8, 0.5, 1.0, 0.6),
        "min_p": lambda draw: draw.cycle(0.05, 0.0),
        "seed": lambda draw: draw.integers(2**31),
        "offset": lambda draw: draw.integers(1000),
    },
)
_MOE = Case(
    _moe,
    {
        "gate_up": _expert_weights,
        "down": _expert_weights,
        "gate_up_scale": lambda draw: _scales(draw) * draw.shape_of("x")[1] ** -0.5,
        "down_scale": lambda draw: _scales(draw) * draw.shape_of("down")[2] ** -0.5,
        "expert_ids": lambda draw: draw.integers(draw.shape_of("expert_map", "gate_up")[0], start=-1),
        "expert_weights": _scales,
        "expert_map": lambda draw: draw.cycle(*range(draw.shape_of("gate_up")[0]), -1),
    },
    slack=2.0,
)
_FAMILIES = {
    "scale rmsnorm gemma_rmsnorm add_rmsnorm gemma_add_rmsnorm layernorm": _ROWS,
    "silu_and_mul gelu_and_mul gelu_tanh_and_mul quantize_fp8 rmsnorm_fp8 add_rmsnorm_fp8 silu_and_mul_fp8": _ROWS,
    "merge_states": Case(_fixed({"tokens": 7}, {"a a_lse b b_lse out lse": "tokens"})),
    "rope append_kv rope_append_kv append_mla": _HEADS,
    "plan_attention paged_attention ragged_attention mla_attention": _ATTENTION,
    "lora lora_shrink lora_expand": _LORA,
    "sample sample_from_probs verify_draft softmax renormalize mask_top_k": _SAMPLING,
    "route_experts": Case(_fixed({"tokens": 19}, {"logits expert_ids expert_weights": "tokens"}, scale=1.5)),
    "moe": _MOE,
}
CASES = {op: case for ops, case in _FAMILIES.items() for op in ops.split()}
