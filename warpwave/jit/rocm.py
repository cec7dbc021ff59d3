"""Where ROCm's parts are on this machine."""

import os
import re
import shutil
from pathlib import Path

_RUNTIME = "libamdhip64.so"
_MAPPED_RUNTIME = re.compile(r" (/.*/libamdhip64(?:-\w+)?\.so[.\d]*)$", re.MULTILINE)


def root() -> Path:
    return Path(os.environ.get("ROCM_PATH") or "/opt/rocm")


def llvm_tool(name: str) -> str | None:
    """The path of one of ROCm's LLVM programs, such as `clang++`."""
    return shutil.which(name, path=root() / "llvm" / "bin")


def runtime_library() -> str:
    """The HIP runtime that this process has loaded, or failing that the system's.

    ROCm builds of torch bring their own. A second copy would know none of its memory or streams.
    """
    if loaded := _MAPPED_RUNTIME.search(Path("/proc/self/maps").read_text(errors="replace")):
        return loaded[1]
    installed = root() / "lib" / _RUNTIME
    return str(installed) if installed.exists() else _RUNTIME
