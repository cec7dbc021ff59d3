"""The path from a public function to a back end."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, cast

from warpwave.core import settings
from warpwave.core.call import Call
from warpwave.core.contents import Contents
from warpwave.core.declaration import OPS, Declaration
from warpwave.core.devices import Device
from warpwave.core.errors import out_of_memory
from warpwave.core.tensors import Tensor, TensorInfo, allocate, describe, is_tensor, is_torch
from warpwave.jit.launcher import RecipeTable, device_at, launcher_for
from warpwave.runtime import api_log, frameworks, recording, registry, self_check, streams, torch_on_rocm
from warpwave.runtime.templates import sized_integers, template_of
from warpwave.runtime.tracing import run_while_tracing, traced_as

_modules = sys.modules
_dry_run: ContextVar[Callable[["Op", Sequence[Any]], None] | None] = ContextVar("dry_run", default=None)
"""Within `dry_run`, what takes each call in place of a back end."""


def _knows_no_call(*arguments: Any) -> bool:
    return False


@run_while_tracing
def _define_for_torch(name: str) -> None:
    from warpwave.runtime import torch_library

    op = OPS[name]
    # Looked up at each call, as it is in an eager one.
    torch_library.define(name, op.parameters, op.outputs, lambda *arguments: op_named(name).run(*arguments))


def _run_in_graph(op: "Op", *arguments: Any) -> None:
    from warpwave.runtime import torch_library

    _define_for_torch(op.name)
    torch_library.call(op.name, op.parameters, op.outputs, arguments)


class Op(Declaration):
    """An op's declaration, and the recipes of the calls that it has seen."""

    # With no default, as a class attribute of the same name slows the look-up in every warm call.
    _table: RecipeTable | None
    _run_if_known: Callable[..., bool]

    def forget(self) -> None:
        """Drops the recipes, so that the next call reads the settings again."""
        self._table, self._run_if_known = None, _knows_no_call

    @traced_as(_run_in_graph)
    def run(self, *arguments: Any) -> None:
        """Takes the parameters in order, then the name of a back end or None."""
        # A process that has neither framework skips the look at each argument.
        if ("cupy" in _modules or "jax" in _modules) and (guest := frameworks.guest_among(arguments)):
            guest.run(
                self.name, dict(zip((*self.parameters, "backend"), arguments, strict=True)), self.outputs, self.run
            )
            return
        try:
            if self._run_if_known(*arguments):
                return
        except MemoryError as error:
            raise out_of_memory(self.name, error) from None
        except BufferError:
            # tvm-ffi takes no read-only array, which the cold path can serve.
            pass
        except Exception:
            # tvm-ffi could not convert an argument, or the launch failed. For the first we have better words.
            self._validated(arguments, None)
            raise
        self._run_cold(arguments)

    def allocate(
        self,
        name: str,
        like: Tensor,
        shape: tuple[int, ...] | None = None,
        dtype: str | None = None,
        zeroed: bool = False,
    ) -> Tensor:
        """An output beside the argument `name`, of the same framework."""
        output = allocate(like, shape, dtype, zeroed)
        if output is not None:
            return output
        try:
            output = frameworks.allocate_beside(like, shape, dtype, zeroed)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}; expected tensors of a framework that can hold the result") from None
        if output is None:
            self.shape(name, like)
            raise TypeError(f"{self.name}: can't allocate an output beside a {type(like).__name__}; expected out=")
        return output

    def shape(self, name: str, tensor: Tensor, ndim: int | None = None) -> tuple[int, ...]:
        """The shape of an argument, for sizing an output ahead of validation."""
        if not is_tensor(tensor):
            raise TypeError(f"{self.name}: {name} is a {type(tensor).__name__}; expected a tensor")
        shape = tensor.shape if hasattr(tensor, "shape") else describe(tensor).shape
        if ndim is not None and len(shape) != ndim:
            raise ValueError(f"{self.name}: {name} has shape {list(shape)}; expected {ndim} dimensions")
        return shape

    def pair(self, out: object) -> tuple[Tensor, Tensor]:
        """The `out` of an op with two results. Either may be None, to have it allocated."""
        if out is None:
            return None, None
        if not isinstance(out, (tuple, list)) or len(out) != 2:
            raise TypeError(f"{self.name}: out is a {type(out).__name__}; expected a pair of tensors")
        return out[0], out[1]

    def check_contents(self, named: Mapping[str, Any]) -> None:
        """Reads the index tensors of a valid call back, and raises ValueError for a bad entry."""
        if self._check_contents:
            sizes = self.shapes({name: _stand_in(value) for name, value in named.items()}).sizes
            with streams.torch_beside(named[self.parameters[0]]):
                self._check_contents(Contents(self.name, named, sizes))

    def _validated(self, arguments: Sequence[Any], device: Device | None) -> Call:
        return self.validated(arguments[:-1], lambda place: device or device_at(place))

    def _run_cold(self, arguments: Sequence[Any]) -> None:
        if note := _dry_run.get():
            note(self, arguments)
            return
        with api_log.logged(self, arguments) as log:
            call = self._validated(arguments, None)
            with streams.pinned(arguments[0], call[self.parameters[0]].place):
                if log:
                    log.note_inputs(call, arguments[-1])
                self._serve(call, arguments, log)

    def _serve(self, call: Call, arguments: Sequence[Any], log: api_log.LoggedCall | None) -> None:
        requested, first = arguments[-1], call[self.parameters[0]]
        if first.numel == 0 and not self.plans:
            registry.choose(call.spec, None, requested)
            return
        given = zip(self.parameters, arguments[:-1], strict=True)
        named = {name: value if isinstance(call[name], TensorInfo) else call[name] for name, value in given}
        recording.note(call, requested)
        if call.device.vendor == "amd" and is_torch(arguments[0]):
            torch_on_rocm.follow_current_stream(call.device.index)
        choice = self_check.choose(call, named, requested)
        checked = settings.checked()
        if checked and streams.can_synchronise(first.place):
            self.check_contents(named)
        if log:
            log.note_choice(choice)
        if choice.recipe is None:
            with streams.torch_beside(arguments[0]):
                choice.backend.run(self.name, self.known_to(choice.backend.ops[self.name], named))
            return

        launcher = launcher_for(call.device.vendor)
        encoded = launcher.load(choice.recipe, call.device)
        try:
            launcher.bind(encoded)(*arguments)
        except MemoryError as error:
            raise out_of_memory(self.name, error) from None
        # A call that is never remembered comes this way each time, so the warm path has no switch to read.
        if checked or log or not choice.is_final:
            return
        if self._table is None:
            written, live = ([*map(call.slot, names)] for names in (self.outputs, self.live))
            self._table = launcher.new_table(written, live, sized_integers(self))
            self._run_if_known = self._table.run_if_known
        self._table.remember(encoded, arguments, lambda: template_of(self, call, requested, choice, launcher))


def op_named(name: str) -> Op:
    return cast(Op, OPS[name])


def _stand_in(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(map(_stand_in, value))
    return describe(value) if is_tensor(value) else value


def dry_run(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], device: Device | None = None
) -> list[tuple[Call, str | None]]:
    """The validated calls that a public function would make, each with the back end it asks for.

    Nothing is allocated or launched. With `device`, the calls are as if the tensors were there.
    """
    calls: list[tuple[Call, str | None]] = []
    token = _dry_run.set(lambda op, arguments: calls.append((op._validated(arguments, device), arguments[-1])))
    try:
        function(*map(_stand_in, args), **{name: _stand_in(value) for name, value in kwargs.items()})
    finally:
        _dry_run.reset(token)
    return calls


def forget_recipes() -> None:
    """Makes every op take the cold path again, as after a change of settings."""
    for name in OPS:
        op_named(name).forget()


# Calls that could not be checked may have left recipes with the very kernels that then fail.
self_check.on_fault.append(forget_recipes)
