"""The kernels of MLA: Hopper's three, and portable/mla/attend_tiles.h on either vendor's matrix unit."""

from collections.abc import Callable
from functools import partial

from warpwave.backends.kernels import Kernel
from warpwave.backends.tma import tma_dims
from warpwave.core.call import Call, Spec
from warpwave.core.errors import Declined
from warpwave.core.sizes import round_up
from warpwave.core.tensors import FP8, HALF_FLOATS
from warpwave.jit import params
from warpwave.ops.mla import append
from warpwave.ops.mla.launches import MlaKernel, mean_rows, recipe

LATENT, ROPE = 512, 64
"""The widths of the kernels that are written for one architecture."""
_TILED_WIDTHS = ((512, 64), (512, 0), (256, 64), (256, 0))
_MOVED = ("q_latent", "q_rope", "latent_cache", "rope_cache", "out")
# By the latent's width: the rows of a tile, and the waves that share each 16 of them.
_PARTS = {512: {16: 4, 32: 4, 64: 2}, 256: {16: 2, 32: 2, 64: 2}}
# As in the kernel.
_UNIT_ROWS, _STEP_KEYS, _CHUNK, _PANEL_COLUMNS = 16, 32, 8, 128
_WAVE_SCORE_BYTES = _UNIT_ROWS * _STEP_KEYS * 4
_MOST_ITEM_LIST_BYTES = 1024
# Each thread of a multiprocessor with more waves would have too few registers.
_RESIDENT_WAVES = 8

_PANEL_BYTES, _THREADS = 128, 384
# The wgmma kernel has room for no more. With more, the streaming kernel's blocks drift apart and the last ends later.
_STAGES = 3
_STREAM_ROWS, _STREAM_COLUMN_BYTES = 16, 64
_STREAM_WEIGHT_BYTES = _STREAM_CONTROL_BYTES = 2048
_WGMMA_ROWS = _WGMMA_KEYS = 64
_WGMMA_SHARED_BYTES = 227 * 1024
_FP8_ROWS, _FP8_MOST_STAGES = (16, 32, 64), 4
_FP8_TILE_BYTES, _PACKED_TILE_BYTES, _FP8_CONTROL_BYTES = 40 * 1024, 41 * 1024, 7 * 1024


def _tiled(source: str, call: Call) -> MlaKernel:
    device, (latent, rope), scales = call.device, call.spec.head_dims, call["latent_scales"]
    is_dense = all(call[name].has_aligned_rows(_CHUNK) for name in _MOVED if call[name].shape[2])
    is_dense = is_dense and (scales is None or scales.has_aligned_rows(scales.shape[2]))
    is_async = device.has("cp_async")
    # Nothing but `kStages` and `kDense` may follow the layout, or a view would get other bits than its dense copy.
    stages = 2 if is_async and "fp8_kv" not in call.spec.features else 1
    # Only a wave of 64 has the registers for two panels of columns. The parts fix the order of each sum.
    is_wide = device.wave_size == 64 and not call["batch_invariant"]
    shapes = [rows for rows, parts in _PARTS[latent].items() if is_wide or latent == parts * _PANEL_COLUMNS]
    rows = next((rows for rows in shapes if rows >= mean_rows(call)), shapes[-1])

    parts = _PARTS[latent][rows]
    waves = rows // _UNIT_ROWS * parts
    shared_bytes = stages * _STEP_KEYS * (latent + rope) * 2 + waves * _WAVE_SCORE_BYTES + _MOST_ITEM_LIST_BYTES
    resident = min(_RESIDENT_WAVES // waves, max(device.shared_bytes // shared_bytes, 1))
    threads = waves * device.wave_size
    constants = {
        "kThreads": threads,
        "kParts": parts,
        "kStages": stages if is_dense else 1,
        "kDense": is_dense,
        "kSharedBytes": shared_bytes,
        "kResidentBlocks": resident,
    }
    # AMD's shared memory is declared in the kernel.
    return MlaKernel(source, rows, threads, shared_bytes if is_async else 0, resident, constants)


def _cdna4(call: Call) -> MlaKernel:
    # Each wave reads all of a stage, so each would widen all of it.
    if "fp8_kv" in call.spec.features or not all(call[name].has_aligned_rows() for name in _MOVED):
        raise Declined("takes aligned rows of 16 bits")
    wanted = mean_rows(call)
    # The two kernels differ in their bits, so an invariant call's choice can't depend on the batch.
    if wanted > 2 * _UNIT_ROWS and not call["batch_invariant"]:
        raise Declined("repeats the scores in several waves, which pays only while the loads take longer")
    rows = _UNIT_ROWS if wanted <= _UNIT_ROWS else 2 * _UNIT_ROWS
    return MlaKernel("kernels_hip/mla/gfx950_mla.cu", rows, 4 * call.device.wave_size, blocks_per_multiprocessor=2)


def _tensor_maps(call: Call, tile_keys: int, widens: bool) -> tuple[int, dict[str, params.Field]]:
    """The keys in a box of TMA, 0 if it can't copy these caches, and the maps."""
    pages, page_size, _ = call["latent_cache"].shape
    strip = next((keys for keys in (64, 32, 16, 8) if keys <= tile_keys and page_size % keys == 0), 0)
    maps = {}
    for name in ("latent", "rope"):
        cache = call[f"{name}_cache"]
        outer = (page_size, cache.strides[1], strip), (1, 0, 1), (pages, cache.strides[0], 1)
        dims = tma_dims(cache, _PANEL_BYTES // cache.itemsize, *outer)
        if widens or call.get("slots") or call["latent_scales"] or not strip or not dims:
            return 0, dict.fromkeys(("latent_map", "rope_map"), params.tensor_map(None))
        maps[f"{name}_map"] = params.tensor_map(cache, dims)
    return strip, maps


def _hopper_rows(call: Call) -> int:
    """How many a tile should have."""
    if not all(call[name].has_aligned_rows() for name in _MOVED):
        raise Declined("takes aligned rows")
    heads: int = call["q_latent"].shape[1]
    # The kernels differ in their bits, so an invariant call's choice can't depend on the batch.
    return heads if call["batch_invariant"] else mean_rows(call)


def _hopper_fp8(call: Call) -> MlaKernel:
    cache, has_scales, wanted = call["latent_cache"], call["latent_scales"] is not None, _hopper_rows(call)
    if cache.dtype not in FP8[: 1 if has_scales else 2]:
        raise Declined("takes an FP8 cache, and only e4m3 with latent_scales")
    if wanted <= _STREAM_ROWS and not has_scales:
        raise Declined("leaves so few rows to the streaming kernel")
    rows = next((rows for rows in _FP8_ROWS if rows >= wanted), _FP8_ROWS[-1])
    # The sums of the FP8 tensor cores are too coarse for a float16 result.
    multiplies_fp8 = call.spec.dtype == FP8[0] and call["out"].dtype == "bfloat16"
    query_bytes = rows * round_up((LATENT + ROPE) * (1 if multiplies_fp8 else 2), _PANEL_BYTES)
    room = _WGMMA_SHARED_BYTES - _FP8_CONTROL_BYTES - query_bytes
    stage_bytes = _PACKED_TILE_BYTES + 2 * rows * _WGMMA_KEYS if has_scales else _FP8_TILE_BYTES
    stages = min(room // stage_bytes, _FP8_MOST_STAGES)
    strip, maps = _tensor_maps(call, _WGMMA_KEYS, widens=False)
    constants = {"Held": cache.dtype, "kStages": stages, "kKeys": _WGMMA_KEYS, "kStripKeys": strip}
    constants |= {"kMultipliesFp8": multiplies_fp8}
    source = "kernels_cuda/mla/sm90_mla_fp8.cu"
    return MlaKernel(source, rows, _THREADS, _WGMMA_SHARED_BYTES, constants=constants, tensor_maps=maps)


def _hopper(call: Call) -> MlaKernel:
    cache, wanted = call["latent_cache"], _hopper_rows(call)
    is_fp8 = cache.format.is_scaled
    # The wide kernel is slow to widen FP8, so there it pays to read the cache twice.
    streams = wanted <= _STREAM_ROWS * (2 if is_fp8 else 1)
    widens = is_fp8 and not streams
    if widens and "fp8_q" in call.spec.features:
        raise Declined("takes FP8 queries only for few rows")
    if streams:
        name, rows, keys = "sm90_mla_narrow", _STREAM_ROWS, _STREAM_COLUMN_BYTES // cache.itemsize
        tile_bytes = keys * round_up((LATENT + ROPE) * cache.itemsize, _PANEL_BYTES)
        shared_bytes = _STAGES * (tile_bytes + _STREAM_WEIGHT_BYTES) + _STREAM_CONTROL_BYTES
    else:
        name, rows, keys, shared_bytes = "sm90_mla_wide", _WGMMA_ROWS, _WGMMA_KEYS, _WGMMA_SHARED_BYTES
    strip, maps = _tensor_maps(call, keys, widens)
    constants = {"Held": "float16" if widens else cache.dtype, "kStages": _STAGES, "kKeys": keys, "kStripKeys": strip}
    return MlaKernel(f"kernels_cuda/mla/{name}.cu", rows, _THREADS, shared_bytes, constants=constants, tensor_maps=maps)


def _taking(*widths: tuple[int, int]) -> Callable[[Spec], str | None]:
    def decline(spec: Spec) -> str | None:
        if spec.head_dims in ((), *widths):
            return None
        accepted, came = ", ".join(map("{0[0]} + {0[1]}".format, widths)), " + ".join(map(str, spec.head_dims))
        return f"takes latent and rotary columns of {accepted}, not {came}"

    return decline


def _attention(
    backend: str, choose: Callable[[Call], MlaKernel], needs: str, more: str, is_tiled: bool = False
) -> Kernel:
    features = f"page_indptr batch_invariant fp8_kv sinks lse {more}"
    decline = _taking(*_TILED_WIDTHS) if is_tiled else _taking((LATENT, ROPE))
    ops = "mla_attention sparse_mla_attention"
    return Kernel(backend, ops, partial(recipe, choose), features, needs, (*HALF_FLOATS, *FP8), decline)


KERNELS = [
    _attention("cuda", _hopper_fp8, "wgmma tma", "fp8_q latent_scales"),
    _attention("cuda", _hopper, "wgmma tma", "fp8_q"),
    _attention(
        "cuda", partial(_tiled, "kernels_cuda/mla/sm80_mla.cu"), "mma_sync", "fp8_q latent_scales", is_tiled=True
    ),
    _attention("hip", _cdna4, "wide_lds_loads transposing_reads", ""),
    _attention("hip", partial(_tiled, "kernels_hip/mla/gfx942_mla.cu"), "mfma", "fp8_q latent_scales", is_tiled=True),
    Kernel("portable", "append_mla", append.recipe, "fp8_kv latent_scales"),
]
