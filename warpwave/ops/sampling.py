"""Choosing the next token."""

from warpwave.ops.checks import Checks
from warpwave.ops.contents import Contents
from warpwave.ops.dispatch import Op
from warpwave.tensors import FLOATS, INDICES, Tensor, TensorInfo, is_tensor, is_torch


def _validate(checks: Checks) -> None:
    rows = checks.tensor("logits", FLOATS, ("rows", "vocabulary")).shape[0]
    checks.nonempty("logits", slice(1, None))
    checks.floats("temperature", rows, at_least=0.0)
    for name in ("seed", "offset"):
        if isinstance(checks[name], TensorInfo):
            checks.tensor(name, INDICES, (rows,))
        else:
            checks.integer(name, -(2**63), 2**63 - 1)
    checks.tensor("out", INDICES, (rows,))


def _check_temperatures(contents: Contents) -> None:
    if is_tensor(temperature := contents.get("temperature")):
        contents.require("temperature", (temperature >= 0) & temperature.isfinite(), "a finite number, at least 0")


_SAMPLE = Op(
    "sample",
    "logits temperature seed offset out",
    _validate,
    outputs={"out": ()},
    check_contents=_check_temperatures,
    live=("seed", "offset"),
)


def _fresh_seed(logits: Tensor, temperature: float | Tensor) -> int | Tensor:
    rows = _SAMPLE.shape("logits", logits, 2)[0]
    if isinstance(logits, TensorInfo) or (isinstance(temperature, int | float) and temperature == 0):
        return 0
    if not is_torch(logits):
        raise TypeError(f"sample: seed is None beside a {type(logits).__name__}; expected an int or a tensor")
    # Drawn on the device, where torch's generator moves on at each replay of a graph.
    return _SAMPLE.allocate("logits", logits, (rows,), "int64").random_()


def sample(
    logits: Tensor,
    temperature: float | Tensor = 1.0,
    *,
    seed: int | Tensor | None = None,
    offset: int | Tensor = 0,
    out: Tensor | None = None,
    backend: str | None = None,
) -> Tensor:
    """Draws a token for each row of `logits` `[rows, vocabulary]` from `softmax(logits / temperature)`.

    `temperature` is a number or a float32 tensor `[rows]`. At 0 the row is greedy: it takes its largest
    logit, and the lowest token among equals. NaN and -inf are never chosen over a number; a row with
    nothing else gives token 0.

    `seed` and `offset` are ints or integer tensors `[rows]`. With a tensor of seeds, a row's token
    depends only on its own logits, temperature, seed and offset: pass the token's position as the
    offset. With one int, each row still has its own random numbers. With None, the seeds come from
    torch's generator, and a graph draws new ones at each replay.

    Returns int64 `[rows]`. `out` may also be int32.
    """
    if seed is None:
        seed = _fresh_seed(logits, temperature)
    if out is None:
        out = _SAMPLE.allocate("logits", logits, (_SAMPLE.shape("logits", logits, 2)[0],), "int64")
    _SAMPLE.run(logits, temperature, seed, offset, out, backend)
    return out
