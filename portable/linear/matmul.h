// out = x W^T, for one of a stack of matrices W.
//
// Constants: those of epilogue.h, Stored (an element of the weights' tensor), Scale.
#pragma once

#include "portable/linear/epilogue.h"

struct Matmul {
  View<T, 2> x, out;
  View<Stored, 3> weight;
  View<Scale, 3> group_scales;
  View<uint8, 3> zero_points;
  Epilogue epilogue;
  int in_width, out_width;

  /// `sum(half)` is the whole sum with one of the column's rows.
  template <typename Sum>
  WARPWAVE_DEVICE void write(const Column& own, int token, int column, Sum sum) const {
    const float first = sum(0), last = kGated ? sum(1) : first;
    *out.at(token, column) = from_float<T>(own.result(first, last));
  }

  template <typename Sum>
  WARPWAVE_DEVICE void write(int matrix, int token, int column, Sum sum) const {
    write(Column(epilogue, matrix, out_width, column), token, column, sum);
  }
};
