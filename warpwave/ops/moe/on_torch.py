"""The recipe for MoE on torch's grouped matmul, between our grouping and our sum."""

from typing import Any

from warpwave.backends.scratch import Pieces
from warpwave.backends.torch_mm import Product, operand
from warpwave.core.call import Call, Spec
from warpwave.core.errors import Declined
from warpwave.core.gating import clamp_of
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import allocate
from warpwave.jit import params
from warpwave.jit.recipe import Launch, LibraryCall, Recipe
from warpwave.ops.linear.matmul import Constants, Matmul
from warpwave.ops.moe.grouping import VECTOR, Grouping
from warpwave.ops.moe.op import GATE_UP
from warpwave.ops.moe.work import has_few_rows_for_each_expert

NATIVE = ("sm_90a", "sm_100a", "sm_103")
"""Elsewhere torch loops over the groups on the host, and so synchronises."""
_MOST_EXPERTS = 1023
_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 32
# Nothing reads the sort's tiles.
_TILE_ROWS = 128


def decline(spec: Spec) -> str | None:
    return None if spec.device.arch in NATIVE else f"torch has a grouped matmul for {', '.join(NATIVE)} only"


def leads(call: Call) -> bool:
    return call.device.has("tcgen05") and not has_few_rows_for_each_expert(call)


def _scatter(call: Call, rows: Grouping, places: Pieces) -> Launch:
    x = call["x"]
    fields: dict[str, params.Value] = {
        "x": params.view(x, 2),
        **{name: places[name] for name in ("rows", "row_of_pair")},
        "width": rows.hidden,
    }
    constants: Constants = {"T": x.dtype, "kThreads": _THREADS, "kTopK": rows.top_k, "kDense": x.has_aligned_rows()}
    return Launch("portable/moe/moe_scatter.cu", constants, fields, blocks=rows.tokens, threads=_THREADS)


def _activate(call: Call, rows: Grouping, places: Pieces, sums: params.Field) -> Launch:
    matmul, vectors = Matmul(call, GATE_UP), rows.pairs * rows.intermediate // VECTOR
    if not matmul.is_gated:
        raise Declined("takes only gated activations")
    if vectors >= 2**31:
        raise Declined("counts the activations' vectors in 32 bits")
    # Only the GPU knows how many rows there are, so the blocks loop over them.
    blocks = min(ceil_div(vectors, _THREADS), _BLOCKS_PER_MULTIPROCESSOR * call.device.multiprocessors)
    fields: dict[str, params.Value] = {
        "sums": sums,
        **{name: places[name] for name in ("gated", "ends")},
        "clamp": params.float_array(clamp_of(call.arguments)),
        **{"experts": rows.experts, "width": rows.intermediate, "threads": blocks * _THREADS},
    }
    gating = matmul.epilogue_constants()
    constants = {name: gating[name] for name in ("T", "kActivation", "kClamped", "kInterleaved")}
    source = "portable/moe/moe_activate.cu"
    return Launch(source, constants | {"kThreads": _THREADS}, fields, blocks=blocks, threads=_THREADS)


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

    launches, product = [*rows.sort(places), _scatter(call, rows, places)], Product(True, x.dtype, call.device.index)
    step = LibraryCall(product.load, first := operands("rows", "gate_up"), len(launches), product)
    launches.append(_activate(call, rows, places, result))
    step.again(operands("gated", "down"), len(launches))
    launches.append(rows.combine(places, result))
    step.again(dict.fromkeys(first, operand(None)), len(launches))
    return Recipe(launches, *places.sizes, step)
