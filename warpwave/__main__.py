"""`python -m warpwave`."""

from warpwave.cli import main

main()
