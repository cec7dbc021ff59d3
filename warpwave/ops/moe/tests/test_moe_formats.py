"""The experts' formats, biases and activations, and small batches."""

import pytest
import torch

from warpwave.conformance.harness import assert_right, blank_outputs, check, refill, run
from warpwave.conformance.refusals import Refusals
from warpwave.conformance.targets import is_small
from warpwave.ops.linear.cases import GPT_OSS, KINDS
from warpwave.ops.moe import oracle
from warpwave.ops.moe.cases import MoeCase
from warpwave.testing.accuracy import assert_accurate, assert_same_bits
from warpwave.testing.case import DTYPES
from warpwave.testing.layouts import LAYOUTS, Arena

pytestmark = pytest.mark.ops("moe")

# Neither size is a multiple of 128.
CUT = MoeCase(tokens=7, experts=4, hidden=160, intermediate=192)
WHOLE = CUT.but(hidden=256, intermediate=128)
FAMILIES = {"plain": CUT, "fp8": WHOLE.but(fp8=True), "mxfp4": CUT.but(kind="mxfp4")}
each_family = pytest.mark.parametrize("case", FAMILIES.values(), ids=FAMILIES)


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("dtype", ["bf16", pytest.param("fp16", marks=pytest.mark.big)])
def test_each_format(target, op, kind, dtype):
    check(target, op, CUT.but(kind=kind, dtype=DTYPES[dtype]).arguments())


@pytest.mark.parametrize("kind", ["fp8_tensor", "fp8_channel"])
def test_row_scales_with_quantised_inputs(target, op, kind):
    check(target, op, WHOLE.but(kind=kind, bias=True).arguments())


@pytest.mark.parametrize("interleaved", [False, True])
def test_the_gate_and_the_up_projection_may_have_a_scale_each(target, op, interleaved):
    arguments = CUT.but(kind="nvfp4").arguments() | {"interleaved": interleaved, "down_global_scale": 0.001}
    pairs = arguments["gate_up_global_scale"][:, :2] * torch.tensor([1.0, 3])
    check(target, op, arguments | {"gate_up_global_scale": pairs})


@pytest.mark.smoke
@pytest.mark.parametrize("kind", ["plain", "mxfp4"])
def test_the_layer_of_gpt_oss(target, op, kind):
    check(target, op, CUT.but(kind=kind, bias=True).arguments() | GPT_OSS, on_host=True)


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_clamp_on_fp8_blocks(target, op, interleaved):
    check(target, op, FAMILIES["fp8"].arguments() | {"limit": 0.5, "interleaved": interleaved})


@each_family
def test_relu2(target, op, case):
    check(target, op, case.but(activation="relu2").arguments())


@pytest.mark.parametrize("loads", [(0, 1, 70, 9)] if is_small() else [(3, 0, 2), (9, 8, 0), (0, 1, 70, 9), (300, 129)])
def test_4_bit_experts_with_uneven_loads(target, op, loads):
    check(target, op, CUT.but(kind="int4", loads=loads).arguments())


@pytest.mark.parametrize("kind", ["mxfp4", "nvfp4", "int4_zero_points"])
@pytest.mark.parametrize("ids", [[3, 0, 2], [1, -1, 1]], ids=str)
def test_one_token_through_4_bit_experts(target, op, kind, ids):
    arguments = CUT.but(kind=kind, tokens=1, top_k=3, bias=True, hidden=384, intermediate=256).arguments()
    check(target, op, arguments | {"expert_ids": torch.tensor([ids], dtype=torch.int32)})


@pytest.mark.big
@pytest.mark.parametrize("tokens", [1, 16, 200])
def test_the_sizes_of_gpt_oss(target, op, tokens):
    if not target.is_gpu:
        pytest.skip("only a GPU's kernels change with these sizes")
    check(target, op, MoeCase(tokens, 8, 4, 2880, 2880, kind="mxfp4", bias=True).arguments() | GPT_OSS)


@pytest.mark.parametrize("layout", ["sliced", "transposed"])
def test_4_bit_experts_in_any_layout(target, op, layout):
    arguments, arena = CUT.but(kind="int4_zero_points", bias=True, hidden=64, intermediate=32).arguments(), Arena()
    assert_right(op, arguments, run(target, op, arena.place_all(target.put_all(arguments), LAYOUTS[layout])))
    arena.assert_intact()


def test_blocks_that_tensor_parallelism_has_cut(target, op):
    """Two ranks share three blocks. Their parts add up to the whole layer."""
    whole = MoeCase(tokens=5, experts=3, hidden=128, intermediate=384, fp8=True).arguments()
    gate_up_scale = whole["gate_up_scale"].repeat_interleave(2, 1)
    down_scale = whole["down_scale"].repeat_interleave(2, 2)
    total = 0
    for rank in range(2):
        shard = {
            name: tensor.unflatten(1, (2, 2, -1))[:, :, rank].flatten(1, 2)
            for name, tensor in (("gate_up", whole["gate_up"]), ("gate_up_scale", gate_up_scale))
        }
        shard |= {"down": whole["down"].chunk(2, 2)[rank], "down_scale": down_scale.chunk(2, 2)[rank]}
        total += check(target, op, whole | shard)[0].cpu()
    assert_accurate(total, *(oracle.moe(dtype, **whole) for dtype in (torch.float64, torch.bfloat16)))


@each_family
def test_a_batch_too_small_to_sort(target, op, case):
    """Its graph replays with repeated, skipped and garbage ids."""
    arguments = case.but(tokens=2, experts=48, top_k=3, hidden=128, intermediate=128).arguments()
    arguments["expert_ids"] = arguments["expert_ids"].long()
    static = target.put_all(arguments)
    out = blank_outputs(target, op, static)
    replay = target.capture(lambda: run(target, op, static, out))
    for ids in ([[47, 3, 47], [0, 3, -1]], [[48, -2, 2**32 + 1], [-(2**63), 5, 2**31]]):
        step = arguments | {"expert_ids": torch.tensor(ids)}
        refill(static, step)
        replay()
        assert_right(op, step, out)


@each_family
def test_batch_invariant_bits(target, op, case):
    placed = target.put_all(case.but(tokens=40, hidden=384, intermediate=128).arguments() | {"batch_invariant": True})
    (whole,) = run(target, op, placed)
    for part in (slice(0, 1), slice(5, 14)):
        rows = {name: placed[name][part] for name in ("x", "expert_ids", "expert_weights")}
        assert_same_bits(run(target, op, placed | rows)[0], whole[part])


@pytest.mark.parametrize(
    ("changes", "name", "value", "error"),
    [
        ({"kind": "mxfp4"}, "down_scale", None, TypeError),
        ({"kind": "mxfp4"}, "down", torch.zeros(4, 160, 24, dtype=torch.int32), TypeError),
        ({"kind": "mxfp4"}, "gate_up_global_scale", 1.0, ValueError),
        ({"kind": "nvfp4"}, "down_global_scale", torch.ones(4, 2), ValueError),
        ({"kind": "int4"}, "down_zero_points", torch.zeros(4, 20, 6, dtype=torch.uint8), ValueError),
        ({"kind": "fp8_blocks"}, "gate_up_scale", torch.ones(4, 4, 2), ValueError),
        ({"kind": "fp8_small_blocks", "intermediate": 96}, "gate_up_scale", torch.ones(4, 2, 2), ValueError),
        ({"activation": "relu2"}, "interleaved", True, ValueError),
        ({"activation": "gelu"}, "alpha", 1.702, ValueError),
    ],
)
def test_what_does_not_fit_is_refused(target, op, changes, name, value, error):
    refusals = Refusals(target, op, CUT.but(**changes).arguments())
    refusals.expect(error, name, **target.put_all({name: value}))
    refusals.finish()
