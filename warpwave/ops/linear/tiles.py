"""Choosing a tile of portable/linear/tile.h, and cutting the product into blocks."""

from typing import NamedTuple

from warpwave.core.devices import Device
from warpwave.core.sizes import ceil_div, round_up

INVARIANT_TOKENS = 32
"""A batch-invariant call takes the tile of so many."""
_UNIT_ROWS, _SLICE_BYTES = 16, 64
_MOST_SPLITS, _LEAST_SPLIT_STEPS = 8, 2
# K is split until each multiprocessor has this many waves.
_WAVES = 8
# With more rows than this for each multiprocessor, larger tiles still fill the GPU, and read x less often.
_TALL_ROWS = 128


class Tile(NamedTuple):
    tokens: int
    rows: int
    row_waves: int
    depth_waves: int
    slices: int
    stages: int
    streams: bool = False
    """Whether it is for kernels_cuda/linear/stream.h."""

    @property
    def waves(self) -> int:
        return self.row_waves * self.depth_waves

    def depth(self, bits: int) -> int:
        """The columns of one step."""
        return self.depth_waves * self.slices * _SLICE_BYTES * 8 // bits

    def shared_bytes(self, bits: int) -> int:
        stage_bytes = 0 if self.streams else self.depth(bits) * (self.rows * bits // 8 + 2 * self.tokens)
        return max(self.stages * stage_bytes, 4 * self.depth_waves * self.tokens * (self.rows + 4))


# By the bits of a weight and the tokens: the fastest on an H100 for most matrices, and for tall ones.
_TILES = {
    (16, 8): (Tile(8, 16, 1, 8, 2, 3),) * 2,
    (16, 16): (Tile(16, 16, 1, 4, 2, 4),) * 2,
    (16, 32): (Tile(32, 32, 1, 8, 2, 3), Tile(32, 64, 2, 4, 1, 3)),
    (16, 64): (Tile(64, 32, 1, 4, 1, 3), Tile(64, 64, 2, 4, 1, 3)),
    (8, 8): (Tile(8, 32, 1, 8, 1, 4), Tile(8, 32, 1, 4, 1, 4)),
    (8, 16): (Tile(16, 32, 1, 8, 1, 3), Tile(16, 64, 2, 4, 1, 4)),
    (8, 32): (Tile(32, 32, 1, 4, 1, 3), Tile(32, 64, 2, 4, 1, 3)),
    # Two waves of rows would spill on Blackwell.
    (8, 64): (Tile(64, 64, 2, 2, 1, 3), Tile(64, 128, 4, 2, 1, 3)),
    (4, 8): (Tile(8, 32, 1, 4, 1, 3),) * 2,
    (4, 16): (Tile(16, 32, 1, 4, 1, 3), Tile(16, 128, 4, 2, 2, 2)),
    (4, 32): (Tile(32, 32, 1, 4, 1, 2), Tile(32, 128, 2, 2, 1, 2)),
    (4, 64): (Tile(64, 64, 2, 2, 1, 2), Tile(64, 128, 4, 1, 2, 2)),
}
# Decoding 4-bit weights leaves so few free instructions that a pass through shared memory costs a fifth.
_STREAMS = (Tile(8, 64, 1, 16, 2, 2, True), Tile(8, 256, 1, 16, 2, 2, True))


def choose_stream(device: Device, tokens: int, rows: int, depth: int) -> Tile | None:
    """For dense 4-bit weights."""
    own_rows = ceil_div(rows, device.multiprocessors)
    stream = _STREAMS[own_rows > _STREAMS[0].rows]
    while stream.row_waves < 4 and stream.depth(4) >= 2 * depth:
        stream = stream._replace(row_waves=2 * stream.row_waves, depth_waves=stream.depth_waves // 2)
    fits = device.has("cp_async") and stream.shared_bytes(4) <= device.shared_bytes
    return stream if fits and own_rows >= _UNIT_ROWS and 2 * depth > stream.depth(4) and tokens <= 8 else None


def expert_stream(device: Device, experts: int, rows: int, depth: int) -> Tile | None:
    """For one token's experts, in dense 4-bit weights. Warps that K has no slices for take other rows."""
    most = _STREAMS[1]
    depth_waves = min(ceil_div(depth * most.waves, most.depth(4)), most.waves)
    if not (device.has("cp_async") and experts and depth_waves):
        return None
    rounds, row_waves = ceil_div(experts * rows, most.rows * device.multiprocessors), min(most.waves // depth_waves, 4)
    row_waves -= row_waves == 3
    own_rows = round_up(ceil_div(rows, max(rounds * device.multiprocessors // experts, 1)), _UNIT_ROWS * row_waves)
    stream = most._replace(rows=min(own_rows, most.rows), row_waves=row_waves, depth_waves=depth_waves)
    return stream if stream.shared_bytes(4) <= device.shared_bytes else None


def choose_tile(device: Device, tokens: int, rows: int, bits: int, is_dense: bool) -> Tile:
    is_async, own_rows = is_dense and device.has("cp_async"), ceil_div(rows, device.multiprocessors)
    # A wave of 64 takes 16 tokens at once.
    sizes = [size for size in (8, 16, 32, 64) if size >= device.wave_size // 4]
    wanted = next((size for size in sizes if tokens <= size), sizes[-1])
    tiles = (_TILES[bits, size][own_rows > _TALL_ROWS] for size in reversed(sizes) if size <= wanted)
    # One stage is filled through registers, which takes any layout.
    staged = (tile._replace(stages=n) for tile in tiles for n in range(tile.stages if is_async else 1, 0, -1))
    return next(tile for tile in staged if tile.shared_bytes(bits) <= device.shared_bytes)


def cut(device: Device, tile: Tile, tokens: int, rows: int, steps: int) -> tuple[int, int]:
    """The rows and the steps of each block."""
    blocks, splits = ceil_div(rows, tile.rows) * ceil_div(tokens, tile.tokens), 1
    while 2 * splits <= min(_MOST_SPLITS, steps // _LEAST_SPLIT_STEPS):
        if 2 * splits * blocks * tile.waves > _WAVES * device.multiprocessors:
            break
        splits *= 2
    if tokens > tile.tokens:
        return tile.rows, ceil_div(steps, splits)
    # Tiles are left part empty, so that every multiprocessor has as many bytes to read.
    row_tiles = round_up(ceil_div(rows, tile.rows) * splits, device.multiprocessors) // splits
    return max(round_up(ceil_div(rows, row_tiles), 2), _UNIT_ROWS), ceil_div(steps, splits)


def spreading_bytes(device: Device, blocks: int) -> int:
    """Shared memory that keeps a multiprocessor to its share of a few blocks.

    Launched while the prior kernel ends, they would pile up on the first that are free.
    """
    share = ceil_div(blocks, device.multiprocessors)
    return device.shared_bytes // (share + 1) + 1 if device.has("wgmma") and share <= 2 else 0
