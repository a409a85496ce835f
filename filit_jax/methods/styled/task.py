"""A task for the styled generator. As in FILIT's, rows are appended, and only they train."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from filit_jax.data.pipeline import Crops
from filit_jax.data.views import View
from filit_jax.methods.filit import learning
from filit_jax.methods.filit.extras.masking import anchor_loss
from filit_jax.methods.styled.appearance import measure
from filit_jax.methods.styled.examples import ShotCrops
from filit_jax.methods.styled.method import Styled, equalised_rates
from filit_jax.methods.styled.palettes import palettes
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.model import Model
from filit_jax.training.method import Fake, Loss, Partition, StepInputs, UpdateMasks, padded_rows
from filit_jax.training.state import Constants, State

# A base class with this share of the base's pixels is common enough to be a donor or a backdrop.
_DONOR_AREA = 0.001
_BACKDROP_AREA = 0.01
_CROP = 128
# `learn.g_rate` serves both generators, and this one's rows have further to move.
_RATE_FACTOR = 4.0


def nearest_donors(model: Model, new_palettes: np.ndarray) -> np.ndarray:
    """Returns, for each of [K, scenes, A], the base class that most often looks like it."""
    areas = model.d_variables["areas"]
    able = 1 + np.flatnonzero(areas[1:] >= min(_DONOR_AREA, areas[1:].max()))
    base = model.modulation["palette"][able]
    donors = []
    for palette in new_palettes:
        looks = np.unique(palette, axis=0)
        distances = np.linalg.norm(base[:, :, None] - looks, axis=-1)
        donors.append(able[np.quantile(distances, 0.25, axis=1).mean(1).argmin()])
    return np.array(donors)


@dataclasses.dataclass(frozen=True)
class StyledTask(Styled):
    """The attributes are the settings of the same names, and `donor` is as for FILIT."""

    anchor_weight: float
    surround: bool = dataclasses.field(compare=False)
    zoom: bool = dataclasses.field(compare=False)
    transfer: bool = dataclasses.field(compare=False)
    donor: str | None = dataclasses.field(compare=False)

    close_ups: ClassVar[bool] = True

    def add_classes(
        self,
        model: Model,
        infos: Sequence[ClassInfo],
        views: Sequence[View],
        perceptual: dict,
        seed: int,
    ) -> Model:
        """A new class takes its palette from the shots, and its other rows from a donor."""
        first_new = len(model.classes)
        new_palettes = palettes(list(map(measure, views)), first_new + len(infos), first_new)
        donors = None
        if self.donor is not None:
            donors = np.repeat(model.rows_of([self.donor]), len(infos))
            if model.class_info[donors[0]].added:
                # It is being given more shots, so it keeps its earlier looks in half of the scenes.
                new_palettes[:, ::2] = model.modulation["palette"][donors, ::2]
        elif self.transfer:
            donors = nearest_donors(model, new_palettes)
        grown = learning.add_classes(model, infos, donors, seed)
        palette = np.concatenate([model.modulation["palette"], new_palettes])
        return dataclasses.replace(grown, modulation=grown.modulation | {"palette": palette})

    def _num_rows(self, model: Model) -> int:
        return model.base_rows + padded_rows(len(model.classes) - model.base_rows)

    def adapt_crops(self, crops: Crops, model: Model) -> Crops:
        size = max(_CROP, self.generator.size_multiple)
        fields: dict[str, Any] = vars(crops) | {"size": min(size, crops.size)}
        common = 1 + np.flatnonzero(model.d_variables["areas"][1:] >= _BACKDROP_AREA)
        return ShotCrops(
            **fields,
            num_rows=self._num_rows(model),
            palette=model.modulation["palette"],
            backdrops=common if self.surround else common[:0],
            zoom=self.zoom,
        )

    def counted(self, inputs: StepInputs) -> jax.Array:
        return inputs.labels >= inputs.constants.first_new

    def generate(self, g: dict, inputs: StepInputs) -> tuple[Fake, dict]:
        """The photo stands in for all but the new classes' pixels."""
        drawn = super().generate(g, inputs)[0].images
        composite = jnp.where(self.counted(inputs)[..., None], drawn, inputs.real)
        if not inputs.constants.g_start:
            return Fake(composite), {}
        before = super().generate(g | inputs.constants.g_start, inputs)[0].images
        return Fake(composite, (drawn, before)), {}

    def g_loss(self, d: dict, fake: Fake, on_fake: object, inputs: StepInputs) -> Loss:
        loss = super().g_loss(d, fake, on_fake, inputs)
        if not self.anchor_weight:
            return loss
        drawn, before = fake.extras
        spill = anchor_loss(drawn, before, self.counted(inputs)) / self.share(inputs)
        return loss.plus("g_spill", spill, self.anchor_weight)

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        num_rows = self._num_rows(model)
        d = model.d_variables
        return Partition(
            g={"modulation": learning.padded_modulation(model, num_rows)},
            frozen_g={"params": model.params},
            d={"head": learning.padded_head(model, num_rows), "trunk": d["params"]["trunk"]},
            frozen_d={"statistics": d["statistics"]},
            d_vectors=d["vectors"],
            num_rows=num_rows,
            keep_start=bool(self.anchor_weight),
        )

    def update_masks(self, constants: Constants, num_rows: int) -> UpdateMasks:
        on_tables = optax.chain(optax.scale(_RATE_FACTOR), learning.new_rows(constants, num_rows))
        return on_tables, equalised_rates()

    def merge(self, model: Model, g: dict, state: State, first_new: int) -> Model:
        return learning.merge(model, g)
