"""The host halves of the kernels in `portable/`, which compile unchanged for both vendors."""

from warpwave.backends.base import KernelBackend
from warpwave.backends.portable import heads, rows, sampling
from warpwave.call import Spec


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
        "merge_states": (rows.merge, ()),
        "rope": (heads.heads, ()),
        "append_kv": (heads.heads, ("fp8_kv",)),
        "rope_append_kv": (heads.heads, ("fp8_kv", "qk_norm")),
        "sample": (sampling.sample, ()),
    }

    def decline(self, spec: Spec) -> str | None:
        if spec.device.sm < 80:
            return f"needs an NVIDIA GPU from sm_80 on, not {spec.device.arch}"
        return None
