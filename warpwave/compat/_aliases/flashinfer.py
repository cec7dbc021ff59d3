"""What `import flashinfer` finds under `warpwave run`."""

from warpwave.compat._aliases import stand_in

stand_in("flashinfer")
