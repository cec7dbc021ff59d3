"""The wgmma kernels of LoRA, which take over where mma.sync would be the bound: high ranks on long segments."""

from warpwave.core.call import Call
from warpwave.core.sizes import ceil_div, round_up
from warpwave.ops.lora.tiles import Half, Sizes, large_expand_parts

# As in the kernels.
_TOKENS, _THREADS, _SHRINK_ROWS, _STEP_COLUMNS = 128, 256, 128, 64
_MOST_SHRINK_STAGES, _EXPAND_RING_BYTES = 8, 128 << 10


def serves(call: Call, sizes: Sizes) -> bool:
    """A batch-invariant call keeps to the kernels that small batches take."""
    return call.device.has("wgmma") and sizes.has_high_rank and not call["batch_invariant"]


def shrink(call: Call, sizes: Sizes, tiled: Half) -> Half:
    """In place of the largest tile on mma.sync, with as many blocks."""
    if (tiled.tile_tokens, tiled.constants["kRows"]) != (_TOKENS, _SHRINK_ROWS):
        return tiled
    # Too few clusters of four fit a GPU at once, so narrower tiles stand in for further splits.
    cluster = min(tiled.splits, 2)
    rows = _SHRINK_ROWS * cluster // tiled.splits
    stage_bytes, traded_bytes = (_TOKENS + rows) * 128, (cluster - 1) * (2 * _TOKENS * rows + 8)
    stages = min((call.device.shared_bytes - traded_bytes) // stage_bytes, _MOST_SHRINK_STAGES)
    return Half(
        "kernels_cuda/lora/sm90_lora_shrink.cu",
        {"kThreads": _THREADS, "kTokens": _TOKENS, "kRows": rows, "kStages": stages, "kCluster": cluster},
        _TOKENS,
        cluster * ceil_div(sizes.hidden_width, rows),
        round_up(ceil_div(sizes.in_width, cluster), _STEP_COLUMNS),
        shared_bytes=stages * stage_bytes + traded_bytes,
        rounds=True,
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
