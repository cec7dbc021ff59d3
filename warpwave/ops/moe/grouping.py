"""What surrounds the experts' products: the sort of the rows by expert, and each token's weighted sum."""

from warpwave.backends.scratch import Pieces
from warpwave.core.call import Call
from warpwave.core.errors import Declined
from warpwave.core.sizes import ceil_div
from warpwave.jit import params
from warpwave.jit.recipe import Launch
from warpwave.ops.moe.op import DOWN

VECTOR = 8
_MOST_EXPERTS = 4096
# Leaves room to step past the last pair in 32 bits.
MOST_PAIRS = 2**30
# Each reads the counts of all.
_MOST_SORT_BLOCKS = 64
_GROUP_THREADS, _ROW_THREADS = 512, 256
# With this many experts for each pair, so few are chosen twice that sorting is not worth its launch.
_EXPERTS_PER_UNSORTED_PAIR = 8


class Grouping:
    def __init__(self, call: Call, tile_rows: int, always_sorts: bool = False) -> None:
        self.call, self.tile_rows = call, tile_rows
        self.tokens, self.top_k = call["expert_ids"].shape
        self.experts, self.hidden, stored_columns = call["down"].shape
        self.intermediate = stored_columns * DOWN.format(call.arguments).packing
        self.pairs = self.tokens * self.top_k
        if self.hidden % VECTOR or self.intermediate % VECTOR:
            raise Declined(f"takes sizes in multiples of {VECTOR}, not {self.hidden} and {self.intermediate}")
        if self.experts > _MOST_EXPERTS or self.pairs >= MOST_PAIRS:
            raise Declined(f"takes up to {_MOST_EXPERTS} experts, and counts their tokens in 32 bits")
        most_unsorted = max(self.top_k, self.experts // _EXPERTS_PER_UNSORTED_PAIR)
        self.is_sorted = always_sorts or call["expert_map"] is not None or self.pairs > most_unsorted
        self.most_tiles = min(self.pairs, self.experts + self.pairs // tile_rows) if self.is_sorted else self.pairs
        self.sort_blocks = min(ceil_div(self.pairs, _GROUP_THREADS), _MOST_SORT_BLOCKS)

    def sizes(self) -> dict[str, int]:
        """Of its scratch. Given a piece `ends`, the sort also fills that."""
        lists = {"token_of_row": self.pairs, "row_of_pair": self.pairs, "expert_of_tile": 4 * self.most_tiles}
        lists |= {"tile_count": 1, "counts": self.sort_blocks * self.experts}
        return {name: 4 * words for name, words in lists.items()}

    def sort(self, places: Pieces) -> list[Launch]:
        if not self.is_sorted:
            return []
        expert_map = self.call["expert_map"]
        fields: dict[str, params.Value] = {
            "expert_ids": params.indices(self.call["expert_ids"]),
            "expert_map": params.indices(expert_map),
            "counts": places["counts"] if self.sort_blocks > 1 else params.pointer(None),
            **{name: places[name] for name in ("token_of_row", "row_of_pair", "expert_of_tile", "tile_count")},
            "ends": places.get("ends", params.pointer(None)),
            "pairs": self.pairs,
            "experts": self.experts,
            "known_ids": expert_map.shape[0] if expert_map else self.experts,
            "blocks": self.sort_blocks,
            "rounds": ceil_div(self.pairs, self.sort_blocks * _GROUP_THREADS),
        }
        constants = {
            "kThreads": _GROUP_THREADS,
            "kTopK": self.top_k,
            "kTileRows": self.tile_rows,
            "kMaxExperts": _MOST_EXPERTS,
        }
        return [
            Launch(f"portable/moe/{name}.cu", constants, fields, blocks=self.sort_blocks, threads=_GROUP_THREADS)
            for name in (("moe_count", "moe_group") if self.sort_blocks > 1 else ("moe_group",))
        ]

    def unsorted(self) -> params.Field:
        sizes = {"count": self.pairs, "top_k": self.top_k, "experts": self.experts}
        return params.pack({"expert_ids": params.indices(self.call["expert_ids"]), **sizes})[0]

    def combine(self, places: Pieces, outputs: params.Field) -> Launch:
        weights, out, expert_map = (self.call[name] for name in ("expert_weights", "out", "expert_map"))
        # Where most choices are on other GPUs, a thread has few rows to read, so it takes more of each.
        own_vectors = 4 if expert_map and expert_map.shape[0] >= 4 * self.experts else 1
        threads_per_token = ceil_div(self.hidden, VECTOR * own_vectors)
        fields: dict[str, params.Value] = {
            "expert_outputs": outputs,
            "row_of_pair": places["row_of_pair"],
            "pairs": self.unsorted(),
            "expert_weights": params.view(weights, 2),
            "out": params.view(out, 2),
            "width": self.hidden,
            "threads_per_token": threads_per_token,
            "threads": self.tokens * threads_per_token,
        }
        constants: dict[str, int | str] = {
            "T": out.dtype,
            "Weight": weights.dtype,
            "kThreads": _ROW_THREADS,
            "kTopK": self.top_k,
            "kVectors": own_vectors,
            "kDense": out.has_aligned_rows(VECTOR),
            "kSorted": self.is_sorted,
        }
        blocks = ceil_div(self.tokens * threads_per_token, _ROW_THREADS)
        return Launch("portable/moe/moe_combine.cu", constants, fields, blocks=blocks, threads=_ROW_THREADS)
