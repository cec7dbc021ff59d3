// Writing a state back.
#pragma once

#include "portable/primitives/vectors.h"

/// Left to itself, NVIDIA's compiler writes half of a state's vectors a word at a time.
template <bool kDense, typename Element, int kSize>
WARPWAVE_DEVICE void store_whole(Element* address, int64 stride, int end, const Vector<Element, kSize>& vector) {
#if !defined(__HIP__)
  if constexpr (kDense && sizeof(vector) == 16) {
    const auto words = bit_cast<Words<Element, kSize>>(vector);
    asm volatile("{ .reg .pred p; setp.gt.s32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4}; }" ::"l"(address),
                 "r"(words.item[0]), "r"(words.item[1]), "r"(words.item[2]), "r"(words.item[3]), "r"(end)
                 : "memory");
    return;
  }
#endif
  store_vector<kDense>(address, stride, 0, end, vector);
}
