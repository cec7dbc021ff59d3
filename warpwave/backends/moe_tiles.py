"""The shape of portable/moe/expert_tiles.h, the grouped product for any vendor's matrix unit."""

from warpwave.backends.moe import ExpertKernel
from warpwave.call import Call

TILE_ROWS = (16, 32, 64, 128)
# As in the kernel.
_WEIGHT_ROWS, _COLUMN_WAVES, _STEP_BYTES = 128, 4, 128
_CHUNK_BYTES = 16
_MOST_WAVE_ROWS = 64
# Within what every NVIDIA GPU gives a block.
_RING_BYTES = 96 << 10
_MOST_STAGES = 4


def _tile_rows(call: Call) -> int:
    """Room for twice the mean rows of an expert, as a second tile reads the weights again. No bits depend on it."""
    experts = call["expert_map"].shape[0] if call["expert_map"] else call["down"].shape[0]
    wanted = 2 * call["expert_ids"].numel / max(experts, 1)
    return next((rows for rows in TILE_ROWS if rows >= wanted), TILE_ROWS[-1])


def tiled_experts(source: str, call: Call, is_gated: bool) -> ExpertKernel:
    weights, rows = call["gate_up" if is_gated else "down"], _tile_rows(call)
    is_fp8 = weights.itemsize == 1
    # Any other input is in scratch.
    read = (weights, call["x"]) if is_gated and not is_fp8 else (weights,)
    is_dense = all(tensor.has_aligned_rows(_CHUNK_BYTES // tensor.itemsize) for tensor in read)
    stage_bytes = (_WEIGHT_ROWS + rows) * _STEP_BYTES
    # AMD's one stage is filled through registers, and its shared memory is declared in the kernel.
    is_nvidia = call.device.vendor == "nvidia"
    stages = min(_RING_BYTES // stage_bytes, _MOST_STAGES) if is_nvidia and is_dense else 1
    wave_rows = min(rows, _MOST_WAVE_ROWS)
    threads = rows // wave_rows * _COLUMN_WAVES * call.device.wave_size
    return ExpertKernel(
        source,
        tile_rows=rows,
        tile_columns=_WEIGHT_ROWS // 2 if is_gated else _WEIGHT_ROWS,
        threads=threads,
        shared_bytes=stages * stage_bytes if is_nvidia else 0,
        constants={"kThreads": threads, "kWaveRows": wave_rows, "kStages": stages, "kDense": is_dense},
    )
