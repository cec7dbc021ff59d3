"""The recipe for heads over 256, on either vendor's matrix unit: portable/attention/large_heads.h."""

from collections.abc import Mapping
from dataclasses import replace

from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.jit.recipe import Recipe
from warpwave.ops.attention import items
from warpwave.ops.attention.fields import Batch, fold_keys, keys_and_values
from warpwave.ops.attention.item_plan import NARROW, Tiling

HEAD_DIM = 512
"""Smaller ones are padded to this."""

# Few blocks fit on a multiprocessor, so a few items over the count aimed for would take a round of their own.
_TILING = Tiling(most_narrow_rows=16, wide_rows=64, items_per_multiprocessor=(4, 1), rounds_splits_up=False)
# By shape: the waves that share 16 rows, and the blocks on a multiprocessor. Two narrow ones hide each other's start.
_PARTS = (4, 2)
_RESIDENT_BLOCKS = (2, 1)
_MERGE_TEAM = 4

_WAVE_ROWS = 16
_STEP_KEYS = 32
_STAGE_BYTES = _STEP_KEYS * HEAD_DIM * 2
_SCORE_BYTES = _WAVE_ROWS * _STEP_KEYS * 4
_ITEM_BYTES = 128
_MOST_STAGES = 4
# What CUDA keeps of shared memory for each block.
_RESERVED_BYTES = 1024

# As in kernels_cuda/attention/sm90_attention_large.cu.
_WGMMA_ROWS, _WGMMA_STAGES, _WGMMA_STAGE_BYTES = 128, 6, 16 << 10


def _ring_stages(shared_bytes: int, waves: int, blocks: int) -> int:
    """As many as leave room for `blocks`, or for one block if those would have too few to fill the memory bus."""
    room = (shared_bytes + _RESERVED_BYTES) // blocks - _RESERVED_BYTES - waves * _SCORE_BYTES - _ITEM_BYTES
    stages = min(room // _STAGE_BYTES, _MOST_STAGES)
    return stages if stages > 2 or blocks == 1 else _ring_stages(shared_bytes, waves, 1)


def _kernel(call: Call, shape: int) -> tuple[str, Mapping[str, int]]:
    device, batch, (k, v), out = call.device, Batch.of(call), keys_and_values(call), call["out"]
    waves = _TILING.rows(shape) // _WAVE_ROWS * _PARTS[shape]
    has_dense_keys = k.has_aligned_rows(8) and v.has_aligned_rows(8)
    constants = {
        "kThreads": waves * device.wave_size,
        "kParts": _PARTS[shape],
        "kResidentBlocks": _RESIDENT_BLOCKS[shape],
        "kPageSize": batch.page_size,
        "kIsWhole": k.shape[-1] == v.shape[-1] == HEAD_DIM,
        "kDense": call["q"].has_aligned_rows(8) and out.has_aligned_rows(8),
        "kDenseKv": has_dense_keys,
        "kStages": 1,
    }
    if device.has("mfma"):
        return "kernels_hip/attention/gfx942_attention_large.cu", constants
    # FP8 is widened on its way, and so goes through registers.
    if has_dense_keys and not k.format.is_scaled:
        constants["kStages"] = _ring_stages(device.shared_bytes, waves, _RESIDENT_BLOCKS[shape])
    constants["kSharedBytes"] = constants["kStages"] * _STAGE_BYTES + waves * _SCORE_BYTES + _ITEM_BYTES
    constants["kFoldKeys"] = fold_keys(out.dtype, batch.most_keys)
    return "kernels_cuda/attention/sm80_attention_large.cu", constants


def _hopper_kernel(call: Call, shape: int) -> tuple[str, Mapping[str, int]]:
    if shape == NARROW:
        return _kernel(call, shape)
    batch, (k, v) = Batch.of(call), keys_and_values(call)
    return "kernels_cuda/attention/sm90_attention_large.cu", {
        "kThreads": 384,
        "kPageSize": batch.page_size,
        "kIsWhole": k.shape[-1] == v.shape[-1] == HEAD_DIM,
        "kStages": _WGMMA_STAGES,
        "kSharedBytes": _WGMMA_ROWS * HEAD_DIM * 2 + _WGMMA_STAGES * _WGMMA_STAGE_BYTES + 1024,
        "kFoldKeys": fold_keys(call["out"].dtype, batch.most_keys),
    }


def _recipe(call: Call, choose: items.ChooseKernel, tiling: Tiling) -> Recipe:
    # The two shapes sum a score in different orders, so under batch invariance every request is wide.
    tiling = replace(tiling, most_narrow_rows=0) if call["batch_invariant"] else tiling
    return items.attention(items.Kernels(choose, (HEAD_DIM, HEAD_DIM), tiling, _MERGE_TEAM), call)


def attention(call: Call) -> Recipe:
    return _recipe(call, _kernel, _TILING)


def on_wgmma(call: Call) -> Recipe:
    if not all(
        not x.format.is_scaled and x.has_aligned_rows() for x in (call["q"], call["out"], *keys_and_values(call))
    ):
        raise Declined("takes aligned rows of 16 bits")
    return _recipe(call, _hopper_kernel, replace(_TILING, wide_rows=_WGMMA_ROWS))
