"""The fused experts."""

import pytest
import torch

import warpwave
from warpwave.conformance.harness import CASES, assert_right, assert_same, blank_outputs, check, refill, run
from warpwave.conformance.refusals import Refusals
from warpwave.conformance.targets import Target
from warpwave.ops.moe.cases import MoeCase
from warpwave.testing.accuracy import bits
from warpwave.testing.case import DTYPES, Fuzz
from warpwave.testing.layouts import LAYOUTS, Arena, Layout

MOE = "moe"
pytestmark = pytest.mark.ops(MOE)

SMALL = MoeCase()
either_kind = pytest.mark.parametrize("fp8", [False, True], ids=["16_bits", "fp8"])


def big(*values):
    return pytest.param(*values, marks=pytest.mark.big)


@pytest.mark.smoke
@either_kind
@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_dtypes(target, dtype, fp8):
    check(target, MOE, SMALL.but(dtype=DTYPES[dtype], fp8=fp8).arguments(), on_host=True)


@pytest.mark.may_decline
@pytest.mark.parametrize("changes", [{"dtype": torch.float32}, {"hidden": 77, "intermediate": 13}], ids=["fp32", "odd"])
def test_float32_and_odd_sizes(target, changes):
    check(target, MOE, SMALL.but(**changes).arguments())


@either_kind
@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh"])
def test_activations(target, activation, fp8):
    check(target, MOE, {**SMALL.but(fp8=fp8).arguments(), "activation": activation})


def test_the_two_gelus_are_told_apart(target):
    """At a gate of -3 they differ by a tenth. Identity matrices pass it straight through."""
    identity = torch.eye(64, dtype=torch.float16)
    arguments = {
        **SMALL.but(experts=1, top_k=1, hidden=64, intermediate=64, dtype=torch.float16).arguments(),
        "x": torch.full((9, 64), -3.0, dtype=torch.float16),
        "gate_up": torch.cat([identity, identity])[None],
        "down": identity[None],
    }
    for activation in ("gelu", "gelu_tanh"):
        check(target, MOE, {**arguments, "activation": activation})


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_expert_weights_of_16_bits(target, dtype):
    arguments = SMALL.arguments()
    check(target, MOE, {**arguments, "expert_weights": arguments["expert_weights"].to(DTYPES[dtype])})


@pytest.mark.parametrize(
    ("hidden", "intermediate", "fp8"),
    [
        *((hidden, intermediate, False) for hidden, intermediate in [(40, 8), (64, 64), (328, 200), (256, 384)]),
        (128, 128, True),
        (384, 256, True),
        big(1096, 1416, False),
        big(2048, 768, False),
        big(1664, 1152, True),
    ],
)
def test_sizes(target, hidden, intermediate, fp8):
    check(target, MOE, SMALL.but(experts=3, hidden=hidden, intermediate=intermediate, fp8=fp8).arguments())


@either_kind
@pytest.mark.parametrize("average", [4, 24, 50, 100, 260])
@pytest.mark.parametrize("size", ["small", big("large")])
def test_each_average_load(target, size, average, fp8):
    """Kernels choose their tiles by the rows that an expert gets on average."""
    case = MoeCase(average * 3 // 2, 3, 2, 72, 40, fp8=fp8)
    if size == "large":
        case = MoeCase(average * 4 + 1, 16, 4, 648, 328, fp8=fp8)
    check(target, MOE, case.arguments())


@pytest.mark.smoke
@either_kind
def test_experts_with_no_rows_one_row_and_hundreds(target, fp8):
    case = MoeCase(loads=(0, 1, 0, 300, 17, 0), hidden=72, intermediate=40, fp8=fp8)
    check(target, MOE, case.arguments(), on_host=True)


@pytest.mark.big
@either_kind
@pytest.mark.parametrize("idle", [0, 40, 300])
def test_loads_at_the_edges_of_tiles(target, idle, fp8):
    """Idle experts lower the average, and so the tile, under the same loads."""
    loads = [edge + step for edge in (8, 16, 32, 64, 128, 144, 256, 288) for step in (-1, 0, 1)]
    check(target, MOE, MoeCase(loads=[*loads, *[0] * idle], top_k=4, fp8=fp8).arguments())


@pytest.mark.parametrize(
    ("tokens", "experts", "top_k", "fp8"),
    [
        (1, 1, 1, False),
        (1, 300, 8, False),
        (3, 20, 17, False),
        big(100, 256, 8, True),
        big(700, 512, 10, False),
        big(50, 1030, 3, False),
        big(9001, 7, 6, False),
    ],
)
def test_counts_of_tokens_experts_and_choices(target, tokens, experts, top_k, fp8):
    check(target, MOE, MoeCase(tokens, experts, top_k, 72, 24, fp8=fp8).arguments())


@either_kind
def test_skipped_ids_add_nothing_and_repeats_are_summed(target, fp8):
    arguments = SMALL.but(top_k=3, fp8=fp8).arguments()
    ids = arguments["expert_ids"]
    ids[0, 1] = ids[4, 0] = ids[5] = -1
    ids[2], ids[3, 2] = 4, ids[3, 0]
    arguments["expert_weights"][ids < 0] = arguments["x"][5] = torch.nan
    (out,) = check(target, MOE, arguments)
    assert not out[5].any()
    ids.fill_(-1)
    (out,) = check(target, MOE, arguments)
    assert not out.any()


@either_kind
def test_every_choice_of_every_token_may_be_one_expert(target, fp8):
    arguments = SMALL.but(tokens=11, experts=8, top_k=7, fp8=fp8).arguments()
    arguments["expert_ids"].fill_(6)
    check(target, MOE, arguments)


@either_kind
def test_the_ranks_of_expert_parallelism(target, fp8):
    arguments = SMALL.but(tokens=20, experts=3, top_k=4, global_experts=12, fp8=fp8).arguments()
    check(target, MOE, arguments)
    for nowhere in (torch.full((12,), -1), torch.zeros(0, dtype=torch.int32)):
        (out,) = check(target, MOE, {**arguments, "expert_map": nowhere})
        assert not out.any()


@pytest.mark.parametrize("name", ["expert_ids", "mapped_ids", "expert_map"])
def test_garbage_ids_are_skipped(target, name):
    arguments = SMALL.but(tokens=12, global_experts=None if name == "expert_ids" else 8).arguments()
    name = name.replace("mapped", "expert")
    end = len(arguments.get("expert_map", range(5))) if name == "expert_ids" else 5
    spoiled = arguments[name].long()
    spoiled.view(-1)[1:8] = torch.tensor([-2, end, -(2**31), 2**31 - 1, 2**32 + 1, -(2**63), 2**63 - 1])
    arguments[name], arena = spoiled, Arena()
    out = [arena.place(blank) for blank in blank_outputs(target, MOE, arguments)]
    assert_right(MOE, arguments, run(target, MOE, arena.place_all(target.put_all(arguments)), out))
    arena.assert_intact()


@either_kind
def test_nan_stays_in_its_own_token_and_in_idle_experts(target, fp8):
    arguments = MoeCase(loads=(7, 0, 9, 0), fp8=fp8).arguments()
    (clean,) = check(target, MOE, arguments)
    arguments["x"][3] = torch.nan
    for name in ("gate_up", "down"):
        bits(arguments[name])[1::2] = -1
    (out,) = run(target, MOE, target.put_all(arguments))
    others = [token for token in range(len(out)) if token != 3]
    assert out[3].isnan().all()
    assert_same([out[others]], [clean[others]])


def test_fp8_groups_that_are_zero_tiny_or_large(target):
    arguments = SMALL.but(hidden=256, fp8=True).arguments()
    x = arguments["x"]
    x[0], x[1, :128], x[2], x[3] = 0, 0, x[2] * 1e-6, x[3] * 1e4
    (out,) = check(target, MOE, arguments)
    assert not out[0].any()


def test_fp8_scales_and_the_map_may_be_strided(target):
    arguments, arena = SMALL.but(fp8=True, intermediate=256, global_experts=7).arguments(), Arena()
    placed = target.put_all(arguments)
    for name, layout in {"gate_up_scale": "transposed", "down_scale": "odd_pitch", "expert_map": "stepped"}.items():
        placed[name] = arena.place(placed[name], LAYOUTS[layout], name)
    assert_same(run(target, MOE, placed), check(target, MOE, arguments))


@either_kind
def test_one_graph_serves_any_routing(target, fp8):
    steps = [MoeCase(loads=loads, fp8=fp8).arguments() for loads in [(10, 10, 10, 10), (0, 40, 0, 0), (1, 0, 3, 36)]]
    steps.append({**steps[0], "expert_ids": torch.full_like(steps[0]["expert_ids"], -1)})
    static = target.put_all(steps[0])
    out = blank_outputs(target, MOE, static)
    replay = target.capture(lambda: run(target, MOE, static, out))
    for step in steps[::-1]:
        refill(static, step)
        replay()
        assert_right(MOE, step, out)


@either_kind
@pytest.mark.parametrize("share", ["all", "all_unaligned", "half", "nothing"])
def test_any_workspace_will_do(target, share, fp8):
    """It starts as garbage, and is used again as the first call left it."""
    calls = [SMALL.but(fp8=fp8, seed=seed).arguments() for seed in range(2)]
    full = warpwave.workspace_size(warpwave.moe, **target.put_all(calls[0]), backend=target.backend)
    size, arena = {"half": full // 2, "nothing": 0}.get(share, full), Arena()
    garbage = target.put(torch.full((size,), 255, dtype=torch.uint8))
    workspace = arena.place(garbage, Layout(offset=int(share == "all_unaligned")), "workspace")
    for arguments in calls:
        placed = {**target.put_all(arguments), "workspace": workspace}
        assert_right(MOE, arguments, run(target, MOE, placed, blank_outputs(target, MOE, arguments)))
    arena.assert_intact()


@pytest.mark.big
def test_experts_past_two_to_the_31_elements(target):
    """DeepSeek-V3's experts pass that offset at the 74th. Here three small ones lie 2**30 elements apart."""
    arguments = SMALL.but(experts=3).arguments()
    placed, memory = target.put_all(arguments), torch.empty(2**31 + 2**17, dtype=torch.bfloat16, device=target.device)
    for name, start in (("gate_up", 0), ("down", 2**16)):
        dense = placed[name]
        placed[name] = memory.as_strided(dense.shape, (2**30, *dense.stride()[1:]), start).copy_(dense)
    assert_right(MOE, arguments, run(target, MOE, placed))


@pytest.mark.smoke
@pytest.mark.ops("moe")
@pytest.mark.parametrize("fp8", [False, True])
def test_smoke_moe(target, op, fp8):
    check(target, op, MoeCase(fp8=fp8).arguments(), on_host=True)


@pytest.mark.ops("moe")
def test_fp8_weights_need_their_scales(target, op):
    refusals = Refusals(target, op, MoeCase(fp8=True).arguments())
    refusals.expect(TypeError, "gate_up_scale is None", gate_up_scale=None)
    refusals.expect(ValueError, "down_scale has shape", down_scale=refusals.placed["down_scale"].mT)
    refusals.finish()


@pytest.mark.parametrize("name", ["gate_up_scale", "down_scale"])
def test_the_tolerance_of_fp8_experts_catches_one_wrong_block_scale(name):
    arguments = MoeCase(hidden=384, intermediate=256, fp8=True).arguments()
    wrong = arguments[name].clone()
    wrong[0, 1, 1] *= 2
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_right("moe", arguments, run(Target("reference"), "moe", {**arguments, name: wrong}))


@pytest.mark.ops("moe")
def test_an_intermediate_that_lies_between_two_fp8_codes(target, op):
    """One of this token's largest takes the other code if the gate is rounded too, which halves the row's error."""
    arguments = CASES[op].fuzz(op, Fuzz(237, CASES[op].dtypes, is_long=True))
    check(target, op, arguments | {name: arguments[name][233:234] for name in ("x", "expert_ids", "expert_weights")})


def test_short_rows_where_a_twice_rounded_activation_is_right_by_luck(target):
    """Held to that, torch's own matmuls with a fused activation missed the bound on a row of eight."""
    check(target, MOE, CASES[MOE].fuzz(MOE, Fuzz(2245, CASES[MOE].dtypes, is_long=True)))
