// Philox4x32-10 (Salmon and others, 2011): the generator of every back end.
#pragma once

#include "portable/primitives/vectors.h"

/// Four random words for the counter (index, stream, offset) under the key `seed`.
WARPWAVE_DEVICE Vector<uint32, 4> philox(uint64 seed, uint32 index, uint32 stream, uint64 offset) {
  uint32 a = index, b = stream, c = offset, d = offset >> 32, key_low = seed, key_high = seed >> 32;
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const uint64 first = uint64(a) * 0xD2511F53u, second = uint64(c) * 0xCD9E8D57u;
    a = uint32(second >> 32) ^ b ^ key_low;
    b = second;
    c = uint32(first >> 32) ^ d ^ key_high;
    d = first;
    key_low += 0x9E3779B9u;
    key_high += 0xBB67AE85u;
  }
  return {{a, b, c, d}};
}
