"""A small random Gemma 4 against transformers: on a paged cache, through the adapter, and in warm-up."""

import contextlib
import itertools
import sys

import pytest
import torch
import transformers
from transformers.models.gemma4.modeling_gemma4 import create_masks_for_vision_model

import warpwave
from tests import interpreter
from tests.test_warmup import from_config
from warpwave.integrations.transformers import register
from warpwave.runtime import recording
from warpwave.runtime.dispatch import forget_recipes

SIZES = {"vocab_size": 300, "hidden_size": 128, "intermediate_size": 192, "num_attention_heads": 8}
LAYERS = {
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "full_attention", "full_attention"],
    "sliding_window": 12,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 2,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 30.0,
    "use_bidirectional_attention": "vision",
}
PAGE_SIZE = 16
# The new tokens of two requests: prompts, a chunk beside a decode, a draft, and then decoding.
STEPS = [(5, 30), (1, 13), (3, 3), (1, 1), (1, 1)]
LENGTH = 48
# The second request has an image that is longer than the window, and one in its second chunk.
IMAGES = [[(1, 4)], [(3, 25), (33, 40)]]


@pytest.fixture(autouse=True)
def seeded_and_with_no_fallback(monkeypatch):
    monkeypatch.setenv("WARPWAVE_STRICT", "1")
    monkeypatch.delenv("WARPWAVE_BACKEND", raising=False)
    forget_recipes()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def random_model(device="cpu", dtype=torch.float32):
    """Weights with which attention is far from even, and each layer matters. Gemma 4 does not scale its scores."""
    config = transformers.Gemma4TextConfig(**SIZES, **LAYERS)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager", dtype=dtype)
    for key, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            tensor.normal_(0, tensor.shape[-1] ** -0.5)
        else:
            tensor.normal_(1, 0.1).mul_(0.1 if "q_norm" in key else 1)
    return model.to(device).eval()


def their_logits(model, sequences, is_token=None):
    blocks = torch.full(sequences.shape, -1, device=sequences.device)
    for request, images in enumerate(IMAGES):
        for index, (start, end) in enumerate(images):
            blocks[request, start:end] = index
    masks = create_masks_for_vision_model(
        model.config, model.model.embed_tokens(sequences), is_token, None, None, blocks
    )
    return model(sequences, attention_mask=masks, use_cache=False).logits.float()


EPS = transformers.Gemma4TextConfig.rms_norm_eps


def norm(module, x):
    return warpwave.rmsnorm(x, module.weight, EPS)


class PagedGemma4:
    def __init__(self, theirs, backend):
        self.theirs, self.backend, device = theirs, backend, theirs.device
        pages = len(IMAGES) * LENGTH // PAGE_SIZE
        self.page_table = torch.randperm(pages, dtype=torch.int32, device=device).view(len(IMAGES), -1)
        self.caches, self.tables = [], []
        for layer, kind in zip(theirs.model.layers, theirs.config.layer_types, strict=True):
            size = layer.self_attn.head_dim
            shape = (2, pages, PAGE_SIZE, layer.self_attn.k_proj.out_features // size, size)
            self.caches.append(torch.full(shape, torch.nan, dtype=theirs.dtype, device=device))
            self.tables.append(
                warpwave.rope_cache(LENGTH, size, scaling=theirs.config.rope_parameters[kind], device=device)
            )
        self.ends = torch.zeros(len(IMAGES), LENGTH, dtype=torch.int32, device=device)
        for request, images in enumerate(IMAGES):
            for start, end in images:
                self.ends[request, start:end] = end

    def attend(self, attention, x, caches, cos_sin, owners, positions, batch):
        projections = (attention.q_proj, attention.k_proj, attention.v_proj or attention.k_proj)
        q, k, v = (project(x).unflatten(1, (-1, attention.head_dim)) for project in projections)
        slots = self.page_table[owners, positions // PAGE_SIZE] * PAGE_SIZE + positions % PAGE_SIZE
        norms = {"q_weight": attention.q_norm.weight, "k_weight": attention.k_norm.weight, "v_norm": True, "eps": EPS}
        q = warpwave.rope_append_kv(q, k, v, positions, cos_sin, *caches, slots, **norms)
        local = {}
        if attention.is_sliding:
            local = {"window_left": attention.sliding_window - 1, "bidirectional_ends": self.ends[owners, positions]}
        out = warpwave.paged_attention(q, *caches, *batch, scale=1.0, backend=self.backend, **local)
        return attention.o_proj(out.flatten(1))

    def step(self, sequences, starts, counts):
        """The owner, the position and the logits of each new token."""

        def indices(values):
            return torch.tensor(list(values), dtype=torch.int32, device=sequences.device)

        owners = indices(request for request, count in enumerate(counts) for _ in range(count))
        positions = indices(start + i for start, count in zip(starts, counts, strict=True) for i in range(count))
        q_indptr = indices(itertools.accumulate(counts, initial=0)) if max(counts) > 1 else None
        batch = (self.page_table, indices(starts) + indices(counts), q_indptr)
        model, cap = self.theirs.model, self.theirs.config.final_logit_softcapping
        x = model.embed_tokens(sequences[owners, positions])
        for layer, caches, table in zip(model.layers, self.caches, self.tables, strict=True):
            y = self.attend(layer.self_attn, norm(layer.input_layernorm, x), caches, table, owners, positions, batch)
            x = x + norm(layer.post_attention_layernorm, y)
            y, mlp = norm(layer.pre_feedforward_layernorm, x), layer.mlp
            y = mlp.down_proj(warpwave.gelu_tanh_and_mul(torch.cat([mlp.gate_proj(y), mlp.up_proj(y)], dim=1)))
            x = (x + norm(layer.post_feedforward_layernorm, y)) * layer.layer_scalar
        return owners, positions, (self.theirs.lm_head(norm(model.norm, x)).float() / cap).tanh() * cap


def our_logits(theirs, sequences, backend=None):
    """With the places in `sequences` that they are for."""
    model, starts, steps = PagedGemma4(theirs, backend), torch.zeros(len(IMAGES), dtype=torch.int32), []
    for counts in STEPS:
        steps.append(model.step(sequences, starts.tolist(), counts))
        starts += torch.tensor(counts)
    *places, logits = map(torch.cat, zip(*steps, strict=True))
    return tuple(places), logits


def random_sequences(device="cpu"):
    return torch.randint(1, SIZES["vocab_size"], (len(IMAGES), LENGTH)).to(device)


def test_logits_match_in_float32():
    theirs, sequences = random_model(), random_sequences()
    places, logits = our_logits(theirs, sequences)
    wanted = their_logits(theirs, sequences)
    torch.testing.assert_close(logits, wanted[places], rtol=0, atol=1e-4)
    assert (theirs(sequences).logits - wanted)[places].abs().max() > 0.1, "the images should matter"


@pytest.mark.parametrize("where", ["cpu", "gfx950", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_logits_are_within_16_bit_error(where):
    """Against transformers in float32, our error is at most twice that of transformers in bfloat16."""
    device, is_interpreted = "cuda" if where == "cuda" else "cpu", where == "gfx950"
    theirs, sequences = random_model(device, torch.bfloat16), random_sequences(device)
    if is_interpreted:
        interpreter.require_toolchain()
        interpreter.launched.clear()
    with interpreter.interpreted(where) if is_interpreted else contextlib.nullcontext():
        places, logits = our_logits(theirs, sequences, "hip" if is_interpreted else None)
    assert not is_interpreted or "warpwave_gfx942_attention_large" in interpreter.launched
    rounded, exact = their_logits(theirs, sequences)[places], their_logits(theirs.float(), sequences)[places]
    ours, usual = logits - exact, rounded - exact
    assert ours.norm() <= 2 * usual.norm() and ours.abs().max() <= 2 * usual.abs().max()


@pytest.mark.parametrize("padding", [0, 2])
def test_the_adapter_serves_images_with_no_mask(padding, monkeypatch):
    register()
    model, sequences, calls = random_model(), random_sequences(), []
    is_token = torch.arange(LENGTH) >= torch.tensor([[0], [padding]])
    wanted = their_logits(model, sequences, is_token)
    model.set_attn_implementation("warpwave")
    monkeypatch.setattr(recording, "listeners", [lambda call, backend: calls.append(call.spec)])
    torch.testing.assert_close(their_logits(model, sequences, is_token)[is_token], wanted[is_token], rtol=0, atol=1e-4)
    served = [(spec.head_dims[0], spec.features) for spec in calls]
    assert served == [(256, {"window", "bidirectional_ends"}), (512, set()), (512, set())]


@pytest.mark.parametrize("form", ["as written", "as saved", "with no transformers"])
def test_warm_up_covers_both_kinds_of_layer(form, monkeypatch):
    experts = {"enable_moe_block": True, "num_experts": 16, "top_k_experts": 2, "moe_intermediate_size": 64}
    text = {"model_type": "gemma4_text", **SIZES, **LAYERS, **experts}
    if form == "as saved":
        text = transformers.Gemma4TextConfig(**text).to_dict()
    if form == "with no transformers":
        monkeypatch.setitem(sys.modules, "transformers", None)
    demands = from_config({"model_type": "gemma4", "text_config": text})

    def calls(op):
        return [dict(demand.pattern.given) for demand in demands if demand.pattern.op == op]

    kinds = {(x["k_cache"].shape[2:], "window_left" in x, "bidirectional_ends" in x) for x in calls("paged_attention")}
    assert {((4, 256), True, False), ((4, 256), True, True)} <= kinds
    assert {kind for kind in kinds if kind[0] != (4, 256)} == {((2, 512), False, False)}
    assert all(x["causal"] for x in calls("paged_attention"))
    assert {x["cos_sin"].shape[1] for x in calls("rope_append_kv")} == {256, 512}
    assert [(x["down"].shape, x["activation"]) for x in calls("moe")] == [((16, 128, 64), "gelu_tanh")]
    assert not calls("gemma_rmsnorm")
