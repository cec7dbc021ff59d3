"""A layer's matrix product, on weights as a checkpoint stores them."""

from warpwave.core import matrix
from warpwave.core.checks import Checks
from warpwave.core.gating import ACTIVATIONS, check_gating, is_gated
from warpwave.core.tensors import FLOATS, Tensor
from warpwave.runtime.dispatch import Op

WEIGHT = matrix.Matrix("weight", "", "out_width", "in_width")
FEATURES = f"{matrix.FEATURES} activation clamp interleaved allow_fp8 batch_invariant"


def _validate(checks: Checks) -> None:
    x = checks.tensor("x", FLOATS)
    checks.nonempty("x", slice(1, None))
    if checks.uses("activation"):
        checks.choice("activation", ACTIVATIONS)
    check_gating(checks, checks["activation"])
    WEIGHT.check(checks, x.dtype)
    checks.option("allow_fp8")
    checks.option("batch_invariant")
    checks.like(x, "out")


_LINEAR = Op(
    "linear",
    "x weight bias scale zero_points global_scale "
    "activation limit alpha offset interleaved allow_fp8 batch_invariant workspace out",
    _validate,
    axes={"x": "tokens in_width", "out": "tokens out_width", **WEIGHT.axes()},
    outputs={"out": ()},
    features=FEATURES,
)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    scale: Tensor | float | None = None,
    zero_points: Tensor | None = None,
    global_scale: Tensor | float | None = None,
    activation: str | None = None,
    limit: float | None = None,
    alpha: float = 1.0,
    offset: float = 0.0,
    interleaved: bool = False,
    allow_fp8: bool = False,
    batch_invariant: bool = False,
    workspace: Tensor | None = None,
    out: Tensor | None = None,
    backend: str | None = None,
) -> Tensor:
    """Returns `x @ weight.T + bias`. Quantised weights are decoded to the dtype of `x`.

    Args:
        x: `[tokens, K]`.
        weight: `[N, K]` in the dtype of `x` or float8_e4m3fn; int32 `[N, K / 8]` for INT4; or uint8 `[N, K / 2]` for
            MXFP4 and NVFP4. The lowest four bits hold the first column.
        bias: `[N]`, in the dtype of `x`.
        scale: for FP8, float32: a number, `[1]`, `[N]`, `[N, 1]`, or one for each block with sides of 128, 64 or 32.
            For INT4, `[N, groups]` in the dtype of `x`. For MXFP4, uint8 `[N, K / 32]`. For NVFP4, float8_e4m3fn
            `[N, K / 16]`.
        zero_points: for INT4, the code of each group that stands for 0, uint8 `[N, groups]`. By default it is 8.
        global_scale: for NVFP4, what all weights are multiplied by: a number, or float32 `[1]` or `[N]`.
        activation: "silu", "gelu" or "gelu_tanh" gives `[tokens, N / 2]`: that function of the first half of the
            columns, times the second half. "relu2" squares each column's ReLU.
        limit: with `alpha`, `offset` and `interleaved`, changes a gated activation as in `silu_and_mul`.
        allow_fp8: with FP8 weights, lets `x` be rounded as by `quantize_fp8(x, per=128)` where that is faster.
            `batch_invariant` overrides it.
        batch_invariant: gives a token the same bits whatever the batch, at some cost in speed.
        workspace: uint8 scratch to use in place of a fresh allocation; see `workspace_size`.
    """
    if out is None:
        rows = _LINEAR.shape("weight", weight, 2)[0]
        out = _LINEAR.allocate("x", x, (_LINEAR.shape("x", x, 2)[0], rows // 2 if is_gated(activation) else rows))
    _LINEAR.run(
        x, weight, bias, scale, zero_points, global_scale,
        activation, limit, alpha, offset, interleaved, allow_fp8, batch_invariant, workspace, out, backend,
    )  # fmt: skip
    return out
