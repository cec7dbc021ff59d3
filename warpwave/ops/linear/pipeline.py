"""The shapes of kernels_cuda/linear/decoding_pipeline.h, Hopper's product, and when it serves."""

from operator import mul
from typing import NamedTuple

from warpwave.backends.tma import tma_dims
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div, round_up
from warpwave.core.tensors import TensorInfo
from warpwave.jit import params
from warpwave.ops.linear.matmul import Constants, Matmul

NEEDS = "wgmma tma"
# As in the kernel.
_UNIT_DEPTH, _WINDOW_BYTES, _CONTROL_BYTES = 128, 32, 1024
_TOKEN_STAGES, _MOST_WEIGHT_STAGES = 4, 8
_TILE_TOKENS = (8, 16, 32, 64, 128)
TILE_ROWS = (256, 192, 128)

# By the bits of a weight. Up to here the kernels on mma.sync are faster, as they start sooner and seldom need a merge.
_MOST_TILED_TOKENS = {4: 8, 8: 16, 16: 32}

# An H200's times in ns, by the bits of a weight: for a unit of 256 rows with no token, and more for each.
_UNIT_NS = {4: (380, 9), 8: (540, 9), 16: (1300, 5)}
# To begin and end a part, and to launch the merge; and the bytes of splits that are written and read in one.
_PART_NS, _MERGE_NS, _MERGED_BYTES = 1000, 1200, 2200
_MOST_SPLITS = 8
# A batch-invariant call keeps its splits at any size, where their scratch is large.
_MOST_INVARIANT_SPLITS = 4
# A call is planned as the first of these that holds it. Warm-up tries each power of two, so it meets every plan.
_PLANNED_TOKENS = (*_TILE_TOKENS, 256, 512, 1024, 4096)
_INVARIANT_TOKENS = 32


def _has_halves(matmul: Matmul) -> bool:
    return matmul.is_gated and not matmul.call["interleaved"]


def _weight_dims(matmul: Matmul, tile_rows: int) -> list[tuple[int, int, int]]:
    """A box is a tile's rows, or those in one half of a gated matrix."""
    weight = matmul.weight
    stack = (weight.shape[0], weight.strides[0], 1) if matmul.matrix.stack_axis else (1, 0, 1)
    rows = (matmul.rows, weight.strides[-2], tile_rows // (1 + _has_halves(matmul)))
    return tma_dims(weight, 128 // weight.itemsize, rows, stack, (1, 0, 1))


def weight_map(matmul: Matmul, tile_rows: int) -> params.Field:
    return params.tensor_map(matmul.weight, _weight_dims(matmul, tile_rows))


def reads(matmul: Matmul) -> bool:
    """Whether the kernel takes these weights on this GPU. The batch plays no part, which `batch_invariant` rests on."""
    if not all(map(matmul.call.device.has, NEEDS.split())):
        return False
    if matmul.weight.dtype == "float8_e4m3fnuz" or not matmul.is_dense():
        return False
    # Scales are copied in aligned chunks, which must not begin before their tensor.
    groups = [each for each in (matmul.group_scales, matmul.zero_points) if each]
    has_chunks = all(each.address % 16 == 0 and min(each.strides) >= 0 for each in groups)
    return has_chunks and matmul.rows % 2 == 0 and bool(_weight_dims(matmul, TILE_ROWS[0]))


def is_faster(matmul: Matmul, tokens: int) -> bool:
    """For `linear`, than the kernels on mma.sync."""
    return bool(tokens > _MOST_TILED_TOKENS[matmul.format.bits])


def require(matmul: Matmul, is_wanted: bool) -> None:
    """Declines what the kernels on mma.sync are to serve."""
    if not reads(matmul):
        raise Declined("takes weights that TMA can read, with aligned scales")
    if not (is_wanted or matmul.call["batch_invariant"]):
        raise Declined("is for more tokens")


def tile_tokens(tokens: int) -> int:
    """No bits depend on it."""
    return next((size for size in _TILE_TOKENS if tokens <= size), _TILE_TOKENS[-1])


def _step_depth(matmul: Matmul) -> int:
    return _UNIT_DEPTH * (2 if matmul.format.bits == 4 else 1)


def steps_of(matmul: Matmul) -> int:
    return ceil_div(matmul.in_width, _step_depth(matmul))


class Pipeline(NamedTuple):
    matmul: Matmul
    tokens: int
    rows: int

    @property
    def columns(self) -> int:
        return self.rows // (1 + self.matmul.is_gated)

    @property
    def _warpgroups(self) -> int:
        """Of consumers. Four would have too few registers for the widest tile."""
        return 2 if (self.tokens, self.rows) == (128, 256) else self.rows // 64

    @property
    def threads(self) -> int:
        return 128 * (self._warpgroups + 1)

    def _stage_bytes(self) -> tuple[int, int]:
        """Of the weights, and of x."""
        matmul = self.matmul
        shares_windows = matmul.block is not None and matmul.block[0] > 1 and not _has_halves(matmul)
        window_bytes = round_up(self.rows // (32 if shares_windows else 1) * _WINDOW_BYTES, 1024)
        windows = sum(each is not None for each in (matmul.group_scales, matmul.zero_points))
        weight_bytes = self.rows * _step_depth(matmul) * matmul.format.bits // 8
        return weight_bytes + windows * window_bytes, 2 * self.tokens * _UNIT_DEPTH

    def _stages(self) -> tuple[int, int]:
        room, (step, unit) = self.matmul.call.device.shared_bytes - _CONTROL_BYTES, self._stage_bytes()
        weights = min(max((room - _TOKEN_STAGES * unit) // step, 2), _MOST_WEIGHT_STAGES)
        return weights, min((room - weights * step) // unit, 2 * _TOKEN_STAGES)

    @property
    def shared_bytes(self) -> int:
        return sum(map(mul, self._stages(), self._stage_bytes()), _CONTROL_BYTES)

    def constants(self, *operands: TensorInfo) -> Constants:
        """`operands` are its x and its result, unless those are in scratch."""
        return self.matmul.format_constants() | {
            "kTileTokens": self.tokens,
            "kTileRows": self.rows,
            "kWarpgroups": self._warpgroups,
            "kWeightStages": self._stages()[0],
            "kTokenStages": self._stages()[1],
            "kDense": all(
                each.has_aligned_rows() and 0 <= each.strides[0] * each.itemsize < 2**32 for each in operands
            ),
        }

    def tensor_maps(self) -> dict[str, params.Field]:
        return {"weight_map": weight_map(self.matmul, self.rows)}


def _nanoseconds(matmul: Matmul, tokens: int, tile_rows: int, split_steps: int) -> int:
    """An estimate. Tall tiles read x less often, and short ones fill the GPU with fewer splits."""
    width, depth, (least, each) = tile_tokens(tokens), split_steps * _step_depth(matmul), _UNIT_NS[matmul.format.bits]
    splits = ceil_div(matmul.in_width, depth)
    parts = ceil_div(matmul.rows, tile_rows) * (tokens // width) * splits
    # A quarter of a tall tile's time does not shrink with its rows.
    unit = (least + each * width) * (256 + 3 * tile_rows) // 1024
    merge = _MERGE_NS + 4 * splits * tokens * matmul.rows // _MERGED_BYTES
    rounds = ceil_div(parts, matmul.call.device.multiprocessors)
    return rounds * (depth // _UNIT_DEPTH * unit + _PART_NS) + (merge if splits > 1 else 0)


def plan(matmul: Matmul, tokens: int) -> tuple[Pipeline, int]:
    """For `linear`: the tile, and the steps of each split, which alone fix the order of each sum."""

    def best(planned: int, depths: list[int]) -> tuple[int, int]:
        shapes = [(rows, depth) for depth in depths for rows in TILE_ROWS]
        return min(shapes, key=lambda shape: _nanoseconds(matmul, planned, *shape))

    depths = [ceil_div(steps_of(matmul), splits) for splits in range(1, _MOST_SPLITS + 1)]
    if matmul.call["batch_invariant"]:
        depths = [best(_INVARIANT_TOKENS, depths[:_MOST_INVARIANT_SPLITS])[1]]
    rows, split_steps = best(next((size for size in _PLANNED_TOKENS if tokens <= size), _PLANNED_TOKENS[-1]), depths)
    return Pipeline(matmul, tile_tokens(tokens), rows), split_steps
