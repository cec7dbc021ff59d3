"""Attention as an engine drives it: plans, graphs and workspaces."""

import pytest
import torch

import warpwave
from warpwave.conformance.harness import assert_right, assert_same, blank_outputs, check, example, refill, run
from warpwave.ops.attention.batches import Batch
from warpwave.ops.attention.cases import ATTENTION_OPS, plan_for
from warpwave.testing.layouts import LAYOUTS, Arena, Layout

pytestmark = pytest.mark.ops("paged_attention")

PAGED = "paged_attention"
# Steps of one engine: the same shapes, with the work of each kind coming and going.
STEPS = [
    Batch(lengths, kv_heads=1, longest=700, padding=(0, 40 - sum(queries for queries, _ in lengths)), seed=seed)
    for seed, lengths in enumerate(
        [
            [(1, 20), (1, 3), (1, 9), (0, 0)],
            [(1, 700), (30, 650), (2, 40), (7, 7)],
            [(0, 0), (0, 0), (0, 0), (40, 300)],
            [(4, 90), (1, 0), (1, 699), (3, 500)],
        ]
    )
]
PLANNED = {
    "mixed": Batch(padding=(1, 2)),
    "split": Batch([(1, 1500), (9, 1200)], kv_heads=1),
    "csr": Batch(table="csr", page_size=1),
    "window": Batch(features=["window"]),
    "both_windows": Batch(features=["both_windows"]),
    "invariant": Batch(features=["invariant"]),
    "features": Batch(features=["window", "soft_cap", "sinks", "alibi", "mask"]),
    "fp8": Batch(kv_dtype=torch.float8_e4m3fn, features=["scales", "scale"]),
    "no_requests": Batch([], padding=(0, 2)),
}


@pytest.mark.parametrize("name", PLANNED)
def test_a_plan_gives_the_bits_of_the_plain_call_in_every_layer(target, name):
    arguments = PLANNED[name].arguments()
    plan, rest = plan_for(target, target.put_all(arguments))
    for sign in (1, -1):
        layer = {**arguments, "q": arguments["q"] * sign}
        results = plan.run(**{**rest, "q": target.put(layer["q"])}, out=blank_outputs(target, PAGED, layer))
        assert_same(results, check(target, PAGED, layer))


def test_a_plan_for_one_query_each(target):
    arguments = {**Batch([(1, 300), (1, 0), (1, 17)]).arguments(), "q_indptr": None}
    placed = target.put_all(arguments)
    plan = warpwave.plan_attention(
        placed["page_table"], placed["kv_lens"], q_heads=8, kv_heads=2, page_size=16, backend=target.backend
    )
    out = plan.run(placed["q"], placed["k_cache"], placed["v_cache"])
    assert_same([out], check(target, PAGED, arguments)[:1])


def test_a_plan_from_strided_int64_tensors(target):
    arguments = PLANNED["csr"].arguments()
    placed = target.put_all(arguments)
    for name in ("page_table", "kv_lens", "q_indptr", "page_indptr"):
        placed[name] = Arena().place(placed[name].long(), LAYOUTS["stepped"])
    plan, rest = plan_for(target, placed)
    assert_right(PAGED, arguments, plan.run(**rest))


def test_a_plan_keeps_its_lengths_until_it_is_updated(target):
    before, after = STEPS[1].arguments(), STEPS[3].arguments()
    static = target.put_all(before)
    plan, rest = plan_for(target, static)
    refill(static, {name: after[name] for name in ("kv_lens", "q_indptr")})
    assert_right(PAGED, before, plan.run(**rest))
    refill(static, after)
    plan.update()
    assert_right(PAGED, after, plan.run(**rest))


def test_a_plan_reads_the_page_table_at_each_run(target):
    arguments = Batch([(1, 64), (9, 64)]).arguments()
    static = target.put_all(arguments)
    plan, rest = plan_for(target, static)
    arguments["page_table"] = arguments["page_table"].flip(0)
    refill(static, arguments)
    assert_right(PAGED, arguments, plan.run(**rest))


@pytest.mark.parametrize("how", ["new_plans", "update"])
def test_each_run_sees_its_own_plan_while_the_host_runs_ahead(target, how):
    """Behind a long kernel: plan A, run, plan B, run, with no synchronisation. B must not overwrite A early."""
    steps = [step.arguments() for step in STEPS]
    placed, static = [target.put_all(step) for step in steps], target.put_all(steps[0])
    plan, rest = plan_for(target, static)
    plan.run(**rest)
    results = []
    target.stall()
    for step in placed:
        refill(static, step)
        if how == "update":
            plan.update()
        else:
            plan, rest = plan_for(target, static)
        results.append(plan.run(**rest))
    for step, result in zip(steps, results, strict=True):
        assert_right(PAGED, step, result)


def test_planning_from_device_tensors_never_synchronises(target):
    """Lengths that live on the GPU are planned there. Torch's sync debug mode makes any copy back an error."""
    warm, rest = plan_for(target, target.put_all(STEPS[0].arguments()))
    warm.run(**rest)
    arguments = STEPS[1].arguments()
    placed = target.put_all(arguments)
    with target.never_synchronizing():
        plan, rest = plan_for(target, placed)
        plan.update()
        results = plan.run(**rest)
    assert_right(PAGED, arguments, results)


@pytest.mark.parametrize("planning", ["none", "outside", "captured"])
def test_one_graph_serves_every_step(target, planning):
    static = target.put_all(STEPS[0].arguments())
    out = blank_outputs(target, PAGED, static)
    plan, rest = plan_for(target, static)

    def work():
        if planning == "captured":
            plan.update()
        return run(target, PAGED, static, out) if planning == "none" else plan.run(**rest, out=out)

    replay = target.capture(work)
    for step in (*STEPS[1:], STEPS[0]):
        arguments = step.arguments()
        refill(static, arguments)
        if planning == "outside":
            plan.update()
        replay()
        assert_same(out, check(target, PAGED, arguments))


def test_a_plan_refuses_tensors_of_other_shapes(target):
    plan, rest = plan_for(target, target.put_all(Batch().arguments()))
    for q in (rest["q"][1:], rest["q"][:, :4]):
        with pytest.raises(ValueError, match="paged_attention: q .*expected those of the plan"):
            plan.run(**{**rest, "q": q})


def workspace_size(target, op, arguments, **options):
    return warpwave.workspace_size(getattr(warpwave, op), **arguments, **options, backend=target.backend)


@pytest.mark.ops(*ATTENTION_OPS)
@pytest.mark.parametrize("share", ["all", "all_unaligned", "half", "sixteenth", "100_bytes", "nothing"])
def test_any_workspace_will_do(target, op, share):
    """It starts as garbage, and is used again as the first call left it."""
    calls = [example(op), example(op, seed=1)]
    if op == PAGED:
        calls[0] = Batch([(1, 2500), (9, 1500), (1, 5), (2, 700)], kv_heads=1).arguments()
    full = workspace_size(target, op, target.put_all(calls[0]))
    size = {"half": full // 2, "sixteenth": full // 16, "100_bytes": 100, "nothing": 0}.get(share, full)
    arena = Arena()
    garbage = torch.full((size,), 255, dtype=torch.uint8, device=target.device)
    workspace = arena.place(garbage, Layout(offset=int(share == "all_unaligned")), "workspace")
    for arguments in calls:
        placed = {**target.put_all(arguments), "workspace": workspace}
        assert_right(op, arguments, run(target, op, placed, blank_outputs(target, op, arguments)))
    arena.assert_intact()


@pytest.mark.parametrize("window", [None, 1030])
@pytest.mark.parametrize("page_size", [16, 48])
def test_requests_of_many_pages_that_are_not_split(target, page_size, window):
    """Decode looks pages up 512 keys at a time, from the first key in sight."""
    batch = Batch([(1, keys) for keys in (512, 513, 1024, 1025, 1700)], kv_heads=1, page_size=page_size)
    check(target, PAGED, {**batch.arguments(), "window_left": window, "workspace": torch.empty(0, dtype=torch.uint8)})


def test_the_workspace_size_depends_on_shapes_alone(target):
    assert len({workspace_size(target, PAGED, target.put_all(step.arguments())) for step in STEPS}) == 1


def test_the_workspace_does_not_grow_with_the_square_of_the_length(target):
    def size(length):
        cache = torch.empty(length // 16, 16, 8, 128, dtype=torch.bfloat16, device="meta")
        shapes = {"page_table": (1, length // 16), "kv_lens": (1,), "q_indptr": (2,)}
        indices = {name: torch.empty(shape, dtype=torch.int32, device="meta") for name, shape in shapes.items()}
        arguments = {"q": cache.new_empty(length, 32, 128), "k_cache": cache, "v_cache": cache, **indices}
        return workspace_size(target, PAGED, arguments, arch=target.arch)

    # Linear would be 16 times, and quadratic 256.
    assert size(131_072) <= 32 * size(8192)


@pytest.mark.big
def test_a_large_decode_graph_with_little_scratch(target):
    """528 requests of 64 query and 4 KV heads of 256, with 1 MiB: too little for one partial state of each."""
    batch = Batch([(1, 1 + i % 7) for i in range(527)] + [(1, 1500)], kv_heads=4, group=16, head_dim=256)
    arguments, arena = {**batch.arguments(), "q_indptr": None}, Arena()
    placed = target.put_all(arguments)
    static = {**placed, "kv_lens": torch.ones_like(placed["kv_lens"])}
    static["workspace"] = arena.place(target.put(torch.zeros(2**20, dtype=torch.uint8)), name="workspace")
    out = blank_outputs(target, PAGED, arguments)
    replay = target.capture(lambda: run(target, PAGED, static, out))
    static["kv_lens"].copy_(placed["kv_lens"])
    replay()
    arena.assert_intact()
    assert_right(PAGED, placed, out)
