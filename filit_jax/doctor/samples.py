"""Made-up data and small models for the checks."""

import numpy as np
from ml_collections import ConfigDict

from filit_jax.api import settings, training
from filit_jax.config import override, preset
from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops
from filit_jax.data.views import view_of
from filit_jax.nets import initial
from filit_jax.nets.perceptual import VGG, VGG_DEPTHS
from filit_jax.training.step import Batch
from filit_jax.training.trainer import Plan, Trainer

_SMALL = (
    *("scale.size=32", "discriminator.widths=(8,)", "discriminator.final_width=8"),
    *("perceptual.network=pyramid", "perceptual.level_weights=(0.5,0.5)"),
    *("train.batch_size=2", "train.statistics_batches=1", "train.preview_every=0"),
    "learn.batch_size=2",
)
# Each generator's preset and sizes. Nearly all of the time goes into compiling, block by block.
GENERATORS = {
    "FILIT": ("paper", "generator.widths=(16,)", "generator.strides=(1,)"),
    "styled": (
        "cpu",
        "generator.widths=(16,8)",
        "generator.strides=(2,1)",
        "generator.depths=(1,0)",
    ),
}


def small_config(generator: str) -> ConfigDict:
    """Returns settings for one of `GENERATORS` that compile in seconds and fetch nothing."""
    name, *sizes = GENERATORS[generator]
    return override(preset(name), [*_SMALL, *sizes])


def patches(num_classes: int, size: int = 32, count: int = 8) -> Dataset:
    """Returns photos of 4 x 4 grainy patches. Each has a class, and every photo shows the last."""
    random = np.random.default_rng(num_classes)
    cells = random.integers(0, num_classes, (count, 4, 4))
    cells[:, 1:3, 1:3] = num_classes - 1
    maps = cells.repeat(size // 4, 1).repeat(size // 4, 2)
    colours = random.integers(0, 220, (num_classes, 3))
    photos = (colours[maps] + random.integers(0, 36, (*maps.shape, 3))).astype(np.uint8)
    names = ["unlabelled", *(f"class {row}" for row in range(1, num_classes))]
    return Dataset.from_arrays(names, list(photos), list(maps))


def _random_perceptual_weights(config: ConfigDict) -> dict:
    section = config.perceptual
    if section.network == "pyramid":
        return {}
    vgg = VGG(VGG_DEPTHS[section.network], len(section.level_weights))
    return initial.init_params(vgg, np.random.default_rng(0), np.zeros((1, 16, 16, 3), np.float32))


def first_step(config: ConfigDict, num_classes: int, batch_size: int) -> tuple[Trainer, Batch]:
    """Returns the trainer of an untrained base, and a batch in NumPy."""
    data = patches(num_classes, config.scale.size)
    model = training.train(data, config, steps=0)
    method = settings.pretraining_of(settings.networks_of(config), config.train)
    schedule = settings.schedule_of(config, "train")
    plan = Plan(method, schedule, settings.runtime_of(config), _random_perceptual_weights(config))
    views = [view_of(pair.photo(), pair.labels(), model.scale) for pair in data.pairs]
    crops = method.adapt_crops(Crops(views, model.scale.size, seed=0), model)
    with crops.batches(batch_size, range(1)) as batches:
        return Trainer(plan, model, first_new=0), next(batches)
