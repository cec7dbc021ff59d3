"""The recurrent layers of Qwen3.5, Kimi Linear and Nemotron-H, for the benchmark."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from warpwave.ops.recurrent import oracle
from warpwave.ops.recurrent.conv import causal_conv
from warpwave.ops.recurrent.norm import gated_rmsnorm
from warpwave.ops.recurrent.op import delta_rule, mamba2
from warpwave.testing.workload import Inputs, Workload, indptr, normal


@dataclass(frozen=True)
class Stateful(Workload):
    requests: int
    length: int
    op: ClassVar[Any]
    group = "recurrent"

    @property
    def tokens(self) -> int:
        return self.requests * self.length

    def batch(self, device: torch.device, drafts: int = 0) -> Inputs:
        slots = torch.arange(self.requests * max(drafts, 1), dtype=torch.int32, device=device)
        batch = {"slots": slots, "q_indptr": indptr([self.length] * self.requests, device) if self.length > 1 else None}
        if drafts:
            batch |= {"slots": slots.view(-1, drafts), "accepted": slots.new_full((self.requests,), 2)}
        return batch

    def call(self, x: Inputs) -> "partial[Any]":
        return partial(type(self).op, **x)

    def expected(self, x: Inputs, rows: list[int]) -> dict[str, Tensor]:
        arguments = {name: value for name, value in x.items() if name != "out"}
        return {"out": getattr(oracle, self.op.__name__)(torch.float64, **arguments)[0][rows]}


@dataclass(frozen=True)
class Delta(Stateful):
    """From the convolution's output and the raw gates, with float32 states."""

    key_heads: int = 16
    heads: int = 32
    key_dim: int = 128
    value_dim: int = 128
    channel_decay: bool = False
    is_draft: bool = False
    op: ClassVar[Any] = delta_rule

    @property
    def bytes_moved(self) -> int:
        gates = self.heads * (1 + (self.key_dim if self.channel_decay else 1))
        token = 2 * (2 * self.key_heads * self.key_dim + 2 * self.heads * self.value_dim + gates)
        states = self.requests * (1 + (self.length if self.is_draft else 1))
        return self.tokens * token + states * 4 * self.heads * self.key_dim * self.value_dim

    @property
    def flops(self) -> int:
        """Of the recurrence. The chunked form does more."""
        return 7 * self.tokens * self.heads * self.key_dim * self.value_dim

    def inputs(self, device: torch.device) -> Inputs:
        batch = self.batch(device, self.length * self.is_draft)
        gate = (self.heads, self.key_dim) if self.channel_decay else (self.heads,)
        return {
            **{name: normal(device, self.tokens, self.key_heads, self.key_dim) for name in ("q", "k")},
            **{name: normal(device, self.tokens, self.heads, self.value_dim) for name in ("v", "out")},
            "g": normal(device, self.tokens, *gate),
            "beta": normal(device, self.tokens, self.heads),
            "a_log": normal(device, self.heads).float(),
            "dt_bias": normal(device, *gate) - 3,
            "states": normal(device, batch["slots"].numel(), self.heads, self.value_dim, self.key_dim).float() / 10,
            **batch,
        }


@dataclass(frozen=True)
class Mamba(Delta):
    key_heads: int = 8
    heads: int = 128
    value_dim: int = 64
    op = mamba2

    @property
    def flops(self) -> int:
        return super().flops * 5 // 7

    def inputs(self, device: torch.device) -> Inputs:
        x = super().inputs(device)
        renamed = {ours: x.pop(theirs) for ours, theirs in (("x", "v"), ("dt", "g"), ("b", "k"), ("c", "q"))}
        del x["beta"]
        return {**renamed, "a": -x.pop("a_log").exp(), "d": normal(device, self.heads), **x}


@dataclass(frozen=True)
class Conv(Stateful):
    channels: int = 8192
    op = causal_conv

    @property
    def bytes_moved(self) -> int:
        return self.channels * (4 * self.tokens + 12 * self.requests + 8)

    def inputs(self, device: torch.device) -> Inputs:
        return {
            **{name: normal(device, self.tokens, self.channels) for name in ("x", "out")},
            "weight": normal(device, self.channels, 4) / 2,
            "states": normal(device, self.requests, 3, self.channels),
            **self.batch(device),
        }


@dataclass(frozen=True)
class GatedNorm(Workload):
    tokens: int
    heads: int = 32
    width: int = 128

    @property
    def bytes_moved(self) -> int:
        return 6 * self.tokens * self.heads * self.width

    def inputs(self, device: torch.device) -> Inputs:
        rows = {name: normal(device, self.tokens, self.heads, self.width) for name in ("x", "gate", "out")}
        return {**rows, "weight": normal(device, self.width)}

    def call(self, x: Inputs) -> "partial[Any]":
        return partial(gated_rmsnorm, **x)

    def expected(self, x: Inputs, rows: list[int]) -> dict[str, Tensor]:
        return {"out": oracle.gated_rmsnorm(torch.float64, x["x"][rows], x["gate"][rows], x["weight"])}


_KDA: dict[str, Any] = {"key_heads": 32, "channel_decay": True}
WORKLOADS = [
    *(Delta(f"delta-decode-{requests}", requests, 1) for requests in (1, 64, 256)),
    Delta("delta-verify-64x4", 64, 4, is_draft=True),
    Delta("delta-prefill-1x8192", 1, 8192),
    Delta("delta-prefill-16x512", 16, 512),
    Delta("kda-decode-64", 64, 1, **_KDA),
    Delta("kda-prefill-1x8192", 1, 8192, **_KDA),
    Mamba("mamba2-decode-64", 64, 1),
    Mamba("mamba2-prefill-1x8192", 1, 8192),
    Conv("conv-update-64", 64, 1),
    Conv("conv-prefill-8192", 1, 8192),
    GatedNorm("gated_rmsnorm-8192", 8192),
]
