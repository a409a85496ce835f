"""Pre-train on street scenes, then learn twelve classes of facades from ten photos.

    python -m filit_jax.main --config=streets --config.data.root=DIR

DIR holds the data sets `streets` (CamVid) and `facades` (CMP Facade Database).
"""

from ml_collections import ConfigDict

from filit_jax.config import preset


def get_config() -> ConfigDict:
    config = preset("small")
    config.data.base = "streets"
    config.tasks.folders = ("facades",)
    config.evaluation.crops = 2  # A facade has dozens of objects, and Inception is slow on a CPU.
    return config
