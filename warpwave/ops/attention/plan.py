"""Scheduling a batch once for the attention of every layer."""

from warpwave.core.tensors import Tensor
from warpwave.ops.attention import checks
from warpwave.ops.attention.op import PAGED, attention_outputs
from warpwave.runtime import registry
from warpwave.runtime.dispatch import Op
from warpwave.runtime.frameworks import allow_rewriting
from warpwave.runtime.tracing import run_while_tracing

_PLAN = Op(
    "plan_attention",
    "kv_lens q_indptr page_indptr page_table tokens q_heads kv_heads page_size "
    "causal window_left window_right batch_invariant kv_lens_copy q_indptr_copy page_indptr_copy schedule",
    checks.validate_plan,
    axes={**checks.BATCH_AXES, "tokens": "tokens"},
    features=checks.FEATURES,
    outputs={"kv_lens_copy": (), "q_indptr_copy": (), "page_indptr_copy": (), "schedule": ()},
    check_contents=checks.check_plan_contents,
    plans=PAGED.name,
)


@run_while_tracing
def _makes_schedule(backend: str) -> bool:
    return _PLAN.name in registry.named(backend, "plan_attention: backend").ops


class AttentionPlan:
    """A batch's lengths and the schedule made from them, on the device. `plan_attention` makes one."""

    def __init__(
        self,
        page_table: Tensor,
        lengths: tuple[Tensor, Tensor | None, Tensor | None],
        geometry: tuple[int | None, int, int, int],
        visibility: tuple[bool, int | None, int | None, bool],
        backend: str | None,
    ) -> None:
        kv_lens = lengths[0]
        (requests,) = _PLAN.shape("kv_lens", kv_lens, 1)
        self._geometry = (requests if geometry[0] is None else geometry[0], *geometry[1:])
        self._backend = backend
        # A back end that makes no schedule of its own runs from the copied lengths.
        planner = backend if backend is not None and _makes_schedule(backend) else None
        names = ("kv_lens", "q_indptr", "page_indptr")
        self._planned = (
            *(None if x is None else _PLAN.allocate(name, x) for name, x in zip(names, lengths, strict=True)),
            # Room for any back end's schedule, even in the int32 words that JAX gives for int64.
            _PLAN.allocate("kv_lens", kv_lens, (32 * requests + 32,), "int64"),
        )
        self._batch = (page_table, *self._planned, *visibility)
        self._update_arguments = (*lengths, page_table, *self._geometry, *visibility, *self._planned, planner)
        self.update()

    def update(self) -> None:
        """Plans again, in place, from what the same tensors hold now.

        A graph that captured `run` sees the new plan. `update` can be captured too.
        """
        allow_rewriting(*self._planned)
        _PLAN.run(*self._update_arguments)

    def run(
        self,
        q: Tensor,
        k_cache: Tensor,
        v_cache: Tensor,
        *,
        scale: float | None = None,
        soft_cap: float | None = None,
        sinks: Tensor | None = None,
        alibi_slopes: Tensor | None = None,
        mask: Tensor | None = None,
        bidirectional_ends: Tensor | None = None,
        q_scale: float | Tensor | None = None,
        k_scale: float | Tensor | None = None,
        v_scale: float | Tensor | None = None,
        return_lse: bool = False,
        workspace: Tensor | None = None,
        out: Tensor | tuple[Tensor, Tensor] | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """`paged_attention` on the planned batch, with the same bits. It leaves the plan as it is."""
        try:
            rows, pages = q.shape, k_cache.shape
            fits = (rows[0], rows[1], pages[2], pages[1]) == self._geometry
        except (AttributeError, IndexError):
            fits = False
        if not fits:
            self._check_fit(q, k_cache)
        output, lse = attention_outputs(PAGED, q, "v_cache", v_cache, out, return_lse, "q", q_scale)
        # Named, since a star among the arguments would have Python grow a list in every call.
        table, kv_lens, q_indptr, page_indptr, schedule, causal, left, right, invariant = self._batch
        PAGED.run(
            q, k_cache, v_cache, table, kv_lens, q_indptr, page_indptr, schedule, causal, left, right, invariant,
            scale, soft_cap, sinks, alibi_slopes, mask, bidirectional_ends, q_scale, k_scale, v_scale,
            workspace, output, lse, self._backend,
        )  # fmt: skip
        return (output, lse) if return_lse else output

    def _check_fit(self, q: Tensor, k_cache: Tensor) -> None:
        q_shape, cache_shape = PAGED.shape("q", q, 3), PAGED.shape("k_cache", k_cache, 4)
        geometry = (q_shape[0], q_shape[1], cache_shape[2], cache_shape[1])
        if geometry != self._geometry:
            raise ValueError(
                f"paged_attention: q and k_cache have (tokens, q_heads, kv_heads, page_size) {geometry}; "
                f"expected those of the plan, {self._geometry}"
            )


def plan_attention(
    page_table: Tensor,
    kv_lens: Tensor,
    q_indptr: Tensor | None = None,
    *,
    q_heads: int,
    kv_heads: int,
    page_size: int,
    tokens: int | None = None,
    page_indptr: Tensor | None = None,
    causal: bool = True,
    window_left: int | None = None,
    window_right: int | None = None,
    batch_invariant: bool = False,
    backend: str | None = None,
) -> AttentionPlan:
    """Schedules a batch on the device, in one launch and with no synchronisation, for every layer to `run`.

    The arguments are those of `paged_attention`. `tokens` is the number of rows of `q`, needed beside
    `q_indptr`. The plan copies `kv_lens`, `q_indptr` and `page_indptr`: changing them has no effect until
    `update`. `page_table` is read at each run.
    """
    if tokens is None and q_indptr is not None:
        raise ValueError("plan_attention: tokens is None beside q_indptr; expected the number of rows of q")
    return AttentionPlan(
        page_table,
        (kv_lens, q_indptr, page_indptr),
        (tokens, q_heads, kv_heads, page_size),
        (causal, window_left, window_right, batch_invariant),
        backend,
    )
