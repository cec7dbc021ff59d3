"""The choice of a back end for a call that is about to run."""

from collections.abc import Mapping
from typing import Any

from warpwave import registry
from warpwave.call import Call


def choose(call: Call, arguments: Mapping[str, Any], requested: str | None) -> registry.Choice:
    return registry.choose(call.spec, call, requested, loads=True)
