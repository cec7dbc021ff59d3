"""What every back end provides."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from warpwave.call import Call, Spec
from warpwave.errors import Declined
from warpwave.jit.recipe import Recipe


class Backend:
    """A provider of ops. An outside package names its subclass in the `warpwave.backends` entry point group."""

    name: str
    priority: int = 0
    """Back ends are asked from the highest priority down. Ours have 10 to 30, and `reference` -100."""
    ops: Mapping[str, Collection[str]] = {}
    """The ops served, each with the features honoured. The registry declines any other on your behalf."""

    def decline(self, spec: Spec) -> str | None:
        """Why this back end can't serve the call, or None if it can. It must not need a GPU to answer."""
        return None

    def run(self, op: str, arguments: Mapping[str, Any]) -> None:
        """Does a validated, non-empty call on the caller's stream, writing to the outputs among the arguments."""
        raise NotImplementedError


class KernelBackend(Backend):
    """A back end of our own kernels. It describes launches, which the launcher then repeats without it."""

    kernels: Mapping[str, tuple[Callable[[Call], Recipe], Collection[str]]]
    """For each op, the function that makes its recipe and the features honoured."""

    def __init__(self) -> None:
        self.ops = {op: features for op, (_, features) in self.kernels.items()}

    def recipe(self, call: Call) -> Recipe:
        """The launches for a call. Raises `Declined` for a size or layout that the kernels can't take."""
        recipe = self.kernels[call.spec.op][0](call)
        if call.device.vendor == "amd" and any(launch.blocks * launch.threads >= 2**32 for launch in recipe.launches):
            raise Declined("the call needs 2**32 threads, more than one HIP launch can have")
        return recipe
