"""FILIT in JAX: label maps to photos, new classes from a few shots, nothing forgotten."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from filit_jax.config import preset
    from filit_jax.errors import FilitError
    from filit_jax.experiment.judging import evaluate
    from filit_jax.model.editing import blend, compare, forget
    from filit_jax.model.file import load, save
    from filit_jax.model.model import Model
    from filit_jax.model.packs import Pack, add, load_pack, pack, save_pack
    from filit_jax.notebook import show
    from filit_jax.readers.reading import read_dataset
    from filit_jax.training.learning import learn
    from filit_jax.training.pretraining import train

__version__ = "0.1.0"
__all__ = [
    "FilitError",
    "Model",
    "Pack",
    "add",
    "blend",
    "compare",
    "evaluate",
    "forget",
    "learn",
    "load",
    "load_pack",
    "pack",
    "preset",
    "read_dataset",
    "save",
    "save_pack",
    "show",
    "train",
]

# Resolved on first use, so that `filit --help` does not wait for JAX.
_HOMES = {
    "config": ["preset"],
    "readers.reading": ["read_dataset"],
    "errors": ["FilitError"],
    "experiment.judging": ["evaluate"],
    "model.editing": ["blend", "compare", "forget"],
    "model.file": ["load", "save"],
    "model.model": ["Model"],
    "model.packs": ["Pack", "add", "load_pack", "pack", "save_pack"],
    "notebook": ["show"],
    "training.learning": ["learn"],
    "training.pretraining": ["train"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
