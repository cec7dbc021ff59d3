"""The environment variables. Set them before the first call: a warm call reads none."""

import os
from pathlib import Path

_TRUE = ("1", "true", "yes", "on")
_FALSE = ("0", "false", "no", "off")


def _choice(name: str, choices: tuple[str, ...], default: str) -> str:
    value = os.environ.get(name, "").strip().lower() or default
    if value not in choices:
        raise ValueError(f"{name} is {os.environ[name]!r}; expected one of {', '.join(choices)}")
    return value


def _switch(name: str) -> bool:
    return _choice(name, _TRUE + _FALSE, "0") in _TRUE


def preferred_backends() -> tuple[str, ...]:
    """The back ends to ask ahead of the usual order."""
    names = os.environ.get("WARPWAVE_BACKEND", "").split(",")
    return tuple(name.strip() for name in names if name.strip())


def strict() -> bool:
    """Whether falling to `reference` on a GPU is an error."""
    return _switch("WARPWAVE_STRICT")


def checked() -> bool:
    """Whether each call synchronises to check what its index tensors hold."""
    return _switch("WARPWAVE_CHECK")


def cuda_compiler() -> str:
    return _choice("WARPWAVE_CUDA_COMPILER", ("nvrtc", "nvcc"), "nvrtc")


def cuda_api() -> str:
    """Which flavour of the launcher drives NVIDIA GPUs."""
    return _choice("WARPWAVE_CUDA_API", ("driver", "runtime"), "driver")


def hip_compiler() -> str:
    """`auto` is hipRTC where it loads, and otherwise clang."""
    return _choice("WARPWAVE_HIP_COMPILER", ("auto", "hiprtc", "clang"), "auto")


def cache_dir() -> Path:
    if chosen := os.environ.get("WARPWAVE_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "warpwave"
