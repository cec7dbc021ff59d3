"""The example with PEFT adapters, a different one for each prompt, against `peft` itself."""

import json

import checkpoint
import peft
import pytest
import torch
import transformers
from adapters import read_adapter
from engine import Engine, Request
from llama import Llama
from prompts import random_tokens
from safetensors.torch import load_file, save_file

from tests.test_example_cli import backends_in, generate
from tests.test_example_logits import DEVICES, assert_within_bfloat16_error, logits_of, strict, trace_for  # noqa: F401

CPU = torch.device("cpu")
SETTINGS = {
    "everywhere": {"r": 16, "lora_alpha": 32, "target_modules": "all-linear"},
    "q_and_v": {"r": 5, "lora_alpha": 7, "target_modules": ["q_proj", "v_proj"], "use_rslora": True},
    "one_layer": {"r": 40, "lora_alpha": 20, "target_modules": ["k_proj", "up_proj"], "layers_to_transform": [1]},
}
OF_PROMPT = [1, 0, None, 2, 0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A small model, with a folder for each adapter beside its weights."""
    folder = tmp_path_factory.mktemp("adapted")
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        hidden_size=128, intermediate_size=200, num_hidden_layers=2, num_attention_heads=2, num_key_value_heads=1,
        vocab_size=100, max_position_embeddings=1024, initializer_range=0.1,
    )  # fmt: skip
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(folder)
    for name, settings in SETTINGS.items():
        base = transformers.LlamaForCausalLM.from_pretrained(folder)
        # By default B starts as zero, and the adapter would change nothing.
        lora_config = peft.LoraConfig(**settings, init_lora_weights=False)
        peft.get_peft_model(base, lora_config, autocast_adapter_dtype=False).save_pretrained(folder / name)
    return folder


def ours(folder, device=CPU, dtype=torch.float32):
    config = checkpoint.read_config(folder)
    adapters = [read_adapter(folder / name, config) for name in SETTINGS]
    return Llama(config, checkpoint.read_weights(folder, config, torch.device(device), dtype), adapters)


def theirs(folder, device, dtype, of_prompt=OF_PROMPT):
    """The model within PEFT's wrapper, with each row of a batch sent to its own adapter."""
    first, *rest = names = list(SETTINGS)
    base = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=dtype)
    wrapped = peft.PeftModel.from_pretrained(base, folder / first, first)
    for name in rest:
        wrapped.load_adapter(folder / name, name)
    of_row = ["__base__" if index is None else names[index] for index in of_prompt]
    for module in base.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.register_forward_pre_hook(
                lambda _, args, kwargs: (args, {**kwargs, "adapter_names": of_row}), with_kwargs=True
            )
    # Only the parameters: `base.to(dtype)` would round RoPE's frequencies too.
    for parameter in base.parameters():
        parameter.data = parameter.data.to(dtype)
    return base.to(device).eval()


def test_logits_match_those_of_peft_in_float32(folder):
    run = trace_for(ours(folder), OF_PROMPT)
    torch.testing.assert_close(run.logits, logits_of(theirs(folder, CPU, torch.float32), run), atol=1e-4, rtol=1e-4)

    # Each adapter matters: with the adapters dealt out otherwise, no row is close.
    others = logits_of(theirs(folder, CPU, torch.float32, [None, 2, 1, None, None]), run)
    assert (run.logits - others).abs().amax(1).min() > 0.05


@pytest.mark.parametrize("device", DEVICES)
def test_logits_are_within_the_bfloat16_error_of_peft(folder, device):
    run = trace_for(ours(folder, device, torch.bfloat16), OF_PROMPT)
    assert_within_bfloat16_error(run, theirs(folder, device, torch.bfloat16))


def test_the_command_takes_an_adapter_for_each_prompt(folder):
    choices = [
        argument for name in (folder / "q_and_v", "none", folder / "q_and_v") for argument in ("--adapter", name)
    ]
    options = ("--model", folder, "--random-prompts", "5,9,3", "--max-new-tokens", "6")
    done = generate(*options, *choices, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0, done.stderr
    assert backends_in(done.stdout)["lora"] == "reference"
    outputs = Engine(ours(folder), max_length=15).generate(random_tokens([5, 9, 3], 100), 6, adapters=[1, None, 1])
    assert [line for line in done.stdout.splitlines() if line.startswith("[")] == [*map(str, outputs)]


def test_a_request_for_an_adapter_that_is_not_loaded_is_refused(folder):
    with pytest.raises(ValueError, match="asks for adapter 3, and the model has 3"):
        Engine(ours(folder), max_length=8).add(Request([1], 1, adapter=3))


@pytest.mark.parametrize(
    ("settings", "tensor", "message"),
    [
        ({"peft_type": "IA3"}, None, "peft_type 'IA3'"),
        ({"use_dora": True}, None, "sets use_dora"),
        ({"alpha_pattern": {"q_proj": 3}}, None, "sets alpha_pattern"),
        ({"init_lora_weights": "pissa"}, None, "changes the base model"),
        ({"r": 6}, None, "of rank 6 that fit"),
        ({}, "base_model.model.lm_head.weight", "has base_model.model.lm_head.weight"),
    ],
)
def test_an_adapter_that_would_give_wrong_text_is_refused(folder, tmp_path, settings, tensor, message):
    saved = json.loads((folder / "q_and_v" / "adapter_config.json").read_text())
    (tmp_path / "adapter_config.json").write_text(json.dumps({**saved, **settings}))
    tensors = load_file(folder / "q_and_v" / "adapter_model.safetensors")
    save_file({**tensors, **({tensor: torch.ones(1)} if tensor else {})}, tmp_path / "adapter_model.safetensors")
    with pytest.raises(ValueError, match=message):
        read_adapter(tmp_path, checkpoint.read_config(folder))
