"""The plug-in that gives vLLM `--attention-backend WARPWAVE`. vLLM loads it through its entry point."""

import logging

__all__ = ["register"]

NAME = "WARPWAVE"


def _member() -> object:
    """Our member of vLLM's enum of back ends, which is added if this process lacks it."""
    from vllm.v1.attention.backends.registry import AttentionBackendEnum, register_backend

    if NAME not in AttentionBackendEnum.__members__:
        register_backend(NAME, "warpwave.integrations._vllm_attention.WarpwaveBackend")
        # A spawned engine or worker unpickles its config before it loads any plug-in.
        AttentionBackendEnum[NAME].__reduce_ex__ = lambda protocol: (_member, ())
    return AttentionBackendEnum[NAME]


def register() -> None:
    """Adds the name, and changes nothing else. The back end is imported only by a vLLM that asks for it."""
    try:
        _member()
    except Exception as error:  # Every vLLM runs this at its start, and none may fail for a back end that it won't use.
        logging.getLogger("warpwave").warning("warpwave's attention back end does not fit this vLLM: %r", error)
