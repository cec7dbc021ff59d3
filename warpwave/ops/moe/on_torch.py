"""The recipe for MoE on torch's grouped matmul, between our grouping and our sum."""

from typing import Any

from warpwave.backends.scratch import Pieces
from warpwave.backends.torch_mm import Product, operand
from warpwave.core.call import Call, Spec
from warpwave.core.errors import Declined
from warpwave.core.tensors import allocate
from warpwave.jit import params
from warpwave.jit.recipe import Launch, LibraryCall, Recipe
from warpwave.ops.linear.matmul import Matmul
from warpwave.ops.linear.on_torch import activation
from warpwave.ops.moe.grouping import Grouping
from warpwave.ops.moe.op import GATE_UP
from warpwave.ops.moe.work import has_few_rows_for_each_expert

NATIVE = ("sm_90a", "sm_100a", "sm_103")
"""Elsewhere torch loops over the groups on the host, and so synchronises."""
_MOST_EXPERTS = 1023
_THREADS = 128
# Nothing reads the sort's tiles.
_TILE_ROWS = 128


def decline(spec: Spec) -> str | None:
    return None if spec.device.arch in NATIVE else f"torch has a grouped matmul for {', '.join(NATIVE)} only"


def leads(call: Call) -> bool:
    """With a map, most rows belong to other ranks, and are allocated and activated in vain."""
    return call.device.has("tcgen05") and call["expert_map"] is None and not has_few_rows_for_each_expert(call)


def _gather(call: Call, rows: Grouping, places: Pieces) -> Launch:
    x = call["x"]
    fields: dict[str, params.Value] = {
        "x": params.view(x, 2),
        **{name: places[name] for name in ("rows", "token_of_row", "ends")},
        **{"experts": rows.experts, "width": rows.hidden},
    }
    constants: dict[str, int | str] = {"T": x.dtype, "kThreads": _THREADS, "kDense": x.has_aligned_rows()}
    return Launch("portable/moe/moe_gather.cu", constants, fields, blocks=rows.pairs, threads=_THREADS)


def recipe(call: Call) -> Recipe:
    x, rows = call["x"], Grouping(call, _TILE_ROWS, always_sorts=True)
    is_plain = all(
        each.has_aligned_rows() and each.strides[1] >= each.shape[2] for each in (call["gate_up"], call["down"])
    )
    if not is_plain or rows.experts > _MOST_EXPERTS:
        raise Declined(f"takes up to {_MOST_EXPERTS} experts, with dense, aligned rows")
    staged: dict[str, Any] = {
        "rows": allocate(x, (rows.pairs, rows.hidden)),
        "gated": allocate(x, (rows.pairs, rows.intermediate)),
        "ends": allocate(x, (rows.experts,), "int32"),
    }
    sizes = rows.sizes() | {name: each.numel * each.itemsize for name, each in staged.items()}
    places, result = Pieces(sizes, call["workspace"]), params.result_pointer()

    def operands(source: str, weight: str) -> dict[str, params.Field]:
        first, ends = (operand(staged[name], places[name]) for name in (source, "ends"))
        return {"x": first, "weight": operand(call[weight]), "out": operand(None, params.result_place()), "ends": ends}

    launches, product = [*rows.sort(places), _gather(call, rows, places)], Product(True, x.dtype, call.device.index)
    step = LibraryCall(product.load, first := operands("rows", "gate_up"), len(launches), product)
    sums: Any = allocate(x, (rows.pairs, 2 * rows.intermediate))
    launches.append(activation(Matmul(call, GATE_UP), sums, result, staged["gated"], places["gated"]))
    step.again(operands("gated", "down"), len(launches))
    launches.append(rows.combine(places, result))
    step.again(dict.fromkeys(first, operand(None)), len(launches))
    return Recipe(launches, *places.sizes, step)
