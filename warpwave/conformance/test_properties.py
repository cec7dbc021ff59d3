"""Seeded property tests over shapes, strides and lengths."""

import pytest
import torch
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from warpwave.conformance.batches import FP8_DTYPES, Batch
from warpwave.conformance.examples import (
    DTYPES,
    HEAD_OPS,
    ROW_OPS,
    head_arguments,
    merge_arguments,
    row_arguments,
    sample_arguments,
)
from warpwave.conformance.harness import assert_right, assert_same, blank_outputs, check, run, tensors
from warpwave.conformance.layouts import Arena, Layout
from warpwave.conformance.targets import is_small

# No shrinking: each step of it could compile a kernel, and the examples are small already.
SEEDED = settings(
    max_examples=3 if is_small() else 12,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
SEEDS = st.integers(0, 999)
FLOATS = st.sampled_from(list(DTYPES.values()))
WIDTHS = st.integers(8, 300) | st.integers(1, 80).map(lambda vectors: 8 * vectors)
ANY_LAYOUT = st.builds(
    Layout,
    offset=st.sampled_from([0, 8, 1, 3]),
    step=st.sampled_from([1, 1, 2, 3]),
    gap=st.sampled_from([0, 8, 1]),
    order=st.none() | st.permutations(range(4)),
)
# Rows stay whole and aligned, so that attention compiles nothing new.
ALIGNED_LAYOUT = st.builds(Layout, offset=st.sampled_from([0, 16]), gap=st.sampled_from([0, 16, 48]))


def run_in_drawn_layouts(target, op, arguments, data, layouts):
    arena, placed = Arena(), target.put_all(arguments)

    def place(tensor, name):
        return arena.place(tensor, data.draw(layouts(tensor), label=name), name)

    placed.update({name: place(tensor, name) for name, tensor in tensors(placed).items()})
    results = run(target, op, placed, [place(blank, "out") for blank in blank_outputs(target, op, arguments)])
    arena.assert_intact()
    return results


def assert_layouts_change_no_bit(target, op, arguments, data):
    assert_same(run_in_drawn_layouts(target, op, arguments, data, lambda _: ANY_LAYOUT), check(target, op, arguments))


@pytest.mark.ops(*ROW_OPS)
@SEEDED
@given(leading=st.lists(st.integers(1, 5), max_size=3), width=WIDTHS, dtype=FLOATS, seed=SEEDS, data=st.data())
def test_row_ops(target, op, leading, width, dtype, seed, data):
    assert_layouts_change_no_bit(target, op, row_arguments(op, (*leading, width), dtype, seed), data)


@pytest.mark.ops(*HEAD_OPS)
@SEEDED
@given(tokens=st.integers(1, 20), head_dim=WIDTHS, dtype=FLOATS, seed=SEEDS, data=st.data())
def test_rope_and_append(target, op, tokens, head_dim, dtype, seed, data):
    options = {
        "heads": st.tuples(st.integers(1, 6), st.integers(1, 3)),
        "rotary_dim": st.integers(1, head_dim // 2).map(lambda pairs: 2 * pairs),
        "v_head_dim": st.none() | WIDTHS,
        "page_size": st.integers(1, 9),
        "kv_dtype": st.sampled_from([None, None, *FP8_DTYPES]),
        "norm": st.booleans(),
    }
    arguments = head_arguments(
        op, tokens, dtype, head_dim=head_dim, seed=seed, **data.draw(st.fixed_dictionaries(options))
    )
    if op != "append_kv":
        arguments["interleaved"] = data.draw(st.booleans())
    assert_layouts_change_no_bit(target, op, arguments, data)


@pytest.mark.ops("merge_states")
@SEEDED
@given(shape=st.tuples(st.integers(1, 9), st.integers(1, 5), WIDTHS), dtype=FLOATS, seed=SEEDS, data=st.data())
def test_merge(target, op, shape, dtype, seed, data):
    assert_layouts_change_no_bit(target, op, merge_arguments(shape, dtype, seed), data)


@pytest.mark.ops("sample")
@SEEDED
@given(rows=st.integers(1, 6), vocabulary=st.integers(1, 6000), dtype=FLOATS, seed=SEEDS, data=st.data())
def test_sample(target, op, rows, vocabulary, dtype, seed, data):
    assert_layouts_change_no_bit(target, op, sample_arguments(rows, vocabulary, dtype, seed), data)


# Only variants that other tests compile too. What is drawn is all read at run time.
_VARIANTS = {
    "block": Batch(),
    "csr_page1": Batch(table="csr", page_size=1),
    "ragged": Batch(table="ragged"),
    "fp16": Batch(dtype=torch.float16, head_dim=64),
    "group7": Batch(group=7, head_dim=72),
    "fp8": Batch(kv_dtype=FP8_DTYPES[0], features=["head_scales"]),
    "windows": Batch(features=["both_windows"]),
    "features": Batch(features=["window", "soft_cap", "sinks", "alibi", "mask"]),
}
_REQUESTS = st.tuples(st.integers(0, 5) | st.integers(0, 70), st.integers(0, 70) | st.integers(0, 600))


def attention_layouts(tensor):
    return ALIGNED_LAYOUT if tensor.ndim > 2 else ANY_LAYOUT


@pytest.mark.ops("paged_attention")
@pytest.mark.parametrize("variant", _VARIANTS)
@SEEDED
@given(
    lengths=st.lists(_REQUESTS, min_size=1, max_size=6),
    kv_heads=st.integers(1, 3),
    padding=st.tuples(st.integers(0, 2), st.integers(0, 20)),
    seed=SEEDS,
    data=st.data(),
)
def test_attention(target, variant, lengths, kv_heads, padding, seed, data):
    batch = _VARIANTS[variant].but(lengths=lengths, kv_heads=kv_heads, padding=padding, seed=seed)
    arguments = batch.arguments()
    for name in sorted(arguments.keys() & {"window_left", "window_right"}):
        arguments[name] = data.draw(st.integers(0, 200), label=name)
    assert_right(batch.op, arguments, run_in_drawn_layouts(target, batch.op, arguments, data, attention_layouts))
