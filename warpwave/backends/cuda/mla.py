"""Choosing the MLA kernel on NVIDIA GPUs."""

from warpwave.backends.cuda import hopper
from warpwave.backends.mla import MlaKernel
from warpwave.backends.mla_tiles import tiled_mla
from warpwave.call import Call
from warpwave.jit import params

_TILE_ROWS = _TILE_KEYS = 64
_PANEL_COLUMNS = 64
_SHARED_BYTES = 227 * 1024
TUNE = {"kEvict": 1}


def _tensor_maps(call: Call) -> tuple[int, dict[str, params.Field]]:
    """The keys in a box of TMA, 0 if it can't copy these caches, and the maps."""
    pages, page_size, _ = call["latent_cache"].shape
    strip = next((keys for keys in (_TILE_KEYS, 32, 16, 8) if page_size % keys == 0), 0)
    caches = {f"{name}_map": call[f"{name}_cache"] for name in ("latent", "rope")}
    dims = {
        name: hopper.tma_dims(
            cache, _PANEL_COLUMNS, (page_size, cache.strides[1], strip), (1, 0, 1), (pages, cache.strides[0], 1)
        )
        for name, cache in caches.items()
    }
    if strip == 0 or "fp8_kv" in call.spec.features or not all(dims.values()) or TUNE.get("noTma"):
        return 0, dict.fromkeys(caches, params.tensor_map(None))
    return strip, {name: params.tensor_map(cache, dims[name]) for name, cache in caches.items()}


def choose_kernel(call: Call) -> MlaKernel:
    moved = ("q_latent", "q_rope", "latent_cache", "rope_cache", "out")
    if not (hopper.has_wgmma(call.device) and hopper.moves_in_chunks(*(call[name] for name in moved))):
        return tiled_mla("kernels_cuda/mla/mla_mma.cu", call)
    strip, maps = _tensor_maps(call)
    source = "kernels_cuda/mla/mla_wgmma.cu"
    return MlaKernel(source, _TILE_ROWS, 384, _SHARED_BYTES, constants={"kStripKeys": strip, **TUNE}, tensor_maps=maps)
