"""The suite's own instruments: they must pass what is right, and catch what is wrong."""

import math

import pytest
import torch

from warpwave.conformance.accuracy import assert_accurate, assert_same_bits
from warpwave.conformance.batches import Batch
from warpwave.conformance.examples import example
from warpwave.conformance.harness import assert_right, expected, run
from warpwave.conformance.layouts import LAYOUTS, Arena
from warpwave.conformance.moe_cases import MoeCase
from warpwave.conformance.targets import Target


def as_a_kernel_would(arguments, tile=64):
    """Online softmax over one request, in base 2 and float32, with the weights rounded before they meet V."""
    begin, end = arguments["kv_indptr"].tolist()
    dtype, q = arguments["q"].dtype, arguments["q"].float()
    top = torch.full((*q.shape[:2], 1), -torch.inf)
    total, out = torch.zeros_like(top), torch.zeros_like(q)
    for start in range(begin, end, tile):
        k, v = (arguments[name][start : min(start + tile, end), 0].float() for name in "kv")
        scores = q @ k.T * (math.log2(math.e) * q.shape[-1] ** -0.5)
        top, previous = torch.maximum(top, scores.amax(-1, keepdim=True)), top
        weights, decay = (scores - top).exp2(), (previous - top).exp2()
        total = total * decay + weights.sum(-1, keepdim=True)
        out = out * decay + weights.to(dtype).float() @ v
    return (out / total).to(dtype), ((top + total.log2()) * math.log(2))[..., 0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["fp16", "bf16"])
@pytest.mark.parametrize(("head_dim", "keys"), [(8, 3), (8, 500), (128, 1), (128, 2), (128, 3000)])
def test_the_tolerance_admits_a_sound_kernel(dtype, head_dim, keys):
    batch = Batch([(200, keys)], dtype, kv_heads=1, head_dim=head_dim, table="ragged", features=["full"])
    arguments = batch.arguments()
    assert_right(batch.op, arguments, as_a_kernel_would(arguments))


@pytest.mark.parametrize(
    "fault", [{"window_left": 30}, {"scale": 0.093}, {"soft_cap": 2.7}, {"sinks": None}, {"causal": False}], ids=str
)
def test_the_tolerance_catches_a_small_fault(fault):
    arguments = Batch(features=["window", "soft_cap", "sinks"]).arguments()
    out, lse = expected("paged_attention", {**arguments, **fault}, torch.float64)
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_right("paged_attention", arguments, (out.bfloat16(), lse.float()))


@pytest.mark.parametrize("name", ["gate_up_scale", "down_scale"])
def test_the_tolerance_of_fp8_experts_catches_one_wrong_block_scale(name):
    arguments = MoeCase(hidden=384, intermediate=256, fp8=True).arguments()
    wrong = arguments[name].clone()
    wrong[0, 1, 1] *= 2
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_right("moe", arguments, run(Target("reference"), "moe", {**arguments, name: wrong}))


def test_the_judge_of_fp8_catches_a_rounding_too_many():
    arguments = example("silu_and_mul_fp8")
    (rounded,) = run(Target("reference"), "silu_and_mul", {"x": arguments["x"]})
    with pytest.raises(AssertionError, match="are wrong"):
        assert_right(
            "silu_and_mul_fp8", arguments, run(Target("reference"), "quantize_fp8", {**arguments, "x": rounded})
        )


def test_the_judge_of_routing_catches_groups_left_out():
    arguments = example("route_experts")
    ungrouped = run(Target("reference"), "route_experts", {**arguments, "top_groups": None})
    with pytest.raises(AssertionError, match="has experts"):
        assert_right("route_experts", arguments, ungrouped)


@pytest.mark.parametrize(("came", "wanted"), [(math.nan, 1), (1, math.nan), (math.inf, 1), (-1e30, -math.inf)])
def test_the_tolerance_is_strict_about_nan_and_infinity(came, wanted):
    exact = torch.tensor([wanted, 1], dtype=torch.float64)
    with pytest.raises(AssertionError, match="1 of 2 elements are wrong"):
        assert_accurate(torch.tensor([came, 1.0]), exact, torch.tensor([math.inf, 1]))


def test_bits_tell_the_zeros_apart():
    with pytest.raises(AssertionError, match="differ"):
        assert_same_bits(torch.tensor([0.0]), torch.tensor([-0.0]))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("distance", [-1, 1000])
def test_the_arena_sees_a_stray_write(layout, distance):
    arena = Arena()
    view = arena.place(torch.ones(3, 5), LAYOUTS[layout]).zero_()
    arena.assert_intact()
    view.as_strided((1,), (1,), view.storage_offset() + distance).zero_()
    with pytest.raises(AssertionError, match="outside out"):
        arena.assert_intact()
