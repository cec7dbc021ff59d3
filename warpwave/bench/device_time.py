"""The public timing helper."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

_TIMERS = ("events", "cupti")
_CUPTI_CALLS = 31
# A cache does not evict strictly by age, so one pass of its own size would leave some lines behind.
_FLUSH_OVER_L2 = 4


def _flusher(device: Any) -> Callable[[], object]:
    """One kernel that fills the L2 by reading. Lines that it wrote would be written back during the timed call."""
    import torch

    floats = _FLUSH_OVER_L2 * torch.cuda.get_device_properties(device).L2_cache_size // 4
    rows = torch.zeros(floats // 1024, 1024, dtype=torch.float32, device=device)
    sums = rows.new_empty(len(rows))
    return lambda: torch.sum(rows, 1, out=sums)


def median_span(activities: Sequence[tuple[float, float]], calls: int, skipped: int) -> float:
    """From the first start to the last end of each call's activities, less its first `skipped`.

    Not the sum of their times, since dependent launches overlap.
    """
    each, rest = divmod(len(activities), calls)
    if rest or each <= skipped:
        raise RuntimeError(f'time_call: CUPTI saw {len(activities)} activities in {calls} calls; try timer="events"')
    ordered = sorted(activities)
    groups = [ordered[first + skipped : first + each] for first in range(0, len(ordered), each)]
    return statistics.median(max(end for _, end in group) - group[0][0] for group in groups)


def _by_cupti(start: Callable[[], Callable[[], float]], skipped: int) -> float:
    from torch.autograd import DeviceType  # type: ignore[attr-defined]
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        for _ in range(_CUPTI_CALLS):
            start()()
    ranges = [event.time_range for event in profiler.events() or () if event.device_type == DeviceType.CUDA]
    return median_span([(each.start, each.end) for each in ranges], _CUPTI_CALLS, skipped)


def time_call(call: Callable[[], object], *, timer: str = "events", cold_l2: bool = True) -> float:
    """The median µs for which `call()` holds torch's current GPU. The host's time is no part of it.

    The call is captured in a graph and run many times, so it must not synchronise.

    Args:
        timer: "events" times a long run of calls, and gives the cost of one more in a stream of kernels. "cupti" reads
            the profiler's time stamps, from the start of a call's first kernel to the end of its last.
        cold_l2: empties the L2 cache before each call, as the other layers of a model would. That time is left out.
    """
    import torch

    from warpwave.bench.timing import Replay, time_replays

    if not callable(call):
        raise TypeError(f"time_call: call is a {type(call).__name__}; expected a function with no arguments")
    if timer not in _TIMERS:
        raise ValueError(f"time_call: timer is {timer!r}; expected one of {', '.join(_TIMERS)}")
    if not torch.cuda.is_available():
        raise RuntimeError(f"time_call: it times GPU kernels, and torch {torch.__version__} finds no GPU")
    device = torch.device("cuda", torch.cuda.current_device())
    flush = _flusher(device) if cold_l2 else None

    def step() -> None:
        if flush:
            flush()
        call()

    if timer == "cupti":
        return _by_cupti(Replay([step], device, micros=0).start, skipped=1 if flush else 0)
    replays = {"step": Replay([step], device)} | ({"flush": Replay([flush], device)} if flush else {})
    micros = time_replays(replays)
    return micros["step"] - micros.get("flush", 0.0)
