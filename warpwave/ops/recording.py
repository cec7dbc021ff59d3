"""The record of a run's cold calls, which `warpwave warmup` compiles for."""

from warpwave.call import Call


def note(call: Call, requested: str | None) -> None:
    pass
