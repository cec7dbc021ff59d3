"""The calls of a recurrent layer: the gated delta net, KDA or Mamba-2."""

import itertools
from dataclasses import replace

import warpwave
from warpwave.tools.warmup.serving import INDPTR, PAGES, PER_TOKEN, Serving, columns, dense, share


def recurrent(serving: Serving) -> None:
    model, ranks = serving.model, serving.ranks
    key_heads, heads, key_dim, value_dim, taps = model.recurrent
    is_mamba, is_kda = "mamba" in model.traits, "kda" in model.traits
    # Mamba-2's one group is copied to every rank.
    key_heads = 1 if key_heads == 1 else share(key_heads, ranks, "recurrent key heads")
    heads = share(heads, ranks, "recurrent heads")
    width, channels = heads * value_dim, 2 * key_heads * key_dim + heads * value_dim

    # The convolution's input may be a slice of one projection, beside the gates.
    projected = channels + (heads + key_dim if is_kda else width + heads * is_mamba)
    serving.linear(projected, model.hidden)
    serving.linear(model.hidden, width)
    inputs = (serving.rows(channels), columns(serving.rows(projected), channels))
    history = dense(model.dtype, PAGES, taps - 1, channels)
    histories = (history, replace(history, strides=(history.strides[0], 1, taps - 1)))
    # vLLM keeps Kimi's taps in float32.
    weights = [dense(dtype, channels, taps) for dtype in (model.dtype, *["float32"] * is_kda)]
    for x, weight, states, q_indptr in itertools.product(inputs, weights, histories, (None, INDPTR)):
        warpwave.causal_conv(x, weight, states, PER_TOKEN, q_indptr)

    k, v, gate = serving.rows(key_heads, key_dim), serving.rows(heads, value_dim), serving.rows(heads)
    rates = dense("float32", heads)
    for dtype, q_indptr in itertools.product(("float32", model.dtype), (None, INDPTR)):
        batch = (dense(dtype, PAGES, heads, value_dim, key_dim), PER_TOKEN, q_indptr)
        if is_mamba:
            warpwave.mamba2(v, gate, rates, k, k, *batch)
        else:
            warpwave.delta_rule(k, k, v, serving.rows(heads, key_dim) if is_kda else gate, gate, *batch, a_log=rates)

    if is_mamba:
        x, weight = serving.rows(width), dense(model.dtype, width)
        for z in (x, columns(serving.rows(projected), width)):
            warpwave.gated_rmsnorm(x, z, weight, gate_first=True, groups=key_heads)
    else:
        for z in (v, replace(v, strides=(channels + width, value_dim, 1))):
            warpwave.gated_rmsnorm(v, z, dense(model.dtype, value_dim))
