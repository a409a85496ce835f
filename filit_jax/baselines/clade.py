"""CLADE (Tan et al., 2021), and fCLADE, which learns a class by training its rows alone."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import linen as nn

from filit_jax.baselines.layers import Mode
from filit_jax.baselines.spade import Condition, Spade, SpadeBlock, SpadeGenerator
from filit_jax.model.drawing import shown_rows
from filit_jax.model.tensors import take_rows
from filit_jax.nets import initial
from filit_jax.nets.convolution import Conv, convolve
from filit_jax.nets.generator import class_table
from filit_jax.nets.modulation import look_up
from filit_jax.training.learning import capacity


class CladeNorm(nn.Module):
    """A scale and a shift for each class, perhaps varied by the pixel's place in its object."""

    positions: bool
    mode: Mode

    @nn.compact
    def __call__(self, x: jax.Array, condition: Condition) -> jax.Array:
        def term(name: str, start: Any) -> jax.Array:
            table = class_table(self, name, start, (self.mode.rows, x.shape[-1]))
            values = look_up(table, condition.labels, self.mode.compute)
            if self.positions:
                conv = Conv(1, 1, self.mode.compute, name=f"{name}_positions")
                # Small, as the reference's weights start.
                values *= 1 + conv(condition.positions / 32)
            return values.astype(x.dtype)

        # The mean and deviation of the reference's uniform scales.
        return x * term("scale", initial.normal(12**-0.5, 0.5)) + term("shift", initial.normal(0))


class CladeBlock(SpadeBlock):
    """SPADE's block with CLADE's norm."""

    def modulate(self, name: str, x: jax.Array, condition: Condition) -> jax.Array:
        return CladeNorm(self.system.positions, self.mode, name=name)(x, condition)


class CladeGenerator(SpadeGenerator):
    """SPADE's generator, with all that belongs to a class in "modulation", as FILIT has it."""

    def start(self, condition: Condition, features: int) -> jax.Array:
        table = class_table(self, "stem", initial.normal(1 / 3), (self.mode.rows, 3, 3, features))
        x = convolve(condition.planes, table.transpose(1, 2, 0, 3), 1, self.mode.compute)
        return x + self.param("stem_bias", nn.initializers.zeros, (features,)).astype(x.dtype)


@dataclasses.dataclass(frozen=True)
class Clade(Spade):
    """SPADE's discriminator and losses. `positions` turns on the positional maps."""

    positions: bool

    settings = "clade"
    learns_rows = True
    block = CladeBlock

    def generator(self, mode: Mode) -> nn.Module:
        return CladeGenerator(self, mode)

    def rows(self, classes: int) -> int:
        return capacity(0, classes)

    def begin_task(self, stored: dict, fresh: dict, first: int) -> tuple[dict, dict]:
        tables = jax.tree.map(
            lambda old, new: np.concatenate([old, new[first:]]),
            stored["modulation"],
            fresh["modulation"],
        )
        return {"modulation": tables}, {"params": stored["params"]}

    def end_task(self, stored: dict, trained: dict, classes: int) -> dict:
        return stored | trained | {"modulation": take_rows(trained["modulation"], slice(classes))}

    def selection(self, labels: np.ndarray, ends: tuple[int, ...]) -> tuple[Any, np.ndarray]:
        return shown_rows(labels)

    def for_drawing(self, stored: dict, selection: Any, classes: int) -> tuple[dict, int]:
        tables = take_rows(stored["modulation"], np.array(selection))
        return stored | {"modulation": tables}, len(selection)
