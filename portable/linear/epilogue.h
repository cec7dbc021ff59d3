// What becomes of a finished sum with weights: its row's scale and bias, and then the activation.
//
// Constants: T, kGated, kActivation, kClamped, kInterleaved, kAffine (whether there may be a scale or a bias).
#pragma once

#include "portable/primitives/activation.h"
#include "portable/primitives/views.h"

struct Epilogue {
  View<T, 2> bias;        // [matrix, row]
  View<float, 3> scales;  // [matrix, half, row]. Without them, `scale` serves all.
  float scale;
  Clamp clamp;
};

/// The rows of the weights that make one column of the result: the gate's and the up projection's, if it is gated.
constexpr int kRowsPerColumn = kGated ? 2 : 1;

WARPWAVE_DEVICE int weight_row(int width, int column, int half) {
  return kInterleaved ? 2 * column + half : half * width + column;
}

/// The epilogue of one column of a result. One past the last stands for the last.
class Column {
 public:
  Column() = default;

  WARPWAVE_DEVICE Column(const Epilogue& epilogue, int matrix, int width, int column) : clamp_(epilogue.clamp) {
#pragma unroll
    for (int half = 0; half < (kAffine ? kRowsPerColumn : 0); ++half) {
      const int row = weight_row(width, ww::min(column, width - 1), half);
      scale_[half] = epilogue.scales.data ? *epilogue.scales.at(matrix, half, row) : epilogue.scale;
      bias_[half] = epilogue.bias.data ? *epilogue.bias.at(matrix, row) : T{};
    }
  }

  /// Of the sums with its first row and its last.
  WARPWAVE_DEVICE float result(float first, float last) const {
    if constexpr (kAffine) {
      first = multiply_add(first, scale_[0], to_float(bias_[0]));
      last = multiply_add(last, scale_[kRowsPerColumn - 1], to_float(bias_[kRowsPerColumn - 1]));
    }
    if constexpr (kGated) return gated<kActivation, kClamped>(first, last, clamp_);
    return kActivation == kRelu2 ? activate<kRelu2>(first) : first;
  }

 private:
  Clamp clamp_;
  float scale_[kRowsPerColumn];
  T bias_[kRowsPerColumn];  // As stored: to convert it would be to wait for its load.
};
