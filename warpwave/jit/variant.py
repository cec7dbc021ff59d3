"""One variant of a kernel, and its code object."""

import logging
import time
from dataclasses import dataclass
from pathlib import PurePosixPath

from warpwave.devices import Device
from warpwave.errors import CompileError
from warpwave.jit import cache
from warpwave.jit.compilers import Compiled, compiler_for
from warpwave.jit.sources import read_with_includes

_log = logging.getLogger("warpwave.jit")


@dataclass(frozen=True)
class Variant:
    source: str
    """Path from the native root. `folder/NAME.cu` defines the kernel `warpwave_NAME`."""
    constants: tuple[tuple[str, int | str], ...]
    """Compile-time choices: a str names a type, and anything else is a constant."""
    fields: tuple[tuple[str, str | None, int, int], ...]
    """The name, C++ type if it is a plain one, offset and size of each field that the host packs."""
    params_bytes: int

    @property
    def name(self) -> str:
        return PurePosixPath(self.source).stem

    @property
    def entry(self) -> str:
        return f"warpwave_{self.name}"

    def text(self, device: Device) -> str:
        """The translation unit: the choices, the source, and proof that host and kernel agree on `Params`."""
        lines = [f"#define WARPWAVE_WAVE_SIZE {device.wave_size}", '#include "portable/primitives/numbers.h"']
        for name, value in self.constants:
            if isinstance(value, str):
                lines.append(f"using {name} = {value};")
            else:
                lines.append(f"[[maybe_unused]] constexpr auto {name} = {str(value).lower()};")
        lines.append(f'#include "{self.source}"')
        for name, plain_type, offset, size in self.fields:
            agrees = f"WARPWAVE_OFFSET(Params, {name}) == {offset} && sizeof(Params::{name}) == {size}"
            if plain_type:
                agrees += f" && kSameType<decltype(Params::{name}), {plain_type}>"
            lines.append(f'static_assert({agrees}, "the host packs Params::{name} differently");')
        lines.append(f'static_assert(sizeof(Params) == {self.params_bytes}, "the host leaves out a field of Params");')
        return "\n".join(lines) + "\n"


def _compile(variant: Variant, device: Device, headers: dict[str, str]) -> Compiled:
    started = time.perf_counter()
    try:
        compiled = compiler_for(device).compile(variant.text(device), headers, device.arch)
    except CompileError as error:
        choices = ", ".join(f"{name}={value}" for name, value in variant.constants)
        raise CompileError(f"{variant.source} ({choices}) did not compile for {device.arch}:\n{error}") from None
    _log.info("compiled %s for %s in %.2f s", variant.source, device.arch, time.perf_counter() - started)
    return compiled


def _headers(variant: Variant) -> dict[str, str]:
    return read_with_includes("portable/primitives/numbers.h") | read_with_includes(variant.source)


def compile_variant(variant: Variant, device: Device) -> Compiled:
    """Compiles past the cache, for the compiler's report."""
    return _compile(variant, device, _headers(variant))


def code_object(variant: Variant, device: Device) -> bytes:
    """The variant's code object, from the cache if it is there. Needs no GPU."""
    compiler = compiler_for(device)
    headers = _headers(variant)
    inputs = [variant.text(device), headers, compiler.flags(device.arch), compiler.version(), device.arch]
    path = cache.entry_path(f"{variant.name}-{device.arch}", ".bin", inputs)
    return cache.read_or_build(path, lambda: _compile(variant, device, headers).image)
