"""Sampling by the Gumbel-max rule, with the counter-based generator that every back end shares."""

import torch
from torch import Tensor

_WORD = 0xFFFFFFFF


def _wide_product(constant: int, words: Tensor) -> tuple[Tensor, Tensor]:
    # int64 wraps, which keeps all 64 bits of the unsigned product.
    product = words * constant
    return (product >> 32) & _WORD, product & _WORD


def philox(counter: list[Tensor], key: list[Tensor]) -> list[Tensor]:
    """Philox4x32-10 (Salmon and others, 2011), on 32-bit words held in int64."""
    for _ in range(10):
        high0, low0 = _wide_product(0xD2511F53, counter[0])
        high1, low1 = _wide_product(0xCD9E8D57, counter[2])
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [(key[0] + 0x9E3779B9) & _WORD, (key[1] + 0xBB67AE85) & _WORD]
    return counter


def _gumbel_noise(logits: Tensor, seed: int | Tensor, offset: int | Tensor) -> Tensor:
    """Token `t` takes word `t % 4` of the counter (t // 4, row or 0, offset) under the key `seed`."""
    rows, vocabulary = logits.shape
    row = torch.arange(rows, device=logits.device)[:, None]

    def halves(value: int | Tensor) -> list[Tensor]:
        column = value.long()[:, None] if isinstance(value, Tensor) else torch.full_like(row, value)
        return [column & _WORD, (column >> 32) & _WORD]

    quads = torch.arange(-(-vocabulary // 4), device=logits.device)[None]
    words = philox([quads, row * 0 if isinstance(seed, Tensor) else row, *halves(offset)], halves(seed))
    bits = torch.stack(words, dim=-1).flatten(1)[:, :vocabulary]
    # Small uniforms make the large noise, and there float32 is fine-grained.
    uniform = ((bits.float() + 0.5) * 2.0**-32).clamp(max=1 - 2.0**-24)
    return -torch.log(-torch.log1p(-uniform))


def sample(logits: Tensor, temperature: float | Tensor, seed: int | Tensor, offset: int | Tensor, out: Tensor) -> None:
    # In float64, so that the noise of a tiny temperature still parts equal logits.
    keys = logits.double()
    if isinstance(temperature, Tensor) or temperature > 0:
        if not isinstance(temperature, Tensor):
            temperature = torch.full((), temperature, dtype=torch.float32, device=logits.device)
        weight = torch.where(temperature > 0, temperature, 0).double().reshape(-1, 1)
        keys = keys + weight * _gumbel_noise(logits, seed, offset)
    out.copy_(keys.masked_fill(keys.isnan(), -torch.inf).argmax(-1))
