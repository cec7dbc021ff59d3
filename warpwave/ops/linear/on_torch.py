"""The recipe for `linear` on torch's matmul, after our decoding of the weights, and before our bias and activation."""

from dataclasses import replace
from functools import partial
from typing import Any

from warpwave.backends.scratch import Pieces
from warpwave.backends.torch_mm import Product, operand
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import TensorInfo, allocate
from warpwave.jit import params
from warpwave.jit.recipe import Launch, LibraryCall, Recipe
from warpwave.ops.activation.recipes import gate
from warpwave.ops.linear.matmul import Matmul
from warpwave.ops.linear.op import WEIGHT

_THREADS, _CHUNK = 256, 8
_SLOTS = params.stand_ins("x", "out")


def _activating(matmul: Matmul, sums: TensorInfo, at: params.Field, out: TensorInfo, out_at: params.Field) -> Launch:
    """The gated activation's own kernel, on tensors at those addresses."""
    if not matmul.is_gated:
        raise Declined("takes only gated activations")
    call = matmul.call
    tensors = {"x": replace(sums, slot=_SLOTS["x"]), "out": replace(out, slot=_SLOTS["out"])}
    spec = replace(call.spec, op=f"{matmul.activation}_and_mul")
    (launch,) = gate(Call(spec, {**call.arguments, **tensors})).launches
    launch.params = params.relocated(launch.params, {_SLOTS["x"]: at, _SLOTS["out"]: out_at})
    return launch


def _decoding(matmul: Matmul, out: params.Field) -> Launch:
    if not matmul.is_dense() or matmul.in_width % _CHUNK:
        raise Declined("decodes only dense, aligned weights")
    chunks = matmul.rows * matmul.in_width // _CHUNK
    fields = {"matmul": matmul.field(params.view(None, 2), params.int64_array((matmul.in_width, 1), out))}
    constants = matmul.format_constants() | {"kThreads": _THREADS}
    source, blocks = "portable/linear/linear_decode.cu", ceil_div(chunks, _THREADS)
    return Launch(source, constants, {**fields, "chunks": chunks}, blocks=blocks, threads=_THREADS)


def _adding(bias: TensorInfo, sums_at: params.Field, out: TensorInfo, out_at: params.Field) -> Launch:
    """cuBLAS may round a sum before it adds a bias, whether that is a vector or a matrix. So it is given none."""
    tokens, width = out.shape
    vectors_per_row = ceil_div(width, _CHUNK)
    is_dense, vectors = bias.has_aligned_rows() and out.has_aligned_rows(), tokens * vectors_per_row
    return Launch(
        "portable/linear/linear_bias.cu",
        {"T": out.dtype, "kThreads": _THREADS, "kVector": _CHUNK, "kDense": is_dense},
        {
            "sums": sums_at,
            "bias": params.view(bias, 1),
            "out": params.int64_array(out.strides, out_at),
            "width": width,
            "vectors_per_row": vectors_per_row,
            "vectors": vectors,
        },
        blocks=ceil_div(vectors, _THREADS),
        threads=_THREADS,
    )


def recipe(call: Call) -> Recipe:
    x, bias, out, matmul = call["x"], call["bias"], call["out"], Matmul(call, WEIGHT)
    shapes = {"weight": (matmul.rows, matmul.in_width)} if matmul.format.is_scaled else {}
    shapes |= {"out": (x.shape[0], matmul.rows)} if matmul.activation else {}
    staged: dict[str, Any] = {name: allocate(x, shape) for name, shape in shapes.items()}
    if bias:
        staged["sums"] = allocate(x, (x.shape[0], matmul.rows), "float32")
    pieces = Pieces({name: each.numel * each.itemsize for name, each in staged.items()}, call["workspace"])
    operands = {
        name: operand(staged[name], pieces[name]) if name in staged else operand(call.get(name))
        for name in ("x", "weight", "out", "sums")
    }
    launches = [_decoding(matmul, pieces["weight"])] if "weight" in staged else []
    product = Product(False, x.dtype, call.device.index)
    step = LibraryCall(partial(product.load, bias is not None), operands, len(launches), product)
    if bias:
        launches.append(_adding(bias, pieces["sums"], staged.get("out", out), pieces.get("out", params.pointer(out))))
    if "out" in staged:
        launches.append(_activating(matmul, staged["out"], pieces["out"], out, params.pointer(out)))
    return Recipe(launches, *pieces.sizes, step)
