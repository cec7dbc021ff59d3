"""Calls of the indexer and of its top-k to test with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from warpwave.core.call import Call
from warpwave.core.sizes import ceil_div
from warpwave.ops.attention import cases as attention
from warpwave.ops.attention.batches import Batch
from warpwave.ops.indexer import oracle
from warpwave.ops.indexer.workloads import WORKLOADS as WORKLOADS
from warpwave.ops.rope import cases as rope
from warpwave.runtime.self_check.draw import Draw, SelfCheck
from warpwave.testing.accuracy import assert_same_bits
from warpwave.testing.case import FP8_DTYPES, HALF_DTYPES, Arguments, Case, Fuzz, Random


def _width(batch: Batch) -> int:
    return max([batch.longest, *(keys for _, keys in batch.lengths)]) + 6


def scores_arguments(batch: Batch) -> Arguments:
    """`batch.group` is the number of heads."""
    given, random = batch.but(kv_heads=1, v_head_dim=1).arguments(), Random(batch.seed)
    arguments = {name: given[name] for name in ("q", "page_table", "kv_lens", "q_indptr")}
    tokens, cache = len(given["q"]), given["k_cache"][:, :, 0]
    arguments |= {"k_cache": cache, "weights": random.normal(tokens, batch.group)}
    if batch.kv_dtype:
        # Those of an unused slot are NaN too.
        arguments["k_scales"] = random.normal(*cache.shape[:2]).exp() + 0 * cache[..., 0].float()
    return {**arguments, "scores": random.normal(tokens, _width(batch))}


def with_whole_numbers(arguments: Arguments) -> Arguments:
    """Every sum is then exact in any order, even in the 14 bits of `allow_fp8`."""
    rounded = {name: arguments[name].float().round().to(arguments[name].dtype) for name in ("q", "k_cache", "weights")}
    scales = {"k_scales": arguments["k_scales"].log2().round().exp2()} if "k_scales" in arguments else {}
    return {**arguments, **rounded, **scales}


def top_k_arguments(batch: Batch, top_k: int) -> Arguments:
    """The batch's own dtype is that of the scores."""
    given = batch.but(kv_heads=1, group=1, head_dim=1).arguments()
    arguments = {name: given[name] for name in ("page_table", "kv_lens", "q_indptr")}
    scores = Random(batch.seed, batch.dtype).normal(len(given["q"]), _width(batch))
    return {"scores": scores, "top_k": top_k, **arguments, "page_size": batch.page_size}


def append_arguments(tokens: int, random: Random, stored: torch.dtype | None = None, head_dim: int = 128) -> Arguments:
    pages = tokens // 4 + 3
    arguments = {"k": random.normal(tokens, head_dim), "k_cache": random.normal(pages, 4, head_dim, dtype=stored)}
    arguments |= {"k_scales": random.normal(pages, 4, dtype=torch.float32)} if stored else {}
    return {**arguments, "slots": torch.randperm(pages * 4, generator=random.generator)[:tokens]}


def _example(op: str, tokens: int, dtype: torch.dtype, seed: int) -> Arguments:
    if op == "append_indexer":
        return append_arguments(tokens, Random(seed, dtype))
    lengths = [(1, 290 - 31 * (seed % 8)), (3, 40 + 33 * (seed % 8)), (2, 17 + seed % 8)] if tokens else []
    batch = Batch(lengths, dtype, group=3, longest=290, seed=seed)
    return scores_arguments(batch) if op == "indexer_scores" else top_k_arguments(batch, 24)


def _fuzz(op: str, fuzz: Fuzz) -> Arguments:
    stored = fuzz.pick(FP8_DTYPES[0], None)
    if op == "append_indexer":
        arguments = append_arguments(fuzz.width(300), fuzz, stored, fuzz.rare(128, 64, 20))
        return {**arguments, "k": fuzz.rough(arguments["k"])}
    batch = attention.fuzz_batch(fuzz).but(page_size=fuzz.rare(16, 64, 1, 24))
    batch = batch.but(lengths=[(min(queries, fuzz.rare(3, 9)), keys) for queries, keys in batch.lengths])
    if op == "top_k_indices":
        arguments = top_k_arguments(batch.but(dtype=fuzz.dtype), fuzz.count(1, 2100))
        unmapped = {"page_table": None, "page_size": None}
        return {**arguments, **fuzz.pick({}, unmapped), "scores": fuzz.rough(arguments["scores"], masked=True)}
    arguments = scores_arguments(
        batch.but(kv_dtype=stored, group=fuzz.rare(3, 32, 40, 64), head_dim=fuzz.rare(128, 64))
    )
    # The tolerance needs a sample of errors. A lone score whose terms cancel measures only the luck of torch's order.
    if max(keys for queries, keys in batch.lengths if queries) < 8:
        arguments["weights"].abs_()
    if stored and fuzz.pick(False, False, True):
        return with_whole_numbers({**arguments, "q": arguments["q"].to(stored), "allow_fp8": True})
    q = fuzz.rough(arguments["q"])
    return {**arguments, "q": q.to(fuzz.pick(stored, None) or q.dtype)}


def _judge_top_k(op: str, arguments: Any, results: Sequence[Tensor]) -> None:
    given = {name: x for name, x in arguments.items() if name not in ("out", "backend") and x is not None}
    assert_same_bits(results[0].long(), oracle.top_k_indices(**given), "the indices")


def _scores_sizes(call: Call, sizes: Mapping[str, int]) -> dict[str, int]:
    pages = ceil_div(640, sizes["page_size"])
    return {"tokens": 9, "requests": 4, "pages": pages + 1, "length": pages, "entries": 640}


def _top_k_sizes(call: Call, sizes: Mapping[str, int]) -> dict[str, int]:
    length = ceil_div(3 * sizes["top_k"], 8) * 8 + 320
    return {"tokens": 9, "requests": 4, "length": length, "entries": ceil_div(length, call["page_size"] or 1)}


def _factors(draw: Draw) -> Tensor:
    """Whole numbers keep the 14-bit sums of `allow_fp8` exact, so that it meets the usual bound."""
    return draw.normal().round() if draw.call["allow_fp8"] else draw.normal()


_BATCH = {name: attention.SELF_CHECK.contents[name] for name in ("q_indptr", "page_table")}
_SCORES_CHECK = SelfCheck(
    _scores_sizes,
    contents={
        **_BATCH,
        **dict.fromkeys(("q", "k_cache"), _factors),
        "kv_lens": lambda draw: draw.cycle(600, 640, 30, 200),
        "k_scales": Draw.scales,
    },
)
_TOP_K_CHECK = SelfCheck(
    _top_k_sizes,
    contents={
        **_BATCH,
        "kv_lens": lambda draw: (draw.cycle(0.93, 1.0, 0.05, 0.6) * draw.sizes["length"]).ceil(),
        "page_table": lambda draw: draw.integers(1000),
    },
)
_BAD_CACHE = [
    ("k_scales", torch.ones(4, 4), ValueError),
    ("k_cache", torch.zeros(4, 4, 64, dtype=torch.bfloat16), ValueError),
    ("k_cache", torch.zeros(4, 4, 128, dtype=torch.float16), TypeError),
]
_BAD_SCORES = [
    *_BAD_CACHE,
    ("weights", torch.zeros(6, 4), ValueError),
    ("q_indptr", None, ValueError),
    ("allow_fp8", 1, TypeError),
    ("scores", torch.zeros(6, 296, dtype=torch.bfloat16), TypeError),
    ("scores", torch.zeros(5, 296), ValueError),
]
_BAD_TOP_K = [
    ("scores", torch.zeros(6, 0), ValueError),
    ("top_k", 0, ValueError),
    ("top_k", 8.0, TypeError),
    ("kv_lens", None, TypeError),
    ("page_size", None, TypeError),
    ("page_size", 0, ValueError),
]
_BAD_LENGTHS = [("q_indptr", 2, 0), ("q_indptr", 3, 7), ("kv_lens", 1, -1), ("kv_lens", 2, 10**6)]
_BAD_PAGES = [*_BAD_LENGTHS, ("page_table", (1, 2), -1)]
_APPEND = Case(_example, _fuzz, oracle.append_indexer, None, rope.SELF_CHECK)
CASES = {
    "append_indexer": replace(_APPEND, bad_values=_BAD_CACHE, bad_contents=rope.BAD_SLOTS),
    "indexer_scores": Case(
        _example, _fuzz, oracle.indexer_scores, None, _SCORES_CHECK, HALF_DTYPES, False, 1, _BAD_SCORES, _BAD_PAGES
    ),
    "top_k_indices": Case(
        _example, _fuzz, None, _judge_top_k, _TOP_K_CHECK, bad_values=_BAD_TOP_K, bad_contents=_BAD_LENGTHS
    ),
}
