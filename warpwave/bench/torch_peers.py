"""What torch itself offers for a workload."""

from functools import partial

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import warpwave
from warpwave.bench.check import EPS, plain_routing
from warpwave.bench.contender import Contender, with_no_plan
from warpwave.bench.inputs import Inputs
from warpwave.bench.timing import Thunk
from warpwave.bench.workloads import Attention, Lora, Mla, Moe, Quantizer, Routing, Sampling, Workload


def _dense_attention(w: Attention, x: Inputs) -> Thunk:
    ((requests, length, _),) = w.requests
    q = x["q"].unflatten(0, (requests, length)).transpose(1, 2)
    pages = x["page_table"].long()
    k, v = (x[name][pages].flatten(1, 2)[:, :length].transpose(1, 2) for name in ("k_cache", "v_cache"))
    kernel = SDPBackend.CUDNN_ATTENTION if q.is_cuda else SDPBackend.MATH

    def attend() -> torch.Tensor:
        with sdpa_kernel(kernel):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True).transpose(1, 2)

    return attend


def _sample(w: Sampling, x: Inputs) -> Thunk:
    logits, out = x["logits"], x["out"]
    if w.temperature == 0:
        return partial(torch.argmax, logits, 1, out=out)

    def draw() -> torch.Tensor:
        # An exponential race: what `multinomial` does, less its checks.
        chances = (logits / w.temperature).softmax(1)
        return torch.argmax(chances.div_(torch.empty_like(chances).exponential_()), 1, out=out)

    return draw


def _rmsnorm(x: Inputs) -> Thunk:
    return partial(functional.rms_norm, x["x"], x["weight"].shape, x["weight"], EPS)


def _lora(w: Lora, x: Inputs) -> Thunk:
    """Each segment's weights are gathered beforehand, outside the time."""
    a, b = (x[name][x["adapters"].long()].transpose(1, 2) for name in ("a", "b"))
    rows, y = (x[name].unflatten(0, (w.segments, w.tokens_each)) for name in ("x", "y"))
    return lambda: y.baddbmm_(torch.bmm(rows, a), b)


def _grouped_moe(w: Moe, combine: str, x: Inputs) -> Thunk:
    """Sorts the choices by expert, and runs two grouped matmuls with one fused activation between them.

    It is told beforehand how many choices are local, so that it moves no others and never synchronises.
    """
    device, choices = x["x"].device, w.tokens * w.top_k
    # A spare row, which no group owns, stands for every choice that is not local.
    rows = min(len(w.local_ids) + 1, choices)
    experts = torch.arange(w.experts, dtype=torch.int16, device=device)
    ranks = torch.arange(choices, device=device).clamp(max=rows - 1)

    def layer() -> torch.Tensor:
        # The local experts have the lowest ids, so sorting does the map's work. Narrow keys sort fastest.
        ids, order = x["expert_ids"].flatten().short().sort()
        ends = torch.searchsorted(ids, experts, right=True, out_int32=True)
        tokens, weights = order[:rows] // w.top_k, x["expert_weights"].bfloat16()
        gate_up = torch._grouped_mm(x["x"].index_select(0, tokens), x["gate_up"].mT, offs=ends)
        outputs = torch._grouped_mm(warpwave.silu_and_mul(gate_up), x["down"].mT, offs=ends)
        if combine == "index_add":
            weighted = outputs[:-1] * weights.view(-1, 1)[order[: rows - 1]]
            return torch.zeros_like(x["x"]).index_add_(0, tokens[:-1], weighted)
        places = torch.empty_like(order).scatter_(0, order, ranks)
        if combine == "bmm":
            return torch.bmm(weights[:, None], outputs.index_select(0, places).view(w.tokens, w.top_k, -1))
        spare = rows - 1 if "expert_map" in x else None
        bags = places.view_as(weights)
        return functional.embedding_bag(bags, outputs, mode="sum", per_sample_weights=weights, padding_idx=spare)

    return layer


def _moe(w: Moe) -> list[Contender]:
    # torch's grouped matmul takes no block scales on Hopper.
    combines = () if w.fp8 else ("embedding_bag", "bmm" if w.experts == w.global_experts else "index_add")
    return [with_no_plan(f"grouped_mm + {way}", "peer", partial(_grouped_moe, w, way)) for way in combines]


def contenders(workload: Workload) -> list[Contender]:
    if isinstance(workload, Mla | Quantizer):
        return []
    if isinstance(workload, Moe):
        return _moe(workload)
    if isinstance(workload, Routing):
        return [with_no_plan("torch", "peer", lambda x: partial(plain_routing, workload, x["logits"], x["bias"]))]
    if isinstance(workload, Lora):
        return [with_no_plan("torch.bmm", "peer", partial(_lora, workload))]
    if isinstance(workload, Sampling):
        is_filtered = workload.top_k or workload.top_p
        return [] if is_filtered else [with_no_plan("torch", "peer", partial(_sample, workload))]
    if isinstance(workload, Attention):
        # torch aligns its causal mask to the first key, which is the same as ours only for whole prompts.
        is_dense = len(workload.requests) == 1 and workload.q_lens == workload.kv_lens
        if is_dense and workload.kv_dtype == "bfloat16":
            return [with_no_plan("dense cuDNN", "aside", partial(_dense_attention, workload))]
        return []
    return [with_no_plan("torch", "peer", _rmsnorm)] if workload.op == "rmsnorm" else []
