"""Batches in FlashInfer's form, and attention in float64."""

import math
from itertools import accumulate

import torch

BF16 = torch.bfloat16
LOG2_E = math.log2(math.e)


def ints(values, **options):
    return torch.tensor(values, dtype=torch.int32, **options)


def indptr(lengths):
    return ints([0, *accumulate(lengths)])


def randn(*shape):
    return torch.randn(shape, dtype=BF16)


def workspace():
    return torch.zeros(128 << 20 if torch.get_default_device().type == "cuda" else 1024, dtype=torch.uint8)


def attention(
    q, k, v, *, causal=False, left=None, right=None, scale=None, cap=None, mask=None, slopes=None, sinks=None
):
    """One request's output and natural log-sum-exp."""
    k, v = (x.double().repeat_interleave(q.shape[1] // x.shape[1], dim=1) for x in (k, v))
    scores = torch.einsum("qhd,khd->qhk", q.double(), k) * (scale or q.shape[-1] ** -0.5)
    if cap:
        scores = cap * torch.tanh(scores / cap)
    behind = (torch.arange(len(q)) + len(k) - len(q))[:, None] - torch.arange(len(k))
    if slopes is not None:
        scores -= slopes[:, None] * behind.abs()[:, None]
    seen = torch.ones_like(behind, dtype=torch.bool) if mask is None else mask.view(behind.shape).clone()
    if causal or right is not None:
        seen &= -behind <= (0 if causal else right)
    if left is not None:
        seen &= behind <= left
    scores = scores.masked_fill(~seen[:, None], -math.inf)
    lse = scores.logsumexp(-1)
    if sinks is not None:
        lse = torch.logaddexp(lse, sinks.double())
    return torch.einsum("qhk,khd->qhd", (scores - lse[..., None]).exp().nan_to_num(0), v), lse


def joined(results):
    return tuple(torch.cat(parts) for parts in zip(*results, strict=True))


def assert_near(actual, wanted):
    """Within two steps of bfloat16, for values of about 1. The kernels' accuracy is the conformance suite's matter."""
    torch.testing.assert_close(actual.double(), wanted.double(), rtol=2**-6, atol=2**-6)


def assert_state(result, wanted, lse_factor=LOG2_E):
    assert result[1].dtype == torch.float32
    assert_near(result[0], wanted[0])
    assert_near(result[1], wanted[1] * lse_factor)


class Paged:
    """Requests whose pages are scattered over an NHD cache `[pages, 2, page_size, kv_heads, head_dim]`."""

    def __init__(self, kv_lens, q_lens=None, page_size=4, cache=None, heads=(8, 2), head_dim=128):
        self.kv_lens, self.q_lens = kv_lens, q_lens or [1] * len(kv_lens)
        counts = [-(-length // page_size) for length in kv_lens]
        self.cache = randn(sum(counts) + 3, 2, page_size, heads[1], head_dim) if cache is None else cache
        self.q = randn(sum(self.q_lens), heads[0], head_dim)
        self.indices = torch.randperm(len(self.cache))[: sum(counts)].int()
        self.pages = self.indices.split(counts)
        self.table = (indptr(counts), self.indices, ints([(length - 1) % page_size + 1 for length in kv_lens]))
        self.qo_indptr = indptr(self.q_lens)
        self.sizes = (*heads, head_dim, page_size)

    def keys_and_values(self):
        for pages, length in zip(self.pages, self.kv_lens, strict=True):
            yield tuple(self.cache[pages, part].flatten(0, 1)[:length] for part in (0, 1))

    def mask_sizes(self):
        return [q_len * kv_len for q_len, kv_len in zip(self.q_lens, self.kv_lens, strict=True)]

    def expected(self, mask=None, **options):
        masks = [None] * len(self.q_lens) if mask is None else mask.split(self.mask_sizes())
        requests = zip(self.q.split(self.q_lens), self.keys_and_values(), masks, strict=True)
        return joined([attention(q, *kv, mask=own, **options) for q, kv, own in requests])

    def plan(self, wrapper, method="plan", **options):
        leading = () if "Decode" in type(wrapper).__name__ else (self.qo_indptr,)
        getattr(wrapper, method)(*leading, *self.table, *self.sizes, **{"q_data_type": BF16, **options})
        return wrapper
