"""Calls of `linear` to test and time, and what they should give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from warpwave.core.matrix import Matrix
from warpwave.core.sizes import ceil_div
from warpwave.ops.linear.op import WEIGHT, linear
from warpwave.ops.linear.oracle import oracle
from warpwave.runtime.self_check.draw import Draw, SelfCheck
from warpwave.testing.case import HALF_DTYPES, Arguments, Case, Fuzz, Random
from warpwave.testing.workload import Contender, Inputs, Workload, normal, with_no_plan

KINDS = (
    "plain",
    "fp8_tensor",
    "fp8_channel",
    "fp8_blocks",
    "fp8_small_blocks",
    "int4",
    "int4_zero_points",
    "mxfp4",
    "nvfp4",
)
_FP8 = torch.float8_e4m3fn
GPT_OSS = {"limit": 1.5, "alpha": 1.702, "offset": 1.0, "interleaved": True}
"""Its gating, with a limit that random inputs often reach."""


def weights(
    kind: str, rows: int, width: int, dtype: torch.dtype, group: int = 128, device: Any = "cpu", seed: int = 0
) -> Arguments:
    """Random weights with their scales, which leave a result about as large as its input."""
    generator = torch.Generator(device).manual_seed(seed) if str(device) != "meta" else None
    drawn: Any = {"generator": generator, "device": device}

    def scales(*shape: int, size: float = 1.0) -> Tensor:
        return torch.rand(shape, **drawn).add(0.5).mul(size * width**-0.5)

    def codes(columns: int, start: int = 0, end: int = 256) -> Tensor:
        return torch.randint(start, end, (rows, columns), dtype=torch.uint8, **drawn)

    if kind == "plain":
        return {"weight": (torch.randn(rows, width, **drawn) * width**-0.5).to(dtype)}
    if kind.startswith("fp8"):
        blocks = map(ceil_div, (rows, width), (128, 128) if kind == "fp8_blocks" else (32, 64))
        shape = {"fp8_tensor": (1,), "fp8_channel": (rows, 1)}.get(kind, tuple(blocks))
        return {"weight": (16 * torch.randn(rows, width, **drawn)).to(_FP8), "scale": scales(*shape, size=1 / 16)}
    if kind == "mxfp4":
        return {"weight": codes(width // 2), "scale": codes(ceil_div(width, 32), 118, 123)}
    if kind == "nvfp4":
        scale = scales(rows, ceil_div(width, 16), size=width**0.5 * 64).to(_FP8)
        return {"weight": codes(width // 2), "scale": scale, "global_scale": scales(rows, size=1 / 192)}
    made = {"weight": codes(width // 2).view(torch.int32), "scale": scales(rows, width // group, size=0.2).to(dtype)}
    return made | ({"zero_points": codes(width // group, end=16)} if kind == "int4_zero_points" else {})


def exact_in_fp8(x: Tensor) -> Tensor:
    """Near `x`, and such that `allow_fp8` changes no value: the largest of each 128 is 7, for a scale of 1 / 64."""
    x = (x.float().clamp(-7, 7) * 64).to(_FP8).to(x.dtype) / 64
    x[:, ::128] = 7
    return x


def linear_arguments(
    kind: str, tokens: int, rows: int, width: int, dtype: torch.dtype = torch.bfloat16, seed: int = 0, group: int = 128
) -> Arguments:
    random = Random(seed + 1, dtype)
    return {"x": random.normal(tokens, width), **weights(kind, rows, width, dtype, group, seed=seed)}


def _example(op: str, tokens: int, dtype: torch.dtype, seed: int) -> Arguments:
    return {**linear_arguments("plain", tokens, 40, 2120, dtype, seed), "bias": Random(seed, dtype).normal(40)}


def _fuzz(op: str, fuzz: Fuzz) -> Arguments:
    kind, activation = fuzz.pick(*KINDS), fuzz.rare(None, None, "silu", "gelu", "gelu_tanh", "relu2")
    gating = fuzz.pick({}, GPT_OSS) if activation == "silu" else {}
    group = fuzz.rare(128, 32, 64)
    rows = fuzz.width(9000 if fuzz.is_long else 300, 64 if activation and "blocks" in kind else 1) * (
        2 if activation else 1
    )
    width = fuzz.width(5000, group if "int4" in kind else 2 if "fp4" in kind else fuzz.pick(1, 16))
    arguments = linear_arguments(kind, fuzz.tokens(), rows, width, fuzz.dtype, fuzz.seed, group)
    bias = fuzz.pick(None, fuzz.normal(rows))
    allow_fp8 = "fp8" in kind and fuzz.pick(False, True)
    x = (exact_in_fp8 if allow_fp8 else fuzz.rough)(arguments["x"])
    return {**arguments, "x": x, "bias": bias, "activation": activation, "allow_fp8": allow_fp8, **gating}


def contents(matrix: Matrix) -> dict[str, Callable[[Draw], Tensor]]:
    """For the self-check: what the weights and their scales hold."""
    scale_name = f"{matrix.prefix}scale"

    def weight(draw: Draw) -> Tensor:
        kind = matrix.format(draw.call.arguments)
        return (
            draw.integers(2**31, -(2**31))
            if kind.packing > 1
            else draw.normal()
            if kind.is_scaled
            else draw.projection()
        )

    def factor(draw: Draw) -> Tensor:
        return draw.scales() * float(draw.sizes[matrix.in_axis] ** -0.5)

    def scale(draw: Draw) -> Tensor:
        dtype = draw.call[scale_name].dtype
        return draw.integers(123, 119) if dtype == "uint8" else draw.scales() if "float8" in dtype else factor(draw)

    return {
        matrix.name: weight,
        scale_name: scale,
        f"{matrix.prefix}zero_points": lambda draw: draw.integers(16),
        f"{matrix.prefix}global_scale": factor,
    }


_SELF_CHECK = SelfCheck(
    lambda call, sizes: {"tokens": 5, "out_width": 136, "in_width": 2048},
    {"scale": 0.02, "global_scale": 0.02, "limit": 1.0},
    contents(WEIGHT) | {"x": lambda draw: exact_in_fp8(draw.normal())},
)
_BAD_VALUES = [
    ("weight", torch.zeros(40, 2112, dtype=torch.bfloat16), ValueError),
    ("weight", torch.zeros(40, 2120, dtype=torch.float16), TypeError),
    ("bias", torch.zeros(39, dtype=torch.bfloat16), ValueError),
    ("scale", 2.0, ValueError),
    ("global_scale", 2.0, ValueError),
    ("activation", "relu", ValueError),
    ("limit", 7.0, ValueError),
    ("allow_fp8", 1, TypeError),
    ("batch_invariant", 1, TypeError),
    ("workspace", torch.zeros(8), TypeError),
]
CASES = {"linear": Case(_example, _fuzz, oracle, None, _SELF_CHECK, HALF_DTYPES, True, bad_values=_BAD_VALUES)}


@dataclass(frozen=True)
class Linear(Workload):
    """By default, the sizes are those of Llama 3 8B's gate and up projection."""

    kind: str
    tokens: int
    rows: int = 28672
    width: int = 4096
    allow_fp8: bool = False
    group = "linear"
    ceiling = "read"

    @property
    def bytes_moved(self) -> int:
        return sum(x.nbytes for x in self.inputs(torch.device("meta")).values())

    @property
    def flops(self) -> int:
        return 2 * self.tokens * self.rows * self.width

    def inputs(self, device: torch.device) -> Inputs:
        x = normal(device, self.tokens, self.width)
        rows = {"x": exact_in_fp8(x) if self.allow_fp8 else x, "out": normal(device, self.tokens, self.rows)}
        return rows | weights(self.kind, self.rows, self.width, torch.bfloat16, device=device)

    def call(self, x: Inputs) -> "partial[Any]":
        return partial(linear, **x, allow_fp8=self.allow_fp8)

    def expected(self, x: Inputs, rows: list[int]) -> dict[str, Tensor]:
        return {"out": oracle(torch.float64, **x | {"x": x["x"][rows]})}

    def peers(self) -> list[Contender]:
        plain = with_no_plan("torch", "peer", lambda x: partial(functional.linear, x["x"], x["weight"]))
        return [plain] if self.kind == "plain" else []


_TIMED = {"bf16": "plain", "fp8": "fp8_channel", "int4": "int4"}
WORKLOADS = [
    *(Linear(f"linear-{name}-{tokens}", kind, tokens) for name, kind in _TIMED.items() for tokens in (1, 32)),
    *(Linear(f"linear-{name}-{tokens}", _TIMED[name], tokens) for name in ("fp8", "int4") for tokens in (64, 128)),
    *(Linear(f"linear-w8a8-{tokens}", "fp8_channel", tokens, allow_fp8=True) for tokens in (32, 128, 4096)),
    # The output projection, which fills a GPU only if K is split.
    Linear("linear-int4-128-narrow", "int4", 128, rows=4096),
]
