#pragma once

#include "portable/primitives/numbers.h"

/// It keeps a NaN in one instruction, where a comparison would take two, and the loops are short of issue slots.
WARPWAVE_DEVICE float relu(float x) {
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}
