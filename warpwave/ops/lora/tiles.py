"""The shapes of the LoRA kernels: vectors, or tiles for a vendor's matrix unit."""

from dataclasses import dataclass, field

from warpwave.core.call import Call
from warpwave.core.devices import Device
from warpwave.core.sizes import ceil_div, next_power_of_two, round_up
from warpwave.jit import params

# As in portable/lora/: the elements that a thread moves at once, and the columns that a matrix unit sums at once.
CHUNK = 8
_UNIT_DEPTH = 32

_THREADS = 256
_VECTOR_SHRINK_ROWS = 2
_VECTOR_EXPAND_ROWS = 8

# Tokens by rows of A. The larger a tile, the less often x and A are read again.
SHRINK_TILES = ((128, 64), (64, 64), (32, 32), (16, 16))
# Past this rank, what bounds a long segment is reading the weights again from L2, so it gets larger tiles.
_MOST_LOW_RANK = 64
HIGH_RANK_SHRINK_TILES = ((128, 128), *SHRINK_TILES)
_INVARIANT_TILE = (64, 64)
_SHRINK_WAVES = 8
_WAVE_TILE = (32, 32)
# A row of a stage is at least a line.
_LEAST_DEPTH = 64
# Over half of a multiprocessor's, so that blocks that could each have one of their own are not put in pairs.
_SHRINK_SHARED_BYTES = 192 << 10
_PAIRED_SHRINK_SHARED_BYTES = 96 << 10
_LEAST_STAGE_BYTES = 16 << 10
# Every block of the expand adds the splits up again, so they must be few.
MOST_SPLITS = 4
_LEAST_SPLIT_WIDTH = 256
EXPAND_TOKENS = (64, 32, 16)
HIGH_RANK_EXPAND_TOKENS = (128, *EXPAND_TOKENS)
_EXPAND_THREADS = 256
_EXPAND_RESIDENT = 2
_EXPAND_BLOCKS_PER_MULTIPROCESSOR = 2
_WAVE_COLUMNS = 32
# What a kernel may declare on every GPU, and what it takes of that for its list of tokens.
_DECLARED_BYTES, _TOKEN_LIST_BYTES = 48 << 10, 2 << 10
_LARGE_EXPAND_PARTS = (1, 2, 3, 4, 6, 8, 16)


@dataclass(frozen=True)
class MatrixKernels:
    """A vendor's sources for the tiled kernels."""

    shrink: str
    expand: str


@dataclass(frozen=True)
class Sizes:
    """What the shapes of a call say. The mapping itself is known only on the device."""

    tokens: int
    segments: int
    """With an adapter for each token, the segments that grouping would make."""
    adapter_count: int
    max_rank: int
    slices: int
    in_width: int
    out_width: int

    @classmethod
    def of(cls, call: Call) -> "Sizes":
        a, b = call.get("a"), call.get("b")
        tokens, adapter_count = (call.get("x") or call["y"]).shape[0], (a or b).shape[0]
        width = (a or call["hidden"]).shape[1]
        max_rank = b.shape[2] if b else width // call["slices"]
        segments = call["lengths"].numel if call["lengths"] else adapter_count
        widths = (a.shape[2] if a else 0, b.shape[1] if b else 0)
        return cls(tokens, segments, adapter_count, max_rank, width // max_rank, *widths)

    @property
    def hidden_width(self) -> int:
        return self.slices * self.max_rank

    @property
    def has_high_rank(self) -> bool:
        return self.max_rank > _MOST_LOW_RANK

    def most_tiles(self, height: int) -> int:
        return max((self.tokens + min(self.segments, self.tokens) * (height - 1)) // height, 1)

    def likely_tiles(self, height: int) -> int:
        return max(ceil_div(self.tokens, height), min(self.segments, self.tokens), 1)

    def fills(self, height: int) -> bool:
        """Whether a segment of the mean length fills enough of a tile."""
        return height * self.segments <= 3 * self.tokens


@dataclass(frozen=True)
class Half:
    """The kernel of a shrink or an expand."""

    source: str
    constants: dict[str, int]
    tile_tokens: int
    parts: int
    """The blocks that share a tile of tokens."""
    part_size: int = 0
    splits: int = 1
    shared_bytes: int = 0
    rounds: bool = False
    """Whether a shrink leaves the low-rank rows in 16 bits, as a tiled expand would make them."""
    tensor_maps: dict[str, params.Field] = field(default_factory=dict)


def vector_shrink(sizes: Sizes) -> Half:
    constants = {"kThreads": _THREADS, "kRows": _VECTOR_SHRINK_ROWS}
    parts = ceil_div(sizes.hidden_width, _VECTOR_SHRINK_ROWS)
    return Half("portable/lora/lora_shrink_vectors.cu", constants, 1, parts)


def vector_expand(sizes: Sizes) -> Half:
    team = next_power_of_two(ceil_div(sizes.max_rank, CHUNK))
    columns = _THREADS // team * _VECTOR_EXPAND_ROWS
    constants = {"kThreads": _THREADS, "kTeam": team, "kRows": _VECTOR_EXPAND_ROWS}
    return Half("portable/lora/lora_expand_vectors.cu", constants, 1, ceil_div(sizes.out_width, columns), columns)


def _sum_bytes(tokens: int, rows: int) -> int:
    return 4 * tokens * (rows + 4)


def _shrink_shape(sizes: Sizes, device: Device, most_splits: int) -> tuple[int, int, int]:
    """The largest tile, and then the fewest splits, that give most multiprocessors a block."""
    for tokens, most_rows in HIGH_RANK_SHRINK_TILES if sizes.has_high_rank else SHRINK_TILES:
        if _sum_bytes(tokens, most_rows) > device.shared_bytes:
            continue
        rows = min(most_rows, max(next_power_of_two(sizes.hidden_width), 16))
        blocks = sizes.likely_tiles(tokens) * ceil_div(sizes.hidden_width, rows)
        splits = min(next_power_of_two(ceil_div(3 * device.multiprocessors, 4 * blocks)), most_splits)
        if sizes.fills(tokens) and 4 * blocks * splits >= 3 * device.multiprocessors:
            break
    return tokens, rows, splits


def tiled_shrink(source: str, sizes: Sizes, device: Device, most_splits: int, is_invariant: bool) -> Half:
    most_splits = min(most_splits, next_power_of_two(ceil_div(sizes.in_width, _LEAST_SPLIT_WIDTH)))
    # The shape and the splits fix the order of each sum.
    tokens, rows, splits = (
        (*_INVARIANT_TILE, most_splits) if is_invariant else _shrink_shape(sizes, device, most_splits)
    )
    wave_rows = min(rows, _WAVE_TILE[1])
    wave_tokens = max(min(tokens, _WAVE_TILE[0]), tokens * rows // wave_rows // _SHRINK_WAVES)
    depth_waves = _SHRINK_WAVES // (tokens // wave_tokens * rows // wave_rows)
    depth = max(depth_waves * _UNIT_DEPTH, next_power_of_two(_LEAST_STAGE_BYTES // (2 * (tokens + rows))), _LEAST_DEPTH)
    stage_bytes = 2 * (tokens + rows) * depth
    # AMD's stages are filled through registers, one at a time, and its shared memory is declared in the kernel.
    is_async = device.has("cp_async")
    split_width = round_up(ceil_div(sizes.in_width, splits), depth)
    parts = splits * ceil_div(sizes.hidden_width, rows)
    is_paired = sizes.likely_tiles(tokens) * parts > device.multiprocessors
    budget = _PAIRED_SHRINK_SHARED_BYTES if is_paired else _SHRINK_SHARED_BYTES
    most_stages = min(budget, device.shared_bytes) // stage_bytes
    stages = min(most_stages, max(split_width // depth, 4)) if is_async else 2
    shared_bytes = max(stages * stage_bytes, depth_waves * _sum_bytes(tokens, rows))
    constants = {
        "kThreads": _SHRINK_WAVES * device.wave_size,
        "kTokens": tokens,
        "kRows": rows,
        "kWaveTokens": wave_tokens,
        "kWaveRows": wave_rows,
        "kDepth": depth,
        "kStages": stages,
        "kSharedBytes": shared_bytes,
    }
    return Half(source, constants, tokens, parts, split_width, splits, shared_bytes if is_async else 0)


def large_expand_parts(tiles: int, steps: int, device: Device) -> int:
    """A multiprocessor holds one block at a time, which takes about a step to stage its low-rank rows."""
    return min(
        _LARGE_EXPAND_PARTS,
        key=lambda parts: ceil_div(tiles * parts, device.multiprocessors) * (ceil_div(steps, parts) + 1),
    )


def tiled_expand(source: str, sizes: Sizes, device: Device, is_dense: bool) -> Half:
    step = _EXPAND_THREADS // device.wave_size * _WAVE_COLUMNS
    steps = ceil_div(sizes.out_width, step)
    # Moving single elements of B or y takes the registers that a larger tile would need.
    high_rank_tokens = HIGH_RANK_EXPAND_TOKENS if is_dense else EXPAND_TOKENS[1:]
    for tokens in high_rank_tokens if sizes.has_high_rank else EXPAND_TOKENS:
        staged_bytes = 2 * tokens * (round_up(sizes.max_rank, 64) + step)
        fits = staged_bytes + _TOKEN_LIST_BYTES <= device.shared_bytes
        if fits and sizes.fills(tokens) and 4 * sizes.likely_tiles(tokens) * steps >= 3 * device.multiprocessors:
            break
    if sizes.has_high_rank and tokens >= 64:
        parts = large_expand_parts(sizes.likely_tiles(tokens), steps, device)
    else:
        parts = max(_EXPAND_BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors // sizes.likely_tiles(tokens), 1)
    columns = step * ceil_div(steps, parts)
    # On AMD a kernel may declare all that there is.
    is_dynamic = device.has("cp_async") and staged_bytes + _TOKEN_LIST_BYTES > _DECLARED_BYTES
    constants = {
        "kThreads": _EXPAND_THREADS,
        # A wave holds its columns of B in registers, so from some rank on only one block fits.
        "kResidentBlocks": 1 if sizes.has_high_rank else _EXPAND_RESIDENT,
        "kTokens": tokens,
        "kRank": round_up(sizes.max_rank, _UNIT_DEPTH),
        "kDynamicBytes": staged_bytes if is_dynamic else 0,
    }
    parts = ceil_div(sizes.out_width, columns)
    return Half(source, constants, tokens, parts, columns, shared_bytes=constants["kDynamicBytes"])
