"""`allow_fp8`, and Hopper's kernel for operands of one type."""

import pytest
import torch

import warpwave
from warpwave.conformance.harness import assert_right, check, run
from warpwave.core.devices import named_device
from warpwave.ops.linear import gemm
from warpwave.ops.linear.cases import GPT_OSS, exact_in_fp8, linear_arguments
from warpwave.testing.accuracy import assert_same_bits
from warpwave.testing.case import DTYPES, Random
from warpwave.testing.layouts import LAYOUTS, Arena

pytestmark = pytest.mark.ops("linear")
GATINGS = {"none": {}, "halves": {"activation": "silu"}, "interleaved": {"activation": "silu", **GPT_OSS}}


def exact(kind, *sizes, **more):
    arguments = linear_arguments(kind, *sizes, **more)
    return arguments | {"x": exact_in_fp8(arguments["x"]), "allow_fp8": True}


def quantizes(target):
    return target.backend == "cuda" and named_device(target.arch).has("wgmma")


@pytest.fixture
def hopper(target):
    if not quantizes(target):
        pytest.skip("it has no wgmma")
    return target


@pytest.mark.smoke
@pytest.mark.parametrize("kind", ["fp8_tensor", "fp8_blocks"])
def test_x_is_rounded_as_the_quantiser_would_or_not_at_all(target, op, kind):
    arguments = linear_arguments(kind, 20, 136, 384) | {"allow_fp8": True}
    arguments["x"] *= 2.0 ** torch.arange(-10, 10)[:, None] * torch.tensor([1, 3, 0]).repeat_interleave(128)
    result = run(target, op, target.put_all(arguments))
    if quantizes(target):
        values, scales = warpwave.quantize_fp8(arguments["x"], per=128, backend="reference")
        arguments["x"] = (values.float() * scales.repeat_interleave(128, 1)).bfloat16()
    assert_right(op, arguments, result)


@pytest.mark.parametrize(
    "changes", [{"batch_invariant": True}, linear_arguments("int4", 20, 136, 384)], ids=["invariant", "int4"]
)
def test_where_it_changes_nothing(target, op, changes):
    placed = target.put_all(linear_arguments("fp8_channel", 20, 136, 384) | changes)
    assert_same_bits(run(target, op, placed | {"allow_fp8": True})[0], run(target, op, placed)[0])


@pytest.mark.parametrize("gating", GATINGS)
@pytest.mark.parametrize("kind", ["plain", "fp8_channel", "fp8_blocks"])
@pytest.mark.parametrize(("tokens", "rows"), [(16, 48), (32, 80), (64, 112), (128, 32), (128, 128)])
def test_each_tile_with_each_gating(hopper, op, kind, tokens, rows, gating, monkeypatch):
    monkeypatch.setattr(gemm, "TILE_TOKENS", (tokens,))
    monkeypatch.setattr(gemm, "TILE_ROWS", (rows,))
    arguments = exact(kind, 2 * tokens + 3, 528, 2832) | {"bias": Random(7, torch.bfloat16).normal(528)}
    check(hopper, op, arguments | GATINGS[gating])


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
@pytest.mark.parametrize("sizes", [(17, 2, 16), (33, 20002, 128), (2200, 2050, 400), (65, 64, 16384)], ids=str)
@pytest.mark.parametrize("kind", ["plain", "fp8_channel"])
def test_sizes_from_a_part_of_one_tile_to_many_for_each_block(hopper, op, kind, sizes, dtype):
    check(hopper, op, exact(kind, *sizes, dtype=DTYPES[dtype]))


@pytest.mark.parametrize("layout", ["sliced", "unaligned", "transposed"])
@pytest.mark.parametrize("kind", ["plain", "fp8_blocks"])
def test_x_and_out_in_any_layout(hopper, op, kind, layout):
    arguments, arena = exact(kind, 40, 136, 384), Arena()
    placed = hopper.put_all(arguments | {"out": torch.zeros(40, 136, dtype=torch.bfloat16)})
    out = arena.place(placed.pop("out"), LAYOUTS[layout])
    assert_right(op, arguments, run(hopper, op, placed | {"x": arena.place(placed["x"], LAYOUTS[layout])}, (out,)))
    arena.assert_intact()
