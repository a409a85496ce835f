"""CLADE (Tan et al., 2021), and fCLADE, which learns a class by training its rows alone."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax
from flax import linen as nn

from filit_jax.data.views import View
from filit_jax.methods.baselines.spade import Condition, Spade, SpadeBlock, SpadeGenerator
from filit_jax.methods.filit import learning
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.model import Model
from filit_jax.nets import initial
from filit_jax.nets.layers import Conv, class_table
from filit_jax.nets.network import Mode
from filit_jax.training.method import Partition, UpdateScalings, padded_rows
from filit_jax.training.state import Constants, State


class CladeNorm(nn.Module):
    """A scale and a shift for each class, perhaps varied by the pixel's place in its object."""

    positions: bool
    mode: Mode

    @nn.compact
    def __call__(self, x: jax.Array, condition: Condition) -> jax.Array:
        def term(name: str, start: Any) -> jax.Array:
            table = class_table(self, name, start, (self.mode.num_classes, x.shape[-1]))
            values = self.mode.ops.look_up(table, condition.labels)
            if self.positions:
                conv = Conv(1, 1, self.mode.ops, name=f"{name}_positions")
                # Small, as the reference's weights start.
                values *= 1 + conv(condition.positions / 32)
            return values.astype(x.dtype)

        # The mean and deviation of the reference's uniform scales.
        return x * term("scale", initial.normal(12**-0.5, 0.5)) + term("shift", initial.normal(0))


class CladeBlock(SpadeBlock):
    """SPADE's block with CLADE's norm."""

    def modulate(self, name: str, x: jax.Array, condition: Condition) -> jax.Array:
        return CladeNorm(False, self.mode, name=name)(x, condition)


class PositionalCladeBlock(SpadeBlock):
    """The same, with the positional maps."""

    def modulate(self, name: str, x: jax.Array, condition: Condition) -> jax.Array:
        return CladeNorm(True, self.mode, name=name)(x, condition)


class CladeGenerator(SpadeGenerator):
    """SPADE's generator, with all that belongs to a class in "modulation", as FILIT has it."""

    positions: bool = False

    @nn.nowrap
    def block_class(self) -> type[SpadeBlock]:
        return PositionalCladeBlock if self.positions else CladeBlock

    def start(self, condition: Condition, features: int) -> jax.Array:
        shape = (self.mode.num_classes, 3, 3, features)
        table = class_table(self, "stem", initial.normal(1 / 3), shape)
        x = self.mode.ops.convolve(condition.planes, table.transpose(1, 2, 0, 3), 1)
        return x + self.param("stem_bias", nn.initializers.zeros, (features,)).astype(x.dtype)


@dataclasses.dataclass(frozen=True)
class Clade(Spade):
    """A task is fCLADE's: the new rows train, and so does the whole discriminator."""

    def num_rows(self, num_classes: int) -> int:
        return padded_rows(num_classes)

    def add_classes(
        self,
        model: Model,
        infos: Sequence[ClassInfo],
        views: Sequence[View],
        perceptual: dict,
        seed: int,
    ) -> Model:
        return learning.add_classes(model, infos, None, seed)

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        parts = super().partition(model, first_new, seed)
        if not first_new:
            return parts

        def with_all_classes(path: tuple, weights: np.ndarray) -> np.ndarray:
            if path[-2].key != "condition":
                return weights
            return np.pad(weights, ((0, 0), (0, 0), (0, parts.num_rows - weights.shape[2]), (0, 0)))

        return dataclasses.replace(
            parts,
            g={"modulation": learning.padded_modulation(model, parts.num_rows)},
            frozen_g={"params": model.params},
            d=jax.tree.map_with_path(with_all_classes, parts.d),
            train_statistics=False,
        )

    def update_scalings(self, constants: Constants, num_rows: int) -> UpdateScalings:
        if "params" in constants.g:
            return learning.new_rows(constants, num_rows), optax.identity()
        return super().update_scalings(constants, num_rows)

    def merge(self, model: Model, g: dict, state: State, first_new: int) -> Model:
        return learning.merge(super().merge(model, g, state, first_new), g)
