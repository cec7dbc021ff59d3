"""The kernels of attention, and that of the merge."""

from collections.abc import Callable
from functools import partial

from warpwave.backends.kernels import Kernel
from warpwave.core.call import Call, Spec
from warpwave.core.sizes import ceil_div, next_power_of_two
from warpwave.core.tensors import ALIGNMENT
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.ops.attention import cuda, cuda_plan, hip, item_plan, large_heads

_THREADS = 256
_WIDEST_HEAD = 256
_CDNA4 = "mfma_32x32x16 wide_lds_loads transposing_reads"
_FEATURES = "page_indptr window batch_invariant soft_cap sinks alibi_slopes mask bidirectional_ends fp8_q fp8_kv lse"


def _merge(call: Call) -> Recipe:
    states = {name: call[name] for name in ("a", "b", "out")}
    tokens, heads, width = call["a"].shape
    vector = ALIGNMENT // call["a"].itemsize
    team = min(next_power_of_two(ceil_div(width, vector)), call.device.wave_size)
    is_dense = all(state.has_aligned_rows(vector) for state in states.values())
    launch = Launch(
        "portable/attention/merge_states.cu",
        {"T": call["a"].dtype, "kThreads": _THREADS, "kTeam": team, "kVector": vector, "kDense": is_dense},
        {
            **{name: params.view(state, 3) for name, state in states.items()},
            **{name: params.view(call[name], 2) for name in ("a_lse", "b_lse", "lse")},
            "rows": tokens * heads,
            "heads": heads,
            "width": width,
        },
        blocks=ceil_div(tokens * heads, _THREADS // team),
        threads=_THREADS,
    )
    return Recipe([launch])


def _attention(
    backend: str, recipe: Callable[[Call], Recipe], needs: str, multiple: int, widest: int = _WIDEST_HEAD
) -> Kernel:
    def decline(spec: Spec) -> str | None:
        if spec.dtype == "float32":
            return "takes float16 and bfloat16, not float32"
        limit = f"in multiples of {multiple} " * (multiple > 1) + f"up to {widest}"
        unfit = [size for size in spec.head_dims if size % multiple or size > widest]
        return f"takes head sizes {limit}, not {unfit[0]}" if unfit else None

    return Kernel(backend, "paged_attention ragged_attention", recipe, _FEATURES, needs, decline=decline)


KERNELS = [
    _attention("cuda", partial(cuda.attention, on_wgmma=True), "wgmma", 8),
    _attention("cuda", partial(cuda.attention), "mma_sync", 8),
    _attention("cuda", large_heads.on_wgmma, "wgmma", 8, large_heads.HEAD_DIM),
    _attention("cuda", large_heads.attention, "mma_sync", 8, large_heads.HEAD_DIM),
    _attention("hip", partial(hip.attention, hip.straight_into_lds), _CDNA4, 32),
    _attention("hip", partial(hip.attention, hip.through_registers), "mfma", 1),
    _attention("hip", large_heads.attention, "mfma", 8, large_heads.HEAD_DIM),
    Kernel("cuda", "plan_attention", cuda_plan.plan, _FEATURES),
    Kernel("hip", "plan_attention", item_plan.plan, _FEATURES),
    Kernel("portable", "merge_states", _merge),
]
