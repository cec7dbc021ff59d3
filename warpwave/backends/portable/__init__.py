"""The host halves of the kernels in `portable/`, which compile unchanged for both vendors."""

from warpwave.backends.base import KernelBackend
from warpwave.backends.lora import lora_ops
from warpwave.backends.portable import filtering, fp8, heads, routing, rows, sampling
from warpwave.call import Spec
from warpwave.devices import AMD_ARCHS


class PortableBackend(KernelBackend):
    name = "portable"
    priority = 10
    kernels = {
        "scale": (rows.scale, ()),
        "rmsnorm": (rows.norm, ()),
        "gemma_rmsnorm": (rows.norm, ()),
        "add_rmsnorm": (rows.norm, ()),
        "gemma_add_rmsnorm": (rows.norm, ()),
        "layernorm": (rows.norm, ("bias",)),
        "silu_and_mul": (rows.gate, ()),
        "gelu_and_mul": (rows.gate, ()),
        "gelu_tanh_and_mul": (rows.gate, ()),
        "quantize_fp8": (fp8.quantize, ()),
        "rmsnorm_fp8": (rows.norm, ()),
        "add_rmsnorm_fp8": (rows.norm, ()),
        "silu_and_mul_fp8": (fp8.quantize, ()),
        "route_experts": (routing.route, ("bias", "groups")),
        "merge_states": (rows.merge, ()),
        "rope": (heads.heads, ()),
        "append_kv": (heads.heads, ("fp8_kv",)),
        "append_mla": (heads.append_mla, ("fp8_kv",)),
        "rope_append_kv": (heads.heads, ("fp8_kv", "qk_norm")),
        "sample": (filtering.draw, ("top_k", "top_p", "min_p", "joint", "logprob_out", "valid_out")),
        "sample_from_probs": (filtering.draw, ("top_k", "top_p", "min_p", "joint", "valid_out")),
        "verify_draft": (sampling.verify_draft, ()),
        "softmax": (filtering.rewrite, ()),
        "renormalize": (filtering.rewrite, ("top_k", "top_p", "joint")),
        "mask_top_k": (filtering.rewrite, ("top_k",)),
        **lora_ops(),
    }

    def decline(self, spec: Spec) -> str | None:
        if spec.device.sm < 80 and spec.device.arch not in AMD_ARCHS:
            return f"needs an NVIDIA GPU from sm_80 on, or {' or '.join(AMD_ARCHS)}, not {spec.device.arch}"
        return None
