"""Laying out a call's scratch, in the caller's workspace or in what the launcher allocates."""

from collections.abc import Mapping

from warpwave.core.sizes import round_up
from warpwave.core.tensors import ALIGNMENT, TensorInfo
from warpwave.jit import params

# Pieces are whole cache lines, as kernels read and write their rows a line at a time.
_LINE_BYTES = 128


def place_pieces(sizes: Mapping[str, int], workspace: TensorInfo | None) -> tuple[dict[str, params.Field], int]:
    """The address of each piece of scratch, and the bytes that the launcher must allocate for want of a workspace."""
    offset = -workspace.address % ALIGNMENT if workspace else 0
    fields = {}
    for name, size in sizes.items():
        fields[name] = params.pointer(workspace, offset) if workspace else params.scratch_pointer(offset)
        offset += round_up(size, _LINE_BYTES)
    return fields, 0 if workspace else offset


def workspace_bytes(sizes: Mapping[str, int]) -> int:
    """With room to align a workspace that starts anywhere."""
    return sum(round_up(size, _LINE_BYTES) for size in sizes.values()) + ALIGNMENT


class Pieces(dict[str, params.Field]):
    """The address of each piece, for an op that takes the caller's workspace only if it has room for all."""

    def __init__(self, sizes: Mapping[str, int], workspace: TensorInfo | None) -> None:
        full_bytes = workspace_bytes(sizes) if sizes else 0
        places, scratch_bytes = place_pieces(sizes, workspace if workspace and full_bytes <= workspace.numel else None)
        super().__init__(places)
        self.sizes = scratch_bytes, full_bytes
        """As `Recipe` takes them."""
