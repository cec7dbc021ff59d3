"""When Hopper's pipeline serves, how it cuts its work, and what ptxas makes of it. Needs no GPU."""

from dataclasses import replace

import pytest
import torch

from warpwave.bench import workloads
from warpwave.core.devices import named_device
from warpwave.jit.variant import compile_variant
from warpwave.ops.linear import pipeline
from warpwave.ops.linear.cases import Linear
from warpwave.ops.linear.matmul import Matmul
from warpwave.ops.linear.op import WEIGHT
from warpwave.runtime import registry
from warpwave.runtime.dispatch import dry_run

HOPPER, META = named_device("sm_90a"), torch.device("meta")
LLAMA = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)]


@pytest.fixture(autouse=True)
def usual_choices(monkeypatch):
    monkeypatch.delenv("WARPWAVE_BACKEND", raising=False)


def call_of(workload, device=HOPPER, **changes):
    made = workload.call(workload.inputs(META))
    ((call, _),) = dry_run(made.func, (), made.keywords | changes, device)
    return call


def launches(call):
    return registry.choose(call.spec, call, None).recipe.launches


def kernels(call):
    return [launch.variant.source.rpartition("/")[2].removesuffix(".cu") for launch in launches(call)]


@pytest.mark.parametrize(
    ("arch", "kind", "tokens", "first"),
    [
        ("sm_90a", "int4", 8, "sm80_linear_stream"),
        ("sm_90a", "int4", 9, "sm90_linear_decoded"),
        ("sm_90a", "fp8_channel", 16, "sm80_linear_tiles"),
        ("sm_90a", "fp8_channel", 17, "sm90_linear_decoded"),
        ("sm_90a", "mxfp4", 1024, "sm90_linear_decoded"),
        ("sm_90a", "mxfp4", 1025, "linear_decode"),
        ("sm_90a", "plain", 1, "sm90_linear_gemm"),
        ("sm_90a", "plain", 64, "sm90_linear_gemm"),
        ("sm_100a", "int4", 256, "sm80_linear_tiles"),
        ("sm_100a", "int4", 257, "linear_decode"),
    ],
)
def test_where_it_takes_over(arch, kind, tokens, first):
    assert kernels(call_of(Linear("", kind, tokens), named_device(arch)))[0] == first


@pytest.mark.parametrize(
    ("kind", "tokens", "rows", "last"),
    [
        ("fp8_channel", 8, 4096, "sm80_linear_tiles"),
        ("fp8_channel", 9, 4096, "sm90_linear_gemm"),
        ("fp8_channel", 8192, 4096, "sm90_linear_gemm"),
        ("fp8_blocks", 1, 4096, "sm90_linear_gemm"),
        ("fp8_blocks", 16, 256, "linear_merge"),
        ("fp8_small_blocks", 64, 28672, "sm90_linear_decoded"),
    ],
)
def test_where_allow_fp8_is_taken_up(kind, tokens, rows, last):
    assert kernels(call_of(Linear("", kind, tokens, rows, allow_fp8=True)))[-1] == last


def test_weights_that_it_cannot_read_keep_the_other_limits():
    assert kernels(call_of(Linear("", "int4", 256, rows=4097)))[0] == "sm80_linear_tiles"
    assert kernels(call_of(Linear("", "int4", 257, rows=4097)))[0] == "linear_decode"


@pytest.mark.parametrize(
    ("tokens", "kernel"), [(1, "sm80_moe_stream"), (2, "sm90_moe_decoded"), (4096, "sm90_moe_decoded")]
)
def test_4_bit_experts_take_it_from_two_tokens(tokens, kernel):
    assert kernels(call_of(replace(workloads.named("moe-gpt-oss-16"), tokens=tokens))).count(kernel) == 2


@pytest.mark.parametrize("sizes", LLAMA, ids=str)
@pytest.mark.parametrize("tokens", [32, 64, 128])
def test_splits_give_most_multiprocessors_a_block(sizes, tokens):
    assert launches(call_of(Linear("", "int4", tokens, *sizes)))[0].blocks >= 96


@pytest.mark.parametrize("sizes", LLAMA, ids=str)
def test_a_batch_invariant_call_has_one_kernel_and_one_order_of_sums(sizes):
    calls = {n: call_of(Linear("", "int4", n, *sizes), batch_invariant=True) for n in (1, 17, 128, 300, 8192)}
    assert {kernels(call)[0] for call in calls.values()} == {"sm90_linear_decoded"}
    assert len({pipeline.plan(Matmul(call, WEIGHT), n)[1] for n, call in calls.items()}) == 1


@pytest.mark.parametrize("kind", ["int4_zero_points", "fp8_blocks"])
@pytest.mark.parametrize("tokens", [32, 128])
def test_ptxas_overlaps_the_products_and_grants_the_registers_that_the_warps_share_out(kind, tokens):
    launch = launches(call_of(Linear("", kind, tokens)))[0]
    log = compile_variant(launch.variant, HOPPER).log
    assert "serialized" not in log
    assert "0 bytes spill stores" in log
    assert f"Used {2**16 // launch.threads // 8 * 8} registers" in log


@pytest.mark.parametrize("sizes", [*LLAMA, (2560, 5120), (14336, 4096)], ids=str)
def test_the_powers_of_two_that_warm_up_tries_reach_every_variant(sizes):
    def variants(counts):
        return {launch.variant for n in counts for launch in launches(call_of(Linear("", "int4", n, *sizes)))}

    assert variants(range(9, 1024, 24)) <= variants(2**power for power in range(4, 11))
