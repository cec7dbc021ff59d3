"""Choosing each token's experts from the router's logits."""

import numbers

from warpwave.core.checks import Checks
from warpwave.core.tensors import FLOATS, Tensor
from warpwave.runtime.dispatch import Op

SCORINGS = ("softmax", "sigmoid", "sqrtsoftplus")
"""In the order of portable/moe/moe_route.cu."""


def _validate(checks: Checks) -> None:
    _, experts = checks.tensor("logits", FLOATS).shape
    checks.nonempty("logits", slice(1, None))
    checks.choice("scoring", SCORINGS)
    if checks["scoring"] == "sqrtsoftplus":
        checks.features.add("sqrtsoftplus")
    checks.flag("renormalize")
    checks.number("scale")
    if checks.uses("bias"):
        checks.tensor("bias", FLOATS)
    if checks.uses("is_padding"):
        checks.tensor("is_padding", ("bool",))

    groups = checks.integer("groups", 1, experts)
    if experts % groups:
        checks.fail("groups", f"is {groups}", f"a divisor of the {experts} experts")
    if not checks.given("top_groups"):
        checks.arguments["top_groups"] = groups
    if checks.integer("top_groups", 1, groups) < groups:
        checks.features.add("groups")
        if checks.given("bias") and groups == experts:
            checks.fail("groups", f"is {groups} with a bias", "groups of at least two experts")
    checks.sizes["top_k"] = checks.integer("top_k", 1, checks["top_groups"] * experts // groups)
    checks.tensor("expert_ids", ("int32",))
    checks.tensor("expert_weights", ("float32",))


_ROUTE = Op(
    "route_experts",
    "logits top_k scoring renormalize bias groups top_groups scale is_padding expert_ids expert_weights",
    _validate,
    axes={
        "logits": "tokens experts",
        "bias": "experts",
        "is_padding": "tokens",
        "expert_ids expert_weights": "tokens top_k",
    },
    features="bias groups is_padding sqrtsoftplus",
    outputs={"expert_ids": (), "expert_weights": ()},
    brings={"is_padding": "is_padding"},
)


def route_experts(
    logits: Tensor,
    top_k: int,
    *,
    scoring: str = "softmax",
    renormalize: bool = False,
    bias: Tensor | None = None,
    groups: int = 1,
    top_groups: int | None = None,
    scale: float = 1.0,
    is_padding: Tensor | None = None,
    out: tuple[Tensor, Tensor] | None = None,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns each token's `top_k` experts, best first, and their weights: int32 and float32 `[tokens, top_k]`.

    Scores are float32. Ties go to the lower id, and NaN ranks as -inf, so a row always has distinct, valid ids.

    Args:
        logits: `[tokens, experts]`.
        scoring: "softmax" over all the experts, or "sigmoid" or "sqrtsoftplus" of each. A weight starts as its
            expert's score.
        renormalize: divides a token's weights by their sum, plus 1e-20.
        bias: `[experts]`, added to the scores to rank the experts and groups. It is no part of the weights.
        groups: divides the experts into so many equal runs of ids.
        top_groups: experts are taken from so many of the best groups; by default from all. With `bias`, a group
            ranks by the sum of its two best experts, as in DeepSeek-V3. Without, by its best, as in DeepSeek-V2.
        scale: multiplies the weights last.
        is_padding: bool `[tokens]`. Such a token gets ids of -1, which `moe` skips, and weights of 0.
    """
    ids, weights = _ROUTE.pair(out)
    if ids is None or weights is None:
        tokens, experts = _ROUTE.shape("logits", logits, 2)
        # A bad `top_k` is left for the validation to name.
        shape = (tokens, int(top_k) if isinstance(top_k, (int, numbers.Integral)) and 0 < top_k <= experts else 0)
        ids = _ROUTE.allocate("logits", logits, shape, "int32") if ids is None else ids
        weights = _ROUTE.allocate("logits", logits, shape, "float32") if weights is None else weights
    _ROUTE.run(logits, top_k, scoring, renormalize, bias, groups, top_groups, scale, is_padding, ids, weights, backend)
    return ids, weights
