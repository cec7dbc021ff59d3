"""The shapes of the indexer and of its top-k to time."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from warpwave.ops.indexer import op as ops
from warpwave.ops.indexer import oracle
from warpwave.testing.workload import (
    Contender,
    Inputs,
    Thunk,
    Workload,
    WrongResult,
    compare,
    indptr,
    normal,
    sampled,
    with_no_plan,
)

_PAGE_SIZE, _HEAD_DIM = 64, 128


@dataclass(frozen=True)
class IndexerBatch(Workload):
    requests: int
    queries: int
    """Of each request: its last tokens."""
    keys: int = 32768
    ceiling = "read"
    group = "sparse"

    @property
    def pairs(self) -> int:
        """Of a query and a key that it sees."""
        return self.requests * (self.queries * self.keys - self.queries * (self.queries - 1) // 2)

    def batch(self, device: torch.device) -> Inputs:
        return {
            "scores": torch.randn(self.requests * self.queries, self.keys, device=device),
            "kv_lens": torch.full((self.requests,), self.keys, dtype=torch.int32, device=device),
            "q_indptr": indptr([self.queries] * self.requests, device) if self.queries > 1 else None,
        }

    def sample(self) -> tuple[list[int], Tensor]:
        """Some rows, and how many keys each sees."""
        rows = sampled(self.requests * self.queries)
        return rows, torch.tensor([self.keys - self.queries + 1 + row % self.queries for row in rows])


@dataclass(frozen=True)
class IndexerScores(IndexerBatch):
    """FP8 queries and keys, as vLLM has them."""

    heads: int = 64
    allow_fp8: bool = True

    @property
    def bytes_moved(self) -> int:
        return self.requests * self.keys * (_HEAD_DIM + 4) + 4 * self.pairs

    @property
    def flops(self) -> int:
        return 2 * self.pairs * self.heads * _HEAD_DIM

    def inputs(self, device: torch.device) -> Inputs:
        tokens, pages = self.requests * self.queries, self.requests * -(-self.keys // _PAGE_SIZE)
        return {
            "q": normal(device, tokens, self.heads, _HEAD_DIM).to(torch.float8_e4m3fn),
            "weights": normal(device, tokens, self.heads).float(),
            "k_cache": normal(device, pages, _PAGE_SIZE, _HEAD_DIM).to(torch.float8_e4m3fn),
            "k_scales": 0.5 + torch.rand(pages, _PAGE_SIZE, device=device),
            "page_table": torch.randperm(pages, dtype=torch.int32, device=device).view(self.requests, -1),
            **self.batch(device),
        }

    def call(self, x: Inputs) -> "partial[Any]":
        return partial(ops.indexer_scores, **x, allow_fp8=self.allow_fp8)

    def check(self, x: Inputs, call: Thunk) -> float:
        """Each sampled query is a request of its own to the oracle."""
        (rows, lengths), scores = self.sample(), x["scores"].zero_()
        own = {"q": x["q"].float()[rows], "weights": x["weights"][rows], "scores": scores[rows], "kv_lens": lengths}
        own |= {"page_table": x["page_table"][[row // self.queries for row in rows]], "q_indptr": None}
        expected = oracle.indexer_scores(torch.float64, **x | own)
        call()
        return compare("scores", scores[rows], expected)


@dataclass(frozen=True)
class TopK(IndexerBatch):
    top_k: int = 2048

    @property
    def bytes_moved(self) -> int:
        return 4 * (self.pairs + self.requests * self.queries * self.top_k)

    def inputs(self, device: torch.device) -> Inputs:
        out = torch.empty(self.requests * self.queries, self.top_k, dtype=torch.int32, device=device)
        return {**self.batch(device), "out": out}

    def call(self, x: Inputs) -> "partial[Any]":
        return partial(ops.top_k_indices, top_k=self.top_k, **x)

    def check(self, x: Inputs, call: Thunk) -> float:
        """A peer may break ties otherwise, and give another order."""
        rows, lengths = self.sample()
        x["out"].fill_(0)
        scores = x["scores"][rows].cpu()
        chosen = call()[rows].cpu().long(), oracle.top_k_indices(scores, self.top_k, lengths)
        if not torch.equal(*(scores.gather(1, each).sort().values for each in chosen)):
            raise WrongResult("out does not index the highest scores")
        return 0.0

    def peers(self) -> list[Contender]:
        def bind(x: Inputs) -> Thunk:
            return lambda: x["scores"].topk(self.top_k, sorted=False).indices

        return [with_no_plan("torch", "peer", bind)] if self.queries == 1 else []


WORKLOADS = [
    IndexerScores("indexer-64x32k", 64, 1),
    IndexerScores("indexer-widened-64x32k", 64, 1, allow_fp8=False),
    IndexerScores("indexer-prefill-4096", 1, 4096),
    TopK("indexer-top-k-64x32k", 64, 1),
    TopK("indexer-top-k-1x160k", 1, 1, 163840),
    TopK("indexer-top-k-prefill-4096", 1, 4096),
]
