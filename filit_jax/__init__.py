"""FILIT in JAX: label maps to photos, new classes from a few shots, nothing forgotten."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from filit_jax.config import preset
    from filit_jax.data.reading import read_dataset
    from filit_jax.errors import FilitError
    from filit_jax.model.file import load, save
    from filit_jax.model.model import Model
    from filit_jax.training.learning import learn
    from filit_jax.training.pretraining import train

__version__ = "0.1.0"
__all__ = ["FilitError", "Model", "learn", "load", "preset", "read_dataset", "save", "train"]

# Resolved on first use, so that `filit --help` does not wait for JAX.
_HOMES = {
    "FilitError": "errors",
    "Model": "model.model",
    "learn": "training.learning",
    "load": "model.file",
    "preset": "config",
    "read_dataset": "data.reading",
    "save": "model.file",
    "train": "training.pretraining",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
