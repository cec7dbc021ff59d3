"""Puts the native sources and the prebuilt launchers in the wheel. The rest is in pyproject.toml."""

import shutil
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
NATIVE = ("portable", "kernels_cuda", "kernels_hip", "shim", "capability_table.yaml")


def write_native(target: Path) -> None:
    sys.path.insert(0, str(ROOT))
    from warpwave.jit import shim_build

    # An earlier build may have left files that the checkout no longer has.
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    for name in NATIVE:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        elif (ROOT / name).is_file():
            shutil.copy(ROOT / name, target)
    for flavour, library in shim_build.build_launchers(ROOT / "shim", shim_build.FLAVOURS).items():
        (target / shim_build.library_name(flavour)).write_bytes(library)


class BuildPy(build_py):
    def run(self) -> None:
        super().run()
        # An editable install reads the checkout's sources, so that editing a kernel needs no reinstall.
        if not self.editable_mode:
            write_native(Path(self.build_lib, "warpwave", "_native"))


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class Wheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The launchers are machine code, but use neither Python's ABI nor torch's.
        return "py3", "none", super().get_tag()[2]


setup(distclass=PlatformDistribution, cmdclass={"build_py": BuildPy, "bdist_wheel": Wheel})
