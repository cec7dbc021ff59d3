"""Lets PyPI's vLLM, which is built for CUDA, run any attention back end on a CPU. It is a vLLM plug-in, for workers."""

import functools

import torch


@functools.cache
def adapt():
    from vllm.platforms.cpu import CpuPlatform

    # That build lacks this hook, which only binds memory to a NUMA node.
    torch.library.define("_C::init_cpu_memory_env", "(int[] nodes) -> ()")
    torch.library.impl("_C::init_cpu_memory_env", "default", lambda nodes: None)
    CpuPlatform.get_attn_backend_cls = classmethod(lambda _, selected, *more, **named: selected.get_path())


def install(folder):
    """As a distribution in `folder`, which is to be put on the path."""
    info = folder / "vllm_on_cpu-0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: vllm-on-cpu\nVersion: 0\n")
    (info / "entry_points.txt").write_text(f"[vllm.general_plugins]\non_cpu = {__name__}:adapt\n")
    return folder
