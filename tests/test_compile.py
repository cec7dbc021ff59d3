"""Every kernel compiles for every target, and those that speed is judged on don't spill. Needs no GPU."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import warpwave
from tests import interpreter
from tests.interpreter.code_object import CodeObject
from warpwave.bench import workloads
from warpwave.conformance.harness import OPS, example
from warpwave.core.architectures import AMD_ARCHS
from warpwave.core.devices import named_device
from warpwave.jit.sources import native_root
from warpwave.jit.variant import code_object, compile_variant
from warpwave.ops.attention.batches import Batch
from warpwave.ops.linear.cases import linear_arguments
from warpwave.ops.lora.cases import LoraCase
from warpwave.ops.mla.cases import mla_arguments
from warpwave.ops.moe import on_torch
from warpwave.ops.moe.cases import MoeCase
from warpwave.runtime import registry
from warpwave.runtime.dispatch import dry_run

ARCHS = ("sm_80", "sm_90a", "sm_100a", "sm_120")


def over(archs):
    slow = ("sm_80", "sm_120", "gfx942")
    return pytest.mark.parametrize("arch", [pytest.param(x, marks=[pytest.mark.slow] * (x in slow)) for x in archs])


@pytest.fixture(autouse=True)
def usual_choices(monkeypatch):
    monkeypatch.delenv("WARPWAVE_BACKEND", raising=False)
    monkeypatch.setenv("WARPWAVE_STRICT", "1")


def variants_of(function, arguments, device):
    calls = dry_run(function, (), arguments, device)
    recipes = [registry.choose(call.spec, call, backend).recipe for call, backend in calls]
    return [launch.variant for recipe in recipes for launch in recipe.launches]


def bench_variants(device):
    """Each variant that the benchmark launches, with a workload that does."""
    found = {}
    for name in workloads.catalogue():
        workload = workloads.named(name)

        # These are no arguments of the dry run, which would make stand-ins that can't be sliced.
        tensors = workload.inputs(torch.device("meta"))

        def planned_and_not(workload=workload, tensors=tensors):
            workload.call(tensors)()
            for contender in workload.ours():
                contender.prepare(tensors)(tensors)()

        for variant in variants_of(planned_and_not, {}, device):
            found.setdefault(variant, name)
    return found


def other_variants(device):
    """A call of each op in the other half dtype, and attention with every option, whose code no workload reaches."""
    calls = [(op, example(op, torch.float16)) for op in OPS if op != "cascade_attention"]
    paged = example("paged_attention", torch.float16)
    per_head = torch.ones(paged["q"].shape[1])
    options = {"window_left": 5, "soft_cap": 30.0, "sinks": per_head, "alibi_slopes": per_head, "return_lse": True}
    paged |= {**options, "mask": torch.ones(9, dtype=torch.bool)}
    fp8 = {name: paged[name].to(torch.float8_e5m2) for name in ("k_cache", "v_cache")}
    calls += [("paged_attention", paged), ("paged_attention", paged | fp8)]
    bias = torch.ones(24, dtype=torch.bfloat16)
    calls.append(("linear", linear_arguments("nvfp4", 3, 24, 64) | {"bias": bias, "backend": "torch_mm"}))
    if device.arch in on_torch.NATIVE:
        calls.append(("moe", MoeCase().arguments() | {"backend": "torch_mm"}))
    found = (variant for op, arguments in calls for variant in variants_of(getattr(warpwave, op), arguments, device))
    return list(dict.fromkeys([*found, *lora_variants(device), *fullest_variants(device)]))


def largest_hip_variants(device):
    """The widest heads, in whole vectors and element by element, with the features that hold registers."""
    batches = [Batch(head_dim=size, features=["mask"]) for size in (256, 255)]
    return [x for batch in batches for x in variants_of(warpwave.paged_attention, batch.arguments(), device)]


def lora_variants(device):
    """Grouping, and the shapes that hold the most registers: the invariant tile, and the largest rank."""
    many = LoraCase([(0, 40)], (256,), shuffled=True).arguments("lora")
    calls = [{**many, "batch_invariant": True}, LoraCase([(0, 1)], (256,)).arguments("lora")]
    return [x for arguments in calls for x in variants_of(warpwave.lora, arguments, device)]


def column_major(tensor):
    return tensor.mT.contiguous().mT


def fullest_variants(device):
    """MLA, MoE, routing and FP8 where they hold the most registers. No TMA takes these strides, on Hopper either."""
    mla = mla_arguments(Batch([(1, 9)], group=128, kv_dtype=torch.float8_e4m3fn))
    calls = [(warpwave.mla_attention, {**mla, "rope_cache": column_major(mla["rope_cache"])})]
    # A page table this wide brings the carry of long sums.
    wide = {"page_table": torch.zeros(4, 2**14, dtype=torch.int32)}
    calls += [(getattr(warpwave, op), example(op) | wide) for op in ("paged_attention", "mla_attention")]
    for fp8 in (False, True):
        moe = MoeCase(tokens=300, fp8=fp8).arguments()
        calls.append((warpwave.moe, {**moe, "down": column_major(moe["down"])}))
    logits, x = torch.ones(2, 1024), torch.ones(2, 16384, dtype=torch.bfloat16)
    calls += [
        (warpwave.route_experts, {"logits": logits, "top_k": 8, "bias": logits[0], "groups": 8, "top_groups": 4}),
        (warpwave.add_rmsnorm_fp8, {"x": x, "residual": x, "weight": x[0]}),
        (warpwave.rmsnorm_fp8, {"x": x, "weight": x[0]}),
        (warpwave.quantize_fp8, {"x": x, "per": "tensor"}),
    ]
    return [variant for function, arguments in calls for variant in variants_of(function, arguments, device)]


def compile_all(variants, device):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(variants, pool.map(lambda variant: compile_variant(variant, device), variants), strict=True))


def spilled_bytes(log):
    reports = re.findall(r"(\d+) bytes spill (?:stores|loads)", log)
    assert reports, f"the compiler said nothing of spills:\n{log}"
    return sum(map(int, reports))


@over(ARCHS)
def test_the_benchmarks_variants_compile_without_spills(arch):
    device = named_device(arch)
    users = bench_variants(device)
    spills = {variant: spilled_bytes(compiled.log) for variant, compiled in compile_all(users, device).items()}
    assert [f"{variant.source} in {users[variant]}: {size} bytes" for variant, size in spills.items() if size] == []


@over(ARCHS)
def test_every_op_compiles(arch):
    device = named_device(arch)
    fullest = fullest_variants(device)
    for variant, compiled in compile_all(other_variants(device), device).items():
        assert variant.entry.encode() in compiled.image
        assert variant not in fullest or spilled_bytes(compiled.log) == 0, variant


@over(AMD_ARCHS)
def test_no_amd_variant_spills(arch, monkeypatch):
    interpreter.require_toolchain()
    monkeypatch.setenv("WARPWAVE_BACKEND", "hip")
    device = named_device(arch)
    for variant in {*bench_variants(device), *other_variants(device), *largest_hip_variants(device)}:
        kernel = CodeObject(code_object(variant, device)).kernel(variant.entry)
        assert kernel[".sgpr_spill_count"] == kernel[".vgpr_spill_count"] == 0, variant
        # An array that is indexed at run time goes to scratch without counting as a spill.
        assert kernel[".private_segment_fixed_size"] == 0, variant


@pytest.mark.parametrize(("pattern", "archs"), [("kernels_cuda/**/*.cu", ARCHS), ("kernels_hip/*/gfx*.cu", AMD_ARCHS)])
def test_the_tests_above_reach_every_kernel(pattern, archs, monkeypatch):
    monkeypatch.setenv("WARPWAVE_BACKEND", "hip")
    root = native_root()
    kernels = {str(path.relative_to(root)) for glob in ("portable/**/*.cu", pattern) for path in root.glob(glob)}
    devices = map(named_device, archs)
    reached = {variant.source for device in devices for variant in (*bench_variants(device), *other_variants(device))}
    # The tests of `cudnn` compile its own, and only NVIDIA's cards have torch's grouped matmul.
    elsewhere = ("portable/cudnn/", *["portable/moe/moe_scatter", "portable/moe/moe_activate"] * (archs == AMD_ARCHS))
    assert reached == {kernel for kernel in kernels if not kernel.startswith(elsewhere)}


def test_spills_are_read_from_the_report():
    assert spilled_bytes("ptxas . 24 bytes stack frame, 20 bytes spill stores, 36 bytes spill loads") == 56
