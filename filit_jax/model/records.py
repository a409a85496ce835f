"""Dataclasses as a file's header stores them.

The hashes are of the stored form. A field that is added to one of these dataclasses is stored only
where it differs from its default, so it changes neither the hash nor the bytes of an older model.
Its default must therefore mean what the code did before the field existed.
"""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from filit_jax.nets import Discriminator, Generator
from filit_jax.nets.network import Network

Record = TypeVar("Record")

# The fields that format 1 stores whatever their values. Never add to these.
ARCHITECTURE_FIELDS: Mapping[str, Collection[str]] = {
    "generator": ("widths", "strides", "noise_size", "adaptive_norm", "adaptive_conv"),
    "discriminator": ("widths", "final_width"),
    "scale": ("size", "rule"),
    "perceptual": ("network", "level_weights", "halve", "source", "sha256"),
}
CLASS_FIELDS = ("name", "added", "seen", "donor", "learned_beside", "blended_from")
# A network of any other class than the paper's two names it here, and is never read as another.
CLASS_KEY = "class"
_NOT_ARCHITECTURE = ("mode", "parent", "name")


class UnknownFieldError(Exception):
    """A header has a field that this release lacks."""


def to_header(record: Any, always: Collection[str]) -> dict[str, Any]:
    """Returns the fields of a dataclass that are in `always` or differ from their defaults."""
    fields = dataclasses.fields(record)
    if isinstance(record, Network):
        fields = tuple(field for field in fields if field.name not in _NOT_ARCHITECTURE)
    stored = {
        field.name: getattr(record, field.name)
        for field in fields
        if field.name in always or getattr(record, field.name) != _default(field)
    }
    if isinstance(record, Network) and type(record) not in (Generator, Discriminator):
        stored[CLASS_KEY] = type(record).__name__
    return stored


def _default(field: dataclasses.Field) -> Any:
    if field.default_factory is dataclasses.MISSING:
        return field.default
    return field.default_factory()


def from_header(kind: type[Record], stored: dict[str, Any]) -> Record:
    """Returns the dataclass that `to_header` stored, with JSON's lists as tuples again."""
    known = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    stored = {key: value for key, value in stored.items() if key != CLASS_KEY}
    if unknown := stored.keys() - known:
        raise UnknownFieldError(min(unknown))
    return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()})


def lowest_format(header: dict[str, Any]) -> int:
    """Returns the oldest format that has every field of a model's or a pack's header.

    A format 1 model that is saved again is then the same file, which its own release still opens.
    """
    parts = [(header.get(part, ()), fields) for part, fields in ARCHITECTURE_FIELDS.items()]
    parts += [(info, CLASS_FIELDS) for info in header["classes"]]
    return 1 if all(set(stored) <= set(fields) for stored, fields in parts) else 2
