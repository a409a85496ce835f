"""The paper's protocol in small: a base of clothes, then five garments from 20 shots each.

    python -m filit_jax.main --config=fashion --config.data.root=DIR

DIR holds the data set `fashion` (Clothing Co-Parsing), whose photos are seen at 64 x 96.
"""

from ml_collections import ConfigDict

from filit_jax.config import preset


def get_config() -> ConfigDict:
    config = preset("small")
    config.data.base = "fashion"
    config.tasks.classes = ("leggings", "shorts", "boots", "suit", "jeans")
    config.tasks.base_test = 100
    config.experiment.variants = (
        *("filit", "oracle", "sft", "fclade", "lifelong", "piggyback"),
        *("spade", "cc-fpse", "clade", "oasis"),
        *("no-conv", "no-norm", "no-transfer", "5-shot", "1-shot"),
    )
    config.experiment.repeated = ("filit", "no-transfer")
    # The paper's losses, since the baselines have none of our additions.
    for section in (config.train, config.learn):
        section.update(perceptual_weight=10.0, labelmix_weight=10.0, critic_weight=0.0)
    config.train.update(steps=3000, lighting=False)
    config.learn.update(steps=150, anchor_weight=0.0, labelled_only=False, zoom=False)
    config.baselines.hidden = 16
    # These two have no VGG loss, so at twice the width a step costs about what FILIT's does.
    for section in (config.baselines.lifelong, config.baselines.piggyback):
        section.update(width=32, g_rate=5e-4, d_rate=5e-4)
    config.evaluation.update(size=139, crops=2)
    return config
