"""Running one step on the device: eagerly if it has prefill, or else by replaying a CUDA graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import torch
from llama import Batch, Llama
from torch import Tensor

import warpwave

Outputs = tuple[Tensor, Tensor]
"""For each request, its logits and the token drawn from them."""


@dataclass(frozen=True)
class Chunk:
    """One request's share of a step."""

    tokens: Sequence[int]
    start: int
    """The position of the first token."""
    pages: Sequence[int]
    seed: int
    adapter: int | None = None


def _captured(step: Callable[[], Outputs]) -> Callable[[], Outputs]:
    """Records `step` as a graph. Each replay writes to the same output tensors."""
    # Kernels compile and cuBLAS sets itself up in an eager run on the stream that will be captured.
    # The replay then repeats that step, which writes the same keys to the same slots.
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        outputs = step()

    def replay() -> Outputs:
        graph.replay()
        return outputs

    return replay


class Runner:
    def __init__(
        self, model: Llama, *, pages: int, page_size: int, max_pages: int, temperature: float, graphs: bool
    ) -> None:
        self._model = model
        self._page_size = page_size
        self._max_pages = max_pages
        self._temperature = temperature
        self._captures = graphs and model.device.type == "cuda"
        self._decoders: dict[int, tuple[Tensor, Callable[[], Outputs]]] = {}
        self.cache = model.new_cache(pages, page_size)
        self.graphs = 0

    def run(self, chunks: Sequence[Chunk]) -> Outputs:
        """The outputs hold until the next step."""
        if any(len(chunk.tokens) > 1 for chunk in chunks):
            packed, sizes = self._pack(chunks, padding=0)
            return self._step(packed.to(self._model.device), sizes, is_decode=False)

        # A graph has fixed shapes and addresses. So batches are padded to a power of two, and each of
        # those sizes has an input tensor that is overwritten.
        rows = 1 << (len(chunks) - 1).bit_length()
        packed, sizes = self._pack(chunks, padding=rows - len(chunks))
        if rows not in self._decoders:
            self._decoders[rows] = self._new_decoder(packed, sizes)
        inputs, decode = self._decoders[rows]
        inputs.copy_(packed)
        logits, tokens = decode()
        return logits[: len(chunks)], tokens[: len(chunks)]

    def _new_decoder(self, packed: Tensor, sizes: list[int]) -> tuple[Tensor, Callable[[], Outputs]]:
        inputs = packed.to(self._model.device, copy=True)

        def decode() -> Outputs:
            return self._step(inputs, sizes, is_decode=True)

        if not self._captures:
            return inputs, decode
        self.graphs += 1
        return inputs, _captured(decode)

    def _pack(self, chunks: Sequence[Chunk], padding: int) -> tuple[Tensor, list[int]]:
        """All of a step's inputs in one host tensor, for one copy to the device, and the size of each."""
        size = self._page_size
        places = [(chunk, chunk.start + i) for chunk in chunks for i in range(len(chunk.tokens))]
        tokens = [token for chunk in chunks for token in chunk.tokens] + [0] * padding
        positions = [position for _, position in places] + [-1] * padding
        slots = [chunk.pages[position // size] * size + position % size for chunk, position in places] + [-1] * padding
        page_lists = [chunk.pages for chunk in chunks] + [[]] * padding
        table = [page for pages in page_lists for page in (*pages, *[0] * (self._max_pages - len(pages)))]
        kv_lens = [chunk.start + len(chunk.tokens) for chunk in chunks] + [0] * padding
        q_indptr = [0, *accumulate([len(chunk.tokens) for chunk in chunks] + [1] * padding)]
        seeds = [chunk.seed for chunk in chunks] + [0] * padding
        adapters = [-1 if chunk.adapter is None else chunk.adapter for chunk in chunks] + [-1] * padding
        fields = (table, tokens, positions, slots, kv_lens, q_indptr, adapters, seeds)
        return torch.tensor([*chain(*fields)], dtype=torch.int32, device="cpu"), [*map(len, fields)]

    def _step(self, packed: Tensor, sizes: list[int], is_decode: bool) -> Outputs:
        table, tokens, positions, slots, kv_lens, q_indptr, adapters, seeds = packed.split_with_sizes(sizes)
        page_table = table.view(-1, self._max_pages)
        batch = Batch(tokens, positions, slots, page_table, kv_lens, None if is_decode else q_indptr, adapters)
        logits = self._model.forward(batch, self.cache)
        # With its own seed and its length as the offset, a request draws the same numbers in any batch.
        return logits, self._model.call(warpwave.sample, logits, self._temperature, seed=seeds, offset=kv_lens)
