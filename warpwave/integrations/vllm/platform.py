"""The platform that vLLM detects, with our answers to its questions.

vLLM imports this while it has no platform yet, so most of vLLM can't be imported at the top.
"""

from typing import Any

from vllm.platforms import builtin_platform_plugins
from vllm.utils.import_utils import resolve_obj_by_qualname

import warpwave
from warpwave.integrations.vllm import NAME, patches, report, switch

_IR_OPS = {"norm": ("rms_norm", "fused_add_rms_norm"), "rope": ("rotary_embedding", "rotary_embedding_query_only")}
_CUSTOM_OPS = {
    "activation": ("silu_and_mul", "gelu_and_mul", "silu_and_mul_with_clamp", "swigluoai_and_mul"),
    "quantize": ("quant_fp8",),
}


def _detected() -> Any:
    found = [path for name in ("cuda", "rocm", "cpu") if (path := builtin_platform_plugins[name]())]
    if not found:
        raise RuntimeError("WARPWAVE_VLLM is set, but vLLM finds no NVIDIA or AMD GPU")
    return resolve_obj_by_qualname(found[0])


def _describe(wanted: Any) -> str:
    traits = {"window": wanted.has_sliding_window, "sinks": wanted.has_sink, "sparse": wanted.use_sparse}
    words = [f"{wanted.attn_type}, heads of {wanted.head_size}", f"{wanted.kv_cache_dtype} cache"]
    return ", ".join([*words, *filter(traits.get, traits)])


class WarpwavePlatform(_detected()):  # type: ignore[misc]
    @classmethod
    def pre_register_and_update(cls, parser: Any = None) -> None:
        super().pre_register_and_update(parser)
        if switch.against("attention") is None:
            patches.leave_gemma4_its_choice()

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        super().check_and_update_config(vllm_config)
        parallel, prefix = vllm_config.parallel_config, f"{__package__}.worker."
        if not parallel.worker_cls.startswith(prefix):
            parallel.worker_cls = prefix + parallel.worker_cls.replace(".", "/")
        # Inductor would otherwise compile their plain torch. vLLM's fusions read the same list to make their patterns.
        for part in switch.parts_in(vllm_config):
            for op in _CUSTOM_OPS.get(part, ()):
                vllm_config.compilation_config.enable_custom_op_by_default(op)
        if not isinstance(vllm_config.additional_config, dict):
            raise TypeError("WARPWAVE_VLLM needs vLLM's additional_config to be a dict")
        # This is in the key of vLLM's cache of compiled graphs.
        ours = {"version": warpwave.__version__, "parts": switch.parts_in(vllm_config)}
        # A part takes more layers where it is named.
        ours["words"] = sorted(switch.SWITCH.words())
        vllm_config.additional_config = {**vllm_config.additional_config, "warpwave": ours}

    @classmethod
    def get_attn_backend_cls(
        cls, selected_backend: Any, attn_selector_config: Any, num_heads: int | None = None
    ) -> str:
        wanted = attn_selector_config
        part = ("sparse" if wanted.use_sparse else "mla") if wanted.use_mla else "attention"
        selected = selected_backend and selected_backend.name
        refusal = switch.against(part) if selected in (None, NAME) else f"{selected} was asked for"
        refusal = refusal or switch.module(part).refusal(wanted, num_heads)
        if refusal is None:
            path: str = switch.module(part).BACKEND
        else:
            path = super().get_attn_backend_cls(selected_backend, wanted, num_heads=num_heads)
        # `--attention-backend WARPWAVE` holds with the part off.
        report.serves(part, _describe(wanted), None if path.startswith(f"{__package__}.") else refusal)
        return path

    @classmethod
    def get_mla_prefill_backend_cls(cls, mla_selector_config: Any) -> Any:
        ours = "mla" in switch.parts() and switch.module("mla").prefill_backend(mla_selector_config)
        return ours or super().get_mla_prefill_backend_cls(mla_selector_config)

    @classmethod
    def get_moe_backends(cls) -> dict[str, Any]:
        ours = {"warpwave": switch.module("experts").WarpwaveExperts} if "experts" in switch.parts() else {}
        return {**ours, **super().get_moe_backends()}

    @classmethod
    def import_ir_kernels(cls) -> None:
        super().import_ir_kernels()
        for part in _IR_OPS.keys() & switch.parts():
            switch.module(part)

    @classmethod
    def get_default_ir_op_priority(cls, vllm_config: Any) -> Any:
        priority = super().get_default_ir_op_priority(vllm_config)
        for part in _IR_OPS.keys() & switch.parts_in(vllm_config):
            for op in _IR_OPS[part]:
                setattr(priority, op, ["warpwave", *getattr(priority, op)])
        return priority
