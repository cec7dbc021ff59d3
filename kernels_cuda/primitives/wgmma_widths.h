// wgmma with A in registers, at the widths that tiles of tokens take.
#pragma once

#include "kernels_cuda/primitives/wgmma.h"

/// c (64 x kColumns) += a (64 x 16) * b, whose rows in shared memory are columns of c.
template <typename T, int kColumns>
WARPWAVE_DEVICE void wgmma_add(float (*c)[4], const uint32 (&a)[4], uint64 b) {
#define WARPWAVE_FORM(n, operands) \
  WARPWAVE_WGMMA(n, operands ", 1, 1, 1, 0", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
  if constexpr (kColumns == 8) {
    WARPWAVE_FORM(8, "{%4, %5, %6, %7}, %8");
  } else if constexpr (kColumns == 16) {
    WARPWAVE_FORM(16, "{%8, %9, %10, %11}, %12");
  } else if constexpr (kColumns == 32) {
    WARPWAVE_FORM(32, "{%16, %17, %18, %19}, %20");
  } else if constexpr (kColumns == 80) {
    WARPWAVE_FORM(80, "{%40, %41, %42, %43}, %44");
  } else if constexpr (kColumns == 96) {
    WARPWAVE_FORM(96, "{%48, %49, %50, %51}, %52");
  } else if constexpr (kColumns == 112) {
    WARPWAVE_FORM(112, "{%56, %57, %58, %59}, %60");
  } else {
    wgmma<T, kColumns, false, true>(c, a, b);
  }
#undef WARPWAVE_FORM
}
