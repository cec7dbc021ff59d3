"""Runs a seeded job through an installed vLLM, on random weights, or compares such runs.

    python benchmarks/vllm_engine.py --model qwen3-30b-a3b --layers 4 --out theirs.json
    WARPWAVE_VLLM=1 python benchmarks/vllm_engine.py --model qwen3-30b-a3b --layers 4 --out ours.json
    python benchmarks/vllm_engine.py --compare theirs.json ours.json

A run with another of vLLM's own back ends, by --engine, shows how far log-probabilities differ from rounding alone.
"""

import argparse
import contextlib
import json
import logging.handlers
import os
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import filelock

_BATCHES = (1, 8, 32)
_REPLAYS = 30
# Enough tokens to know a mean difference to about 3%, in batches that the graphs must pad.
_LOGPROB_BATCHES, _LOGPROB_REQUESTS = 8, 11
# In one process, every run has the same batches.
_ENVIRONMENT = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}
_ENVIRONMENT |= {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--model", default="qwen3-0.6b", help="a name in vllm_models.py")
    add("--layers", type=int, help="in place of the model's own")
    add("--config", type=json.loads, default={}, help="JSON: other changes to the model")
    add("--engine", type=json.loads, default={}, help="JSON: more arguments of vllm.LLM")
    add("--adapters", type=int, default=0, help="LoRA adapters, which the requests take in turn")
    add("--sample", action="store_true", help="with top-k and top-p, not greedily")
    add("--drafts", type=int, default=0, help="tokens of n-gram speculation")
    add("--requests", type=int, default=128)
    add("--input", type=int, nargs=2, default=[100, 2000], metavar=("LEAST", "MOST"))
    add("--output", type=int, default=128)
    add("--runs", type=int, default=3)
    add("--lock", type=Path, help="a file, by which runs that share a GPU take turns to time")
    add("--out", type=Path, help="where to write the results")
    add("--compare", type=Path, nargs="+", metavar="RESULTS", help="each against the first")
    return parser.parse_args()


class _Job:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        import vllm
        import vllm_models  # type: ignore[import-not-found]
        from vllm.lora.request import LoRARequest
        from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader

        config = {**vllm_models.MODELS[options.model], **options.config}
        config["num_hidden_layers"] = options.layers or config["num_hidden_layers"]
        (folder / "config.json").write_text(json.dumps(config))
        # Given the class itself, vLLM does not start a process to inspect it.
        (name,) = config["architectures"]
        vllm.ModelRegistry.register_model(name, vllm.ModelRegistry.models[name].load_model_cls())
        engine = {"max_model_len": options.input[1] + options.output, "max_num_seqs": options.requests}
        self.adapters = []
        for number in range(1, options.adapters + 1):
            vllm_models.save_adapter(config, folder / str(number), number)
            self.adapters.append(LoRARequest(str(number), number, str(folder / str(number))))
            engine |= {"enable_lora": True, "max_loras": number, "max_lora_rank": vllm_models.RANK}
        if options.drafts:
            drafts = {"method": "ngram", "num_speculative_tokens": options.drafts}
            engine["speculative_config"] = {**drafts, "prompt_lookup_min": 1, "prompt_lookup_max": 3}
        with patch.object(DummyModelLoader, "load_weights", vllm_models.load_weights):
            self.llm = vllm.LLM(str(folder), load_format="dummy", skip_tokenizer_init=True, **engine | options.engine)
        self.vocabulary, self.lengths = range(3, config["vocab_size"]), options.input
        self.prompts = self.draw_prompts(random.Random(0), options.requests)
        self.filters = {"temperature": 0.8, "top_k": 50, "top_p": 0.9} if options.sample else {"temperature": 0}

    def draw_prompts(self, draw: random.Random, count: int) -> list[list[int]]:
        return [draw.choices(self.vocabulary, k=draw.randint(*self.lengths)) for _ in range(count)]

    def generate(self, prompts: list[list[int]], tokens: int, is_forced: bool = False, **wanted: Any) -> Any:
        """With `is_forced` each request repeats its first token, so that every engine reads the same experts."""
        from vllm import SamplingParams

        wanted = {"max_tokens": tokens, "ignore_eos": True, "detokenize": False, **self.filters, **wanted}
        params = [SamplingParams(allowed_token_ids=prompt[:1] if is_forced else None, **wanted) for prompt in prompts]
        adapters = [self.adapters[i % len(self.adapters)] for i in range(len(prompts))] if self.adapters else None
        inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
        return self.llm.generate(inputs, params, lora_request=adapters, use_tqdm=False)

    def logprobs(self) -> list[list[tuple[int, float]]]:
        """Of greedy tokens. In the second round the prefixes are cached, and the rest is long or short."""
        draw, results = random.Random(1), []
        for _ in range(_LOGPROB_BATCHES):
            first = self.draw_prompts(draw, _LOGPROB_REQUESTS)
            second = [prompt + prompt[: 5 if i % 2 else 300] for i, prompt in enumerate(first)]
            second = [prompt[: self.llm.model_config.max_model_len - 8] for prompt in second]
            for batch in (first, second):
                results += self.generate(batch, 8, temperature=0, logprobs=0)
        outputs = [result.outputs[0] for result in results]
        return [[(t, p[t].logprob) for t, p in zip(x.token_ids, x.logprobs, strict=True)] for x in outputs]

    def tokens_per_second(self, tokens: int) -> float:
        self.llm.reset_prefix_cache()
        started = time.perf_counter()
        self.generate(self.prompts, tokens)
        return len(self.prompts) * tokens / (time.perf_counter() - started)

    def graph_ms(self, batch: int) -> float | None:
        """The graph of a decode step: the layers, without the logits and the sampler. None if there is none."""
        import torch

        replay, seen = torch.cuda.CUDAGraph.replay, []

        def noting(graph: Any) -> None:
            seen.append(graph)
            replay(graph)

        prompts = [prompt[:512] for prompt in self.prompts[:batch]]
        # With their prefixes cached, all start and end together.
        self.generate(prompts, 1)
        with patch.object(torch.cuda.CUDAGraph, "replay", noting):
            self.generate(prompts, 6, is_forced=True)
        if len(seen) < 2 or (graph := seen[-1]) is not seen[-2]:
            return None
        make_event: Any = torch.cuda.Event
        events = [make_event(enable_timing=True) for _ in range(_REPLAYS + 1)]
        for event in events:
            replay(graph)
            event.record()
        events[-1].synchronize()
        return float(statistics.median(x.elapsed_time(y) for x, y in zip(events, events[1:], strict=False)))


def _run(options: argparse.Namespace, folder: Path) -> None:
    results: dict[str, Any] = {}

    def note(name: str, value: Any) -> None:
        results[name] = value
        print(f"{name}: {value}"[:200], flush=True)
        if options.out:
            options.out.write_text(json.dumps(results))

    started = time.perf_counter()
    job = _Job(options, folder)
    note("start-up s", time.perf_counter() - started)
    compiles = logging.handlers.BufferingHandler(capacity=2**20)
    logging.getLogger("warpwave.jit").setLevel(logging.INFO)
    logging.getLogger("warpwave.jit").addHandler(compiles)
    note("logprobs", job.logprobs())
    job.tokens_per_second(4)
    with filelock.FileLock(options.lock) if options.lock else contextlib.nullcontext():
        # With drafts, the last step is not of the whole batch.
        for batch in (size for size in _BATCHES if size <= options.requests and not options.drafts):
            note(f"graph ms at {batch}", job.graph_ms(batch))
        note("tokens/s", statistics.median(job.tokens_per_second(options.output) for _ in range(options.runs)))
    note("late compiles", len(compiles.buffer))


def _differences(first: Any, second: Any) -> str:
    """Up to the token at which two greedy runs part, which is still the best of the same distribution in each."""
    gaps = []
    for ours, theirs in zip(first, second, strict=True):
        for (token, logprob), (other_token, other_logprob) in zip(ours, theirs, strict=True):
            gaps.append(abs(logprob - other_logprob))
            if token != other_token:
                break
    mean, error = statistics.mean(gaps), statistics.stdev(gaps) / len(gaps) ** 0.5
    return f"logprobs differ by {mean:.4f} ± {error:.4f}, at most {max(gaps):.3f}, over {len(gaps)} tokens"


def _compare(paths: list[Path]) -> None:
    runs: list[dict[str, Any]] = [json.loads(path.read_text()) if path.exists() else {} for path in paths]
    for path, run in zip(paths, runs, strict=True):
        words = []
        for name, value in run.items():
            base = None if run is runs[0] else runs[0].get(name)
            if name == "logprobs":
                words += [_differences(base, value)] if base else []
            elif value is not None:
                words.append(f"{name} {value:.5g}" + (f" ({value / base:.2f}x)" if base else ""))
        print(f"{path.stem}: {'; '.join(words) or 'no results'}")


if __name__ == "__main__":
    os.environ.update({**_ENVIRONMENT, **os.environ})
    if (chosen := _arguments()).compare:
        _compare(chosen.compare)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            _run(chosen, Path(scratch))
