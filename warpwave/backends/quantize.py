"""Launches of `portable/quantize.cu`, for the FP8 ops and for the inputs of FP8 experts."""

import enum
from collections.abc import Mapping

from warpwave.backends.sizes import Teams, ceil_div
from warpwave.devices import Device
from warpwave.jit import params
from warpwave.jit.recipe import Launch
from warpwave.tensors import TensorInfo

_VECTOR_BYTES = 16
# The length of a span where the whole tensor has one scale.
_FREE_SPAN = 4096


class Pass(enum.IntEnum):
    """As in the kernel."""

    OWN_SCALE = 0
    GIVEN_SCALE = 1
    MEASURE = 2


def quantize_launch(
    device: Device,
    x: TensorInfo,
    fp8: str,
    views: Mapping[str, params.Field],
    *,
    rank: int,
    is_dense: bool,
    group: int | None,
    kind: Pass = Pass.OWN_SCALE,
    is_gated: bool = False,
) -> Launch:
    """`views` has the kernel's fields up to `scale`. `group` elements share a scale, or with None all do."""
    width, vector = x.shape[-1] // (1 + is_gated), _VECTOR_BYTES // x.itemsize
    span = group or min(width, _FREE_SPAN)
    teams = Teams.over(ceil_div(span, vector), device.wave_size)
    spans_per_row = ceil_div(width, span)
    spans = x.numel // x.shape[-1] * spans_per_row
    constants: dict[str, int | str] = {
        "T": x.dtype,
        "Out": fp8,
        "kRank": rank,
        **teams.constants,
        "kVector": vector,
        "kDense": is_dense and span % vector == 0,
        "kGated": is_gated,
        "kPass": int(kind),
    }
    fields: dict[str, params.Value] = {
        **views,
        "width": width,
        "span": span,
        "spans_per_row": spans_per_row,
        "spans": spans,
    }
    return Launch("portable/quantize.cu", constants, fields, blocks=teams.blocks(spans), threads=teams.threads)
