"""The steps that are fused in vLLM's graph, on a CPU. `make test-vllm` runs this after test_vllm_switch.py."""

from types import SimpleNamespace

import pytest
import torch
import transformers
from torch.nn import functional

from tests import test_vllm_switch as kit
from warpwave.integrations.vllm import report, switch

plugins = kit.plugins


def test_qwen3_has_its_norms_rope_and_gate_fused(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPWAVE_VLLM", "1")
    model = kit.saved(transformers.Qwen3Config(**kit.SIZES | {"num_hidden_layers": 1}, head_dim=32), tmp_path)
    for name, weight in model.named_parameters():
        if name.endswith(("q_norm.weight", "k_norm.weight")):
            weight.data.copy_(torch.rand(32).add(0.5).half())
    model.save_pretrained(tmp_path)
    compilation = {"mode": 3, "compile_sizes": [], "backend": "inductor"}
    compilation["pass_config"] = {"fuse_norm_quant": False, "fuse_act_quant": False}
    with kit.engine(tmp_path, enforce_eager=False, compilation_config=compilation) as (llm, calls):
        kit.assert_rounds_match(llm, model)
    made = {(call.spec.op, call.spec.features) for call in calls}
    assert {("rope_append_kv", frozenset({"qk_norm"})), ("linear", frozenset({"activation"}))} <= made
    assert not {"rope", "append_kv"} & {op for op, _ in made}
    assert [why for (part, _), why in report.rows.items() if part == "fusion"] == [None, None]


def fused(function, *arguments):
    """Its result after the part has rewritten its graph, and the activation of each product there."""
    product, fusion, activations = switch.module("product").LINEAR, switch.module("fusion"), []

    def backend(model, inputs):
        fusion.fuse(model, [])
        activations.extend(node.args[-1] for node in model.graph.nodes if node.target is product)
        return model

    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True)(*arguments), activations


def doubled_in_place(y):
    y.mul_(2)
    return functional.silu(y[..., :8]) * y[..., 8:]


GATES = {
    "silu": (lambda y: functional.silu(y[..., :8]) * y[..., 8:], "silu"),
    "gelu": (lambda y: functional.gelu(y[..., :8]) * y[..., 8:], "gelu"),
    "tanh": (lambda y: functional.gelu(y[..., :8], approximate="tanh") * y[..., 8:], "gelu_tanh"),
    "our operator": (lambda y: torch.ops.vllm.warpwave_gate.default(y, "gelu_tanh"), "gelu_tanh"),
    "gate last": (lambda y: functional.silu(y[..., 8:]) * y[..., :8], None),
    "unequal": (lambda y: functional.silu(y[..., :15]) * y[..., 15:], None),
    "interleaved": (lambda y: functional.silu(y[..., ::2]) * y[..., 1::2], None),
    "read again": (lambda y: functional.silu(y[..., :8]) * y[..., 8:] + y.sum(), None),
    "by head": (lambda y: functional.silu((z := y.view(-1, 2, 8))[..., :4]) * z[..., 4:], None),
    "scaled": (lambda y: functional.silu(y[..., :8]) * 2, None),
    "written": (doubled_in_place, None),
}


@pytest.mark.parametrize("tokens", [3, 40])
@pytest.mark.parametrize("name", GATES)
def test_only_a_gate_on_the_two_halves_is_fused(name, tokens):
    (gate, wanted), product = GATES[name], switch.module("product").LINEAR
    x, weight, bias = (torch.randn(shape) for shape in ((tokens, 32), (16, 32), (16,)))

    def layer(x):
        return gate(product(x, weight, bias, None, None, None).view(1, -1, 16))

    result, activations = fused(layer, x)
    assert activations == [wanted]
    torch.testing.assert_close(result, layer(x))


@pytest.mark.parametrize("fault", [None, "unequal halves", "sign", "keys read again", "written", "other back end"])
def test_only_transformers_own_rope_is_fused(fault, monkeypatch):
    from vllm.model_executor.layers.attention.attention import Attention
    from vllm.utils.torch_utils import _encode_layer_name

    name, other = _encode_layer_name("layer"), object.__new__(Attention)
    other.__dict__["impl"] = None
    context = SimpleNamespace(no_compile_layers={"other": other} if fault == "other back end" else {})
    monkeypatch.setattr(switch.module("fused_rope"), "get_forward_context", lambda: context)

    def turned(x, cos, sin):
        x = x.view(1, 5, -1, 8).transpose(1, 2)
        swapped = (x[..., 4:], -x[..., :4]) if fault == "sign" else (-x[..., 4:], x[..., :4])
        return (x * cos.unsqueeze(1) + torch.cat(swapped, dim=-1) * sin.unsqueeze(1)).transpose(1, 2).reshape(5, -1, 8)

    def layer(qkv, angles, out):
        angles = torch.cat((angles, 2 * angles if fault == "unequal halves" else angles), dim=-1)
        (q, k, v), cos, sin = qkv.split(16, -1), angles.cos(), angles.sin()
        q, k, v = turned(q, cos, sin), turned(k, cos, sin), v.view(5, 2, 8)
        if fault == "written":
            qkv.zero_()
        done = torch.ops.vllm.unified_kv_cache_update(k, v, name)
        torch.ops.vllm.unified_attention_with_output(q, k, v, out, name, kv_cache_dummy_dep=done)
        return k.sum() if fault == "keys read again" else out

    def backend(model, inputs):
        cuts.extend(switch.module("fusion").fuse(model, ["vllm::unified_kv_cache_update"]))
        model.graph.lint()
        codes.append(model.code)
        return lambda *inputs: (torch.zeros(()),)

    cuts, codes = [], []
    torch.compiler.reset()
    torch.compile(layer, backend=backend, fullgraph=True)(torch.ones(5, 48), torch.ones(1, 5, 4), torch.ones(5, 2, 8))
    assert ("warpwave_rope_append" in codes[0]) == ("unified_kv_cache_update" not in codes[0]) == (fault is None)
    assert "vllm::warpwave_rope_append" in cuts


def test_a_cast_of_the_whole_rotary_table_goes_with_the_rope(monkeypatch):
    """As in gpt-oss."""
    from vllm.utils.torch_utils import _encode_layer_name

    name, codes = _encode_layer_name("layer"), []
    module = switch.module("fused_rope")
    monkeypatch.setattr(module, "get_forward_context", lambda: SimpleNamespace(no_compile_layers={}))

    def layer(qkv, positions, table, out):
        q, k, v = qkv.split(16, -1)
        q, k = module._ROPE(positions, q, k, 8, table.to(qkv.device, dtype=qkv.dtype), True)
        q, k, v = (x.view(5, 2, 8) for x in (q, k, v))
        done = torch.ops.vllm.unified_kv_cache_update(k, v, name)
        torch.ops.vllm.unified_attention_with_output(q, k, v, out, name, kv_cache_dummy_dep=done)
        return out

    def backend(model, inputs):
        switch.module("fusion").fuse(model, [])
        codes.append(model.code)
        return lambda *inputs: (torch.zeros(()),)

    torch.compiler.reset()
    arguments = (torch.ones(5, 48).half(), torch.arange(5), torch.ones(9, 8), torch.ones(5, 2, 8).half())
    torch.compile(layer, backend=backend, fullgraph=True)(*arguments)
    assert "warpwave_rope_append" in codes[0] and ".to(" not in codes[0]
