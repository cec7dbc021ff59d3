"""The norms of the heads, RoPE and the append to the cache, as one `rope_append_kv`."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.attention.attention import Attention, get_attention_context
from vllm.utils.torch_utils import LayerNameType
from vllm.v1.attention.backend import AttentionType

import warpwave
from warpwave.integrations.vllm import graph, layers, report
from warpwave.integrations.vllm.attention import WarpwaveImpl
from warpwave.integrations.vllm.graph import Match, is_call, require, value

ROW = "RoPE and the heads' norms, in the append"
ENDS = (torch.ops.vllm.unified_kv_cache_update,)
_NORM, _ROPE = torch.ops.vllm_ir.rms_norm, torch.ops.vllm_ir.rotary_embedding

_unmade: dict[Any, Callable[[], None]] = {}
"""For each layer that has run with no cache, the call that it will make with one."""


def _rope_append(
    q: Tensor, k: Tensor, v: Tensor, positions: Tensor, cos_sin: Tensor, is_neox: bool,
    q_weight: Tensor | None, k_weight: Tensor | None, eps: float, head_size: int, layer_name: LayerNameType,
) -> Tensor:  # fmt: skip
    report.serves("fusion", ROW, None)
    _, layer, kv_cache, slots = get_attention_context(getattr(layer_name, "value", layer_name))

    def append(q: Tensor, k: Tensor, v: Tensor, positions: Tensor, slots: Tensor, out: Tensor) -> None:
        options: dict[str, Any] = {"interleaved": not is_neox, "q_weight": q_weight, "k_weight": k_weight, "eps": eps}
        caches = layer.impl.caches(layer, layer.kv_cache)
        warpwave.rope_append_kv(q, k, v, positions, cos_sin, slots=slots, out=out, **options, **caches)

    q, k = (x.reshape(len(v), -1, head_size) for x in (q, k))
    out = q.new_empty(q.shape)
    if slots is not None and kv_cache.numel():
        # Either may be padded.
        tokens = min(len(v), len(slots))
        append(*(x[:tokens] for x in (q, k, v, positions, slots, out)))
    elif layer not in _unmade:
        # The run that measures memory has no cache, and its attention reads no query.
        rows = (q, k, v, positions, positions.new_empty(2, dtype=torch.int64), out)
        _unmade[layer] = partial(append, *(x.new_empty_strided((2, *x.shape[1:]), x.stride()) for x in rows))
    return out


def rehearse(runner: Any) -> None:
    for layer, call in _unmade.items():
        if layer.kv_cache.numel():
            call()
    _unmade.clear()


def _new_queries(q: Tensor, k: Tensor, v: Tensor, *rest: object) -> Tensor:
    head_size: int = rest[-2]  # type: ignore[assignment]
    return q.new_empty(v.shape[0], q.numel() // v.shape[0] // head_size, head_size)


ROPE_APPEND = layers.operator(_rope_append, _new_queries)


@dataclass
class _Rotation:
    heads: list[Node]
    """The queries and the keys, before it."""
    positions: Node
    cos_sin: Node
    is_neox: bool


def _by_vllm(match: Match, turned: list[Node], head_size: int) -> _Rotation:
    (rope, first), (same, second) = (match.take(each, operator.getitem) for each in turned)
    require(rope is same and (first, second) == (0, 1))
    positions, q, k, size, cos_sin, is_neox = match.take(rope, _ROPE)
    # gpt-oss casts its whole float32 table in each layer, which Inductor would have fused away.
    if is_call(cos_sin, "to") and value(cos_sin.args[0]).device == value(cos_sin).device:
        cos_sin = match.take(cos_sin, "to")[0]
    require(size == head_size and value(positions).ndim == 1 and value(cos_sin).ndim == 2)
    return _Rotation([q, k], positions, cos_sin, is_neox)


def _rotate_half(match: Match, turned: Node) -> tuple[Node, ...]:
    """The `x`, `cos` and `sin` of transformers' `x * cos + cat((-back, front), -1) * sin`."""
    products = match.take(match.before_transpose(turned), operator.add)
    (x, cos), (swapped, sin) = (match.take(product, operator.mul) for product in products)
    halves, *dim = match.take(swapped, torch.cat)
    require(len(halves) == 2 and dim == [-1])
    require(match.whole_of(halves[1], *match.take(halves[0], operator.neg)) is x)
    (cos, cos_dim), (sin, sin_dim) = (match.take(factor, "unsqueeze") for factor in (cos, sin))
    require(cos_dim == sin_dim == 1)
    return match.before_transpose(x), cos, sin


def _has_equal_halves(factor: Node) -> bool:
    while is_call(factor, "to", "cos", "sin", operator.mul) and len(factor.all_input_nodes) == 1:
        (factor,) = factor.all_input_nodes
    if not is_call(factor, torch.cat) or len(factor.all_input_nodes) != 1:
        return False
    halves, *dim = Match().take(factor, torch.cat)
    return len(halves) == 2 and dim == [-1]


def _table(cos: Node, sin: Node) -> tuple[Node, Node]:
    """transformers' has a row for each token. Every layer shares these nodes, which stand where the model made it."""
    if (key := f"warpwave_table_with_{sin.name}") not in cos.meta:
        first_half = (0, slice(None), slice(None, value(cos).shape[2] // 2))
        cosines = graph.add_after(max(cos, sin), operator.getitem, cos, first_half)
        sines = graph.add_after(cosines, operator.getitem, sin, first_half)
        table = graph.add_after(sines, torch.cat, (cosines, sines), -1)
        tokens = graph.add_after(table, torch.ops.aten.sym_size.int, table, 0)
        cos.meta[key] = graph.add_after(tokens, torch.arange, tokens, device=value(cos).device), table
    return cos.meta[key]  # type: ignore[no-any-return]


def _by_transformers(match: Match, turned: list[Node], head_size: int) -> _Rotation:
    (q, cos, sin), (k, *factors) = (_rotate_half(match, each) for each in turned)
    require(factors == [cos, sin] and value(q).shape[0] == 1 and value(q).shape[3] == head_size)
    require(all(_has_equal_halves(x) and value(x).shape == value(q)[:, :, 0].shape for x in factors))
    return _Rotation([q, k], *_table(cos, sin), True)


def _before_norms(match: Match, heads: list[Node], head_size: int) -> tuple[list[Node], list[Node | None], float]:
    """The queries and keys, their norms' weights, and the epsilon. Any other norm stays where it is."""
    heads = [match.before_reshapes(each) for each in heads]
    if all(is_call(norm, _NORM) and value(norm).shape[-1] == head_size and not norm.kwargs for norm in heads):
        inputs, weights, epsilons, *variance_sizes = zip(*(norm.args for norm in heads), strict=False)
        kinds = {weight and (value(weight).dtype, value(weight).shape) for weight in weights}
        is_plain = not any(map(any, variance_sizes)) and len(kinds) == len(set(epsilons)) == 1
        if is_plain and weights[0] and value(weights[0]).shape == (head_size,):
            for norm in heads:
                match.take(norm, _NORM)
            return [match.before_reshapes(each) for each in inputs], list(weights), epsilons[0]
    return heads, [None, None], 0.0


def fuse(append: Node) -> None:
    match = Match()
    key, v, layer_name = match.take(append, *ENDS)
    require(len(append.users) == 1)
    (attention,) = append.users
    require(is_call(attention, torch.ops.vllm.unified_attention_with_output) and attention.args[1] is key)
    query, head_size = attention.all_input_nodes[0], value(key).shape[2]
    turned = [match.before_reshapes(each) for each in (query, key)]
    rotation = (_by_transformers if is_call(turned[0], "transpose") else _by_vllm)(match, turned, head_size)
    heads, weights, eps = _before_norms(match, rotation.heads, head_size)
    require({value(each).dtype for each in (*heads, query, key)} == {value(v).dtype})
    match.close(attention)
    # Any other reads the keys that it is given, which are no longer made.
    every = [layer.impl for layer in get_forward_context().no_compile_layers.values() if isinstance(layer, Attention)]
    require(all(isinstance(impl, WarpwaveImpl) and impl.attn_type == AttentionType.DECODER for impl in every))

    operands = (*heads, v, rotation.positions, rotation.cos_sin, rotation.is_neox, *weights, eps, head_size, layer_name)
    with append.graph.inserting_before(attention):
        fused = append.graph.call_function(ROPE_APPEND, operands)
    fused.meta["example_value"] = value(query)
    attention.args = (fused, v, *attention.args[2:])
    attention.update_kwarg("kv_cache_dummy_dep", None)
    match.erase()
