"""The kernels of MoE: the grouped product on Hopper and on either vendor's matrix unit, and the router."""

from functools import partial

from warpwave.backends.kernels import Kernel
from warpwave.backends.tma import tma_dims
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import HALF_FLOATS
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.linear import pipeline
from warpwave.ops.linear.matmul import Matmul
from warpwave.ops.linear.tiles import INVARIANT_TOKENS, choose_tile, expert_stream
from warpwave.ops.moe import on_torch
from warpwave.ops.moe.launches import ChooseKernel, ExpertKernel, recipe
from warpwave.ops.moe.op import DOWN, FEATURES, GATE_UP, quantizes_inputs
from warpwave.ops.moe.routing import SCORINGS

# The rows of a tile, and of a wave's part. FP8 takes more registers: for its widened operands and each step's sums.
_SHAPES = {16: 16, 32: 32, 64: 64, 128: 64}
_FP8_SHAPES = {16: 16, 32: 32, 64: 32}
# As in the kernel.
_WEIGHT_ROWS, _COLUMN_WAVES, _STEP_BYTES = 128, 4, 128
# Within what every NVIDIA GPU gives a block.
_RING_BYTES = 96 << 10
_MOST_STAGES = 4

_WGMMA_WEIGHT_ROWS, _PANEL_BYTES, _WGMMA_STAGES = 256, 128, 4
_CONTROL_BYTES = 16 * 1024
_MOST_ROUTED_EXPERTS = 1024


def _wanted_rows(call: Call) -> int:
    """Room for twice the mean rows of an expert, as a second tile reads the weights again."""
    experts = call["expert_map"].shape[0] if call["expert_map"] else call["down"].shape[0]
    return ceil_div(2 * call["expert_ids"].numel, max(experts, 1))


def _shape(call: Call, shapes: dict[int, int]) -> tuple[int, int]:
    """No bits depend on it."""
    wanted = _wanted_rows(call)
    return next((shape for shape in shapes.items() if shape[0] >= wanted), max(shapes.items()))


def _is_one_token(call: Call) -> bool:
    """Then no pair is sorted, and each is a tile."""
    return bool(call["expert_ids"].shape[0] == 1) and call["expert_map"] is None


def _decoded(prefix: str, call: Call, matmul: Matmul) -> ExpertKernel:
    x, (experts, hidden, _) = call["x"], call["down"].shape
    if not 0 <= x.strides[0] * x.shape[0] < 2**32:
        raise Declined("the kernels gather the rows of x upwards, in 32 bits")
    # Both products get the same tile, which fixes the order of each sum.
    is_dense = all([x.has_aligned_rows(), *(Matmul(call, each).is_dense() for each in (GATE_UP, DOWN))])
    tokens, read = _wanted_rows(call), min(call["expert_ids"].numel, experts)
    if call["batch_invariant"]:
        tokens, read = INVARIANT_TOKENS, experts
    can_stream = matmul.format.bits == 4 and is_dense and _is_one_token(call) and not call["batch_invariant"]
    stream = (
        expert_stream(call.device, call["expert_ids"].shape[1], matmul.rows, matmul.in_width) if can_stream else None
    )
    tile = stream or choose_tile(call.device, tokens, read * hidden, matmul.format.bits, is_dense)
    return ExpertKernel(
        f"{prefix}_{'stream' if stream else 'decoded'}.cu",
        tile_rows=tile.tokens,
        tile_columns=tile.rows // (1 + matmul.is_gated),
        threads=tile.waves * call.device.wave_size,
        shared_bytes=matmul.shared_bytes(tile),
        decodes=True,
        constants=matmul.tile_constants(tile, is_dense, is_gathered=matmul.matrix is GATE_UP),
    )


def _is_decoded(call: Call) -> bool:
    return DOWN.format(call.arguments).is_scaled and not quantizes_inputs(call.arguments)


def _tiled(prefix: str, call: Call, matmul: Matmul) -> ExpertKernel:
    if _is_decoded(call):
        return _decoded(prefix, call, matmul)
    weights, is_fp8 = matmul.weight, matmul.format.is_scaled
    rows, wave_rows = _shape(call, _FP8_SHAPES if is_fp8 else _SHAPES)
    # Any other input is in scratch.
    read = (weights, call["x"]) if matmul.matrix is GATE_UP and not is_fp8 else (weights,)
    is_dense = all(tensor.has_aligned_rows() for tensor in read)
    stage_bytes = (_WEIGHT_ROWS + rows) * _STEP_BYTES
    # AMD's one stage is filled through registers, and its shared memory is declared in the kernel.
    is_async = call.device.has("cp_async")
    stages = min(_RING_BYTES // stage_bytes, _MOST_STAGES) if is_async and is_dense else 1
    threads = rows // wave_rows * _COLUMN_WAVES * call.device.wave_size
    return ExpertKernel(
        f"{prefix}_gemm.cu",
        tile_rows=rows,
        tile_columns=_WEIGHT_ROWS // (1 + matmul.is_gated),
        threads=threads,
        shared_bytes=stages * stage_bytes if is_async else 0,
        constants={"kThreads": threads, "kWaveRows": wave_rows, "kStages": stages, "kDense": is_dense},
    )


def _cdna4(call: Call, matmul: Matmul) -> ExpertKernel:
    weights = call["gate_up"], call["down"]
    if _is_decoded(call) or weights[0].dtype == "float8_e4m3fnuz":
        raise Declined("has no matrix instruction for these weights")
    # Any other input is in scratch.
    read = weights if weights[0].format.is_scaled else (*weights, call["x"])
    if not all(tensor.has_aligned_rows() and tensor.shape[-1] for tensor in read):
        raise Declined("takes aligned rows")
    rows, _ = _shape(call, _SHAPES)
    columns = _WEIGHT_ROWS // (1 + matmul.is_gated)
    return ExpertKernel("kernels_hip/moe/gfx950_moe_gemm.cu", rows, columns, threads=4 * call.device.wave_size)


def _weight_dims(matmul: Matmul) -> list[tuple[int, int, int]]:
    """A box is 256 rows of one expert: for the gated product, 128 of the gate and the same of the up projection."""
    weights, halves = matmul.weight, 1 + matmul.is_gated
    (experts, rows, _), (expert_step, row_step, _) = weights.shape, weights.strides
    rows //= halves
    half_step = rows * row_step
    if matmul.is_gated and matmul.call["interleaved"]:
        row_step, half_step = 2 * row_step, row_step
    outer = (rows, row_step, _WGMMA_WEIGHT_ROWS // halves), (halves, half_step, halves), (experts, expert_step, 1)
    return tma_dims(weights, _PANEL_BYTES // weights.itemsize, *outer)


def _hopper_decoded(call: Call, matmul: Matmul) -> ExpertKernel:
    wanted = _wanted_rows(call)
    # Among many items the slow start costs little, so 4-bit weights come here as soon as they can.
    pipeline.require(matmul, not _is_one_token(call) if matmul.format.bits == 4 else pipeline.is_faster(matmul, wanted))
    tile = pipeline.Pipeline(matmul, pipeline.tile_tokens(wanted), pipeline.TILE_ROWS[0])
    return ExpertKernel(
        "kernels_cuda/moe/sm90_moe_decoded.cu",
        tile.tokens,
        tile.columns,
        tile.threads,
        tile.shared_bytes,
        resident_blocks=call.device.multiprocessors,
        decodes=True,
        constants=tile.constants(call["x"]) if matmul.matrix is GATE_UP else tile.constants(),
        tensor_maps=tile.tensor_maps(),
    )


def _hopper(call: Call, matmul: Matmul) -> ExpertKernel:
    if _is_decoded(call):
        return _hopper_decoded(call, matmul)
    x, is_fp8 = call["x"], matmul.format.is_scaled
    reads_x = is_fp8 or (x.has_aligned_rows() and 0 <= x.strides[0] * x.itemsize < 2**32)
    if not (reads_x and all(_weight_dims(Matmul(call, each)) for each in (GATE_UP, DOWN))):
        raise Declined("takes rows that TMA can read")
    # As many as the registers hold. FP8 needs some for the products of a step.
    tile_rows = 128 if is_fp8 else 144
    return ExpertKernel(
        "kernels_cuda/moe/sm90_moe_gemm.cu",
        tile_rows,
        _WGMMA_WEIGHT_ROWS // (1 + matmul.is_gated),
        384,
        _WGMMA_STAGES * (_WGMMA_WEIGHT_ROWS + tile_rows) * _PANEL_BYTES + _CONTROL_BYTES,
        resident_blocks=call.device.multiprocessors,
        quantizes=matmul.is_gated,
        constants={"kStages": _WGMMA_STAGES},
        tensor_maps={"weight_map": params.tensor_map(matmul.weight, _weight_dims(matmul))},
    )


def _route(call: Call) -> Recipe:
    logits, bias = call["logits"], call["bias"]
    tokens, experts = logits.shape
    if experts > _MOST_ROUTED_EXPERTS:
        raise Declined(f"a wave holds up to {_MOST_ROUTED_EXPERTS} experts in registers, not {experts}")
    launch = Launch(
        "portable/moe/moe_route.cu",
        {
            "T": logits.dtype,
            "Bias": (bias or logits).dtype,
            "kExperts": experts,
            "kGroups": call["groups"] if "groups" in call.spec.features else 1,
            "kScoring": SCORINGS.index(call["scoring"]),
            "kBias": bias is not None,
        },
        {
            "logits": params.view(logits, 2),
            "bias": params.view(bias, 1),
            **{name: params.view(call[name], 2) for name in ("expert_ids", "expert_weights")},
            **{name: int(call[name]) for name in ("top_k", "top_groups", "renormalize")},
            "scale": call["scale"],
            "is_padding": params.view(call["is_padding"], 1),
        },
        blocks=tokens,
        threads=call.device.wave_size,
    )
    return Recipe([launch])


def _experts(backend: str, choose: ChooseKernel, needs: str) -> Kernel:
    return Kernel(backend, "moe", partial(recipe, choose), FEATURES, needs, HALF_FLOATS)


KERNELS = [
    _experts("cuda", _hopper, "wgmma tma"),
    _experts("cuda", partial(_tiled, "kernels_cuda/moe/sm80_moe"), "mma_sync"),
    _experts("hip", _cdna4, "mfma_f8f6f4 wide_lds_loads"),
    _experts("hip", partial(_tiled, "kernels_hip/moe/gfx942_moe"), "mfma"),
    Kernel(
        "torch_mm",
        "moe",
        on_torch.recipe,
        "expert_map clamp interleaved",
        "",
        ("bfloat16",),
        on_torch.decline,
        on_torch.leads,
    ),
    Kernel("portable", "route_experts", _route, "bias groups is_padding sqrtsoftplus"),
]
