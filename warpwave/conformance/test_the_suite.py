"""The suite's own instruments: they must pass what is right, and catch what is wrong."""

import math
from unittest import mock

import pytest
import torch

from warpwave import NoBackendError
from warpwave.conformance import test_fuzz
from warpwave.conformance.targets import Target
from warpwave.testing.accuracy import assert_accurate, assert_same_bits
from warpwave.testing.layouts import LAYOUTS, Arena


@pytest.mark.parametrize(("came", "wanted"), [(math.nan, 1), (1, math.nan), (math.inf, 1), (-1e30, -math.inf)])
def test_the_tolerance_is_strict_about_nan_and_infinity(came, wanted):
    exact = torch.tensor([wanted, 1], dtype=torch.float64)
    with pytest.raises(AssertionError, match="1 of 2 elements are wrong"):
        assert_accurate(torch.tensor([came, 1.0]), exact, torch.tensor([math.inf, 1]))


def test_bits_tell_the_zeros_apart():
    with pytest.raises(AssertionError, match="differ"):
        assert_same_bits(torch.tensor([0.0]), torch.tensor([-0.0]))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("distance", [-1, 1000])
def test_the_arena_sees_a_stray_write(layout, distance):
    arena = Arena()
    view = arena.place(torch.ones(3, 5), LAYOUTS[layout]).zero_()
    arena.assert_intact()
    view.as_strided((1,), (1,), view.storage_offset() + distance).zero_()
    with pytest.raises(AssertionError, match="outside out"):
        arena.assert_intact()


def test_the_fuzz_goes_on_past_a_call_that_a_library_declines_but_not_one_of_ours(monkeypatch):
    monkeypatch.delenv("WARPWAVE_FUZZ_SECONDS", raising=False)
    call, record = mock.Mock(), mock.Mock()
    monkeypatch.setattr(test_fuzz, "in_any_layout", call)
    call.side_effect = [NoBackendError("declined"), *[None] * 10]
    test_fuzz.test_random_calls(Target("torch_mm"), test_fuzz.OPS[0], record)
    record.assert_called_once_with("calls", call.call_count - 1)
    call.side_effect = NoBackendError("declined")
    with pytest.raises(NoBackendError):
        test_fuzz.test_random_calls(Target("cuda"), test_fuzz.OPS[0], record)
