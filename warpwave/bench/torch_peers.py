"""What torch itself offers for a workload."""

from functools import partial

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from warpwave.bench.check import EPS
from warpwave.bench.contender import Contender, with_no_plan
from warpwave.bench.inputs import Inputs
from warpwave.bench.timing import Thunk
from warpwave.bench.workloads import Attention, Lora, Sampling, Workload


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


def contenders(workload: Workload) -> list[Contender]:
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
