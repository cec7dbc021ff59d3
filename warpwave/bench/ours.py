"""warpwave's calls for each workload."""

from functools import partial
from typing import Any

import warpwave
from warpwave.bench.check import EPS
from warpwave.bench.contender import Bind, Contender, with_no_plan
from warpwave.bench.inputs import Inputs, latent_operands
from warpwave.bench.workloads import Attention, Lora, Mla, Moe, Quantizer, Routing, Sampling, Workload
from warpwave.ops.dispatch import dry_run


def call(workload: Workload, x: Inputs) -> "partial[Any]":
    """The workload as one call of a public op. Attention makes its own plan."""
    if isinstance(workload, Mla):
        batch = (*latent_operands(workload, x), x["page_table"], x["kv_lens"], x["q_indptr"])
        return partial(warpwave.mla_attention, *batch, scale=workload.head_dim**-0.5, out=x["out"])
    if isinstance(workload, Moe):
        return partial(warpwave.moe, **x)
    if isinstance(workload, Routing):
        options = {name: getattr(workload, name) for name in ("top_k", "scoring", "groups", "top_groups", "scale")}
        routes = (x["expert_ids"], x["expert_weights"])
        return partial(warpwave.route_experts, x["logits"], **options, renormalize=True, bias=x["bias"], out=routes)
    if isinstance(workload, Quantizer):
        rows = [x[name] for name in ("x", "residual", "weight") if name in x]
        results = tuple(x[name] for name in ("out", "scales", "residual") if name in x)
        return partial(getattr(warpwave, workload.op), *rows, per=workload.per, out=results)
    if isinstance(workload, Attention):
        operands = (x[name] for name in ("q", "k_cache", "v_cache", "page_table", "kv_lens", "q_indptr"))
        return partial(warpwave.paged_attention, *operands, out=x["out"])
    if isinstance(workload, Lora):
        return partial(warpwave.lora, x["x"], x["a"], x["b"], x["y"], x["adapters"], lengths=x["lengths"])
    if isinstance(workload, Sampling):
        sample = partial(warpwave.sample, top_k=workload.top_k, top_p=workload.top_p, seed=1)
        return partial(sample, x["logits"], workload.temperature, out=x["out"])
    if workload.op == "rmsnorm":
        return partial(warpwave.rmsnorm, x["x"], x["weight"], EPS, out=x["out"])
    if workload.op == "add_rmsnorm":
        return partial(warpwave.add_rmsnorm, x["x"], x["residual"], x["weight"], EPS, out=(x["x"], x["residual"]))
    if workload.op == "silu_and_mul":
        return partial(warpwave.silu_and_mul, x["x"], out=x["out"])
    if workload.op == "rope":
        return partial(warpwave.rope, x["q"], x["k"], x["positions"], x["cos_sin"], out=(x["q"], x["k"]))
    return partial(warpwave.append_kv, x["k"], x["v"], x["k_cache"], x["v_cache"], x["slots"])


def planner(w: Attention, x: Inputs, batch_invariant: bool = False) -> "partial[warpwave.AttentionPlan]":
    return partial(
        warpwave.plan_attention,
        x["page_table"],
        x["kv_lens"],
        x["q_indptr"],
        q_heads=w.q_heads,
        kv_heads=w.kv_heads,
        page_size=w.page_size,
        tokens=sum(w.q_lens),
        batch_invariant=batch_invariant,
    )


def planned(w: Attention, inputs: Inputs, batch_invariant: bool = False) -> Bind:
    plan = planner(w, inputs, batch_invariant)()
    return lambda x: partial(plan.run, x["q"], x["k_cache"], x["v_cache"], out=x["out"])


def require_kernel(workload: Workload, inputs: Inputs) -> None:
    """Raises where a GPU call would fall to `reference`, whose time means nothing and which no graph can hold."""
    made = call(workload, inputs)
    ((validated, _),) = dry_run(made.func, made.args, made.keywords)
    explanation = warpwave.explain(made.func, *made.args, **made.keywords)
    if validated.device.is_gpu and explanation.backend == "reference":
        raise warpwave.NoBackendError(" ".join(str(explanation).split()))


def contenders(workload: Workload, variants: bool = False) -> list[Contender]:
    if not isinstance(workload, Attention) or isinstance(workload, Mla):
        return [with_no_plan("warpwave", "ours", partial(call, workload))]
    found = [Contender("warpwave", "ours", partial(planned, workload))]
    if variants:
        found.append(with_no_plan("unplanned", "variant", partial(call, workload)))
        found.append(Contender("batch_invariant", "variant", partial(planned, workload, batch_invariant=True)))
    return found
