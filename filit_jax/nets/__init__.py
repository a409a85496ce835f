"""Flax modules. Nothing here reads a file or sees a config."""
