"""The public ops: one file per family, with its signature, validation and docstring."""
