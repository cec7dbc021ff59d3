"""The recipe for paged and ragged attention: a plan if there is none, tiles, streaming, and the merge."""

from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div
from warpwave.core.tensors import TensorInfo
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.attention import cuda_tiles as tiles
from warpwave.ops.attention.cuda_plan import (
    DRAFT_ROWS,
    WARP_ROWS,
    draft_rows,
    has_few_tiles,
    plan_launch,
    schedule_bytes,
    stream_rows,
)
from warpwave.ops.attention.cuda_scratch import Scratch, most_split_tile_blocks
from warpwave.ops.attention.fields import Batch, fold_keys, keys_and_values, window_fields


def _constants(call: Call, batch: Batch, k: TensorInfo, v: TensorInfo) -> dict[str, int | str]:
    q, sinks, slopes = call["q"], call["sinks"], call["alibi_slopes"]
    return {
        "T": call["out"].dtype,
        "Query": q.dtype,
        "Stored": k.dtype,
        "Sink": sinks.dtype if sinks else "float32",
        "Slope": slopes.dtype if slopes else "float32",
        "kHeadDim": k.shape[-1],
        "kValueDim": v.shape[-1],
        "kGroup": batch.group,
        "kPageSize": batch.page_size,
        "kDenseQ": q.has_aligned_rows(8) and call["out"].has_aligned_rows(8),
        "kDenseKv": all(cache.has_aligned_rows() for cache in (k, v)),
        "kFoldKeys": fold_keys(call["out"].dtype, batch.most_keys),
        "kWindow": call["window_left"] is not None,
        "kSoftCap": call["soft_cap"] is not None,
        "kAlibi": slopes is not None,
        "kMask": call["mask"] is not None,
        "kRanges": call["bidirectional_ends"] is not None,
    }


def _tensor_fields(call: Call, k: TensorInfo, v: TensorInfo) -> dict[str, params.Value]:
    return {
        "q": params.view(call["q"], 3),
        "out": params.view(call["out"], 3),
        "k": params.view(k, 4, (0, *k.strides)[-4:]),
        "v": params.view(v, 4, (0, *v.strides)[-4:]),
        "lse": params.view(call["lse"], 2),
        **{name: params.view(call[name], 1) for name in ("sinks", "alibi_slopes", "mask")},
        "page_table": params.indices(call.get("page_table")),
        **{name: params.floats(call[name], 1.0) for name in ("k_scale", "v_scale")},
    }


def _is_faster_as_drafts(call: Call, batch: Batch, k: TensorInfo) -> bool:
    """Requests that fill a warp's rows, and are so few that its slow start and its merge count."""
    is_few = batch.requests * batch.kv_heads <= call.device.multiprocessors
    return (
        is_few
        and WARP_ROWS // 2 < draft_rows(batch) <= WARP_ROWS
        and not (call["batch_invariant"] or k.format.is_scaled)
    )


def _even(slices: int, requests: int) -> int:
    """Up to an eighth fewer slices, if then requests of one length would not be split."""
    fewer = ceil_div(requests, ceil_div(requests, slices)) if slices and requests else 0
    return fewer if 8 * fewer >= 7 * slices else slices


def _fit_splits(scratch: Scratch, slices: int, slice_blocks: int, prefill_blocks: int) -> tuple[int, int, int]:
    """The slices, and the blocks for streaming and for tiles, that the workspace has room for."""
    # Half the slices still fill the memory bus. Below that it is better to split nothing.
    for fewer in range(slices, (slices - 1) // 2, -1):
        if scratch.fits(decode_blocks := fewer * slice_blocks):
            break
    else:
        fewer, decode_blocks = slices, 0
    while prefill_blocks and not scratch.fits(decode_blocks + prefill_blocks):
        prefill_blocks //= 2
    return fewer, decode_blocks, prefill_blocks


def attention(call: Call, on_wgmma: bool = False) -> Recipe:
    batch, device = Batch.of(call), call.device
    k, v = keys_and_values(call)
    constants = _constants(call, batch, k, v)
    if on_wgmma and not (constants["kDenseQ"] and constants["kDenseKv"] and call["q"].has_aligned_rows()):
        raise Declined("takes aligned rows")
    is_invariant, planned_rows = call["batch_invariant"], stream_rows(call, batch)
    rows = listed_rows = planned_rows if on_wgmma else min(planned_rows, WARP_ROWS)
    # A plan knows no layout. Where it counts on wgmma in vain, the call makes its own schedule from the plan's lengths.
    schedule = call.get("schedule") if rows == planned_rows else None
    if on_wgmma and _is_faster_as_drafts(call, batch, k):
        rows = DRAFT_ROWS

    # The shapes rule out a kernel at times; otherwise it is launched, and may find nothing to do.
    most_rows = batch.group * (batch.tokens if call["q_indptr"] else 1)
    tile = stream = None
    if batch.requests and most_rows > listed_rows:
        tile = tiles.sm90_prefill_kernel(call, k, v) if on_wgmma else tiles.sm80_prefill_kernel(k, v)
    if rows > WARP_ROWS:
        stream = tiles.sm90_drafts_kernel(call, k, v)
    elif batch.requests and batch.group <= rows:
        stream = tiles.decode_kernel(k, v, device)

    constants["kHalves"] = 1 if not tile and most_rows <= WARP_ROWS // 2 else 2
    workers, slice_blocks = stream.workers if stream else 0, 2 * batch.kv_heads * (rows // WARP_ROWS)
    block_rows = min(most_rows, WARP_ROWS)
    scratch = Scratch(0 if schedule else schedule_bytes(batch), block_rows, v.shape[-1], call["workspace"])
    most_slices = max(device.multiprocessors * workers // batch.kv_heads, 1) if stream else 0
    most_prefill_blocks = most_split_tile_blocks(batch, device.multiprocessors) if tile and not is_invariant else 0
    slices, decode_blocks, prefill_blocks = _fit_splits(
        scratch, _even(most_slices, batch.requests), slice_blocks, most_prefill_blocks
    )
    places, scratch_bytes = scratch.place(decode_blocks + prefill_blocks)
    if schedule:
        places["schedule"] = params.pointer(schedule)
    # Where the shapes foretell few tiles or none, a counter for them is not worth the launch that would zero it.
    are_tiles_few = 0 < draft_rows(batch) <= listed_rows if stream else has_few_tiles(call, batch)
    has_counter = not (schedule and are_tiles_few)
    if not has_counter:
        places["next_item"] = params.pointer(None)

    fields = {
        **_tensor_fields(call, k, v),
        **{name: places[name] for name in ("schedule", "next_item", "merge_jobs", "partial_lses", "partial_outputs")},
        "mask_entries": params.int64(call["mask"].numel if call["mask"] else 0),
        "requests": batch.requests,
        "tokens": batch.tokens,
        "kv_heads": batch.kv_heads,
        "pages": k.shape[0] if batch.page_size else 1,
        **window_fields(call),
        "multiprocessors": device.multiprocessors,
        "stream_workers": workers,
        "slices": slices,
        "decode_blocks": decode_blocks,
        "prefill_blocks": prefill_blocks,
        "block_rows": block_rows,
        "scale": call["scale"],
        "soft_cap": call["soft_cap"] or 0.0,
        "strip_cost": tiles.strip_cost(k, v) if tile and stream and on_wgmma else 0.0,
        "bidirectional_ends": params.indices(call["bidirectional_ends"]),
        "q_scale": params.floats(call["q_scale"], 1.0),
    }

    def launch(kernel: tiles.Shape, blocks: int) -> Launch:
        maps = {}
        if "kTma" in kernel.constants:
            for name, cache in (("k_map", k), ("v_map", v)):
                maps[name] = params.tensor_map(cache if kernel.constants["kTma"] else None, tiles.tma_dims(cache))
        return Launch(
            kernel.source,
            {**constants, **kernel.constants},
            {**maps, **fields},
            blocks=blocks,
            threads=kernel.threads,
            shared_bytes=kernel.shared_bytes,
        )

    launches = []
    if not schedule:
        launches.append(plan_launch(call, batch, places["schedule"], places["next_item"], listed_rows))
    elif tile and has_counter:
        launches.append(
            Launch(
                "kernels_cuda/attention/sm80_attention_reset.cu",
                {},
                {"next_item": places["next_item"]},
                blocks=1,
                threads=32,
            )
        )
    if tile:
        launches.append(launch(tile, device.multiprocessors))
    decode_grid = ceil_div(slices * batch.kv_heads, workers) if stream else 0
    if stream:
        launches.append(launch(stream, decode_grid))
    launches.append(launch(tiles.merge_kernel(stream), max(device.multiprocessors, decode_grid)))
    return Recipe(launches, scratch_bytes, scratch.bytes_for(most_slices * slice_blocks + most_prefill_blocks))
