"""The shape of the package: which way imports run, what importing it costs, and what is public."""

import ast
import importlib.util
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import warpwave

PACKAGE = Path(warpwave.__file__).parent
SHIM = Path(__file__).parents[1] / "shim"

# A part imports only itself and the lines below its own. "" is the public API, `warpwave` itself.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"certify", "replay", "warmup"},
    {"integrations"},
    {"bench", "compat", "conformance"},
    {""},
    {"ops"},
    {"registry"},
    {"capabilities"},
    {"backends"},
    {"jit"},
    {"call"},
    {"devices", "errors", "settings", "tensors"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
FRAMEWORKS = {"torch", "jax", "paddle", "tensorflow", "triton", "transformers"}

PUBLIC = """
AttentionPlan Backend CompileError FallbackWarning NoBackendError add_rmsnorm add_rmsnorm_fp8 append_kv append_mla
cascade_attention explain gelu_and_mul gelu_tanh_and_mul gemma_add_rmsnorm gemma_rmsnorm layernorm lora lora_expand
lora_shrink mask_top_k merge_states mla_attention moe paged_attention plan_attention quantize_fp8 ragged_attention
renormalize rmsnorm rmsnorm_fp8 rope rope_append_kv rope_cache route_experts sample sample_from_probs scale silu_and_mul
silu_and_mul_fp8 softmax verify_draft workspace_size
"""


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imported_by(module):
    """Every module that it imports, inside functions too."""
    path = MODULES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{base}.{alias.name}") in MODULES else base for alias in node.names)


IMPORTS = sorted({(module, target) for module in MODULES for target in imported_by(module)})
INTERNAL = [(module, target) for module, target in IMPORTS if target in MODULES]


def part(module):
    return [*module.split("."), ""][1]


def backend_of(module):
    """None for what the back ends share, which are the plain files beside their folders."""
    names = module.split(".")[1:3]
    return names[1] if len(names) == 2 and names[0] == "backends" and PACKAGE.joinpath(*names).is_dir() else None


def test_every_part_has_a_layer():
    assert {part(module) for module in MODULES} <= DEPTH.keys()


def test_imports_run_one_way():
    assert ("warpwave.ops.dispatch", "warpwave.registry") in INTERNAL
    crossings = [(module, target) for module, target in INTERNAL if part(module) != part(target)]
    assert [(module, target) for module, target in crossings if DEPTH[part(target)] <= DEPTH[part(module)]] == []


def test_no_back_end_imports_another():
    assert {"cuda", "portable", "reference"} <= set(map(backend_of, MODULES))
    within = [(module, target) for module, target in INTERNAL if part(module) == "backends"]
    assert [(module, target) for module, target in within if backend_of(target) not in (None, backend_of(module))] == []


def test_the_jit_and_the_gpu_back_ends_know_no_framework():
    below = [pair for pair in IMPORTS if part(pair[0]) in ("jit", "backends") and backend_of(pair[0]) != "reference"]
    assert [(module, target) for module, target in below if target.split(".")[0] in FRAMEWORKS] == []


@pytest.mark.parametrize("then", ["", "warpwave.explain('paged_attention', arch='sm_90a')"], ids=["import", "explain"])
def test_importing_loads_no_framework_and_touches_no_gpu(then):
    script = f"""
import json, pathlib, sys, warpwave
{then}
print(json.dumps([list(sys.modules), pathlib.Path("/proc/self/maps").read_text()]))
"""
    modules, mapped = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert {module.split(".")[0] for module in modules} & {*FRAMEWORKS, "numpy", "tvm_ffi", "hip"} == set()
    assert [module for module in modules if module.startswith("cuda.")] == []
    assert re.findall(r"libcuda|libnvrtc|libamdhip|launcher_|/dev/nvidia|/dev/kfd", mapped) == []


def test_the_public_names_are_those_promised():
    assert sorted(warpwave.__all__) == PUBLIC.split()
    exposed = [name for name, value in vars(warpwave).items() if name[0] != "_" and not inspect.ismodule(value)]
    assert sorted(exposed) == PUBLIC.split()


@pytest.mark.parametrize("name", warpwave.__all__)
def test_a_public_name_is_documented_and_shows_nothing_of_detail(name):
    value = getattr(warpwave, name)
    assert value.__doc__
    members = [member for key, member in vars(value).items() if key[0] != "_"] if inspect.isclass(value) else []
    texts = [f"{inspect.signature(f)} {f.__doc__}" for f in (value, *members) if inspect.isfunction(f)]
    assert not re.search(r"\bdetail\b", " ".join([name, value.__module__, value.__doc__, *texts]))


def test_the_shim_keeps_detail_to_itself():
    headers = list((SHIM / "detail").glob("*.h"))
    assert headers and all("\nnamespace warpwave::detail" in path.read_text() for path in headers)
    exports = re.findall(r"TVM_FFI_DLL_EXPORT([^{]*)\{", (SHIM / "launcher.cc").read_text())
    assert exports and not any("detail" in declaration for declaration in exports)
    device_code = [path for folder in ("portable", "kernels_*") for path in SHIM.parent.glob(f"{folder}/**/*.*")]
    assert [path for path in device_code if re.search(r"detail(/|::)", path.read_text())] == []
