"""The shapes to time, with the bytes and the arithmetic that each can't do without."""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from warpwave.tensors import FP8

# Up to this many queries, as in verifying a draft, a request is bound by reading its keys.
_FEW_QUERIES = 16


@dataclass(frozen=True)
class Attention:
    name: str
    requests: tuple[tuple[int, int, int], ...]
    """Runs of equal requests: how many, query tokens, keys."""
    q_heads: int = 32
    kv_heads: int = 8
    head_dim: int = 128
    page_size: int = 16
    kv_dtype: str = "bfloat16"

    @property
    def q_lens(self) -> list[int]:
        return [q_len for count, q_len, _ in self.requests for _ in range(count)]

    @property
    def kv_lens(self) -> list[int]:
        return [kv_len for count, _, kv_len in self.requests for _ in range(count)]

    @property
    def page_counts(self) -> list[int]:
        return [-(-kv_len // self.page_size) for kv_len in self.kv_lens]

    @property
    def group(self) -> str:
        if max(self.q_lens) <= _FEW_QUERIES:
            return "decode"
        return "prefill" if min(self.q_lens) > _FEW_QUERIES else "mixed"

    @property
    def bytes_moved(self) -> int:
        cache = sum(self.kv_lens) * self.kv_heads * (1 if self.kv_dtype in FP8 else 2)
        return 2 * self.head_dim * (cache + sum(self.q_lens) * self.q_heads * 2)

    @property
    def flops(self) -> int:
        visible = sum(count * (q_len * kv_len - q_len * (q_len - 1) // 2) for count, q_len, kv_len in self.requests)
        return 4 * visible * self.q_heads * self.head_dim


@dataclass(frozen=True)
class Mla(Attention):
    kv_heads: int = 1
    head_dim: int = 576
    page_size: int = 64
    latent_dim: int = 512
    """The first part of a key, which is also the value."""

    @property
    def group(self) -> str:
        return "mla"

    @property
    def bytes_moved(self) -> int:
        cache = sum(self.kv_lens) * self.head_dim * (1 if self.kv_dtype in FP8 else 2)
        return cache + 2 * sum(self.q_lens) * self.q_heads * (self.head_dim + self.latent_dim)

    @property
    def flops(self) -> int:
        return super().flops * (self.head_dim + self.latent_dim) // (2 * self.head_dim)


@dataclass(frozen=True)
class Rows:
    name: str
    op: str
    tokens: int
    hidden: int = 4096
    intermediate: int = 14336
    q_heads: int = 32
    kv_heads: int = 8
    head_dim: int = 128
    page_size: int = 16

    group = "rows"
    flops = 0

    @property
    def bytes_moved(self) -> int:
        elements_per_token = {
            "rmsnorm": 2 * self.hidden,
            "add_rmsnorm": 4 * self.hidden,
            "silu_and_mul": 3 * self.intermediate,
            "rope": 2 * (self.q_heads + self.kv_heads) * self.head_dim,
            "append_kv": 4 * self.kv_heads * self.head_dim,
        }
        return 2 * self.tokens * elements_per_token[self.op]


@dataclass(frozen=True)
class Sampling:
    name: str
    batch: int
    temperature: float
    vocabulary: int = 128256
    top_k: int | None = None
    top_p: float | None = None
    deviation: float = 3.0

    group = "sampling"
    flops = 0

    @property
    def bytes_moved(self) -> int:
        return 4 * self.batch * self.vocabulary


@dataclass(frozen=True)
class Lora:
    name: str
    segments: int
    tokens_each: int
    adapters: int
    rank: int
    hidden: int = 4096

    group = "lora"

    @property
    def tokens(self) -> int:
        return self.segments * self.tokens_each

    @property
    def bytes_moved(self) -> int:
        return 2 * self.hidden * (3 * self.tokens + 2 * self.rank * min(self.adapters, self.segments))

    @property
    def flops(self) -> int:
        return 4 * self.tokens * self.hidden * self.rank


@dataclass(frozen=True)
class Moe:
    name: str
    tokens: int
    fp8: bool
    experts: int
    """The first so many of the global experts are the local ones."""
    global_experts: int
    top_k: int
    hidden: int
    intermediate: int

    group = "moe"

    @functools.cached_property
    def expert_ids(self) -> list[list[int]]:
        """The same in every run, so that the work can be counted."""
        draws = random.Random(0)
        return [draws.sample(range(self.global_experts), self.top_k) for _ in range(self.tokens)]

    @property
    def local_ids(self) -> list[int]:
        return [expert for chosen in self.expert_ids for expert in chosen if expert < self.experts]

    @property
    def bytes_moved(self) -> int:
        """Only the weights of the experts that some token chose."""
        return len(set(self.local_ids)) * 3 * self.hidden * self.intermediate * (1 if self.fp8 else 2)

    @property
    def flops(self) -> int:
        return 6 * len(self.local_ids) * self.hidden * self.intermediate


@dataclass(frozen=True)
class Routing:
    """Weights are renormalised, and sigmoid scores come with a bias."""

    name: str
    tokens: int
    experts: int
    top_k: int
    scoring: str = "softmax"
    groups: int = 1
    top_groups: int = 1
    scale: float = 1.0

    group = "routing"
    flops = 0

    @property
    def bytes_moved(self) -> int:
        return 4 * self.tokens * (self.experts + 2 * self.top_k)


@dataclass(frozen=True)
class Quantizer:
    name: str
    op: str
    tokens: int
    width: int
    per: str | int

    group = "fp8"
    flops = 0

    @property
    def bytes_moved(self) -> int:
        wide_rows = {"add_rmsnorm_fp8": 3, "silu_and_mul_fp8": 2}.get(self.op, 1)
        return self.tokens * self.width * (2 * wide_rows + 1)


Workload: TypeAlias = Attention | Rows | Sampling | Lora | Moe | Routing | Quantizer


@dataclass(frozen=True)
class Host:
    name: str
    workload: Workload

    group = "host"


def _attention(kind: type[Attention], name: str, fields: dict[str, Any]) -> Attention:
    if spread := fields.pop("geometric", None):
        factor = (spread["longest"] / spread["shortest"]) ** (1 / (spread["count"] - 1))
        fields["requests"] = [(1, 1, round(spread["shortest"] * factor**step)) for step in range(spread["count"])]
    return kind(name, tuple(map(tuple, fields.pop("requests"))), **fields)


@functools.cache
def catalogue() -> dict[str, Workload | Host]:
    """Everything in workloads.yaml, by name."""
    listed = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    rows, sampling = listed["rows"], listed["sampling"]
    workloads: list[Workload] = [_attention(Attention, name, fields) for name, fields in listed["attention"].items()]
    workloads += [Rows(f"{op}-{n}", op, n, **rows["sizes"]) for n in rows["tokens"] for op in rows["ops"]]
    workloads += [
        Sampling(f"sample-{mode}-{batch}", batch, temperature, sampling["vocabulary"])
        for mode, temperature in sampling["temperatures"].items()
        for batch in sampling["batches"]
    ]
    workloads += [
        Sampling(f"{mode}-{batch}{suffix}", batch, 1.0, sampling["vocabulary"], **filters, deviation=deviation)
        for mode, filters in sampling["filters"].items()
        for suffix, deviation in sampling["deviations"].items()
        for batch in sampling["batches"]
    ]
    workloads += [Lora(name, **fields) for name, fields in listed["lora"].items()]
    workloads += [_attention(Mla, name, fields) for name, fields in listed["mla"].items()]
    workloads += [
        Moe(f"moe-{model}{'-fp8' if weights == 'fp8' else ''}-{n}", n, weights == "fp8", **fields["sizes"])
        for model, fields in listed["moe"].items()
        for weights, counts in fields["tokens"].items()
        for n in counts
    ]
    routing, fp8 = listed["routing"], listed["fp8"]
    workloads += [
        Routing(f"route-{model}-{n}", n, **fields)
        for model, fields in routing["models"].items()
        for n in routing["tokens"]
    ]
    workloads += [Quantizer(f"{op}-{n}", op, n, **fields) for n in fp8["tokens"] for op, fields in fp8["ops"].items()]
    by_name = {workload.name: workload for workload in workloads}
    return {**by_name, **{name: Host(name, by_name[source]) for name, source in listed["host"].items()}}


def select(patterns: Sequence[str]) -> list[Workload | Host]:
    """The workloads whose name matches a glob or whose group is named, in the file's order."""
    chosen: set[str] = set()
    for pattern in patterns:
        matches = {name for name, entry in catalogue().items() if fnmatchcase(name, pattern) or entry.group == pattern}
        if not matches:
            raise ValueError(f"no workload matches {pattern!r}; expected a group or one of {', '.join(catalogue())}")
        chosen |= matches
    return [entry for name, entry in catalogue().items() if name in chosen]


def named(name: str) -> Workload:
    entry = catalogue()[name]
    return entry.workload if isinstance(entry, Host) else entry
