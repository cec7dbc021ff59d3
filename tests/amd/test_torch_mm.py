"""The `torch_mm` back end: when it leads, and the experts around a grouped matmul that runs on the CPU."""

from functools import partial

import pytest
import torch

import warpwave
from tests import interpreter
from warpwave.backends import torch_mm
from warpwave.conformance.harness import CASES, assert_right, check
from warpwave.conformance.targets import Target
from warpwave.ops.linear.cases import GPT_OSS, linear_arguments
from warpwave.ops.moe import on_torch
from warpwave.ops.moe.cases import MoeCase
from warpwave.testing.case import Fuzz


@pytest.fixture(autouse=True)
def usual_choices(monkeypatch):
    monkeypatch.delenv("WARPWAVE_BACKEND", raising=False)


@pytest.mark.parametrize(
    ("arch", "own", "kind", "most"),
    [
        ("sm_90a", "cuda", "plain", 64),
        ("sm_90a", "cuda", "int4", 1024),
        ("gfx950", "hip", "plain", 32),
        ("gfx950", "hip", "int4", 256),
    ],
)
def test_linear_goes_to_torch_past_its_few_tokens(arch, own, kind, most):
    def served(tokens, **options):
        return warpwave.explain(
            warpwave.linear, **linear_arguments(kind, tokens, 64, 128), **options, arch=arch
        ).backend

    assert (served(most), served(most + 1)) == (own, "torch_mm")
    assert served(most + 1, batch_invariant=True) == served(most + 1, activation="relu2") == own


def test_many_rows_for_each_expert_go_to_torch_on_blackwell_alone():
    def served(arch, tokens=400, **changes):
        return warpwave.explain(warpwave.moe, **MoeCase(tokens, **changes).arguments(), arch=arch).backend

    assert served("sm_100a") == served("sm_103") == served("sm_100a", 800, global_experts=12) == "torch_mm"
    assert served("sm_100a", global_experts=48) == "cuda", "most of the rows are other ranks'"
    assert {served("sm_90a"), served("sm_120"), served("sm_100a", 16), served("sm_100a", fp8=True)} == {"cuda"}


@pytest.mark.parametrize(
    ("case", "options"),
    [
        (MoeCase(loads=(0, 1, 0, 600, 17, 0), hidden=72, intermediate=40), {}),
        (MoeCase(tokens=1, global_experts=12), {"activation": "gelu"}),
        (MoeCase(), GPT_OSS),
        # The scatter loops over choices and columns, and the activation over rows.
        (MoeCase(tokens=2, experts=20, top_k=18, hidden=8200, intermediate=8), {}),
        (MoeCase(tokens=20, hidden=8, intermediate=16400), {}),
    ],
)
def test_the_experts_around_a_grouped_matmul(case, options, monkeypatch):
    interpreter.require_toolchain()
    monkeypatch.setattr(on_torch, "NATIVE", ("gfx950",))
    monkeypatch.setattr(on_torch, "_BLOCKS_PER_MULTIPROCESSOR", 1)
    monkeypatch.setenv("WARPWAVE_SELF_CHECK", "0")
    arguments = case.arguments() | options
    arguments["expert_ids"][4:5], arguments["x"][4:5] = -1, torch.nan
    with interpreter.interpreted("gfx950"):
        for _ in range(2):
            check(Target("torch_mm"), "moe", arguments)
            assert not vars(torch_mm._held), "torch's last result has been freed"


@pytest.mark.parametrize("allowed", [(True, True, False), (False, True, True)])
def test_torch_sums_in_float32_and_keeps_the_callers_settings(allowed, monkeypatch, request):
    interpreter.require_toolchain()
    settings, multiply, seen = torch.backends.cuda.matmul, torch.mm, []
    names = [f"allow_{dtype}_reduced_precision_reduction" for dtype in ("fp16", "bf16")] + ["allow_fp16_accumulation"]
    for name, value in zip(names, allowed, strict=True):
        request.addfinalizer(partial(setattr, settings, name, getattr(settings, name)))
        setattr(settings, name, value)

    def noting(*operands, out):
        seen.append([getattr(settings, name) for name in names])
        multiply(*operands, out=out)

    monkeypatch.setattr(torch, "mm", noting)
    monkeypatch.setenv("WARPWAVE_SELF_CHECK", "0")
    with interpreter.interpreted("gfx950"):
        check(Target("torch_mm"), "linear", linear_arguments("plain", 40, 16, 64))
    assert seen == [[False] * 3]
    assert tuple(getattr(settings, name) for name in names) == allowed


def test_a_bias_is_added_to_float32_sums(monkeypatch):
    """On a matmul that, like cuBLAS at some sizes, rounds its product before it adds anything."""
    interpreter.require_toolchain()
    monkeypatch.setenv("WARPWAVE_SELF_CHECK", "0")
    monkeypatch.setattr(torch.Tensor, "addmm_", lambda self, x, weight: self.add_(x @ weight))
    arguments = CASES["linear"].fuzz("linear", Fuzz(7180, CASES["linear"].dtypes, is_long=True))
    assert arguments["bias"] is not None
    with interpreter.interpreted("gfx950"):
        check(Target("torch_mm"), "linear", arguments)


def test_a_bias_stays_on_our_kernels_where_torch_has_no_float32_result(monkeypatch):
    interpreter.require_toolchain()
    arguments = linear_arguments("plain", 40, 16, 64) | {"bias": torch.ones(16, dtype=torch.bfloat16)}
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.0a0+git7bcbafe"))
    with interpreter.interpreted("gfx950"):
        check(Target("torch_mm"), "linear", arguments | {"bias": None})
        with pytest.raises(warpwave.NoBackendError, match=r"on ROCm from 2\.10"):
            warpwave.linear(**arguments, backend="torch_mm")
        assert_right("linear", arguments, [warpwave.linear(**arguments)])
