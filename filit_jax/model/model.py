"""The model that users hold."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from filit_jax.data.classes import class_key, rows_by_name
from filit_jax.data.positions import positional_map
from filit_jax.data.scale import Scale
from filit_jax.errors import FilitError
from filit_jax.model import records
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.colours import Colour, Rgb, parse_colour
from filit_jax.model.sampler import Sampler, noise_key
from filit_jax.nets.network import LabelToImage, Mode, Network
from filit_jax.nets.perceptual import Perceptual
from filit_jax.nets.projected_discriminator import ProjectedDiscriminator
from filit_jax.nets.spectral_norm import normalise_spectrally
from filit_jax.nets.styled_generator import StyledGenerator
from filit_jax.tensors import digest, row_size, take_rows


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A base and the classes added to it. Nothing changes a model: `learn` returns a new one.

    Attributes:
      generator: its architecture. `module` is the one to apply.
      discriminator: the architecture of the base's.
      class_info: by row; the base's classes come first.
      params: the generator's shared weights.
      modulation: its tables; every leaf has the class as axis 0.
      batch_stats: its normalisation's statistics.
      d_variables: the discriminator's "params", and the "vectors" of their spectral norm.
      prototypes: float32 [base classes, F] mean features; zero for a class that cannot be a donor.
      stored_fields: the fields of `architecture` that its file holds even at their defaults.
    """

    generator: LabelToImage
    discriminator: Network
    scale: Scale
    perceptual: Perceptual
    class_info: tuple[ClassInfo, ...]
    params: dict
    modulation: dict
    batch_stats: dict
    d_variables: dict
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
        return self.generator.count_parameters(self.variables)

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
        """The networks, the resize rule and the perceptual network, as the file stores them."""
        parts = {
            "generator": self.generator,
            "discriminator": self.discriminator,
            "scale": self.scale,
            "perceptual": self.perceptual,
        }
        return {
            name: records.to_header(part, self.stored_fields[name]) for name, part in parts.items()
        }

    def tensors(self) -> dict[str, Any]:
        """All of the model's arrays, as its file names them."""
        return self.variables | {"discriminator": self.d_variables, "prototypes": self.prototypes}

    @property
    def module(self) -> LabelToImage:
        """The generator as a plain Flax module: `module.apply(variables, *inputs(...))`."""
        return self.generator.in_mode(Mode(len(self.class_info)))

    @property
    def variables(self) -> dict[str, dict]:
        """The generator's "params", "modulation" and "batch_stats"."""
        return {name: getattr(self, name) for name in ("params", "modulation", "batch_stats")}

    def inputs(self, label_maps: Any, key: jax.Array) -> tuple[np.ndarray, np.ndarray, Any]:
        """Checks label maps, and returns the arguments of `module`. Call it outside `jax.jit`.

        Args:
          label_maps: integer [B, H, W] rows of `classes`, or one [H, W]. They are not resized, and
            H and W must be multiples of `module.size_multiple`.
          key: a JAX random key, from which each map gets its own noise.

        Returns:
          The labels, int32 [B, H, W]; each pixel's position in its object, float32 [B, H, W, 2] in
          (-1, 1); and the noise, a pytree of standard normal arrays whose axis 0 is B.
        """
        labels = self._checked(label_maps).astype(np.int32)
        height, width = labels.shape[-2:]
        labels = labels.reshape(-1, height, width)
        multiple = self.generator.size_multiple
        if height % multiple or width % multiple:
            raise FilitError(
                f"The maps' sides must be multiples of {multiple}, not {height, width}."
            )
        positions = np.stack([positional_map(one) for one in labels])
        noise = self.module.sample_noise(jax.random.split(key, len(labels)), height, width)
        return labels, positions, noise

    def discriminate(self, images: jax.Array) -> jax.Array:
        """Maps [B, H, W, 3] in [-1, 1] to logits [B, H, W, 1 + base_rows]; channel 0 is "fake"."""
        if isinstance(self.discriminator, ProjectedDiscriminator):
            raise FilitError(
                "This model's discriminator takes features. Apply `model.discriminator` yourself."
            )
        params, _ = normalise_spectrally(self.d_variables["params"], self.d_variables["vectors"])
        module: Any = self.discriminator.in_mode(Mode(self.base_rows))
        return module.apply({"params": params}, images)

    @functools.cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.module, self.scale.size, self.variables)

    def generate(
        self,
        label_map: Any,
        seed: int | Sequence[int] = 0,
        *,
        name: str = "",
        colours: Mapping[str, Colour] | None = None,
        native: bool = False,
        precision: str = "auto",
    ) -> np.ndarray:
        """Draws a picture of a label map.

        Args:
          label_map: integer [H, W] rows of `classes`, or a batch [B, H, W]. Each map of a batch
            gets exactly the picture that it would get alone. A colour picture is refused.
          seed: chooses the noise. A batch may have a seed for each map.
          name: also chooses the noise. `filit generate` passes each map's relative name.
          colours: the mean colour of some classes, such as `{"sky": "#ff8040"}`. The seed chooses
            the others'. Only a model that `has_colours` takes them.
          native: draw at the map's own resolution, instead of at the model's and then resizing.
          precision: "float32", "bfloat16", or "auto" for the faster. See docs/settings.md.

        Returns:
          uint8 [H, W, 3], or [B, H, W, 3].
        """
        labels = self._checked(label_map)
        if precision not in ("auto", "float32", "bfloat16"):
            raise FilitError(f"The precision is auto, float32 or bfloat16, not {precision!r}.")
        height, width = labels.shape[-2:]
        maps = labels.reshape(-1, height, width)
        seeds: list[Any] = [seed] * len(maps) if np.ndim(seed) == 0 else list(np.ravel(seed))
        if len(seeds) != len(maps):
            raise FilitError(f"There are {len(seeds)} seeds for {len(maps)} label maps.")
        shape = (height, width) if native else self.scale.shape(height, width)
        by_row = tuple(self.colours_by_row(colours or {}).items())
        pictures = [
            self._sampler.generate(one, shape, noise_key(int(own_seed), name), precision, by_row)
            for one, own_seed in zip(maps, seeds, strict=True)
        ]
        return np.stack(pictures).reshape(*labels.shape, 3)

    @property
    def has_colours(self) -> bool:
        """Whether a class's colour can be chosen, as it can with the styled generator."""
        return isinstance(self.generator, StyledGenerator)

    def colours_by_row(self, colours: Mapping[str, Colour]) -> dict[int, Rgb]:
        """Checks the `colours` of `generate`."""
        if colours and not self.has_colours:
            raise FilitError(
                "This model's classes have no colour to choose. "
                "Those of the presets cpu and outdoors do."
            )
        return {self.rows_of([name])[0]: parse_colour(colour) for name, colour in colours.items()}

    def _checked(self, label_maps: Any) -> np.ndarray:
        labels = _label_array(label_maps)
        last = len(self.class_info) - 1
        # The look-ups do not check their indices, so a bad row would give a wrong picture.
        for row in (labels.min(), labels.max()):
            if not 0 <= row <= last:
                raise FilitError(
                    f"The label map holds {row}, but the model's rows are 0 to {last}."
                )
        return labels


def _label_array(label_map: Any) -> np.ndarray:
    """Returns integer [H, W] or [B, H, W], or refuses anything else."""
    if isinstance(label_map, jax.core.Tracer):
        raise FilitError(
            "Label maps are checked on the host, so this cannot be traced. Call `model.inputs` "
            "outside, and transform `model.module.apply`."
        )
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
