"""Compiling kernel variants, caching them, and handing them to the launcher."""
