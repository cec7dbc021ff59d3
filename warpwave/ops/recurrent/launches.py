"""The launches of the delta rule and Mamba-2: token by token for short requests, and in chunks for long ones."""

from dataclasses import dataclass, replace

from warpwave.backends.scratch import place_pieces, workspace_bytes
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div, next_power_of_two, round_up
from warpwave.core.tensors import ALIGNMENT
from warpwave.jit import params
from warpwave.jit.recipe import Launch, Recipe

# Leaves room to step a tile past the last token in 32 bits.
LARGEST_SIZE = 2**30
_FLOAT32_MAX = 3.4028234663852886e38
_WIDEST_KEY = 256

# Up to this many tokens, a request costs less token by token than in a chunk.
_LONGEST_STEPPED = 8
# Plain decoding has blocks of one wave instead, which move memory 2% faster.
_STEP_THREADS = 128
# On each multiprocessor, for dense float32 states. Any other would spill.
_STEP_LANES = 512
# As in portable/recurrent/recurrent_step.cu.
_KEYS_PER_THREAD = 8
_STRIDED, _KEYS_ADJOIN, _VALUES_ADJOIN = range(3)

# As in portable/recurrent/chunks.h.
_CHUNK_TOKENS, _PANEL, _PIECE = 32, 128, 8
_PREPARE_THREADS = 128
# Each takes 16 rows of a state. Fewer spread a long request over more multiprocessors, which all read its keys.
_SCAN_WAVES = (2, 4)
_SCAN_STAGES = 4


@dataclass(frozen=True)
class ChunkKernels:
    prepare: str
    scan: str


def drafts_of(call: Call) -> int:
    return int(call["slots"].shape[1]) if call["slots"].ndim > 1 else 1


def may_prefill(call: Call) -> bool:
    """Whether there are more tokens than decoding explains. A long request among empty ones is right either way."""
    tokens, requests = call["out"].shape[0], call["slots"].shape[0]
    return call["q_indptr"] is not None and bool(tokens >= requests * drafts_of(call) + _LONGEST_STEPPED)


def has_one_token(call: Call) -> bool:
    """Whether it is a plain step of decoding."""
    return all(call[name] is None for name in ("q_indptr", "accepted", "save_at"))


def batch_field(call: Call) -> params.Field:
    """`Batch`, in portable/recurrent/batch.h."""
    slots, tokens, pool = call["slots"], call["out"].shape[0], call["states"].shape[0]
    if max(tokens, slots.shape[0], pool) >= LARGEST_SIZE:
        raise Declined("the kernels count tokens and slots in 32 bits")
    fields = {
        "slots": params.indices(replace(slots, shape=slots.shape[::-1], strides=slots.strides[::-1])),
        **{name: params.indices(call[name]) for name in ("q_indptr", "accepted", "save_at", "save_slots")},
        "has_state": params.view(call["has_state"], 1),
    }
    sizes = {"tokens": tokens, "requests": slots.shape[0], "pool": pool, "drafts": drafts_of(call)}
    return params.pack({**fields, **sizes, "null_slot": call["null_slot"]})[0]


class _Problem:
    """A call of either op, in the delta rule's terms."""

    def __init__(self, call: Call, longest_stepped: int) -> None:
        self.call, self.is_delta = call, call.spec.op == "delta_rule"
        names = "q k v g beta" if self.is_delta else "c b x dt dt"
        self.q, self.k, self.v, self.g, self.beta = map(call.__getitem__, names.split())
        self.out, self.states = call["out"], call["states"]
        (self.tokens, self.key_heads, self.key_dim), (_, self.heads, self.value_dim) = self.k.shape, self.v.shape
        self.requests, self.has_channel_decay = call["slots"].shape[0], self.g.ndim == 3
        self.group = self.heads // self.key_heads
        if self.key_dim > _WIDEST_KEY:
            raise Declined(f"takes keys of up to {_WIDEST_KEY} elements, not {self.key_dim}")
        self.constants: dict[str, int | str] = {
            "T": self.q.dtype,
            "Decay": self.g.dtype,
            "Beta": self.beta.dtype,
            "State": self.states.dtype,
            "kIsDelta": self.is_delta,
            "kChannelDecay": self.has_channel_decay,
        }
        highest, self.vector = call.get("dt_max"), ALIGNMENT // self.states.itemsize
        self.team = max(next_power_of_two(ceil_div(self.key_dim, _KEYS_PER_THREAD)), 8)
        teams_per_head = ceil_div(self.value_dim, self.vector)
        self.threads = call.device.wave_size if has_one_token(call) else _STEP_THREADS
        self.step_blocks = ceil_div(self.heads * teams_per_head * self.team, self.threads)
        self.fields: dict[str, params.Value] = {
            "batch": batch_field(call),
            **{name: params.view(getattr(self, name), 3) for name in ("q", "k", "v", "out")},
            "g": params.view(self.g, 3, (*self.g.strides, 0)[:3]),
            "beta": params.view(self.beta, 2),
            "states": params.view(self.states, 4),
            "rate": self._parameter("a_log" if self.is_delta else "a"),
            "bias": self._parameter("dt_bias"),
            "skip": self._parameter("d"),
            **dict.fromkeys(("chunks", "long_requests", "matrices", "factors", "rows", "decays"), params.pointer(None)),
            "blocks_per_request": params.divisor(self.step_blocks),
            "teams_per_head": params.divisor(teams_per_head),
            "heads_per_key": params.divisor(self.group),
            **{name: getattr(self, name) for name in ("heads", "key_heads", "group", "key_dim", "value_dim")},
            "longest_stepped": longest_stepped,
            "most_chunks": 0,
            "most_long_requests": 0,
            "scale": call["scale"] if self.is_delta else 1.0,
            "dt_min": call.get("dt_min") or 0.0,
            "dt_max": _FLOAT32_MAX if highest is None else highest,
        }

    def _parameter(self, name: str) -> params.Field:
        """`Parameter`, in portable/recurrent/problem.h."""
        if (tensor := self.call.get(name)) is None:
            return params.int64_array((0, 0, 0), params.pointer(self.q))
        kind = 1 + ("float16", "bfloat16", "float32").index(tensor.dtype)
        return params.int64_array((*(*tensor.strides, 0)[:2], kind), params.pointer(tensor))

    def _layout(self, vector: int) -> int:
        rows = (self.q, self.k, self.v, self.out, *[self.g] * self.has_channel_decay)
        if not all(tensor.has_aligned_rows(vector) for tensor in rows):
            return _STRIDED
        if self.states.has_aligned_rows():
            return _KEYS_ADJOIN
        shape, strides = ((*x[:2], x[3], x[2]) for x in (self.states.shape, self.states.strides))
        return _VALUES_ADJOIN if replace(self.states, shape=shape, strides=strides).has_aligned_rows() else _STRIDED

    def step(self) -> Launch:
        fills_blocks = self.value_dim * self.team % (self.vector * self.threads) == 0
        layout = self._layout(self.vector)
        is_usual = layout != _STRIDED and self.states.itemsize == 4 and self.q.itemsize == self.g.itemsize == 2
        constants = {
            **self.constants,
            "kThreads": self.threads,
            "kResidentBlocks": _STEP_LANES // self.threads if is_usual else 1,
            "kTeam": self.team,
            "kLayout": layout,
            "kOneToken": has_one_token(self.call),
            "kIsWhole": fills_blocks and self.key_dim == self.team * _KEYS_PER_THREAD,
        }
        blocks = self.requests * self.step_blocks
        return Launch(
            "portable/recurrent/recurrent_step.cu", constants, self.fields, blocks=blocks, threads=self.threads
        )

    def in_chunks(self, kernels: ChunkKernels) -> Recipe:
        call, device, key_width = self.call, self.call.device, round_up(self.key_dim, _PANEL)
        long_requests = min(self.requests, self.tokens // (_LONGEST_STEPPED + 1))
        # A request's last chunk may be short, and so may the one before a saved state.
        chunks = self.tokens // _CHUNK_TOKENS + long_requests * (1 + (call["save_at"] is not None))
        rows = self.tokens * self.heads
        pieces = {"chunks": 8 * chunks, "long_requests": 8 * long_requests, "factors": 16 * rows}
        pieces["matrices"] = rows * (1 + self.is_delta) * _CHUNK_TOKENS * 2
        if self.has_channel_decay:
            pieces |= {"rows": rows * 3 * key_width * 2, "decays": chunks * self.heads * key_width * 4}
        needed, workspace = workspace_bytes(pieces), call["workspace"]
        # A workspace that is too small is ignored.
        places, scratch_bytes = place_pieces(pieces, workspace if workspace and needed <= workspace.numel else None)
        fields = {**self.fields, **places, "most_chunks": chunks, "most_long_requests": long_requests}

        is_dense = all(tensor.has_aligned_rows(_PIECE) for tensor in (self.q, self.k, self.v, self.out))
        constants = {**self.constants, "kKeyWidth": key_width, "kDense": is_dense}
        plan = Launch(
            "portable/recurrent/recurrent_plan.cu", self.constants, fields, blocks=1, threads=device.wave_size
        )

        threads = key_width if self.has_channel_decay else _PREPARE_THREADS
        teams = self.key_heads * ceil_div(self.group, threads // _CHUNK_TOKENS)
        blocks = chunks * (self.heads if self.has_channel_decay else teams)
        prepare = Launch(kernels.prepare, {**constants, "kThreads": threads}, fields, blocks=blocks, threads=threads)

        def scan_blocks(waves: int) -> int:
            return int(long_requests * self.heads * ceil_div(self.value_dim, 16 * waves))

        is_async = device.has("cp_async") and is_dense
        # A thread copies four of a chunk's decays.
        can_spread = is_async and key_width == _PANEL and scan_blocks(_SCAN_WAVES[0]) <= device.multiprocessors
        waves = _SCAN_WAVES[not can_spread]
        # `Shared`, in portable/recurrent/scan_chunks.h.
        threads, values = waves * device.wave_size, _CHUNK_TOKENS * round_up(16 * waves, 64) * 2
        stage = _CHUNK_TOKENS * ((2 + self.has_channel_decay) * key_width * 2 + 128 + 16) + values + 4 * key_width
        stages = min(_SCAN_STAGES, (device.shared_bytes - 2 * values) // stage) if is_async else 1
        shared = stages * stage + 2 * values
        if stages < 1 or shared > device.shared_bytes:
            raise Declined(f"has too little shared memory for keys of {self.key_dim} elements")
        has_copiers = stages > 1
        constants |= {"kThreads": threads, "kStages": stages, "kSharedBytes": shared, "kHasCopiers": has_copiers}
        constants["kDenseStates"] = self.states.has_aligned_rows(_PIECE)
        # Over half of shared memory, or two blocks may land on one multiprocessor while another idles.
        dynamic = max(shared, has_copiers * (device.shared_bytes // 2 + 1024)) if device.vendor == "nvidia" else 0
        threads *= 1 + has_copiers
        scan = Launch(kernels.scan, constants, fields, blocks=scan_blocks(waves), threads=threads, shared_bytes=dynamic)
        return Recipe([plan, self.step(), prepare, scan], scratch_bytes, needed)


def recurrence(kernels: ChunkKernels | None, call: Call) -> Recipe:
    if call["slots"].shape[0] == 0:
        return Recipe([])
    if kernels and may_prefill(call):
        return _Problem(call, _LONGEST_STEPPED).in_chunks(kernels)
    return Recipe([_Problem(call, LARGEST_SIZE).step()])
