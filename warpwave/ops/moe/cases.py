"""Calls of `moe` and of the router to test with."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from warpwave.core.call import Call
from warpwave.ops.linear.cases import GPT_OSS, KINDS, contents
from warpwave.ops.moe import oracle
from warpwave.ops.moe.op import DOWN, GATE_UP
from warpwave.ops.moe.routers import ROUTERS, assert_routed, routing_arguments
from warpwave.ops.moe.workloads import WORKLOADS as WORKLOADS
from warpwave.ops.moe.workloads import stacked
from warpwave.runtime.self_check.draw import Draw, SelfCheck
from warpwave.testing.case import HALF_DTYPES, Arguments, Case, Fuzz

_BLOCK = 128
_FP8 = torch.float8_e4m3fn
_LARGEST = torch.finfo(_FP8).max


@dataclasses.dataclass(frozen=True)
class MoeCase:
    tokens: int = 9
    experts: int = 5
    top_k: int = 2
    hidden: int = 136
    intermediate: int = 72
    dtype: torch.dtype = torch.bfloat16
    fp8: bool = False
    """Rounds the sizes up to whole blocks. Each block has a scale of its own, and each group of `x` a magnitude."""
    global_experts: int | None = None
    """Adds an expert map, with the local experts scattered among so many."""
    loads: Sequence[int] | None = None
    """The rows of each expert, in place of random routing. They take the place of `tokens` and `experts`."""
    seed: int = 0
    kind: str = "plain"
    """Any other format than those two, as `linear`'s cases name it. INT4 has groups of 32."""
    bias: bool = False
    activation: str = "silu"

    def but(self, **changes: Any) -> "MoeCase":
        return dataclasses.replace(self, **changes)

    def _ids(self, generator: torch.Generator) -> Tensor:
        if self.loads is None:
            luck = torch.rand(self.tokens, self.global_experts or self.experts, generator=generator)
            return luck.topk(self.top_k).indices.int()
        ids = torch.arange(len(self.loads)).repeat_interleave(torch.tensor(self.loads))
        ids = torch.cat([ids, ids.new_full((-len(ids) % self.top_k,), -1)])
        return ids[torch.randperm(len(ids), generator=generator)].reshape(-1, self.top_k).int()

    def _matrices(self, name: str, rows: int, columns: int, generator: torch.Generator) -> dict[str, Tensor]:
        experts = self.experts if self.loads is None else len(self.loads)
        if self.kind != "plain":
            return stacked(name, self.kind, experts, rows, columns, self.dtype, 32, seed=self.seed)
        weights = torch.randn(experts, rows, columns, generator=generator)
        if not self.fp8:
            return {name: (weights / columns**0.5).to(self.dtype)}
        scales = 4 ** torch.rand(experts, rows // _BLOCK, columns // _BLOCK, generator=generator)
        return {name: (100 * weights).clamp(-_LARGEST, _LARGEST).to(_FP8), f"{name}_scale": scales / 200 / columns**0.5}

    def arguments(self) -> dict[str, Any]:
        generator = torch.Generator().manual_seed(self.seed)
        hidden, intermediate = (size + (-size % _BLOCK if self.fp8 else 0) for size in (self.hidden, self.intermediate))
        ids = self._ids(generator)
        x = torch.randn(len(ids), hidden, generator=generator)
        if self.fp8:
            x *= (4 ** torch.rand(len(ids), hidden // _BLOCK, generator=generator) / 2).repeat_interleave(_BLOCK, 1)
        arguments: dict[str, Any] = {
            "x": x.to(self.dtype),
            "expert_ids": ids,
            "expert_weights": 0.2 + torch.rand(ids.shape, generator=generator),
            **self._matrices("gate_up", intermediate * (1 if self.activation == "relu2" else 2), hidden, generator),
            **self._matrices("down", hidden, intermediate, generator),
        }
        for name in ("gate_up", "down") if self.bias else ():
            arguments[f"{name}_bias"] = torch.randn(arguments[name].shape[:2], generator=generator).to(self.dtype)
        if self.activation != "silu":
            arguments["activation"] = self.activation
        if self.global_experts:
            places = torch.randperm(self.global_experts, generator=generator).int()
            arguments["expert_map"] = places.masked_fill(places >= self.experts, -1)
        return arguments


def _fuzz(op: str, fuzz: Fuzz) -> Arguments:
    experts, kind = fuzz.count(1, 9), fuzz.rare("plain", "plain", *KINDS)
    multiple = 8 if kind == "plain" else fuzz.pick(32, 128) if kind != "fp8_blocks" else 64
    case = MoeCase(
        fuzz.tokens(), experts, min(fuzz.rare(2, 1, 8), experts), fuzz.width(520, multiple), fuzz.width(264, multiple),
        fuzz.dtype, kind == "plain" and fuzz.pick(False, True), fuzz.pick(None, experts + 2), None, fuzz.seed,
        kind, fuzz.rare(False, True), fuzz.rare("silu", "silu", "gelu", "gelu_tanh", "relu2"),
    )  # fmt: skip
    arguments: Arguments = case.arguments() | (fuzz.rare({}, GPT_OSS) if case.activation == "silu" else {})
    arguments["expert_ids"][4::7] = -1
    return {**arguments, "x": fuzz.rough(arguments["x"])}


def _fuzz_router(op: str, fuzz: Fuzz) -> Arguments:
    experts = fuzz.width(1024)
    plain = {"logits": fuzz.normal(fuzz.tokens(), experts), "top_k": fuzz.count(1, min(experts, 40))}
    arguments = fuzz.pick(plain, routing_arguments(fuzz.pick(*ROUTERS), fuzz.tokens(), fuzz.dtype, fuzz.seed))
    arguments |= fuzz.pick({}, {"is_padding": torch.arange(len(arguments["logits"])) % 3 == 1})
    return {**arguments, "logits": fuzz.rough(arguments["logits"], masked=True)}


def _small_sizes(call: Call, sizes: Mapping[str, int]) -> dict[str, int]:
    # The kernel for one token is specialised to the widths, so only the experts can shrink.
    experts = 2 if sizes["tokens"] == 1 else 4
    return {"tokens": 40, "hidden": 512, "intermediate": 256, "experts": experts, "global_experts": 6}


_SELF_CHECK = SelfCheck(
    _small_sizes,
    dict.fromkeys(("gate_up_scale", "down_scale", "gate_up_global_scale", "down_global_scale"), 0.05) | {"limit": 1.0},
    {
        **contents(GATE_UP),
        **contents(DOWN),
        "expert_ids": lambda draw: draw.integers(draw.sizes.get("global_experts", draw.sizes["experts"]), start=-1),
        "expert_weights": Draw.scales,
        "expert_map": lambda draw: draw.cycle(*range(draw.sizes["experts"]), -1),
    },
    # Between the two products a value may round to either of its neighbours, in FP8 too.
    widened=lambda spec, step: 2 * max(step, torch.finfo(_FP8).eps / 8 * ("fp8_weights" in spec.features)),
)
CASES = {
    "route_experts": Case(
        lambda op, tokens, dtype, seed: routing_arguments("deepseek_v3", tokens, dtype, seed),
        _fuzz_router,
        judge=assert_routed,
        self_check=SelfCheck(scalars={"scale": 1.5}),
        bad_values=[
            ("top_k", 0, ValueError),
            ("top_k", 129, ValueError),
            ("top_k", 8.0, TypeError),
            ("scoring", "tanh", ValueError),
            ("scoring", None, TypeError),
            ("renormalize", 1, TypeError),
            ("groups", 7, ValueError),
            ("groups", 256, ValueError),
            ("top_groups", 9, ValueError),
            ("scale", math.nan, ValueError),
            ("bias", torch.zeros(255), ValueError),
            ("is_padding", torch.zeros(1000, dtype=torch.bool), ValueError),
        ],
    ),
    "moe": Case(
        lambda op, tokens, dtype, seed: MoeCase(tokens, top_k=3, dtype=dtype, global_experts=7, seed=seed).arguments(),
        _fuzz,
        oracle.moe,
        self_check=_SELF_CHECK,
        dtypes=HALF_DTYPES,
        is_tiled=True,
        bad_values=[
            ("activation", "relu", ValueError),
            ("expert_weights", torch.zeros(6, 2), ValueError),
            ("gate_up", torch.zeros(5, 143, 136, dtype=torch.bfloat16), ValueError),
            ("gate_up", torch.zeros(5, 144, 136).to(torch.float8_e5m2fnuz), TypeError),
            ("down", torch.zeros(5, 72, 136, dtype=torch.bfloat16), ValueError),
            ("down_scale", torch.ones(5, 1, 1), ValueError),
            ("down_bias", torch.zeros(5, 72, dtype=torch.bfloat16), ValueError),
            ("limit", 0.0, ValueError),
            ("interleaved", 1, TypeError),
            ("workspace", torch.zeros(8), TypeError),
        ],
        bad_contents=[("expert_ids", (2, 1), 7), ("expert_ids", (0, 0), -2), ("expert_map", 3, 5)],
    ),
}
