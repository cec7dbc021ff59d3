"""vLLM with every part of `WARPWAVE_VLLM` on, on a CPU. `make test-vllm` runs this in a process of its own."""

import contextlib
import importlib.util
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

if importlib.util.find_spec("vllm") is None or "vllm" in sys.modules:
    pytest.skip("needs a vLLM that is not yet imported: run `make test-vllm`", allow_module_level=True)

from tests import vllm_on_cpu

SCRATCH = tempfile.TemporaryDirectory()
sys.path.insert(0, str(vllm_on_cpu.install(Path(SCRATCH.name))))
os.environ |= {**vllm_on_cpu.ENVIRONMENT, "WARPWAVE_VLLM": "all", "VLLM_CACHE_ROOT": SCRATCH.name}

import transformers
import vllm
from safetensors.torch import load_file, save_file
from vllm.config import CompilationConfig, VllmConfig, set_current_vllm_config
from vllm.distributed import cleanup_dist_env_and_memory
from vllm.forward_context import set_forward_context
from vllm.lora.request import LoRARequest
from vllm.plugins import load_general_plugins

import warpwave
from warpwave.core.devices import named_device
from warpwave.integrations.vllm import patches, report, switch
from warpwave.ops.mla.packed import packed_views
from warpwave.runtime import recording

ON_CPU = {"dtype": "float16", "skip_tokenizer_init": True, "max_model_len": 320, "block_size": 16}
ON_CPU |= {"kv_cache_memory_bytes": 2**23, "gpu_memory_utilization": 0.05, "enable_prefix_caching": True}
ON_CPU |= {"max_num_batched_tokens": 160, "max_num_seqs": 3, "enforce_eager": True}
# That warm-up can't read interpreted kernels.
ON_CPU |= {"kernel_config": {"enable_jit_warmup": False}}
SIZES = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 96}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.1}
TOKENS = torch.randint(3, 90, (310,), generator=torch.Generator().manual_seed(0)).tolist()
# More requests than seats. The second round finds its prefix cached.
ROUNDS = ([TOKENS[:41], TOKENS[50:53], TOKENS[5:22], TOKENS[9:10]], [TOKENS[:37]])
# The engine rounds to float16, and transformers does not.
ROUNDING = 0.02


@pytest.fixture(autouse=True)
def plugins():
    load_general_plugins()
    report.rows.clear()


def saved(config, folder):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").half().float().eval()
    for name, buffer in model.named_buffers():
        if "correction_bias" in name:
            buffer.normal_(0, 0.2)
    model.save_pretrained(folder)
    return model


def started(folder, **options):
    # Given the class itself, vLLM does not start a process to inspect it.
    (name,) = json.loads((folder / "config.json").read_text())["architectures"]
    vllm.ModelRegistry.register_model(name, vllm.ModelRegistry.models[name].load_model_cls())
    return vllm.LLM(str(folder), **ON_CPU | options)


@contextlib.contextmanager
def engine(folder, **options):
    """Yields it, and the calls made in service. All their kernels must be among those that start-up would load."""
    llm, calls = started(folder, **options), []
    (warming,) = llm.collective_rpc(lambda worker: worker.warming)
    recording.listeners.append(lambda call, backend: calls.append(call))
    try:
        yield llm, calls
    finally:
        recording.listeners.pop()
        llm.llm_engine.engine_core.shutdown()
        # The next model may need other process groups.
        cleanup_dist_env_and_memory()
    for arch in ("sm_90a", "gfx950"):
        loaded = set().union(*(needs for needs, _, _ in warming.reachable(named_device(arch))))
        needed = [(call.spec.op, vllm_on_cpu.needs(call, arch)) for call in calls]
        assert {op for op, needs in needed if not needs or needs - loaded} == set()


def generate(llm, prompts, adapters=None, **wanted):
    params = vllm.SamplingParams(**{"temperature": 0, "max_tokens": 3, "ignore_eos": True, **wanted}, detokenize=False)
    return llm.generate([{"prompt_token_ids": x} for x in prompts], params, lora_request=adapters, use_tqdm=False)


def exact_logprobs(model, prompt, tokens):
    with torch.no_grad():
        return model(torch.tensor([[*prompt, *tokens]])).logits[0, len(prompt) - 1 : -1].log_softmax(1)


def assert_matches(model, result):
    (output,) = result.outputs
    for row, best in zip(
        exact_logprobs(model, result.prompt_token_ids, output.token_ids), output.logprobs, strict=True
    ):
        assert [entry.logprob for entry in best.values()] == pytest.approx(row[list(best)].tolist(), abs=ROUNDING)


def assert_rounds_match(llm, model, rounds=ROUNDS):
    for prompts in rounds:
        for result in (results := generate(llm, prompts, logprobs=3)):
            assert_matches(model, result)
    assert results[0].num_cached_tokens >= 32


def served():
    return {part for (part, _), why in report.rows.items() if why is None}


def with_adapter(config, folder, rank):
    """Saves an adapter for all seven projections. Returns the model with it merged."""
    model, tensors = saved(config, folder), {}
    for name, layer in model.named_modules():
        if name.endswith("_proj"):
            a, b = (torch.randn(shape).mul(0.1).half() for shape in ((rank, 128), (layer.out_features, rank)))
            tensors |= {f"base_model.model.{name}.lora_{half}.weight": x for half, x in (("A", a), ("B", b))}
            layer.weight.data += 2 * b.float() @ a.float()
    save_file(tensors, folder / "adapter_model.safetensors")
    targets = sorted({name.split(".")[-3] for name in tensors})
    (folder / "adapter_config.json").write_text(
        json.dumps({"r": rank, "lora_alpha": 2 * rank, "target_modules": targets})
    )
    return model


def test_a_compiled_model_with_adapters(tmp_path):
    """vLLM traces it once and splits it at attention, as on a GPU. Three adapters take turns in two slots."""
    config = transformers.LlamaConfig(**SIZES)
    models = [saved(config, tmp_path), *(with_adapter(config, tmp_path / str(rank), rank) for rank in (8, 4, 2))]
    adapters = [None, *(LoRARequest(str(rank), rank, str(tmp_path / str(rank))) for rank in (8, 4, 2))]
    compiled = {
        "enforce_eager": False,
        "compilation_config": {"mode": 3, "compile_sizes": [], "backend": "inductor"},
    }
    # vLLM's fusions are for its own kernels, which a CPU lacks.
    compiled["compilation_config"]["pass_config"] = {"fuse_norm_quant": False, "fuse_act_quant": False}
    lora = {"enable_lora": True, "max_loras": 2, "max_lora_rank": 8}
    lora["lora_target_modules"] = ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"]
    with engine(tmp_path, **compiled, **lora) as (llm, calls):
        assert_rounds_match(llm, models[0])
        assert "lora" not in {call.spec.op for call in calls}
        for model, result in zip(models, generate(llm, ROUNDS[0], adapters, logprobs=3), strict=True):
            assert_matches(model, result)
    # vLLM takes Llama from transformers, which has its own RoPE and residual sum. An adapter comes before the gate.
    ops = "rope_append_kv plan_attention paged_attention linear lora sample rmsnorm silu_and_mul"
    assert {call.spec.op for call in calls} == set(ops.split())
    assert served() == {"attention", "linear", "fusion", "lora", "sampling", "norm", "rope", "activation"}
    assert report.rows["linear", "logits, up to 64 tokens"] is None
    assert "no compiled graph" in report.rows["fusion", "a gated activation, in its linear layer"]


def test_gemma_4_with_heads_of_two_sizes(tmp_path):
    sizes = {"head_dim": 64, "sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
    sizes |= {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "hidden_size_per_layer_input": 0}
    model = saved(transformers.Gemma4TextConfig(**SIZES | sizes), tmp_path)
    # The scores are not scaled, so the norms' weights of 1 would make them far wider than a trained model's.
    for layer in model.model.layers:
        layer.self_attn.q_norm.weight.data.fill_(0.125)
    model.save_pretrained(tmp_path)
    with engine(tmp_path) as (llm, calls):
        # vLLM gives the small heads longer blocks, so a prefix must be longer to be found.
        assert_rounds_match(llm, model, ([TOKENS[:135], *ROUNDS[0][1:]], [TOKENS[:140]]))
    assert {call.spec.head_dims for call in calls if call.spec.op == "paged_attention"} == {(64, 64), (512, 512)}


def test_latent_attention_and_grouped_routing(tmp_path):
    sizes = {"kv_lora_rank": 512, "q_lora_rank": 32, "num_key_value_heads": 4, "first_k_dense_replace": 1}
    sizes |= {"n_routed_experts": 8, "num_experts_per_tok": 2, "n_group": 4, "topk_group": 2}
    config = transformers.DeepseekV3Config(**SIZES | sizes, moe_intermediate_size=32, topk_method="noaux_tc")
    config.scoring_func, config.initializer_range = "sigmoid", 0.05
    model = saved(config, tmp_path)
    with engine(tmp_path) as (llm, calls):
        # Long prompts are prefilled with no context, and with that of an earlier step or of the cache.
        assert_rounds_match(llm, model, ([TOKENS[:300], *ROUNDS[0][1:]], [TOKENS[:40] + TOKENS[150:290]]))
    assert {"append_mla", "mla_attention", "route_experts", "moe", "add_rmsnorm", "rope"} <= {
        call.spec.op for call in calls
    }
    prefills = {(call["causal"], "lse" in call.spec.features) for call in calls if call.spec.op == "ragged_attention"}
    assert prefills == {(True, False), (True, True), (False, True)}
    assert {"mla", "routing", "experts"} <= served()


def test_a_latent_of_256(tmp_path):
    sizes = {"kv_lora_rank": 256, "q_lora_rank": 32, "num_key_value_heads": 4, "num_hidden_layers": 1}
    model = saved(transformers.DeepseekV3Config(**SIZES | sizes | {"initializer_range": 0.05}), tmp_path)
    with engine(tmp_path) as (llm, calls):
        assert_matches(model, *generate(llm, [TOKENS[:9]], logprobs=3))
    assert {call.spec.head_dims for call in calls if call.spec.op == "mla_attention"} == {(256, 64)}


@pytest.mark.parametrize(("dtype", "cache"), [("float16", "auto"), ("bfloat16", "fp8_ds_mla")])
def test_sparse_layers_and_their_indexer(tmp_path, monkeypatch, dtype, cache):
    """In the model that vLLM has for NVIDIA. Its indexer is FP8, so transformers follows our choice of keys."""
    from vllm.models.deepseek_v32.nvidia.model import DeepseekV32ForCausalLM

    sparse, prompt, chosen, pages = switch.module("sparse"), TOKENS[:22], [], []
    sizes = {"q_lora_rank": 32, "num_key_value_heads": 4, "num_hidden_layers": 1, "initializer_range": 0.05}
    model = saved(transformers.DeepseekV32Config(**SIZES | sizes, index_topk=8, index_n_heads=8), tmp_path)
    choose = sparse.WarpwaveIndexerCache.choose

    def noted(self, q, weights, batch, positions):
        choose(self, q, weights, batch, positions)
        chosen.append(positions[: batch.query_start_loc[1]].clone())
        pages[:] = batch.block_table[0, :2].tolist()

    def follow(indexer, arguments, theirs):
        ours = torch.cat(chosen)
        assert (ours >= 0).sum(1).tolist() == [min(row + 1, 8) for row in range(24)]
        # Its mask takes a key twice as it would once.
        ours = torch.where(ours < 0, ours[:, :1], ours)
        assert (ours[:, :, None] == theirs[0, :-1, None]).any(2).float().mean() > 0.9
        return torch.cat([ours, theirs[0, -1:].int()])[None]

    def as_stored(norm, arguments, latents):
        """What vLLM wrote, as Triton's interpreter rounds FP8 coarsely. `append_mla` finds the same scales."""
        ours = packed_views(torch.zeros(1, 24, 656, dtype=torch.uint8), torch.float32)
        warpwave.append_mla(latents[0, :24], torch.zeros(24, 32), slots=torch.arange(24), **ours)
        values, scales = stored[:, :512].view(torch.float8_e4m3fn).float(), stored[:, 512:528].view(torch.float32)
        assert (ours["latent_scales"][0] == scales).float().mean() > 0.95
        decoded = values * scales.repeat_interleave(128, 1)
        return torch.cat([decoded, latents[0, 24:]])[None]

    monkeypatch.setattr("vllm.models.deepseek_v32.DeepseekV32ForCausalLM", DeepseekV32ForCausalLM)
    monkeypatch.setattr(sparse.WarpwaveIndexerCache, "choose", noted)
    # The prompt takes two steps, each scored a few rows at a time.
    monkeypatch.setattr(sparse, "_MOST_SCORES", 100)
    model.model.layers[0].self_attn.indexer.register_forward_hook(follow)
    with engine(tmp_path, dtype=dtype, kv_cache_dtype=cache, max_num_batched_tokens=14) as (llm, calls):
        chosen.clear()
        (result,) = generate(llm, [prompt], logprobs=3)
        (stored,) = llm.apply_model(lambda theirs: theirs.model.layers[0].self_attn.kv_cache[pages].flatten(0, 1)[:24])
    if cache == "fp8_ds_mla":
        model.model.layers[0].self_attn.kv_a_layernorm.register_forward_hook(as_stored)
    assert_matches(model, result)
    features = {call.spec.op: call.spec.features for call in calls}
    assert {"indexer_scores", "top_k_indices"} <= features.keys() and "sparse" in served()
    assert ("latent_scales" in features["sparse_mla_attention"]) == (cache == "fp8_ds_mla")


def test_experts_in_fp8_blocks(tmp_path):
    sizes = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128, "num_hidden_layers": 1}
    config = transformers.Qwen3MoeConfig(**SIZES | sizes, head_dim=32)
    model, stored = saved(config, tmp_path), load_file(tmp_path / "model.safetensors")
    for number, name in enumerate([name for name in stored if ".experts." in name]):
        # Each matrix has a scale of its own, so that none can stand in for another.
        scale = torch.tensor([[0.002 * 1.3**number]])
        stored |= {name: (stored[name] / scale).to(torch.float8_e4m3fn), f"{name}_scale_inv": scale}
        expert, kind = re.search(r"experts\.(\d+)\.(\w+)_proj", name).groups()
        experts = model.model.layers[0].mlp.experts
        gate, up = experts.gate_up_proj.data[int(expert)].chunk(2)
        {"gate": gate, "up": up, "down": experts.down_proj.data[int(expert)]}[kind].copy_(stored[name].float() * scale)
    save_file(stored, tmp_path / "model.safetensors")
    # vLLM has no dense FP8 kernel for this CPU.
    dense = [name for name, _ in model.named_modules() if name.endswith(("_proj", ".gate"))]
    config.quantization_config = {"quant_method": "fp8", "activation_scheme": "dynamic", "ignored_layers": dense}
    config.quantization_config["weight_block_size"] = [128, 128]
    config.save_pretrained(tmp_path)
    with engine(tmp_path) as (llm, calls):
        (result,) = generate(llm, [TOKENS[:40]], logprobs=20, max_tokens=1)
    (best,), (exact,) = result.outputs[0].logprobs, exact_logprobs(model, TOKENS[:40], [0])
    # The activations are FP8 too.
    error = torch.tensor([entry.logprob for entry in best.values()]) - exact[list(best)]
    assert error.square().mean().sqrt() < torch.finfo(torch.float8_e4m3fn).eps / 2 * exact.std()
    assert {call.spec.features for call in calls if call.spec.op == "moe"} == {frozenset({"fp8_weights"})}


def test_two_ranks_share_experts_and_heads(tmp_path):
    sizes = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 64, "norm_topk_prob": True}
    model = saved(transformers.Qwen3MoeConfig(**SIZES, **sizes, head_dim=32), tmp_path)
    llm = started(tmp_path, tensor_parallel_size=2, worker_extension_cls="tests.vllm_on_cpu.Probe")
    try:
        assert_rounds_match(llm, model)
        for table in llm.collective_rpc("table"):
            assert "8 of 128 x 32, 16 bits" in table
            # An eager engine has no graph to fuse.
            assert {row.split()[0] for row in table.splitlines() if "vLLM" in row} == {"fusion"}
    finally:
        llm.llm_engine.engine_core.shutdown()


def test_sampling_and_drafts(tmp_path, monkeypatch):
    from vllm.v1.worker.gpu.spec_decode.ngram.speculator import NgramGPUSpeculator

    model, prompt, known = saved(transformers.LlamaConfig(**SIZES), tmp_path), TOKENS[:5], [0] * 20

    def propose(self, input_batch, *unused, **unnamed):
        """From `known`. Triton's interpreter can't run vLLM's search for n-grams."""
        lengths = self.req_states.total_len.gpu[input_batch.idx_mapping].tolist()
        return torch.tensor([(known + [0] * 3)[at:][:3] or [0] * 3 for at in lengths])

    def draw(**wanted):
        calls.clear()
        (result,) = generate(llm, [prompt], **{"max_tokens": 8, "temperature": 1.5, "seed": 1, **wanted})
        return list(result.outputs[0].token_ids), sum(call.spec.op == "sample" for call in calls)

    def assert_exact(logits_of=lambda logits: logits, **wanted):
        """Each token is what `sample` draws, with the request's seed, from the logits that transformers gives."""
        tokens, _ = draw(**wanted)
        filters = {name: wanted.get(name) for name in ("top_k", "top_p")}
        logits, places = logits_of(exact_logprobs(model, prompt, tokens)), torch.arange(8) + len(prompt) - 1
        with monkeypatch.context() as patch:
            patch.setattr(recording, "listeners", [])
            seeds = torch.ones(8, dtype=torch.int64)
            drawn = warpwave.sample(logits, wanted.get("temperature", 1.5), **filters, seed=seeds, offset=places)
        assert tokens == drawn.tolist()
        every_call.extend(calls)
        return tokens

    def over_min_p(logits):
        return logits.masked_fill(((logits - logits.amax(1, keepdim=True)) / 1.5).exp() < 0.5, -torch.inf)

    monkeypatch.setattr(NgramGPUSpeculator, "propose", propose)
    drafts = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 2}
    with engine(tmp_path, speculative_config=drafts) as (llm, calls):
        every_call = []
        assert_exact(temperature=0)
        assert_exact(top_k=5)
        assert_exact(over_min_p, min_p=0.5, top_p=0.6)
        assert_exact(lambda logits: logits + 4 * (torch.arange(96) == 7), logit_bias={7: 4}, top_k=20)
        tokens = assert_exact(top_k=30, top_p=0.9)
        # A right draft saves steps, a partly wrong one saves fewer, and neither changes a token.
        known[:13] = prompt + tokens
        assert draw(top_k=30, top_p=0.9) == (tokens, 3)
        known[7] += 1
        assert draw(top_k=30, top_p=0.9) == (tokens, 4)
        results = generate(
            llm, [prompt, TOKENS[:200], prompt], max_tokens=8, temperature=1.5, seed=1, top_k=30, top_p=0.9
        )
        assert [list(result.outputs[0].token_ids) for result in results[::2]] == [tokens, tokens]
        calls.extend(every_call)
    assert {"sampling", "verification"} <= served()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FusedTopKRouter", {"renormalize": False}),
        ("FusedTopKBiasRouter", {"scoring_func": "sigmoid", "routed_scaling_factor": 2.5, "bias": True}),
        ("GroupedTopKRouter", {"use_grouped_topk": True, "num_expert_group": 4, "topk_group": 2}),
    ],
)
def test_a_router_matches_vllms_and_skips_padding(name, options):
    from vllm.model_executor.layers.fused_moe.router.grouped_topk_router import grouped_topk
    from vllm.model_executor.layers.fused_moe.router.router_factory import create_fused_moe_router

    switch.module("routing").install()
    torch.manual_seed(0)
    logits, options = torch.randn(6, 16), {"renormalize": True, **options}
    options["e_score_correction_bias"] = torch.randn(16) if options.pop("bias", False) else None
    router = create_fused_moe_router(3, 16, **options)
    with set_forward_context(None, VllmConfig(), is_padding=torch.arange(8) >= 4):
        weights, ids = router.select_experts(logits, logits)
    options.pop("use_grouped_topk", None)
    with torch.compiler.set_stance("force_eager"):
        their_weights, their_ids = grouped_topk(
            logits, logits, 3, **{"num_expert_group": 1, "topk_group": 1, **options}
        )
    assert type(router).__name__ == f"Warpwave{name}" and served() == {"routing"}
    assert ids[4:].eq(-1).all()
    ours, theirs = (
        torch.zeros(4, 16).scatter(1, i[:4].long(), w[:4]) for i, w in ((ids, weights), (their_ids, their_weights))
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("layout", [{}, {"column_major_scales": True, "tma_aligned_scales": True}])
@pytest.mark.parametrize("group", [128, -1])
def test_a_quantiser_matches_vllms(group, layout, monkeypatch):
    from vllm.model_executor.layers.quantization.input_quant_fp8 import QuantFP8
    from vllm.model_executor.layers.quantization.utils.quant_utils import GroupShape

    switch.module("quantize").install()
    monkeypatch.setattr(recording, "listeners", [lambda call, backend: calls.append(call)])
    x, calls = torch.randn(5, 256, generator=torch.Generator().manual_seed(0)), []
    with set_current_vllm_config(VllmConfig()):
        layer = QuantFP8(False, GroupShape(1, group), use_ue8m0=False, **layout)
    (values, scales), (their_values, their_scales) = layer(x), layer.forward_native(x)
    assert len(calls) == 1 and torch.equal(values.float(), their_values.float())
    torch.testing.assert_close(scales, their_scales)
    assert scales.stride() == ((1, 8) if layout and group > 0 else (scales.shape[1], 1))


def test_a_compiled_model_with_three_positions_a_token(tmp_path, monkeypatch):
    """vLLM's Qwen-VL needs torchvision. Its language model is Qwen3, and a text's three positions are equal."""
    from vllm.model_executor.models.qwen3 import Qwen3ForCausalLM

    def positions(self, tokens, features):
        return torch.arange(len(tokens)).expand(3, -1), 0

    monkeypatch.setattr(Qwen3ForCausalLM, "supports_mrope", True, raising=False)
    monkeypatch.setattr(Qwen3ForCausalLM, "get_mrope_input_positions", positions, raising=False)
    rope = {"rope_theta": 100.0, "mrope_section": [6, 5, 5], "mrope_interleaved": True}
    config = transformers.Qwen3Config(**SIZES | {"num_hidden_layers": 1}, head_dim=32, rope_parameters=rope)
    model = saved(config, tmp_path)
    compiled = {"enforce_eager": False, "compilation_config": {"mode": 3, "compile_sizes": [], "backend": "eager"}}
    compiled["compilation_config"]["pass_config"] = {"fuse_norm_quant": False, "fuse_act_quant": False}
    with engine(tmp_path, **compiled) as (llm, calls):
        assert_rounds_match(llm, model)
    assert {call.spec.features for call in calls if call.spec.op == "rope"} == {frozenset({"mrope"})}


@pytest.mark.parametrize(("in_turn", "is_neox"), [(False, True), (True, True), (False, False)])
def test_multimodal_rope_matches_vllms(in_turn, is_neox, monkeypatch):
    from vllm.model_executor.layers.rotary_embedding import MRotaryEmbedding

    monkeypatch.setattr(recording, "listeners", [lambda call, backend: calls.append(call)])
    (q, k, _), calls = torch.randn(7, 256).split([128, 64, 64], dim=1), []
    with set_current_vllm_config(VllmConfig()):
        layer = MRotaryEmbedding(64, 32, 20, 30.0, is_neox, torch.float32, [6, 5, 5], in_turn)
    switch.module("rope").adopt(SimpleNamespace(get_model=lambda: layer))
    # vLLM's buffer of positions is wider than the batch.
    for positions in (torch.randint(80, (3, 9))[:, :7], torch.randint(80, (7,))):
        torch.testing.assert_close(layer(positions, q, k), layer.forward_native(positions, q, k))
    assert [call.spec.features for call in calls] == [{"mrope"}, set()]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("SiluAndMulWithClamp", [1.5]), ("SiluAndMulWithClamp", [1.5, 1.702, 1.0]), ("SwigluOAIAndMul", [1.702, 1.5])],
)
def test_a_clamped_activation_matches_vllms(name, arguments, monkeypatch):
    from vllm.model_executor.layers import activation

    switch.module("activation").install()
    monkeypatch.setattr(recording, "listeners", [lambda call, backend: calls.append(call)])
    x, calls = 2 * torch.randn(5, 64), []
    # With Inductor, vLLM takes a layer's plain torch unless the platform has named it.
    with set_current_vllm_config(VllmConfig(compilation_config=CompilationConfig(mode=3, backend="inductor"))):
        layer = getattr(activation, name)(*arguments)
    torch.testing.assert_close(layer(x), layer.forward_native(x))
    assert len(calls) == 1


def test_a_norm_with_no_weight_matches_vllms(monkeypatch):
    from vllm import ir

    switch.module("norm")
    monkeypatch.setattr(recording, "listeners", [lambda call, backend: calls.append(call)])
    (x, residual), calls = torch.randn(2, 5, 64), []
    for op, rows in ((ir.ops.rms_norm, [x]), (ir.ops.fused_add_rms_norm, [x, residual])):
        with op.set_priority(["warpwave", "native"]):
            torch.testing.assert_close(op(*rows, None, 0.1), op.impls["native"].impl_fn(*rows, None, 0.1))
    assert [call.spec.features for call in calls] == [{"no_weight"}] * 2


def test_what_is_declined_stays_with_vllm_and_the_table_says_why(monkeypatch):
    from vllm.model_executor.layers.fused_moe.router.router_factory import create_fused_moe_router
    from vllm.platforms import current_platform
    from vllm.v1.attention.backends.registry import AttentionBackendEnum
    from vllm.v1.attention.selector import AttentionSelectorConfig

    def backend(head_size, cache="auto", selected=None, heads=32, **more):
        wanted = AttentionSelectorConfig(head_size, torch.bfloat16, cache, 16, **more)
        with set_current_vllm_config(VllmConfig()):
            return current_platform.get_attn_backend_cls(selected, wanted, num_heads=heads).partition(".")[0]

    assert backend(128) == backend(576, "fp8", use_mla=True) == "warpwave"
    assert backend(768) == backend(64, selected=AttentionBackendEnum.TRITON_ATTN) == "vllm"
    assert backend(512) == backend(80, use_mm_prefix=True) == "warpwave"
    monkeypatch.setenv("WARPWAVE_VLLM", "1")
    assert (backend(512), backend(80, use_mm_prefix=True)) == ("warpwave", "vllm")
    monkeypatch.setenv("WARPWAVE_VLLM", "1,-attention")
    assert (
        backend(96, selected=AttentionBackendEnum.WARPWAVE) == backend(576, "fp8", None, 16, use_mla=True) == "warpwave"
    )
    assert backend(32) == backend(576, "fp8", None, 64, use_mla=True) == "vllm"
    assert backend(320, use_mla=True) == backend(576, use_mla=True, use_sparse=True) == "vllm"
    switch.module("routing").install()
    create_fused_moe_router(2, 2048)
    lines = report.table().splitlines()
    for layers, words in {
        "heads of 128": "warpwave$",
        "heads of 768": "vLLM +takes .* up to 512, not 768",
        "heads of 512": "warpwave$",
        "heads of 64": "vLLM +TRITON_ATTN was asked for",
        "heads of 96": "warpwave$",
        "heads of 32": "vLLM +off in WARPWAVE_VLLM",
        "heads of 576": "vLLM +FlashMLA",
        "heads of 320": "vLLM +ours is not known to be faster",
        "cache, sparse": "vLLM +ours is not known to be faster",
        "of 2048": "vLLM .*1,?024",
    }.items():
        assert re.search(words, next(line for line in lines if layers in line))


def test_the_parts_are_in_the_key_of_compiled_graphs_and_row_ops_wait_to_be_named(monkeypatch):
    def configured(words):
        monkeypatch.setenv("WARPWAVE_VLLM", words)
        config = VllmConfig(compilation_config=CompilationConfig(mode=3, backend="inductor"))
        return config.compile_factors()["additional"], config.kernel_config.ir_op_priority.rms_norm

    (usual, priority), (with_norm, named) = configured("1"), configured("1,norm")
    assert usual != with_norm and usual != configured("1,-lora")[0]
    assert "warpwave" not in priority and named == ["warpwave", *priority]


@pytest.mark.parametrize("asked", [[], ["-quant_fp8"]])
def test_vllms_fusions_know_whether_the_quantiser_is_plain_torch(asked):
    """They ask vLLM's class, and trace an instance of ours. Where the two disagreed, no model compiled on a GPU."""
    from vllm.model_executor.layers.quantization.input_quant_fp8 import QuantFP8
    from vllm.model_executor.layers.quantization.utils.quant_utils import GroupShape

    switch.module("quantize").install()
    compilation = CompilationConfig(mode=3, backend="inductor", custom_ops=asked)
    with set_current_vllm_config(VllmConfig(compilation_config=compilation)):
        layer = QuantFP8(True, GroupShape.PER_TENSOR, compile_native=False)
        assert type(layer) is not QuantFP8 and layer.enabled() == QuantFP8.enabled() == (not asked)


def test_a_release_that_does_not_fit_is_refused_by_name(monkeypatch):
    from vllm.v1.worker.gpu.sample.sampler import Sampler

    patches.check(switch.PARTS)
    monkeypatch.setattr(Sampler, "sample", lambda self, logits: None)
    with pytest.raises(RuntimeError, match=r"sampling does not fit vLLM .*Sampler.sample takes \(logits\).*-sampling"):
        patches.check(switch.PARTS)
    patches.check(["attention", "lora"])
    monkeypatch.delattr(Sampler, "add_request")
    with pytest.raises(RuntimeError, match="add_request is missing"):
        patches.check(["sampling"])
