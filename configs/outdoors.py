"""The paper's protocol in small: a base of outdoor scenes, then six classes from 20 shots each.

    python -m filit_jax.main --config=outdoors --config.data.root=DIR

DIR holds the data set `outdoors` (SIFT Flow), whose photos are seen at 64 x 64.
docs/results.md gives its layout.
"""

from ml_collections import ConfigDict

from filit_jax.config import preset


def get_config() -> ConfigDict:
    config = preset("small")
    config.data.base = "outdoors"
    config.tasks.classes = ("crosswalk", "awning", "bridge", "fence", "sand", "river")
    config.experiment.variants = (
        *("filit", "no-conv", "no-norm", "no-transfer"),
        *("oracle", "sft", "fclade", "lifelong", "piggyback"),
        *("spade", "cc-fpse", "clade", "oasis"),
        *("15-shot", "10-shot", "5-shot", "1-shot", "mini"),
    )
    config.experiment.new_bases = ("filit", "no-conv", "no-norm", "no-transfer")
    config.experiment.transfer_curves = True
    config.search.update(rate_factors=(0.5, 1.0, 2.0), steps=400)

    # The paper's method and losses, with none of our additions.
    config.generator.norm_positions = True
    for section in (config.train, config.learn):
        section.update(perceptual_weight=10.0, labelmix_weight=10.0, critic_weight=0.0)
        section.update(ema_decay=0.0, beta2=0.999)
    config.train.update(steps=2400, lighting=False)
    config.learn.steps = 120
    config.learn.update(anchor_weight=0.0, labelled_only=False, zoom=False, surround=False)

    # The search starts here. With equal rates, FILIT's pictures got worse as training went on.
    baselines = [config.baselines[name] for name in ("spade", "cc_fpse", "clade", "oasis")]
    for section in (config.train, config.learn, *baselines):
        section.update(g_rate=4e-3, d_rate=1e-3)

    config.baselines.hidden = 16
    # These two have no VGG loss, so at twice the width a step costs about what FILIT's does.
    for section in (config.baselines.lifelong, config.baselines.piggyback):
        section.width = 32

    config.evaluation.update(crops=1, every=6)
    config.evaluation.segmenter.update(photos=2000, steps=3000, width=256)
    return config
