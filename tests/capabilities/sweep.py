"""A pytest plug-in that self-checks every variant that the conformance suite launches, to look for false alarms:

pytest -p tests.capabilities.sweep warpwave/conformance                                     on a GPU
pytest -p tests.capabilities.sweep -p tests.interpreter.conformance warpwave/conformance    with none

A test fails if a check of its calls finds a fault or can't be made.
"""

import contextlib

import pytest
import torch

from tests.capabilities.support import checking_on_the_interpreter
from warpwave.core.declaration import OPS
from warpwave.runtime import registry, self_check
from warpwave.runtime.self_check import trial

_checked = set()


@pytest.fixture(autouse=True)
def every_variant_checked(request, monkeypatch, record_property):
    if "interpreted_gpu" in request.fixturenames:
        # Set up first, so that it is still there for the checks.
        request.getfixturevalue("interpreted_gpu")
    calls = {}

    def choose(call, arguments, requested):
        choice = registry.choose(call.spec, call, requested, loads=True)
        has_empty_pool = OPS[call.spec.op].shapes(call.arguments).sizes.get("pages") == 0
        if choice.recipe and not has_empty_pool:
            key = (call.spec, call.get("schedule") is None, choice.recipe.variants)
            calls[key] = (call, choice.backend, choice.recipe)
        return choice

    monkeypatch.setattr(self_check, "choose", choose)
    yield
    new = {key: asked for key, asked in calls.items() if key not in _checked}
    _checked.update(new)
    record_property("self_checks", len(new))
    with contextlib.nullcontext() if torch.cuda.is_available() else checking_on_the_interpreter():
        assert [(asked[0].spec, fault) for asked in new.values() if (fault := trial.find_fault(*asked))] == []


def pytest_terminal_summary(terminalreporter):
    reports = (report for kind in terminalreporter.stats.values() for report in kind)
    ends = [dict(report.user_properties) for report in reports if getattr(report, "when", None) == "teardown"]
    terminalreporter.line(f"{sum(end.get('self_checks', 0) for end in ends)} self-checks")
