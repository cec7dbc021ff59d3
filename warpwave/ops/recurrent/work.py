"""The recurrences' kinds of work: token by token, or in chunks on the matrix unit."""

from warpwave.core.call import Call
from warpwave.core.declaration import Kinds
from warpwave.ops.recurrent.launches import may_prefill


def _is_stepped(call: Call) -> bool:
    return not may_prefill(call)


_BY_LENGTHS: Kinds = {"decode": _is_stepped, "prefill": lambda call: True}
KINDS = {"delta_rule mamba2": _BY_LENGTHS}
