"""`linear` on Hopper's wgmma pipeline."""

import pytest
import torch

from warpwave.conformance.harness import assert_right, check, run
from warpwave.core.devices import named_device
from warpwave.ops.linear import pipeline
from warpwave.ops.linear.cases import GPT_OSS, KINDS, linear_arguments
from warpwave.ops.linear.oracle import oracle
from warpwave.testing.accuracy import assert_same_bits
from warpwave.testing.case import DTYPES, Random
from warpwave.testing.layouts import LAYOUTS, Arena

pytestmark = pytest.mark.ops("linear")
BF16 = torch.bfloat16
GATINGS = {"none": {}, "halves": {"activation": "silu"}, "interleaved": {"activation": "silu", **GPT_OSS}}


@pytest.fixture(autouse=True)
def only_on_hopper(target):
    if target.backend != "cuda" or not named_device(target.arch).has("wgmma"):
        pytest.skip("it has no wgmma")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_each_format_with_scales_at_odd_addresses_and_half_a_panel(target, op, kind, dtype):
    arguments = linear_arguments(kind, 37, 136, 736, DTYPES[dtype], group=32)
    check(target, op, arguments | {"batch_invariant": kind == "plain"})


@pytest.mark.parametrize("kind", KINDS[1:])
def test_each_weight_meets_its_own_column_of_x(target, op, kind):
    arguments = linear_arguments(kind, 64, 24, 320, group=32)
    placed = target.put_all(arguments)
    values = [run(target, op, placed | {"x": target.put(x)})[0].cpu() for x in torch.eye(320, dtype=BF16).split(64)]
    expected = oracle(torch.float64, **arguments | {"x": torch.eye(320)})
    torch.testing.assert_close(torch.cat(values).double(), expected, rtol=2**-8, atol=0)


@pytest.mark.parametrize("group", [64, 96, 128, 384, 1152])
def test_groups_of_any_length(target, op, group):
    check(target, op, linear_arguments("int4_zero_points", 20, 72, 1152, group=group))


@pytest.mark.parametrize("kind", ["int4", "int4_zero_points"])
@pytest.mark.parametrize("power", [-60, 20, 60])
def test_scales_of_int4_far_from_one(target, op, kind, power):
    arguments = linear_arguments(kind, 20, 72, 512)
    arguments["scale"] *= 2.0**power
    check(target, op, arguments)


def test_the_extreme_scales_of_mxfp4(target, op):
    arguments = linear_arguments("mxfp4", 32, 8, 32) | {"x": torch.eye(32, dtype=BF16)}
    # Every weight is 2 before its scale.
    arguments["weight"][:] = 0x44
    arguments["scale"][:, 0] = torch.tensor([0, 1, 100, 127, 129, 200, 253, 255])
    (values,) = run(target, op, target.put_all(arguments))
    expected = 2.0 ** (arguments["scale"].double().T - 126)
    assert torch.equal(values.cpu()[:, :-1].double(), expected[:, :-1].expand(32, -1))
    assert values[:, -1].isnan().all()


@pytest.mark.parametrize("tokens", [9, 17, 33, 65, 81, 97, 113, 129, 300])
def test_each_width_of_a_tile(target, op, tokens):
    check(target, op, linear_arguments("int4", tokens, 48, 1152))


@pytest.mark.parametrize("gating", GATINGS)
@pytest.mark.parametrize("tile_rows", pipeline.TILE_ROWS)
@pytest.mark.parametrize("kind", ["nvfp4", "fp8_small_blocks"])
def test_each_tile_with_each_gating_whole_and_split(target, op, kind, tile_rows, gating, monkeypatch):
    monkeypatch.setattr(pipeline, "TILE_ROWS", (tile_rows,))
    rows = 2 * tile_rows + 16
    for width in (192, 4160):
        arguments = linear_arguments(kind, 35, rows, width) | {"bias": Random(7, BF16).normal(rows)}
        check(target, op, arguments | GATINGS[gating])


@pytest.mark.parametrize("layout", ["sliced", "unaligned", "transposed"])
def test_the_layout_of_x_and_out_changes_no_bit(target, op, layout):
    arguments, arena = linear_arguments("int4", 20, 136, 384), Arena()
    placed = target.put_all(arguments)
    rows = arena.place_all(
        target.put_all({"x": arguments["x"], "out": torch.zeros(20, 136, dtype=BF16)}), LAYOUTS[layout]
    )
    (out,) = run(target, op, placed | {"x": rows["x"]}, (rows["out"],))
    arena.assert_intact()
    assert_right(op, arguments, (out,))
    assert_same_bits(out, run(target, op, placed)[0])


@pytest.mark.parametrize("kind", ["plain", "int4", "fp8_channel"])
def test_batch_invariant_bits_from_one_token_to_several_tiles(target, op, kind):
    placed = target.put_all(linear_arguments(kind, 270, 264, 4352) | {"batch_invariant": True})
    (whole,) = run(target, op, placed)
    for part in (slice(0, 1), slice(5, 45), slice(150, 250)):
        assert_same_bits(run(target, op, placed | {"x": placed["x"][part]})[0], whole[part])
