"""What the batch wrappers share."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import warpwave
from warpwave.compat._options import refuse
from warpwave.compat.flashinfer._batch import Batch, check_covers, check_indices, end_of
from warpwave.compat.flashinfer._layout import PagedCache, is_head_major, paged_views
from warpwave.compat.flashinfer._scores import Result, Scale, Scores, attend

DType = str | torch.dtype | None


class Wrapper:
    """A workspace, and the batch of the last `plan`."""

    def __init__(self, workspace: Tensor, use_cuda_graph: bool, **buffers: Tensor | None) -> None:
        """`buffers` are for a CUDA graph, each under the name of the argument of `plan` that it receives."""
        if use_cuda_graph and (missing := [name for name, buffer in buffers.items() if buffer is None]):
            raise ValueError(f"{type(self).__name__}: use_cuda_graph is set, with no buffer for {', '.join(missing)}")
        self.device = workspace.device
        self._batch = Batch(self.device, buffers if use_cuda_graph else None)
        self._plan_name = f"{type(self).__name__}.plan"
        self._run_name = f"{type(self).__name__}.run"
        self._is_planned = False
        self._tokens = 0
        # Engines read this and share it among wrappers. Our schedules need none of it.
        self._set_workspaces(workspace, workspace.new_empty(0, dtype=torch.uint8))

    def _set_workspaces(self, float_workspace_buffer: Tensor, int_workspace_buffer: Tensor) -> None:
        self._float_workspace_buffer = float_workspace_buffer
        self._int_workspace_buffer = int_workspace_buffer
        self._workspace = float_workspace_buffer.view(-1).view(torch.uint8)

    def _require_plan(self) -> None:
        if not self._is_planned:
            raise RuntimeError(f"{self._run_name}: there is no plan; call plan first")

    def _check_sizes(self, names: str, came: tuple[int, ...], planned: tuple[int, ...]) -> None:
        if came != planned:
            raise ValueError(f"{self._run_name}: the tensors have ({names}) {came}; expected the plan's, {planned}")


class AttentionWrapper(Wrapper):
    """A wrapper over separate keys and values."""

    def __init__(
        self, workspace: Tensor, kv_layout: str, use_cuda_graph: bool, batch_invariant: bool,
        mask_buffer: Tensor | None = None, **buffers: Tensor | None,
    ) -> None:  # fmt: skip
        super().__init__(workspace, use_cuda_graph, **buffers)
        is_head_major(kv_layout)
        self._kv_layout = kv_layout
        self._always_invariant = bool(batch_invariant)
        self._mask_buffer = mask_buffer

    @property
    def is_cuda_graph_enabled(self) -> bool:
        return self._batch.is_fixed

    def reset_workspace_buffer(self, float_workspace_buffer: Tensor, int_workspace_buffer: Tensor) -> None:
        self._set_workspaces(float_workspace_buffer, int_workspace_buffer)

    def end_forward(self) -> None:
        """Does nothing, as in the older releases of FlashInfer that have it."""

    def _flat_mask(self, custom_mask: Tensor | None, qo_indptr: Tensor, kv_lens: Tensor) -> Tensor | None:
        if custom_mask is None:
            return None
        mask = custom_mask.flatten().bool()
        if qo_indptr.is_cpu and kv_lens.is_cpu:
            check_covers(self._plan_name, "custom_mask", mask, int((qo_indptr.diff() * kv_lens.long()).sum()))
        if self._batch.is_fixed:
            if self._mask_buffer is None:
                raise ValueError(f"{self._plan_name}: custom_mask is given for a CUDA graph with no custom_mask_buf")
            # The caller's buffer is sized for a bit for each entry, and our kernels read a byte.
            self._batch.reserve("custom_mask", 8 * self._mask_buffer.numel(), torch.bool)
        return mask

    def _accept(
        self, scores: Scores, sizes: tuple[int, ...], o_data_type: DType,
        fixed_split_size: int | None, disable_split_kv: bool, has_sinks: bool | None,
    ) -> None:  # fmt: skip
        """Ends a `plan`."""
        self._planned_scores = self._scores = scores
        self._sizes = sizes
        self._out_dtype = getattr(torch, o_data_type) if isinstance(o_data_type, str) else o_data_type
        # Callers fix the splits to get the same bits in any batch.
        self._invariant = self._always_invariant or bool(disable_split_kv) or (fixed_split_size or 0) > 0
        self._has_sinks = has_sinks
        self._is_planned = True

    def _rescore(
        self, causal: bool | None, pos_encoding_mode: str, window_left: int, soft_cap: float | None, scale: float | None
    ) -> None:
        """The older `forward` replaces these options of the plan, even with its defaults. A planned cap stays."""
        self._require_plan()
        planned = self._planned_scores
        self._scores = replace(
            planned,
            causal=planned.causal if causal is None else causal,
            pos_encoding_mode=pos_encoding_mode,
            window_left=window_left,
            logits_soft_cap=planned.logits_soft_cap if soft_cap is None else soft_cap,
            sm_scale=scale,
        )

    def _check_run(self, q: Tensor, k: Tensor, v: Tensor, sinks: Tensor | None) -> None:
        self._require_plan()
        names = "query heads, head size, " + "page size, " * (k.ndim == 4) + "KV heads, value size"
        self._check_sizes(names, (*q.shape[1:], *k.shape[1:-1], v.shape[-1]), self._sizes)
        check_covers(self._run_name, "q", q, self._tokens)
        if self._out_dtype not in (None, q.dtype):
            refuse(self._run_name, o_data_type=f"{self._out_dtype} beside {q.dtype} queries")
        if self._has_sinks not in (None, sinks is not None):
            raise ValueError(f"{self._run_name}: sinks disagrees with the plan's has_sinks={self._has_sinks}")


def paged_lengths(
    function: str, indptr: Tensor, indices: Tensor, last_page_len: Tensor, seq_lens: Tensor | None, page_size: int
) -> Tensor:
    """Checks a CSR page table, and returns each request's length, on the host if its parts are there."""
    requests = check_indices(function, "last_page_len", last_page_len)
    check_indices(function, "the page indptr", indptr, requests + 1)
    check_indices(function, "indices", indices)
    check_covers(function, "indices", indices, end_of(indptr))
    if seq_lens is not None:
        check_indices(function, "seq_lens", seq_lens, requests)
        return seq_lens
    if indptr.device != last_page_len.device:
        device = last_page_len.device if indptr.is_cpu else indptr.device
        indptr, last_page_len = (x.clone().to(device, non_blocking=True) for x in (indptr, last_page_len))
    # A request with no pages has length 0, whatever its last_page_len.
    return ((indptr.diff() - 1) * page_size + last_page_len).clamp_(min=0)


class PagedWrapper(AttentionWrapper):
    """A wrapper over a paged cache, which schedules a batch once for all the layers.

    A schedule needs the number of queries, which `plan` could learn only by synchronising, and a window that
    `forward` may change. So the first `run` of each kind makes it.
    """

    def __init__(self, *arguments: Any, **buffers: Any) -> None:
        super().__init__(*arguments, **buffers)
        self._plans: dict[object, warpwave.AttentionPlan] = {}
        self._used: set[object] = set()
        self._captured: set[object] = set()

    def _set_batch(self, page_table: Tensor, page_indptr: Tensor, kv_lens: Tensor, q_indptr: Tensor | None) -> None:
        self._tables: dict[str, Any] = {
            "page_table": page_table, "page_indptr": page_indptr, "kv_lens": kv_lens, "q_indptr": q_indptr
        }  # fmt: skip
        # A graph replays without `run`, so its schedules are brought up to date here.
        kept = self._used | self._captured if self._batch.is_fixed else set()
        self._plans = {kind: plan for kind, plan in self._plans.items() if kind in kept}
        self._used = set()
        for plan in self._plans.values():
            plan.update()

    def _attention(self, q: Tensor, scores: Scores) -> Any:
        visibility = {**scores.visibility, "batch_invariant": self._invariant}
        kind = (q.shape[0], self._sizes, *visibility.values())
        is_capturing = q.is_cuda and torch.cuda.is_current_stream_capturing()
        if kind not in self._plans:
            if is_capturing:
                # A schedule made now would be empty until the first replay.
                return partial(warpwave.paged_attention, **self._tables, **visibility)
            q_heads, _, page_size, kv_heads, _ = self._sizes
            self._plans[kind] = warpwave.plan_attention(
                **self._tables, **visibility, tokens=q.shape[0], q_heads=q_heads, kv_heads=kv_heads, page_size=page_size
            )
        (self._captured if is_capturing else self._used).add(kind)
        return self._plans[kind].run

    def _run(
        self, q: Tensor, cache: PagedCache, scales: tuple[Scale, Scale, Scale], window_left: int | None,
        sinks: Tensor | None, **results: Any,
    ) -> Result:  # fmt: skip
        k_cache, v_cache = paged_views(cache, self._kv_layout)
        self._check_run(q, k_cache, v_cache, sinks)
        scores = self._scores if window_left is None else replace(self._scores, window_left=window_left)
        op = self._attention(q, scores)
        return attend(op, scores, q, k_cache, v_cache, *scales, sinks=sinks, workspace=self._workspace, **results)
