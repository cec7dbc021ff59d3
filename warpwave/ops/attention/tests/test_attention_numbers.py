"""Attention at the edges of its number formats, and the bits that it promises."""

import math

import pytest
import torch

from warpwave.conformance.harness import assert_right, assert_same, check, run
from warpwave.conformance.targets import Target, targets_for
from warpwave.ops.attention.batches import Batch
from warpwave.testing.accuracy import assert_accurate
from warpwave.testing.case import FP8_DTYPES
from warpwave.testing.workload import indptr

pytestmark = pytest.mark.ops("paged_attention")

PAGED = "paged_attention"
HALF = Batch(dtype=torch.float16, head_dim=64)
INVARIANT = Batch(features=["invariant"])


def assert_within_a_step(actual, value):
    """With no allowance for plain torch, which these cases defeat."""
    exact = torch.full(actual.shape, value, dtype=torch.float64)
    assert_accurate(actual, exact, exact)


@pytest.mark.parametrize("batch", [Batch(), Batch(dtype=torch.float16, group=1, page_size=32)], ids=["bf16", "fp16"])
def test_hugely_negative_scores_are_not_taken_for_masked(target, batch):
    """With heads of 128, q all 64 and k all -64, each product is -524,288: below a mask value such as -50,000."""
    arguments = batch.but(lengths=[(1, 100), (20, 100)]).arguments()
    for name, value in (("q", 64), ("k_cache", -64), ("v_cache", 1)):
        arguments[name].fill_(value)
    out, lse = run(target, PAGED, target.put_all(arguments))
    assert_within_a_step(out, 1)
    for row, keys in ((0, 100), (1, 81), (20, 100)):
        assert_within_a_step(lse[row], -64 * 64 * math.sqrt(128) + math.log(keys))


@pytest.mark.parametrize("queries", [1, 8])
@pytest.mark.parametrize("kv_dtype", FP8_DTYPES, ids=["e4m3", "e5m2"])
def test_small_weights_survive_an_fp8_cache(target, kv_dtype, queries):
    """One score is 0 and 2,047 are -7, with v all 1. The small weights are most of the sum, and 0 in e4m3."""
    arguments = Batch([(queries, 2048)], kv_heads=1).arguments()
    q, k_cache = torch.zeros_like(arguments["q"]), torch.zeros(arguments["k_cache"].shape)
    q[..., 0], k_cache[..., 0] = 1, -7
    k_cache[int(arguments["page_table"][0, 0]), 0] = 0
    arguments.update(q=q, k_cache=k_cache.to(kv_dtype), v_cache=torch.ones_like(k_cache).to(kv_dtype), scale=1.0)
    out, lse = run(target, PAGED, target.put_all(arguments))
    assert_within_a_step(out, 1)
    assert lse[-1].tolist() == pytest.approx([math.log1p(2047 * math.exp(-7))] * 4, abs=torch.finfo(q.dtype).eps)


@pytest.mark.parametrize("batch", [Batch(), HALF.but(head_dim=72)], ids=["bf16", "fp16"])
def test_every_fp8_number_is_read_exactly(target, batch):
    """A query with one key gives that key's value."""
    # Reuses the variants that the tests of features compile.
    for kv_dtype in FP8_DTYPES if batch.dtype == torch.bfloat16 else FP8_DTYPES[:1]:
        arguments = batch.but(lengths=[(1, 1), (5, 1)], kv_heads=4, kv_dtype=kv_dtype).arguments()
        values = (torch.arange(4 * batch.head_dim) % 256).to(torch.uint8).view(kv_dtype).float().nan_to_num(0, 0, 0)
        arguments["v_cache"] = values.view(4, -1).expand_as(arguments["v_cache"]).to(kv_dtype)
        out, _ = run(target, PAGED, target.put_all(arguments))
        assert torch.equal(out.cpu().float()[[0, 5], ::4].flatten(1), values.expand(2, -1))


@pytest.mark.parametrize("direction", [1, -1], ids=["rising", "falling"])
def test_scores_that_keep_moving(target, direction):
    """Each tile's maximum is far from the one before, so a missed or deferred rescaling overflows."""
    arguments = HALF.but(lengths=[(1, 640), (20, 640)], kv_heads=1).arguments()
    arguments["q"].zero_()[..., 0] = direction
    arguments["k_cache"][arguments["page_table"][:, :40].long(), :, 0, 0] = torch.arange(640.0).view(40, 16).half() * 2
    check(target, PAGED, arguments)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_late_keys_that_outweigh_the_others_in_some_rows(target, dtype):
    """Hopper guesses that no row max moves. Whether a row's neighbours spoil the guess must change none of its bits."""
    arguments = INVARIANT.but(lengths=[(32, 1152)], kv_heads=1, head_dim=64, dtype=dtype).arguments()
    q, pages = arguments["q"], arguments["page_table"][0].long()
    q[..., 0] = torch.linspace(0, 8, 32)[:, None]
    for page, size in ((9, 6), (26, 9), (35, 20), (60, 400)):
        arguments["k_cache"][pages[page], 3, 0, 0] = size
    together = check(target, PAGED, arguments)
    alone = {
        "q_indptr": None,
        "kv_lens": torch.arange(1121, 1153, dtype=torch.int32),
        "page_table": arguments["page_table"].expand(32, -1),
    }
    decoded = check(target, PAGED, arguments | alone)
    if target.has_our_kernels:
        assert_same(decoded, together)


def test_values_near_the_top_of_fp16(target):
    """The weighted sum passes 65,504 long before it is divided, so a partial one can't be kept in fp16."""
    arguments = HALF.but(lengths=[(1, 1500), (20, 1500)], kv_heads=1).arguments()
    arguments["q"].zero_()
    arguments["v_cache"].fill_(60_000)
    assert_within_a_step(run(target, PAGED, target.put_all(arguments))[0], 60_000)


def test_the_soft_cap_holds_for_scores_far_above_it(target):
    arguments = Batch().arguments()
    _, lse = check(target, PAGED, {**arguments, "q": arguments["q"] * 1024, "soft_cap": 50.0})
    assert lse.max() < 50 + math.log(300)


@pytest.mark.parametrize("order", ["prefix", "suffix"])
def test_states_from_different_back_ends_merge(target, order):
    """One back end attends to a prefix and another to the rest. Merged, they are one pass over all the keys."""
    whole = Batch([(1, 200), (20, 150)]).arguments()
    prefix = {**whole, "kv_lens": torch.full_like(whole["kv_lens"], 96), "causal": False}
    suffix = {**whole, "kv_lens": whole["kv_lens"] - 96, "page_table": whole["page_table"][:, 6:]}
    ours, theirs = (prefix, suffix) if order == "prefix" else (suffix, prefix)
    a, a_lse = run(target, PAGED, target.put_all(ours))
    b, b_lse = run(Target("reference"), PAGED, theirs)
    for merger in targets_for("merge_states"):
        if merger.device == target.device and not merger.absent:
            states = merger.put_all({"a": a, "a_lse": a_lse, "b": b, "b_lse": b_lse})
            assert_right(PAGED, whole, run(merger, "merge_states", states))


def alone(arguments, request):
    """One request of a batch, with tensors of its own sizes."""
    begin, end = arguments["q_indptr"][request : request + 2].tolist()
    kv_lens = arguments["kv_lens"][request : request + 1]
    table = arguments["page_table"][request : request + 1, : -(-int(kv_lens) // arguments["k_cache"].shape[1])]
    changes = {"q": arguments["q"][begin:end], "page_table": table, "kv_lens": kv_lens}
    return {**arguments, **changes, "q_indptr": indptr([end - begin])}, slice(begin, end)


@pytest.mark.parametrize("queries", [1, 4, *(pytest.param(count, marks=pytest.mark.big) for count in (40, 2048))])
def test_a_long_request_has_the_same_bits_beside_short_ones(target, queries):
    """With `batch_invariant`, a request of 2,048 tokens is split the same way alone and beside 31 short ones."""
    lengths = [(1 + i % 3 * (i % 4), 9 + i) for i in range(31)]
    arguments = INVARIANT.but(lengths=[*lengths[:13], (queries, 2048), *lengths[13:]], kv_heads=1).arguments()
    together = check(target, PAGED, arguments)
    for request in (13, 0, 2):
        single, rows = alone(arguments, request)
        assert_same(run(target, PAGED, target.put_all(single)), [result[rows] for result in together])


@pytest.mark.parametrize("keys", [150, pytest.param(1300, marks=pytest.mark.big)])
def test_a_token_has_the_same_bits_in_prefill_in_chunks_and_in_decode(target, keys):
    arguments = INVARIANT.but(lengths=[(keys, keys)], kv_heads=1).arguments()
    prefill = check(target, PAGED, arguments)
    ends = [1, 2, 5, 64, 65, 69, 127, 128, 129, keys - 3, keys - 1, keys]
    # Each chunk is a request of its own, over the same pages.
    chunks = {
        **arguments,
        "q_indptr": torch.tensor([0, *ends], dtype=torch.int32),
        "kv_lens": torch.tensor(ends, dtype=torch.int32),
        "page_table": arguments["page_table"].expand(len(ends), -1),
    }
    last_rows = [end - 1 for end in ends]
    chunked = check(target, PAGED, chunks)
    decoded = check(target, PAGED, {**chunks, "q": arguments["q"][last_rows], "q_indptr": None})
    # The contract asks only that other requests don't matter. Our kernels promise this too.
    if target.has_our_kernels:
        assert_same(chunked, prefill)
        assert_same(decoded, [result[last_rows] for result in prefill])
