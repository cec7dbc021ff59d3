"""AITER's assembly prefill on the interpreted GPU. The conformance suite also reaches it, in bfloat16."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import warpwave
from tests import interpreter
from tests.aiter.support import ASSEMBLY, attend, library_call
from warpwave.conformance.harness import assert_right
from warpwave.ops.attention.batches import Batch

# Three tiles of rows, so that a causal block takes one from each end; more rows than keys; no keys; no rows.
EDGES = Batch([(520, 530), (70, 5), (3, 0), (0, 9), (1, 64)], kv_heads=1, group=1, table="ragged", padding=(2, 3))


def kernels():
    return [name for name in interpreter.launched if "fmha_fwd" in name]


@pytest.mark.parametrize("features", [(), ("full",)], ids=["causal", "full"])
@pytest.mark.parametrize("head_dim", [128, 192])
def test_each_kernel_at_its_edges(tree, head_dim, features):
    assert attend(EDGES.but(head_dim=head_dim, v_head_dim=128, features=features).arguments())
    (name,) = kernels()
    assert f"hd{head_dim}" in name and ("causal" in name) == (not features)


@pytest.mark.parametrize(
    "changes", [{}, {"table": "csr", "page_size": 3}, {"head_dim": 192, "v_head_dim": 128}], ids=str
)
def test_pages_are_gathered(tree, changes):
    assert attend(ASSEMBLY.but(**changes).arguments()) and kernels()


def test_more_requests_than_a_wave_has_lanes(tree):
    lengths = [(0, 2)] * 62 + [(40, 45), (0, 0), (30, 3), (5, 70)]
    assert attend(EDGES.but(lengths=lengths).arguments()) and kernels()


def test_views_of_a_fused_qkv_are_read_where_they_lie(tree):
    q, k, v = torch.randn(70, 6, 128).bfloat16().split([2, 2, 2], dim=1)
    bounds = torch.tensor([0, 30, 70])
    arguments = {"q": q, "k": k, "v": v, "q_indptr": bounds, "kv_indptr": bounds}
    assert warpwave.workspace_size(warpwave.ragged_attention, **arguments, arch="gfx950", backend="aiter") < 100
    with interpreter.interpreted():
        assert_right("ragged_attention", arguments, (warpwave.ragged_attention(**arguments, backend="aiter"),))


def test_it_can_be_counted(tree):
    """512 queries on 512 keys with no mask: every matrix instruction does useful work."""
    arguments = Batch([(512, 512)], kv_heads=1, group=1, table="ragged", features=("full",)).arguments()
    with interpreter.interpreted(), interpreter.counting() as counts:
        warpwave.ragged_attention(**arguments, backend="aiter")
    assert counts.matrix_flops == 4 * 512 * 512 * 128
    print(f"{counts.non_matrix} other instructions for {counts.matrix_flops} FLOPs: {dict(counts.kinds)}")


def test_it_needs_no_setting_prints_nothing_and_serves_any_thread(tree, monkeypatch, capfd):
    monkeypatch.setenv("AITER_ASM_DIR", "/nowhere")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(attend, ASSEMBLY.arguments()).result()
    assert capfd.readouterr().out == ""


def test_a_failed_launch_does_not_end_the_process(tree):
    """The pointers are null. AITER's answer to that is exit(0), or in later releases abort()."""
    call = library_call(ASSEMBLY)
    function = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)(call.load())
    assert b"outside the buffers passed" in function(call.params.data, None)
    assert attend(ASSEMBLY.arguments()) and kernels()


def ragged(tokens=100, requests=2, keys=100, **changes):
    def empty(*shape, dtype=torch.bfloat16):
        return torch.empty(shape, dtype=dtype, device="meta")

    bounds, k = empty(requests + 1, dtype=torch.int32), empty(keys, 8, 128)
    return {"q": empty(tokens, 32, 128), "k": k, "v": k, "q_indptr": bounds, "kv_indptr": bounds, **changes}


DECLINED = {
    "does not honour soft_cap": ragged(soft_cap=30.0),
    "kernels made for decode": ragged(tokens=2),
    "most of them idle": ragged(tokens=2**15, requests=64),
    "k to span under 2 GiB": ragged(keys=2**20),
    "one head to 1 MiB apart": ragged(k=ragged(keys=1)["k"].expand(100, -1, -1)),
    "one request and one key": ragged(keys=0),
}


@pytest.mark.parametrize("expected", DECLINED)
def test_a_decline_gives_its_reason(tree, expected):
    assert expected in warpwave.explain(warpwave.ragged_attention, **DECLINED[expected], arch="gfx950").reasons["aiter"]
