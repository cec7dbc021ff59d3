"""The recipe for LoRA on every GPU back end: grouping where it is needed, then the shrink, the expand or both."""

from collections.abc import Mapping
from functools import partial

from warpwave.backends.kernels import Kernel
from warpwave.backends.scratch import place_pieces, workspace_bytes
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.tensors import HALF_FLOATS
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.lora import hopper, tiles
from warpwave.ops.lora.tiles import CHUNK, MOST_SPLITS, Half, MatrixKernels, Sizes

_HIGHEST_RANK = 256
# Leaves room to step past the last token or column in 32 bits.
_LARGEST_SIZE = 2**30
_GROUP_THREADS = 512
# Below this mean length of a segment, tiles would be nearly empty and would save few reads of the weights.
_SHORTEST_TILED_SEGMENT = 2
# For fewer tokens than this, a launch that groups them costs more than it can save.
_FEWEST_GROUPED_TOKENS = 32


def _takes_tiles(call: Call, sizes: Sizes) -> bool:
    if call["batch_invariant"]:
        return True
    is_worth_grouping = call["lengths"] is not None or sizes.tokens >= _FEWEST_GROUPED_TOKENS
    return is_worth_grouping and sizes.tokens >= _SHORTEST_TILED_SEGMENT * sizes.segments


def _halves(call: Call, sizes: Sizes, matrix: MatrixKernels | None, most_splits: int) -> dict[str, Half]:
    """The kernel of each half that the call has, by the name of its weights."""
    if matrix:
        shrink = partial(tiles.tiled_shrink, matrix.shrink, sizes, call.device, most_splits, call["batch_invariant"])
        is_dense = all(call[name].has_aligned_rows(CHUNK) for name in ("b", "y") if call.get(name))
        expand = partial(tiles.tiled_expand, matrix.expand, sizes, call.device, is_dense)
    else:
        shrink, expand = partial(tiles.vector_shrink, sizes), partial(tiles.vector_expand, sizes)
    halves = {weights: choose() for weights, choose in (("a", shrink), ("b", expand)) if call.get(weights)}
    if matrix and hopper.serves(call, sizes):
        for weights, half in halves.items():
            halves[weights] = hopper.shrink(call, sizes, half) if weights == "a" else hopper.expand(call, sizes) or half
    return halves


def _group(call: Call, sizes: Sizes, places: Mapping[str, params.Field]) -> Launch:
    fields: dict[str, params.Value] = {
        "token_adapters": params.indices(call["adapters"]),
        **{name: places[name] for name in ("order", "adapters", "lengths")},
        "tokens": sizes.tokens,
        "adapter_count": sizes.adapter_count,
    }
    constants = {"kThreads": _GROUP_THREADS}
    return Launch("portable/lora/lora_group.cu", constants, fields, blocks=sizes.adapter_count, threads=_GROUP_THREADS)


def _launch(
    call: Call, sizes: Sizes, weights: str, halves: Mapping[str, Half], places: Mapping[str, params.Field]
) -> Launch:
    kernel, hidden = halves[weights], call.get("hidden") or call.get("out")
    width, is_grouped = sizes.hidden_width, "order" in places
    # The vector expand moves y an element at a time.
    operands = ("x", "a") if weights == "a" else ("b", "y") if kernel.tile_tokens > 1 else ("b",)
    constants: dict[str, int | str] = {
        "T": call.spec.dtype,
        "Hidden": hidden.dtype if hidden else call.spec.dtype if halves["a"].rounds else "float32",
        "kFused": hidden is None,
        "kSplits": max(half.splits for half in halves.values()),
        "kDense": all(call[name].has_aligned_rows(CHUNK) for name in operands),
        **kernel.constants,
    }
    if kernel.tile_tokens > 1:
        constants["kDenseHidden"] = hidden.has_aligned_rows(4) if hidden else width % 4 == 0
    fields = {
        **kernel.tensor_maps,
        **{name: params.view(call.get(name), ndim) for name, ndim in (("x", 2), ("a", 3), ("b", 3), ("y", 2))},
        "hidden": params.view(hidden, 3, (0, *hidden.strides))
        if hidden
        else params.int64_array((sizes.tokens * width, width, 1), places["hidden"]),
        **{
            name: params.int64_array((0, 1, 0), places[name]) if is_grouped else params.indices(call[name])
            for name in ("adapters", "lengths")
        },
        **{name: params.indices(call.get(name)) for name in ("ranks", "slice_offsets")},
        "scale": params.floats(call.get("scale")),
        "order": places["order"] if is_grouped else params.pointer(None),
        "tokens": sizes.tokens,
        "segments": sizes.segments if is_grouped or call["lengths"] else -1,
        **{name: getattr(sizes, name) for name in ("adapter_count", "max_rank", "slices", "in_width", "out_width")},
        "parts": kernel.parts,
        "part_size": kernel.part_size,
    }
    blocks, threads = sizes.most_tiles(kernel.tile_tokens) * kernel.parts, kernel.constants["kThreads"]
    shape = {"shared_bytes": kernel.shared_bytes, "cluster": kernel.constants.get("kCluster", 1)}
    return Launch(kernel.source, constants, fields, blocks=blocks, threads=threads, **shape)


def _recipe(matrix: MatrixKernels | None, call: Call) -> Recipe:
    sizes, workspace, is_fused = Sizes.of(call), call["workspace"], call.spec.op == "lora"
    if sizes.max_rank > _HIGHEST_RANK:
        raise Declined(f"takes ranks up to {_HIGHEST_RANK}, not {sizes.max_rank}")
    if max(sizes.tokens, sizes.segments, sizes.hidden_width, sizes.in_width, sizes.out_width) >= _LARGEST_SIZE:
        raise Declined("the kernels count tokens and columns in 32 bits")
    matrix = matrix if _takes_tiles(call, sizes) else None
    is_grouped = matrix is not None and call["lengths"] is None

    def pieces(halves: Mapping[str, Half]) -> dict[str, int]:
        counts = {"hidden": halves["a"].splits * sizes.tokens * sizes.hidden_width} if is_fused else {}
        if is_grouped:
            counts |= {"order": sizes.tokens, "adapters": sizes.adapter_count, "lengths": sizes.adapter_count}
        return {name: 4 * count for name, count in counts.items()}

    # Only the expand of the same call can add splits up. In an invariant call, the workspace must not affect the bits.
    choices = [_halves(call, sizes, matrix, MOST_SPLITS if is_fused else 1)]
    if is_fused and not call["batch_invariant"]:
        choices += [_halves(call, sizes, matrix, splits) for splits in (2, 1)]
    fitting = [halves for halves in choices if workspace and workspace_bytes(pieces(halves)) <= workspace.numel]
    # A workspace that is too small for any is ignored.
    halves = (fitting or choices)[0]
    places, scratch_bytes = place_pieces(pieces(halves), workspace if fitting else None)

    launches = [_group(call, sizes, places)] if is_grouped else []
    launches += [_launch(call, sizes, weights, halves, places) for weights in halves]
    return Recipe(launches, scratch_bytes, workspace_bytes(pieces(choices[0])) if places else 0)


def _kernel(backend: str, matrix: MatrixKernels | None, dtypes: tuple[str, ...] = HALF_FLOATS) -> Kernel:
    return Kernel(backend, "lora lora_shrink lora_expand", partial(_recipe, matrix), "batch_invariant", dtypes=dtypes)


KERNELS = [
    _kernel("cuda", MatrixKernels("kernels_cuda/lora/sm80_lora_shrink.cu", "kernels_cuda/lora/sm80_lora_expand.cu")),
    _kernel("hip", MatrixKernels("kernels_hip/lora/gfx942_lora_shrink.cu", "kernels_hip/lora/gfx942_lora_expand.cu")),
    # With no matrix unit, segments of every length take the vector path.
    _kernel("portable", None, ()),
]
