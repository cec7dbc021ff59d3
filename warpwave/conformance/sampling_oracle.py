"""Which token `sample` should draw: the largest of logit + temperature * Gumbel noise, in float64."""

from collections.abc import Sequence
from typing import Any

import numpy
import torch
from numpy.typing import NDArray
from torch import Tensor

_LOW = 2**32 - 1
# A back end takes two float32 logarithms for noise of up to 23.
_NOISE_ERROR = 2.0**-16


def philox(counter: Sequence[Any], key: int) -> NDArray[numpy.uint64]:
    """Philox4x32-10 of four words, or arrays of them, under a 64-bit key. The last dimension has the four results."""
    a, b, c, d = numpy.broadcast_arrays(*(numpy.array(word, dtype=numpy.uint64, ndmin=1) for word in counter))
    for step in range(10):
        left, right = a * 0xD2511F53, c * 0xCD9E8D57
        low_key, high_key = (key + step * 0x9E3779B9) & _LOW, ((key >> 32) + step * 0xBB67AE85) & _LOW
        a, b, c, d = (right >> 32) ^ b ^ low_key, right & _LOW, (left >> 32) ^ d ^ high_key, left & _LOW
    return numpy.stack([a, b, c, d], axis=-1)


def _per_row(value: float | Tensor, rows: int) -> list[Any]:
    return value.reshape(-1).expand(rows).tolist() if isinstance(value, Tensor) else [value] * rows


def assert_drawn(
    tokens: Tensor, logits: Tensor, temperature: float | Tensor = 1.0, seed: int | Tensor = 0, offset: int | Tensor = 0
) -> None:
    """Each token must be the winner of its row, or so close that the noise's rounding could decide."""
    rows, vocabulary = logits.shape
    keys = logits.cpu().double().nan_to_num(-torch.inf, torch.inf, -torch.inf).numpy()
    quads = numpy.arange(-(-vocabulary // 4))
    columns = zip(tokens.tolist(), *(_per_row(value, rows) for value in (temperature, seed, offset)), strict=True)
    for row, (token, heat, key, position) in enumerate(columns):
        stream = 0 if isinstance(seed, Tensor) else row
        words = philox([quads, stream, position & _LOW, (position >> 32) & _LOW], key).ravel()[:vocabulary]
        noisy = keys[row] - heat * numpy.log(-numpy.log1p(-(words + 0.5) / 2**32))
        winner = int(noisy.argmax())
        if token != winner and not (0 <= token < vocabulary and noisy[token] > noisy[winner] - heat * _NOISE_ERROR):
            raise AssertionError(f"sample: row {row} drew token {token}; expected {winner}")
