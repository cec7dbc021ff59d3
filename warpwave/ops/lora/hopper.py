"""The wgmma kernels of LoRA, which take over where mma.sync would be the bound: high ranks on long segments."""

from warpwave.backends.tma import tma_dims
from warpwave.core.call import Call
from warpwave.core.sizes import ceil_div, round_up
from warpwave.jit import params
from warpwave.ops.lora.tiles import Half, Sizes, large_expand_parts

# As in the kernels.
_TOKENS, _THREADS, _SHRINK_ROWS, _STEP_COLUMNS, _BARRIER_BYTES = 128, 256, 128, 64, 128
_MOST_SHRINK_STAGES, _EXPAND_RING_BYTES = 8, 128 << 10


def serves(call: Call, sizes: Sizes) -> bool:
    """A batch-invariant call keeps to the kernels that small batches take."""
    return call.device.has("wgmma") and sizes.has_high_rank and not call["batch_invariant"]


def _splits(call: Call, sizes: Sizes, tiled: Half) -> int:
    """A multiprocessor holds one block, so a few more than there are would take a second round."""
    blocks = sizes.likely_tiles(_TOKENS) * ceil_div(sizes.hidden_width, _SHRINK_ROWS) * tiled.splits
    return max(tiled.splits // 2, 1) if blocks > call.device.multiprocessors else tiled.splits


def shrink(call: Call, sizes: Sizes, tiled: Half) -> Half:
    """In place of the largest tile on mma.sync."""
    if (tiled.tile_tokens, tiled.constants["kRows"]) != (_TOKENS, _SHRINK_ROWS):
        return tiled
    splits = _splits(call, sizes, tiled)
    # Too few clusters of four fit a GPU at once, so narrower tiles stand in for further splits.
    cluster = min(splits, 2)
    rows = _SHRINK_ROWS * cluster // splits
    stage_bytes, other_bytes = (_TOKENS + rows) * 128, _BARRIER_BYTES + (cluster - 1) * (2 * _TOKENS * rows + 8)
    stages = min((call.device.shared_bytes - other_bytes) // stage_bytes, _MOST_SHRINK_STAGES)
    x, a, unit = call["x"], call["a"], (1, 0, 1)
    # Only segments have their tokens in order.
    x_dims = tma_dims(x, _STEP_COLUMNS, (x.shape[0], x.strides[0], _TOKENS), unit, unit) if call["lengths"] else []
    a_dims = tma_dims(a, _STEP_COLUMNS, (a.shape[1], a.strides[1], rows), (a.shape[0], a.strides[0], 1), unit)
    return Half(
        "kernels_cuda/lora/sm90_lora_shrink.cu",
        {"kThreads": _THREADS, "kTokens": _TOKENS, "kRows": rows, "kStages": stages, "kCluster": cluster}
        | {"kTmaX": bool(x_dims), "kTmaA": bool(a_dims)},
        _TOKENS,
        cluster * ceil_div(sizes.hidden_width, rows),
        round_up(ceil_div(sizes.in_width, cluster), _STEP_COLUMNS),
        shared_bytes=stages * stage_bytes + other_bytes,
        rounds=True,
        tensor_maps={
            "x_map": params.tensor_map(x if x_dims else None, x_dims),
            "a_map": params.tensor_map(a if a_dims else None, a_dims),
        },
    )


def expand(call: Call, sizes: Sizes) -> Half | None:
    """None for a batch that would not fill the GPU with such tiles."""
    tiles, runs = sizes.likely_tiles(_TOKENS), ceil_div(sizes.out_width, 4 * _STEP_COLUMNS)
    if not sizes.fills(_TOKENS) or 4 * tiles * runs < 3 * call.device.multiprocessors:
        return None
    rank, columns = (
        round_up(sizes.max_rank, 64),
        4 * _STEP_COLUMNS * ceil_div(runs, large_expand_parts(tiles, runs, call.device)),
    )
    stage_bytes = _STEP_COLUMNS * rank * 2
    stages = _EXPAND_RING_BYTES // stage_bytes
    return Half(
        "kernels_cuda/lora/sm90_lora_expand.cu",
        {"kThreads": _THREADS, "kTokens": _TOKENS, "kRank": rank, "kStages": stages},
        _TOKENS,
        ceil_div(sizes.out_width, columns),
        columns,
        shared_bytes=_TOKENS * (2 * rank + 4) + stages * stage_bytes,
    )
