"""Finding out which back end serves each op of a model."""

from collections.abc import Callable
from typing import Any, TypeVar

import warpwave

Result = TypeVar("Result")


class BackendLog:
    """`log(op, *args)` is `op(*args)`, after asking `warpwave.explain` about each new shape of call."""

    def __init__(self) -> None:
        self.backends: dict[str, set[str]] = {}
        self._seen: set[tuple[str, tuple[int, ...]]] = set()

    def __call__(self, op: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
        key = (op.__name__, args[0].shape)
        if key not in self._seen:
            self._seen.add(key)
            explanation = warpwave.explain(op, *args, **kwargs)
            self.backends.setdefault(explanation.op, set()).add(explanation.backend or "none")
        return op(*args, **kwargs)
