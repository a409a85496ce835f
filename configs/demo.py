"""The experiment of `filit demo`, on landscapes drawn by code.

python -m filit_jax.main --config=demo
"""

from ml_collections import ConfigDict

from filit_jax.config import preset


def get_config() -> ConfigDict:
    return preset("demo")
