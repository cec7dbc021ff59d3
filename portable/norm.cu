// RMSNorm and LayerNorm, with an optional residual add. A team of threads takes each row.
//
// A thread holds its kHeld vectors in registers between the passes, so memory is read once. A row
// too wide for that has kHeld = 0, and is read again for each pass.
//
// Constants: T, Weight, kRank (leading dimensions), kThreads, kTeam, kVector (elements), kHeld,
// kHoldsWeights, kDense, kAdd, kCentre (LayerNorm), kBias.
#include "portable/primitives/reduce.h"
#include "portable/primitives/views.h"

struct Params {
  RowShape<kRank> shape;
  View<T, kRank + 1> x, residual, out, residual_out;
  View<Weight, 1> weight, bias;
  int rows, width;
  float eps, weight_offset;
};

using Elements = Vector<T, kVector>;

/// Calls `visit(index, column)` for each of this thread's vectors.
template <typename Visit>
WARPWAVE_DEVICE void for_each_vector(int width, Visit visit) {
  const int first = thread_index() % kTeam * kVector;
  if constexpr (kHeld > 0) {
#pragma unroll
    for (int index = 0; index < kHeld; ++index) visit(index, first + index * kTeam * kVector);
  } else {
    for (int64 column = first; column < width; column += kTeam * kVector) visit(0, int(column));
  }
}

WARPWAVE_KERNEL(norm, kThreads) {
  const uint32 row = uint32(block_index()) * (kThreads / kTeam) + thread_index() / kTeam;
  // A team past the last row still joins the reductions, with nothing to read or write.
  const int width = row < p.rows ? p.width : 0;
  const auto load = [&](const auto& view, int column) {
    return load_vector<kVector, kDense>(p.shape.row(view, row), view.column_stride(), column, width);
  };
  const auto store = [&](const auto& view, int column, const Elements& values) {
    store_vector<kDense>(p.shape.row(view, row), view.column_stride(), column, width, values);
  };
  const auto load_weights = [&](const View<Weight, 1>& view, int column) {
    return load_vector<kVector, kDense>(view.data, view.stride[0], column, width);
  };
  const auto load_input = [&](int column) {
    const Elements x = load(p.x, column);
    if constexpr (!kAdd) return x;
    const Elements residual = load(p.residual, column);
    return make_vector<T, kVector>([&](int i) { return x[i] + residual[i]; });
  };
  wait_for_prior_kernel();

  // All loads come before any store, which the compiler could not move them past.
  Elements held[kHeld > 0 ? kHeld : 1];
  Vector<Weight, kVector> held_weights[kHeld > 0 ? kHeld : 1];
  if constexpr (kHeld > 0) {
    for_each_vector(width, [&](int index, int column) {
      held[index] = load_input(column);
      if (kHoldsWeights) held_weights[index] = load_weights(p.weight, column);
    });
  }
  const auto input = [&](int index, int column) { return kHeld > 0 ? held[index] : load_input(column); };

  float mean = 0.0f;
  if constexpr (kCentre) {
    for_each_vector(width, [&](int index, int column) {
      const Elements x = input(index, column);
#pragma unroll
      for (int i = 0; i < kVector; ++i) mean += x[i];
    });
    mean = team_sum<kTeam, 0>(mean) / p.width;
  }

  float squares = 0.0f;
  for_each_vector(width, [&](int index, int column) {
    const Elements x = input(index, column);
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      const float centred = !kCentre ? x[i] : column + i < width ? x[i] - mean : 0.0f;
      squares = multiply_add(centred, centred, squares);
    }
  });
  const float factor = 1.0f / square_root(team_sum<kTeam, 1>(squares) / p.width + p.eps);

  for_each_vector(width, [&](int index, int column) {
    const Elements x = input(index, column);
    const auto weight = kHeld > 0 && kHoldsWeights ? held_weights[index] : load_weights(p.weight, column);
    const auto bias = kBias ? load_weights(p.bias, column) : Vector<Weight, kVector>{};
    if constexpr (kAdd) store(p.residual_out, column, x);
    store(p.out, column, make_vector<T, kVector>([&](int i) {
            const float unit = (kCentre ? x[i] - mean : x[i]) * factor, gain = weight[i] + p.weight_offset;
            return kBias ? multiply_add(unit, gain, bias[i]) : unit * gain;
          }));
  });
}
