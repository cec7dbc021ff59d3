"""The kernels of the indexer: its scores on either vendor's matrix unit, its append, and the top-k."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from warpwave.backends.kernels import Kernel
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import FP8, HALF_FLOATS
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.indexer.op import MIN_SCALE
from warpwave.ops.mla.append import append_rows
from warpwave.ops.mla.op import SCALE_COLUMNS

# A wave keeps a query's heads in registers.
_MOST_HEADS, _HEAD_DIMS = 64, (64, 128)
# With eight waves on a multiprocessor, each has all the registers that a thread can.
_WAVES, _RESIDENT_BLOCKS = 4, 2
# Of each row, that a wave has in flight while it multiplies: 4 KiB of keys of 128, in tiles of 16.
_BYTES_AHEAD = 256
# As in the kernels.
_MIN_SPAN, _VECTOR = 64, 8
# By the bytes of a key: the blocks on a multiprocessor of Hopper, and their stages.
_WARPGROUPS = {128: (4, 4), 256: (3, 3)}
_TOP_K_THREADS = 1024
# Of 8,192 scores each. One more would spill.
_HELD_STEPS = 2
# Leaves room to step past the last column in 32 bits.
_MOST_COLUMNS = 2**30


class _Scorer(NamedTuple):
    source: str
    constants: dict[str, Any]
    """With `kThreads` and `kResidentBlocks`."""
    workers: int
    """Of a block."""
    shared_bytes: int = 0


def _widened(call: Call) -> str:
    """FP8 widens to float16 in the fewest instructions."""
    return "float16" if call["q"].format.is_scaled else str(call["q"].dtype)


def _on_waves(source: str, call: Call, is_dense: bool) -> _Scorer:
    ahead = _BYTES_AHEAD // (call["q"].shape[2] * call["k_cache"].itemsize) if is_dense else 1
    constants = {"kThreads": _WAVES * call.device.wave_size, "kResidentBlocks": _RESIDENT_BLOCKS, "kAhead": ahead}
    return _Scorer(source, constants, _WAVES)


def _on_warpgroups(call: Call, is_dense: bool) -> _Scorer:
    head_dim, row_bytes = call["q"].shape[2], max(call["q"].shape[2] * call["k_cache"].itemsize, 128)
    resident, stages = _WARPGROUPS[row_bytes]
    is_direct = call["allow_fp8"] and call["q"].dtype == call["k_cache"].dtype
    constants = {"kThreads": 128, "kResidentBlocks": resident if is_dense else 2, "kStages": stages}
    factor = {"Factor": call["q"].dtype if is_direct else _widened(call)}
    shared_bytes = _MOST_HEADS * head_dim * 2 + stages * 64 * (row_bytes + 4)
    return _Scorer("kernels_cuda/indexer/sm90_indexer.cu", constants | factor, 1, shared_bytes)


def _scores(choose: Callable[[Call, bool], _Scorer], call: Call) -> Recipe:
    q, cache, scores = call["q"], call["k_cache"], call["scores"]
    (tokens, heads, head_dim), (pages, page_size, _) = q.shape, cache.shape
    if heads > _MOST_HEADS or head_dim not in _HEAD_DIMS:
        raise Declined(f"takes up to {_MOST_HEADS} heads of 64 or 128, not {heads} of {head_dim}")
    width = scores.shape[1] if pages else 0
    most_units = tokens * ceil_div(width, _MIN_SPAN)
    if width >= _MOST_COLUMNS or most_units >= 2**32:
        raise Declined("the kernel counts keys, and spans of them, in 32 bits")
    is_dense = q.has_aligned_rows(_VECTOR) and cache.has_aligned_rows()
    kernel = choose(call, is_dense)
    most_blocks = call.device.multiprocessors * kernel.constants["kResidentBlocks"]
    blocks, threads = max(min(ceil_div(most_units, kernel.workers), most_blocks), 1), kernel.constants["kThreads"]
    constants: dict[str, int | str] = {
        "T": _widened(call),
        "Query": q.dtype,
        "Stored": cache.dtype,
        "Weight": call["weights"].dtype,
        "kHeads": heads,
        "kHeadDim": head_dim,
        "kPageSize": page_size,
        **kernel.constants,
        "kDense": is_dense,
    }
    fields: dict[str, params.Value] = {
        "q": params.view(q, 3),
        "weights": params.view(call["weights"], 2),
        "keys": params.view(cache, 3),
        "key_scales": params.view(call["k_scales"], 2),
        "scores": params.view(scores, 2),
        **{name: params.indices(call[name]) for name in ("page_table", "kv_lens", "q_indptr")},
        "requests": call["kv_lens"].shape[0],
        "tokens": tokens,
        "pages": pages,
        "table_width": call["page_table"].shape[1],
        "width": width,
        "blocks": blocks,
    }
    return Recipe(
        [Launch(kernel.source, constants, fields, blocks=blocks, threads=threads, shared_bytes=kernel.shared_bytes)]
    )


def _top_k(call: Call) -> Recipe:
    scores, table = call["scores"], call["page_table"]
    tokens, width = scores.shape
    if max(width, call["top_k"]) >= _MOST_COLUMNS:
        raise Declined("the kernel counts columns in 32 bits")
    constants = {
        "T": scores.dtype,
        "kThreads": _TOP_K_THREADS,
        "kHeld": _HELD_STEPS,
        "kDense": scores.has_aligned_rows(_VECTOR),
    }
    fields: dict[str, params.Value] = {
        "scores": params.view(scores, 2),
        **{name: params.indices(call[name]) for name in ("out", "page_table", "kv_lens", "q_indptr")},
        "requests": call["kv_lens"].shape[0] if call["kv_lens"] else tokens,
        "tokens": tokens,
        "table_width": table.shape[1] if table else 2**31 - 1,
        "page_size": call["page_size"] or 1,
        "width": width,
        "top_k": call["top_k"],
    }
    source = "portable/indexer/top_k_indices.cu"
    return Recipe([Launch(source, constants, fields, blocks=tokens, threads=_TOP_K_THREADS)])


def _append(call: Call) -> Recipe:
    if call["k_scales"] and call["k"].shape[1] > SCALE_COLUMNS:
        raise Declined(f"finds the scale of a key of up to {SCALE_COLUMNS}, not {call['k'].shape[1]}")
    return append_rows(call["k"], call["k_cache"], call["slots"], call["k_scales"], MIN_SCALE)


def _scorer(backend: str, choose: Callable[[Call, bool], _Scorer], needs: str = "") -> Kernel:
    return Kernel(backend, "indexer_scores", partial(_scores, choose), "fp8_kv allow_fp8", needs, (*HALF_FLOATS, *FP8))


KERNELS = [
    _scorer("cuda", _on_warpgroups, "wgmma"),
    _scorer("cuda", partial(_on_waves, "kernels_cuda/indexer/sm80_indexer.cu")),
    _scorer("hip", partial(_on_waves, "kernels_hip/indexer/gfx942_indexer.cu")),
    Kernel("portable", "top_k_indices", _top_k),
    Kernel("portable", "append_indexer", _append, "fp8_kv"),
]
