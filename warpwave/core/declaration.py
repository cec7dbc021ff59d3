"""What an op says of itself. Generic code knows an op by this alone."""

import functools
import importlib
import importlib.util
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from warpwave.core import axes
from warpwave.core.axes import Arguments, Axes, Dim, Shapes
from warpwave.core.call import Call, Spec
from warpwave.core.checks import Checks
from warpwave.core.contents import Contents
from warpwave.core.devices import Device
from warpwave.core.overlap import check_overlap
from warpwave.core.tensors import ALIGNMENT, TensorInfo

SCRATCH = ("workspace", "schedule")
"""Arguments whose contents are private to each back end."""

Kinds: TypeAlias = Mapping[str, Callable[[Call], bool]]
"""An op's kinds of work, which back ends are timed and chosen by. A call is of the first whose test it meets.

A test reads only the signature, and must work on traced sizes. The last holds for every call.
"""
_ONE_KIND: Kinds = {"any": lambda call: True}

OPS: dict[str, "Declaration"] = {}
COMPOSITES: dict[str, tuple[str, frozenset[str]]] = {}
"""The public functions that make several calls: the op of each one's main pass, and the features that it uses."""


class Declaration:
    def __init__(
        self,
        name: str,
        parameters: str,
        validate: Callable[[Checks], None],
        *,
        axes: Axes,
        outputs: Mapping[str, tuple[str, ...]] = {},
        updates: str = "",
        features: str = "",
        brings: Mapping[str, str] = {},
        check_contents: Callable[[Contents], None] | None = None,
        live: str = "",
        plans: str | None = None,
    ) -> None:
        """Names are separated by spaces. The op's family is the folder of `validate`.

        Args:
            outputs: each tensor that is written whole, with the inputs that it may replace.
            updates: the tensors that are written in part, or added to.
            features: the optional behaviours, which a back end must list to be given.
            brings: the parameters that each feature added after the op's release. A plug-in that predates it gets none.
            check_contents: reads the index tensors back, in the checked mode.
            live: the integers that change with every call, and go straight to the kernel.
            plans: the op whose `schedule` this one writes. Unlike others, it runs with an empty first argument.
        """
        self.name, self.parameters, self._validate = name, parameters.split(), validate
        self.family = validate.__module__.rpartition(".")[0]
        self.axes = {name: words for names, words in {"workspace": "bytes", **axes}.items() for name in names.split()}
        self.updates, self.features, self.live = (tuple(names.split()) for names in (updates, features, live))
        written = [*self.updates, *{"workspace"}.intersection(self.parameters)]
        self.outputs = {**outputs, **dict.fromkeys(written, ())}
        self._brings = {feature: names.split() for feature, names in brings.items()}
        self._check_contents, self.plans = check_contents, plans
        self.forget()
        OPS[name] = self

    def forget(self) -> None:
        """Starts afresh, where a subclass remembers calls."""

    def known_to(self, features: Collection[str], arguments: Arguments) -> Arguments:
        """Less those that only other features brought."""
        unknown = {name for feature, names in self._brings.items() if feature not in features for name in names}
        unknown.difference_update(*(self._brings.get(feature, ()) for feature in features))
        return {name: value for name, value in arguments.items() if name not in unknown}

    def dims(self, arguments: Arguments, name: str) -> tuple[Dim, ...]:
        words = self.axes.get(name, "")
        leading = getattr(arguments[self.parameters[0]], "ndim", 1) - 1
        return axes.parse(words if isinstance(words, str) else words(arguments), leading)

    def shapes(self, given: Arguments) -> Shapes:
        arguments = {name: given.get(name) for name in self.parameters}
        return Shapes(arguments, functools.partial(self.dims, arguments))

    def validated(self, arguments: Sequence[Any], device_at: Callable[[tuple[str, int]], Device]) -> Call:
        """Takes a value for each parameter. Raises TypeError or ValueError."""
        checks = Checks(self.name, dict(zip(self.parameters, arguments, strict=True)), self.dims)
        self._validate(checks)
        checks.workspace()
        place = checks.one_place()
        for name in filter(checks.given, self.outputs):
            if checks[name].is_read_only:
                checks.fail(name, "is read-only", "a tensor that can be written")
        check_overlap(checks, self.outputs)
        dtype = checks[self.parameters[0]].dtype
        spec = Spec(self.name, device_at(place), dtype, frozenset(checks.features), checks.head_dims)
        return Call(spec, checks.arguments)

    def imagined(self, given: Arguments, device: Device) -> Call:
        """The call on stand-ins that keep only their alignment, and lie too far apart to overlap at any size."""
        arguments = [
            replace(x, address=(slot + 1 << 56) + x.address % ALIGNMENT) if isinstance(x, TensorInfo) else x
            for slot, x in enumerate(map(given.get, self.parameters))
        ]
        return self.validated(arguments, lambda _: device)

    def part(self, name: str) -> Any:
        """A module of the op's family."""
        return importlib.import_module(f"{self.family}.{name}")

    @functools.cached_property
    def kinds(self) -> Kinds:
        """From `KINDS` in the family's `work.py`, if it has them."""
        listed = self.part("work").KINDS if importlib.util.find_spec(f"{self.family}.work") else {}
        return next((kinds for ops, kinds in listed.items() if self.name in ops.split()), _ONE_KIND)

    def kind_of_work(self, call: Call) -> str:
        return next(kind for kind, holds in self.kinds.items() if holds(call))


def parts(name: str) -> list[Any]:
    """That module of every family."""
    return list(dict.fromkeys(op.part(name) for op in OPS.values()))


def planner_of(op: str) -> Declaration | None:
    return next((each for each in OPS.values() if each.plans == op), None)


def declared(name: str) -> Declaration:
    """The op of a public function, or that of its main pass."""
    return OPS[COMPOSITES[name][0] if name in COMPOSITES else name]
