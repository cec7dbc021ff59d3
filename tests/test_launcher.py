"""The launcher and its recipe table with no GPU, against the stand-in for CUDA in shim/mock_cuda.cc."""

import contextlib
import json
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy
import pytest
import torch
import tvm_ffi

import warpwave
from tests import mock_cuda
from tests.mock_cuda import HOPPER, KERNEL, encode
from warpwave.core.devices import named_device
from warpwave.core.tensors import TensorInfo
from warpwave.jit import launcher as launcher_module
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.runtime import dispatch

built, choices, mock = mock_cuda.built, mock_cuda.choices, mock_cuda.mock


def argument(slot, dtype="float32"):
    return TensorInfo((), (), dtype, ("cuda", 0), slot=slot)


def launch(fields=None, **shape):
    return Launch("unused.cu", {}, fields or {"unused": 0}, **{"blocks": 1, "threads": 32, **shape})


def unpack(layout, entry):
    return struct.unpack_from(layout, bytes(entry["params"]))


def in_a_fresh_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_devices_are_described_from_their_attributes(mock):
    found = [mock.launcher.device(index) for index in range(2)]
    assert [(d.arch, d.index, d.multiprocessors, d.shared_bytes) for d in found] == [
        ("sm_90a", 0, 100, 200000),
        ("sm_80", 1, 101, 200000),
    ]


def test_a_kernel_is_loaded_once_for_each_device_and_allowed_its_shared_memory(mock, monkeypatch):
    monkeypatch.setattr(launcher_module, "code_object", lambda variant, device: b"\x7fELF and the rest")
    recipe = Recipe([launch(shared_bytes=150000)])
    for index in (1, 1, 0):
        mock.launcher.load(recipe, replace(HOPPER, index=index))
    entries = mock.take()
    assert [entry["call"] for entry in entries] == ["load", "allow_shared"] * 2
    assert [(entry["for"], entry["bytes"]) for entry in entries[1::2]] == [(1, 150000), (0, 150000)]
    assert entries[0]["kernel"] == entries[1]["kernel"]


def test_launches_keep_their_order_and_shape(mock):
    mock.bind(launch(blocks=6, threads=96, shared_bytes=4096, cluster=2), launch())()
    first, second = mock.take()
    assert (first["kernel"], first["grid"], first["block"]) == (KERNEL, [6, 1, 1], [96, 1, 1])
    assert (first["shared_bytes"], first["cluster"]) == (4096, [2, 1, 1])
    assert (second["kernel"], second["cluster"]) == (KERNEL + 1, None)


@pytest.mark.parametrize(("arch", "dependent"), [("sm_80", 0), ("sm_90a", 1)])
def test_dependent_launch_starts_with_hopper(mock, arch, dependent):
    mock.bind(launch(), device=named_device(arch))()
    assert mock.take()[0]["dependent"] == dependent


def test_addresses_and_live_integers_are_patched_among_the_constants(mock):
    fields = {
        "count": 3,
        "second": params.pointer(argument(1), shift=24),
        "factor": 0.5,
        "absent": params.pointer(None),
        "seed": params.live_int64(2),
        "first": params.view(argument(0), 1, [9]),
    }
    run = mock.bind(launch(fields))
    for seed in (-1, 2**62):
        first, second = torch.zeros(8)[3:], numpy.zeros(8)
        run(first, second, seed)
        assert unpack("iQfQqQq", mock.take()[0]) == (3, second.ctypes.data + 24, 0.5, 0, seed, first.data_ptr(), 9)


def test_scratch_is_taken_and_returned_on_the_callers_stream(mock):
    run = mock.bind(
        launch({"a": params.scratch_pointer()}), launch({"b": params.scratch_pointer(48)}), scratch_bytes=64
    )
    with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda:0"), 0x5000):
        run()
    taken, first, second, returned = entries = mock.take()
    assert [entry["call"] for entry in entries] == ["allocate", "launch", "launch", "free"]
    assert {entry["stream"] for entry in entries} == {0x5000}
    assert (taken["bytes"], returned["address"]) == (64, taken["address"])
    assert unpack("Q", first) + unpack("Q", second) == (taken["address"], taken["address"] + 48)


def test_a_tensor_map_is_encoded_in_place_at_each_call(mock):
    # The launcher finds this call in libcuda.so.1 by name, so the stand-in needs a process to itself.
    fields = {"count": 1, "map": params.tensor_map(argument(0, "bfloat16"), [(128, 1, 64), (40, 256, 16)])}
    script = f"""
import ctypes, numpy
from warpwave.jit import launcher
launcher._vendor_library = lambda flavour: "libcuda.so.1"
x = numpy.zeros(8)
launcher.Launcher({mock.flavour!r}).bind({encode(launch(fields))!r})(x)
take = ctypes.CDLL("libcuda.so.1").mock_take_log
take.restype = ctypes.c_char_p
print(take().decode() + str(x.ctypes.data))
"""
    # A CUDA build of torch would bind to the stand-in too.
    script = "import sys; sys.modules['torch'] = None" + script
    folder = str(mock.path.parent)
    environment = {**os.environ, "LD_LIBRARY_PATH": folder, "WARPWAVE_CACHE_DIR": folder}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    encoded, launched, address = map(json.loads, done.stdout.splitlines())
    assert (encoded["sizes"], encoded["strides"], encoded["box"]) == ([128, 40], [512], [64, 16])
    assert (encoded["type"], encoded["swizzle"]) == (1, 3)
    assert unpack("i60xQ", launched) == (1, address)


@pytest.mark.parametrize("threads", [32, 2048], ids=["launched", "failed"])
@pytest.mark.parametrize(("current", "wanted"), [(0, 0), (0, 1), (1, 0)])
def test_the_guard_switches_device_and_switches_back(mock, current, wanted, threads):
    run = mock.bind(launch(), launch(threads=threads), device=replace(HOPPER, index=wanted))

    def call():
        mock.library.cudaSetDevice(current)
        with pytest.raises(RuntimeError) if threads > 1024 else contextlib.nullcontext():
            run()
        return mock.library.mock_current_device()

    assert in_a_fresh_thread(call) == current
    assert {entry["device"] for entry in mock.take()} == {wanted}


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_thread_with_no_context_can_launch(mock, wanted):
    in_a_fresh_thread(mock.bind(launch(), device=replace(HOPPER, index=wanted)))
    assert [entry["device"] for entry in mock.take()] == [wanted]


def test_a_failed_launch_names_the_call_and_returns_its_scratch(mock):
    with pytest.raises(RuntimeError, match=r"LaunchKernelExC? failed: invalid argument \(1\)"):
        mock.bind(launch(threads=2048), launch(), scratch_bytes=8)()
    assert [entry["call"] for entry in mock.take()] == ["allocate", "free"]
    # Left set, the runtime's last error would be blamed on the framework's next kernel.
    assert mock.flavour == "cuda_driver" or mock.library.cudaGetLastError() == 0


def test_nothing_is_launched_without_its_scratch(mock):
    with pytest.raises(MemoryError, match="out of memory"):
        mock.bind(launch(), scratch_bytes=1 << 40)()
    assert mock.take() == []


def test_a_bad_image_or_recipe_raises(mock):
    with pytest.raises(RuntimeError, match="LibraryLoadData failed"):
        mock.launcher._module["load_kernel"](b"not a code object", "warpwave_x", 0, 0)
    with pytest.raises(RuntimeError, match="cut short"):
        mock.launcher.bind(encode(launch())[:-1])
    with pytest.raises(RuntimeError, match="over 4 KiB"):
        mock.bind(launch({"wide": params.int64_array([0] * 513)}))


def test_a_missing_vendor_library_is_named(mock):
    with pytest.raises(RuntimeError, match="libabsent.so"):
        mock.launcher._module["open"]("libabsent.so")


def usual(**changes):
    """The arguments of a made-up op, in new memory each time."""
    x, out = torch.zeros(4, 8), torch.zeros(4, 8)
    return tuple({"x": x, "out": out, "eps": 0.5, "size": 1, "seed": 0, "bias": None, "name": "a", **changes}.values())


def no_template():
    return None


@pytest.fixture
def table(mock):
    table = mock.launcher.new_table(written=[1], live=[4])
    table.remember(
        encode(launch({"out": params.pointer(argument(1)), "seed": params.live_int64(4)})), usual(), no_template
    )
    return table


@pytest.mark.parametrize(
    "changes",
    [{}, {"seed": 2**40}, {"x": torch.zeros(36)[4:].view(4, 8)}, {"x": torch.nn.Parameter(torch.ones(4, 8))}],
    ids=["other memory", "a live integer", "16 bytes on", "a parameter"],
)
def test_a_known_signature_runs_on_the_new_arguments(mock, table, changes):
    arguments = usual(**changes)
    assert table.run_if_known(*arguments)
    assert unpack("Qq", mock.take()[0]) == (arguments[1].data_ptr(), arguments[4])


MISSES = {
    "shape": {"x": torch.zeros(5, 8)},
    "rank": {"x": torch.zeros(1, 4, 8)},
    "row stride": {"x": torch.zeros(4, 16)[:, :8]},
    "transposed": {"out": torch.zeros(8, 4).T},
    "dtype of the same width": {"x": torch.zeros(4, 8, dtype=torch.int32)},
    "dtype": {"x": torch.zeros(4, 8, dtype=torch.float16)},
    "alignment": {"x": torch.zeros(34)[2:].view(4, 8)},
    "float": {"eps": 0.25},
    "integer": {"size": 2},
    "True for 1": {"size": True},
    "float for a live integer": {"seed": 0.0},
    "tensor for a live integer": {"seed": torch.zeros(1, dtype=torch.int64)},
    "tensor for None": {"bias": torch.zeros(8)},
    "text": {"name": "b"},
    "long text": {"name": "a" * 40},
    "one more argument": {"extra": None},
}


@pytest.mark.parametrize("changes", MISSES.values(), ids=MISSES)
def test_any_other_signature_misses_until_it_is_remembered(mock, table, changes):
    assert not table.run_if_known(*usual(**changes))
    assert mock.take() == []
    table.remember(encode(launch(blocks=2)), usual(**changes), no_template)
    assert table.run_if_known(*usual(**changes)) and table.run_if_known(*usual())
    assert [entry["grid"][0] for entry in mock.take()] == [2, 1]


def test_how_an_output_overlaps_an_input_is_part_of_the_signature(table):
    def is_known(shift, remember=False):
        memory = torch.zeros(128)
        arguments = usual(x=memory[32:64].view(4, 8), out=memory[32 + shift : 64 + shift].view(4, 8))
        if remember:
            table.remember(encode(launch()), arguments, no_template)
        return table.run_if_known(*arguments)

    shifts = (-32, -28, 0, 4, 28, 32)
    assert [shift for shift in shifts if is_known(shift)] == [-32, 32]
    assert is_known(0, remember=True)
    assert [shift for shift in shifts if is_known(shift)] == [-32, 0, 32]


def test_an_argument_with_no_signature_is_never_known(table):
    arguments = usual(bias=[1, 2])
    table.remember(encode(launch()), arguments, no_template)
    assert not table.run_if_known(*arguments)


def test_a_warm_op_launches_without_asking_the_registry(mock, choices):
    outs = [warpwave.scale(torch.ones(4, 8), 2.0) for _ in range(3)]
    assert choices == ["scale"] * 2, "the first call, and its template"
    for out, entry in zip(outs, mock.take("launch"), strict=True):
        assert struct.pack("Q", out.data_ptr()) in bytes(entry["params"])


def test_a_logged_call_is_never_warm(mock, choices, monkeypatch, capsys):
    monkeypatch.setenv("WARPWAVE_LOG", "names")
    for _ in range(3):
        warpwave.scale(torch.ones(4, 8), 2.0)
    assert len(mock.take("launch")) == capsys.readouterr().err.count("runs on portable: portable/scale/scale.cu") == 3


def test_a_warm_op_still_refuses_bad_arguments(mock, choices):
    memory = torch.ones(5, 8)
    warpwave.scale(memory[:4], 2.0, out=memory[:4])
    mock.take()
    with pytest.raises(ValueError, match="out overlaps x"):
        warpwave.scale(memory[:4], 2.0, out=memory[1:])
    with pytest.raises(TypeError, match="factor"):
        warpwave.scale(memory[:4], object(), out=memory[:4])
    assert mock.take() == []


def test_the_benchmarks_bare_launch_is_the_ops_own(mock, choices, monkeypatch):
    from warpwave.bench import workloads
    from warpwave.testing import workload as kit

    monkeypatch.setattr(kit, "launcher_for", lambda vendor: mock.launcher)
    workload = workloads.named("rmsnorm-16")
    calls = workload.eager_calls(workload.inputs(torch.device("cpu")))
    for name in ("rmsnorm(out=)", "bare launch"):
        calls[name][1]()()
    through_op, bare = ({**entry, "params": entry["params"][:120]} for entry in mock.take("launch"))
    assert bare == through_op


@pytest.mark.parametrize("is_warm", [False, True])
def test_no_memory_for_scratch_is_one_error_that_either_clause_catches(mock, choices, monkeypatch, is_warm):
    logits = torch.zeros(4, 9000)
    if is_warm:
        monkeypatch.setattr(dispatch.OPS["softmax"], "_run_if_known", lambda *_: bytearray(2**62))
    else:
        monkeypatch.setattr(mock.launcher, "bind", lambda _, bind=mock.launcher.bind: bind(encode(scratch_bytes=2**40)))
    with pytest.raises(torch.OutOfMemoryError, match="softmax: no memory is left for its scratch") as caught:
        warpwave.softmax(logits)
    assert isinstance(caught.value, MemoryError)


@pytest.mark.parametrize("value", [1, 2, 3, 7, 24, 641, 2**16, 2**20 + 1, 2**31 - 1])
def test_a_divisor_is_exact_for_every_size_of_dividend(value):
    _, multiplier, shift = struct.unpack("<3I", params.divisor(value).data)
    last = (2**31 - 1) // value * value
    for x in (0, value - 1, value, last - 1, last, 2**31 - 1):
        assert x * multiplier >> shift == x // value
