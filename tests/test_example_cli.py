"""examples/generate.py, run as a user runs it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import peft
import pytest
import tokenizers
import transformers
from generate import main

ROOT = Path(__file__).parents[1]
OPS = {"plan_attention", "paged_attention", "rope_append_kv", "rmsnorm", "add_rmsnorm", "linear", "sample"}
TOOLKIT_PROGRAMS = {"nvcc", "ptxas", "nvlink", "fatbinary", "cicc", "cudafe++"}


def generate(*arguments, **changes):
    """Runs the example with these changes to the environment; None removes a variable."""
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search_path, "WARPWAVE_BACKEND": None, **changes}
    environment = {name: value for name, value in environment.items() if value is not None}
    command = [sys.executable, ROOT / "examples" / "generate.py", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def backends_in(output):
    return dict(re.findall(r"^  (\w+) +(.+)$", output.split("Back ends:")[1], re.MULTILINE))


def test_with_no_gpu_it_answers_on_reference_and_says_so():
    done = generate("What is the capital of France?", "--max-new-tokens", "12", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0, done.stderr
    assert "No GPU found" in done.stdout
    # The answer ends at the stop token, which is not printed.
    assert "\nThe capital of France is Paris.\n\n" in done.stdout
    assert backends_in(done.stdout) == dict.fromkeys(OPS, "reference")
    assert re.search(r"[\d.]+ new tokens per second", done.stdout)


def test_a_checkpoint_it_does_not_implement_is_refused_without_a_traceback(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    done = generate("--model", tmp_path)
    assert done.returncode == 1
    assert f"error: {tmp_path / 'config.json'}: it has model_type 'gpt2'" in done.stderr
    assert "Traceback" not in done.stderr


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 269060552\n".encode()
DAMAGE = {"pointer": lambda whole: POINTER, "cut": lambda whole: whole[:-9], "empty": lambda whole: b""}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A sharded checkpoint with a tokenizer and an adapter."""
    folder = tmp_path_factory.mktemp("saved")
    config = transformers.LlamaConfig(
        hidden_size=64, intermediate_size=96, num_hidden_layers=1, num_attention_heads=2, vocab_size=100
    )
    model = transformers.LlamaForCausalLM(config)
    model.save_pretrained(folder, max_shard_size="150KB")
    peft.get_peft_model(model, peft.LoraConfig()).save_pretrained(folder / "lora")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "Hello": 1}, unk_token="?"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    main(["Hello"], model=str(folder), adapter=[str(folder / "lora")], max_new_tokens=1)
    return folder


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "name",
    [
        *("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"),
        *("model.safetensors.index.json", "model-00002-of-00002.safetensors"),
        *("lora/adapter_config.json", "lora/adapter_model.safetensors"),
    ],
)
def test_a_damaged_file_is_named(saved, tmp_path, name, damage):
    path = shutil.copytree(saved, tmp_path, dirs_exist_ok=True) / name
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    with pytest.raises(ValueError, match=re.escape(f"{path}{' is a Git LFS pointer' if damage == 'pointer' else ':'}")):
        main(["Hello"], model=str(tmp_path), adapter=[str(tmp_path / "lora")], max_new_tokens=1)


def path_without_toolkit(scratch):
    """A folder that holds nvcc may also hold the host's compiler, so the rest of it is kept as links."""
    folders = []
    for index, folder in enumerate(map(Path, os.get_exec_path())):
        if (folder / "nvcc").exists():
            programs = [program for program in folder.iterdir() if program.name not in TOOLKIT_PROGRAMS]
            folder = scratch / f"bin{index}"
            folder.mkdir()
            for program in programs:
                (folder / program.name).symlink_to(program)
        folders.append(str(folder))
    return os.pathsep.join(folders)


@pytest.mark.gpu
def test_it_runs_from_an_empty_cache_with_no_toolkit(tmp_path):
    path = path_without_toolkit(tmp_path)
    assert shutil.which("nvcc", path=path) is None
    done = generate(
        # The kernels follow from the shape, so these are the default model's.
        *("--random-weights", "SmolLM2-135M", "--verbose"),
        PATH=path,
        CUDA_HOME=None,
        CUDA_PATH=None,
        WARPWAVE_CUDA_COMPILER=None,
        WARPWAVE_CACHE_DIR=str(tmp_path / "cache"),
        WARPWAVE_STRICT="1",
    )
    print(done.stderr, re.sub(r"\n> .*\n.*\n", "", done.stdout))
    assert done.returncode == 0
    backends = backends_in(done.stdout)
    assert backends.keys() == OPS
    assert backends.pop("linear") == "cuda, torch_mm"
    assert set(backends.values()) == {"cuda", "portable"}
    kernels, graphs = re.search(r"(\d+) kernels compiled in [\d.]+ s and (\d+) graphs", done.stdout).groups()
    assert int(kernels) >= len(OPS)
    assert int(graphs) > 0
