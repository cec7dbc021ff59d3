"""The launch of kernels_cuda/attention/sm80_attention_plan.cu."""

from warpwave.core.call import Call
from warpwave.core.sizes import ceil_div
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.attention.fields import Batch, length_fields, window_fields

# As in kernels_cuda/attention/schedule.h.
WARP_ROWS = 16
TILE_ROWS = 128
STRIP_KEYS = 16
COST_KEYS = 128
_HEADER_BYTES = 128
_REQUEST_BYTES = 64

_THREADS = 256
DRAFT_ROWS = 64
"""Those of one wgmma."""
_MOST_DRAFT_QUERIES = 16


def draft_rows(batch: Batch) -> int:
    """The rows of each request if the shapes suggest that all have as many, and otherwise 0.

    The lengths are on the device, so drafts go by their shapes: the tokens divide evenly among the requests. A prompt
    among decodes may have the same mean, but seldom divides so. Either answer is right for any lengths.
    """
    queries = batch.tokens // batch.requests if batch.requests else 0
    return queries * batch.group if queries * batch.requests == batch.tokens else 0


def has_few_tiles(call: Call, batch: Batch) -> bool:
    """Whether the shapes suggest that each tile can have a multiprocessor."""
    return 0 < ceil_div(draft_rows(batch), TILE_ROWS) * batch.requests * batch.kv_heads <= call.device.multiprocessors


def stream_rows(call: Call, batch: Batch) -> int:
    """The most rows of a request that the schedule lists for a stream, and not for tiles."""
    # A stream splits keys by the batch's total work.
    if call["batch_invariant"]:
        return 0
    if not call.device.has("wgmma") or (rows := draft_rows(batch)) <= WARP_ROWS:
        return WARP_ROWS
    if rows <= DRAFT_ROWS:
        return DRAFT_ROWS
    # An idle stream costs a few microseconds. A large batch keeps it, as that may be a prompt among decodes.
    return 0 if rows <= _MOST_DRAFT_QUERIES * batch.group or has_few_tiles(call, batch) else WARP_ROWS


def schedule_bytes(batch: Batch) -> int:
    return _HEADER_BYTES + 2 * batch.requests * _REQUEST_BYTES


def plan_launch(call: Call, batch: Batch, schedule: params.Field, next_item: params.Field, rows: int) -> Launch:
    return Launch(
        "kernels_cuda/attention/sm80_attention_plan.cu",
        {"kThreads": _THREADS},
        {
            **length_fields(call),
            "schedule": schedule,
            "next_item": next_item,
            "requests": batch.requests,
            "tokens": batch.tokens,
            "group": batch.group,
            "kv_heads": batch.kv_heads,
            "page_size": max(batch.page_size, 1),
            "table_width": batch.table_width,
            **window_fields(call),
            "multiprocessors": call.device.multiprocessors,
            "batch_invariant": call["batch_invariant"],
            "stream_rows": rows,
        },
        blocks=1,
        threads=_THREADS,
    )


def plan(call: Call) -> Recipe:
    batch, schedule = Batch.of(call), params.pointer(call["schedule"])
    return Recipe([plan_launch(call, batch, schedule, params.pointer(None), stream_rows(call, batch))])
