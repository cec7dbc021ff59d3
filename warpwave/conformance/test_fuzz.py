"""Every op against its oracle: at the edges of the kernels' tiles, and on seeded random calls.

`WARPWAVE_FUZZ_SECONDS` gives each op and back end that long, on wider shapes. `WARPWAVE_FUZZ_SEED` is the first seed.
"""

import itertools
import math
import os
import time

import pytest

from warpwave import NoBackendError
from warpwave.conformance.harness import CASES, OPS, assert_right, assert_same, blank_outputs, check, run, tensors
from warpwave.conformance.targets import is_small
from warpwave.testing.case import EDGES, Fuzz
from warpwave.testing.layouts import Arena, Layout

pytestmark = pytest.mark.ops(*OPS)


@pytest.mark.parametrize("edge", EDGES[1::5] if is_small() else EDGES)
def test_edges(target, op, edge):
    """Each has rows of NaN, of zeros and of masked scores. The second seed brings heavy ties."""
    for seed in (0, 1):
        check(target, op, CASES[op].fuzz(op, Fuzz(seed, CASES[op].dtypes, edge)))


def one_nan(result):
    """The sign and the payload of a NaN mean nothing, and torch's own conversions differ in them."""
    return result.float().masked_fill(result.float().isnan(), math.nan) if result.is_floating_point() else result


def in_any_layout(target, op, fuzz):
    arguments, arena, is_tiled = CASES[op].fuzz(op, fuzz), Arena(), CASES[op].is_tiled
    keeps_rows = is_tiled and fuzz.rare(True, True, True, False)

    def place(tensor, name="out"):
        if keeps_rows and tensor.is_floating_point():
            return arena.place(tensor, Layout(offset=fuzz.pick(0, 16), gap=fuzz.pick(0, 16, 48)), name)
        order = fuzz.pick(None, None, (3, 1, 0, 2), (0, 2, 1, 3))
        return arena.place(tensor, Layout(fuzz.pick(0, 8, 1, 3), fuzz.pick(1, 1, 2), fuzz.pick(0, 8, 1), order), name)

    placed = target.put_all(arguments)
    placed |= {name: place(tensor, name) for name, tensor in tensors(placed).items()}
    results = run(target, op, placed, [*map(place, blank_outputs(target, op, arguments))])
    arena.assert_intact()
    if is_tiled:
        assert_right(op, arguments, results)
    else:
        assert_same(*([*map(one_nan, each)] for each in (results, check(target, op, arguments))))


def test_random_calls(target, op, record_property):
    seconds, first = float(os.environ.get("WARPWAVE_FUZZ_SECONDS") or 0), int(os.environ.get("WARPWAVE_FUZZ_SEED") or 0)
    end, least, served = time.monotonic() + seconds, 2 if is_small() else 10, 0
    for count, seed in enumerate(itertools.count(first), 1):
        try:
            in_any_layout(target, op, Fuzz(seed, CASES[op].dtypes, is_long=seconds > 0))
            served += 1
        except NoBackendError:
            # A library serves only a part of an op, and the next call may be one that it takes.
            if target.has_our_kernels or target.backend == "reference":
                raise
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
        if count >= least and time.monotonic() >= end:
            break
    if not served:
        pytest.skip(f"it declined all {count} calls")
    record_property("calls", served)
