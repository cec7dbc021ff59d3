"""vLLM's 16-bit linear layers and logits on `linear`, in steps with few tokens. `quantized_linear` has the others."""

import functools
from typing import Any

from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.vocab_parallel_embedding import UnquantizedEmbeddingMethod

import warpwave
from warpwave.integrations.vllm import fit, product, quantized_linear, report


class _Product:
    def apply(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        out: Tensor = product.LINEAR(x, layer.weight, bias, None, None, None)
        return out


class WarpwaveLinearMethod(_Product, UnquantizedLinearMethod):
    pass


class WarpwaveEmbeddingMethod(_Product, UnquantizedEmbeddingMethod):
    pass


_METHODS = {UnquantizedLinearMethod: WarpwaveLinearMethod, UnquantizedEmbeddingMethod: WarpwaveEmbeddingMethod}


def _refusal(layer: Any, config: Any) -> str | None:
    if type(layer.quant_method) not in _METHODS or layer.weight.ndim != 2:
        return "only 16-bit, FP8 and INT4 matrices are supported"
    if config.kernel_config.linear_backend != "auto" or config.kernel_config.linear_backend_per_quant:
        return "another back end was asked for"
    if envs.VLLM_BATCH_INVARIANT:
        return "batch invariance is not supported"
    rows, width = layer.weight.shape
    x, weight = (fit.tensor(layer.weight.dtype, size, width) for size in (1, rows))
    return product.against() or fit.refusal(warpwave.linear, x, weight)


install = functools.cache(quantized_linear.install)
rehearse = product.rehearse


def adopt(runner: Any) -> None:
    # Quantised layers have asked by now.
    has_asked = any(part == "linear" for part, _ in report.rows)
    for path, layer in runner.get_model().named_modules(remove_duplicate=False):
        name, method = path.rpartition(".")[2], getattr(layer, "quant_method", None)
        # By its name, since a tied head is the embedding itself.
        if not (isinstance(layer, LinearBase) or (name == "lm_head" and method)) or isinstance(method, _Product):
            continue
        if has_asked and not isinstance(method, tuple(_METHODS)):
            continue
        why = _refusal(layer, runner.vllm_config)
        name = layer.prefix.rpartition(".")[2] if isinstance(layer, LinearBase) else "logits"
        if report.serves("linear", name if why else f"{name}, up to {product.MOST_PLAIN_TOKENS} tokens", why):
            layer.quant_method = _METHODS[type(method)]()
