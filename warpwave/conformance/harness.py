"""Calling any op by name, and judging what it gave."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

import warpwave
from warpwave.conformance import attention_oracle, lora_cases, mla_cases, moe_cases, oracle
from warpwave.conformance.accuracy import assert_accurate, assert_same_bits
from warpwave.conformance.examples import ATTENTION_OPS, ROW_OPS
from warpwave.conformance.fp8_cases import FP8_OPS, assert_quantized, blank_quantized
from warpwave.conformance.routing_cases import assert_routed, blank_routes
from warpwave.conformance.sampling_cases import SAMPLING_OPS, blank_results
from warpwave.conformance.sampling_oracle import assert_sampled
from warpwave.conformance.targets import Target

Arguments = Mapping[str, Any]
Results = tuple[Tensor, ...]
"""What an op returns, and then the caches that it writes or the tensor that it adds to."""

_CACHES = ("k_cache", "v_cache")
_ATTENDING = (*ATTENTION_OPS, "mla_attention")
_ORACLES = {
    **dict.fromkeys(ATTENTION_OPS, attention_oracle),
    **dict.fromkeys(lora_cases.LORA_OPS, lora_cases),
    **dict.fromkeys(mla_cases.MLA_OPS, mla_cases),
    "moe": moe_cases,
}
_PLANNED = (
    *("page_table", "kv_lens", "q_indptr", "page_indptr"),
    *("causal", "window_left", "window_right", "batch_invariant"),
)
_NO_BEARING_ON_VALUES = ("out", "workspace", "return_lse", "backend")
# In a shorter row every element may be a sum that cancelled, so the bound is taken over the tensor.
_SHORTEST_ROW = 8


def written_caches(op: str) -> tuple[str, ...]:
    if op in ("lora", "lora_expand"):
        return ("y",)
    if op == "append_mla":
        return mla_cases.MLA_CACHES
    return _CACHES if op in ("append_kv", "rope_append_kv") else ()


def _as_tuple(returned: Any) -> Results:
    return tuple(x for x in (returned if isinstance(returned, tuple) else (returned,)) if x is not None)


def tensors(arguments: Arguments) -> dict[str, Tensor]:
    return {name: value for name, value in arguments.items() if isinstance(value, Tensor)}


def refill(static: Arguments, arguments: Arguments) -> None:
    """Gives the tensors of a captured or planned call new contents."""
    for name, tensor in tensors(arguments).items():
        static[name].copy_(tensor)


def plan_for(target: Target, arguments: Arguments) -> tuple[warpwave.AttentionPlan, dict[str, Any]]:
    """Splits a call of `paged_attention` into a plan and the arguments of its `run`."""
    (tokens, q_heads, _), (_, page_size, kv_heads, _) = arguments["q"].shape, arguments["k_cache"].shape
    planned = {name: value for name, value in arguments.items() if name in _PLANNED}
    plan = warpwave.plan_attention(
        **planned, tokens=tokens, q_heads=q_heads, kv_heads=kv_heads, page_size=page_size, backend=target.backend
    )
    return plan, {name: value for name, value in arguments.items() if name not in _PLANNED}


def run(target: Target, op: str, arguments: Arguments, out: Sequence[Any] = ()) -> Results:
    """`arguments` are on the target's device. `out` has a tensor for each one that the op returns."""
    if op == "rope" and len(out) == 1:
        out = (out[0], None)
    given = {"out": tuple(out) if len(out) > 1 else out[0]} if out else {}
    returned = getattr(warpwave, op)(**arguments, **given, backend=target.backend)
    return _as_tuple(returned) + tuple(arguments[name] for name in written_caches(op))


def expected(op: str, arguments: Arguments, dtype: torch.dtype) -> Results:
    """The oracle's results, computed in `dtype` where the arguments are."""
    function = getattr(_ORACLES.get(op, oracle), op)
    results = _as_tuple(function(dtype, **{k: v for k, v in arguments.items() if k not in _NO_BEARING_ON_VALUES}))
    return results[:1] if op in _ATTENDING and not arguments.get("return_lse") else results


def _input_dtype(arguments: Arguments) -> torch.dtype:
    first: Tensor = next(
        arguments[name] for name in ("x", "y", "q", "k", "a", "q_latent", "latent") if name in arguments
    )
    return first.dtype


def blank_outputs(target: Target, op: str, arguments: Arguments) -> Results:
    """Tensors for `out=`, holding a value that no call here gives."""
    if op in SAMPLING_OPS:
        return tuple(map(target.put, blank_results(op, arguments)))
    if op in (*FP8_OPS, "route_experts"):
        return tuple(map(target.put, blank_quantized(op, arguments) if op in FP8_OPS else blank_routes(arguments)))
    dtype = _input_dtype(arguments)
    if op in _ATTENDING:
        rows = arguments["q" if "q" in arguments else "q_latent"].shape[:2]
        values = next(arguments[name] for name in ("v", "v_cache", "latent_cache") if name in arguments)
        kinds = [((*rows, values.shape[-1]), dtype), (rows, torch.float32)][: 1 + arguments.get("return_lse", False)]
    elif op == "moe":
        kinds = [(arguments["x"].shape, dtype)]
    elif op == "lora_shrink":
        kinds = [((len(arguments["x"]), arguments["a"].shape[1]), dtype)]
    elif op.endswith("_and_mul"):
        kinds = [((*arguments["x"].shape[:-1], arguments["x"].shape[-1] // 2), dtype)]
    else:
        kinds = [(x.shape, x.dtype) for x in map(arguments.get, replaceable_inputs(op)) if x is not None]
    return tuple(target.put(torch.full(tuple(shape), -77.0, dtype=kind)) for shape, kind in kinds)


def replaceable_inputs(op: str) -> tuple[str, ...]:
    """The arguments that serve as `out` when the op works in place."""
    if op in ROW_OPS and not op.endswith("_and_mul"):
        return ("x", "residual") if "add" in op else ("x",)
    if op in ("renormalize", "mask_top_k"):
        return ("probs" if op == "renormalize" else "logits",)
    return {"rope": ("q", "k"), "rope_append_kv": ("q",), "merge_states": ("a", "a_lse")}.get(op, ())


def assert_right(op: str, arguments: Arguments, results: Results) -> None:
    """Holds the results to the tolerance. `arguments` hold what they did before the call."""
    if op in SAMPLING_OPS:
        return assert_sampled(op, arguments, results)
    if op in FP8_OPS:
        return assert_quantized(op, arguments, results)
    if op == "route_experts":
        return assert_routed(arguments, results)
    exact, plain = (expected(op, arguments, dtype) for dtype in (torch.float64, _input_dtype(arguments)))
    for index, (actual, wanted, usual) in enumerate(zip(results, exact, plain, strict=True)):
        if index == 1 and op in (*_ATTENDING, "merge_states"):
            # A relative error in the sum is an absolute one in its logarithm.
            assert_accurate(actual, wanted, usual, floor=1.0, name=f"{op}'s log-sum-exp")
            continue
        if op not in _ATTENDING and actual.shape == wanted.shape and actual.numel():
            actual, wanted, usual = (x.reshape(-1, x.shape[-1]) for x in (actual, wanted, usual))
        # In float32 the errors of two sound orders of summing are alike only over a whole tensor.
        per_row = actual.element_size() < 4 and actual.shape[-1] >= _SHORTEST_ROW
        assert_accurate(actual, wanted, usual, per_row=per_row, name=f"{op}'s result {index}")


def assert_same(results: Sequence[Tensor], wanted: Sequence[Tensor]) -> None:
    for index, (actual, other) in enumerate(zip(results, wanted, strict=True)):
        assert_same_bits(actual, other, f"result {index}")


def check(target: Target, op: str, arguments: Arguments, *, on_host: bool = False) -> Results:
    """Runs a call given on the CPU and judges it. With `on_host`, torch launches no kernel on the device."""
    placed = target.put_all(arguments)
    # Fresh memory often holds the right answer, left by an earlier call.
    results = run(target, op, placed, blank_outputs(target, op, arguments))
    assert_right(op, arguments if on_host or written_caches(op) else placed, results)
    return results
