"""The parts, and which of them `WARPWAVE_VLLM` turns on.

A part is the module of its name in this package. It is imported only if it is on, and may define:

    install()          in a worker, before the model is built: registers classes and ops with vLLM
    adopt(runner)      once the model is loaded: takes over its layers
    rehearse(runner)   once the caches exist: makes each kind of call that vLLM's own warm-up may not. None is run

It asks `fit` whether a kernel takes a layer, and tells `report` the answer.
"""

import importlib
from typing import Any

from warpwave.integrations._switch import Switch

_FUSED = "Inductor fuses it with its neighbours"
_UNMEASURED = "ours is not known to be faster"

PARTS: dict[str, dict[str, str]] = {
    "attention": {"multimodal prefixes": _UNMEASURED},
    "mla": {"Hopper, FP8 cache, over 32 heads": "FlashMLA's FP8 queries are faster", "not 512 + 64": _UNMEASURED},
    "sparse": dict.fromkeys(("compiled", "not compiled"), _UNMEASURED),
    "linear": {"not Hopper": _UNMEASURED, "FP8 blocks": "DeepGEMM is faster on prompts"},
    "fusion": {"not compiled": "it works on the compiled graph"},
    "routing": {},
    "experts": {"other layers": _UNMEASURED},
    "lora": {},
    "sampling": {},
    "verification": {},
    "recurrent": {},
    "norm": {"compiled": _FUSED, "not compiled": _UNMEASURED},
    "rope": {"compiled": _FUSED, "not compiled": _UNMEASURED},
    "activation": {"compiled": _FUSED, "not compiled": _UNMEASURED},
    "quantize": {"compiled": _FUSED, "not compiled": _UNMEASURED},
}
"""Each part, with the cases in which it is left to vLLM unless the switch names it, and why."""

SWITCH = Switch("vLLM", list(PARTS))
parts = SWITCH.parts


def against(part: str, case: str = "") -> str | None:
    """Why a part is left to vLLM in that case, or None."""
    is_named = {"all", part}.intersection(SWITCH.words())
    return SWITCH.against(part) or (None if is_named else PARTS[part].get(case))


def against_in(config: Any, part: str) -> str | None:
    """The same for a whole engine."""
    compilation = config.compilation_config
    return against(part, "compiled" if compilation.mode and compilation.backend == "inductor" else "not compiled")


def parts_in(config: Any) -> list[str]:
    return [part for part in PARTS if against_in(config, part) is None]


def module(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")
