"""The scheduler: continuous batching and chunked prefill over a paged cache."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from llama import Llama
from runner import Chunk, Runner


@dataclass(eq=False)
class Request:
    prompt: list[int]
    max_new_tokens: int
    seed: int = 0
    adapter: int | None = None
    """An index among the model's adapters; None for the base model."""
    output: list[int] = field(default_factory=list)
    pages: list[int] = field(default_factory=list)
    cached: int = 0
    """How many tokens are in the cache."""

    @property
    def max_length(self) -> int:
        return len(self.prompt) + self.max_new_tokens

    def uncached(self) -> list[int]:
        return self.prompt[self.cached :] or self.output[-1:]


class Engine:
    def __init__(
        self,
        model: Llama,
        *,
        max_length: int,
        max_batch: int = 16,
        step_tokens: int = 512,
        page_size: int = 16,
        pages: int | None = None,
        temperature: float = 0.0,
        stop_tokens: Collection[int] = (),
        graphs: bool = True,
    ) -> None:
        """`max_length` bounds a request's prompt and output together, and `step_tokens` the tokens of one
        step. By default there are enough `pages` for a full batch of the longest requests."""
        if min(max_length, max_batch, step_tokens, page_size) < 1:
            raise ValueError("max_length, max_batch, step_tokens and page_size must each be at least 1")
        max_length = min(max_length, model.config.max_length)
        max_pages = -(-max_length // page_size)
        pages = max_batch * max_pages if pages is None else pages
        self._max_length = min(max_length, pages * page_size)
        self._vocabulary = model.config.vocabulary
        self._adapter_count = model.adapter_count
        self._max_batch = max_batch
        self._step_tokens = step_tokens
        self._page_size = page_size
        self._stop_tokens = stop_tokens
        self._waiting: deque[Request] = deque()
        self._running: list[Request] = []
        self.free_pages = list(range(pages))
        self.runner = Runner(
            model, pages=pages, page_size=page_size, max_pages=max_pages, temperature=temperature, graphs=graphs
        )

    def add(self, request: Request) -> None:
        """Queues a request, before or between steps."""
        if not request.prompt or request.max_new_tokens < 1:
            raise ValueError("a request needs a prompt of at least one token, and at least one new token")
        if not all(0 <= token < self._vocabulary for token in request.prompt):
            raise ValueError(f"a prompt has a token outside the model's vocabulary of {self._vocabulary}")
        if request.adapter is not None and not 0 <= request.adapter < self._adapter_count:
            raise ValueError(f"a request asks for adapter {request.adapter}, and the model has {self._adapter_count}")
        if request.max_length > self._max_length:
            raise ValueError(
                f"a prompt of {len(request.prompt)} tokens and {request.max_new_tokens} new ones "
                f"exceed the limit of {self._max_length}"
            )
        self._waiting.append(request)

    def step(self) -> bool:
        """Runs the model once. Returns False if there was nothing to do."""
        scheduled = self._schedule()
        if not scheduled:
            return False
        _, tokens = self.runner.run([chunk for _, chunk in scheduled])
        for (request, chunk), token in zip(scheduled, tokens.tolist(), strict=True):
            request.cached += len(chunk.tokens)
            if request.cached < len(request.prompt):
                continue
            request.output.append(token)
            if token in self._stop_tokens or len(request.output) == request.max_new_tokens:
                self._running.remove(request)
                self.free_pages += request.pages
        return True

    def generate(
        self,
        prompts: Sequence[Sequence[int]],
        max_new_tokens: int,
        seed: int = 0,
        adapters: Sequence[int | None] | None = None,
    ) -> list[list[int]]:
        """The new tokens of each prompt, with the stop token if one came."""
        choices = enumerate(zip(prompts, adapters or [None] * len(prompts), strict=True))
        requests = [Request(list(prompt), max_new_tokens, seed + i, adapter) for i, (prompt, adapter) in choices]
        for request in requests:
            self.add(request)
        while self.step():
            pass
        return [request.output for request in requests]

    def _admit(self) -> None:
        # A request gets every page it may need, so none is ever evicted.
        while self._waiting and len(self._running) < self._max_batch:
            needed = -(-self._waiting[0].max_length // self._page_size)
            if needed > len(self.free_pages):
                return
            request = self._waiting.popleft()
            request.pages = [self.free_pages.pop() for _ in range(needed)]
            self._running.append(request)

    def _schedule(self) -> list[tuple[Request, Chunk]]:
        self._admit()
        # Prompts finish in the order of arrival, so the decoding requests come first and no prefill stalls them.
        scheduled = []
        budget = self._step_tokens
        for request in self._running:
            if tokens := request.uncached()[:budget]:
                budget -= len(tokens)
                chunk = Chunk(tokens, request.cached, request.pages, request.seed % 2**31, request.adapter)
                scheduled.append((request, chunk))
        return scheduled
