"""An emulator for `warpwave certify` under which `rope` crashes its process once, and `scale` is wrong in float16."""

import os
import signal

import pytest
import torch

import warpwave

pytest_plugins = ["tests.interpreter.conformance"]


def pytest_collection_modifyitems(items):
    names = ("-rope-", "-scale-", "-rmsnorm-")
    items[:] = [item for item in items if item.originalname == "test_each_dtype" and any(x in item.name for x in names)]


@pytest.fixture(autouse=True)
def faults(monkeypatch):
    rope, scale = warpwave.rope, warpwave.scale

    def crashing_rope(q, **rest):
        return os.kill(os.getpid(), signal.SIGKILL) if q.dtype == torch.float16 else rope(q, **rest)

    monkeypatch.setattr(warpwave, "rope", crashing_rope)
    monkeypatch.setattr(warpwave, "scale", lambda x, **rest: scale(x + (x.dtype == torch.float16), **rest))
