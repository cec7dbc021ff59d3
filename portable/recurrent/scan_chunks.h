// Takes a long request's state through its chunks in order; chunks.h has the formulae.
//
// A wave holds 16 rows of one head's state as float32 sums, from the first chunk to the last. Every product is done
// transposed, so that the sums of one are the A operand of the next and never leave the registers. The block's waves
// share the B operands, which come through a ring of stages. Results leave through shared memory, in whole vectors.
// As many waves again may do all that copying, which is a third of the instructions.
//
// Beyond tiles.h, a unit gives `state_sum`, which is `panel_sum` to write to. As an A operand, a lane's sums from 8n on
// go with the chunk `state_chunk() + n * kStateChunkStep` of B's rows. `depth_of_token` is where `to_a_operand` puts
// one.
//
// Constants: those of problem.h, kThreads, kKeyWidth, kDense, kDenseStates, kStages, kSharedBytes.
#pragma once

#include "portable/primitives/stages.h"
#include "portable/recurrent/token_tiles.h"

constexpr int kValues = kThreads / kWaveSize * kUnitRows, kValueWidth = (kValues + 63) / 64 * 64;
constexpr int kPanels = kKeyWidth / kPanelColumns, kPanelChunks = kPanelColumns / kChunk;
constexpr int kKeyTiles = kChannelDecay ? kDecayedRows : 2;

struct Stage {
  TokenTile<kKeyWidth> rows[kKeyTiles];
  TokenTile<2 * kChunkTokens> matrices;
  TokenTile<kValueWidth> values;
  TokenFactors factors[kChunkTokens];
  alignas(16) float decays[kKeyWidth];
};

struct Shared {
  Stage stages[kStages];
  TokenTile<kValueWidth> results[2];
};
static_assert(sizeof(Shared) == kSharedBytes);

using ValueRows = TokenRows<kValues, kValueWidth, kDense>;

template <typename Unit>
struct ChunkLoader {
  using KeyRows = TokenRows<kKeyWidth, kKeyWidth, kDense || kChannelDecay>;
  /// The factors and then the decays move 16 bytes to a thread.
  static constexpr int kSmallPieces = kChunkTokens + (kChannelDecay ? kKeyWidth / 4 : 0);
  static_assert(kSmallPieces <= kThreads);
  const Params& p;
  Chunks chunks;
  KeyRows queries, keys_to_read, keys_to_write;
  TokenRows<kMatrixColumns, 2 * kChunkTokens, true> matrices;
  ValueRows values;
  int64 first_factor, first_decay;
  ChunkWords small_piece;

  WARPWAVE_DEVICE static KeyRows key_rows(const Params& p, int head, int kind) {
    if constexpr (kChannelDecay) {
      const int64 first = (scratch_row(p, head, 0) * kDecayedRows + kind) * kKeyWidth;
      return {p.rows, first, kDecayedRows * kKeyWidth, 1, kKeyWidth};
    } else {
      return {kind == kQueries ? p.q : p.k, head / p.group, 0, p.key_dim};
    }
  }

  WARPWAVE_DEVICE ChunkLoader(const Params& p, Chunks chunks, int head, int first_chunk, int first_value)
      : p(p),
        chunks(chunks),
        queries(key_rows(p, head, kQueries)),
        keys_to_read(key_rows(p, head, kKeysToRead)),
        keys_to_write(kChannelDecay ? key_rows(p, head, kKeysToWrite) : keys_to_read),
        matrices(p.matrices, scratch_row(p, head, 0) * kMatrixColumns, kMatrixColumns, 1, kMatrixColumns),
        values(p.v, head, first_value, p.value_dim),
        first_factor(shuffle_xor(scratch_row(p, head, thread_index()), 0)),
        first_decay((int64(first_chunk) * p.heads + head) * kKeyWidth + 4 * (thread_index() - kChunkTokens)) {}

  /// Calls `visit(rows, tile)` for each of a stage's tiles.
  template <typename Visit>
  WARPWAVE_DEVICE void for_each_tile(Stage& stage, Visit visit) {
    visit(queries, stage.rows[kQueries]), visit(keys_to_read, stage.rows[kKeysToRead]);
    if constexpr (kChannelDecay) visit(keys_to_write, stage.rows[kKeyTiles - 1]);
    visit(matrices, stage.matrices), visit(values, stage.values);
  }

  WARPWAVE_DEVICE static bool is_decay() { return kChannelDecay && thread_index() >= kChunkTokens; }
  WARPWAVE_DEVICE static bool has_small_piece(Span span) {
    return thread_index() < (is_decay() ? kSmallPieces : span.count);
  }

  WARPWAVE_DEVICE const uint32* small_source(int step, Span span) const {
    const void *decay = p.decays + (first_decay + int64(step) * p.heads * kKeyWidth),
               *factors = p.factors + (first_factor + span.first);
    return static_cast<const uint32*>(is_decay() ? decay : factors);
  }

  WARPWAVE_DEVICE static ChunkWords* small_place(Stage& stage) {
    return reinterpret_cast<ChunkWords*>(stage.factors) + thread_index();
  }

  WARPWAVE_DEVICE void start(Stage& stage, int step) {
    const Span span = chunks[step];
    for_each_tile(stage, [&](auto& rows, auto& tile) { rows.template start<Unit>(tile, span); });
    if (thread_index() < kSmallPieces) Unit::copy(small_place(stage), small_source(step, span), has_small_piece(span));
  }

  WARPWAVE_DEVICE void load(int step) {
    const Span span = chunks[step];
    queries.load(span), keys_to_read.load(span), matrices.load(span), values.load(span);
    if constexpr (kChannelDecay) keys_to_write.load(span);
    const auto words = load_vector<4, true>(small_source(step, span), 1, 0, has_small_piece(span));
#pragma unroll
    for (int i = 0; i < 4; ++i) small_piece.item[i] = words.item[i];
  }

  WARPWAVE_DEVICE void store(Stage& stage, int) {
    for_each_tile(stage, [](auto& rows, auto& tile) { rows.store(tile); });
    if (thread_index() < kSmallPieces) *small_place(stage) = small_piece;
  }
};

/// A wave's rows of a state.
template <typename Unit>
struct StateRows {
  /// Sums for a wave's 16 values and a chunk's tokens.
  using ByToken = Products[kChunkTokens / kUnitRows];
  PanelProducts sums[kPanels];

  WARPWAVE_DEVICE static int value_index(int i) {
    return unsigned_thread() % kThreads / kWaveSize * kUnitRows + Unit::a_row(i);
  }

  /// Calls `visit(row, column, end, at)` for each run of keys in a slot. `at(j)` is the register of its element `j`.
  template <typename Visit>
  WARPWAVE_DEVICE void for_each_run(const Params& p, int slot, int head, int first_value, Visit visit) {
    // This keeps the compiler from holding every address of a saved state in registers, through the whole loop.
    const int own = in_register(Unit::panel_column(0));
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const int value = first_value + value_index(i), end = slot >= 0 && value < p.value_dim ? p.key_dim : 0;
      State* row = p.states.at(slot, head, value);
#pragma unroll
      for (int n = 0; n < kPanels * kPanelSums; n += Unit::kPanelRun) {
        const int panel = n / kPanelSums;
        visit(row, own + (panel * kPanelColumns + Unit::panel_column(n % kPanelSums) - Unit::panel_column(0)), end,
              [&](int j) -> float& { return Unit::state_sum(sums[panel], i, n % kPanelSums + j); });
      }
    }
  }

  WARPWAVE_DEVICE void load(const Params& p, int slot, int head, int first_value) {
    for_each_run(p, slot, head, first_value, [&](const State* row, int column, int end, auto at) {
      const auto run = load_vector<Unit::kPanelRun, kDenseStates>(row, p.states.column_stride(), column, end);
#pragma unroll
      for (int j = 0; j < Unit::kPanelRun; ++j) at(j) = run[j];
    });
  }

  WARPWAVE_DEVICE void store(const Params& p, int slot, int head, int first_value) {
    for_each_run(p, slot, head, first_value, [&](State* row, int column, int end, auto at) {
      store_vector<kDenseStates>(row, p.states.column_stride(), column, end, make_vector<State, Unit::kPanelRun>(at));
    });
  }

  /// Adds the products of `a` with every token's row of a tile, from the chunk `first` after `place`.
  template <int kWidth>
  WARPWAVE_DEVICE static void multiply(ByToken& products, const Operand& a, TokenTile<kWidth>& tile,
                                       SwizzledOffset<kWidth> place, int first) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Operand b;
      Unit::fetch(b, [&](int n) -> ChunkWords& { return place.in(&tile, half * kUnitRows, first + n); });
      Unit::multiply(products[half], a, b);
    }
  }

  /// Adds S Q^T to `results`, and S K^T to `read`.
  WARPWAVE_DEVICE void look_up(Stage& stage, ByToken& results, ByToken& read) {
    const SwizzledOffset<kKeyWidth> place(Unit::b_fetch_row(), Unit::state_chunk());
#pragma unroll
    for (int n = 0; n < kPanels * kPanelSums; n += kChunk) {
      const int panel = n / kPanelSums, first = panel * kPanelChunks + n % kPanelSums / kChunk * Unit::kStateChunkStep;
      Operand a;
#pragma unroll
      for (int word = 0; word < 4 * kLaneRows; ++word) {
        const int i = word % kLaneRows, pair = n % kPanelSums + word / kLaneRows * 2;
        a[word / 4].item[word % 4] =
            pack_pair<T>(Unit::panel_sum(sums[panel], i, pair), Unit::panel_sum(sums[panel], i, pair + 1));
      }
      if constexpr (kIsDelta) multiply(read, a, stage.rows[kKeysToRead], place, first);
      multiply(results, a, stage.rows[kQueries], place, first);
    }
  }

  WARPWAVE_DEVICE void update(Stage& stage, const Operand& changes) {
    const SwizzledOffset<kKeyWidth> place(Unit::row_to_transpose(), Unit::chunk_to_transpose());
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
#pragma unroll
      for (int n = 0; n < kPanelSums; ++n) {
        const float decay =
            kChannelDecay ? stage.decays[panel * kPanelColumns + Unit::panel_column(n)] : stage.factors[0].decay;
#pragma unroll
        for (int i = 0; i < kLaneRows; ++i) Unit::state_sum(sums[panel], i, n) *= decay;
      }
      Unit::multiply_transposed(sums[panel], changes, [&](int rows, int n) -> ChunkWords& {
        return place.in(&stage.rows[kKeyTiles - 1], rows, panel * kPanelChunks + n);
      });
    }
  }

  /// Calls `visit(half, i, j)` for each of a lane's sums in a `ByToken`.
  template <typename Visit>
  WARPWAVE_DEVICE static void for_each_sum(Visit visit) {
#pragma unroll
    for (int n = 0; n < 8 * kLaneRows; ++n) visit(n / (4 * kLaneRows), n % kLaneRows, n / kLaneRows % 4);
  }

  WARPWAVE_DEVICE void advance(Stage& stage, TokenTile<kValueWidth>& result_tile, float skip) {
    const auto element = [](TokenTile<kValueWidth>& tile, int half, int i, int j) -> T& {
      return tile.element(4 * Unit::quarter(), half * kUnitRows + j, value_index(i));
    };
    const auto factors = [&](int half, int j) { return stage.factors[half * kUnitRows + 4 * Unit::quarter() + j]; };
    ByToken results = {}, changes = {};
    look_up(stage, results, changes);
    for_each_sum([&](int half, int i, int j) {
      const float v = to_float(element(stage.values, half, i, j));
      float &result = results[half][i][j], &change = changes[half][i][j];
      result = kIsDelta ? result * factors(half, j).query : multiply_add(result, factors(half, j).query, skip * v);
      change = kIsDelta ? multiply_add(-factors(half, j).read, change, v) : v;
    });

    const SwizzledOffset<2 * kChunkTokens> place(Unit::b_fetch_row(), Unit::fetch_chunk(false));
    Operand operand;
    Unit::to_a_operand(operand, changes);
    if constexpr (kIsDelta) {
      for_each_sum([&](int half, int i, int j) { changes[half][i][j] = 0.0f; });
      multiply(changes, operand, stage.matrices, place, kChunkTokens / kChunk);
    }
    multiply(results, operand, stage.matrices, place, 0);

    for_each_sum([&](int half, int i, int j) {
      float& change = changes[half][i][j] *= factors(half, j).write;
      // The norm of a key of zeros is 1,000, and an infinity would not vanish with that key.
      if constexpr (kSameType<T, float16>) change = clamp(change, -Format<T>::kMax, Format<T>::kMax);
    });
    Unit::to_a_operand(operand, changes);
    update(stage, operand);
    for_each_sum(
        [&](int half, int i, int j) { element(result_tile, half, i, j) = from_float<T>(results[half][i][j]); });
  }
};

/// The whole block meets at each step's barrier, whichever of the two roles a wave has.
template <typename Unit, bool kCopies, bool kMultiplies>
struct Scan {
  const Params& p;
  Shared& shared;
  Chunks chunks;
  int head, first_value, save_slot;
  float skip;
  ValueRows out;
  ChunkLoader<Unit> loader;
  StateRows<Unit> state;

  WARPWAVE_DEVICE void start(Stage& stage, int step) {
    if constexpr (kCopies) loader.start(stage, step);
  }
  WARPWAVE_DEVICE void load(int step) { loader.load(step); }
  WARPWAVE_DEVICE void store(Stage& stage, int step) { loader.store(stage, step); }

  /// A barrier must lie between a step and this.
  WARPWAVE_DEVICE void write_results(uint32 step) const {
    if constexpr (kCopies) out.write(shared.results[step % 2], chunks[step]);
  }

  WARPWAVE_DEVICE void add(Stage& stage, uint32 step) {
    if (step > 0) write_results(step - 1);
    if constexpr (kMultiplies) {
      state.advance(stage, shared.results[step % 2], skip);
      if (step + 1 == chunks.before_save()) state.store(p, save_slot, head, first_value);
    }
  }
};

template <typename Unit, bool kCopies = true, bool kMultiplies = true>
WARPWAVE_DEVICE void scan_chunks(const Params& p, Shared& shared) {
  const uint32 parts = ceil_div(p.value_dim, kValues), block = block_index();
  const int head = block / parts % p.heads, first_value = block % parts * kValues;
  wait_for_prior_kernel();
  const LongRequest listed = p.long_requests[block / parts / p.heads];
  if (listed.index < 0) return;

  const Request request = read_request(p.batch, listed.index);
  const Chunks chunks(request);
  Scan<Unit, kCopies, kMultiplies> scan = {p,
                                           shared,
                                           chunks,
                                           head,
                                           first_value,
                                           request.save_slot,
                                           kIsDelta ? 0.0f : p.skip.at(head),
                                           {p.out, head, first_value, p.value_dim},
                                           {p, chunks, head, listed.first_chunk, first_value}};
  if constexpr (kMultiplies) scan.state.load(p, source_slot(p, request, listed.index), head, first_value);
  through_stages<Unit, kStages>(shared.stages, chunks.count(), scan, scan);
  if constexpr (kMultiplies) scan.state.store(p, request.slot, head, first_value);
  block_barrier();
  scan.write_results(chunks.count() - 1);
}
