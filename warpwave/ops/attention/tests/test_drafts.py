"""Batches of equal requests of 9 to 512 rows, which Hopper chooses kernels for, and others with the same shapes."""

import pytest
import torch

from warpwave.conformance.harness import assert_right, assert_same, check, run
from warpwave.ops.attention.batches import Batch
from warpwave.ops.attention.cases import plan_for
from warpwave.testing.case import FP8_DTYPES
from warpwave.testing.layouts import LAYOUTS, Arena

pytestmark = pytest.mark.ops("paged_attention")

PAGED = "paged_attention"
E4M3, E5M2 = FP8_DTYPES
DRAFTS = Batch([(8, 700), (8, 8), (8, 129), (8, 0), (8, 301)])
FP8 = DRAFTS.but(kv_dtype=E4M3, features=["head_scales"])
BATCHES = {
    "20_rows": Batch([(5, keys) for keys in (3, 16, 127, 128, 257)]),
    "12_rows": Batch([(3, keys) for keys in (3, 700, 129)]),
    "12_rows_in_the_mean": Batch([(1, 300), (7, 500), (1, 9)]),
    "32_rows": DRAFTS,
    "64_rows": Batch([(16, 400), (16, 333)], kv_heads=3),
    "68_rows": Batch([(17, 400), (17, 33)], kv_heads=1),
    "132_rows": Batch([(33, 420), (33, 40)], kv_heads=1),
    "one_long_request": Batch([(9, 1700)], kv_heads=1),
    "uneven": Batch([(1, 300), (17, 500), (0, 9), (16, 270), (4, 4)], padding=(1, 1)),
    "e4m3": FP8,
    "fp8_queries": FP8.but(features=["fp8_q", "head_scales"]),
    "window": DRAFTS.but(features=["window"]),
    "all": DRAFTS.but(features=["window", "soft_cap", "sinks", "alibi", "mask"]),
    "ranges": DRAFTS.but(features=["ranges"]),
    "ragged": DRAFTS.but(table="ragged"),
    "pages_of_1": DRAFTS.but(table="csr", page_size=1),
}
# The last tile of each has rows for one warpgroup.
TILES = Batch([(12, 12 + 397 * i % 1500) for i in range(12)], group=12, kv_heads=1)
BIG_BATCHES = {
    "tiles": TILES,
    "tiles_head64": TILES.but(head_dim=64, features=["window"]),
    "tiles_head256": TILES.but(head_dim=256),
    "tiles_e4m3": TILES.but(kv_dtype=E4M3),
    "tiles_among_decodes": TILES.but(lengths=[(134, 900), (0, 50), *[(1, 1700), (1, 0)] * 5]),
    "more_tiles_than_multiprocessors": TILES.but(lengths=[(12, 12 + 37 * i % 290) for i in range(70)], head_dim=64),
    "many_requests": Batch([(6, 6 + 37 * i % 290) for i in range(150)], kv_heads=1),
    "512_rows": Batch([(16, 1500), (16, 16)], group=32, kv_heads=1),
    "uneven_tiles": Batch([(70, 900), (1, 300), (49, 50)], features=["window"]),
    "long_window": Batch([(8, 3000), (8, 1500)], features=["both_windows"]),
    "tree": Batch([(7, 900), (7, 200)], features=["tree"]),
    "group32_head256": DRAFTS.but(lengths=[(2, 500), (2, 70)], group=32, kv_heads=1, head_dim=256),
    "e4m3_head256": FP8.but(head_dim=256, page_size=64),
    "e5m2_fp16_head64": FP8.but(kv_dtype=E5M2, dtype=torch.float16, head_dim=64, page_size=3),
}


@pytest.mark.parametrize("name", [*BATCHES, *(pytest.param(name, marks=pytest.mark.big) for name in BIG_BATCHES)])
def test_drafts(target, name):
    batch = (BATCHES | BIG_BATCHES)[name]
    check(target, batch.op, batch.arguments())


def test_each_key_of_a_long_draft_counts_once(target):
    arguments = Batch([(8, 2500), (8, 1100)], kv_heads=1).arguments()
    arguments["q"].zero_()
    _, lse = run(target, PAGED, target.put_all(arguments))
    assert lse[:, 0].double().exp().round().tolist() == [*range(2493, 2501), *range(1093, 1101)]


def test_a_wide_group_with_one_query_each(target):
    arguments = Batch([(1, 600), (1, 0), (1, 70)], group=64, kv_heads=1, head_dim=64).arguments()
    check(target, PAGED, {**arguments, "q_indptr": None})


@pytest.mark.parametrize("batch", [DRAFTS, pytest.param(TILES, marks=pytest.mark.big)], ids=["stream", "tiles"])
def test_a_plan_of_drafts_serves_any_layout(target, batch):
    """The plan is made before the layout is known, and an unaligned cache takes other kernels."""
    arguments = batch.arguments()
    plan, rest = plan_for(target, target.put_all(arguments))
    assert_same(plan.run(**rest), check(target, PAGED, arguments))
    assert_right(PAGED, arguments, plan.run(**{**rest, "k_cache": Arena().place(rest["k_cache"], LAYOUTS["stepped"])}))


@pytest.mark.parametrize("size", [2**12, 2**19])
def test_drafts_in_a_small_workspace(target, size):
    check(target, PAGED, {**DRAFTS.arguments(), "workspace": torch.empty(size, dtype=torch.uint8)})
