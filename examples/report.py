"""Timing a generation apart from its one-off costs, and saying what ran."""

import logging
import time
from collections.abc import Callable

from engine import Engine
from llama import Llama


class _CompileTimes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("compiled ") and isinstance(record.args, tuple):
            self.seconds += [value for value in record.args if isinstance(value, float)]


def warm_up(engine: Engine, generate: Callable[[], object]) -> str:
    """Generates once, untimed. Kernels and graphs depend on the shapes, and only the real job has them all."""
    compiles, logger = _CompileTimes(), logging.getLogger("warpwave.jit")
    logger.setLevel(logging.INFO)
    logger.addHandler(compiles)
    started = time.perf_counter()
    generate()
    logger.removeHandler(compiles)
    return (
        f"Warm-up run: {time.perf_counter() - started:.1f} s, with {len(compiles.seconds)} kernels compiled "
        f"in {sum(compiles.seconds):.1f} s and {engine.runner.graphs} graphs captured"
    )


def backend_table(model: Llama) -> str:
    rows = (f"  {op:<17}{', '.join(sorted(names))}" for op, names in model.call.backends.items())
    return "\n".join(["Back ends:", *rows])


def speed(prompts: list[list[int]], outputs: list[list[int]], seconds: float) -> str:
    new_tokens = sum(map(len, outputs))
    return (
        f"{sum(map(len, prompts))} prompt tokens and {new_tokens} new tokens in {seconds:.2f} s: "
        f"{new_tokens / seconds:.1f} new tokens per second"
    )
