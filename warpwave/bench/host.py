"""The eager calls whose cost to the host is measured."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import warpwave
from warpwave import registry
from warpwave.bench import flashinfer_peers, ours
from warpwave.bench.check import EPS
from warpwave.bench.contender import Role
from warpwave.bench.inputs import Inputs
from warpwave.bench.timing import Thunk
from warpwave.bench.workloads import Attention, Rows, Workload
from warpwave.jit.launcher import launcher_for
from warpwave.ops.dispatch import dry_run

Makers: TypeAlias = dict[str, tuple[Role, Callable[[], Thunk]]]
"""By name, a function that sets a call up. Setting up may fail, and that must cost only its own entry."""


def _bare_launch(w: Rows, x: Inputs) -> Thunk:
    """The kernel of `rmsnorm` through the launcher alone, with no look-up and no Python around it."""
    made = ours.call(w, x)
    ((call, _),) = dry_run(made.func, made.args, made.keywords)
    recipe = registry.choose(call.spec, call, None).recipe
    if recipe is None:
        raise warpwave.NoBackendError(f"rmsnorm launches no kernel on {call.device.arch}")
    launcher = launcher_for(call.device.vendor)
    return partial(launcher.bind(launcher.load(recipe, call.device)), x["x"], x["weight"], EPS, x["out"], None)


def _rmsnorm(w: Rows, x: Inputs, peers: bool) -> Makers:
    makers: Makers = {
        "rmsnorm(out=)": ("ours", lambda: ours.call(w, x)),
        "rmsnorm": ("variant", lambda: partial(warpwave.rmsnorm, x["x"], x["weight"], EPS)),
        "bare launch": ("aside", lambda: _bare_launch(w, x)),
    }
    if peers:
        makers["FlashInfer rmsnorm(out=)"] = ("peer", lambda: flashinfer_peers.row_call(w, x))
        makers["FlashInfer rmsnorm"] = ("peer", lambda: partial(flashinfer_peers.row_call(w, x), out=None))
    return makers


def _attention(w: Attention, x: Inputs, peers: bool) -> Makers:
    def peer_run() -> Thunk:
        plan, bind = flashinfer_peers.decode_planner(w, x)
        plan()
        return bind(x)

    makers: Makers = {
        "plan_attention": ("variant", lambda: ours.planner(w, x)),
        "plan.update": ("variant", lambda: ours.planner(w, x)().update),
        "plan.run": ("ours", lambda: ours.planned(w, x)(x)),
        "paged_attention": ("variant", lambda: ours.call(w, x)),
    }
    if peers:
        makers["FlashInfer plan"] = ("aside", lambda: flashinfer_peers.decode_planner(w, x)[0])
        makers["FlashInfer run"] = ("peer", peer_run)
    return makers


def eager_calls(workload: Workload, inputs: Inputs, peers: bool) -> Makers:
    peers = peers and flashinfer_peers.is_installed()
    if isinstance(workload, Attention):
        return _attention(workload, inputs, peers)
    if isinstance(workload, Rows) and workload.op == "rmsnorm":
        return _rmsnorm(workload, inputs, peers)
    raise ValueError(f"the host's cost is measured for attention and rmsnorm, not for {workload.name}")
