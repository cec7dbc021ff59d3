"""Bad arguments, and the checked mode. Each bad call follows a good one, so it meets the warm path first."""

import pytest
import torch

from warpwave.conformance.accuracy import assert_same_bits
from warpwave.conformance.batches import Batch
from warpwave.conformance.examples import GATE_OPS, NORM_OPS, OPS, POSITIONS, example
from warpwave.conformance.fp8_cases import FP8_OPS
from warpwave.conformance.harness import (
    assert_right,
    assert_same,
    blank_outputs,
    check,
    plan_for,
    replaceable_inputs,
    run,
    tensors,
)
from warpwave.conformance.moe_cases import MoeCase
from warpwave.conformance.sampling_cases import DRAW_OPS
from warpwave.ops.dispatch import forget_recipes

NAN = float("nan")
_NO_OUT = ("append_kv", "append_mla", "lora", "lora_expand")


class Refusals:
    """A warm, valid call, and changes to it that must raise with nothing written."""

    def __init__(self, target, op, arguments=None):
        self.target, self.op, self.given = target, op, arguments or example(op)
        self.good = check(target, op, self.given)
        self.placed = target.put_all(self.given)
        self.out = blank_outputs(target, op, self.given)

    def expect(self, error, named, out=None, **changes):
        with pytest.raises(error, match=rf"^{self.op}: {named}.*; expected \S"):
            run(self.target, self.op, {**self.placed, **changes}, out or self.out)

    def finish(self):
        assert_same(self.out, blank_outputs(self.target, self.op, self.given))
        for name, tensor in tensors(self.given).items():
            assert_same_bits(self.placed[name], tensor, name)
        assert_same(run(self.target, self.op, self.placed, self.out), self.good)


@pytest.mark.ops(*OPS)
def test_each_tensor_is_checked(target, op):
    refusals = Refusals(target, op)
    for name, tensor in tensors(refusals.placed).items():
        refusals.expect(TypeError, f"{name} has dtype float64", **{name: tensor.double()})
        refusals.expect(TypeError, f"{name} is a list", **{name: [1, 2]})
        elsewhere = tensor.to("cpu" if target.is_gpu else "meta")
        refusals.expect(ValueError, rf"({name} is on|\w+ is on (?=.*where {name} is))", **{name: elsewhere})
        if name != "x":
            refusals.expect(ValueError, f"{name} has shape", **{name: tensor[None]})
    refusals.finish()


@pytest.mark.ops(*(op for op in OPS if op not in _NO_OUT))
def test_each_output_is_checked(target, op):
    refusals = Refusals(target, op)
    for index, tensor in enumerate(refusals.out):
        for error, came, bad in (
            (TypeError, "has dtype float64", tensor.double()),
            (TypeError, "is a str", "here"),
            (ValueError, "has shape", tensor[1:]),
            (ValueError, "has strides", tensor[:1].expand_as(tensor)),
        ):
            refusals.expect(
                error,
                rf"(\w*out|lse|scales|expert_\w+) {came}",
                [*refusals.out[:index], bad, *refusals.out[index + 1 :]],
            )
    refusals.finish()


@pytest.mark.ops(*(op for op in OPS if op not in (*_NO_OUT, *DRAW_OPS, "softmax", "verify_draft")))
def test_an_output_that_partly_overlaps_an_input_is_refused(target, op):
    """Shapes, strides and alignments are those of the warm call. Only the distance between the two differs."""
    refusals = Refusals(target, op)
    name = next(name for name in (*replaceable_inputs(op), "x", "q", "q_latent", "logits") if name in refusals.placed)
    source, first = refusals.placed[name], refusals.out[0]
    memory = torch.cat([source.flatten(), source.flatten()])
    before = memory.clone()
    inside = {name: memory[: source.numel()].view_as(source)}
    shifted = memory[64:].view(first.dtype)[: first.numel()].view_as(first)
    refusals.expect(ValueError, rf"(\w*out|expert_ids) overlaps {name}", [shifted, *refusals.out[1:]], **inside)
    assert_same_bits(memory, before)
    refusals.finish()


@pytest.mark.ops("add_rmsnorm", "append_kv", "rope_append_kv")
def test_two_outputs_may_not_be_one(target, op):
    refusals = Refusals(target, op)
    if op == "add_rmsnorm":
        refusals.expect(ValueError, "out overlaps residual_out", [refusals.out[0]] * 2)
    else:
        refusals.expect(ValueError, "k_cache overlaps v_cache", v_cache=refusals.placed["k_cache"])
    refusals.finish()


_EPS = [("eps", -1.0, ValueError), ("eps", NAN, ValueError), ("eps", None, TypeError), ("eps", True, TypeError)]
_SCORING = [
    ("causal", 1, TypeError),
    ("return_lse", "yes", TypeError),
    ("scale", 0.0, ValueError),
    ("scale", "auto", TypeError),
    ("soft_cap", -1.0, ValueError),
    ("soft_cap", float("inf"), ValueError),
    ("sinks", torch.zeros(3), ValueError),
    ("k_scale", 2.0, ValueError),
    ("workspace", torch.zeros(8), TypeError),
    ("q", torch.zeros(23, 7, 128, dtype=torch.bfloat16), ValueError),
]
_VISIBILITY = [
    ("window_left", -1, ValueError),
    ("window_left", 2**31, ValueError),
    ("window_left", 8.0, TypeError),
    ("window_right", 4, ValueError),
    ("batch_invariant", None, TypeError),
    ("alibi_slopes", torch.zeros(2), ValueError),
    ("mask", torch.zeros(8), TypeError),
]
_PAGES = [("q_indptr", None, ValueError), ("v_cache", torch.zeros(1, 16, 2, 128, dtype=torch.float16), TypeError)]
_ROTATION = [
    ("interleaved", 0, TypeError),
    ("cos_sin", torch.zeros(9, 7), ValueError),
    ("cos_sin", torch.zeros(9, 66), ValueError),
    ("positions", torch.zeros(5, dtype=torch.int32), ValueError),
]
_APPEND = [("v_scale", 2.0, ValueError), ("slots", torch.zeros(7, dtype=torch.int32), ValueError)]
_MAPPING = [
    ("adapters", torch.zeros(4), TypeError),
    ("lengths", torch.zeros(3, dtype=torch.int32), ValueError),
    ("ranks", torch.zeros(2, dtype=torch.int32), ValueError),
    ("batch_invariant", 1, TypeError),
    ("workspace", torch.zeros(8), TypeError),
]
_SHRINK = [("scale", NAN, ValueError), ("scale", torch.ones(2), ValueError), ("a", torch.zeros(3, 32, 264), TypeError)]
_EXPAND = [
    ("slice_offsets", torch.zeros(1, dtype=torch.int32), ValueError),
    ("b", torch.zeros(3, 72, 0, dtype=torch.bfloat16), ValueError),
]
_FILTERS = [
    ("top_k", -2, ValueError),
    ("top_k", 5.0, TypeError),
    ("top_p", 1.1, ValueError),
    ("top_p", NAN, ValueError),
    ("joint", "yes", TypeError),
]
_QUANTIZING = [
    ("per", "row", ValueError),
    ("per", 0, ValueError),
    ("per", 96, ValueError),
    ("per", 128.0, TypeError),
    ("per", True, TypeError),
    ("scale", 2.0, ValueError),
    ("dtype", torch.int8, TypeError),
]
_LATENT_CACHES = [
    ("kv_scale", 2.0, ValueError),
    ("latent_cache", torch.zeros(4, 4, 576, dtype=torch.bfloat16), ValueError),
    ("rope_cache", torch.zeros(4, 4, 64).to(torch.float8_e4m3fn), TypeError),
]
BAD_VALUES = {
    "quantize_fp8": _QUANTIZING,
    **dict.fromkeys(("rmsnorm_fp8", "add_rmsnorm_fp8"), [*_QUANTIZING, *_EPS]),
    "silu_and_mul_fp8": [*_QUANTIZING, ("x", torch.zeros(3, 7), ValueError)],
    "append_mla": [*_LATENT_CACHES, ("rope", torch.zeros(5, 64, dtype=torch.bfloat16), ValueError)],
    "mla_attention": [
        *_LATENT_CACHES,
        ("scale", None, TypeError),
        ("scale", 0.0, ValueError),
        ("causal", 1, TypeError),
        ("return_lse", "yes", TypeError),
        ("batch_invariant", None, TypeError),
        ("q_indptr", None, ValueError),
        ("q_rope", torch.zeros(23, 3, 64, dtype=torch.bfloat16), ValueError),
        ("workspace", torch.zeros(8), TypeError),
    ],
    "route_experts": [
        ("top_k", 0, ValueError),
        ("top_k", 129, ValueError),
        ("top_k", 8.0, TypeError),
        ("scoring", "tanh", ValueError),
        ("scoring", None, TypeError),
        ("renormalize", 1, TypeError),
        ("groups", 7, ValueError),
        ("groups", 256, ValueError),
        ("top_groups", 9, ValueError),
        ("scale", NAN, ValueError),
        ("bias", torch.zeros(255), ValueError),
    ],
    "moe": [
        ("activation", "relu", ValueError),
        ("expert_weights", torch.zeros(6, 2), ValueError),
        ("gate_up", torch.zeros(5, 143, 136, dtype=torch.bfloat16), ValueError),
        ("gate_up", torch.zeros(5, 144, 136).to(torch.float8_e4m3fnuz), TypeError),
        ("down", torch.zeros(5, 72, 136, dtype=torch.bfloat16), ValueError),
        ("down_scale", torch.ones(5, 1, 1), ValueError),
        ("workspace", torch.zeros(8), TypeError),
    ],
    "lora": [*_MAPPING, *_SHRINK, *_EXPAND, ("a", torch.zeros(3, 16, 264, dtype=torch.bfloat16), ValueError)],
    "lora_shrink": [*_MAPPING, *_SHRINK, ("slices", 0, ValueError), ("slices", 3, ValueError)],
    "lora_expand": [*_MAPPING, *_EXPAND, ("hidden", torch.zeros(22, 16), ValueError)],
    "scale": [("factor", 1e39, ValueError), ("factor", "2", TypeError), ("x", torch.tensor(1.0), ValueError)],
    **dict.fromkeys(NORM_OPS, [*_EPS, ("weight", torch.zeros(263), ValueError), ("weight", None, TypeError)]),
    **dict.fromkeys(GATE_OPS, [("x", torch.zeros(3, 7), ValueError)]),
    "rope": _ROTATION,
    "append_kv": _APPEND,
    "rope_append_kv": [*_ROTATION, *_APPEND, *_EPS, ("k_weight", None, TypeError), ("k", None, TypeError)],
    "merge_states": [("b_lse", torch.zeros(3, 6), ValueError), ("b", torch.zeros(6, 3, 72), TypeError)],
    "sample": [
        ("temperature", -0.5, ValueError),
        ("temperature", torch.ones(2), ValueError),
        ("seed", 1.5, TypeError),
        ("seed", 2**63, ValueError),
        ("offset", True, TypeError),
        ("logits", torch.zeros(6, 0), ValueError),
        ("min_p", 1.5, ValueError),
        ("logprob_out", torch.zeros(5), ValueError),
        ("valid_out", torch.zeros(6), TypeError),
        *_FILTERS,
    ],
    "sample_from_probs": [*_FILTERS, ("min_p", -0.1, ValueError), ("seed", 1.5, TypeError)],
    "softmax": [("temperature", -0.5, ValueError), ("temperature", None, TypeError)],
    "renormalize": _FILTERS,
    "mask_top_k": [("top_k", None, TypeError), ("top_k", True, TypeError)],
    "verify_draft": [
        ("draft_tokens", torch.zeros(6, 4, dtype=torch.int32), ValueError),
        ("draft_probs", torch.zeros(6, 3, 4200), TypeError),
        ("target_probs", torch.zeros(6, 0, 4200), ValueError),
    ],
    "paged_attention": [*_SCORING, *_VISIBILITY, *_PAGES],
    "ragged_attention": [*_SCORING, *_VISIBILITY, ("kv_indptr", torch.zeros(4, dtype=torch.int32), ValueError)],
    "cascade_attention": [*_SCORING, *_PAGES],
}


@pytest.mark.ops(*OPS)
def test_bad_values(target, op):
    refusals = Refusals(target, op)
    for name, value, error in BAD_VALUES[op]:
        refusals.expect(error, rf"{name}\b", **target.put_all({name: value}))
    refusals.finish()


@pytest.mark.ops("moe")
def test_fp8_weights_need_whole_blocks_and_their_scales(target, op):
    refusals = Refusals(target, op, MoeCase(fp8=True).arguments())
    gate_up, down = refusals.placed["gate_up"], refusals.placed["down"]
    refusals.expect(TypeError, "gate_up_scale is None", gate_up_scale=None)
    refusals.expect(ValueError, "down_scale has shape", down_scale=refusals.placed["down_scale"].mT)
    halves = {"gate_up": gate_up[:, :128], "gate_up_scale": refusals.placed["gate_up_scale"][:, :1]}
    refusals.expect(ValueError, "down has shape .* in FP8", **halves, down=down[..., :64])
    refusals.finish()


@pytest.mark.ops(*FP8_OPS)
def test_a_given_scale_and_the_format_are_checked(target, op):
    refusals = Refusals(target, op, {**example(op), "per": "tensor", "scale": 0.5})
    for bad in (0.0, NAN, target.put(torch.ones(2))):
        refusals.expect(ValueError, "scale", scale=bad)
    if op != "quantize_fp8":
        refusals.expect(ValueError, "scale is None", scale=None)
    refusals.expect(TypeError, "out has dtype float8_e4m3fn", dtype=torch.float8_e5m2)
    refusals.finish()


@pytest.mark.ops("sample")
def test_a_warm_call_does_not_wrap_an_integer_seed(target, op):
    refusals = Refusals(target, op, {**example(op), "seed": 1, "offset": 1})
    for name in ("seed", "offset"):
        for value in (2**63, 2**64 + 1, -(2**63) - 1):
            refusals.expect(ValueError, name, **{name: value})
    refusals.finish()


@pytest.fixture
def checked(monkeypatch):
    monkeypatch.setenv("WARPWAVE_CHECK", "1")
    forget_recipes()


def changed(tensor, index, value):
    copy = tensor.clone()
    copy[index] = value
    return copy


_BAD_BATCH = [("q_indptr", 2, 0), ("q_indptr", 4, 24), ("q_indptr", 0, -1)]
_BAD_PAGES = [("kv_lens", 1, -1), ("kv_lens", 2, 10**6), ("page_table", (1, 2), -1), ("page_table", (3, 0), 10**6)]
_BAD_POSITIONS = [("positions", 3, POSITIONS), ("positions", 0, -2)]
_BAD_SLOTS = [("slots", 4, 16), ("slots", 1, -2)]
_BAD_MAPPING = [("adapters", 1, 3), ("adapters", 0, -2), ("lengths", 1, -1), ("lengths", 3, 2), ("ranks", 2, 17)]
BAD_CONTENTS = {
    "lora_shrink": _BAD_MAPPING,
    **dict.fromkeys(("lora", "lora_expand"), [*_BAD_MAPPING, ("slice_offsets", 2, 73), ("slice_offsets", 2, 39)]),
    "rope": _BAD_POSITIONS,
    "append_kv": _BAD_SLOTS,
    "append_mla": _BAD_SLOTS,
    "mla_attention": [*_BAD_BATCH, *_BAD_PAGES],
    "moe": [("expert_ids", (2, 1), 7), ("expert_ids", (0, 0), -2), ("expert_map", 3, 5)],
    "rope_append_kv": [*_BAD_POSITIONS, *_BAD_SLOTS],
    "sample": [("temperature", 2, -1.0), ("temperature", 5, NAN), ("top_k", 1, -2), ("min_p", 0, 2.0)],
    "softmax": [("temperature", 2, -1.0)],
    "renormalize": [("top_p", 3, NAN), ("top_p", 0, -0.5)],
    "mask_top_k": [("top_k", 4, -7)],
    "verify_draft": [("draft_tokens", (2, 1), 4200), ("draft_tokens", (0, 0), -2)],
    "paged_attention": [*_BAD_BATCH, *_BAD_PAGES],
    "ragged_attention": [*_BAD_BATCH, ("kv_indptr", 2, 5), ("kv_indptr", 4, 10**6)],
    "cascade_attention": [
        *_BAD_PAGES,
        ("prefix_table", (0, 1), -1),
        ("prefix_lens", 1, -5),
        ("prefix_q_indptr", 2, 99),
    ],
}


@pytest.mark.ops(*BAD_CONTENTS)
def test_the_checked_mode_names_the_argument_and_the_row(target, op, checked):
    refusals = Refusals(target, op)
    for name, index, value in BAD_CONTENTS[op]:
        where = ", ".join(map(str, index if isinstance(index, tuple) else [index]))
        bad = target.put(changed(refusals.given[name], index, value))
        refusals.expect(ValueError, rf"{name}\[{where}\] is {value}", **{name: bad})
    refusals.finish()


@pytest.mark.ops("paged_attention")
def test_the_checked_mode_covers_csr_tables_masks_and_plans(target, op, checked):
    csr = Refusals(target, op, Batch(table="csr", page_size=1).arguments())
    csr.expect(ValueError, r"page_table\[80\]", page_table=changed(csr.placed["page_table"], 80, -1))
    csr.expect(ValueError, r"page_indptr\[2\]", page_indptr=changed(csr.placed["page_indptr"], 2, 0))
    csr.expect(ValueError, r"kv_lens\[0\]", kv_lens=changed(csr.placed["kv_lens"], 0, 78))
    with pytest.raises(ValueError, match=r"^plan_attention: kv_lens\[3\] is -4"):
        plan_for(target, {**csr.placed, "kv_lens": changed(csr.placed["kv_lens"], 3, -4)})
    masked = Refusals(target, op, Batch(features=["mask"]).arguments())
    masked.expect(ValueError, "mask has", mask=masked.placed["mask"][:-1])


@pytest.mark.ops("paged_attention", "rope_append_kv")
def test_the_checked_mode_allows_padding_and_graphs(target, op, checked):
    if op == "paged_attention":
        arguments = Batch(features=["window"], padding=(1, 2)).arguments()
        arguments["page_table"][6, :10] = -1
    else:
        arguments = example(op)
        arguments["slots"][2] = arguments["positions"][2] = -1
    placed, out = target.put_all(arguments), blank_outputs(target, op, arguments)
    replay = target.capture(lambda: run(target, op, placed, out))
    out[0].zero_()
    replay()
    assert_right(op, arguments, (*out, *([] if op == "paged_attention" else [placed["k_cache"], placed["v_cache"]])))
