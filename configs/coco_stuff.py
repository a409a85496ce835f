"""The paper's COCO-Stuff protocol: a base of 162 classes, then 20 tasks of 20 shots.

    python -m filit_jax.main --config=coco_stuff --config.data.root=DIR

DIR holds `images/` and `annotations/`, each with `train2017` and `val2017`.
"""

from ml_collections import ConfigDict

from filit_jax.config import preset
from filit_jax.data.paper_tasks import COCO_STUFF_TASKS


def get_config() -> ConfigDict:
    config = preset("paper")
    config.data.tfds = "coco_stuff"
    config.tasks.classes = COCO_STUFF_TASKS
    config.train.epochs = 50
    config.baselines.oracle_epochs = 100  # S4.2 trains the four full-data rivals twice as long.
    config.experiment.paper = "coco_stuff"
    config.experiment.variants = (
        *("filit", "oracle", "sft", "fclade", "lifelong", "piggyback"),
        *("spade", "cc-fpse", "clade", "oasis"),
    )
    return config
