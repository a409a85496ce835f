"""`python -m filit_jax.cli` is the `filit` command."""

from filit_jax.cli import main

if __name__ == "__main__":
    main()
