"""What `import flash_attn` finds under `warpwave run`."""

from warpwave.compat._aliases import stand_in

stand_in("flash_attn")
