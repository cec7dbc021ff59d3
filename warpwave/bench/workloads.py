"""The shapes to time, with the bytes and the arithmetic that each can't do without."""

import functools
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


Workload: TypeAlias = Attention | Rows | Sampling | Lora


@dataclass(frozen=True)
class Host:
    name: str
    workload: Workload

    group = "host"


def _attention(name: str, fields: dict[str, Any]) -> Attention:
    if spread := fields.pop("geometric", None):
        factor = (spread["longest"] / spread["shortest"]) ** (1 / (spread["count"] - 1))
        fields["requests"] = [(1, 1, round(spread["shortest"] * factor**step)) for step in range(spread["count"])]
    return Attention(name, tuple(map(tuple, fields.pop("requests"))), **fields)


@functools.cache
def catalogue() -> dict[str, Workload | Host]:
    """Everything in workloads.yaml, by name."""
    listed = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    rows, sampling = listed["rows"], listed["sampling"]
    workloads: list[Workload] = [_attention(name, fields) for name, fields in listed["attention"].items()]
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
