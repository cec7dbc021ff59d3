// Bringing part of a row to shared memory from any layout.
#pragma once

#include "kernels_cuda/primitives/memory.h"
#include "portable/primitives/vectors.h"

/// Writes zeros if `is_dead`, and then `from` may be anything.
WARPWAVE_DEVICE void cp_async_chunk_unless(bool is_dead, uint32 to, const void* from) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %2, 0;\ncp.async.cg.shared.global [%0], [%1], 16, p;\n}" ::"r"(to),
               "l"(from), "r"(int(is_dead))
               : "memory");
}

/// The chunk of a row from `column`, with zeros from `end` on. Only with kDense is it asynchronous, and fast.
template <bool kDense, typename Element>
WARPWAVE_DEVICE void copy_chunk(uint32 to, const Element* row, int64 stride, int column, int end) {
  constexpr int kSize = 16 / sizeof(Element);
  if constexpr (kDense) {
    const int bytes = clamp(end - column, 0, kSize) * sizeof(Element);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(row + (bytes ? column : 0)), "r"(bytes)
                 : "memory");
  } else {
    store_chunk(to, bit_cast<Vector<uint32, 4>>(load_vector<kSize, false>(row, stride, column, end)).item);
  }
}
