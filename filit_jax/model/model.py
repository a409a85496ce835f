"""The model that users hold."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import jax
import numpy as np

from filit_jax.data.classes import class_key, rows_by_name
from filit_jax.data.scale import Scale
from filit_jax.errors import FilitError, require_type
from filit_jax.model import records
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.drawing import Painter
from filit_jax.model.tensors import digest, row_size, take_rows
from filit_jax.nets.discriminator import DiscriminatorLayout
from filit_jax.nets.generator import GeneratorLayout
from filit_jax.nets.perceptual import Perceptual


class Drawer(Protocol):
    """What previews and scores need of a `Model`, or of another system's."""

    @property
    def classes(self) -> list[str]:
        """The names in row order."""

    @property
    def parameters(self) -> int:
        """The generator's parameter count."""

    def generate(
        self, label_map: Any, seed: int = 0, *, name: str = "", precision: str = "auto"
    ) -> np.ndarray:
        """Maps integer [H, W] rows to uint8 [H, W, 3]."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A base and the classes added to it. Nothing changes a model: `learn` returns a new one.

    Attributes:
      class_info: by row; the base's classes come first.
      params: the generator's shared weights.
      modulation: its tables; every leaf has the class as axis 0.
      batch_stats: its normalisation's statistics.
      discriminator: the base's, as "params" and spectral "vectors".
      prototypes: float32 [base classes, F] mean features; zero for a class that cannot be a donor.
      stored_fields: the fields of `architecture` that its file holds even at their defaults.
    """

    generator_layout: GeneratorLayout
    discriminator_layout: DiscriminatorLayout
    scale: Scale
    perceptual: Perceptual
    class_info: tuple[ClassInfo, ...]
    params: dict
    modulation: dict
    batch_stats: dict
    discriminator: dict
    prototypes: np.ndarray
    stored_fields: Mapping[str, Collection[str]] = dataclasses.field(
        default_factory=lambda: records.ARCHITECTURE_FIELDS
    )

    def __repr__(self) -> str:
        return f"<Model: {len(self.classes)} classes, {self.parameters:,} parameters>"

    @property
    def classes(self) -> list[str]:
        """The names in row order. Row 0 is "unlabelled"."""
        return [info.name for info in self.class_info]

    @property
    def base_rows(self) -> int:
        """How many classes the base has, "unlabelled" included."""
        return sum(not info.added for info in self.class_info)

    @property
    def parameters(self) -> int:
        """The generator's parameter count."""
        return sum(leaf.size for leaf in jax.tree.leaves((self.params, self.modulation)))

    @property
    def parameters_per_class(self) -> int:
        """How many parameters a class adds."""
        return row_size(self.modulation)

    @functools.cached_property
    def base_hash(self) -> str:
        """A SHA-256 that two models share exactly when they grew from the same base."""
        rows = self.base_rows
        tensors = self.tensors() | {"modulation": take_rows(self.modulation, slice(rows))}
        return digest(tensors, [self.architecture(), self.classes[:rows]])

    def rows_of(self, names: Sequence[str]) -> list[int]:
        """Returns the rows of the classes `names`, each once, or refuses a name that it lacks."""
        names = [names] if isinstance(names, str) else names
        rows = rows_by_name(names, self.classes).tolist()
        if -1 in rows:
            raise FilitError(f"The model has no class {names[rows.index(-1)]!r}.")
        return list(dict.fromkeys(rows))

    def with_classes(self, infos: Sequence[ClassInfo], rows: dict) -> "Model":
        """Returns this model with more classes, given their records and their tables' rows."""
        taken = set(map(class_key, self.classes))
        for info in infos:
            if class_key(info.name) in taken:
                raise FilitError(f"The model already has {info.name!r}.")
            taken.add(class_key(info.name))
        tables = jax.tree.map(lambda *parts: np.concatenate(parts), self.modulation, rows)
        return dataclasses.replace(self, class_info=(*self.class_info, *infos), modulation=tables)

    def architecture(self) -> dict[str, Any]:
        """The layouts, the resize rule and the perceptual network, as the file stores them."""
        parts = {
            "generator": self.generator_layout,
            "discriminator": self.discriminator_layout,
            "scale": self.scale,
            "perceptual": self.perceptual,
        }
        return {
            name: records.to_header(part, self.stored_fields[name]) for name, part in parts.items()
        }

    def tensors(self) -> dict[str, Any]:
        """All of the model's arrays, as one tree."""
        names = ("params", "modulation", "batch_stats", "discriminator", "prototypes")
        return {name: getattr(self, name) for name in names}

    @functools.cached_property
    def _painter(self) -> Painter:
        return Painter(
            self.generator_layout, self.scale.size, self.params, self.modulation, self.batch_stats
        )

    def generate(
        self,
        label_map: Any,
        seed: int = 0,
        *,
        name: str = "",
        native: bool = False,
        precision: str = "auto",
    ) -> np.ndarray:
        """Draws a picture of a label map.

        Args:
          label_map: integer [H, W] rows of `classes`, or a batch [B, H, W]. Each map of a batch
            gets exactly the picture that it would get alone. A colour picture is refused.
          seed: chooses the noise.
          name: also chooses the noise. `filit generate` passes each map's relative name.
          native: draw at the map's own resolution, instead of at the model's and then resizing.
          precision: "float32", "bfloat16", or "auto" for the latter on GPUs and TPUs.

        Returns:
          uint8 [H, W, 3], or [B, H, W, 3].
        """
        labels = _label_array(label_map)
        # JAX would clamp a bad row without a word.
        for row in (labels.min(), labels.max()):
            if not 0 <= row < len(self.class_info):
                last = len(self.class_info) - 1
                raise FilitError(
                    f"The label map holds {row}, but the model's rows are 0 to {last}."
                )
        if precision not in ("auto", "float32", "bfloat16"):
            raise FilitError(f"The precision is auto, float32 or bfloat16, not {precision!r}.")
        height, width = labels.shape[-2:]
        shape = (height, width) if native else self.scale.shape(height, width)
        pictures = [
            self._painter.draw(one, shape, f"{int(seed)}:{name}", precision)
            for one in labels.reshape(-1, height, width)
        ]
        return np.stack(pictures).reshape(*labels.shape, 3)


def _label_array(label_map: Any) -> np.ndarray:
    """Returns integer [H, W] or [B, H, W], or refuses anything else."""
    try:
        labels = np.asarray(label_map)
    except ValueError:
        raise FilitError("The label maps of a batch must all have one size.") from None
    if labels.dtype.kind not in "iu" or labels.ndim not in (2, 3) or not labels.size:
        raise FilitError(
            f"A label map is integer [H, W] or [B, H, W], not {labels.dtype} {labels.shape}."
        )
    height, width = labels.shape[-2:]
    if labels.ndim == 3 and (width == 3 or width <= 4 < height):
        raise FilitError(
            f"The shape {labels.shape} is that of a picture, [H, W, channels]. A label map is "
            "[H, W], with a row of `model.classes` for each pixel, and a batch is [B, H, W]."
        )
    return labels


def require_model(model: object) -> None:
    """Refuses anything else, such as a path, where the API takes a model."""
    require_type(model, Model, "load")
