"""The experiments that ship: `python -m filit_jax.main --config=NAME`."""
