"""Benchmarks and helpers: `python -m filit_jax.tools.NAME`, or `tools.NAME` in a checkout."""
