"""`linear`: each format, each kind of tile, and what surrounds the product."""

import pytest
import torch

from warpwave.conformance.harness import assert_right, assert_same, check, run
from warpwave.conformance.refusals import Refusals
from warpwave.conformance.targets import is_small
from warpwave.ops.linear.cases import GPT_OSS, KINDS, linear_arguments
from warpwave.ops.linear.oracle import oracle
from warpwave.testing.accuracy import assert_same_bits
from warpwave.testing.case import DTYPES, Random
from warpwave.testing.layouts import LAYOUTS, Arena

pytestmark = pytest.mark.ops("linear")
BF16 = torch.bfloat16
ONE_OF_EACH_WIDTH = ("plain", "fp8_blocks", "int4")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_each_format_with_a_cut_block_and_a_cut_step(target, op, kind, dtype):
    check(target, op, linear_arguments(kind, 3, 136, 704, DTYPES[dtype], group=64))


@pytest.mark.parametrize("kind", KINDS)
def test_each_weight_decodes_to_its_own_value(target, op, kind):
    """Each token picks one column. A scale that applies to the sum may move a value by one more rounding."""
    arguments = linear_arguments(kind, 64, 24, 64, group=32) | {"x": torch.eye(64, dtype=BF16)}
    (values,) = run(target, op, target.put_all(arguments))
    torch.testing.assert_close(values.cpu().double(), oracle(torch.float64, **arguments), rtol=2**-8, atol=0)


@pytest.mark.parametrize("kind", ONE_OF_EACH_WIDTH)
@pytest.mark.parametrize("tokens", [17, 70] if is_small() else [1, 9, 17, 33, 70, 300])
def test_each_token_count(target, op, kind, tokens):
    check(target, op, linear_arguments(kind, tokens, 50, 1152))


@pytest.mark.big
@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_the_parts_of_a_split_k_stay_in_float32(target, op, dtype):
    """cuBLAS splits K for so few rows. Parts in 16 bits show where a sum cancels and its gate is large."""
    check(target, op, linear_arguments("plain", 441, 18, 1120, DTYPES[dtype]) | {"activation": "gelu_tanh"})


@pytest.mark.big
@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
@pytest.mark.parametrize("sizes", [(266, 18, 1648), (55, 16, 2112)], ids=str)
def test_the_bias_joins_the_sum_before_that_is_rounded(target, op, dtype, sizes):
    """The tokens are nearly alike, and the bias cancels what they share. cuBLAS rounded early at these sizes."""
    arguments = linear_arguments("plain", *sizes, DTYPES[dtype])
    x, weight = arguments["x"], arguments["weight"]
    check(target, op, arguments | {"x": x[0] + x.roll(1, 1) / 16, "bias": -(weight.float() @ x[0].float()).to(x.dtype)})


@pytest.mark.big
@pytest.mark.parametrize("kind", KINDS[2:])
@pytest.mark.parametrize(("rows", "width", "activation"), [(2600, 4224, None), (17_216, 4096, "silu")])
def test_a_layer_of_a_model(target, op, kind, rows, width, activation):
    if not target.is_gpu:
        pytest.skip("only a GPU's kernels change with these sizes")
    for dtype, tokens in ((torch.float16, 1), (BF16, 8), (BF16, 16), (BF16, 20), (BF16, 64)):
        check(target, op, linear_arguments(kind, tokens, rows, width, dtype) | {"activation": activation})


@pytest.mark.big
@pytest.mark.parametrize(
    ("rows", "width", "activation"),
    [(9000, 5120, "silu"), (2200, 9984, None), (2200, 6400, None), (4400, 2560, "silu"), (2200, 640, None)],
)
def test_four_bit_widths_that_leave_warps_to_share_rows(target, op, rows, width, activation):
    if not target.is_gpu:
        pytest.skip("only a GPU's kernels change with these sizes")
    check(target, op, linear_arguments("int4", 3, rows, width) | {"activation": activation})


@pytest.mark.parametrize(("activation", "width"), [("silu", 128), ("gelu", 2304), ("gelu_tanh", 128)])
def test_the_gate_comes_after_the_scales_and_the_bias(target, op, activation, width):
    arguments = linear_arguments("fp8_channel", 5, 2 * 21, width)
    (out,) = check(target, op, arguments | {"bias": Random(7, BF16).normal(42), "activation": activation})
    assert out.shape == (5, 21)


@pytest.mark.parametrize(("kind", "width"), [("mxfp4", 128), ("nvfp4", 4608)])
def test_a_clamped_gate_in_the_even_rows(target, op, kind, width):
    arguments = linear_arguments(kind, 5, 2 * 37, width) | {"bias": Random(7, BF16).normal(74)}
    check(target, op, arguments | {"activation": "silu", **GPT_OSS})


def test_relu2_has_no_gate(target, op):
    (out,) = check(target, op, linear_arguments("plain", 5, 21, 128) | {"activation": "relu2"})
    assert out.shape == (5, 21)


@pytest.mark.parametrize("kind", ["fp8_blocks", "int4_zero_points", "nvfp4"])
def test_quantised_weights_in_any_layout(target, op, kind):
    arguments = linear_arguments(kind, 3, 136, 256)
    for layout in ("sliced", "unaligned", "transposed"):
        arena = Arena()
        assert_right(op, arguments, run(target, op, arena.place_all(target.put_all(arguments), LAYOUTS[layout])))
        arena.assert_intact()


def test_a_scale_may_be_a_number_or_cover_a_whole_row(target, op):
    check(target, op, linear_arguments("fp8_tensor", 3, 24, 64) | {"scale": 0.01})
    check(target, op, linear_arguments("nvfp4", 3, 24, 64) | {"global_scale": 0.01})
    check(target, op, linear_arguments("int4", 3, 24, 96, group=96))


@pytest.mark.parametrize("kind", ["plain", "int4"])
def test_batch_invariant_bits(target, op, kind):
    placed = target.put_all(linear_arguments(kind, 70, 40, 2304) | {"batch_invariant": True})
    (whole,) = run(target, op, placed)
    for part in (slice(0, 1), slice(5, 14), slice(30, 70)):
        assert_same_bits(run(target, op, placed | {"x": placed["x"][part]})[0], whole[part])


def test_any_workspace_gives_the_same_bits(target, op):
    placed = target.put_all(linear_arguments("plain", 5, 40, 4096))
    for size in (8, 1 << 16):
        workspace = target.put(torch.full((size,), 255, dtype=torch.uint8))
        assert_same(run(target, op, placed | {"workspace": workspace}), run(target, op, placed))


@pytest.mark.parametrize(
    ("kind", "name", "value", "error"),
    [
        ("fp8_blocks", "weight", torch.zeros((), dtype=torch.float8_e4m3fn), ValueError),
        ("fp8_blocks", "scale", None, TypeError),
        ("fp8_blocks", "scale", torch.ones(1, 2), ValueError),
        ("fp8_blocks", "zero_points", torch.zeros(2, 2, dtype=torch.uint8), ValueError),
        ("int4", "scale", torch.ones(136, 2), TypeError),
        ("int4", "scale", torch.ones(136, 16, dtype=BF16), ValueError),
        ("int4", "scale", torch.ones(136, 3, dtype=BF16), ValueError),
        ("int4", "zero_points", torch.zeros(17, 2, dtype=torch.uint8), ValueError),
        ("mxfp4", "scale", torch.ones(136, 16, dtype=torch.uint8), ValueError),
        ("nvfp4", "global_scale", None, TypeError),
    ],
)
def test_scales_that_do_not_fit_are_refused(target, op, kind, name, value, error):
    refusals = Refusals(target, op, linear_arguments(kind, 3, 136, 256))
    refusals.expect(error, name, **target.put_all({name: value}))
    refusals.finish()
