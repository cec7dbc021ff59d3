"""`experts_implementation="warpwave"` against transformers' own eager experts."""

import importlib

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.integrations import finegrained_fp8
from transformers.integrations.moe import use_experts_implementation
from transformers.models.aria import modeling_aria

import warpwave
from tests.test_transformers import SMALL, Pair, batch, device, generated_logits  # noqa: F401
from warpwave.integrations.transformers import register
from warpwave.runtime.dispatch import forget_recipes

# ruff: noqa: F811

MODELS = {
    "qwen3_moe": {"num_experts": 8, "moe_intermediate_size": 128},
    "mixtral": {"num_local_experts": 4, "hidden_act": "gelu"},
    "olmoe": {"num_experts": 4, "hidden_act": "gelu_pytorch_tanh", "head_dim": 32},
    # Grouped routing, and a shared expert.
    "glm4_moe": {"n_routed_experts": 8, "moe_intermediate_size": 64, "n_group": 2, "first_k_dense_replace": 0},
    # Its weights are stored transposed.
    "aria_text": {"moe_num_experts": 4},
    "gpt_oss": {"num_local_experts": 4},
}


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """The activation of each call that reaches warpwave. On a GPU it must reach a kernel."""
    register()
    monkeypatch.setenv("WARPWAVE_STRICT", "1")
    forget_recipes()
    made, moe = [], warpwave.moe
    monkeypatch.setattr(warpwave, "moe", lambda *a, **options: made.append(options["activation"]) or moe(*a, **options))
    with torch.no_grad():
        yield made


def small(kind, implementation, **changes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **{**SMALL, "num_experts_per_tok": 2, **MODELS[kind], **changes})
    return AutoModelForCausalLM.from_config(config, experts_implementation=implementation).eval()


@pytest.mark.parametrize("kind", MODELS)
def test_logits_of_a_prompt_and_of_each_step(kind, device, calls):
    if kind == "aria_text" and not hasattr(modeling_aria, "use_experts_implementation"):
        pytest.skip("in this release of transformers, Aria has no experts interface")
    pair, inputs = Pair(lambda implementation: small(kind, implementation), device), batch("left", device)
    pair.assert_agree(lambda model: model(**inputs).logits[inputs["attention_mask"].bool()])
    pair.assert_agree(lambda model: generated_logits(model, inputs, inputs["input_ids"][:, :3]))
    assert calls == [{"mixtral": "gelu", "olmoe": "gelu_tanh"}.get(kind, "silu")] * 2 * 4


def test_a_loaded_model_switches_and_compiles_whole(device, calls):
    pair, ids = Pair(lambda _: small("qwen3_moe", "eager"), device), batch("none", device)["input_ids"]
    pair.ours.set_experts_implementation("warpwave")
    pair.ours = torch.compile(pair.ours, fullgraph=True, backend="aot_eager")
    pair.assert_agree(lambda model: model(ids, use_cache=False).logits)
    assert len(calls) == 2


def routed(experts):
    return torch.randn(9, 128), torch.randint(experts, (9, 2)), torch.rand(9, 2)


def test_the_experts_of_another_rank_are_skipped(monkeypatch):
    monkeypatch.setenv("WARPWAVE_CHECK", "1")
    ours, eager = (small("qwen3_moe", way).model.layers[0].mlp.experts for way in ("warpwave", "batched_mm"))
    ours._is_expert_parallel = eager._is_expert_parallel = True
    x, ids, weights = routed(8)
    ids[::2, 0] = 8
    # transformers' router zeroes their weights, which 5.17 relies on.
    torch.testing.assert_close(ours(x, ids, weights), eager(x, ids, weights * (ids < 8)))


@use_experts_implementation(experts_interface=finegrained_fp8.ALL_FP8_EXPERTS_FUNCTIONS)
class FP8Experts(finegrained_fp8.FP8Experts):
    def linear(self, input, weight, weight_scale_inv, activation_scale=None):
        """In torch, since transformers' own needs a kernel from the Hub."""
        groups = input.float().unflatten(1, (-1, 128))
        scales = groups.abs().amax(2, keepdim=True) / 448
        rows = ((groups / scales).to(weight.dtype).float() * scales).flatten(1)
        return (rows @ (weight.float() * weight_scale_inv.kron(rows.new_ones(128, 128))).T).to(input.dtype)


def fp8_experts(implementation, gate=(), **options):
    module = FP8Experts(small("qwen3_moe", implementation).config, **{"block_size": (128, 128), **options})
    vars(module).update(gate)
    # transformers 5.17 keeps it under both names.
    module.swiglu_limit = module.limit
    for name, weight in module.named_parameters():
        weight.copy_((torch.rand(weight.shape) + 0.5) / 500 if "scale" in name else torch.randn(weight.shape) * 50)
    return module


@pytest.mark.parametrize("clamp", [{}, {"limit": 0.5}, {"limit": 0.5, "swiglu_alpha": 1.702}])
def test_fp8_weights(device, calls, clamp):
    ours, eager = (fp8_experts(way, clamp).to(device) for way in ("warpwave", "eager"))
    x, ids, weights = (tensor.to(device) for tensor in routed(8))
    x = x if device == "cpu" else x.half()
    came, wanted = ours(x, ids, weights).float(), eager(x, ids, weights).float()
    # In 16 bits, a few values of the intermediate fall on the other side of a step of FP8.
    assert (came - wanted).norm() <= (1e-5 if device == "cpu" else 2e-2) * wanted.norm() and calls


@pytest.mark.parametrize(
    ("kind", "name", "changes"),
    [
        ("gpt_oss", "GptOssExperts", {"num_local_experts": 4, "swiglu_limit": 1.0}),
        ("deepseek_v4", "DeepseekV4Experts", {"n_routed_experts": 4, "moe_intermediate_size": 64, "swiglu_limit": 1.0}),
        ("nemotron_h", "NemotronHExperts", {"n_routed_experts": 4, "moe_intermediate_size": 64}),
    ],
)
def test_biases_clamps_and_no_gate(kind, name, changes, calls):
    def made(way):
        torch.manual_seed(0)
        config = AutoConfig.for_model(kind, hidden_size=128, **changes)
        config._experts_implementation = way
        module = getattr(importlib.import_module(f"transformers.models.{kind}.modeling_{kind}"), name)(config)
        for weight in module.parameters():
            weight.normal_(0, 0.1)
        return module

    inputs = routed(4)
    torch.testing.assert_close(made("warpwave")(*inputs), made("eager")(*inputs), rtol=1e-4, atol=1e-5)
    assert len(calls) == 1


def own_gate():
    module = small("qwen3_moe", "warpwave").model.layers[0].mlp.experts
    module.__class__ = type("Clamped", (type(module),), {"_apply_gate": lambda self, x: x.clamp(max=7)})
    return module


REFUSED = {
    "the activation ReLU": lambda: small("mixtral", "warpwave", hidden_act="relu").model.layers[0].mlp.experts,
    "Clamped, which has a gating function": own_gate,
    "FP8Experts, which has a gating function": lambda: fp8_experts("warpwave", {"gate_softcap": 7.0}),
    "blocks of 32, 64 or 128": lambda: fp8_experts("warpwave", block_size=(16, 16)),
    "static activation scales": lambda: fp8_experts("warpwave", activation_scheme="static"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_it_cannot_honour_raises(words):
    with pytest.raises(NotImplementedError, match=words):
        REFUSED[words]()(*routed(4))


def test_a_backward_pass_raises():
    with torch.enable_grad():
        loss = small("qwen3_moe", "warpwave")(**batch("none", "cpu")).logits.sum()
        with pytest.raises(RuntimeError, match="no autograd formula"):
            loss.backward()
