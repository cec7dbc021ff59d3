"""The launch of kernels_cuda/attention/plan.cu."""

from dataclasses import dataclass

from warpwave.call import Call
from warpwave.errors import Declined
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe

# As in kernels_cuda/attention/schedule.h.
WARP_ROWS = 16
TILE_ROWS = 128
STRIP_KEYS = 16
COST_KEYS = 128
_HEADER_BYTES = 128
_REQUEST_BYTES = 64

_UNBOUNDED = 2**31 - 1
_THREADS = 256


@dataclass(frozen=True)
class Batch:
    """What the shapes of a call say of its batch. The lengths are known only on the device."""

    requests: int
    tokens: int
    group: int
    kv_heads: int
    page_size: int
    """0 for ragged keys."""
    table_width: int
    """The entries in a row of the page table, or all of a flat one; for ragged keys, their count."""

    @classmethod
    def of(cls, call: Call) -> "Batch":
        if call.spec.op == "plan_attention":
            tokens, q_heads, kv_heads, page_size = (
                call[name] for name in ("tokens", "q_heads", "kv_heads", "page_size")
            )
        else:
            keys = call.get("k_cache") or call["k"]
            tokens, q_heads, _ = call["q"].shape
            kv_heads, page_size = keys.shape[-2], keys.shape[1] if keys.ndim == 4 else 0
        if tokens * q_heads >= 2**31 - TILE_ROWS:
            raise Declined("the kernels count rows in 32 bits")
        if page_size:
            requests, width = call["kv_lens"].shape[0], call["page_table"].shape[-1]
        else:
            requests, width = call["q_indptr"].shape[0] - 1, call["k"].shape[0]
        return cls(requests, tokens, q_heads // kv_heads, kv_heads, page_size, width)

    @property
    def schedule_bytes(self) -> int:
        return _HEADER_BYTES + 2 * self.requests * _REQUEST_BYTES

    @property
    def most_keys(self) -> int:
        return self.table_width * max(self.page_size, 1)


def window_fields(call: Call) -> dict[str, int]:
    left, right = call["window_left"], 0 if call["causal"] else call["window_right"]
    return {"window_left": _UNBOUNDED if left is None else left, "window_right": _UNBOUNDED if right is None else right}


def plan_launch(call: Call, batch: Batch, schedule: params.Field, next_item: params.Field) -> Launch:
    return Launch(
        "kernels_cuda/attention/plan.cu",
        {"kThreads": _THREADS},
        {
            "kv_lens": params.indices(call.get("kv_lens")),
            "q_indptr": params.indices(call["q_indptr"]),
            "kv_indptr": params.indices(call.get("page_indptr") or call.get("kv_indptr")),
            "kv_lens_copy": params.indices(call.get("kv_lens_copy")),
            "q_indptr_copy": params.indices(call.get("q_indptr_copy")),
            "kv_indptr_copy": params.indices(call.get("page_indptr_copy")),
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
        },
        blocks=1,
        threads=_THREADS,
    )


def plan(call: Call) -> Recipe:
    return Recipe([plan_launch(call, Batch.of(call), params.pointer(call["schedule"]), params.pointer(None))])
