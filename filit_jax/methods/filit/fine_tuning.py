"""FILIT-SFT (S4.2): the control that fine-tunes the whole generator on each task, and forgets."""

import dataclasses

import numpy as np

from filit_jax.methods.filit.learning import padded_tables
from filit_jax.model.model import Model
from filit_jax.tensors import take_rows
from filit_jax.training.method import Partition, padded_rows
from filit_jax.training.state import State


def partition(model: Model) -> Partition:
    """Everything trains, but for the discriminator's decoder."""
    num_rows = padded_rows(len(model.classes))
    modulation, head = padded_tables(model, num_rows)
    d = model.d_variables["params"] | {"head": head}
    return Partition(
        g={"params": model.params, "modulation": modulation},
        frozen_d={"decoder": d.pop("decoder")},
        d=d,
        d_vectors=model.d_variables["vectors"],
        num_rows=num_rows,
        train_statistics=True,
    )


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
