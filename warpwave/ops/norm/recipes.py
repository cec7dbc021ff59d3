"""The kernel of the norms, which can also quantise its result."""

from warpwave.backends.kernels import Kernel
from warpwave.backends.rows import RowLayout, Teams
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div, next_power_of_two, round_up
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.norm.op import ADD_FEATURES
from warpwave.ops.quantize.launch import vector_size

# With few rows the weights load early, which saves a trip to memory; with many, their registers cost more.
_FEW_ROWS = 512
# A thread does the arithmetic of a vector past the row's end too, and takes the room of another row's.
_LEAST_FILL = 0.75
# As in portable/norm/norm.cu.
_GIVEN_SCALE, _WHOLE_ROW = 0, -1


def _scale_group(call: Call, vector: int) -> int:
    """The norm's `kGroup`."""
    per, most = call.get("per"), call.device.wave_size * vector
    if per in (None, "tensor"):
        return _GIVEN_SCALE
    if per in ("token", call["x"].shape[-1]):
        return _WHOLE_ROW
    if per != next_power_of_two(per) or not vector <= per <= most:
        raise Declined(f"takes groups of a power of two from {vector} to {most}, not {per}")
    return int(per)


def _teams(vectors: int, wave_size: int, most_held: int) -> Teams:
    """A power of two of threads, or if that would be far too many, only the waves that the row fills."""
    teams = Teams.over(vectors, wave_size, most_held)
    if teams.size <= wave_size or not teams.held or vectors > _LEAST_FILL * teams.size * teams.held:
        return teams
    size = round_up(ceil_div(vectors, teams.held), wave_size)
    return Teams(size, size, teams.held)


def norm(call: Call) -> Recipe:
    x, weight, bias = call["x"], call["weight"], call.get("bias")
    row_tensors = {name: call.get(name) for name in ("x", "residual", "out", "residual_out")}
    scales, per = call.get("scales"), call.get("per")
    # With a residual, a thread has twice the bytes in flight already.
    is_paired = scales and not row_tensors["residual"] and not (isinstance(per, int) and per % 16)
    vector = vector_size(x, x.shape[-1]) if is_paired else None
    layout = RowLayout(*row_tensors.values(), scales=None if per == "tensor" else scales, vector=vector)
    # Float32 values of a 16-bit row take more registers, and quantising keeps those too.
    most_held = 2 if scales or "float32_residual" in call.spec.features else 4
    teams = _teams(ceil_div(x.shape[-1], layout.vector), call.device.wave_size, most_held)
    launch = Launch(
        "portable/norm/norm.cu",
        {
            "T": x.dtype,
            "Sum": (row_tensors["residual"] or x).dtype,
            "Weight": (weight or bias or x).dtype,
            "Out": call["out"].dtype,
            "kRank": layout.rank,
            **teams.constants,
            "kVector": layout.vector,
            "kWeighted": weight is not None,
            "kHoldsWeights": weight is not None and layout.rows <= _FEW_ROWS,
            "kDense": layout.is_dense and all(w.has_aligned_rows(layout.vector) for w in (weight, bias) if w),
            "kAdd": row_tensors["residual"] is not None,
            "kCentre": call.spec.op == "layernorm",
            "kBias": bias is not None,
            "kGroup": _scale_group(call, layout.vector),
        },
        {
            "shape": layout.shape(),
            **{name: layout.view(tensor) for name, tensor in row_tensors.items()},
            "weight": params.view(weight, 1),
            "bias": params.view(bias, 1),
            "scales": layout.view_of_scales(scales),
            "scale": params.floats(call.get("scale")),
            "rows": layout.rows,
            "width": x.shape[-1],
            "eps": call["eps"],
            "weight_offset": float(call.spec.op.startswith("gemma")),
        },
        blocks=teams.blocks(layout.rows),
        threads=teams.threads,
    )
    return Recipe([launch])


_OPS = "rmsnorm gemma_rmsnorm add_rmsnorm gemma_add_rmsnorm layernorm"
KERNELS = [Kernel("portable", _OPS, norm, f"bias {ADD_FEATURES}")]
