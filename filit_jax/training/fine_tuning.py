"""FILIT-SFT: the paper's control, which fine-tunes the whole generator on each task and forgets."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.shots import shot_views
from filit_jax.model.model import Model
from filit_jax.model.tensors import take_rows
from filit_jax.training import devices, learning
from filit_jax.training.perception import load_perceptual
from filit_jax.training.pretraining import measured_statistics
from filit_jax.training.recipe import make_recipe
from filit_jax.training.state import Constants, initial_state
from filit_jax.training.step import bound_step, parallel_statistics


def fine_tune(model: Model, dataset: Dataset, config: ConfigDict) -> Model:
    """Returns a new base, which has the shots' classes too and all of whose weights have moved.

    New classes start as in `learn`, and the steps, batch and averaging are those of `learn`. The
    rates and losses are those of `train`, since they suit the shared weights. The discriminator
    passes from task to task, with its decoder frozen.
    """
    grown = learning.learn(model, dataset, config, steps=0)
    first, classes = len(model.classes), len(grown.classes)
    capacity = learning.capacity(0, classes)
    recipe = make_recipe(grown, config.train, config.runtime, capacity)
    recipe = dataclasses.replace(recipe, ema_decay=config.learn.ema_decay)
    tables, head = learning.padded_tables(grown, capacity)
    stored, real = model.discriminator["params"], np.arange(capacity) < classes
    weights = load_perceptual(model.perceptual, config.perceptual.weights)[1]
    frozen = {"decoder": stored["decoder"]}
    constants = Constants({}, frozen, weights, np.uint32(config.seed), np.int32(classes))
    g, d = {"params": model.params, **tables}, {"encoder": stored["encoder"], "head": head}
    state = initial_state(recipe, grown, constants, g, d, (real, real))

    shots, new_rows = dataset.in_rows_of(grown.classes), tuple(range(first, classes))
    views = shot_views(shots, new_rows, model.scale, config.learn.zoom)
    flips = flip_table(shots) if config.learn.flip else None
    crops = Crops(views, model.scale.size, config.seed, flips, focus=new_rows)
    state = learning.run_task(bound_step(recipe, constants), state, crops, len(shots), config)

    g = state.g_average or state.g
    batch_size = devices.global_batch_size(config.learn.batch_size)
    variables = {**g, "batch_stats": state.batch_stats}
    head = take_rows(state.d["head"], slice(classes + 1))
    return dataclasses.replace(
        grown,
        class_info=tuple(dataclasses.replace(info, added=False) for info in grown.class_info),
        params=g["params"],
        modulation=take_rows(g["modulation"], slice(classes)),
        batch_stats=measured_statistics(
            parallel_statistics(recipe),
            variables,
            crops,
            batch_size,
            config.train.statistics_batches,
        ),
        discriminator={
            "params": frozen | {"encoder": state.d["encoder"], "head": head},
            "vectors": {part: state.vectors[part] for part in model.discriminator["vectors"]},
        },
        prototypes=np.pad(model.prototypes, ((0, classes - first), (0, 0))),
    )
