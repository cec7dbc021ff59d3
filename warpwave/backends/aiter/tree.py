"""AITER's installed sources. They are found without importing `aiter`, which would start a build."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

from warpwave.backends.aiter.releases import DISTRIBUTION


@dataclass(frozen=True)
class Tree:
    version: str
    root: Path
    """The folder that holds `csrc/` and `3rdparty/`."""

    @property
    def interfaces(self) -> Path:
        return self.root / "csrc/cpp_itfs"

    @property
    def decode_template(self) -> Path:
        return self.interfaces / "pa/pa_v1.cpp.jinja"

    @property
    def prefill_header(self) -> Path:
        return self.root / "csrc/include/mha_fwd.h"

    @property
    def composable_kernel(self) -> Path:
        return self.root / "3rdparty/composable_kernel"

    @property
    def fmha(self) -> Path:
        """Composable Kernel's attention interface and its generator."""
        return self.composable_kernel / "example/ck_tile/01_fmha"

    @property
    def include_folders(self) -> list[Path]:
        headers = self.root / "csrc/include"
        return [headers, headers / "ck_tile", self.interfaces / "pa", self.composable_kernel / "include", self.fmha]

    @functools.cached_property
    def digest(self) -> str:
        """Of every file that a build reads, since two trees of one version can differ."""
        digest = hashlib.sha256()
        for folder in (self.root / "csrc/include", self.interfaces, self.composable_kernel / "include", self.fmha):
            for path in sorted(folder.rglob("*")):
                if path.suffix != ".pyc" and path.is_file():
                    digest.update(f"{path.relative_to(self.root)}\0".encode())
                    digest.update(hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()


def installed_tree() -> Tree | None:
    from importlib import metadata

    try:
        distribution = metadata.distribution(DISTRIBUTION)
    except metadata.PackageNotFoundError:
        return None
    return Tree(distribution.version, Path(str(distribution.locate_file("aiter_meta"))))
