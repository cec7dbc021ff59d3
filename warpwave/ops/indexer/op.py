"""Choosing the keys of sparse attention: the indexer's cache, its scores, and the best of those."""

import numbers
from collections.abc import Callable

from warpwave.core.axes import Arguments, Axes
from warpwave.core.checks import Checks
from warpwave.core.contents import Contents
from warpwave.core.tensors import FLOATS, FP8, INDICES, Tensor, TensorInfo
from warpwave.ops.attention.checks import BATCH_AXES, check_batch, check_paged_contents
from warpwave.ops.rope.append import check_slots
from warpwave.runtime.dispatch import Op

MIN_SCALE = 1e-4 / 448
"""Before it is rounded up to a power of two. This is vLLM's, so that both write the same bytes."""


def _table_axes(width: str) -> Callable[[Arguments], str]:
    return lambda given: f"tokens {width}" if given["q_indptr"] is None else f"requests {width}"


_AXES: Axes = {
    **BATCH_AXES,
    "page_table": _table_axes("length"),
    "q": "tokens heads head_dim",
    "weights": "tokens heads",
    "k": "tokens head_dim",
    "k_cache": "pages page_size head_dim",
    "k_scales": "pages page_size",
    "slots": "tokens",
    "scores": "tokens entries",
}


def _check_cache(checks: Checks, rows: TensorInfo) -> None:
    cache = checks.tensor("k_cache", tuple(dict.fromkeys((rows.dtype, *FP8))))
    checks.nonempty("k_cache", slice(1, None))
    if cache.format.is_scaled:
        checks.features.add("fp8_kv")
        checks.tensor("k_scales", ("float32",))
    elif checks.given("k_scales"):
        checks.fail("k_scales", f"is given for a {cache.dtype} k_cache", "None, unless that is FP8")


def _validate_append(checks: Checks) -> None:
    _check_cache(checks, checks.tensor("k", FLOATS))
    checks.tensor("slots", INDICES)


def _validate_scores(checks: Checks) -> None:
    q = checks.tensor("q", (*FLOATS, *FP8))
    checks.nonempty("q", slice(1, None))
    checks.tensor("weights", FLOATS)
    _check_cache(checks, q)
    check_batch(checks)
    checks.option("allow_fp8")
    checks.tensor("scores", ("float32",))


def _validate_top_k(checks: Checks) -> None:
    checks.tensor("scores", FLOATS)
    checks.nonempty("scores", slice(1, None))
    checks.sizes["top_k"] = checks.integer("top_k", 1)
    if checks.given("kv_lens") or checks.given("q_indptr"):
        checks.tensor("kv_lens", INDICES, "requests" if checks.given("q_indptr") else "tokens")
    for name in filter(checks.given, ("q_indptr", "page_table")):
        checks.tensor(name, INDICES)
    if checks.given("page_table"):
        checks.integer("page_size", 1)
    elif checks.given("page_size"):
        checks.fail("page_size", "is given with no page_table", "both or neither")
    checks.tensor("out", INDICES)


def _check_room(contents: Contents) -> None:
    width = contents.get("scores").shape[1]
    contents.require("kv_lens", contents.get("kv_lens").long() <= width, f"at most the {width} columns of scores")


def _check_scores_contents(contents: Contents) -> None:
    check_paged_contents(contents)
    _check_room(contents)


def _check_top_k_contents(contents: Contents) -> None:
    if contents.get("q_indptr") is not None:
        contents.require_indptr("q_indptr", contents.sizes["tokens"])
    if contents.get("kv_lens") is not None:
        _check_room(contents)
        table = contents.get("page_table")
        contents.require_range("kv_lens", 0, 2**31 - 1 if table is None else table.shape[1] * contents.get("page_size"))


_APPEND = Op(
    "append_indexer",
    "k k_cache slots k_scales",
    _validate_append,
    axes=_AXES,
    updates="k_cache k_scales",
    features="fp8_kv",
    check_contents=check_slots,
)
_SCORES = Op(
    "indexer_scores",
    "q weights k_cache page_table kv_lens q_indptr k_scales allow_fp8 scores",
    _validate_scores,
    axes=_AXES,
    updates="scores",
    features="fp8_kv allow_fp8",
    check_contents=_check_scores_contents,
)
_TOP_K = Op(
    "top_k_indices",
    "scores top_k kv_lens q_indptr page_table page_size out",
    _validate_top_k,
    axes={
        **BATCH_AXES,
        "scores": "tokens length",
        "top_k": "top_k",
        "page_table": _table_axes("entries"),
        "out": "tokens top_k",
    },
    outputs={"out": ()},
    check_contents=_check_top_k_contents,
)


def append_indexer(
    k: Tensor, k_cache: Tensor, slots: Tensor, *, k_scales: Tensor | None = None, backend: str | None = None
) -> None:
    """Writes each token's indexer key to its slot in `k_cache`, which is this op's output.

    `k` is `[tokens, head_dim]`, `k_cache` is `[pages, page_size, head_dim]`, and `slots` is as in `append_kv`.

    An FP8 cache needs `k_scales`, float32 `[pages, page_size]`, which is written too. A key gets the least power of
    two, from 2 ** -22 up, at which its finite values fit the format.
    """
    _APPEND.run(k, k_cache, slots, k_scales, backend)


def indexer_scores(
    q: Tensor,
    weights: Tensor,
    k_cache: Tensor,
    page_table: Tensor,
    kv_lens: Tensor,
    q_indptr: Tensor | None = None,
    *,
    scores: Tensor,
    k_scales: Tensor | None = None,
    allow_fp8: bool = False,
    backend: str | None = None,
) -> None:
    """Writes to `scores[t, s]` the sum over the heads of `weights[t, h] * relu(q[t, h] @ key[s])`.

    `s` counts the keys of the query's request. Only those that it sees are written: its own and the earlier ones. The
    rest of `scores` is left as it is, and costs no time. The batch is given as for `paged_attention`.

    Args:
        q: `[tokens, heads, head_dim]`, already rotated. The GPU kernels take up to 64 heads of 64 or 128. Beside an FP8
            cache it may be FP8 too, with its scales multiplied into `weights`.
        weights: `[tokens, heads]`, with any scale of the scores multiplied in.
        k_cache: `[pages, page_size, head_dim]`, in the dtype of `q` or FP8.
        scores: float32 `[tokens, width]`, with a column for each key of the longest request.
        k_scales: for an FP8 cache, float32 `[pages, page_size]`: what each key's scores are multiplied by.
        allow_fp8: with `q` and `k_cache` in one FP8 format, lets each `q @ key` be summed in 14 bits, which is faster.
    """
    _SCORES.run(q, weights, k_cache, page_table, kv_lens, q_indptr, k_scales, allow_fp8, scores, backend)


def top_k_indices(
    scores: Tensor,
    top_k: int,
    kv_lens: Tensor | None = None,
    q_indptr: Tensor | None = None,
    *,
    page_table: Tensor | None = None,
    page_size: int | None = None,
    out: Tensor | None = None,
    backend: str | None = None,
) -> Tensor:
    """Returns the columns of each row's `top_k` highest scores in rising order, as int32 `[tokens, top_k]`.

    Of equal scores the earliest are taken. The two zeros are equal, and NaN counts as -inf. A row with fewer than
    `top_k` columns gives them all, and then -1.

    Args:
        scores: `[tokens, width]`.
        kv_lens: how many of each row's columns count; by default all. The others may hold anything.
        q_indptr: makes the rows the queries of a batch, as in `indexer_scores`. `kv_lens` then has an entry for each
            request, and a row counts the keys that its query sees. A row in no request has none.
        page_table: with `page_size`, turns each column into the slot of that key, for `sparse_mla_attention`. It has a
            row for each entry of `kv_lens`. A key whose page is -1 gives -1.
        out: may be int64.
    """
    if out is None:
        # A bad `top_k` is left for the validation to refuse.
        width = top_k if isinstance(top_k, (int, numbers.Integral)) and 0 < top_k < 2**31 else 0
        out = _TOP_K.allocate("scores", scores, (_TOP_K.shape("scores", scores, 2)[0], int(width)), "int32")
    _TOP_K.run(scores, top_k, kv_lens, q_indptr, page_table, page_size, out, backend)
    return out
