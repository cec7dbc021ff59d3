"""Choosing each attention kernel's tile sizes for a head size and a GPU."""

import math
from dataclasses import dataclass

from warpwave.backends import tma
from warpwave.core.call import Call
from warpwave.core.devices import Device
from warpwave.core.sizes import round_up
from warpwave.core.tensors import TensorInfo
from warpwave.ops.attention.cuda_plan import DRAFT_ROWS, STRIP_KEYS, TILE_ROWS, WARP_ROWS

_PANEL_BYTES = 128
# What one stage of all a block's warps holds: enough in flight to fill the memory bus, and no more.
_STREAM_STAGE_BYTES = 64 * 1024
_STREAM_STAGES = 2
_WGMMA_MOST_STAGES = 3
# Of FP8 tiles, which are half the size, and of drafts, which wait for memory.
_WGMMA_MOST_DEEP_STAGES = 4
_WIDE_STAGES = 2
_MULTIPROCESSOR_REGISTERS = 65536
# With these, a lane of the merge loads four parts in one trip to L2. With 64 it takes several.
_MERGE_REGISTERS = 96
_WGMMA_CONTROL_BYTES = 512


@dataclass(frozen=True)
class Shape:
    source: str
    constants: dict[str, int]
    threads: int
    shared_bytes: int
    workers: int = 0
    """Of a stream: how many in a block each take one KV head of one slice."""


def _row_bytes(*tensors: TensorInfo) -> int:
    """What one row of each tensor takes in shared memory."""
    return sum(round_up(tensor.shape[-1] * tensor.itemsize, _PANEL_BYTES) for tensor in tensors)


def _register_width(k: TensorInfo, v: TensorInfo) -> int:
    """Twice the registers in which a thread holds its queries and its output."""
    return k.shape[-1] // 2 + v.shape[-1]


def strip_cost(k: TensorInfo, v: TensorInfo) -> float:
    """The time that a multiprocessor takes to stream a strip, against 128 keys of a tile. Fitted on an H200."""
    return 0.07 * math.sqrt(_row_bytes(k, v) / 512)


def decode_kernel(k: TensorInfo, v: TensorInfo, device: Device) -> Shape:
    key_bytes = _row_bytes(k, v)
    # Fewer warps leave fewer parts to merge, but narrow keys take more instructions for their bytes.
    warps = 8 if key_bytes <= 256 and _register_width(k, v) <= 192 else 4
    keys = 2 * STRIP_KEYS if warps * 2 * STRIP_KEYS * key_bytes <= _STREAM_STAGE_BYTES else STRIP_KEYS
    query_in_shared = _register_width(k, v) > 256
    if query_in_shared or device.shared_bytes < _STREAM_STAGES * _STREAM_STAGE_BYTES:
        keys = STRIP_KEYS
    warp_bytes = _STREAM_STAGES * keys * key_bytes + (
        WARP_ROWS * round_up(k.shape[-1], 16) * 2 if query_in_shared else 0
    )
    while warps * warp_bytes > device.shared_bytes:
        warps //= 2
    constants = {
        "kStreamRows": WARP_ROWS,
        "kWarps": warps,
        "kKeys": keys,
        "kStages": _STREAM_STAGES,
        "kQueryInShared": query_in_shared,
        # The cap pays on Hopper. On Blackwell an FP8 cache would spill under it.
        "kRegisters": 192 if warps == 8 and device.has("wgmma") else 255,
    }
    # Over half of shared memory, or two blocks may land on one multiprocessor while another idles.
    shared_bytes = max(warps * warp_bytes, device.shared_bytes // 2 + 1024)
    return Shape("kernels_cuda/attention/sm80_attention_decode.cu", constants, 32 * warps, shared_bytes, warps)


def merge_kernel(stream: Shape | None) -> Shape:
    """Its blocks fit in the registers that the stream leaves."""
    constants = stream.constants if stream else {"kStreamRows": WARP_ROWS, "kKeys": STRIP_KEYS}
    warps, is_drafts = 8 if stream else 16, constants["kStreamRows"] == DRAFT_ROWS
    spare = _MULTIPROCESSOR_REGISTERS - (stream.threads * constants["kRegisters"] if stream else 0)
    registers = _MERGE_REGISTERS if spare >= 32 * warps * _MERGE_REGISTERS else 64
    constants = {
        **{name: constants[name] for name in ("kStreamRows", "kKeys")},
        "kWarps": warps,
        "kRegisters": registers,
        "kHelpers": warps // (stream.workers if stream else 1),
        # For drafts' many rows, four pay even in several trips.
        "kPartsAtOnce": 4 if is_drafts or registers == _MERGE_REGISTERS else 2,
    }
    return Shape("kernels_cuda/attention/sm80_attention_merge.cu", constants, 32 * warps, 0)


def sm80_prefill_kernel(k: TensorInfo, v: TensorInfo) -> Shape:
    # Wide heads leave fewer registers for scores.
    width = _register_width(k, v)
    keys, stages = 64 if width <= 224 else 32 if width <= 320 else 16, 3
    if stages * keys * _row_bytes(k, v) > 96 * 1024:
        keys //= 2
    shared_bytes = stages * keys * _row_bytes(k, v) + 16
    return Shape(
        "kernels_cuda/attention/sm80_attention_prefill.cu", {"kKeys": keys, "kStages": stages}, 256, shared_bytes
    )


def tma_dims(cache: TensorInfo) -> list[tuple[int, int, int]]:
    """The tensor map whose box is one panel of a strip; empty if TMA can't read such a box."""
    shape, strides = ((1, *cache.shape), (0, *cache.strides)) if cache.ndim == 3 else (cache.shape, cache.strides)
    (pages, page_size, heads, _), (page_step, key_step, head_step, _) = shape, strides
    if (cache.ndim == 4 and page_size % STRIP_KEYS) or page_size < STRIP_KEYS:
        return []
    outer = (page_size, key_step, STRIP_KEYS), (heads, head_step, 1), (pages, page_step, 1)
    return tma.tma_dims(cache, _PANEL_BYTES // cache.itemsize, *outer)


def _wgmma_pipeline(call: Call, k: TensorInfo, v: TensorInfo, rows: int) -> tuple[dict[str, int], int]:
    """The constants that the two wgmma kernels choose alike, and the shared memory that they take."""
    q, is_fp8 = call["q"], k.format.is_scaled
    widened = [v] if q.format.is_scaled else [k, v] if is_fp8 else []
    wide_bytes = _WIDE_STAGES * sum(round_up(2 * cache.shape[-1], _PANEL_BYTES) for cache in widened)
    fixed_bytes = rows * _row_bytes(q) + _WGMMA_CONTROL_BYTES

    def room(keys: int) -> int:
        return int(call.device.shared_bytes - fixed_bytes - keys * wide_bytes) // (keys * _row_bytes(k, v))

    has_extras = bool(call.spec.features & {"alibi_slopes", "mask"})
    keys = 128 if v.shape[-1] <= 128 and k.shape[-1] <= 192 and not has_extras and room(128) >= 2 else 64
    stages = min(room(keys), _WGMMA_MOST_DEEP_STAGES if is_fp8 or rows == DRAFT_ROWS else _WGMMA_MOST_STAGES)
    widest = max(k.shape[-1], v.shape[-1])
    constants = {
        "kRows": rows,
        # Each costs a few percent where the tensor cores, or the widening of keys, are the bound.
        "kTakesTurns": rows == TILE_ROWS and not q.format.is_scaled and (is_fp8 or v.shape[-1] <= 64),
        "kGuessesMax": rows == TILE_ROWS and (q.format.is_scaled or widest <= (64 if is_fp8 else 128)),
        "kKeys": keys,
        "kStages": stages,
        "kWideStages": _WIDE_STAGES,
        "kTma": bool(tma_dims(k) and tma_dims(v)),
        "kQueryInRegisters": widest <= 128 and call["soft_cap"] is None,
    }
    return constants, fixed_bytes + keys * (wide_bytes + stages * _row_bytes(k, v))


def sm90_prefill_kernel(call: Call, k: TensorInfo, v: TensorInfo) -> Shape:
    constants, shared_bytes = _wgmma_pipeline(call, k, v, TILE_ROWS)
    # One warp can start all the copies by TMA, but not by cp.async.
    widen_warps = (3 if constants["kTma"] else 2) if k.format.is_scaled else 0
    constants |= {"kCopyWarps": 4 - widen_warps, "kWidenWarps": widen_warps, "kReadOnce": False}
    return Shape("kernels_cuda/attention/sm90_attention_prefill.cu", constants, 384, shared_bytes)


def sm90_drafts_kernel(call: Call, k: TensorInfo, v: TensorInfo) -> Shape:
    constants, shared_bytes = _wgmma_pipeline(call, k, v, DRAFT_ROWS)
    widen_warps = 4 if k.format.is_scaled else 0
    threads = 32 * (8 + widen_warps)
    constants |= {
        "kStreamRows": DRAFT_ROWS,
        "kCopyWarps": 4,
        "kWidenWarps": widen_warps,
        # Otherwise a line of the cache holds parts of two heads, which are two blocks' work.
        "kReadOnce": all(cache.shape[-1] * cache.itemsize % _PANEL_BYTES == 0 for cache in (k, v)),
        # The mean of the warpgroups' needs, which leaves the rest to the merge.
        "kRegisters": 128 if widen_warps else 160,
    }
    return Shape("kernels_cuda/attention/sm90_attention_drafts.cu", constants, threads, shared_bytes, 1)
