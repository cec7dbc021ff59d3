"""A pytest plug-in that gives every call to AITER's decode, which is right for any batch but slow for long prompts.

The conformance suite's batches are nearly all mixed, so without this it would test little but prefill.
"""

import pytest

from warpwave.backends.aiter import attention


@pytest.fixture(autouse=True)
def always_decode(monkeypatch):
    monkeypatch.setattr(attention, "is_decode", lambda call: True)
