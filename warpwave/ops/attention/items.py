"""The recipe of the kernels whose blocks take an item each: a plan if there is none, both shapes, and the merge."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from warpwave.backends.scratch import place_pieces, workspace_bytes
from warpwave.core.call import Call
from warpwave.core.sizes import ceil_div, next_power_of_two, round_up
from warpwave.core.tensors import TensorInfo
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.attention.fields import keys_and_values, window_fields
from warpwave.ops.attention.item_plan import NARROW, PLANNED, WIDE, Division, Tiling, plan_launch

_FINISH_BLOCKS_PER_MULTIPROCESSOR = 16
# As in portable/attention/attention_merge.cu.
_PARTS_AT_ONCE = 8

ChooseKernel = Callable[[Call, int], tuple[str, Mapping[str, int]]]
"""Takes the call and a shape of tile. Gives a source and its own constants: `kThreads`, and `kSharedBytes` if the
launch must ask for them."""


@dataclass(frozen=True)
class Kernels:
    """The narrow and the wide kernel of a call."""

    choose: ChooseKernel
    head_dims: tuple[int, int]
    """Of keys and of values, as the kernels pad them."""
    tiling: Tiling = PLANNED
    merge_team: int = 1
    """How many lanes share out the parts of a row, where it likely has more than one lane reads at once."""


def _pages(tensor: TensorInfo) -> params.Field:
    """Ragged keys are seen as pages of one."""
    first, *rest = tensor.strides
    return params.view(tensor, 4, tensor.strides if tensor.ndim == 4 else (first, 0, *rest))


def _attend(kernels: Kernels, call: Call, division: Division, shape: int, places: Mapping[str, params.Field]) -> Launch:
    batch, (k, v) = division.batch, keys_and_values(call)
    q, out, sinks, slopes, mask = (call[name] for name in ("q", "out", "sinks", "alibi_slopes", "mask"))
    source, own = kernels.choose(call, shape)
    constants = {
        "T": out.dtype,
        "Query": q.dtype,
        "Stored": k.dtype,
        "Sink": sinks.dtype if sinks else "float32",
        "Slope": slopes.dtype if slopes else "float32",
        "kShape": shape,
        "kWideRows": kernels.tiling.wide_rows,
        "kHeadDim": kernels.head_dims[0],
        "kValueDim": kernels.head_dims[1],
        "kRanges": call["bidirectional_ends"] is not None,
        "kAdjusted": bool(call["soft_cap"] or slopes or mask),
        **own,
    }
    fields = {
        "q": params.view(q, 3),
        "out": params.view(out, 3),
        "k": _pages(k),
        "v": _pages(v),
        "lse": params.view(call["lse"], 2),
        **{name: params.view(call[name], 1) for name in ("sinks", "alibi_slopes", "mask")},
        **{name: params.indices(call.get(name)) for name in ("page_table", "bidirectional_ends")},
        **{name: params.floats(call[name], 1.0) for name in ("q_scale", "k_scale", "v_scale")},
        **places,
        "mask_entries": params.int64(mask.numel if mask else -1),
        **{name: getattr(batch, name) for name in ("requests", "group", "kv_heads")},
        "head_dim": k.shape[-1],
        "value_dim": v.shape[-1],
        "pages": k.shape[0],
        "page_size": max(batch.page_size, 1),
        **window_fields(call),
        "scale": call["scale"],
        "soft_cap": call["soft_cap"] or 0.0,
    }
    blocks, shared_bytes = division.most_items(shape), own.get("kSharedBytes", 0)
    return Launch(source, constants, fields, blocks=blocks, threads=own["kThreads"], shared_bytes=shared_bytes)


def _finish(kernels: Kernels, call: Call, division: Division, places: Mapping[str, params.Field]) -> Launch:
    out, device, batch = call["out"], call.device, division.batch
    _, q_heads, value_dim = out.shape
    # Prompts have many rows and few parts, so a wave takes several heads. Decode needs all the lanes that it can use.
    has_many_rows = batch.tokens * batch.group > kernels.tiling.most_narrow_rows * batch.requests
    tiles = max(batch.requests, batch.tokens * batch.group // kernels.tiling.wide_rows) * batch.kv_heads
    team = kernels.merge_team if 2 * _PARTS_AT_ONCE * tiles < division.wanted_items[has_many_rows] else 1
    columns = 16 if has_many_rows and team == 1 else 4
    row_threads = next_power_of_two(kernels.head_dims[1] // columns * team)
    threads = round_up(row_threads, device.wave_size)
    wanted_blocks = _FINISH_BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors
    blocks_per_token = min(ceil_div(wanted_blocks, batch.tokens), ceil_div(q_heads, threads // row_threads))
    # With nothing to merge, all but the blocks of padding rows find no work.
    blocks_per_token = blocks_per_token if division.most_partials else 1
    return Launch(
        "portable/attention/attention_merge.cu",
        {
            "T": out.dtype,
            "kDense": out.has_aligned_rows(columns),
            "kThreads": threads,
            "kTeam": team,
            "kColumns": columns,
            "kRowThreads": row_threads,
        },
        {
            "out": params.view(out, 3),
            "lse": params.view(call["lse"], 2),
            **places,
            "requests": batch.requests,
            "q_heads": q_heads,
            "blocks_per_token": blocks_per_token,
            "value_dim": value_dim,
            "partial_width": kernels.head_dims[1],
        },
        blocks=batch.tokens * blocks_per_token,
        threads=threads,
    )


def attention(kernels: Kernels, call: Call) -> Recipe:
    finest, workspace = Division.finest(call, kernels.tiling), call["workspace"]

    def pieces(division: Division) -> dict[str, int]:
        # A plan is made for the finest division of one tiling. For any other, the call plans again.
        is_planned = call.get("schedule") is not None and division == finest and kernels.tiling is PLANNED
        return {
            "schedule": 0 if is_planned else division.schedule_bytes,
            "partial_outputs": division.most_partials * kernels.head_dims[1] * 4,
            "partial_lses": division.most_partials * 4,
        }

    def fits(division: Division) -> bool:
        return workspace is None or workspace_bytes(pieces(division)) <= workspace.numel

    division = finest
    while division.most_partials and not fits(division):
        division = division.coarser()
    # A workspace too small for even the schedule is ignored.
    places, scratch_bytes = place_pieces(pieces(division), workspace if fits(division) else None)

    launches = []
    if pieces(division)["schedule"]:
        launches.append(plan_launch(call, division, places["schedule"]))
    else:
        places["schedule"] = params.pointer(call["schedule"])
    shapes = filter(division.most_items, (WIDE, NARROW))
    launches += [_attend(kernels, call, division, shape, places) for shape in shapes]
    if division.most_partials or call["q_indptr"]:
        launches.append(_finish(kernels, call, division, places))
    return Recipe(launches, scratch_bytes, workspace_bytes(pieces(finest)))
