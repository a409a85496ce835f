"""A FILIT task: rows are appended to the tables, and nothing else of the generator trains."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import optax

from filit_jax.data.classes import UNLABELLED, rows_by_name
from filit_jax.methods.filit.row_mask import mask_rows
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.model import Model
from filit_jax.tensors import take_rows
from filit_jax.training.method import Partition, UpdateScalings
from filit_jax.training.state import Constants


def add_classes(
    model: Model, infos: Sequence[ClassInfo], donors: np.ndarray | None, seed: int
) -> Model:
    """Appends classes as copies of the rows `donors` or, without those, with fresh rows."""
    if donors is None:
        random = np.random.default_rng([seed, len(model.classes)])
        fresh = model.generator.initial_variables(len(infos), model.generator.size_multiple, random)
        return model.with_classes(infos, fresh["modulation"])
    records = []
    for info, row in zip(infos, donors, strict=True):
        donor = model.class_info[row]
        if donor.added:
            continues = (donor.name, *donor.continues, *donor.blended_from)
            records.append(dataclasses.replace(info, donor=donor.donor, continues=continues))
        else:
            records.append(dataclasses.replace(info, donor=donor.name))
    return model.with_classes(records, take_rows(model.modulation, donors))


def padded_modulation(model: Model, num_rows: int) -> dict:
    """Returns the generator's tables, lengthened to `num_rows` with copies of row 0."""
    rows = np.arange(num_rows)
    return take_rows(model.modulation, np.where(rows < len(model.classes), rows, 0))


def padded_head(model: Model, num_rows: int) -> dict:
    """Returns the discriminator's head, with a channel for "fake" and one for each row."""
    rows = np.arange(num_rows)
    # The stored discriminator is the base's, so every added class takes its donor's channel. One
    # without a donor takes that of "unlabelled", which nothing was ever trained towards.
    donors = [info.donor or UNLABELLED for info in model.class_info[model.base_rows :]]
    sources = np.where(rows < model.base_rows, rows, 0)
    sources[model.base_rows : len(model.classes)] = rows_by_name(donors, model.classes)
    return take_rows(model.d_variables["params"]["head"], np.concatenate([[0], sources + 1]))


def partition(model: Model, num_rows: int) -> Partition:
    """A task trains the tables, and the discriminator but for its decoder."""
    d = model.d_variables["params"] | {"head": padded_head(model, num_rows)}
    decoder = d.pop("decoder")
    return Partition(
        g={"modulation": padded_modulation(model, num_rows)},
        frozen_g={"params": model.params},
        d=d,
        frozen_d={"decoder": decoder},
        d_vectors=model.d_variables["vectors"],
        num_rows=num_rows,
    )


def new_rows(constants: Constants, num_rows: int) -> optax.GradientTransformation:
    """Masks updates to the rows of the classes that this task adds."""
    rows = jnp.arange(num_rows)
    return mask_rows((constants.first_new <= rows) & (rows < constants.num_classes))


def update_scalings(constants: Constants, num_rows: int) -> UpdateScalings:
    """Of the tables, only the new rows change. Of the head, only the added classes' channels do."""
    classes = jnp.arange(-1, num_rows)  # The head's first channel is "fake".
    added = (constants.first_added <= classes) & (classes < constants.num_classes)
    on_head = optax.masked(mask_rows(added), lambda d: {part: part == "head" for part in d})
    return new_rows(constants, num_rows), on_head


def merge(model: Model, g: dict) -> Model:
    """Keeps the trained rows. The task's discriminator is thrown away."""
    modulation = take_rows(g["modulation"], slice(len(model.classes)))
    return dataclasses.replace(model, modulation=modulation)
