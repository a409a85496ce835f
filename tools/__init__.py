"""Benchmarks and helpers. An installed package has them too, as `python -m filit_jax.tools.NAME`."""
