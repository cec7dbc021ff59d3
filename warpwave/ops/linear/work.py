"""The kinds of work of `linear`: bound by reading the weights, or by multiplying."""

from contextlib import suppress

from warpwave.core.call import Call
from warpwave.core.declaration import Kinds
from warpwave.core.errors import Declined
from warpwave.ops.linear import gemm, pipeline
from warpwave.ops.linear.matmul import Matmul
from warpwave.ops.linear.op import WEIGHT

# Where torch is level with our tiles. Quantised weights must first be written out in 16 bits, and read again.
_MOST_PLAIN_TOKENS, _MOST_QUANTISED_TOKENS = 32, 256
# The same for Hopper's kernels. In FP8 on both sides, ours is always faster.
_MOST_GEMM_TOKENS, _MOST_PIPELINED_TOKENS = 64, 1024


def has_many_tokens(call: Call) -> bool:
    tokens, matmul = call["x"].shape[0], Matmul(call, WEIGHT)
    is_scaled = matmul.format.is_scaled
    with suppress(Declined):
        if gemm.takes(matmul):
            return not is_scaled and bool(tokens > _MOST_GEMM_TOKENS)
        if is_scaled and pipeline.reads(matmul):
            return bool(tokens > _MOST_PIPELINED_TOKENS)
    return bool(tokens > (_MOST_QUANTISED_TOKENS if is_scaled else _MOST_PLAIN_TOKENS))


_BY_TOKENS: Kinds = {"many_tokens": has_many_tokens, "few_tokens": lambda call: True}
KINDS = {"linear": _BY_TOKENS}
