"""All that is compiled into a training step."""

import dataclasses
from typing import Any

import numpy as np
import optax
from ml_collections import ConfigDict

from filit_jax.model.model import Model
from filit_jax.nets.compute import Compute, choose_compute
from filit_jax.nets.discriminator import (
    DiscriminatorLayout,
)
from filit_jax.nets.generator import GeneratorLayout
from filit_jax.nets.perceptual import Perceptual
from filit_jax.training.optimisers import adam


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Everything that is compiled into the step. Equal recipes share one program.

    Attributes:
      rows: the tables' length, padding included.
      ema_decay: of the moving average of the generator's weights, or 0 for none.
      live_statistics: normalise by the batch rather than by the stored statistics.
      labelled_only: unlabelled pixels count in no loss, and the photo stands in for them.
      anchor_weight: if not 0, older classes' pixels are treated like that too. They are instead
        held, with this weight, to what the first rows drew there.
    """

    generator: GeneratorLayout
    discriminator: DiscriminatorLayout
    rows: int
    compute: Compute
    perceptual: Perceptual
    perceptual_weight: float
    labelmix_weight: float
    critic_weight: float
    g_rate: float
    d_rate: float
    beta2: float
    ema_decay: float
    live_statistics: bool = True
    labelled_only: bool = False
    anchor_weight: float = 0.0

    def optimisers(self, trainable: np.ndarray) -> tuple[optax.GradientTransformation, ...]:
        """Returns the generator's and the discriminator's, given bool [rows] of rows to train."""
        # The "fake" channel belongs to the base, as row 0 does.
        channels = np.concatenate([trainable[:1], trainable])
        return (
            adam(self.g_rate, self.beta2, "modulation", trainable),
            adam(self.d_rate, self.beta2, "head", channels),
        )


def make_recipe(
    model: Model, section: ConfigDict, runtime: ConfigDict, rows: int, **mode: Any
) -> Recipe:
    """Gathers a recipe from a model, the `train` or `learn` settings, and the fields in `mode`."""
    return Recipe(
        model.generator_layout,
        model.discriminator_layout,
        rows,
        choose_compute(runtime.precision, runtime.remat),
        model.perceptual,
        section.perceptual_weight,
        section.labelmix_weight,
        section.critic_weight,
        section.g_rate,
        section.d_rate,
        section.beta2,
        section.ema_decay,
        **mode,
    )
