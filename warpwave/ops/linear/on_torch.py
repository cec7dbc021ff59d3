"""The recipe for `linear` on torch's matmul, between our decoding of the weights and our activation."""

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


def activation(matmul: Matmul, sums: TensorInfo, at: params.Field, out: TensorInfo, out_at: params.Field) -> Launch:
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


def recipe(call: Call) -> Recipe:
    x, out, matmul = call["x"], call["out"], Matmul(call, WEIGHT)
    shapes = {"weight": (matmul.rows, matmul.in_width)} if matmul.format.is_scaled else {}
    shapes |= {"out": (x.shape[0], matmul.rows)} if matmul.activation else {}
    staged: dict[str, Any] = {name: allocate(x, shape) for name, shape in shapes.items()}
    if has_bias := call["bias"] is not None:
        staged["sums"] = allocate(x, (x.shape[0], matmul.rows), "float32")
    pieces = Pieces({name: each.numel * each.itemsize for name, each in staged.items()}, call["workspace"])
    operands = {
        name: operand(staged[name], pieces[name]) if name in staged else operand(call.get(name))
        for name in ("x", "weight", "out", "bias", "sums")
    }
    launches = [_decoding(matmul, pieces["weight"])] if "weight" in staged else []
    product = Product(False, x.dtype, call.device.index)
    step = LibraryCall(partial(product.load, has_bias), operands, len(launches), product)
    if "out" in staged:
        launches.append(activation(matmul, staged["out"], pieces["out"], out, params.pointer(out)))
    return Recipe(launches, *pieces.sizes, step)
