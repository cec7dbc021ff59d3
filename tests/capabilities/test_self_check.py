"""The self-check, with wrong kernels planted in the sources: on an interpreted gfx950, and on any GPU."""

import contextlib
import dataclasses
import logging
import os
import subprocess
import sys
import types
import warnings

import pytest
import torch

import warpwave
from tests import interpreter
from tests.capabilities.support import checking_on_the_interpreter
from warpwave import FallbackWarning, NoBackendError
from warpwave.capabilities import table, versions
from warpwave.capabilities.kernel_sources import sources_hash
from warpwave.capabilities.rows import Evidence, Row
from warpwave.capabilities.skus import sku_of
from warpwave.conformance.harness import assert_right, example
from warpwave.conformance.targets import Target
from warpwave.jit.launcher import device_at, launcher_for
from warpwave.ops.attention.batches import Batch
from warpwave.ops.attention.cases import plan_for
from warpwave.ops.indexer.cases import scores_arguments
from warpwave.runtime import registry, self_check
from warpwave.runtime.self_check import trial

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
on_a_gpu = pytest.mark.parametrize("card", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)

X = torch.arange(24.0).reshape(3, 8)
WRONG_SCALE = ("portable/scale/scale.cu", "x[i] * p.factor", "x[i] * (i == 3 ? 1.0f : p.factor)")


@pytest.fixture(params=["interpreted", pytest.param("gpu", marks=pytest.mark.gpu)])
def card(request, monkeypatch, tmp_path, caplog):
    """A GPU with the self-check on, an empty cache and no rows. `checks()` lists the checks so far."""
    with contextlib.ExitStack() as stack:
        if is_real := request.param == "gpu":
            device = device_at(("rocm" if torch.version.hip else "cuda", 0))
        else:
            interpreter.require_toolchain()
            stack.enter_context(interpreter.interpreted())
            stack.enter_context(checking_on_the_interpreter())
            device = device_at(("rocm", 0))
        (tmp_path / "shipped.yaml").write_text("format: 1")
        monkeypatch.setattr(table, "shipped_path", lambda: tmp_path / "shipped.yaml")
        monkeypatch.setattr(launcher_for(device.vendor), "_kernels", {})
        monkeypatch.setenv("WARPWAVE_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.delenv("WARPWAVE_SELF_CHECK")
        caplog.set_level(logging.INFO, "warpwave.self_check")
        target = Target("hip" if device.vendor == "amd" else "cuda", "cuda" if is_real else "cpu")

        def checks():
            return [record.getMessage() for record in caplog.records if record.name == "warpwave.self_check"]

        yield types.SimpleNamespace(device=device, target=target, x=target.put(X), checks=checks)


def test_a_wrong_kernel_is_routed_around_with_one_warning(card, edit_kernel):
    edit_kernel(*WRONG_SCALE)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in (card.x, card.x, card.x[:2]):
            assert warpwave.scale(x, 2.0).equal(2 * x)
    assert [(each.category, each.filename) for each in caught[:2]] in (
        [(RuntimeWarning, name), (FallbackWarning, name)] for name in (__file__, interpreter.torch_bridge.__file__)
    )
    assert len(caught) == 2 and len(card.checks()) == 1
    assert "portable's scale" in str(caught[0].message) and "elements of out differ" in str(caught[0].message)
    assert "failed its self-check" in warpwave.explain(warpwave.scale, card.x, 2.0).reasons["portable"]
    with pytest.raises(NoBackendError, match="failed its self-check"):
        warpwave.scale(card.x, 2.0, backend="portable")


def test_the_indexers_fp8_tensor_cores_pass(card, monkeypatch):
    """With normal numbers their sums of 14 bits failed it, and the indexer fell to the reference."""
    judged, is_wrong = [], trial._is_wrong
    monkeypatch.setattr(trial, "_is_wrong", lambda *given: judged.append(is_wrong(*given)) or judged[-1])
    arguments = scores_arguments(Batch([(1, 70)], group=64, kv_dtype=torch.float8_e4m3fn))
    arguments["q"] = arguments["q"].to(torch.float8_e4m3fn)
    warpwave.indexer_scores(**card.target.put_all(arguments), allow_fp8=True)
    assert judged and not any(each.any() for each in judged)


def test_switched_off_it_lets_the_wrong_kernel_through(card, edit_kernel, monkeypatch):
    edit_kernel(*WRONG_SCALE)
    monkeypatch.setenv("WARPWAVE_SELF_CHECK", "0")
    assert not warpwave.scale(card.x, 2.0).equal(2 * card.x)
    assert card.checks() == []


@pytest.mark.filterwarnings("ignore::warpwave.FallbackWarning")
def test_only_the_wrong_variant_is_refused_though_it_is_one_of_large_calls(card, edit_kernel):
    edit_kernel("portable/norm/norm.cu", "p.eps", "(kHoldsWeights ? p.eps : 1.0f)")
    x, weight = card.target.put(torch.randn(600, 64)), card.target.put(torch.ones(64))
    warpwave.rmsnorm(x[:4], weight, backend="portable")
    with pytest.warns(RuntimeWarning, match="portable's rmsnorm"):
        out = warpwave.rmsnorm(x, weight)
    assert_right("rmsnorm", {"x": x, "weight": weight, "eps": 1e-6}, (out,))


def test_the_next_back_end_with_kernels_takes_over(card, edit_kernel):
    edit_kernel("portable/lora/shrink_tiles.h", "wait_for_prior_kernel();", "wait_for_prior_kernel(); return;")
    arguments = example("lora_shrink") | {"batch_invariant": True}
    with pytest.warns(RuntimeWarning, match=f"{card.target.backend}'s lora_shrink"):
        out = warpwave.lora_shrink(**card.target.put_all(arguments))
    assert card.checks()[-1].startswith("checked portable's lora_shrink") and card.checks()[-1].endswith("passed")
    assert out.equal(warpwave.lora_shrink(**card.target.put_all(arguments), backend="portable")) and out.any()


@pytest.mark.filterwarnings("ignore::warpwave.FallbackWarning")
def test_a_plan_that_fails_takes_its_attention_with_it(card, edit_kernel, monkeypatch):
    """The back end's attention would find no work in the schedule that `reference` leaves."""
    edit_kernel("portable/attention/request.h", "p.kv_lens_copy, p.requests)", "p.kv_lens_copy, p.requests - 1)")
    monkeypatch.setenv("WARPWAVE_BACKEND", f"{card.target.backend},reference")
    arguments = Batch([(1, 30), (1, 5)], head_dim=32).arguments()
    with pytest.warns(RuntimeWarning, match="plan_attention"):
        plan, rest = plan_for(Target(None), card.target.put_all(arguments))
    assert_right("paged_attention", arguments, plan.run(**rest))
    assert len(card.checks()) == 1


@pytest.mark.filterwarnings("ignore::warpwave.FallbackWarning")
@pytest.mark.parametrize("is_wrong", [False, True])
def test_a_later_process_takes_the_verdict_from_the_cache(card, edit_kernel, as_if_new, is_wrong):
    if is_wrong:
        edit_kernel(*WRONG_SCALE)
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="self-check") if is_wrong else contextlib.nullcontext():
            assert warpwave.scale(card.x, 2.0).equal(2 * card.x)
        as_if_new()
    assert len(card.checks()) == 1


@pytest.mark.filterwarnings("ignore::warpwave.FallbackWarning")
def test_a_stored_verdict_is_not_that_of_other_code(card, edit_kernel, as_if_new):
    warpwave.scale(card.x, 2.0)
    as_if_new()
    launcher_for(card.device.vendor)._kernels.clear()
    edit_kernel(*WRONG_SCALE)
    with pytest.warns(RuntimeWarning, match="self-check"):
        assert warpwave.scale(card.x, 2.0).equal(2 * card.x)


@pytest.mark.filterwarnings("error")
def test_it_needs_no_compiler_and_no_writable_cache(card, monkeypatch, as_if_new, tmp_path):
    with monkeypatch.context() as warming:
        warming.setenv("WARPWAVE_SELF_CHECK", "0")
        warpwave.scale(card.x, 2.0)
    as_if_new()
    launcher_for(card.device.vendor)._kernels.clear()
    before = sorted((tmp_path / "cache").iterdir())
    monkeypatch.setenv("WARPWAVE_NO_COMPILE", "1")
    # Permissions don't bind root.
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    assert warpwave.scale(card.x, 2.0).equal(2 * card.x)
    assert [check.endswith("passed") for check in card.checks()] == [True]
    assert sorted((tmp_path / "cache").iterdir()) == before


def test_it_leaves_the_callers_random_numbers_and_ignores_the_callers_modes(card):
    logits = card.target.put(torch.randn(2, 300))
    states = [torch.get_rng_state, *([torch.cuda.get_rng_state] if card.target.is_gpu else [])]
    before, default = [state() for state in states], torch.get_default_dtype()
    torch.set_default_dtype(torch.bfloat16)
    try:
        with torch.device("meta"), torch.autocast("cpu"), torch.inference_mode():
            warpwave.sample(logits, seed=3)
    finally:
        torch.set_default_dtype(default)
    assert [check.endswith("passed") for check in card.checks()] == [True]
    assert all(state().equal(old) for state, old in zip(states, before, strict=True))


def measured(card, **changes):
    evidence = Evidence("measured", "2026-01-01", versions.compiler(card.device), "2.11")
    evidence = dataclasses.replace(evidence, **{name: changes.pop(name) for name in changes.keys() & vars(evidence)})
    key = (changes.pop("sku", sku_of(card.device.sku)), "portable", "scale")
    row = Row(evidence, sources_hash("portable", ["scale"]), 9, dtypes=("float32",), kernels=("scale",))
    table.merge_into(table.shipped_path(), {key: dataclasses.replace(row, **changes)}, registry.backends())


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"sku": "MI350X"},
        {"level": "emulated"},
        {"compiler": "clang 1.0"},
        {"sources": "0123456789"},
        {"failed": 1},
        {"dtypes": ("float16",)},
    ],
    ids=lambda change: next(iter(change), "matching"),
)
def test_only_a_measured_row_of_this_card_toolchain_and_source_spares_the_check(card, change):
    measured(card, **change)
    warpwave.scale(card.x, 2.0)
    assert len(card.checks()) == len(change)


def test_a_check_that_breaks_does_not_break_the_call(card, monkeypatch, tmp_path):
    def out_of_memory(*arguments):
        raise torch.OutOfMemoryError("out of memory")

    monkeypatch.setattr(trial, "on_gpu", out_of_memory)
    assert warpwave.scale(card.x, 2.0, backend="portable").equal(2 * card.x)
    assert card.checks() == ["portable's scale runs unchecked: out of memory"]
    assert not list((tmp_path / "cache").glob("verdict*"))


def test_it_waits_until_torch_compile_has_finished_tracing(card, monkeypatch):
    with monkeypatch.context() as tracing:
        tracing.setattr(torch.compiler, "is_compiling", lambda: True)
        warpwave.scale(card.x, 2.0)
    assert card.checks() == []
    warpwave.scale(card.x, 2.0)
    assert len(card.checks()) == 1


@pytest.mark.filterwarnings("ignore::warpwave.FallbackWarning")
def test_another_frameworks_call_is_not_checked_but_heeds_a_verdict(card, edit_kernel, monkeypatch, as_if_new):
    edit_kernel(*WRONG_SCALE)
    with monkeypatch.context() as foreign:
        foreign.setattr(self_check, "can_run_beside", lambda tensor: False)
        warpwave.scale(card.x, 2.0)
    assert card.checks() == ["portable's scale runs unchecked: the call's tensors are not torch's"]
    with pytest.warns(RuntimeWarning, match="self-check"):
        warpwave.scale(card.x, 3.0)
    assert warpwave.scale(card.x, 2.0).equal(2 * card.x)
    as_if_new()
    monkeypatch.setattr(self_check, "can_run_beside", lambda tensor: False)
    with pytest.warns(RuntimeWarning, match="self-check"):
        assert warpwave.scale(card.x, 2.0).equal(2 * card.x)


def test_choosing_a_back_end_imports_no_torch():
    script = """
import sys, warpwave
warpwave.explain("paged_attention", arch="gfx950")
assert "torch" not in sys.modules and "warpwave.runtime.self_check" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@on_a_gpu
def test_it_does_not_run_during_capture_but_at_the_next_eager_call(card):
    graph, out = torch.cuda.CUDAGraph(), torch.zeros_like(card.x)
    with torch.cuda.graph(graph):
        warpwave.scale(card.x, 2.0, out=out)
    graph.replay()
    assert out.equal(2 * card.x) and card.checks() == []
    warpwave.scale(card.x, 2.0, out=out)
    assert len(card.checks()) == 1


@on_a_gpu
def test_it_does_not_synchronise_where_torch_is_told_to_forbid_that(card):
    arguments = card.target.put_all(Batch([(1, 30), (1, 5)]).arguments())
    with card.target.never_synchronizing():
        plan, _ = plan_for(card.target, arguments)
    assert card.checks() == []
    plan.update()
    with card.target.never_synchronizing():
        plan.update()
    assert [check.endswith("passed") for check in card.checks()] == [True]
