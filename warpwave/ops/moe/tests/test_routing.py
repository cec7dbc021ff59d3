"""Choosing experts."""

import pytest
import torch

from warpwave.conformance.harness import assert_right, assert_same, check, example, run
from warpwave.conformance.targets import Target
from warpwave.ops.moe.routers import ROUTERS, routing_arguments
from warpwave.testing.case import DTYPES

ROUTE = "route_experts"
pytestmark = pytest.mark.ops(ROUTE)


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", ["bf16", "fp32"])
@pytest.mark.parametrize("router", ROUTERS)
def test_routers(target, router, dtype):
    check(target, ROUTE, routing_arguments(router, 21, DTYPES[dtype]), on_host=True)


@pytest.mark.big
@pytest.mark.parametrize("router", ["qwen3", "deepseek_v3"])
def test_many_tokens(target, router):
    check(target, ROUTE, routing_arguments(router, 2051, torch.float32))


@pytest.mark.may_decline
@pytest.mark.parametrize(("experts", "top_k"), [(1000, 40), (5000, 3), (200, 130)])
def test_more_than_any_model_has(target, experts, top_k):
    logits = torch.randn(3, experts, generator=torch.Generator().manual_seed(0))
    check(target, ROUTE, {"logits": logits, "top_k": top_k})


@pytest.mark.parametrize("router", ["qwen3", "deepseek_v2", "deepseek_v3", "odd_groups"])
def test_ties_go_to_the_lower_id(target, router):
    arguments = routing_arguments(router, 8, torch.float32)
    arguments["logits"].round_().clamp_(max=1)[0] = 0
    if "bias" in arguments:
        arguments["bias"].zero_()
    ids, _ = check(target, ROUTE, arguments)
    assert ids[0].tolist() == list(range(arguments["top_k"]))


@pytest.mark.parametrize("router", ["qwen3", "deepseek_v3"])
def test_nan_rows_get_distinct_valid_experts_and_change_no_other(target, router):
    """The padding rows of a graph's batch hold whatever was there."""
    arguments = routing_arguments(router, 300, torch.bfloat16)
    clean = check(target, ROUTE, arguments)
    arguments["logits"][-4:] = torch.nan
    assert_same([result[:-4] for result in check(target, ROUTE, arguments)], [result[:-4] for result in clean])


@pytest.mark.parametrize("router", ["qwen3", "deepseek_v3"])
def test_tokens_marked_as_padding_get_no_experts(target, router):
    arguments = routing_arguments(router, 9, torch.bfloat16)
    clean = check(target, ROUTE, arguments)
    is_padding = (torch.arange(18) % 6 == 0)[::2]
    arguments["logits"][3] = torch.nan
    results = check(target, ROUTE, arguments | {"is_padding": is_padding})
    assert results[0][::3].eq(-1).all()
    assert_same([result[1::3] for result in results], [result[1::3] for result in clean])


@pytest.mark.parametrize("router", ["qwen3", "llama4", "deepseek_v2", "deepseek_v3"])
def test_logits_that_are_not_finite_or_are_far_apart(target, router):
    arguments = routing_arguments(router, 7, torch.float32)
    logits = arguments["logits"]
    logits[0, ::3], logits[1, 5], logits[2, 1:], logits[3] = torch.nan, torch.inf, -torch.inf, -torch.inf
    logits[4, ::2], logits[5, 7] = -1e30, 1e4
    check(target, ROUTE, arguments)


def test_the_bias_chooses_and_is_no_part_of_the_weights(target):
    """Every merit is negative, so experts of a dropped group would win if they were only set to zero."""
    bias = torch.tensor([-9.0, -9, -2, -3, -1, -8], dtype=torch.bfloat16)
    options = {"top_k": 2, "scoring": "sigmoid", "bias": bias, "groups": 3, "top_groups": 1, "scale": 3.0}
    ids, weights = check(target, ROUTE, {"logits": torch.zeros(1, 6), **options})
    assert (ids.tolist(), weights.tolist()) == ([[2, 3]], [[1.5, 1.5]])


def test_the_judge_of_routing_catches_groups_left_out():
    arguments = example("route_experts")
    ungrouped = run(Target("reference"), "route_experts", {**arguments, "top_groups": None})
    with pytest.raises(AssertionError, match="has experts"):
        assert_right("route_experts", arguments, ungrouped)
