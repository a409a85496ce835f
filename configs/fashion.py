"""The paper's protocol in small: a base of clothes, then five garments from 20 shots each.

    python -m filit_jax.main --config=configs/fashion.py --config.data.root=DIR

DIR holds the data set `fashion` (Clothing Co-Parsing), whose photos are seen at 64 x 96.
"""

from ml_collections import ConfigDict

from filit_jax.config import preset


def get_config() -> ConfigDict:
    config = preset("cpu")
    config.data.base = "fashion"
    config.tasks.classes = ("leggings", "shorts", "boots", "suit", "jeans")
    config.tasks.base_test = 100
    return config
