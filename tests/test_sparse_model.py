"""A small random DeepSeek V3.2, built from the ops, against transformers' logits."""

import collections
import contextlib

import pytest
import torch

import warpwave
from tests import interpreter
from tests import test_moe_models as dense
from tests.moe_models import PAGE_SIZE, DeepseekV3

NAME, TOP_K = "deepseek_v32", 24
SIZES = {**dense.MODELS["deepseek_v3"][1], "num_hidden_layers": 2, "index_topk": TOP_K, "index_n_heads": 16}
seeded_and_with_no_fallback = dense.seeded_and_with_no_fallback


class DeepseekV32(DeepseekV3):
    """Keeps the positions that each indexer chose, for every token so far, in `chosen`."""

    def __init__(self, theirs, requests, max_length):
        super().__init__(theirs, requests, max_length)
        self.index_caches = self.caches.new_full((*self.caches.shape[:3], self.config.index_head_dim), torch.nan)
        self.chosen = collections.defaultdict(list)

    def mix(self, attention, operands, batch, x, low_rank, positions, slots):
        indexer, cache = attention.indexer, self.index_caches[attention.layer_idx]
        q = indexer.wq_b(low_rank).unflatten(1, (indexer.n_heads, -1))
        k = warpwave.layernorm(indexer.wk(x), indexer.k_norm.weight, indexer.k_norm.bias, indexer.k_norm.eps)
        q, k = warpwave.rope(q, k[:, None], positions, self.cos_sin)
        warpwave.append_indexer(k[:, 0], cache, slots)

        weights = indexer.weights_proj(x).float() * (indexer.n_heads * indexer.head_dim) ** -0.5
        table, *lengths = batch
        scores = weights.new_full((len(x), table.shape[1] * PAGE_SIZE), torch.inf)
        warpwave.indexer_scores(q, weights, cache, *batch, scores=scores)
        self.chosen[indexer].append(warpwave.top_k_indices(scores, TOP_K, *lengths))
        lists = warpwave.top_k_indices(scores, TOP_K, *lengths, page_table=table, page_size=PAGE_SIZE)
        return warpwave.sparse_mla_attention(*operands, lists, scale=attention.scaling)


@pytest.fixture
def run(monkeypatch):
    """Gives our logits, and a function that gives transformers' and the greatest share of keys that it would swap.

    Rounding decides a near tie, as it does among experts. So transformers attends to the keys that we chose.
    """
    models = []
    monkeypatch.setitem(dense.MODELS, NAME, (lambda *given: models.append(DeepseekV32(*given)) or models[0], SIZES))

    def run(device, dtype, within=contextlib.nullcontext):
        theirs, sequences, shares = dense.random_model(NAME, device, dtype), dense.random_sequences(device), []
        with within():
            places, logits, routes = dense.run_ours(NAME, theirs, sequences)

        def follow(indexer, arguments, chosen):
            ours, rows = torch.cat(models[0].chosen[indexer]), chosen.flatten(0, 1).clone()
            shares.append(1 - (ours[:, :, None] == rows[places, None]).any(2)[ours >= 0].float().mean().item())
            # A short row has all its keys either way, and not every release takes -1 as padding.
            rows[places] = torch.where(ours[:, -1:] < 0, rows[places], ours.to(rows.dtype))
            return rows.view_as(chosen)

        def run_theirs(dtype):
            shares.clear()
            return dense.run_theirs(theirs.to(dtype), sequences, places, routes)[0], max(shares)

        for indexer in models[0].chosen:
            indexer.register_forward_hook(follow)
        return logits, run_theirs

    return run


def test_logits_and_keys_match_in_float32(run):
    logits, run_theirs = run("cpu", torch.float32)
    wanted, swapped = run_theirs(torch.float32)
    assert swapped == 0
    torch.testing.assert_close(logits, wanted, rtol=0, atol=1e-4)


@pytest.mark.parametrize("place", ["cpu", "gfx950", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_logits_are_within_16_bit_error(run, place):
    """Against transformers in float32, our error is at most twice that of transformers in bfloat16."""
    if place == "gfx950":
        interpreter.require_toolchain()
        interpreter.launched.clear()
        logits, run_theirs = run("cpu", torch.bfloat16, interpreter.interpreted)
        assert all(name in str(interpreter.launched) for name in ("_indexer", "top_k_indices", "mla_list_slots"))
    else:
        logits, run_theirs = run(place, torch.bfloat16)
    (rounded, _), (exact, swapped) = run_theirs(torch.bfloat16), run_theirs(torch.float32)
    ours, usual = logits - exact, rounded - exact
    assert swapped < 0.02
    assert ours.norm() <= 2 * usual.norm() and ours.abs().max() <= 2 * usual.abs().max()
