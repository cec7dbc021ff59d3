"""The disk cache of built files: keyed on contents, and shared safely between processes.

An entry is the built bytes followed by their SHA-256. It appears by an atomic rename, and one that
fails its digest is built again. The digest comes last so that a shared library loads as it is.
"""

import contextlib
import hashlib
import json
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

from warpwave import settings

_DIGEST_BYTES = hashlib.sha256().digest_size


def entry_path(name: str, suffix: str, inputs: object) -> Path:
    """Where the entry built from `inputs` (any JSON value) belongs."""
    key = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]
    return settings.cache_dir() / f"{name}-{key}{suffix}"


def read(path: Path) -> bytes | None:
    """The bytes of an entry, or None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    built, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
    return built if hashlib.sha256(built).digest() == digest else None


def _write(path: Path, built: bytes) -> None:
    # The caller holds the entry's lock, so any other partial file is that of a killed writer.
    for abandoned in path.parent.glob(f"{path.name}*.partial"):
        abandoned.unlink(missing_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=path.name, suffix=".partial")
    with os.fdopen(descriptor, "wb") as file:
        file.write(built + hashlib.sha256(built).digest())
    os.chmod(partial, 0o644)
    os.replace(partial, path)


def read_or_build(path: Path, build: Callable[[], bytes]) -> bytes:
    """The bytes of an entry. One process builds a missing entry while the others wait."""
    if (built := read(path)) is not None:
        return built

    from filelock import FileLock

    with contextlib.ExitStack() as stack:
        # The system drops the lock of a killed process, and the next in line builds. A cache that
        # can't be locked can't be written either, which is reported below.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}.lock"))
        if (built := read(path)) is not None:
            return built
        built = build()
        try:
            _write(path, built)
        except OSError as error:
            warnings.warn(
                f"warpwave can't write to its cache at {path.parent} ({error.strerror}), so every "
                "process compiles anew. Set WARPWAVE_CACHE_DIR to a writable folder.",
                stacklevel=1,
            )
        return built
