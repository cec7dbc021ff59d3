"""The recipe for cuDNN's prefill, with our kernels for the queries that portable/cudnn/shares.h keeps from it."""

from collections.abc import Mapping
from dataclasses import replace

from warpwave.backends.cudnn.graph import OPERANDS, Graph, Layer
from warpwave.backends.cudnn.installation import release
from warpwave.backends.kernels import KernelBackend
from warpwave.backends.scratch import Pieces
from warpwave.core import settings
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div, next_power_of_two
from warpwave.core.tensors import TensorInfo, allocate
from warpwave.jit import params
from warpwave.jit.recipe import Launch, LibraryCall, Recipe

# With fewer, a request is bound by reading its keys, which our kernels split over the GPU.
_FEWEST_QUERIES = 16
# A graph takes a second or so to build, so the bounds on its requests and queries grow in long steps.
_BOUND_RATIO = 4
_LEAST_QUERY_BOUND = 1024
_SMALLEST_PAGE = 16
_MOST_TABLE_ENTRIES = 2**24
# It has not been shown that cuDNN's offsets into a cache have 64 bits.
_MOST_CACHE_ELEMENTS = 2**31
# Tensor cores drop a little of their sum with each key. Past this many that could show, and only our kernels carry it.
_MOST_KEYS = {"float16": 2**14, "bfloat16": 2**17}
_THREADS = 128
_TABLE_ENTRIES_PER_BLOCK = 1024

_SHARES = ("starts", "q_lens", "kv_lens", "packed_starts")
_OFFSETS = ("q_offsets", "out_offsets", "lse_offsets")
# The pieces of scratch that stand for arguments in the call of our kernels.
_STAND_INS = params.stand_ins("packed_q", "packed_out", "packed_lse", "packed_starts")

Places = Mapping[str, params.Field]


def _bound(size: int, least: int, ratio: int = _BOUND_RATIO) -> int:
    while least < size:
        least *= ratio
    return least


def _strides(call: Call, name: str, most_elements: int = 2**31) -> tuple[int, ...]:
    """All but the last. That of a dimension of one element may be anything, so it is made what a dense one would be."""
    tensor: TensorInfo = call[name]
    strides: list[int] = []
    extent = tensor.shape[-1]
    for size, stride in zip(tensor.shape[-2::-1], tensor.strides[-2::-1], strict=True):
        strides.insert(0, stride if size > 1 else extent)
        extent = max(extent, size * strides[0])
    if not tensor.has_aligned_rows() or min(strides) < tensor.shape[-1]:
        raise Declined(f"needs the rows of {name} dense, 16-byte aligned, apart and in rising order")
    if tensor.ndim == 3 and strides[0] < tensor.shape[1] * strides[1]:
        raise Declined(f"needs the heads of each token of {name} together")
    if extent >= most_elements:
        raise Declined(f"needs {name} to span under {most_elements} elements")
    return tuple(map(int, strides))


def _graph(call: Call) -> Graph:
    (tokens, heads, _), (pages, page_size, kv_heads, _) = call["q"].shape, call["k_cache"].shape
    requests, most_keys = call["kv_lens"].numel, call["page_table"].shape[-1] * page_size
    if settings.compiling_forbidden():
        raise Declined("compiles in every process, which WARPWAVE_NO_COMPILE forbids")
    if not call["causal"]:
        raise Declined("takes only causal calls")
    if tokens <= requests or min(tokens, most_keys) < _FEWEST_QUERIES or requests == 0 or pages == 0:
        raise Declined(f"takes only prefill: more queries than requests, and room for one of {_FEWEST_QUERIES}")
    if page_size < _SMALLEST_PAGE or page_size != next_power_of_two(page_size):
        raise Declined(f"needs pages of a power of two from {_SMALLEST_PAGE}, not of {page_size}")
    if most_keys > (limit := _MOST_KEYS[call.spec.dtype]):
        raise Declined(
            f"sums at most {limit} keys in {call.spec.dtype}, and page_table could give a request {most_keys}"
        )
    queries, requests = _bound(min(tokens, most_keys), _LEAST_QUERY_BOUND), _bound(requests, 1)
    width = _bound(most_keys, max(queries, page_size), 2) // page_size
    if requests * width > _MOST_TABLE_ENTRIES:
        raise Declined(f"would write a page table of {requests * width} entries, to allow any request all the keys")
    caches = (_strides(call, name, _MOST_CACHE_ELEMENTS) for name in ("k_cache", "v_cache"))
    strides = (_strides(call, "q"), *caches, _strides(call, "out"))
    layer = Layer(release(), call.spec.dtype, heads, kv_heads, call.spec.head_dims, page_size, bool(call["lse"]))
    return Graph(layer, call.device.index, float(call["scale"]), pages, strides, requests, queries, width)


def _packed_call(call: Call, rows: int) -> Call:
    """The call on the queries that cuDNN is not given. They are each request's last, so its keys stay as they are."""

    def stand_in(name: str, like: TensorInfo | None, first: int, dtype: str | None = None) -> TensorInfo | None:
        dense = like and allocate(like, (first, *like.shape[1:]), dtype)
        return dense and replace(dense, slot=_STAND_INS[name])

    packed = {name: stand_in(f"packed_{name}", call[name], rows) for name in ("q", "out", "lse")}
    q_indptr = stand_in("packed_starts", call["q_indptr"], call["q_indptr"].numel, "int32")
    return Call(call.spec, {**call.arguments, **packed, "q_indptr": q_indptr, "schedule": None, "workspace": None})


def _launches(call: Call, graph: Graph, places: Places) -> tuple[Launch, Launch, Launch]:
    layer, table, tokens = graph.layer, call["page_table"], call["q"].shape[0]
    lengths = {name: params.indices(call[name]) for name in ("page_indptr", "kv_lens", "q_indptr")}
    batch, _ = params.pack({**lengths, "tokens": tokens, "table_width": table.shape[-1], "page_size": layer.page_size})
    shares, _ = params.pack({**{name: places[name] for name in _SHARES}, "requests": call["kv_lens"].numel})
    chunks = ceil_div(graph.table_width, _TABLE_ENTRIES_PER_BLOCK)
    split = Launch(
        "portable/cudnn/cudnn_split.cu",
        {"kFewestQueries": _FEWEST_QUERIES},
        {
            **{"batch": batch, "shares": shares, **{name: places[name] for name in _OFFSETS}},
            **{"q_stride": graph.strides[0][0], "out_stride": graph.strides[-1][0], "heads": layer.heads},
            "padded_requests": graph.requests,
        },
        blocks=1,
        threads=call.device.wave_size,
    )
    gather = Launch(
        "portable/cudnn/cudnn_gather.cu",
        {"kThreads": _THREADS, "kHeadDim": layer.head_dims[0]},
        {
            **{"batch": batch, "shares": shares, "page_table": params.indices(table), "q": params.view(call["q"], 3)},
            **{name: places[name] for name in ("packed_q", "table")},
            **{"heads": layer.heads, "pages": graph.pages, "width": graph.table_width, "chunks": chunks},
        },
        blocks=tokens + graph.requests * chunks,
        threads=_THREADS,
    )
    scatter = Launch(
        "portable/cudnn/cudnn_scatter.cu",
        {"kThreads": _THREADS, "kValueDim": layer.head_dims[1]},
        {
            **{"shares": shares, "out": params.view(call["out"], 3), "lse": params.view(call["lse"], 2)},
            **{name: places[name] for name in ("packed_out", "packed_lse")},
            **{"cudnn_lse": places["lse"], "heads": layer.heads},
        },
        blocks=tokens,
        threads=_THREADS,
    )
    return split, gather, scatter


def recipe(own: KernelBackend, call: Call) -> Recipe:
    graph, q, workspace = _graph(call), call["q"], call["workspace"]
    tokens, layer = q.shape[0], graph.layer
    rows = min(tokens, call["kv_lens"].numel * (layer.page_size + _FEWEST_QUERIES - 2))
    rest = own.recipe(_packed_call(call, rows))
    sizes = {
        **dict.fromkeys((*_SHARES, *_OFFSETS), 4 * (graph.requests + 1)),
        "table": 4 * graph.requests * graph.table_width,
        "packed_q": rows * layer.heads * layer.head_dims[0] * q.itemsize,
        "packed_out": rows * layer.heads * layer.head_dims[1] * q.itemsize,
        "packed_lse": 4 * rows * layer.heads * layer.has_lse,
        "lse": 4 * tokens * layer.heads * layer.has_lse,
        "rest": rest.scratch_bytes,
        "workspace": graph.workspace_bytes,
    }
    places = Pieces(sizes, workspace)
    moved = {params.SCRATCH_SLOT: places["rest"], **{slot: places[name] for name, slot in _STAND_INS.items()}}
    for launch in rest.launches:
        launch.params = params.relocated(launch.params, moved)

    tensors = {"q": q, "k": call["k_cache"], "v": call["v_cache"], "out": call["out"]}
    addresses = {**places, **{name: params.pointer(tensor) for name, tensor in tensors.items()}}
    step = LibraryCall(graph.load, {name: addresses[name] for name in (*OPERANDS, "workspace")}, 2, layer)
    split, gather, scatter = _launches(call, graph, places)
    return Recipe([split, gather, *rest.launches, scatter], *places.sizes, step)
