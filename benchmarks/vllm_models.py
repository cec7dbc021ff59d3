"""The models of `vllm_engine.py`: real shapes, and random weights that are the same in every run."""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

_COMMON = {"hidden_act": "silu", "head_dim": 128, "rms_norm_eps": 1e-6, "max_position_embeddings": 8192}
_COMMON |= {"dtype": "bfloat16", "bos_token_id": 1, "eos_token_id": 2, "tie_word_embeddings": False}


def _model(architecture: str, model_type: str, layers: int, hidden: int, intermediate: int, **rest: Any) -> Any:
    sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "intermediate_size": intermediate}
    return {**_COMMON, "architectures": [f"{architecture}ForCausalLM"], "model_type": model_type, **sizes, **rest}


def _compressed(packing: str, scheme: dict[str, Any]) -> dict[str, Any]:
    groups = {"group_0": {"targets": ["Linear"], **scheme}}
    return {"quant_method": "compressed-tensors", "format": packing, "config_groups": groups, "ignore": ["lm_head"]}


# fmt: off
_QWEN3_MOE = _model(
    "Qwen3Moe", "qwen3_moe", 48, 2048, 6144, num_attention_heads=32, num_key_value_heads=4, vocab_size=151936,
    rope_theta=1e6, num_experts=128, num_experts_per_tok=8, moe_intermediate_size=768, norm_topk_prob=True,
)
_FP8_BLOCKS = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
_YARN = {
    "rope_type": "yarn", "rope_theta": 1e4, "factor": 40.0, "beta_fast": 32.0, "beta_slow": 1.0, "mscale": 0.707,
    "mscale_all_dim": 0.707, "original_max_position_embeddings": 4096,
}
_LLAMA = _model(
    "Llama", "llama", 32, 4096, 14336, num_attention_heads=32, num_key_value_heads=8, vocab_size=128256, rope_theta=5e5,
)
_FP8 = {"num_bits": 8, "type": "float"}
_BY_CHANNEL = {
    "weights": {**_FP8, "strategy": "channel"}, "input_activations": {**_FP8, "strategy": "token", "dynamic": True},
}
_INT4 = {"weights": {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128}}
MODELS: dict[str, dict[str, Any]] = {
    "llama-3-8b": _LLAMA,
    "llama-3-8b-fp8": {**_LLAMA, "quantization_config": _compressed("float-quantized", _BY_CHANNEL)},
    "llama-3-8b-int4": {**_LLAMA, "quantization_config": _compressed("pack-quantized", _INT4)},
    "gpt-oss-20b": _model(
        "GptOss", "gpt_oss", 24, 2880, 2880, num_attention_heads=64, num_key_value_heads=8, head_dim=64,
        vocab_size=201088, num_local_experts=32, num_experts_per_tok=4, max_position_embeddings=131072,
        quantization_config={"quant_method": "mxfp4"},
    ),
    "qwen3.5-35b-a3b": _model(
        "Qwen3_5Moe", "qwen3_5_moe_text", 40, 2048, 512, num_attention_heads=16, num_key_value_heads=2, head_dim=256,
        vocab_size=248320, num_experts=256, num_experts_per_tok=8, moe_intermediate_size=512,
        mamba_ssm_dtype="float32",
    ),
    "gemma-4": _model(
        "Gemma4", "gemma4_text", 60, 5376, 21504, num_attention_heads=32, num_key_value_heads=16, head_dim=256,
        vocab_size=262144, global_head_dim=512, num_global_key_value_heads=4, attention_k_eq_v=True,
        sliding_window=1024, hidden_size_per_layer_input=0, tie_word_embeddings=True,
    ),
    "deepseek-v3.2": _model(
        "DeepseekV32", "deepseek_v32", 61, 7168, 18432, num_attention_heads=128, num_key_value_heads=128, head_dim=64,
        vocab_size=129280, max_position_embeddings=163840, rope_parameters=_YARN, topk_method="noaux_tc",
    ),
    "qwen3-0.6b": _model(
        "Qwen3", "qwen3", 28, 1024, 3072, num_attention_heads=16, num_key_value_heads=8, vocab_size=151936,
        rope_theta=1e6, tie_word_embeddings=True,
    ),
    "qwen3-30b-a3b": _QWEN3_MOE,
    "qwen3-30b-a3b-fp8": {**_QWEN3_MOE, "quantization_config": _FP8_BLOCKS},
    "deepseek-v2-lite": _model(
        "DeepseekV2", "deepseek_v2", 27, 2048, 10944, num_attention_heads=16, num_key_value_heads=16, head_dim=64,
        vocab_size=102400, q_lora_rank=None, kv_lora_rank=512, qk_nope_head_dim=128, qk_rope_head_dim=64,
        v_head_dim=128, first_k_dense_replace=1, n_routed_experts=64, n_shared_experts=2, num_experts_per_tok=6,
        moe_intermediate_size=1408, n_group=1, topk_group=1, topk_method="greedy", norm_topk_prob=False,
        max_position_embeddings=163840, rope_parameters=_YARN,
    ),
}
# fmt: on
RANK = 16
_DEVIATION = 0.02
# Those of MXFP4 and of INT4, whose codes deviate by about 3 and 4.6.
_SCALES = {torch.uint8: 120, torch.bfloat16: _DEVIATION / 4.6}


def load_weights(loader: Any, model: torch.nn.Module, model_config: Any) -> None:
    """vLLM's dummy weights are all within 0.001 of 0, so any kernel would give the same flat logits."""
    for name, weight in model.named_parameters():
        generator = torch.Generator(weight.device).manual_seed(zlib.crc32(name.encode()))
        if "scale" in name:
            weight.data.fill_(_SCALES.get(weight.dtype, _DEVIATION) if weight.dim() > 1 else 1)
        elif not weight.is_floating_point():
            weight.data.view(torch.uint8).random_(256, generator=generator)
        elif weight.dim() > 1:
            values = torch.randn(weight.shape, generator=generator, dtype=torch.bfloat16, device=weight.device)
            weight.data.copy_(values if weight.itemsize == 1 else values.mul_(0.5 if "conv1d" in name else _DEVIATION))
        else:
            # A recurrent layer that forgot at once, or norms of 1 + 1, would make the model chaotic.
            adds_one = model_config.hf_config.model_type.startswith("qwen3_5") and "linear_attn" not in name
            weight.data.fill_(-3 if "A_log" in name else "norm" in name and not adds_one)


def save_adapter(config: dict[str, Any], folder: Path, seed: int) -> None:
    """For all seven projections of a dense model, as PEFT would."""
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    q, kv = (config[heads] * config["head_dim"] for heads in ("num_attention_heads", "num_key_value_heads"))
    widths = {"self_attn.q": (hidden, q), "self_attn.k": (hidden, kv), "self_attn.v": (hidden, kv)}
    widths |= {"self_attn.o": (q, hidden), "mlp.gate": (hidden, inner), "mlp.up": (hidden, inner)}
    widths |= {"mlp.down": (inner, hidden)}
    generator, tensors = torch.Generator().manual_seed(seed), {}
    for layer in range(config["num_hidden_layers"]):
        for name, (columns, rows) in widths.items():
            for half, shape in (("A", (RANK, columns)), ("B", (rows, RANK))):
                values = torch.randn(shape, generator=generator) * 2 * _DEVIATION
                tensors[f"base_model.model.model.layers.{layer}.{name}_proj.lora_{half}.weight"] = values.bfloat16()
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    targets = [f"{name.partition('.')[2]}_proj" for name in widths]
    (folder / "adapter_config.json").write_text(json.dumps({"r": RANK, "lora_alpha": RANK, "target_modules": targets}))
