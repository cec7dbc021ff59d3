"""When the `cudnn` back end exists, when it is asked, and what it declines. Nothing runs."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

import warpwave
from tests.capabilities import conftest
from tests.cudnn_backend import stand_in
from warpwave.backends.cudnn import installation
from warpwave.capabilities import table
from warpwave.capabilities.kernel_sources import sources_hash
from warpwave.capabilities.rows import Evidence, Row
from warpwave.core.devices import named_device
from warpwave.jit.variant import compile_variant
from warpwave.runtime import registry
from warpwave.runtime.dispatch import dry_run
from warpwave.runtime.sweep import needs_of

as_if_new, own_table = conftest.as_if_new, conftest.own_table

DECODE, DRAFTS, MIXED, PREFILL = (64, 64), (256, 64), (2175, 128), (4096, 2)


@pytest.fixture
def installed():
    with stand_in.installed():
        yield


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def arguments(tokens, requests, dtype=torch.bfloat16, pages=999, page_size=16, width=512):
    cache, pages = empty(pages, page_size, 8, 128, dtype=dtype), empty(requests + 1, width, dtype=torch.int32)
    batch = {"page_table": pages[1:], "kv_lens": pages[1:, 0], "q_indptr": pages[:, 0]}
    return {"q": empty(tokens, 32, 128, dtype=dtype), "k_cache": cache, "v_cache": cache, **batch}


def chosen(arch="b200", **options):
    calls = (arguments(*sizes) for sizes in (DECODE, DRAFTS, MIXED, PREFILL))
    return [warpwave.explain(warpwave.paged_attention, **call, arch=arch, **options).backend for call in calls]


def test_without_the_extra_there_is_no_such_back_end_and_naming_it_says_what_to_install(own_table, monkeypatch):
    own_table("format: 1\nknown_bad: {backend: cudnn, op: paged_attention, reason: hangs, source: a ticket}")
    with stand_in.installed(version=None):
        assert "cudnn" not in str(warpwave.explain("paged_attention", arch="b200"))
        with pytest.raises(ValueError, match=r"backend is 'cudnn', which is not installed.*warpwave\[cudnn\]"):
            chosen(backend="cudnn")
        monkeypatch.setenv("WARPWAVE_BACKEND", "cuDNN")
        with pytest.raises(ValueError, match="WARPWAVE_BACKEND is 'cuDNN', which is not installed"):
            chosen()


def test_an_installed_front_end_is_found_and_not_imported(tmp_path):
    (tmp_path / "cudnn.py").write_text("raise SystemExit('imported')")
    info = tmp_path / "nvidia_cudnn_frontend-1.35.1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: nvidia-cudnn-frontend\nVersion: 1.35.1\n")
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import warpwave\n"
    script += "print(warpwave.explain('paged_attention', arch='b200', backend='cudnn').backend)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "cudnn\n"


def test_on_hopper_it_serves_only_when_named_even_where_no_other_kernel_does(installed, own_table, monkeypatch):
    own_table("format: 1")
    assert chosen("sm_90a") == ["cuda"] * 4
    assert chosen("sm_90a", backend="cudnn") == [None, "cudnn", "cudnn", "cudnn"]
    with monkeypatch.context() as patch:
        patch.setenv("WARPWAVE_BACKEND", "cudnn")
        assert chosen("sm_90a") == ["cuda", "cudnn", "cudnn", "cudnn"]
    own_table("format: 1\nknown_bad: {backend: cuda, op: paged_attention, reason: hangs, source: a ticket}")
    assert chosen("sm_90a") == ["reference"] * 4


def test_it_is_first_for_compute_bound_work_on_blackwell(installed):
    assert chosen() == chosen("sm_103") == ["cuda", "cuda", "cudnn", "cudnn"]
    assert chosen("h100") == chosen(window_left=5) == ["cuda"] * 4


@pytest.mark.parametrize(("release", "mixed"), [("9.19.0.56 with front end 1.35.1", "cuda"), ("9.18", "cudnn")])
def test_times_of_the_installed_release_change_that(installed, own_table, release, mixed):
    def row(backend, times):
        evidence = Evidence("measured", "2026-12-29", "nvrtc 13.0.88", "2.13")
        evidence = replace(evidence, cudnn=release) if backend == "cudnn" else evidence
        times = {kind: {"a": micros} for kind, micros in zip(("mixed", "prefill"), times, strict=True)}
        kernels = ("sm80_attention_merge",)
        return Row(evidence, sources_hash(backend, kernels), 9, times=times, kernels=kernels)

    timed = {"cuda": (100.0, 900.0), "cudnn": (120.0, 400.0)}
    rows = {("B200", name, "paged_attention"): row(name, times) for name, times in timed.items()}
    table.merge_into(own_table("format: 1"), rows, registry.backends())
    assert chosen() == ["cuda", "cuda", mixed, "cudnn"]

    # Warm-up has our kernels around cuDNN's, and those that serve if it can't build.
    device = replace(named_device("sm_100a"), sku="NVIDIA B200")
    ((call, _),) = dry_run(warpwave.paged_attention, (), arguments(*PREFILL), device)
    assert needs_of(call, None) == needs_of(call, "cudnn") | needs_of(call, "cuda")


DECLINED = {
    "takes only causal": {**arguments(*PREFILL), "causal": False},
    "does not honour window": {**arguments(*PREFILL), "window_left": 100},
    "does not honour batch_invariant": {**arguments(*PREFILL), "batch_invariant": True},
    "takes only prefill": arguments(15, 1),
    "not of 48": arguments(*PREFILL, page_size=48),
    "sums at most 16384 keys in float16": arguments(*PREFILL, dtype=torch.float16, width=1025),
    "sums at most 131072 keys in bfloat16": arguments(*PREFILL, width=8193),
    "needs k_cache to span under": arguments(*PREFILL, pages=2**17),
    "would write a page table": arguments(8192, 4097, width=8192),
    "the heads of each token of q together": {**arguments(*PREFILL), "q": empty(32, 4096, 128).transpose(0, 1)},
    "the rows of out dense": {**arguments(*PREFILL), "out": empty(4096, 32, 132)[..., :128]},
}


@pytest.mark.parametrize("reason", DECLINED)
def test_what_it_could_get_wrong_goes_to_our_kernels(installed, monkeypatch, reason):
    monkeypatch.setenv("WARPWAVE_BACKEND", "cudnn")
    found = warpwave.explain(warpwave.paged_attention, **DECLINED[reason], arch="b200")
    assert found.backend == "cuda" and reason in found.reasons["cudnn"]


def test_it_declines_where_compiling_is_forbidden_or_the_front_end_is_old(monkeypatch):
    with stand_in.installed(version="1.33.0"):
        assert "1.35 or later, not 1.33.0" in installation.why_too_old()
        assert chosen(backend="cudnn") == [None] * 4
    monkeypatch.setenv("WARPWAVE_NO_COMPILE", "1")
    with stand_in.installed():
        assert chosen(backend="cudnn") == [None] * 4


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "sm_100a"])
def test_our_kernels_around_it_compile_with_no_spills(installed, arch):
    device = named_device(arch)
    ((call, _),) = dry_run(warpwave.paged_attention, (), {**arguments(*MIXED), "return_lse": True}, device)
    split, gather, *rest, scatter = registry.choose(call.spec, call, "cudnn").recipe.launches
    for launch in (split, gather, scatter):
        assert re.search(r"\b0 bytes stack frame, 0 bytes spill", compile_variant(launch.variant, device).log)
    assert min(patch.slot for launch in rest for patch in launch.params.patches) == -1, "every stand-in has its place"
