"""The paper's ADE20K protocol: a base of 130 classes, then 20 tasks of 20 shots.

    python -m filit_jax.main --config=ade20k --config.data.root=DIR

DIR is `ADEChallengeData2016`, or the folder that holds it. Every row of the paper's tables is
trained, unless --config.experiment.variants=filit,sft names fewer.
"""

from ml_collections import ConfigDict

from filit_jax.config import preset
from filit_jax.data.paper_tasks import ADE20K_TASKS


def get_config() -> ConfigDict:
    config = preset("paper")
    config.data.base = "ADEChallengeData2016"
    config.data.tfds = "ade20k_semantic"
    config.tasks.classes = ADE20K_TASKS
    config.experiment.paper = "ade20k"
    config.experiment.variants = (
        *("filit", "oracle", "sft", "fclade", "lifelong", "piggyback"),
        *("spade", "cc-fpse", "clade", "oasis"),
        *("no-conv", "no-norm", "no-transfer", "15-shot", "10-shot", "5-shot", "1-shot", "mini"),
    )
    return config
