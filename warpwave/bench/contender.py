"""One way to compute a workload."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from warpwave.bench.inputs import Inputs
from warpwave.bench.timing import Thunk

Role: TypeAlias = Literal["ours", "variant", "peer", "aside"]
"""Ratios compare `ours` with the fastest `peer`. A `variant` is ours in another mode, and an `aside`
solves an easier problem, such as attention with no pages."""

Bind: TypeAlias = Callable[[Inputs], Thunk]
"""Makes the call to be timed, on one copy of the inputs."""


@dataclass(frozen=True)
class Contender:
    name: str
    role: Role
    prepare: Callable[[Inputs], Bind]
    """Does what is left out of the time, such as planning, once for all copies."""


def with_no_plan(name: str, role: Role, bind: Bind) -> Contender:
    return Contender(name, role, lambda _: bind)
