"""A task for the styled generator. As in FILIT's, rows are appended, and only they train.

A few seconds are too short for an adversarial loss alone to teach a class. So the fakes are also
compared with the shots directly, and the base's discriminator adds what those losses miss.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from filit_jax.data.pipeline import Crops
from filit_jax.data.views import View, Views
from filit_jax.methods.filit import learning
from filit_jax.methods.filit.extras.masking import anchor_loss
from filit_jax.methods.styled import losses
from filit_jax.methods.styled.appearance import measure
from filit_jax.methods.styled.examples import ShotCrops
from filit_jax.methods.styled.method import Styled, equalised_rates
from filit_jax.methods.styled.muting import muted
from filit_jax.methods.styled.palettes import palettes
from filit_jax.methods.styled.task_rates import task_rates
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.model import Model
from filit_jax.nets.region_features import is_noise_entry
from filit_jax.nets.styled_generator import StyledGenerator
from filit_jax.synthesis.instances import is_material
from filit_jax.tensors import put_rows, take_rows
from filit_jax.training.method import Fake, Loss, Partition, StepInputs, UpdateScalings, padded_rows
from filit_jax.training.state import Constants, State

# A base class with this share of the base's pixels is common enough to be a backdrop.
_BACKDROP_AREA = 0.01
# A material with less than this share of its shots' pixels is seen only in strips.
_NARROW_AREA = 0.1
_CROP = 128
# A shot is seen at sizes between these multiples of its own.
_OBJECT_ZOOMS = (0.5, 1.15)
_MATERIAL_ZOOMS = (0.9, 1.1)
# The new rows are padded to a multiple of this, so that most tasks share one program.
_NEW_ROW_MULTIPLE = 4


def with_new_classes(
    model: Model, infos: Sequence[ClassInfo], donors: np.ndarray | None, new_palettes: np.ndarray
) -> Model:
    """Appends classes with `new_palettes`. Their other rows are copies of `donors`, or plain.

    A plain class is the mean of the base's, but with no response to noise.
    It is a smooth surface in its palette's colours, and has no texture to unlearn.

    Args:
      donors: integer [K], the row that each of the K new classes copies.
      new_palettes: float32 [K, SCENES, 9].
    """
    if donors is not None:
        grown = learning.add_classes(model, infos, donors, seed=0)  # Copying needs no seed.
        palette = np.concatenate([model.modulation["palette"], new_palettes])
        return dataclasses.replace(grown, modulation=grown.modulation | {"palette": palette})
    means = jax.tree.map(
        lambda table: table[1 : model.base_rows].mean(0, keepdims=True), model.modulation
    )
    plain = muted({"params": model.params, "modulation": means}, np.ones(1, bool), is_noise_entry)
    rows = take_rows(plain, [0] * len(infos))
    return model.with_classes(infos, rows | {"palette": new_palettes})


@dataclasses.dataclass(frozen=True)
class StyledTask(Styled):
    """The attributes are the settings of the same names, and `donor` is as for FILIT."""

    generator: StyledGenerator
    adversarial_weight: float
    roughness_weight: float
    anchor_weight: float
    surround: bool = dataclasses.field(compare=False)
    zoom: bool = dataclasses.field(compare=False)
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
        """A new class takes its palette from the shots. Its other rows are plain, or a donor's."""
        first_new = len(model.classes)
        infos = [
            dataclasses.replace(info, material=is_material([view.labels == row for view in views]))
            for row, info in enumerate(infos, first_new)
        ]
        new_palettes = palettes(list(map(measure, views)), first_new + len(infos), first_new)
        if self.donor is None:
            return with_new_classes(model, infos, None, new_palettes)
        donors = np.repeat(model.rows_of([self.donor]), len(infos))
        if model.class_info[donors[0]].added:
            # It is being given more shots, so it keeps its earlier looks in half of the scenes.
            new_palettes[:, ::2] = model.modulation["palette"][donors, ::2]
        return with_new_classes(model, infos, donors, new_palettes)

    def adapt_crops(self, crops: Crops, model: Model) -> Crops:
        size = max(_CROP, self.generator.size_multiple)
        fields: dict[str, Any] = vars(crops) | {"size": min(size, crops.size)}
        common = 1 + np.flatnonzero(model.d_variables["areas"][1:] >= _BACKDROP_AREA)
        materials = [row for row in crops.focus if model.class_info[row].material]
        zooms = _OBJECT_ZOOMS
        if len(materials) == len(crops.focus):
            # A pattern is its size and its slant, which zooming and mirroring would average away.
            zooms = _MATERIAL_ZOOMS
            fields["flips"] = None
        return ShotCrops(
            **fields,
            num_rows=_num_rows(model),
            palette=model.modulation["palette"],
            backdrops=common if self.surround else common[:0],
            zooms=zooms if self.zoom else None,
            narrow=tuple(row for row in materials if _usual_share(crops.views, row) < _NARROW_AREA),
        )

    # What is trained.

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        """Only the new rows are in the state, so a step's time does not go into the others."""
        num_rows = _num_rows(model)
        tables = learning.padded_modulation(model, num_rows)
        count = len(model.classes) - first_new
        padding = -count % _NEW_ROW_MULTIPLE
        new = take_rows(tables, slice(first_new, first_new + count + padding))
        materials = np.pad([info.material for info in model.class_info[first_new:]], (0, padding))
        base_d = model.d_variables["params"]
        return Partition(
            g={"new_rows": new},
            frozen_g={"params": model.params, "modulation": tables, "materials": materials},
            d={"trunk": base_d["trunk"], "head": learning.padded_head(model, num_rows)},
            frozen_d={"statistics": model.d_variables["statistics"]},
            d_vectors=model.d_variables["vectors"],
            num_rows=num_rows,
        )

    def update_scalings(self, constants: Constants, num_rows: int) -> UpdateScalings:
        return task_rates(self.generator.strides, constants.g["materials"]), equalised_rates()

    def merge(self, model: Model, g: dict, state: State, first_new: int) -> Model:
        """The discriminator's training is dropped, so no task depends on an earlier one."""
        unpadded = take_rows(g["new_rows"], slice(len(model.classes) - first_new))
        modulation = put_rows(model.modulation, slice(first_new, None), unpadded)
        return dataclasses.replace(model, modulation=modulation)

    # The losses.

    def generate(self, g: dict, inputs: StepInputs) -> tuple[Fake, dict]:
        """The photo stands in for all but the new classes' pixels."""
        first_new = inputs.constants.first_new

        def with_new_rows(table: jax.Array, new: jax.Array) -> jax.Array:
            return jax.lax.dynamic_update_slice_in_dim(table, new, first_new, axis=0)

        start = {"params": g["params"], "modulation": g["modulation"]}
        modulation = jax.tree.map(with_new_rows, g["modulation"], g["new_rows"])
        drawn = super().generate(start | {"modulation": modulation}, inputs)[0].images
        composite = jnp.where((inputs.labels >= first_new)[..., None], drawn, inputs.real)
        if not self.anchor_weight:
            return Fake(composite), {}
        before = super().generate(start, inputs)[0].images
        return Fake(composite, (drawn, before)), {}

    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        ops = inputs.mode.ops
        shift = inputs.extras["augment"].shift
        first_new = inputs.constants.first_new
        is_new = inputs.labels >= first_new
        textured = _textured(inputs)
        # A material's pattern could lie anywhere, so comparing it place by place would blur it.
        materials = inputs.constants.g["materials"]
        is_object = is_new & ~materials[jnp.maximum(inputs.labels - first_new, 0)]

        features = inputs.extras["real_features"], on_fake.features
        adversarial = losses.adversarial(on_fake.scores, shift(textured), as_real=True)
        perceptual = losses.perceptual(*features, shift(is_object), self.perceptual.level_weights)
        texture = losses.texture(*features, shift(textured), ops)
        roughness = losses.roughness(inputs.real, fake.images, textured, ops)
        share = _new_share(inputs)
        loss = (
            Loss.sum_of()
            .plus("g_adversarial", adversarial / share, self.adversarial_weight)
            .plus("g_perceptual", perceptual / share, self.perceptual_weight)
            .plus("g_texture", texture / share, self.texture_weight)
            .plus("g_roughness", roughness / share, self.roughness_weight)
            .plus("g_colour", self.colour_loss(fake, inputs) / share, self.colour_weight)
        )
        if not self.anchor_weight:
            return loss
        drawn, before = fake.extras
        spill = anchor_loss(drawn, before, is_new)
        return loss.plus("g_spill", spill / share, self.anchor_weight)

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        counted = inputs.extras["augment"].shift(_textured(inputs))
        d_real, d_fake = self.real_and_fake_losses(d, on_fake, counted, inputs)
        share = _new_share(inputs)
        return Loss.sum_of(d_real=d_real / share, d_fake=d_fake / share)


def _textured(inputs: StepInputs) -> jax.Array:
    """Returns bool [B, H, W]: the new classes' pixels where the photo shows their surface."""
    return (inputs.labels >= inputs.constants.first_new) & inputs.extras["textured"]


def _new_share(inputs: StepInputs) -> jax.Array:
    """Returns the new classes' share of the batch's pixels.

    Means over whole pictures are divided by it, or a small object would hardly weigh in them.
    """
    share = (inputs.whole.labels >= inputs.constants.first_new).mean(dtype=jnp.float32)
    return jax.lax.pmean(share, inputs.mode.axis_name)


def _usual_share(views: Views, row: int) -> float:
    """Returns the median share of a class in the views that show it."""
    shares = np.array([(views[index].labels == row).mean() for index in range(len(views))])
    return np.median(shares[shares > 0])


def _num_rows(model: Model) -> int:
    """Returns the length of a task's tables, with room for the padding of its new rows."""
    added = len(model.classes) - model.base_rows
    return model.base_rows + padded_rows(added + _NEW_ROW_MULTIPLE - 1)
