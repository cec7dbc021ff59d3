"""The top-k that returns indices."""

import math

import pytest
import torch

from warpwave.conformance.harness import assert_same, check, run
from warpwave.ops.attention.batches import Batch
from warpwave.ops.attention.tests.test_attention_memory import GARBAGE
from warpwave.ops.indexer.cases import top_k_arguments
from warpwave.testing.case import Random
from warpwave.testing.layouts import Arena

TOP_K = "top_k_indices"
pytestmark = pytest.mark.ops(TOP_K)

MIXED = Batch(((1, 150), (3, 26), (0, 0), (1, 0), (4, 2)), torch.float32, padding=(1, 2))


@pytest.mark.parametrize(
    ("top_k", "wanted"),
    [
        (1, [7]),
        (2, [2, 7]),
        (4, [1, 2, 6, 7]),
        (6, [1, 2, 4, 5, 6, 7]),
        (7, [0, 1, 2, 4, 5, 6, 7]),
        (10, [*range(9), -1]),
    ],
)
def test_ties_zeros_nan_and_infinities(target, top_k, wanted):
    scores = torch.tensor([[math.nan, -0.0, 1e-40, -math.inf, 0.0, -1e38, 1e-40, math.inf, -math.nan]])
    assert check(target, TOP_K, {"scores": scores, "top_k": top_k})[0].tolist() == [wanted]


def test_scores_on_either_side_of_the_histograms_bins(target):
    """Each row is one longer, so each of the scores, and of their ties, is at some time the last that is chosen."""
    sizes = torch.tensor([1, 1 << 20, 0x3F800000, 0x7F7FFFFF], dtype=torch.int32)[:, None] + torch.arange(-1, 2).int()
    sizes = sizes.flatten().view(torch.float32)
    rising = torch.cat([-sizes.flip(0), sizes]).repeat_interleave(3)
    lengths = torch.arange(1, len(rising) + 1)
    for top_k in (1, 2, 5):
        check(target, TOP_K, {"scores": rising.repeat(len(rising), 1), "top_k": top_k, "kv_lens": lengths})


@pytest.mark.smoke
def test_2048_of_long_rows(target):
    """Whatever lies past a row's length would win."""
    scores, lengths = Random(0).normal(4, 20000), torch.tensor([20000, 2047, 2048, 2049])
    scores[1:, 2049:] = math.inf
    check(target, TOP_K, {"scores": scores, "top_k": 2048, "kv_lens": lengths}, on_host=True)


@pytest.mark.parametrize("width", [9000, pytest.param(163840, marks=pytest.mark.big)])
def test_rows_whose_scores_crowd_together(target, width):
    """More of them share their leading bits than a block can list."""
    noise = Random(0).normal(width)
    scores = torch.stack([1000 + noise, torch.zeros(width), torch.full((width,), math.nan), (noise > 1.5).float()])
    (out,) = check(target, TOP_K, {"scores": scores, "top_k": 2048})
    assert out[1].tolist() == out[2].tolist() == [*range(2048)]


def test_a_batch_gives_positions_or_slots(target):
    arguments = top_k_arguments(MIXED, 25)
    (slots,) = check(target, TOP_K, arguments)
    (positions,) = check(target, TOP_K, {**arguments, "page_table": None, "page_size": None})
    assert (positions >= 0).sum(1).tolist() == (slots >= 0).sum(1).tolist() == [0, 25, 24, 25, 25, 0, 0, 0, 1, 2, 0, 0]


def test_a_missing_page_gives_padding_and_out_may_be_int64(target):
    table, out = torch.tensor([[5, -1, 2]]), target.put(torch.zeros(1, 5, dtype=torch.int64))
    arguments = {"scores": torch.tensor([[0.0, 1, 2, 3, 4, 5]]), "top_k": 5, "page_table": table, "page_size": 2}
    assert run(target, TOP_K, target.put_all(arguments), [out])[0].tolist() == [[11, -1, -1, 4, 5]]


@pytest.mark.parametrize("emptied", ["page_table", "kv_lens"])
def test_nothing_to_choose_from(target, emptied):
    arguments = top_k_arguments(MIXED, 3)
    if emptied == "kv_lens":
        arguments |= {name: arguments[name][:-5] for name in ("kv_lens", "q_indptr", "page_table")}
    else:
        arguments[emptied] = arguments[emptied][:, :0]
    assert run(target, TOP_K, target.put_all(arguments))[0].eq(-1).all()


@pytest.mark.parametrize("name", ["page_table", "kv_lens", "q_indptr"])
def test_garbage_touches_nothing_outside_and_spares_the_first_request(target, name):
    arguments = top_k_arguments(MIXED.but(lengths=((1, 150), (1, 26), (1, 30)), padding=(0, 0)), 25)
    (wanted,) = check(target, TOP_K, arguments)
    for garbage in (*GARBAGE, 5000):
        spoiled, arena = arguments[name].long().index_fill(0, torch.tensor(2), garbage), Arena()
        placed = arena.place_all(target.put_all({**arguments, name: spoiled}))
        (out,) = run(target, TOP_K, placed, [arena.place(torch.zeros_like(wanted))])
        arena.assert_intact()
        if name != "q_indptr":
            assert_same([out[:2]], [wanted[:2]])
