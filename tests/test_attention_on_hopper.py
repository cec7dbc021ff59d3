"""Which of Hopper's attention kernels a call gets, and what their warp roles need of the compiler. Needs no GPU."""

import re

import pytest
import torch

import warpwave
from warpwave.core.devices import named_device
from warpwave.jit.variant import compile_variant
from warpwave.ops.attention.batches import Batch
from warpwave.runtime import registry
from warpwave.runtime.dispatch import dry_run

HOPPER = named_device("sm_90a")
E4M3 = torch.float8_e4m3fn
DRAFTS = Batch([(8, 40)] * 3)


def launches(batch, device=HOPPER):
    [(call, _)] = dry_run(warpwave.paged_attention, (), batch.arguments(), device)
    return registry.choose(call.spec, call, "cuda").recipe.launches


@pytest.mark.parametrize(
    ("batch", "kernels"),
    [
        (Batch([(2, 40)] * 3), "sm90_prefill sm80_decode"),
        (Batch([(4, 40)] * 3), "sm90_prefill sm90_drafts"),
        (Batch([(4, 40)] * 3, kv_dtype=E4M3), "sm90_prefill sm80_decode"),
        (Batch([(4, 40)] * 67), "sm90_prefill sm80_decode"),
        (Batch([(5, 40)] * 4), "sm90_prefill sm90_drafts"),
        (Batch([(16, 40)]), "sm90_drafts"),
        (Batch([(17, 40)]), "sm90_prefill"),
        (Batch([(17, 40)] * 67), "sm90_prefill sm80_decode"),
        (Batch([(9, 40)] * 64, group=8), "sm90_prefill"),
        (Batch([(17, 40)] * 66), "sm90_prefill"),
        (Batch([(129, 140)]), "sm90_prefill"),
        (Batch([(23, 40), (1, 40), (1, 40)]), "sm90_prefill sm80_decode"),
        (DRAFTS.but(features=["invariant"]), "sm90_prefill"),
        (DRAFTS.but(kv_dtype=E4M3, features=["fp8_q"]), "sm90_prefill sm90_drafts"),
        (DRAFTS.but(kv_dtype=E4M3, head_dim=72), "sm80_prefill sm80_decode"),
    ],
)
def test_the_shapes_choose_the_kernels(batch, kernels):
    _, *chosen, _ = (launch.variant.name.replace("_attention", "") for launch in launches(batch))
    assert chosen == kernels.split()


def test_the_stages_of_every_head_size_fit():
    for head_dim, v_head_dim in [*((size, size) for size in range(16, 257, 16)), (192, 128), (256, 64), (64, 256)]:
        for kv_dtype, features in ((None, []), (E4M3, []), (E4M3, ["fp8_q"])):
            batch = DRAFTS.but(head_dim=head_dim, v_head_dim=v_head_dim, kv_dtype=kv_dtype, features=features)
            for launch in launches(batch)[1:3]:
                assert launch.shared_bytes <= HOPPER.shared_bytes
                assert dict(launch.variant.constants)["kStages"] >= 1


@pytest.mark.parametrize(
    "batch", [DRAFTS.but(kv_dtype=E4M3, head_dim=256), DRAFTS.but(page_size=1, lengths=[(8, 40)])], ids=["fp8", "bf16"]
)
def test_the_roles_get_the_registers_that_they_trade(batch):
    """With fewer at the launch, a consumer would wait for ever for its share."""
    for launch in launches(batch)[1:-1]:
        log = compile_variant(launch.variant, HOPPER).log
        assert re.findall(r"Used (\d+) registers", log) == [str(dict(launch.variant.constants).get("kRegisters", 168))]
        assert " 0 bytes spill stores" in log and "Potential Performance Loss" not in log


@pytest.mark.parametrize("kv_dtype", [None, E4M3])
@pytest.mark.parametrize("queries", [1, 8])
@pytest.mark.parametrize("head_dim", [64, 128, 256])
def test_the_merge_waits_beside_the_stream(head_dim, queries, kv_dtype):
    *_, stream, merge = launches(Batch([(queries, 40)] * 3, head_dim=head_dim, kv_dtype=kv_dtype))
    assert sum(each.threads * dict(each.variant.constants)["kRegisters"] for each in (stream, merge)) <= 2**16
