"""`warpwave run` puts this folder first on PYTHONPATH, where its modules stand for the packages of their names."""

import importlib
import sys


def stand_in(name: str) -> None:
    """Makes the package `name` and its submodules the very same objects as ours, so that classes compare equal."""
    ours = importlib.import_module(f"warpwave.compat.{name}").__name__
    for known, module in list(sys.modules.items()):
        if known == ours or known.startswith(f"{ours}."):
            sys.modules[name + known.removeprefix(ours)] = module
