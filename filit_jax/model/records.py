"""Dataclasses as a file's header stores them.

The hashes are of the stored form. A field that is added to one of these dataclasses is stored only
where it differs from its default, so it changes neither the hash nor the bytes of an older model.
Its default must therefore mean what the code did before the field existed.
"""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

Record = TypeVar("Record")

# The fields that format 1 stores whatever their values. Never add to these.
ARCHITECTURE_FIELDS: Mapping[str, Collection[str]] = {
    "generator": ("widths", "strides", "noise_size", "adaptive_norm", "adaptive_conv"),
    "discriminator": ("widths", "final_width"),
    "scale": ("size", "rule"),
    "perceptual": ("network", "level_weights", "halve", "source", "sha256"),
}
CLASS_FIELDS = ("name", "added", "seen", "donor", "learned_beside", "blended_from")


class UnknownFieldError(Exception):
    """A header has a field that this release lacks."""


def to_header(record: Any, always: Collection[str]) -> dict[str, Any]:
    """Returns the fields of a dataclass that are in `always` or differ from their defaults."""
    return {
        field.name: getattr(record, field.name)
        for field in dataclasses.fields(record)
        if field.name in always or getattr(record, field.name) != _default(field)
    }


def _default(field: dataclasses.Field) -> Any:
    if field.default_factory is dataclasses.MISSING:
        return field.default
    return field.default_factory()


def from_header(kind: type[Record], stored: dict[str, Any]) -> Record:
    """Returns the dataclass that `to_header` stored, with JSON's lists as tuples again."""
    known = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    if unknown := stored.keys() - known:
        raise UnknownFieldError(min(unknown))
    return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()})
