"""One small run of each kernel and path. The device runs no kernel but the back end's."""

import pytest
import torch

from warpwave.conformance.batches import Batch
from warpwave.conformance.examples import HEAD_OPS, example, head_arguments, row_arguments, sample_arguments
from warpwave.conformance.fp8_cases import FP8_OPS
from warpwave.conformance.harness import assert_right, check, plan_for
from warpwave.conformance.mla_cases import mla_arguments
from warpwave.conformance.moe_cases import MoeCase
from warpwave.conformance.sampling_cases import SAMPLING_OPS

pytestmark = pytest.mark.smoke

_SMALL = Batch(kv_heads=1)
_BOTH = ((1, 70), (35, 90), (0, 0), (2, 33))
_PATHS = {
    "decode": _SMALL.but(lengths=((1, 33), (1, 1), (0, 0), (4, 700)), padding=(0, 1)),
    "prefill": _SMALL.but(lengths=((70, 150),)),
    "split_prefill": _SMALL.but(lengths=((9, 1100),)),
    "csr_pages_of_1": _SMALL.but(lengths=_BOTH, table="csr", page_size=1),
    "ragged": _SMALL.but(lengths=_BOTH, table="ragged"),
    "fp8": _SMALL.but(lengths=_BOTH, kv_dtype=torch.float8_e4m3fn, features=("scales",)),
    "features": _SMALL.but(lengths=_BOTH, features=("window", "soft_cap", "sinks", "alibi", "mask")),
    "invariant": _SMALL.but(lengths=_BOTH, features=("invariant",)),
}


@pytest.mark.ops("scale", "add_rmsnorm", "layernorm", "silu_and_mul")
@pytest.mark.parametrize("width", [77, 2048])
def test_rows(target, op, width):
    check(target, op, row_arguments(op, (3, width), torch.bfloat16), on_host=True)


@pytest.mark.ops("add_rmsnorm", "layernorm")
def test_rows_too_wide_for_registers(target, op):
    check(target, op, row_arguments(op, (2, 16400), torch.float32), on_host=True)


@pytest.mark.ops(*HEAD_OPS)
@pytest.mark.parametrize(("tokens", "head_dim", "kv_dtype"), [(3, 22, None), (257, 32, torch.float8_e4m3fn)])
def test_heads(target, op, tokens, head_dim, kv_dtype):
    arguments = head_arguments(op, tokens, heads=(3, 1), head_dim=head_dim, kv_dtype=kv_dtype, norm=True)
    check(target, op, arguments, on_host=True)


@pytest.mark.ops("merge_states")
def test_merge(target, op):
    check(target, op, example(op), on_host=True)


@pytest.mark.ops("sample")
@pytest.mark.parametrize("vocabulary", [301, 4200])
def test_sample(target, vocabulary):
    check(target, "sample", sample_arguments(3, vocabulary, torch.bfloat16), on_host=True)


@pytest.mark.ops(*SAMPLING_OPS)
def test_filters_and_the_steps_of_sampling(target, op):
    check(target, op, example(op), on_host=True)


@pytest.mark.ops("paged_attention")
@pytest.mark.parametrize("path", _PATHS)
def test_attention(target, path):
    check(target, _PATHS[path].op, _PATHS[path].arguments(), on_host=True)


@pytest.mark.ops("paged_attention")
def test_planned_attention(target):
    arguments = _SMALL.but(lengths=_BOTH).arguments()
    plan, rest = plan_for(target, target.put_all(arguments))
    assert_right("paged_attention", arguments, plan.run(**rest))


@pytest.mark.ops("route_experts", *FP8_OPS)
def test_routing_and_quantisers(target, op):
    check(target, op, example(op), on_host=True)


@pytest.mark.ops("mla_attention")
@pytest.mark.parametrize(("heads", "kv_dtype"), [(16, None), (40, torch.float8_e4m3fn)])
def test_mla(target, op, heads, kv_dtype):
    batch = _SMALL.but(lengths=((1, 300), (1, 7)), group=heads, kv_dtype=kv_dtype)
    check(target, op, mla_arguments(batch), on_host=True)


@pytest.mark.ops("moe")
@pytest.mark.parametrize("fp8", [False, True])
def test_moe(target, op, fp8):
    check(target, op, MoeCase(fp8=fp8).arguments(), on_host=True)
