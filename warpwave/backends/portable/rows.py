"""Recipes for the ops that work row by row."""

from collections.abc import Mapping

from warpwave.backends.portable.row_layout import VECTOR_BYTES, RowLayout
from warpwave.backends.sizes import ceil_div, next_power_of_two
from warpwave.call import Call
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe

_THREADS = 256
_ACTIVATIONS = ("silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul")
_NORM_VECTORS_PER_THREAD = 2
_NORM_MOST_HELD = 4
# With few rows the weights load early, which saves a trip to memory; with many, their registers cost more.
_FEW_ROWS = 512
_NORM_WIDEST_TEAM = 1024


def _elementwise(call: Call, source: str, constants: Mapping[str, int], scalars: Mapping[str, float]) -> Recipe:
    """A thread for each vector of `out`."""
    x, out = call["x"], call["out"]
    layout = RowLayout(x, out)
    vectors_per_row = ceil_div(out.shape[-1], layout.vector)
    vectors = layout.rows * vectors_per_row
    launch = Launch(
        source,
        {
            "T": x.dtype,
            "kRank": layout.rank,
            "kThreads": _THREADS,
            "kVector": layout.vector,
            "kDense": layout.is_dense,
            **constants,
        },
        {
            "shape": layout.shape(),
            "x": layout.view(x),
            "out": layout.view(out),
            "width": out.shape[-1],
            "vectors_per_row": vectors_per_row,
            "vectors": vectors,
            **scalars,
        },
        blocks=ceil_div(vectors, _THREADS),
        threads=_THREADS,
    )
    return Recipe([launch])


def scale(call: Call) -> Recipe:
    return _elementwise(call, "portable/scale.cu", {}, {"factor": call["factor"]})


def gate(call: Call) -> Recipe:
    return _elementwise(call, "portable/gate.cu", {"kActivation": _ACTIVATIONS.index(call.spec.op)}, {})


def norm(call: Call) -> Recipe:
    x, weight, bias = call["x"], call["weight"], call.get("bias")
    row_tensors = {name: call.get(name) for name in ("x", "residual", "out", "residual_out")}
    layout = RowLayout(*row_tensors.values())
    # The team depends on the width alone, so a row's bits don't depend on how many rows there are.
    vectors = ceil_div(x.shape[-1], layout.vector)
    team = min(next_power_of_two(ceil_div(vectors, _NORM_VECTORS_PER_THREAD)), _NORM_WIDEST_TEAM)
    threads = team if team > call.device.wave_size else _THREADS
    held = ceil_div(vectors, team)
    launch = Launch(
        "portable/norm.cu",
        {
            "T": x.dtype,
            "Weight": weight.dtype,
            "kRank": layout.rank,
            "kThreads": threads,
            "kTeam": team,
            "kVector": layout.vector,
            "kHeld": held if held <= _NORM_MOST_HELD else 0,
            "kHoldsWeights": layout.rows <= _FEW_ROWS,
            "kDense": layout.is_dense and all(w.has_aligned_rows(layout.vector) for w in (weight, bias) if w),
            "kAdd": row_tensors["residual"] is not None,
            "kCentre": call.spec.op == "layernorm",
            "kBias": bias is not None,
        },
        {
            "shape": layout.shape(),
            **{name: layout.view(tensor) for name, tensor in row_tensors.items()},
            "weight": params.view(weight, 1),
            "bias": params.view(bias, 1),
            "rows": layout.rows,
            "width": x.shape[-1],
            "eps": call["eps"],
            "weight_offset": float(call.spec.op.startswith("gemma")),
        },
        blocks=ceil_div(layout.rows, threads // team),
        threads=threads,
    )
    return Recipe([launch])


def merge(call: Call) -> Recipe:
    states = {name: call[name] for name in ("a", "b", "out")}
    tokens, heads, width = call["a"].shape
    vector = VECTOR_BYTES // call["a"].itemsize
    team = min(next_power_of_two(ceil_div(width, vector)), call.device.wave_size)
    is_dense = all(state.has_aligned_rows(vector) for state in states.values())
    launch = Launch(
        "portable/merge.cu",
        {"T": call["a"].dtype, "kThreads": _THREADS, "kTeam": team, "kVector": vector, "kDense": is_dense},
        {
            **{name: params.view(state, 3) for name, state in states.items()},
            **{name: params.view(call[name], 2) for name in ("a_lse", "b_lse", "lse")},
            "rows": tokens * heads,
            "heads": heads,
            "width": width,
        },
        blocks=ceil_div(tokens * heads, _THREADS // team),
        threads=_THREADS,
    )
    return Recipe([launch])
