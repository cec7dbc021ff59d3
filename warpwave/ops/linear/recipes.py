"""The kernels of `linear` on Hopper and on either vendor's matrix unit, and the merge of their splits."""

from functools import partial

from warpwave.backends.kernels import Kernel
from warpwave.backends.scratch import Pieces
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import HALF_FLOATS
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.linear import gemm, on_torch, pipeline
from warpwave.ops.linear.matmul import Matmul
from warpwave.ops.linear.op import FEATURES, WEIGHT
from warpwave.ops.linear.tiles import INVARIANT_TOKENS, choose_stream, choose_tile, cut, spreading_bytes
from warpwave.ops.linear.work import has_many_tokens

_MERGE_THREADS = 256


class _Splits:
    """The fields of portable/linear/problem.h, and the merge that follows a product whose K is split."""

    def __init__(self, matmul: Matmul, tile_tokens: int, tile_rows: int, steps: int, split_steps: int) -> None:
        call, rows = matmul.call, matmul.rows
        self.matmul, self.tokens, self.count = matmul, call["x"].shape[0], ceil_div(steps, split_steps)
        sizes = {"partials": 4 * self.count * self.tokens * rows} if self.count > 1 else {}
        self.pieces = Pieces(sizes, call["workspace"])
        token_tiles = ceil_div(self.tokens, tile_tokens)
        self.parts = ceil_div(rows, tile_rows) * self.count * token_tiles
        self.fields: dict[str, params.Value] = {
            "matmul": matmul.field(params.view(call["x"], 2), params.view(call["out"], 2)),
            "partials": self.pieces.get("partials", params.pointer(None)),
            "tokens": self.tokens,
            "token_tiles": token_tiles,
            "tile_columns": tile_rows * matmul.out_width // rows,
            "splits": self.count,
            "split_steps": split_steps,
        }

    def recipe(self, product: Launch) -> Recipe:
        if self.count == 1:
            return Recipe([product])
        elements = self.tokens * self.matmul.out_width
        if elements >= 2**31:
            raise Declined("the merge counts elements in 32 bits")
        constants, blocks = self.matmul.constants() | {"kThreads": _MERGE_THREADS}, ceil_div(elements, _MERGE_THREADS)
        merge = Launch("portable/linear/linear_merge.cu", constants, self.fields, blocks=blocks, threads=_MERGE_THREADS)
        return Recipe([product, merge], *self.pieces.sizes)


def _hopper(call: Call) -> Recipe:
    tokens, matmul = call["x"].shape[0], Matmul(call, WEIGHT)
    pipeline.require(matmul, pipeline.is_faster(matmul, tokens))
    tile, split_steps = pipeline.plan(matmul, tokens)
    splits = _Splits(matmul, tile.tokens, tile.rows, pipeline.steps_of(matmul), split_steps)
    if max(splits.parts, tokens) >= 2**30:
        raise Declined("the kernel counts tokens and tiles in 32 bits")
    product = Launch(
        "kernels_cuda/linear/sm90_linear_decoded.cu",
        tile.constants(call["x"], call["out"]),
        tile.tensor_maps() | splits.fields,
        blocks=min(splits.parts, call.device.multiprocessors),
        threads=tile.threads,
        shared_bytes=tile.shared_bytes,
    )
    return splits.recipe(product)


def _linear(prefix: str, call: Call) -> Recipe:
    x, device, matmul = call["x"], call.device, Matmul(call, WEIGHT)
    tokens, rows, bits = x.shape[0], matmul.rows, matmul.format.bits
    if call["batch_invariant"] and pipeline.reads(matmul):
        raise Declined("the batch is too large for the kernel that gives smaller ones their bits")
    is_dense = matmul.is_dense() and x.has_aligned_rows()
    # The tile and the splits fix the order of each sum.
    chosen_for = INVARIANT_TOKENS if call["batch_invariant"] else tokens
    stream = choose_stream(device, chosen_for, rows, matmul.in_width) if bits == 4 and is_dense else None
    tile = stream or choose_tile(device, chosen_for, rows, bits, is_dense)
    steps = ceil_div(matmul.in_width, tile.depth(bits))
    tile_rows, split_steps = cut(device, tile, chosen_for, rows, steps)
    splits = _Splits(matmul, tile.tokens, tile_rows, steps, split_steps)
    product = Launch(
        f"{prefix}_{'stream' if stream else 'tiles'}.cu",
        matmul.tile_constants(tile, is_dense),
        splits.fields,
        blocks=splits.parts,
        threads=tile.waves * device.wave_size,
        shared_bytes=max(matmul.shared_bytes(tile), spreading_bytes(device, ceil_div(rows, tile_rows) * splits.count)),
    )
    return splits.recipe(product)


KERNELS = [
    Kernel("cuda", "linear", gemm.recipe, FEATURES, pipeline.NEEDS, HALF_FLOATS),
    Kernel("cuda", "linear", _hopper, FEATURES, pipeline.NEEDS, HALF_FLOATS),
    Kernel("cuda", "linear", partial(_linear, "kernels_cuda/linear/sm80_linear"), FEATURES, "mma_sync", HALF_FLOATS),
    Kernel("hip", "linear", partial(_linear, "kernels_hip/linear/gfx942_linear"), FEATURES, "mfma", HALF_FLOATS),
    Kernel(
        "torch_mm",
        "linear",
        on_torch.recipe,
        FEATURES.replace(" batch_invariant", ""),
        "",
        HALF_FLOATS,
        leads=has_many_tokens,
    ),
]
