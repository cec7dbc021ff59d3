"""The back ends. None imports another, or the public API."""
