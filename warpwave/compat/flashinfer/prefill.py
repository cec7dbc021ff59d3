"""`flashinfer.prefill`."""

from dataclasses import replace
from functools import partial, partialmethod
from typing import Any

import torch
from torch import Tensor

import warpwave
from warpwave.compat._options import refuse, unless
from warpwave.compat.flashinfer._batch import check_covers, check_indices, end_of
from warpwave.compat.flashinfer._layout import PagedCache, ragged_views
from warpwave.compat.flashinfer._scores import Result, Scale, Scores, attend, attend_one_request
from warpwave.compat.flashinfer._wrapper import AttentionWrapper, DType, PagedWrapper, paged_lengths


def single_prefill_with_kv_cache(
    q: Tensor, k: Tensor, v: Tensor, scale_q: Scale = None, scale_k: Scale = None, scale_v: Scale = None,
    o_dtype: torch.dtype | None = None, custom_mask: Tensor | None = None, packed_custom_mask: Tensor | None = None,
    causal: bool = False, kv_layout: str = "NHD", pos_encoding_mode: str = "NONE", use_fp16_qk_reduction: bool = False,
    sm_scale: float | None = None, window_left: int = -1, logits_soft_cap: float | None = None,
    rope_scale: float | None = None, rope_theta: float | None = None, backend: str = "auto", return_lse: bool = False,
    kv_cache_sf: object = None, k_scale: Scale = None, v_scale: Scale = None,
) -> Result:  # fmt: skip
    """The attention of one request's queries over `k` and `v`. The log-sum-exp is base 2."""
    refuse(
        "single_prefill_with_kv_cache", scale_q=scale_q, scale_k=scale_k, scale_v=scale_v,
        o_dtype=unless(o_dtype, q.dtype), packed_custom_mask=packed_custom_mask, kv_cache_sf=kv_cache_sf,
    )  # fmt: skip
    mask = None if custom_mask is None else custom_mask.flatten().bool()
    scores = Scores(causal, pos_encoding_mode, window_left, logits_soft_cap, sm_scale, mask)
    return attend_one_request(scores, q, k, v, kv_layout, (None, k_scale, v_scale), return_lse)


single_prefill_with_kv_cache_return_lse = partial(single_prefill_with_kv_cache, return_lse=True)


class BatchPrefillWithPagedKVCacheWrapper(PagedWrapper):
    """Prefill over a paged cache: `plan` once for a step, then `run` for each layer."""

    def __init__(
        self, float_workspace_buffer: Tensor, kv_layout: str = "NHD", use_cuda_graph: bool = False,
        qo_indptr_buf: Tensor | None = None, paged_kv_indptr_buf: Tensor | None = None,
        paged_kv_indices_buf: Tensor | None = None, paged_kv_last_page_len_buf: Tensor | None = None,
        custom_mask_buf: Tensor | None = None, mask_indptr_buf: Tensor | None = None, backend: str = "auto",
        jit_args: object = None, jit_kwargs: object = None, variant_owns_mask: bool = False,
        max_total_num_rows: int | None = None, *, batch_invariant: bool = False,
    ) -> None:  # fmt: skip
        refuse(type(self).__name__, jit_args=jit_args, jit_kwargs=jit_kwargs, variant_owns_mask=variant_owns_mask)
        super().__init__(
            float_workspace_buffer, kv_layout, use_cuda_graph, batch_invariant, custom_mask_buf,
            qo_indptr=qo_indptr_buf, paged_kv_indptr=paged_kv_indptr_buf, paged_kv_indices=paged_kv_indices_buf,
            paged_kv_last_page_len=paged_kv_last_page_len_buf,
        )  # fmt: skip
        self._backend = backend

    def plan(
        self, qo_indptr: Tensor, paged_kv_indptr: Tensor, paged_kv_indices: Tensor, paged_kv_last_page_len: Tensor,
        num_qo_heads: int, num_kv_heads: int, head_dim_qk: int, page_size: int, head_dim_vo: int | None = None,
        custom_mask: Tensor | None = None, packed_custom_mask: Tensor | None = None, causal: bool = False,
        pos_encoding_mode: str = "NONE", use_fp16_qk_reduction: bool = False, sm_scale: float | None = None,
        window_left: int = -1, logits_soft_cap: float | None = None,
        rope_scale: float | None = None, rope_theta: float | None = None,
        q_data_type: DType = "float16", kv_data_type: DType = None, o_data_type: DType = None,
        non_blocking: bool = True, prefix_len_ptr: Tensor | None = None, token_pos_in_items_ptr: Tensor | None = None,
        token_pos_in_items_len: int = 0, max_item_len_ptr: Tensor | None = None,
        seq_lens: Tensor | None = None, seq_lens_q: Tensor | None = None, block_tables: Tensor | None = None,
        max_token_per_sequence: int | None = None, max_sequence_kv: int | None = None,
        fixed_split_size: int | None = None, disable_split_kv: bool = False, uniform_q_len: int | None = None,
        use_token_head_sf: bool = False, *, v_sf_swizzled: bool = False, has_sinks: bool | None = None,
    ) -> None:  # fmt: skip
        """Takes a batch, from the host or the device, with no synchronisation."""
        name = self._plan_name
        refuse(
            name, packed_custom_mask=packed_custom_mask, prefix_len_ptr=prefix_len_ptr,
            token_pos_in_items_ptr=token_pos_in_items_ptr, token_pos_in_items_len=unless(token_pos_in_items_len, 0),
            max_item_len_ptr=max_item_len_ptr, seq_lens_q=seq_lens_q, block_tables=block_tables,
            use_token_head_sf=use_token_head_sf, v_sf_swizzled=v_sf_swizzled,
        )  # fmt: skip
        scores = Scores(causal, pos_encoding_mode, window_left, logits_soft_cap, sm_scale)
        kv_lens = paged_lengths(name, paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len, seq_lens, page_size)
        check_indices(name, "qo_indptr", qo_indptr, len(kv_lens) + 1)
        batch = self._batch.load(
            name, ("paged_kv_indices", "custom_mask"),
            qo_indptr=qo_indptr, paged_kv_indptr=paged_kv_indptr, paged_kv_indices=paged_kv_indices, kv_lens=kv_lens,
            paged_kv_last_page_len=paged_kv_last_page_len if self._batch.is_fixed else None,
            custom_mask=self._flat_mask(custom_mask, qo_indptr, kv_lens),
        )  # fmt: skip
        self._set_batch(batch["paged_kv_indices"], batch["paged_kv_indptr"], batch["kv_lens"], batch["qo_indptr"])
        self._tokens = end_of(qo_indptr)
        sizes = (num_qo_heads, head_dim_qk, page_size, num_kv_heads, head_dim_vo or head_dim_qk)
        scores = replace(scores, mask=batch.get("custom_mask"))
        self._accept(scores, sizes, o_data_type, fixed_split_size, disable_split_kv, has_sinks)

    begin_forward = plan

    def run(
        self, q: Tensor, paged_kv_cache: PagedCache, *args: Any,
        q_scale: Scale = None, k_scale: Scale = None, v_scale: Scale = None,
        out: Tensor | None = None, lse: Tensor | None = None, return_lse: bool = False,
        lse_base: str = "log2", lse_layout: str = "NH", enable_pdl: bool | None = None,
        window_left: int | None = None, sinks: Tensor | None = None, kv_cache_sf: object = None,
        skip_softmax_threshold_scale_factor: float | None = None,
        use_fp16_softmax: bool | None = None, uses_spcompress: bool | None = None,
    ) -> Result:  # fmt: skip
        """Attention for the planned batch. By default the log-sum-exp is base 2 and `[tokens, heads]`."""
        refuse(
            self._run_name, args=args or None, kv_cache_sf=kv_cache_sf, uses_spcompress=uses_spcompress,
            skip_softmax_threshold_scale_factor=skip_softmax_threshold_scale_factor,
        )  # fmt: skip
        return self._run(
            q, paged_kv_cache, (q_scale, k_scale, v_scale), window_left, sinks,
            out=out, lse=lse, return_lse=return_lse, lse_base=lse_base, lse_layout=lse_layout,
        )  # fmt: skip

    run_return_lse = partialmethod(run, return_lse=True)

    def forward(
        self, q: Tensor, paged_kv_cache: PagedCache, causal: bool = False, pos_encoding_mode: str = "NONE",
        use_fp16_qk_reduction: bool = False, k_scale: Scale = None, v_scale: Scale = None, window_left: int = -1,
        logits_soft_cap: float | None = None, sm_scale: float | None = None,
        rope_scale: float | None = None, rope_theta: float | None = None,
    ) -> Result:  # fmt: skip
        """The older `run`, whose options replace the plan's."""
        self._rescore(causal, pos_encoding_mode, window_left, logits_soft_cap, sm_scale)
        return self.run(q, paged_kv_cache, k_scale=k_scale, v_scale=v_scale)

    def forward_return_lse(
        self, q: Tensor, paged_kv_cache: PagedCache, causal: bool = False, pos_encoding_mode: str = "NONE",
        use_fp16_qk_reduction: bool = False, k_scale: Scale = None, v_scale: Scale = None, window_left: int = -1,
        logits_soft_cap: float | None = None, sm_scale: float | None = None,
        rope_scale: float | None = None, rope_theta: float | None = None,
    ) -> Result:  # fmt: skip
        """`forward`, with the log-sum-exp."""
        self._rescore(causal, pos_encoding_mode, window_left, logits_soft_cap, sm_scale)
        return self.run(q, paged_kv_cache, k_scale=k_scale, v_scale=v_scale, return_lse=True)


class BatchPrefillWithRaggedKVCacheWrapper(AttentionWrapper):
    """Prefill over keys and values with no pages: `plan` once for a step, then `run` for each layer."""

    def __init__(
        self, float_workspace_buffer: Tensor, kv_layout: str = "NHD", use_cuda_graph: bool = False,
        qo_indptr_buf: Tensor | None = None, kv_indptr_buf: Tensor | None = None,
        custom_mask_buf: Tensor | None = None, mask_indptr_buf: Tensor | None = None, backend: str = "auto",
        jit_args: object = None, jit_kwargs: object = None, variant_owns_mask: bool = False,
        *, batch_invariant: bool = False,
    ) -> None:  # fmt: skip
        refuse(type(self).__name__, jit_args=jit_args, jit_kwargs=jit_kwargs, variant_owns_mask=variant_owns_mask)
        super().__init__(
            float_workspace_buffer, kv_layout, use_cuda_graph, batch_invariant, custom_mask_buf,
            qo_indptr=qo_indptr_buf, kv_indptr=kv_indptr_buf,
        )  # fmt: skip
        self._backend = backend

    def plan(
        self, qo_indptr: Tensor, kv_indptr: Tensor, num_qo_heads: int, num_kv_heads: int, head_dim_qk: int,
        head_dim_vo: int | None = None, custom_mask: Tensor | None = None, packed_custom_mask: Tensor | None = None,
        causal: bool = False, pos_encoding_mode: str = "NONE", use_fp16_qk_reduction: bool = False,
        window_left: int = -1, logits_soft_cap: float | None = None, sm_scale: float | None = None,
        rope_scale: float | None = None, rope_theta: float | None = None,
        q_data_type: DType = "float16", kv_data_type: DType = None, o_data_type: DType = None,
        non_blocking: bool = True, prefix_len_ptr: Tensor | None = None, token_pos_in_items_ptr: Tensor | None = None,
        token_pos_in_items_len: int = 0, max_item_len_ptr: Tensor | None = None,
        fixed_split_size: int | None = None, disable_split_kv: bool = False,
        seq_lens: Tensor | None = None, seq_lens_q: Tensor | None = None,
        max_token_per_sequence: int | None = None, max_sequence_kv: int | None = None,
        v_indptr: Tensor | None = None, o_indptr: Tensor | None = None,
        qo_indptr_cpu: Tensor | None = None, kv_indptr_cpu: Tensor | None = None, uniform_q_len: int | None = None,
        use_token_head_sf: bool = False, *, has_sinks: bool | None = None,
    ) -> None:  # fmt: skip
        """Takes a batch, from the host or the device, with no synchronisation."""
        name = self._plan_name
        refuse(
            name, packed_custom_mask=packed_custom_mask, prefix_len_ptr=prefix_len_ptr,
            token_pos_in_items_ptr=token_pos_in_items_ptr, token_pos_in_items_len=unless(token_pos_in_items_len, 0),
            max_item_len_ptr=max_item_len_ptr, seq_lens=seq_lens, seq_lens_q=seq_lens_q, v_indptr=v_indptr,
            o_indptr=o_indptr, use_token_head_sf=use_token_head_sf, has_sinks=has_sinks,
        )  # fmt: skip
        scores = Scores(causal, pos_encoding_mode, window_left, logits_soft_cap, sm_scale)
        check_indices(name, "kv_indptr", kv_indptr, check_indices(name, "qo_indptr", qo_indptr))
        mask = None if custom_mask is None else self._flat_mask(custom_mask, qo_indptr, kv_indptr.diff())
        batch = self._batch.load(name, ("custom_mask",), qo_indptr=qo_indptr, kv_indptr=kv_indptr, custom_mask=mask)
        self._tokens, self._keys = end_of(qo_indptr), end_of(kv_indptr)
        self._indptrs = {"q_indptr": batch["qo_indptr"], "kv_indptr": batch["kv_indptr"]}
        sizes = (num_qo_heads, head_dim_qk, num_kv_heads, head_dim_vo or head_dim_qk)
        scores = replace(scores, mask=batch.get("custom_mask"))
        self._accept(scores, sizes, o_data_type, fixed_split_size, disable_split_kv, has_sinks)

    begin_forward = plan

    def run(
        self, q: Tensor, k: Tensor, v: Tensor, *args: Any,
        q_scale: Scale = None, k_scale: Scale = None, v_scale: Scale = None, o_scale: Scale = None,
        out: Tensor | None = None, lse: Tensor | None = None, return_lse: bool = False,
        lse_base: str = "log2", lse_layout: str = "NH", enable_pdl: bool | None = None, kv_cache_sf: object = None,
    ) -> Result:  # fmt: skip
        """Attention for the planned batch. By default the log-sum-exp is base 2 and `[tokens, heads]`."""
        refuse(self._run_name, args=args or None, o_scale=o_scale, kv_cache_sf=kv_cache_sf)
        k, v = ragged_views(k, v, self._kv_layout)
        self._check_run(q, k, v, None)
        check_covers(self._run_name, "k", k, self._keys)
        return attend(
            warpwave.ragged_attention, self._scores, q, k, v, q_scale, k_scale, v_scale,
            **self._indptrs, **self._scores.visibility, batch_invariant=self._invariant, workspace=self._workspace,
            out=out, lse=lse, return_lse=return_lse, lse_base=lse_base, lse_layout=lse_layout,
        )  # fmt: skip

    run_return_lse = partialmethod(run, return_lse=True)

    def forward(
        self, q: Tensor, k: Tensor, v: Tensor, causal: bool = False, pos_encoding_mode: str = "NONE",
        use_fp16_qk_reduction: bool = False, window_left: int = -1, logits_soft_cap: float | None = None,
        sm_scale: float | None = None, rope_scale: float | None = None, rope_theta: float | None = None,
    ) -> Result:  # fmt: skip
        """The older `run`, whose options replace the plan's."""
        self._rescore(causal, pos_encoding_mode, window_left, logits_soft_cap, sm_scale)
        return self.run(q, k, v)

    def forward_return_lse(
        self, q: Tensor, k: Tensor, v: Tensor, causal: bool = False, pos_encoding_mode: str = "NONE",
        use_fp16_qk_reduction: bool = False, window_left: int = -1, logits_soft_cap: float | None = None,
        sm_scale: float | None = None, rope_scale: float | None = None, rope_theta: float | None = None,
    ) -> Result:  # fmt: skip
        """`forward`, with the log-sum-exp."""
        self._rescore(causal, pos_encoding_mode, window_left, logits_soft_cap, sm_scale)
        return self.run(q, k, v, return_lse=True)
