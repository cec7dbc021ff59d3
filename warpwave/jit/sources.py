"""Where the native sources are, and which of them one file includes."""

import re
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def native_root() -> Path:
    """The folder that holds `portable/`, `shim/` and the rest: in the wheel, or else the checkout."""
    packaged = _PACKAGE / "_native"
    return packaged if packaged.is_dir() else _PACKAGE.parent


def read_with_includes(path: str) -> dict[str, str]:
    """The text of a device source and of all it includes, by path from the native root.

    The compiler is given this text and not the files, so a cache key describes exactly what was built.
    """
    root = native_root()
    texts: dict[str, str] = {}
    pending = [path]
    while pending:
        name = pending.pop()
        # A missing header is left for the compiler to report, with the line that wants it.
        if name not in texts and (name == path or (root / name).is_file()):
            texts[name] = (root / name).read_text(encoding="utf-8")
            pending += _INCLUDE.findall(texts[name])
    return dict(sorted(texts.items()))
