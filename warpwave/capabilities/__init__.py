"""The capability table: what has been shown to work on each card, and what is known not to."""
