"""The kernels of the recurrent ops."""

from functools import partial

from warpwave.backends.kernels import Kernel
from warpwave.backends.rows import RowLayout, Teams
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import HALF_FLOATS
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.recurrent.launches import (
    LARGEST_SIZE,
    ChunkKernels,
    batch_field,
    has_one_token,
    may_prefill,
    recurrence,
)

_MOST_TAPS = 8
_CONV_THREADS = 128
# On each multiprocessor. So many hold a decoding batch of 64 at once. Other dtypes than bfloat16 would spill.
_CONV_BLOCKS = 4
# The tokens that a thread walks. It also reads the `taps - 1` before them, and there must be no fewer than that.
_CONV_TILE = 32
# The tokens that a thread loads at once.
_CONV_BATCH = 4


def _conv(call: Call) -> Recipe:
    x, weight, bias, states, out = (call[name] for name in ("x", "weight", "bias", "states", "out"))
    (tokens, channels), taps, requests = x.shape, weight.shape[1], call["slots"].shape[0]
    if taps > _MOST_TAPS:
        raise Declined(f"takes up to {_MOST_TAPS} taps, not {taps}")
    if requests == 0:
        return Recipe([])
    # More taps, or wider numbers, would take too many registers.
    vector = 8 if taps <= 4 and x.itemsize == 2 else 4
    is_dense = x.has_aligned_rows(vector) and out.has_aligned_rows(vector)
    is_packed = weight.strides == (taps, 1) and weight.address % 16 == 0 and vector * taps * weight.itemsize % 16 == 0
    constants = {
        "T": x.dtype,
        "Weight": weight.dtype,
        "State": states.dtype,
        "kThreads": _CONV_THREADS,
        "kResidentBlocks": _CONV_BLOCKS if is_dense and {x.dtype, weight.dtype, states.dtype} == {"bfloat16"} else 1,
        "kTaps": taps,
        "kOneToken": has_one_token(call),
        "kVector": vector,
        "kBatch": _CONV_BATCH,
        "kDense": is_dense,
        "kDenseWeights": is_dense and is_packed and (bias is None or bias.has_aligned_rows(vector)),
        "kDenseStates": is_dense and states.has_aligned_rows(vector),
    }
    is_tiled, parts = may_prefill(call), ceil_div(channels, vector * _CONV_THREADS)
    fields: dict[str, params.Value] = {
        "batch": batch_field(call),
        **{name: params.view(call[name], ndim) for name, ndim in (("x", 2), ("out", 2), ("weight", 2), ("bias", 1))},
        "states": params.view(states, 3),
        "parts": params.divisor(parts),
        "channels": channels,
        "tile": _CONV_TILE if is_tiled else LARGEST_SIZE,
        "has_silu": int(call["activation"] is not None),
    }
    blocks = (requests + (ceil_div(tokens, _CONV_TILE) if is_tiled else 0)) * parts
    return Recipe(
        [Launch("portable/recurrent/causal_conv.cu", constants, fields, blocks=blocks, threads=_CONV_THREADS)]
    )


def _norm(call: Call) -> Recipe:
    rows, weight, groups = {name: call[name] for name in ("x", "gate", "out")}, call["weight"], call["groups"]
    layout, size = RowLayout(*rows.values()), weight.shape[0] // groups
    teams = Teams.over(ceil_div(size, layout.vector), call.device.wave_size, most_held=2)
    constants = {
        "T": call.spec.dtype,
        "Weight": weight.dtype,
        "kRank": layout.rank,
        **teams.constants,
        "kVector": layout.vector,
        "kDense": layout.is_dense and weight.has_aligned_rows(layout.vector) and size % layout.vector == 0,
        "kGateFirst": call["gate_first"],
    }
    fields: dict[str, params.Value] = {
        "shape": layout.shape(),
        **{name: layout.view(tensor) for name, tensor in rows.items()},
        "weight": params.view(weight, 1),
        "runs": layout.rows * groups,
        "groups": groups,
        "group_size": size,
        "has_silu": int(call["activation"] == "silu"),
        "eps": call["eps"],
    }
    blocks, threads = teams.blocks(layout.rows * groups), teams.threads
    return Recipe([Launch("portable/recurrent/gated_norm.cu", constants, fields, blocks=blocks, threads=threads)])


def _chunked(backend: str, prefix: str) -> Kernel:
    kernels = ChunkKernels(f"{prefix}_recurrent_prepare.cu", f"{prefix}_recurrent_scan.cu")
    return Kernel(backend, "delta_rule mamba2", partial(recurrence, kernels), dtypes=HALF_FLOATS)


KERNELS = [
    _chunked("cuda", "kernels_cuda/recurrent/sm80"),
    _chunked("hip", "kernels_hip/recurrent/gfx942"),
    # With no matrix unit, requests of every length go token by token.
    Kernel("portable", "delta_rule mamba2", partial(recurrence, None)),
    Kernel("portable", "causal_conv", _conv),
    Kernel("portable", "gated_rmsnorm", _norm),
]
