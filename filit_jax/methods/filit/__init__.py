"""FILIT as the supplement describes it. docs/method.md maps each equation to its function."""

from filit_jax.methods.filit import losses as losses  # It is public, as `filit_jax.losses`.
