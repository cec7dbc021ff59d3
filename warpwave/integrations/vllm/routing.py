"""vLLM's top-k routers on `route_experts`."""

import functools
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.fused_moe.router.base_router import BaseRouter, get_moe_padding_mask
from vllm.model_executor.layers.fused_moe.router.fused_topk_bias_router import FusedTopKBiasRouter
from vllm.model_executor.layers.fused_moe.router.fused_topk_router import FusedTopKRouter
from vllm.model_executor.layers.fused_moe.router.grouped_topk_router import GroupedTopKRouter

import warpwave
from warpwave.integrations.vllm import fit, report
from warpwave.integrations.vllm.layers import replace_layer

_UNSERVED = {
    "num_fused_shared_experts": "shared experts among the routed",
    "_hash_indices_table": "routing by hash",
    "bias_vl": "a bias for images",
}


class _Routing(BaseRouter):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._options = {
            "scoring": self.scoring_func,
            "renormalize": bool(self.renormalize),
            "groups": getattr(self, "num_expert_group", 1),
            "top_groups": getattr(self, "topk_group", None),
            "scale": float(getattr(self, "routed_scaling_factor", 1.0)),
        }
        experts, has_bias = self.global_num_experts, self._bias() is not None
        used = (what for name, what in _UNSERVED.items() if torch.is_tensor(x := getattr(self, name, None)) or x)
        why = next((f"{what} not supported" for what in used), None)
        if self._options["groups"] == experts:
            why = why or "vLLM ignores groups of one expert"
        logits = fit.tensor(torch.float32, 1, experts)
        bias = logits[0] if has_bias else None
        why = why or fit.refusal(warpwave.route_experts, logits, self.top_k, bias=bias, **self._options)
        self._is_ours = report.serves("routing", f"top {self.top_k} of {experts}, {self.scoring_func}", why)

    def _bias(self) -> Tensor | None:
        return getattr(self, "e_score_correction_bias", None)

    def _compute_routing(
        self, hidden_states: Tensor, router_logits: Tensor, indices_type: Any, *, input_ids: Tensor | None = None
    ) -> Any:
        if not self._is_ours:
            return super()._compute_routing(hidden_states, router_logits, indices_type, input_ids=input_ids)
        bias, is_padding = self._bias(), get_moe_padding_mask(len(router_logits))
        ids, weights = warpwave.route_experts(
            router_logits, self.top_k, bias=None if bias is None else bias.data, is_padding=is_padding, **self._options
        )
        return weights, ids


@functools.cache
def install() -> None:
    for theirs in (FusedTopKRouter, FusedTopKBiasRouter, GroupedTopKRouter):
        replace_layer(theirs, type(f"Warpwave{theirs.__name__}", (_Routing, theirs), {}))
