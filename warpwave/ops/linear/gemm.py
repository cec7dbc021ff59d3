"""`linear` on Hopper with nothing to decode: in 16 bits, or on the FP8 tensor cores where `x` may be quantised."""

from dataclasses import replace
from typing import NamedTuple

from warpwave.backends.scratch import Pieces
from warpwave.backends.tma import tma_dims
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.matrix import FP8_BLOCK
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import TensorInfo
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.linear import pipeline
from warpwave.ops.linear.matmul import Matmul
from warpwave.ops.linear.op import WEIGHT
from warpwave.ops.quantize.launch import quantize_launch

# As in the kernel.
_PANEL_BYTES, _COLUMN_BYTES = 128, 4096
# More are slower.
_MOST_STAGES = 8
TILE_TOKENS, TILE_ROWS = (16, 32, 64, 128), (32, 48, 64, 80, 96, 112, 128)
# A call is planned as the first of these that holds it. Warm-up tries each power of two, so it meets every plan.
_PLANNED_TOKENS = (*TILE_TOKENS, 256, 512, 4096)
_QUANTISED_SLOT = params.stand_ins("x")["x"]


def _x_dims(x: TensorInfo, tile_tokens: int) -> list[tuple[int, int, int]]:
    return tma_dims(x, _PANEL_BYTES // x.itemsize, (x.shape[0], x.strides[0], tile_tokens), (1, 0, 1), (1, 0, 1))


def _least_tokens(matmul: Matmul) -> int:
    """With fewer, the kernel on mma.sync is faster on an H200. It splits K, and starts sooner."""
    own_rows = matmul.rows // matmul.call.device.multiprocessors
    if own_rows < 24:
        return 17
    return 1 if matmul.block or (matmul.format.bits == 16 and own_rows >= 64) else 9


def takes(matmul: Matmul) -> bool:
    call = matmul.call
    if call["batch_invariant"] or not pipeline.reads(matmul) or not call["out"].has_aligned_rows(2):
        return False
    if matmul.format.bits == 16:
        has_operands = bool(_x_dims(call["x"], 1))
    else:
        # The kernel has one scale for eight rows.
        has_scales = matmul.block is None or (matmul.block[1] == FP8_BLOCK and matmul.out_width % 8 == 0)
        has_operands = matmul.format.bits == 8 and call["allow_fp8"] and has_scales
    return has_operands and bool(_least_tokens(matmul) <= call["x"].shape[0] < 2**24)


class _Tile(NamedTuple):
    tokens: int
    rows: int

    def shared(self, room: int) -> tuple[int, int]:
        """The stages that fit, and the bytes of the kernel's `Shared`."""
        panels = 1 if self.tokens > 64 else 2
        stage = panels * ((self.tokens + self.rows) * _PANEL_BYTES + 4 * (16 + max(self.tokens, 64))) + 16
        rest = _COLUMN_BYTES + (panels - 1) * 256 * self.rows
        stages = min((room - rest) // stage, _MOST_STAGES)
        return stages, stages * stage + rest


def _tile(matmul: Matmul, tokens: int) -> _Tile:
    """The one that brings the fewest bytes to the busiest multiprocessor."""
    planned = next((size for size in _PLANNED_TOKENS if tokens <= size), _PLANNED_TOKENS[-1])

    def cost(tile: _Tile) -> int:
        tiles = ceil_div(planned, tile.tokens) * ceil_div(matmul.rows, tile.rows)
        return ceil_div(tiles, matmul.call.device.multiprocessors) * (tile.tokens + tile.rows)

    heights = [size for size in TILE_TOKENS if min(planned, 64) <= size <= planned] or TILE_TOKENS
    return min((_Tile(height, rows) for height in heights for rows in TILE_ROWS), key=cost)


def _product(matmul: Matmul, x: TensorInfo, pieces: Pieces) -> Launch:
    call, (tokens, width) = matmul.call, x.shape
    tile = _tile(matmul, tokens)
    stages, shared_bytes = tile.shared(call.device.shared_bytes)
    token_tiles, column_tiles = ceil_div(tokens, tile.tokens), ceil_div(matmul.rows, tile.rows)
    if token_tiles * column_tiles >= 2**30:
        raise Declined("the kernel counts tiles in 32 bits")
    x_map = params.tensor_map(x, _x_dims(x, tile.tokens))
    return Launch(
        "kernels_cuda/linear/sm90_linear_gemm.cu",
        {
            **matmul.constants(),
            "kGroupRows": matmul.block[0] if matmul.block else 1,
            "kTokens": tile.tokens,
            "kRows": tile.rows,
            "kStages": stages,
            "kSharedBytes": shared_bytes,
        },
        {
            "weight_map": pipeline.weight_map(matmul, tile.rows),
            "x_map": params.relocated(x_map, {_QUANTISED_SLOT: pieces["x"]}) if pieces else x_map,
            "matmul": matmul.field(params.view(None, 2), params.view(call["out"], 2)),
            "x_scales": pieces.get("scales", params.pointer(None)),
            "tokens": tokens,
            "token_tiles": token_tiles,
            "column_tiles": column_tiles,
            "panels": ceil_div(width * x.itemsize, _PANEL_BYTES),
        },
        blocks=min(token_tiles * column_tiles, call.device.multiprocessors),
        threads=256 + 32 * (2 + matmul.format.is_scaled),
        shared_bytes=shared_bytes,
    )


def recipe(call: Call) -> Recipe:
    x, matmul = call["x"], Matmul(call, WEIGHT)
    if not takes(matmul):
        raise Declined("takes aligned operands of one type")
    if not matmul.format.is_scaled:
        return Recipe([_product(matmul, x, Pieces({}, None))])
    tokens, width = x.shape
    pieces = Pieces({"x": tokens * width, "scales": 4 * tokens * ceil_div(width, FP8_BLOCK)}, call["workspace"])
    quantised = replace(matmul.weight, shape=x.shape, strides=(width, 1), slot=_QUANTISED_SLOT)
    views = {
        "shape": params.int64_array((tokens,)),
        "x": params.view(x, 2),
        "out": params.int64_array((width, 1), pieces["x"]),
        "scales": params.int64_array((1, tokens), pieces["scales"]),
        "scale": params.floats(None),
    }
    is_dense = x.has_aligned_rows()
    quantize = quantize_launch(call.device, x, quantised.dtype, views, rank=1, is_dense=is_dense, group=FP8_BLOCK)
    return Recipe([quantize, _product(matmul, quantised, pieces)], *pieces.sizes)
