"""Reading a baseline from the kind of file that release 0.1.0 wrote for it."""

from pathlib import Path

import numpy as np

from filit_jax.data.scale import Scale
from filit_jax.methods.baselines.piggyback import task_name
from filit_jax.model import container
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.model import Model
from filit_jax.tensors import digest
from filit_jax.training.method import Method


def load(path: Path, method: Method, scale: Scale) -> Model:
    """That file held no architecture, so the experiment's `method` and `scale` give it."""
    with container.read(path, "baseline") as (header, tensors):
        facts = {name: header[name] for name in ("system", "classes", "ends")}
        if header["sha256"] != digest(tensors, facts):
            raise container.disagreement(path)
        ends = header["ends"]  # The number of classes after each stage.
        stored = tensors["generator"]
        params = stored["params"]
        if "tasks" in stored:
            params["tasks"] = {task_name(ends[int(n)]): task for n, task in stored["tasks"].items()}
        classes = [
            ClassInfo(name, added=row >= ends[0]) for row, name in enumerate(header["classes"])
        ]
        return Model(
            method.generator,
            method.discriminator,
            scale,
            method.perceptual,
            tuple(classes),
            params=params,
            modulation=stored.get("modulation", {}),
            batch_stats=tensors.get("batch_stats", {}),
            d_variables={"vectors": {}} | tensors["discriminator"],
            prototypes=np.zeros((ends[0], 0), np.float32),
        )
