"""High ranks on long segments, which Hopper multiplies on wgmma."""

import pytest
import torch

import warpwave
from warpwave.conformance.harness import blank_outputs, run
from warpwave.core.devices import named_device
from warpwave.ops.lora.cases import LORA_OPS, LoraCase
from warpwave.ops.lora.tests.test_lora import check, judge
from warpwave.runtime import registry
from warpwave.runtime.dispatch import dry_run
from warpwave.testing.layouts import LAYOUTS, Arena

pytestmark = pytest.mark.ops(*LORA_OPS)

SEGMENTS = [(1, 1300), (-1, 70), (0, 129), (2, 0), (3, 200), (2, 2500)]
LONG = LoraCase(SEGMENTS, (125, 128, 70, 0), in_width=1096, slice_widths=(776, 0, 264))
CASES = {
    "rank_128": LONG.but(spare_tokens=3),
    "rank_192_shuffled": LONG.but(ranks=(5, 192, 129, 64), shuffled=True),
    "rank_256_fp16": LONG.but(ranks=(256, 255, 8, 200), dtype=torch.float16),
    "split_rank_100": LONG.but(ranks=(100, 3, 70, 33), in_width=1224, slice_widths=(1040,)),
    "split_rank_256": LONG.but(ranks=(256, 129, 8, 200), slice_widths=(1040,), shuffled=True),
    "odd_widths": LONG.but(in_width=1001, slice_widths=(13, 1051)),
}


@pytest.fixture
def hopper(target):
    if target.backend != "cuda" or not named_device(target.arch).has("wgmma"):
        pytest.skip("it has no wgmma")
    return target


@pytest.mark.parametrize("name", CASES)
def test_the_cases_reach_those_kernels(name):
    ((call, _),) = dry_run(warpwave.lora, (), CASES[name].arguments("lora"), named_device("sm_90a"))
    launches = registry.choose(call.spec, call, "cuda").recipe.launches
    assert [launch.variant.name for launch in launches[-2:]] == ["sm90_lora_shrink", "sm90_lora_expand"]
    assert launches[-2].cluster == 2 or not name.startswith("split")


@pytest.mark.parametrize("name", CASES)
def test_high_ranks_on_long_segments(hopper, op, name):
    check(hopper, op, CASES[name].arguments(op))


@pytest.mark.parametrize("layout", ["sliced", "unaligned", "transposed"])
def test_high_ranks_in_any_layout(hopper, op, layout):
    arguments, arena = LONG.arguments(op), Arena()
    placed = arena.place_all(hopper.put_all(arguments), LAYOUTS[layout])
    judge(op, arguments, *run(hopper, op, placed, blank_outputs(hopper, op, arguments)))
    arena.assert_intact()
