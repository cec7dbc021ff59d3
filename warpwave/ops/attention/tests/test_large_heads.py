"""Heads over 256, which have a kernel of their own."""

import pytest
import torch

import warpwave
from warpwave.conformance.harness import assert_right, assert_same, blank_outputs, check, refill, run
from warpwave.ops.attention.batches import Batch
from warpwave.ops.attention.cases import plan_for
from warpwave.testing.accuracy import assert_accurate
from warpwave.testing.layouts import LAYOUTS, Arena

pytestmark = pytest.mark.ops("paged_attention")

PAGED = "paged_attention"
# Narrow, two wide tiles, empty, one wide tile that is nearly empty, no keys, and more queries than keys.
_LENGTHS = ((1, 77), (19, 70), (0, 0), (5, 33), (1, 0), (4, 2))
LARGE = Batch(_LENGTHS, head_dim=512, padding=(1, 2))
SPLIT = LARGE.but(lengths=((1, 1100), (5, 600), (2, 9)), kv_heads=1)
_ALL = ["window", "soft_cap", "sinks", "alibi", "mask", "ranges"]
BATCHES = {
    "plain": LARGE,
    "split_sinks": SPLIT.but(features=["sinks"]),
    "two_passes": LARGE.but(lengths=((50, 140),), kv_heads=1),
    "full": LARGE.but(features=["full"]),
    "window_sinks": LARGE.but(features=["window", "sinks"]),
    "all_fp16_ragged": LARGE.but(dtype=torch.float16, table="ragged", features=_ALL),
    "fp8_csr_page3": LARGE.but(kv_dtype=torch.float8_e4m3fn, table="csr", page_size=3, features=["head_scales"]),
    "fp8_queries": LARGE.but(kv_dtype=torch.float8_e5m2, features=["fp8_q", "scales"]),
    "qk264_v392": LARGE.but(head_dim=264, v_head_dim=392),
    "qk512_v64": SPLIT.but(v_head_dim=64),
}


@pytest.mark.parametrize("name", BATCHES)
def test_large_heads(target, name):
    check(target, BATCHES[name].op, BATCHES[name].arguments())


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "sm_100a", "sm_120", "gfx942", "gfx950"])
def test_heads_of_512_have_a_kernel(arch, monkeypatch):
    monkeypatch.setenv("WARPWAVE_STRICT", "1")
    monkeypatch.delenv("WARPWAVE_BACKEND", raising=False)
    assert warpwave.workspace_size(warpwave.paged_attention, **LARGE.arguments(), arch=arch) > 0


@pytest.mark.parametrize(("group", "columns"), [(64, 512), (4, 512), (4, 448)])
def test_keys_and_values_in_one_tensor(target, group, columns):
    """As in DeepSeek V4. The bits are those of a copy, which is read apart from the keys."""
    batch = Batch([(1, 300), (2, 70)], kv_heads=1, group=group, head_dim=512, features=["sinks"])
    arguments = {**batch.arguments(), "window_left": 127}
    apart = check(target, PAGED, {**arguments, "v_cache": arguments["k_cache"][..., :columns].clone()})
    placed = target.put_all(arguments)
    assert_same(run(target, PAGED, {**placed, "v_cache": placed["k_cache"][..., :columns]}), apart)


def test_values_that_only_start_where_the_keys_do(target):
    placed = target.put_all(LARGE.arguments())
    keys = placed["k_cache"].nan_to_num(0)
    placed.update(k_cache=keys, v_cache=keys[:, :, :1].expand_as(keys))
    assert_right(PAGED, placed, run(target, PAGED, placed))


def test_large_heads_in_any_layout(target):
    arguments, arena = SPLIT.arguments(), Arena()
    placed = target.put_all(arguments)
    placed |= {name: arena.place(placed[name], LAYOUTS["stepped"], name) for name in ("q", "k_cache", "v_cache")}
    out = [arena.place(blank, LAYOUTS["odd_pitch"]) for blank in blank_outputs(target, PAGED, arguments)]
    assert_right(PAGED, arguments, run(target, PAGED, placed, out))
    arena.assert_intact()


def test_one_plan_and_one_graph_serve_large_heads_at_any_lengths(target):
    steps = [LARGE.but(lengths=x, kv_heads=1, longest=560) for x in ([(1, 9), (5, 5)], [(5, 560), (1, 530)])]
    static = target.put_all(steps[0].arguments())
    out, (plan, rest) = blank_outputs(target, PAGED, static), plan_for(target, static)
    replay = target.capture(lambda: plan.run(**rest, out=out))
    arguments = steps[1].arguments()
    refill(static, arguments)
    plan.update()
    replay()
    assert_same(out, check(target, PAGED, arguments))


@pytest.mark.parametrize("size", [0, 2**17])
def test_large_heads_with_little_scratch(target, size):
    arguments, arena = SPLIT.arguments(), Arena()
    workspace = arena.place(torch.full((size,), 255, dtype=torch.uint8, device=target.device), name="workspace")
    assert_right(PAGED, arguments, run(target, PAGED, {**target.put_all(arguments), "workspace": workspace}))
    arena.assert_intact()


def test_garbage_indices_beside_large_heads_touch_nothing_outside(target):
    arguments = LARGE.but(kv_heads=1).arguments()
    for name in ("page_table", "kv_lens", "q_indptr"):
        for garbage in (-1, 2**31 - 1):
            arena, spoiled = Arena(), arguments[name].clone()
            spoiled[1::2] = garbage
            out = [arena.place(blank) for blank in blank_outputs(target, PAGED, arguments)]
            run(target, PAGED, target.put_all({**arguments, name: spoiled}), out)
            arena.assert_intact()


def test_a_token_of_a_large_head_has_the_same_bits_in_prefill_and_in_decode(target):
    arguments = Batch([(40, 600)], kv_heads=1, head_dim=512, features=["invariant", "sinks"]).arguments()
    arguments["window_left"] = 70
    prefill, rows = check(target, PAGED, arguments), torch.tensor([0, 15, 16, 22, 39])
    apart = {"q": arguments["q"][rows], "kv_lens": (561 + rows).int(), "q_indptr": None}
    decoded = check(target, PAGED, {**arguments, **apart, "page_table": arguments["page_table"].expand(len(rows), -1)})
    if target.has_our_kernels:
        assert_same(decoded, [result[rows] for result in prefill])


def test_small_weights_of_a_large_head_survive_float16(target):
    """One score is 0, with a value of 0. The other keys' weights are under float16's least number."""
    arguments = BATCHES["all_fp16_ragged"].but(lengths=[(1, 200)], kv_heads=1, padding=(0, 0), features=[]).arguments()
    arguments["q"].zero_()[..., 0] = 1
    arguments["k"].zero_()[3:, :, 0] = -18
    arguments["v"].zero_()[3:] = 60_000
    out, _ = run(target, "ragged_attention", target.put_all({**arguments, "scale": 1.0}))
    share = 199 * torch.tensor(-18.0, dtype=torch.float64).exp()
    exact = (60_000 * share / (1 + share)).expand(out.shape)
    assert_accurate(out, exact, exact)
