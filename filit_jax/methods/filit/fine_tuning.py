"""FILIT-SFT (S4.2): the control that fine-tunes the whole generator on each task, and forgets."""

import dataclasses

import numpy as np

from filit_jax.methods.filit import learning
from filit_jax.model.model import Model
from filit_jax.tensors import take_rows
from filit_jax.training.method import Partition, padded_rows
from filit_jax.training.state import State


def partition(model: Model) -> Partition:
    """Everything trains, but for the discriminator's decoder."""
    task = learning.partition(model, padded_rows(len(model.classes)))
    return dataclasses.replace(task, g=task.frozen_g | task.g, frozen_g={}, train_statistics=True)


def merge(model: Model, g: dict, state: State) -> Model:
    """Returns a new base. Its discriminator passes on to the next task."""
    count = len(model.classes)
    d = model.d_variables["params"] | state.d
    d["head"] = take_rows(d["head"], slice(count + 1))
    return dataclasses.replace(
        model,
        class_info=tuple(dataclasses.replace(info, added=False) for info in model.class_info),
        params=g["params"],
        modulation=take_rows(g["modulation"], slice(count)),
        d_variables={"params": d, "vectors": state.vectors["d"]},
        prototypes=np.pad(model.prototypes, ((0, count - len(model.prototypes)), (0, 0))),
    )
