"""What `warpwave warmup` finds to compile, against what real runs launch. Nothing here compiles."""

import json
import random
import subprocess
import sys

import checkpoint
import pytest
import torch
import transformers
from engine import Engine
from llama import Llama
from llama_config import parse_config
from prompts import random_tokens
from typer.testing import CliRunner

import warpwave
from tests import test_moe_models, test_transformers
from warpwave.cli import app
from warpwave.conformance.harness import OPS, example
from warpwave.core.devices import named_device
from warpwave.integrations.transformers import register
from warpwave.runtime.sweep import needs_of, sweep
from warpwave.tools.warmup import model_config, record
from warpwave.tools.warmup.model import demands as demands_of
from warpwave.tools.warmup.serving import Serving

HOPPER, MI355X = named_device("sm_90a"), named_device("gfx950")
SMALL = {"hidden_size": 128, "intermediate_size": 96, "num_hidden_layers": 1, "vocab_size": 5000}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64}
QWEN3 = {"model_type": "qwen3", **SMALL}
DEEPSEEK = {
    **{"model_type": "deepseek_v3", "hidden_size": 7168, "intermediate_size": 18432, "vocab_size": 129280},
    **{"num_attention_heads": 128, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128},
    **{"kv_lora_rank": 512, "q_lora_rank": 1536, "moe_intermediate_size": 2048, "n_routed_experts": 256},
    **{"num_experts_per_tok": 8, "n_group": 8, "topk_group": 4},
    "quantization_config": {"weight_block_size": [128, 128]},
}

pytestmark = pytest.mark.filterwarnings("error::warpwave.FallbackWarning")


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """Runs a function, and returns the file of its calls."""
    monkeypatch.delenv("WARPWAVE_BACKEND", raising=False)

    def recorded(run):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        with monkeypatch.context() as patch, torch.no_grad():
            patch.setenv("WARPWAVE_RECORD", str(path))
            run()
        return path

    return recorded


def swept(demands, device):
    return {need for demand in demands for need in sweep(demand, device)}


def launched(path, device):
    """What the recorded calls would launch, each at its own size."""
    return {need for demand in record.calls(path) for need in needs_of(demand.pattern.call(device), None)}


def from_config(config, **choices):
    model = model_config.parse(config)
    return demands_of(Serving(model, **{"page_sizes": [16], "kv_dtype": model.dtype, "ranks": 1, **choices}))


def serve(lengths):
    config = parse_config(QWEN3)
    llama = Llama(config, checkpoint.random_weights(config, torch.device("cpu"), torch.bfloat16))
    engine = Engine(llama, max_length=max(lengths) + 2, max_batch=len(lengths), step_tokens=1024, temperature=0.7)
    engine.generate(random_tokens(lengths, config.vocabulary), 2)


@pytest.mark.parametrize("device", [HOPPER, MI355X], ids=lambda device: device.arch)
def test_a_config_or_a_tiny_run_covers_a_busy_engine(recorded, device, monkeypatch):
    tiny, busy = recorded(lambda: serve([3])), recorded(lambda: [serve([700, 5, *[1] * 140]), serve([2]), serve([7])])
    monkeypatch.setenv("WARPWAVE_BACKEND", "hip")
    wanted = launched(busy, device)
    assert len(wanted - launched(tiny, device)) >= 3
    assert wanted <= swept(record.read(tiny), device)
    assert wanted <= swept(from_config(QWEN3), device)


@pytest.mark.parametrize("name", test_moe_models.MODELS)
def test_a_config_covers_experts_and_latent_attention(recorded, name):
    theirs = test_moe_models.random_model(name, "cpu", torch.bfloat16)
    path = recorded(lambda: test_moe_models.run_ours(name, theirs, test_moe_models.random_sequences("cpu")))
    wanted = launched(path, HOPPER)
    assert any("/moe/" in getattr(variant, "source", "") for variant in wanted)
    assert wanted <= swept(from_config(theirs.config.to_dict()), HOPPER)


def test_a_config_covers_a_bias_at_many_tokens(recorded):
    x, weight, bias = (torch.ones(shape, dtype=torch.bfloat16) for shape in ((300, 128), (512, 128), (512,)))
    wanted = launched(recorded(lambda: warpwave.linear(x, weight, bias)), HOPPER)
    assert "linear_bias" in {getattr(need, "name", "") for need in wanted}
    assert wanted <= swept(from_config(SMALL | {"model_type": "qwen2"}), HOPPER)


def test_a_record_of_transformers_covers_other_batches(recorded):
    register()
    model = test_transformers.small("qwen3", "warpwave").bfloat16()

    def run(*shapes):
        for shape in shapes:
            model.generate(torch.ones(shape, dtype=torch.long), max_new_tokens=2)

    others = launched(recorded(lambda: run((1, 1), (1, 3), (2, 5), (5, 70))), HOPPER)
    assert others <= swept(record.read(recorded(lambda: run((3, 40)))), HOPPER)


@pytest.mark.parametrize("kind", model_config.MODEL_TYPES)
def test_a_kernel_serves_every_call_of_each_type_of_model(kind):
    # Kimi K2 is DeepSeek-V3 under another name.
    config = transformers.AutoConfig.for_model(kind.replace("kimi_k2", "deepseek_v3")).to_dict()
    if kind == "deepseek_v2":
        # As in the released DeepSeek-V2-Lite. The defaults are no usable model.
        config |= {"num_experts_per_tok": 6, "moe_intermediate_size": 1408}
    if kind == "glm4_moe":
        config |= {"head_dim": 128}
    demands = from_config(config | {"model_type": kind})
    assert [demand.pattern.op for demand in demands if not needs_of(demand.pattern.call(HOPPER), None)] == []


def test_ranks_get_their_share_of_a_large_model():
    demands = from_config(DEEPSEEK, ranks=8, kv_dtype="float8_e4m3fn", page_sizes=[1, 64])

    def shapes(op, name):
        return {dict(demand.pattern.given)[name].shape for demand in demands if demand.pattern.op == op}

    assert shapes("moe", "down") == {(256, 7168, 256), (32, 7168, 2048)}
    assert {shape[1] for shape in shapes("mla_attention", "q_latent")} == {16}
    assert {shape[1] for shape in shapes("mla_attention", "latent_cache")} == {1, 64}
    assert all(needs_of(demand.pattern.call(HOPPER), None) for demand in demands)


def wide_lora():
    """Its tiles follow the tokens and the segments in more ways than those of any other op."""
    x, a, b, y = (torch.zeros(shape).bfloat16() for shape in ((5, 4096), (2, 48, 4096), (2, 6144, 16), (5, 6144)))
    segments = {"adapters": torch.tensor([0, 1]), "lengths": torch.tensor([2, 3])}
    warpwave.lora(x, a, b, y, **segments, slice_offsets=torch.tensor([0, 4096, 5120, 6144]))


@pytest.mark.parametrize("op", [*(op for op in OPS if op != "cascade_attention"), wide_lora])
def test_no_size_picks_a_variant_that_the_sweep_missed(recorded, op):
    (demand,) = record.read(recorded(op if callable(op) else lambda: getattr(warpwave, op)(**example(op))))
    pattern, found, draw = demand.pattern, sweep(demand, HOPPER), random.Random(0)
    assert "tokens" in pattern.open_sizes and found
    for _ in range(1000 if callable(op) else 40):
        sizes = {name: int(2 ** draw.uniform(0, 14 if name == "tokens" else 10)) for name in pattern.open_sizes}
        assert needs_of(pattern.at(sizes).call(HOPPER), None) <= found, sizes


def test_a_record_has_each_call_once_and_no_seed(recorded):
    logits = torch.zeros(2, 9)
    path = recorded(lambda: [warpwave.sample(logits, seed=987654 + step, offset=step) for step in range(3)])
    (line,) = path.read_text().splitlines()
    assert "98765" not in line and json.loads(line)["format"] == 1


def test_a_record_of_the_first_format_stays_readable(tmp_path):
    x = {"dtype": "float16", "shape": [3, 64], "strides": [64, 1], "misalignment": 2}
    call = {"op": "scale", "backend": None, "arguments": {"x": x, "factor": 2.0, "out": x}}
    (tmp_path / "calls").write_text(json.dumps({"format": 1, "arch": "cpu", "multiprocessors": 1, **call}))
    (variant,) = swept(record.read(tmp_path / "calls"), HOPPER)
    assert {("T", "float16"), ("kDense", False)} <= set(variant.constants)


def test_processes_record_into_one_file(tmp_path, monkeypatch):
    script = """
import sys
from warpwave.core.call import Call, Spec
from warpwave.core.devices import named_device
from warpwave.runtime import recording
from warpwave.core.tensors import TensorInfo
sys.stdin.read()
for rows in range(1, 501):
    x = TensorInfo((rows, int(sys.argv[1])), (64, 1), "float16", ("cpu", 0))
    recording.note(Call(Spec("scale", named_device("cpu")), {"x": x, "factor": 2.0, "out": x}), None)
"""
    monkeypatch.setenv("WARPWAVE_RECORD", str(tmp_path / "calls"))
    processes = [subprocess.Popen([sys.executable, "-c", script, width], stdin=subprocess.PIPE) for width in "1234"]
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 4
    assert len(list(record.calls(tmp_path / "calls"))) == 2000
    assert len(record.read(tmp_path / "calls")) == 4


def test_a_record_that_cannot_be_written_stops_the_call(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPWAVE_RECORD", str(tmp_path / "absent/calls"))
    out = torch.zeros(3)
    with pytest.raises(OSError, match="WARPWAVE_RECORD can't be written"):
        warpwave.scale(torch.ones(3), 2.0, out=out)
    assert not out.any()


def assert_refused(tmp_path, monkeypatch, words, *options):
    monkeypatch.setenv("WARPWAVE_CACHE_DIR", str(tmp_path / "cache"))
    result = CliRunner().invoke(app, ["warmup", *map(str, options)])
    assert result.exit_code == 2 and words in result.output, result.output
    assert not list(tmp_path.glob("cache/*"))


BAD_LINES = {
    "its format is 2": ('"format": 1', '"format": 2'),
    "there is no op 'scales'": ('"scale"', '"scales"'),
    "scale has no argument fact": ('"factor"', '"fact"'),
    "it lacks 'strides'": ('"strides"', '"steps"'),
    "x has shape [3.5]": ("[3]", "[3.5]"),
    "scale: x has dtype int8": ("float32", "int8"),
    "backend is 'absent'": ("null", '"absent"'),
    "Expecting": ("}}}", "}"),
}


@pytest.mark.parametrize("words", BAD_LINES)
def test_a_bad_record_is_refused_with_its_line(recorded, tmp_path, monkeypatch, words):
    path = recorded(lambda: warpwave.scale(torch.ones(3), 2.0))
    path.write_text(path.read_text() + path.read_text().replace(*BAD_LINES[words]))
    assert_refused(tmp_path, monkeypatch, f"{path}, line 2: {words}", "--record", path, "--arch", "sm_90a")


BAD_MODELS = {
    "model_type is 'bert'": ({"model_type": "bert"}, []),
    "it lacks head_dim": ({"head_dim": None}, []),
    "hidden_size is '128'": ({"hidden_size": "128"}, []),
    "its activation is 'relu'": ({"hidden_act": "relu"}, []),
    "a divisor of the model's 4 query heads": ({}, ["--tensor-parallel", 3]),
    "--dtype is 'int8'": ({}, ["--dtype", "int8"]),
    "--kv-dtype is 'fp4'": ({}, ["--kv-dtype", "fp4"]),
    "arch is 'hopper'": ({}, ["--arch", "hopper"]),
    "--arch is cpu": ({}, ["--arch", "cpu"]),
    "no kernel serves any of these calls on sm_70": ({}, ["--arch", "sm_70"]),
}


@pytest.mark.parametrize("words", BAD_MODELS)
def test_a_bad_model_or_option_is_refused(tmp_path, monkeypatch, words):
    changes, options = BAD_MODELS[words]
    (tmp_path / "config.json").write_text(json.dumps(QWEN3 | changes))
    assert_refused(tmp_path, monkeypatch, words, "--model", tmp_path, *options, "--arch", "sm_90a")


def test_options_that_mean_nothing_are_refused(tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    assert_refused(tmp_path, monkeypatch, "give --model or --record")
    assert_refused(tmp_path, monkeypatch, "go with --model", "--record", tmp_path / "empty", "--page-size", 1)
    assert_refused(tmp_path, monkeypatch, "records no call", "--record", tmp_path / "empty")
    assert_refused(tmp_path, monkeypatch, "No such file", "--record", tmp_path / "absent")
