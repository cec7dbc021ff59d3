"""The indexer's scores and its cache."""

import pytest
import torch

import warpwave
from warpwave.conformance.harness import assert_same, check, expected, run
from warpwave.ops.attention.batches import Batch
from warpwave.ops.attention.tests.test_attention_memory import GARBAGE
from warpwave.ops.indexer.cases import append_arguments, scores_arguments, with_whole_numbers
from warpwave.testing.accuracy import assert_same_bits
from warpwave.testing.case import FP8_DTYPES, Random
from warpwave.testing.layouts import Arena

SCORES, E4M3 = "indexer_scores", FP8_DTYPES[0]
pytestmark = pytest.mark.ops(SCORES)

# Decode, a draft, a whole prompt, an empty request, one with no keys, and one with more queries than keys.
MIXED = Batch(((1, 150), (3, 66), (5, 5), (0, 0), (1, 0), (4, 2)), group=3, padding=(1, 2))


def assert_exact(target, arguments):
    arguments = with_whole_numbers(arguments)
    (wanted,) = expected(SCORES, arguments, torch.float64)
    assert torch.equal(run(target, SCORES, target.put_all(arguments))[0].cpu().double(), wanted)


def test_a_lone_score_whose_terms_cancel_is_within_their_rounding(target):
    arguments = scores_arguments(Batch([(1, 1)], group=40, kv_dtype=E4M3))
    arguments["q"][:, 20:], arguments["weights"][:, 20:] = arguments["q"][:, :20], -arguments["weights"][:, :20]
    arguments["q"] = arguments["q"].to(E4M3)
    (size,) = expected(SCORES, arguments | {"weights": arguments["weights"].abs()}, torch.float64)
    (scores,) = run(target, SCORES, target.put_all(arguments))
    assert scores[0, 0].abs().item() <= torch.finfo(torch.float32).eps * size[0, 0] > 0


def paged_as_in_vllm(target, arguments):
    """On the device: a page has the bytes of all its keys, and then their scales."""
    parts = [arguments[name].contiguous().view(torch.uint8).flatten(1) for name in ("k_cache", "k_scales")]
    pages = target.put(torch.cat(parts, dim=1))
    keys, scales = pages.tensor_split([parts[0].shape[1]], dim=1)
    views = {"k_cache": keys.view(E4M3).unflatten(1, (-1, 128)), "k_scales": scales.view(torch.float32)}
    return pages, target.put_all(arguments) | views


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("heads", "head_dim", "queries", "keys"),
    [
        (64, 128, E4M3, E4M3),
        (32, 128, torch.bfloat16, None),
        (20, 64, torch.bfloat16, FP8_DTYPES[1]),
    ],
)
def test_heads_and_formats(target, heads, head_dim, queries, keys):
    arguments = scores_arguments(MIXED.but(group=heads, head_dim=head_dim, kv_dtype=keys, page_size=64))
    arguments["q"] = arguments["q"].to(queries)
    check(target, SCORES, arguments)
    assert_exact(target, arguments)


@pytest.mark.smoke
@pytest.mark.parametrize(("heads", "head_dim", "dtype"), [(64, 128, E4M3), (20, 64, FP8_DTYPES[1])])
def test_allow_fp8_has_the_stated_error(target, heads, head_dim, dtype):
    arguments = scores_arguments(MIXED.but(group=heads, head_dim=head_dim, kv_dtype=dtype))
    arguments |= {"q": arguments["q"].to(dtype), "scores": arguments["scores"].zero_(), "allow_fp8": True}
    assert_exact(target, arguments)
    (wanted,), (scores,) = expected(SCORES, arguments, torch.float64), run(target, SCORES, target.put_all(arguments))
    assert (scores.cpu() - wanted).norm() < 1e-3 * wanted.norm()


def test_allow_fp8_changes_nothing_for_other_queries(target):
    arguments = scores_arguments(MIXED.but(kv_dtype=E4M3))
    assert_same(check(target, SCORES, arguments | {"allow_fp8": True}), check(target, SCORES, arguments))


@pytest.mark.parametrize("page_size", [1, 24])
def test_tiles_that_cross_pages(target, page_size):
    assert_exact(target, scores_arguments(MIXED.but(page_size=page_size, kv_dtype=E4M3)))


def test_more_requests_than_a_wave_has_lanes(target):
    assert_exact(target, scores_arguments(MIXED.but(lengths=[(i % 3, 1 + 7 * i % 90) for i in range(140)])))


def test_decode_needs_no_q_indptr_and_a_query_has_the_same_bits_in_any_batch(target):
    arguments = scores_arguments(MIXED.but(padding=(0, 0)))
    first = {name: arguments[name][:1] for name in ("q", "weights", "page_table", "kv_lens", "scores")}
    alone = check(target, SCORES, {**arguments, **first, "q_indptr": None})
    assert_same(alone, [check(target, SCORES, arguments)[0][:1]])


def test_vllms_pages(target):
    arguments = scores_arguments(MIXED.but(kv_dtype=E4M3))
    assert_same(run(target, SCORES, paged_as_in_vllm(target, arguments)[1]), check(target, SCORES, arguments))


def test_keys_past_the_last_column_are_left_out(target):
    arguments, arena = scores_arguments(MIXED), Arena()
    narrow = arena.place_all(target.put_all({**arguments, "scores": arguments["scores"][:, :65]}))
    assert_same(run(target, SCORES, narrow), [check(target, SCORES, arguments)[0][:, :65]])
    arena.assert_intact()


@pytest.mark.parametrize("name", ["page_table", "kv_lens", "q_indptr"])
def test_garbage_touches_nothing_outside_and_spares_the_first_request(target, name):
    arguments = scores_arguments(MIXED)
    (wanted,) = check(target, SCORES, arguments)
    for garbage in (*GARBAGE, 5000):
        spoiled, arena = arguments[name].long().index_fill(0, torch.tensor(2), garbage), Arena()
        (scores,) = run(target, SCORES, arena.place_all(target.put_all({**arguments, name: spoiled})))
        arena.assert_intact()
        assert name == "q_indptr" or torch.equal(scores[:2], wanted[:2])


@pytest.mark.parametrize("name", ["k_cache", "page_table"])
def test_lengths_with_nowhere_to_point(target, name):
    arguments = scores_arguments(MIXED)
    emptied = arguments[name][:0] if name == "k_cache" else arguments[name][:, :0]
    assert_same(run(target, SCORES, target.put_all({**arguments, name: emptied})), [arguments["scores"]])


@pytest.mark.big
@pytest.mark.parametrize(
    "lengths", [[(1, 163840), *[(2, 900)] * 30], [(700, 9000), (1, 30000), (300, 300)], [(66, 8000)] * 4]
)
def test_batches_with_long_spans(target, lengths):
    if not target.is_gpu:
        pytest.skip("too many keys for a CPU")
    arguments = scores_arguments(MIXED.but(lengths=lengths, group=64, kv_dtype=E4M3, page_size=64))
    for allow_fp8 in (False, True):
        assert_exact(target, {**arguments, "q": arguments["q"].to(E4M3), "allow_fp8": allow_fp8})


@pytest.mark.ops("append_indexer")
def test_the_append_writes_vllms_bytes(target, op):
    arguments = append_arguments(6, Random(0, torch.bfloat16), E4M3)
    # On a power of two, just over it, and under the least scale.
    largest, scales = torch.tensor([448, 450, 1e-6, 0]), torch.tensor([0.0, 1, -22, -22]).exp2()
    k, slots = arguments["k"][:4], arguments["slots"][:4]
    k.copy_(k.float().tanh() * largest[:, None])[:, 77] = largest
    arguments["slots"][4:] = torch.tensor([-1, 16])
    pages, placed = paged_as_in_vllm(target, arguments)
    wanted = pages.cpu().clone()
    for key, scale, slot in zip(k, scales, slots.tolist(), strict=True):
        page, row = divmod(slot, 4)
        wanted[page, 128 * row :][:128] = (key.float() / scale).to(E4M3).view(torch.uint8)
        wanted[page, 4 * 128 + 4 * row :][:4] = scale[None].view(torch.uint8)
    run(target, op, placed)
    assert_same_bits(pages, wanted)


def test_an_fp8_cache_needs_its_scales():
    with pytest.raises(TypeError, match="k_scales is None"):
        warpwave.indexer_scores(**scores_arguments(MIXED.but(kv_dtype=E4M3)) | {"k_scales": None})
