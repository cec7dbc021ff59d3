"""The choice of a back end for a call that is about to run, with a check of any kernel that nothing vouches for."""

import dataclasses
import logging
import os
import sys
import threading
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

from warpwave import registry, settings
from warpwave.call import Call
from warpwave.capabilities import versions
from warpwave.jit import cache
from warpwave.jit.launcher import launcher_for
from warpwave.jit.recipe import Recipe
from warpwave.ops.self_check.small_call import NoSmallCall, variants_of
from warpwave.registry import Choice, Vetting
from warpwave.tensors import is_torch

_log = logging.getLogger("warpwave.self_check")

# Raise it when the cases or the tolerance change, so that stored verdicts are not taken for the new check's.
_EDITION = 1
_PASSED = "passed"

_faults: dict[Hashable, str | None] = {}
"""Each verdict that this process has reached: what was wrong, or None."""
_lock = threading.Lock()


class _NotNow(Exception):
    """The check would have to wait for the GPU, which the caller can't allow at present."""


def _key(call: Call, backend: str, recipe: Recipe) -> Hashable:
    return backend, call.spec, variants_of(recipe)


def can_run_beside(tensor: object) -> bool:
    """Only torch can compute the reference, and tell us whether its caller's stream is being captured."""
    return is_torch(tensor)


def _may_wait_for(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    if torch.compiler.is_compiling():
        return False
    if not getattr(tensor, "is_cuda", False):
        return True
    with torch.cuda.device(tensor.device):
        return not torch.cuda.is_current_stream_capturing() and not torch.cuda.get_sync_debug_mode()


def _find_fault(call: Call, first_tensor: object, choice: Choice, recipe: Recipe) -> str | None:
    spec, device, backend = call.spec, call.device, choice.backend
    if registry.capabilities().vouches_for(backend.name, spec, recipe):
        return None
    library = recipe.library_call and [repr(recipe.library_call.library), versions.aiter(device)]
    code = [launcher_for(device.vendor).digests(recipe, device), library]
    card = [device.sku, device.arch, device.hip_version]
    kind_of_call = [backend.name, spec.op, spec.dtype, sorted(spec.features), spec.head_dims]
    path = cache.entry_path(f"verdict-{device.arch}", ".txt", [_EDITION, code, card, kind_of_call])
    if stored := cache.read(path):
        return None if stored.decode() == _PASSED else stored.decode()
    if not can_run_beside(first_tensor):
        _log.info("%s's %s is not checked, since the call's tensors are not torch's", backend.name, spec.op)
        return None
    if not _may_wait_for(first_tensor):
        raise _NotNow

    from warpwave.ops.self_check import trial

    try:
        fault = trial.find_fault(call, backend, recipe)
    except trial.LaunchFailed as error:
        # An earlier kernel of the caller's may have broken the device, so this is not stored.
        return str(error)
    except Exception as error:  # A check that can't be made says nothing of the kernel, and must not fail the call.
        detail = None if isinstance(error, NoSmallCall) else error
        _log.warning("%s's %s runs unchecked: %s", backend.name, spec.op, error, exc_info=detail)
        return None
    _log.info("checked %s's %s on %s: %s", backend.name, spec.op, device.arch, fault or _PASSED)
    if os.access(path.parent, os.W_OK):
        cache.read_or_build(path, lambda: (fault or _PASSED).encode())
    return fault


def _reason(fault: str) -> str:
    return f"failed its self-check: {fault}"


def choose(call: Call, arguments: Mapping[str, Any], requested: str | None) -> Choice:
    def vet(choice: Choice) -> Choice | str:
        if choice.recipe is None:
            return choice
        key = _key(call, choice.backend.name, choice.recipe)
        try:
            fault = _faults[key]
        except KeyError:
            try:
                fault = _reach_verdict(key, call, next(iter(arguments.values())), choice, choice.recipe)
            except _NotNow:
                return dataclasses.replace(choice, is_final=False)
        return choice if fault is None else _reason(fault)

    return registry.choose(call.spec, call, requested, loads=True, vet=vet if settings.self_check() else None)


def _reach_verdict(key: Hashable, call: Call, first_tensor: object, choice: Choice, recipe: Recipe) -> str | None:
    with _lock:
        if key in _faults:
            return _faults[key]
        fault = _faults[key] = _find_fault(call, first_tensor, choice, recipe)
    if fault is not None:
        message = (
            f"warpwave: {choice.backend.name}'s {call.spec.op} on {call.device.sku or call.device.arch} "
            f"{_reason(fault)}. It won't be used for such calls; `warpwave certify` tests it in full."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=registry.depth_of_caller())
    return fault


def as_known(call: Call) -> Vetting:
    """The verdicts that this process has reached, for a question that must run and compile nothing."""

    def vet(choice: Choice) -> Choice | str:
        fault = choice.recipe and _faults.get(_key(call, choice.backend.name, choice.recipe))
        return _reason(fault) if fault else choice

    return vet


def forget_verdicts() -> None:
    """Those in memory. The cache keeps its own."""
    _faults.clear()
