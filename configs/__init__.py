"""The experiments. An installed package has them too, as `python -m filit_jax.main --config=NAME`."""
