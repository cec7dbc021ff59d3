# Does this op work on my card, and how is that known? docs/capabilities.md describes the format.
format: 1

# The one part that is kept by hand. The registry obeys these entries, and `explain` quotes them.
known_bad:
  # The report is of causal calls. One variant of ours serves causal and other calls, so both are refused.
  - backend: aiter
    op: paged_attention
    arch: gfx950
    versions: {rocm: {from: 7.2, below: 7.3}}
    when: {kernel: prefill, without: soft_cap}
    reason: ROCm 7.2 is reported to miscompile its prefill on gfx950, where there is no soft_cap
    source:
      - https://github.com/ROCm/aiter/pull/1904
      - https://github.com/AMD-Ecosystem/flashinfer/pull/286

  # This also keeps out the pools past 2**32 elements, for which prefill gives zeros. Decode's offsets have 64 bits.
  - backend: aiter
    op: paged_attention
    versions: {aiter: {from: 0.1.7}}
    when: {kernel: prefill, aiter_cache_bytes: {from: 2 GiB}}
    reason: needs the cache to span under 2 GiB for prefill, whose addresses would wrap
    source:
      - https://github.com/ROCm/aiter/issues/3062
      - https://github.com/ROCm/aiter/issues/2517

  - backend: aiter
    op: paged_attention
    versions: {aiter: {from: 0.1.7}}
    when:
      - {kernel: prefill, q.bytes: {from: 2 GiB}}
      - {kernel: prefill, out.bytes: {from: 2 GiB}}
    reason: needs q and out to span under 2 GiB for prefill, whose addresses would wrap
    source: the 32-bit offsets of the batch prefill kernel in the Composable Kernel of amd-aiter 0.1.7.post2.dev18

# `warpwave certify` rewrites what is under `runs`, and leaves the rest of this file as it is.
runs: []
