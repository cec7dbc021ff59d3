"""The recipe for `quantize_fp8` and `silu_and_mul_fp8`. The norms that quantise are in rows.py."""

from warpwave.backends.portable.row_layout import RowLayout
from warpwave.backends.sizes import Teams, ceil_div
from warpwave.call import Call
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.tensors import TensorInfo

# As in portable/quantize.cu.
_OWN_SCALE, _GIVEN_SCALE, _MEASURE = range(3)
# What a team takes where the whole tensor has one scale.
_FREE_SPAN = 4096


def _launch(call: Call, kind: int, scales: TensorInfo | None, scale: TensorInfo | float | None = None) -> Launch:
    x, out, per = call["x"], call["out"], call["per"]
    layout = RowLayout(x, out, scales=scales if kind == _OWN_SCALE else None)
    width = out.shape[-1]
    span = {"token": width, "tensor": min(width, _FREE_SPAN)}.get(per, per)
    teams = Teams.over(ceil_div(span, layout.vector), call.device.wave_size)
    spans_per_row = ceil_div(width, span)
    return Launch(
        "portable/quantize.cu",
        {
            "T": x.dtype,
            "Out": out.dtype,
            "kRank": layout.rank,
            **teams.constants,
            "kVector": layout.vector,
            "kDense": layout.is_dense and span % layout.vector == 0,
            "kGated": call.spec.op == "silu_and_mul_fp8",
            "kPass": kind,
        },
        {
            "shape": layout.shape(),
            "x": layout.view(x),
            "out": layout.view(out),
            "scales": layout.view_of_scales(scales),
            "scale": params.floats(scale),
            "width": width,
            "span": span,
            "spans_per_row": spans_per_row,
            "spans": layout.rows * spans_per_row,
        },
        blocks=teams.blocks(layout.rows * spans_per_row),
        threads=teams.threads,
    )


def quantize(call: Call) -> Recipe:
    scales, wave = call["scales"], call.device.wave_size
    if call["per"] != "tensor":
        return Recipe([_launch(call, _OWN_SCALE, scales)])
    if call["scale"] is not None:
        return Recipe([_launch(call, _GIVEN_SCALE, scales, call["scale"])])
    address = {"scale": params.pointer(scales)}
    reset = Launch("portable/reset_scale.cu", {"kThreads": wave}, address, blocks=1, threads=wave)
    return Recipe([reset, _launch(call, _MEASURE, scales), _launch(call, _GIVEN_SCALE, None, scales)])
