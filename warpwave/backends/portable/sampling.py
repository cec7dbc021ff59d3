"""The recipe for sampling."""

from warpwave.backends.portable.row_layout import VECTOR_BYTES
from warpwave.backends.sizes import ceil_div, round_up
from warpwave.call import Call
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe
from warpwave.tensors import TensorInfo

_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 8
_CANDIDATE_BYTES = 16


def sample(call: Call) -> Recipe:
    logits = call["logits"]
    rows, vocabulary = logits.shape
    vector = VECTOR_BYTES // logits.itemsize
    wanted_chunks = ceil_div(_BLOCKS_PER_MULTIPROCESSOR * call.device.multiprocessors, rows)
    chunk_size = round_up(ceil_div(vocabulary, wanted_chunks), _THREADS * vector)
    chunks = ceil_div(vocabulary, chunk_size)
    per_row = {name: call[name] if isinstance(call[name], TensorInfo) else None for name in ("seed", "offset")}
    fields = {
        "logits": params.view(logits, 2),
        "temperature": params.floats(call["temperature"]),
        "seeds": params.indices(per_row["seed"]),
        "offsets": params.indices(per_row["offset"]),
        "out": params.indices(call["out"]),
        **{name: params.int64(0) if tensor else params.live_int64(call.slot(name)) for name, tensor in per_row.items()},
        "best_of_chunk": params.scratch_pointer(),
        "vocabulary": vocabulary,
        "chunks": chunks,
        "chunk_size": chunk_size,
    }

    def launch(finish: bool, blocks: int, threads: int) -> Launch:
        is_dense = finish or logits.has_aligned_rows(vector)
        constants = {"T": logits.dtype, "kThreads": threads, "kVector": vector, "kDense": is_dense, "kFinish": finish}
        return Launch("portable/sample.cu", constants, fields, blocks=blocks, threads=threads)

    search = launch(False, rows * chunks, _THREADS)
    if chunks == 1:
        return Recipe([search])
    return Recipe([search, launch(True, rows, call.device.wave_size)], scratch_bytes=rows * chunks * _CANDIDATE_BYTES)
