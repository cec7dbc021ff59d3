"""The recipe for MoE on every GPU back end: group, gate and up, down, and the weighted sum."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from warpwave.backends.scratch import Pieces
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.matrix import FP8_BLOCK
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import TensorInfo
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.linear.matmul import Constants, Matmul
from warpwave.ops.moe.grouping import MOST_PAIRS, VECTOR, Grouping
from warpwave.ops.moe.op import DOWN, GATE_UP, quantizes_inputs
from warpwave.ops.quantize.launch import quantize_launch


@dataclass(frozen=True)
class ExpertKernel:
    """One grouped product: a kernel on the `Params` of portable/moe/problem.h, or on a `Matmul` and its items."""

    source: str
    tile_rows: int
    """The same for both products."""
    tile_columns: int
    threads: int
    shared_bytes: int = 0
    resident_blocks: int | None = None
    """For a kernel that loops over its items. With None, there is a block for each item that there could be."""
    quantizes: bool = False
    """Whether, with FP8 weights, it writes the intermediate in FP8 itself."""
    decodes: bool = False
    """Whether it takes the latter, in which case `constants` has all of `linear`'s."""
    constants: Mapping[str, int | str] = field(default_factory=dict)
    tensor_maps: Mapping[str, params.Field] = field(default_factory=dict)


ChooseKernel = Callable[[Call, Matmul], ExpertKernel]


@dataclass(frozen=True)
class _Rows:
    """A matrix that passes between two launches, with its scales if it is FP8."""

    values: params.Field
    scales: params.Field
    dtype: str
    count: int
    width: int
    is_dense: bool = True


class _Layer:
    def __init__(self, call: Call, choose_kernel: ChooseKernel) -> None:
        self.call, self.matmuls = call, (Matmul(call, GATE_UP), Matmul(call, DOWN))
        self.stored: str = call["down"].dtype
        self.is_fp8 = quantizes_inputs(call.arguments)
        self.first, self.down = (choose_kernel(call, matmul) for matmul in self.matmuls)
        self.rows = Grouping(call, self.first.tile_rows)
        self.places = Pieces(self._sizes(), call["workspace"])

    def _sizes(self) -> dict[str, int]:
        rows = self.rows
        sizes = {"outputs": 2 * rows.pairs * rows.hidden, **rows.sizes()}
        if not (self.is_fp8 and self.first.quantizes):
            sizes["intermediate"] = 2 * rows.pairs * rows.intermediate
        if self.is_fp8:
            values = {"fp8_x": rows.tokens * rows.hidden, "fp8_intermediate": rows.pairs * rows.intermediate}
            sizes |= values | {f"{name}_scales": 4 * count // FP8_BLOCK for name, count in values.items()}
        return sizes

    def _in_scratch(self, name: str, count: int, width: int) -> _Rows:
        def view(piece: str, stride: int) -> params.Field:
            return params.int64_array((stride, 1), self.places[piece])

        if name.startswith("fp8"):
            return _Rows(view(name, width), view(f"{name}_scales", width // FP8_BLOCK), self.stored, count, width)
        return _Rows(view(name, width), params.view(None, 2), self.call.spec.dtype, count, width)

    def _quantize(self, source: _Rows, target: _Rows) -> Launch:
        x = TensorInfo((source.count, source.width), (source.width, 1), source.dtype, self.call["x"].place)
        views = {
            "shape": params.int64_array((source.count,)),
            "x": source.values,
            "out": target.values,
            "scales": target.scales,
            "scale": params.floats(None),
        }
        device = self.call.device
        return quantize_launch(device, x, target.dtype, views, rank=1, is_dense=source.is_dense, group=FP8_BLOCK)

    def _product(self, matmul: Matmul, kernel: ExpertKernel, x: _Rows, out: _Rows) -> Launch:
        column_tiles = ceil_div(out.width, kernel.tile_columns)
        lists = {name: self.places[name] for name in ("token_of_row", "expert_of_tile", "tile_count")}
        items = params.pack({**lists, "pairs": self.rows.unsorted(), "column_tiles": column_tiles})[0]
        constants: Constants = {
            "kSorted": self.rows.is_sorted,
            "kGathered": matmul.matrix is GATE_UP,
            **kernel.constants,
        }
        fields: dict[str, params.Value]
        if kernel.decodes:
            fields = {**kernel.tensor_maps, "matmul": matmul.field(x.values, out.values), "items": items}
        else:
            constants |= {
                **matmul.epilogue_constants(is_affine=False),
                "Out": out.dtype,
                "kBlockScales": matmul.block is not None,
                "kTileRows": kernel.tile_rows,
                "kTileColumns": kernel.tile_columns,
            }
            fields = {
                **kernel.tensor_maps,
                "weights": params.view(matmul.weight, 3),
                "x": x.values,
                "out": out.values,
                "weight_scales": params.view(matmul.group_scales, 3),
                "x_scales": x.scales,
                "out_scales": out.scales,
                "epilogue": matmul.epilogue(),
                "items": items,
                "depth": x.width,
                "width": out.width,
            }
        most_items = self.rows.most_tiles * column_tiles
        if most_items >= MOST_PAIRS:
            raise Declined("the kernels count tiles in 32 bits")
        blocks = min(kernel.resident_blocks or most_items, most_items)
        return Launch(
            kernel.source, constants, fields, blocks=blocks, threads=kernel.threads, shared_bytes=kernel.shared_bytes
        )

    def launches(self) -> list[Launch]:
        given, rows = self.call["x"], self.rows
        x = _Rows(
            params.view(given, 2),
            params.view(None, 2),
            given.dtype,
            rows.tokens,
            rows.hidden,
            given.has_aligned_rows(VECTOR),
        )
        launches = rows.sort(self.places)
        if self.is_fp8:
            launches.append(self._quantize(x, x := self._in_scratch("fp8_x", rows.tokens, rows.hidden)))
        name = "intermediate" if "intermediate" in self.places else "fp8_intermediate"
        middle = self._in_scratch(name, rows.pairs, rows.intermediate)
        launches.append(self._product(self.matmuls[0], self.first, x, middle))
        if self.is_fp8 and middle.dtype != self.stored:
            narrow = self._in_scratch("fp8_intermediate", rows.pairs, rows.intermediate)
            launches.append(self._quantize(middle, narrow))
            middle = narrow
        outputs = self._in_scratch("outputs", rows.pairs, rows.hidden)
        launches.append(self._product(self.matmuls[1], self.down, middle, outputs))
        return [*launches, rows.combine(self.places, self.places["outputs"])]


def recipe(choose_kernel: ChooseKernel, call: Call) -> Recipe:
    layer = _Layer(call, choose_kernel)
    return Recipe(layer.launches(), *layer.places.sizes)
