"""Building and loading the stand-in for libamdhip64, and serving its launches."""

import contextlib
import ctypes
import functools
import math
import os
import platform
import re
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

import pytest
import torch

from warpwave.jit import cache, rocm
from warpwave.jit.compilers import run_tool

from . import counters
from .code_object import CodeObject

_FLAGS = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fPIC", "-Wall", "-Werror"]
_ALIGNMENT = 256


class _Launch(ctypes.Structure):
    _fields_ = [
        ("function", c_void_p),
        ("image", c_void_p),
        ("name", c_char_p),
        ("target", c_char_p),
        ("grid", c_uint64 * 3),
        ("block", c_uint64 * 3),
        ("shared_bytes", c_uint64),
        ("most_shared_bytes", c_uint64),
        ("arguments", POINTER(c_void_p)),
        ("buffer", c_void_p),
        ("buffer_bytes", c_uint64),
    ]


class _Reachable(threading.local):
    """The memory that this thread's launches may touch, each part as (begin, end, is_writable)."""

    def __init__(self):
        self.buffers = []
        self.allocations = {}


_reachable = _Reachable()
launched = []
"""The name of each kernel launched, in order."""


def why_missing() -> str | None:
    """Why AMD code can't be compiled and interpreted here, or None."""
    if torch.version.hip:
        return "this torch has loaded the real HIP runtime, which leaves no place for the interpreter"
    if platform.machine() != "x86_64":
        return "the interpreter needs an x86-64 host"
    if rocm.llvm_tool("llvm-objdump") and (rocm.root() / "include/hip/hip_runtime_api.h").is_file():
        return None
    return f"no AMD toolchain in {rocm.root()}: run .ci/install-amd-toolchain and set ROCM_PATH to its prefix"


def skip_outside_ci(reason):
    """CI installs all that the AMD tests need, so there a skip would hide a broken install."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_toolchain():
    if reason := why_missing():
        skip_outside_ci(reason)


def hip_header_flags():
    return ["-D__HIP_PLATFORM_AMD__", "-isystem", str(rocm.root() / "include")]


def _clang(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        run_tool([rocm.llvm_tool("clang++"), *arguments, "-o", "built"], folder)
        return Path(folder, "built").read_bytes()


@functools.cache
def library_path():
    """The stand-in, built from every .cc file of this folder."""
    folder = Path(__file__).parent
    processor = re.search(r"^flags.*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0]
    common = [(folder / "machine.h").read_text(), _FLAGS, processor, run_tool([rocm.llvm_tool("clang++"), "--version"])]

    def compiled(source):
        path = cache.entry_path(f"interpreter-{source.stem}", ".o", [common, source.read_text()])
        cache.read_or_build(path, lambda: _clang(*_FLAGS, *hip_header_flags(), "-c", str(source)))
        return str(path)

    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(compiled, sorted(folder.glob("*.cc"))))
    path = cache.entry_path("libamdhip64", ".so", objects)
    cache.read_or_build(path, lambda: _clang("-shared", "-Wl,-soname,libamdhip64.so", *objects))
    return path


@functools.cache
def load():
    """Loads the stand-in as a framework loads the real runtime, and returns it."""
    library = ctypes.CDLL(str(library_path()), ctypes.RTLD_GLOBAL)
    library.interpreter_decode.restype = c_void_p
    library.interpreter_run.restype = c_char_p
    library.interpreter_run.argtypes = [c_void_p, c_void_p, c_void_p, c_int, c_void_p]
    hooks = (ctypes.cast(hook, c_void_p) for hook in (_launch, _allocate, _release))
    library.interpreter_set_hooks((c_void_p * 3)(*hooks))
    return library


@contextlib.contextmanager
def reachable(buffers):
    """Lets this thread's launches touch `buffers`, each (begin, end, is_writable), and what hipMallocAsync gives."""
    outer = _reachable.buffers
    _reachable.buffers = [*outer, *buffers]
    try:
        yield
    finally:
        _reachable.buffers = outer


class HeldResult:
    """For `torch_mm`: launches may touch a result of torch's for as long as it is held."""

    def __setattr__(self, name, tensor):
        _reachable.allocations.pop(vars(self).pop(name, None), None)
        if tensor is not None:
            vars(self)[name] = tensor.data_ptr()
            _reachable.allocations[tensor.data_ptr()] = (tensor.nbytes, tensor)


@CFUNCTYPE(c_void_p, c_size_t)
def _allocate(size):
    memory = ctypes.create_string_buffer(size + _ALIGNMENT)
    ctypes.memset(memory, 0xFF, len(memory))
    begin = ctypes.addressof(memory) + -ctypes.addressof(memory) % _ALIGNMENT
    _reachable.allocations[begin] = (size, memory)
    return begin


@CFUNCTYPE(None, c_void_p)
def _release(begin):
    del _reachable.allocations[begin]


@functools.cache
def _prepared(function, image, name, arch):
    """`function` is in the key because a later image may take the address of an unloaded one."""
    code = CodeObject.at(image, arch)
    if code.target != arch:
        raise ValueError(f"code for {code.target} was launched on a {arch}")
    return code, code.kernel(name), code.descriptor(name), load().interpreter_decode(code.listing.encode())


def _packed_arguments(kernel, launch, is_hand_written):
    # Compilers count on the segment being readable up to a whole 16 bytes and more.
    packed = ctypes.create_string_buffer(kernel[".kernarg_segment_size"] + 64)
    fields = kernel.get(".args", [])
    explicit = [field for field in fields if not field[".value_kind"].startswith("hidden_")]
    if launch.buffer:
        expected = max((field[".offset"] + field[".size"] for field in explicit), default=0)
        # AITER has one struct for a family of hand-written kernels, of which the older read only the start.
        if launch.buffer_bytes < expected or (launch.buffer_bytes > expected and not is_hand_written):
            raise ValueError(f"{launch.buffer_bytes} bytes of arguments were given, and the kernel takes {expected}")
        ctypes.memmove(packed, launch.buffer, expected)
    else:
        for index, field in enumerate(explicit):
            ctypes.memmove(ctypes.addressof(packed) + field[".offset"], launch.arguments[index], field[".size"])
    hidden = {"hidden_grid_dims": 3, "hidden_dynamic_lds_size": launch.shared_bytes}
    for axis, blocks, threads in zip("xyz", launch.grid, launch.block, strict=True):
        hidden |= {f"hidden_block_count_{axis}": blocks, f"hidden_group_size_{axis}": threads}
    for field in fields[len(explicit) :]:
        offset, size = field[".offset"], field[".size"]
        packed[offset : offset + size] = hidden.get(field[".value_kind"], 0).to_bytes(size, "little")
    return packed


def _run(launch):
    arch = launch.target.decode().partition(":")[0]
    code, kernel, descriptor, program = _prepared(launch.function, launch.image, launch.name.decode(), arch)
    lds_bytes = descriptor.lds_bytes + launch.shared_bytes
    if not 0 < math.prod(launch.block) <= kernel[".max_flat_workgroup_size"] or lds_bytes > launch.most_shared_bytes:
        raise ValueError(f"a block of {list(launch.block)} threads and {lds_bytes} bytes of LDS can't be launched")
    if not all(0 < blocks * threads < 2**32 for blocks, threads in zip(launch.grid, launch.block, strict=True)):
        raise ValueError(f"a grid of {list(launch.grid)} blocks can't be launched")

    arguments = _packed_arguments(kernel, launch, code.is_hand_written)
    regions = [(begin, begin + size, True) for begin, (size, _) in _reachable.allocations.items()]
    regions += _reachable.buffers
    regions += [(ctypes.addressof(own), ctypes.addressof(own) + len(own), False) for own in (arguments, code.loaded)]
    dispatch = [
        *(ctypes.addressof(code.loaded), descriptor.entry, ctypes.addressof(arguments), *launch.grid, *launch.block),
        *(lds_bytes, descriptor.scratch_bytes, descriptor.user_registers, descriptor.block_id_mask),
        *(descriptor.flushes_denormals, arch == "gfx950", code.is_hand_written),
    ]
    with counters.of_launch(launch.name.decode(), code.listing) as counted:
        fault = load().interpreter_run(program, _words(dispatch), _words(sum(regions, ())), len(regions), counted)
    if fault:
        raise ValueError(fault.decode())


def _words(values):
    return (c_uint64 * len(values))(*values)


@CFUNCTYPE(c_bool, POINTER(_Launch))
def _launch(pointer):
    name = pointer.contents.name.decode()
    launched.append(name)
    try:
        _run(pointer.contents)
    except Exception as error:  # No exception crosses C. The caller reads this with hipGetErrorString.
        load().interpreter_set_fault(f"{name}: {error}".encode())
        return False
    return True
