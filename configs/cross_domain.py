"""The ADE20K protocol, then people and faces as tasks 21 and 22, from ten shots each.

    python -m filit_jax.main --config=cross_domain --config.data.root=DIR

DIR holds `ADEChallengeData2016`, `DeepFashion` and `CelebAMask-HQ`. Given the --workdir of a
finished ADE20K run, it starts from that run's last model, and writes a report beside that run's.
"""

from ml_collections import ConfigDict

from filit_jax.config import preset
from filit_jax.data.paper_tasks import ADE20K_TASKS


def get_config() -> ConfigDict:
    config = preset("paper")
    config.data.base = "ADEChallengeData2016"
    config.data.tfds = "ade20k_semantic"
    config.tasks.classes = ADE20K_TASKS
    config.tasks.folders = ("DeepFashion", "CelebAMask-HQ")
    # Both have classes named "background", "hair" and "skin".
    config.tasks.prefixes = ("fashion", "face")
    config.tasks.folder_test = 100  # The paper only shows pictures, and there are 30,000 faces.
    return config
