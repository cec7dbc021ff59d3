"""The fields of a kernel's `Params` struct, as the host packs them.

A plain `int` packs as `int` and a `float` as `float`. The functions here make the other types, which
`portable/primitives/views.h` declares.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from warpwave.core.errors import Declined
from warpwave.core.symbols import Size, value_of
from warpwave.core.tensors import TensorInfo

# The kinds of patch and the slots that are no argument's, as in shim/recipe.h.
_ADDRESS, _INTEGER, _TENSOR_MAP, _SIZE32, _SIZE64, _RESULT_PLACE = range(6)
SCRATCH_SLOT, _RESULT_SLOT = -1, -2


# Not frozen, since a cold call makes dozens of these, and frozen ones are slow to make.
@dataclass(slots=True)
class Patch:
    """Bytes that the launcher fills in from an argument at each call."""

    kind: int
    offset: int
    slot: int
    shift: int = 0
    details: tuple[int, ...] = ()


@dataclass(slots=True)
class Field:
    data: bytes
    alignment: int
    patches: tuple[Patch, ...] = ()
    plain_type: str | None = None


Value: TypeAlias = Field | int | float


def int64(value: int) -> Field:
    return replace(int64_array([value]), plain_type="int64")


def int64_array(values: Sequence[int], first: Field | None = None) -> Field:
    """With `first`, they follow that address."""
    values, patches = ([0, *values], first.patches) if first else (values, ())
    sizes = (Patch(_SIZE64, 8 * at, 0, value) for at, value in enumerate(values) if isinstance(value, Size))
    return Field(struct.pack(f"<{len(values)}q", *map(value_of, values)), 8, (*patches, *sizes))


def live_int64(slot: int) -> Field:
    """An integer argument whose value is no part of the call's signature."""
    return Field(bytes(8), 8, (Patch(_INTEGER, 0, slot),), "int64")


def pointer(tensor: TensorInfo | None, shift: int = 0) -> Field:
    """The address of a tensor plus `shift` bytes, or null."""
    return Field(bytes(8), 8, () if tensor is None else (Patch(_ADDRESS, 0, tensor.slot, shift),))


def scratch_pointer(shift: int = 0) -> Field:
    """An address in the scratch that the launcher allocates for the call."""
    return Field(bytes(8), 8, (Patch(_ADDRESS, 0, SCRATCH_SLOT, shift),))


def result_place() -> Field:
    """Where a library that allocates its result is to write that address."""
    return Field(bytes(8), 8, (Patch(_RESULT_PLACE, 0, _RESULT_SLOT),))


def result_pointer() -> Field:
    """The address that was last written to `result_place()`."""
    return Field(bytes(8), 8, (Patch(_ADDRESS, 0, _RESULT_SLOT),))


def view(tensor: TensorInfo | None, rank: int, strides: Sequence[int] | None = None) -> Field:
    """`View<T, rank>`, by default with the tensor's own strides."""
    if strides is None:
        strides = (0,) * rank if tensor is None else tensor.strides
    return int64_array(strides, pointer(tensor))


def indices(tensor: TensorInfo | None) -> Field:
    """`Indices`: a vector or matrix of int32 or int64."""
    strides = (0, 0) if tensor is None else (0, *tensor.strides)[-2:]
    is_wide = tensor is not None and tensor.dtype == "int64"
    return int64_array((*strides, is_wide), pointer(tensor))


def floats(value: TensorInfo | float | None, default: float = 0.0) -> Field:
    """`Floats`: one number for all, or a float32 tensor with one element or one for each."""
    if isinstance(value, TensorInfo):
        stride = value.strides[0] if value.numel > 1 else 0
        return int64_array((stride, 0), pointer(value))
    return Field(struct.pack("<16xf4x", default if value is None else value), 8)


def float_array(values: Sequence[float]) -> Field:
    """A struct of floats, such as `Clamp`."""
    return Field(struct.pack(f"<{len(values)}f", *values), 4)


def divisor(value: int) -> Field:
    """`Divisor`."""
    shift = 31 + (value - 1).bit_length()
    return Field(struct.pack("<3I", value, -(-(1 << shift) // value), shift), 4)


def tensor_map(tensor: TensorInfo | None, dims: Sequence[tuple[int, int, int]] = (), swizzled: bool = True) -> Field:
    """`TensorMap`: a TMA descriptor. `dims` has (size, stride in elements, box), innermost first."""
    if tensor is None:
        return Field(bytes(128), 64)
    details = [tensor.itemsize, swizzled, len(dims)]
    for size, stride, box in dims:
        details += [size, stride * tensor.itemsize, box]
    return Field(bytes(128), 64, (Patch(_TENSOR_MAP, 0, tensor.slot, 0, tuple(details)),))


def stand_ins(*names: str) -> dict[str, int]:
    """Slots for tensors that are no argument, until `relocated` gives them a place."""
    return {name: _RESULT_SLOT - 1 - place for place, name in enumerate(names)}


def relocated(field: Field, places: Mapping[int, Field]) -> Field:
    """With each address that lay in one of these slots moved behind that slot's pointer."""

    def moved(patch: Patch) -> Patch:
        if patch.slot not in places:
            return patch
        (base,) = places[patch.slot].patches
        return replace(patch, slot=base.slot, shift=base.shift + patch.shift)

    return replace(field, patches=tuple(map(moved, field.patches)))


def _as_field(name: str, value: Value) -> Field:
    if isinstance(value, Field):
        return value
    if isinstance(value, float):
        return Field(struct.pack("<f", value), 4, plain_type="float")
    if not -(2**31) <= value < 2**31:
        raise Declined(f"{name} is {value}, and the kernel counts it in 32 bits")
    patches = (Patch(_SIZE32, 0, 0, value),) if isinstance(value, Size) else ()
    return Field(struct.pack("<i", value_of(value)), 4, patches, "int")


def pack(values: Mapping[str, Value]) -> tuple[Field, tuple[tuple[str, str | None, int, int], ...]]:
    """Lays the values out as a C++ struct. Returns it, and each member's name, type, offset and size."""
    data = bytearray()
    patches: list[Patch] = []
    members = []
    alignment = 1
    for name, value in values.items():
        field = _as_field(name, value)
        alignment = max(alignment, field.alignment)
        data += bytes(-len(data) % field.alignment)
        for patch in field.patches:
            patches.append(Patch(patch.kind, patch.offset + len(data), patch.slot, patch.shift, patch.details))
        members.append((name, field.plain_type, len(data), len(field.data)))
        data += field.data
    data += bytes(-len(data) % alignment)
    return Field(bytes(data), alignment, tuple(patches)), tuple(members)
