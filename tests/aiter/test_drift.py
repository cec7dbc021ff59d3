"""`warpwave check-aiter`, and the same check before first use, on the real wheel and on altered copies of it."""

import json

import pytest
from typer.testing import CliRunner

import warpwave
from tests.aiter.support import DECODE, PREFILL, attend
from warpwave.backends.aiter import check, variants
from warpwave.backends.aiter.releases import DEPLOYED, TESTED
from warpwave.backends.aiter.write_manifest import manifest_text
from warpwave.cli import app, check_aiter


def run_check():
    result = CliRunner().invoke(app, ["check-aiter"])
    assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
    return result.exit_code, result.output


def reason(batch):
    return warpwave.explain(warpwave.paged_attention, **batch.arguments(), arch="gfx950").reasons["aiter"]


def test_the_installed_wheel_passes(tree):
    status, output = run_check()
    assert status == 0, output
    assert f"amd-aiter {tree.version}" in output and "pa_v1: the parameters, structs and symbols match" in output


def test_the_manifest_is_what_the_tool_writes(tree):
    recorded = check.manifest_path(tree.version).read_text()
    assert manifest_text(tree, json.loads(recorded)["origin"]) == recorded


def replacing(old, new):
    return lambda text: text.replace(old, new)


# The file to alter, how, the batch that needs it, and what the report must show.
DRIFT = {
    "renamed": (
        "decode_template",
        replacing("{{func_name}}", "{{func_name}}_golden"),
        DECODE,
        ["parameters of pa_v1", "+no function is named pa_v1"],
    ),
    "renamed_in_a_header": (
        "prefill_header",
        replacing("\nmha_batch_prefill(", "\nmha_prefill("),
        PREFILL,
        ["+no function is named mha_batch_prefill"],
    ),
    "hidden": (
        "decode_template",
        replacing('extern "C" {', 'extern "C" { __attribute__((visibility("hidden")))'),
        DECODE,
        ["symbols of pa_v1", "\n-pa_v1\n"],
    ),
    "cxx_linkage": (
        "decode_template",
        replacing('extern "C"', 'extern "C++"'),
        DECODE,
        ["symbols of pa_v1", "\n-pa_v1\n", "\n+_Z5pa_v1"],
    ),
    "added_argument": (
        "decode_template",
        replacing("void* stream)", "const int sink_count, void* stream)"),
        DECODE,
        ["parameters of pa_v1", "\n+const int sink_count\n void* stream"],
    ),
    "swapped_arguments_of_one_type": (
        "decode_template",
        replacing(
            "const int kv_head_stride,\n        const int kv_seq_stride,",
            "const int kv_seq_stride,\n        const int kv_head_stride,",
        ),
        DECODE,
        ["parameters of pa_v1", "\n+const int kv_", "\n-const int kv_"],
    ),
    # It fits in the padding, so the size and every other offset stay as they were.
    "field_mid_struct": (
        "struct_header",
        replacing("    void* kv_indptr;\n", "    int32_t page_size;\n    void* kv_indptr;\n"),
        PREFILL,
        ["structs of mha_batch_prefill", "\n+100: int32_t page_size\n 104: void * kv_indptr"],
    ),
    "unresolved_symbol": (
        "decode_template",
        replacing("\n{\n", "\n{\n    void gone(); gone();\n"),
        DECODE,
        ["pa_v1 did not load", "undefined symbol: _Z4gonev"],
    ),
    "compile_error": (
        "decode_template",
        replacing('#include "pa_v1.cuh"', '#include "moved.cuh"'),
        DECODE,
        ["pa_v1 did not build", "'moved.cuh' file not found"],
    ),
}


@pytest.mark.parametrize("name", DRIFT)
def test_drift_is_reported_and_the_next_back_end_serves(tree, install, monkeypatch, name):
    file, change, batch, expected = DRIFT[name]
    install(edit=(tree.fmha / "fmha_fwd.hpp" if file == "struct_header" else getattr(tree, file), change))
    # The other entry is sound, and would be built anew for each altered tree.
    entry = "decode" if batch is DECODE else "prefill"
    monkeypatch.setattr(check_aiter, "SAMPLES", {entry: variants.SAMPLES[entry]})

    status, output = run_check()
    assert status == 1
    assert [text for text in expected if text not in output] == [], output
    assert not attend(batch.arguments())
    assert reason(batch).endswith("see `warpwave check-aiter`")


@pytest.mark.parametrize("version", ["0.1.10.post1", "0.1.16"])
def test_a_release_we_never_checked_is_declined_and_the_next_back_end_is_right(install, version):
    """Its sources are those of a known release: the version alone decides."""
    install(version)
    expected = f"amd-aiter {version} has not been checked; expected {DEPLOYED.version} or {TESTED.version}"
    assert reason(DECODE) == expected
    assert run_check() == (1, f"FAILED: {expected}\n")
    assert not attend(DECODE.arguments())
    with pytest.raises(warpwave.NoBackendError, match="has not been checked"):
        attend(DECODE.arguments(), backend="aiter")


def test_a_tree_is_held_to_the_manifest_of_the_release_that_it_claims_to_be(tree, install):
    install(DEPLOYED.version if tree.version == TESTED.version else TESTED.version)
    status, output = run_check()
    assert status == 1 and "quant_scale_enum qscale_type" in output


def test_without_aiter_the_check_fails_and_says_so(tree, monkeypatch):
    monkeypatch.setattr(check, "installed_tree", lambda: None)
    assert run_check() == (1, "FAILED: amd-aiter is not installed\n")
    assert reason(DECODE) == "amd-aiter is not installed"


def test_without_rocm_the_back_end_declines(tree, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    # Libraries that other tests have built would serve with no ROCm.
    monkeypatch.setenv("WARPWAVE_CACHE_DIR", str(tmp_path / "cache"))
    assert reason(DECODE) == f"needs ROCm's clang and HIP's headers, which are not in {tmp_path}; set ROCM_PATH"
