"""Decoding a label map's file to class indices, however its values are stored."""

import dataclasses
import io
import tokenize
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from filit_jax.data.classes import UNLABELLED, ClassTable
from filit_jax.data.limits import check_size
from filit_jax.errors import FilitError
from filit_jax.messages import counted, quoted, some
from filit_jax.readers import soft_edges
from filit_jax.readers.class_lines import Colour
from filit_jax.readers.images import open_image, upright
from filit_jax.readers.legends import Legend
from filit_jax.readers.notes import Note
from filit_jax.readers.tree import Blob

# Greys that are closer than this are class numbers, and what lies between them is no blend.
_PAINTED_GREY_GAP = 50


class Decoded(NamedTuple):
    """A label map, and what there is to check about the way it was stored.

    Attributes:
      labels: int16 [H, W] class indices.
      palette: (index, R, G, B) of the palette entries that were read by their index.
      white: the class that an undeclared 255 was taken for, if any.
      snapped: how many blended pixels along edges were given to a neighbouring class.
      notes: what was left out or assumed.
    """

    labels: np.ndarray
    palette: tuple[tuple[int, int, int, int], ...] = ()
    white: str = ""
    snapped: int = 0
    notes: tuple[Note, ...] = ()


class Labels(Protocol):
    """A label map in any form, decoded on demand. It must pickle."""

    def decode(self) -> Decoded:
        """Raises FilitError where the map cannot be read."""

    def stamp(self) -> str:
        """Returns a text that changes whenever the map does."""

    def instances(self) -> np.ndarray | None:
        """Returns int32 [H, W] ids as `number_instances` gives them, if the format has any."""


@dataclasses.dataclass(frozen=True, slots=True)
class _Shade:
    """One kind of pixel in a map: its value, its colour, or both."""

    value: int | None
    colour: Colour | None
    alpha: int = 255

    @property
    def clear(self) -> bool:
        return self.alpha == 0


@dataclasses.dataclass(frozen=True, slots=True)
class MaskFile:
    """A grey, palette, 16-bit, colour or .npy label map, read through its class list.

    Attributes:
      instance_blob: a second image, in which each instance has its own value or colour.
    """

    blob: Blob
    legend: Legend
    table: ClassTable
    instance_blob: Blob | None = None

    def stamp(self) -> str:
        """Returns a text that changes with the file and with its class list."""
        return f"{self.blob.stamp()} {self.legend.stamp}"

    def decode(self) -> Decoded:
        """Returns the map as class indices."""
        codes, kind, palette = _load(self.blob)
        run_codes, lengths = runs(codes)
        present = np.unique(run_codes)
        if len(present) > 2**16:
            raise FilitError(f"{self.blob}: has {len(present):,} colours, so it is no label map.")
        shades = [_shade(code, kind, palette) for code in present.tolist()]
        if kind == "palette" and (palette[:, :3] == palette[:, :1]).all():
            shades = self._greys_or_indices(shades)
        which = np.searchsorted(present, run_codes)
        pixels = np.bincount(which, lengths)
        try:
            names, by_colour, white = self._name(shades, kind, pixels)
        except FilitError:
            indices = np.repeat(which.astype(np.uint16), lengths).reshape(codes.shape)
            if decoded := self._with_edges_snapped(indices, shades, kind, pixels):
                return decoded
            raise
        rows = np.array([self.table[name] for name in names], np.int16)
        indexed = [] if by_colour or kind != "palette" else shades
        used = [(s.value, *s.colour) for s in indexed if s.value is not None and s.colour]
        return Decoded(np.repeat(rows[which], lengths).reshape(codes.shape), tuple(used), white)

    def instances(self) -> np.ndarray | None:
        """Returns the instances of `instance_blob`, if there is one."""
        if self.instance_blob is None:
            return None
        labels = self.decode().labels
        codes, _, _ = _load(self.instance_blob)
        if codes.shape != labels.shape:
            raise FilitError(f"{self.instance_blob}: differs in size from {self.blob}.")
        return number_instances(codes, labels)

    def _with_edges_snapped(
        self, indices: np.ndarray, shades: list[_Shade], kind: str, pixels: np.ndarray
    ) -> Decoded | None:
        """Reads [H, W] indices into `shades` as a painted map, if only blends are unknown."""
        paints = self._paints(kind)
        names = [(UNLABELLED,) if s.clear else paints.get(s.colour, ()) for s in shades]
        known = np.array([len(each) == 1 for each in names])
        blended = int(pixels[~known].sum())
        ambiguous = any(len(each) > 1 for each in names)
        too_deep = any(not (s.colour or s.clear) for s in shades)
        if ambiguous or too_deep or not 0 < blended < soft_edges.MAX_SHARE * indices.size:
            return None
        colours = np.array([(*(s.colour or (0, 0, 0)), s.alpha) for s in shades])
        snapped = soft_edges.snap(indices, colours, known)
        if snapped is None:
            return None
        rows = np.array([self.table[each[0]] if each else 0 for each in names], np.int16)
        return Decoded(rows[snapped], snapped=blended)

    def _paints(self, kind: str) -> Mapping[Any, tuple[str, ...]]:
        """Returns the classes by the colour that someone would paint them in."""
        legend = self.legend
        if self._colours_come_first(kind):
            return legend.colours
        values = legend.values
        if legend.foreground and legend.values.keys() <= {0, 1}:
            values = {0: values.get(0, UNLABELLED), 255: legend.foreground}
        if kind == "palette" or (np.diff(sorted(values)) < _PAINTED_GREY_GAP).any():
            return {}
        return {(value, value, value): (name,) for value, name in values.items()}

    def _colours_come_first(self, kind: str) -> bool:
        return bool(self.legend.colours) and not (kind.startswith("grey") and self.legend.values)

    def _greys_or_indices(self, shades: list[_Shade]) -> list[_Shade]:
        """Reads a palette of greys by those greys, if the class list has them all.

        PNG optimisers store a grey map that way, with indices that mean nothing.
        """
        known = self.legend.values
        pairs = [(s.value, s.colour[0]) for s in shades if s.value is not None and s.colour]
        if any(grey not in known for _, grey in pairs):
            return shades
        if all(index in known for index, _ in pairs) and any(
            known[i] != known[g] for i, g in pairs
        ):
            raise FilitError(
                f"{self.blob}: its palette indices and their greys name different classes. "
                "Save it as a plain grey PNG."
            )
        return [_Shade(s.colour[0], None) if s.colour else s for s in shades]

    def _name(
        self, shades: list[_Shade], kind: str, pixels: np.ndarray
    ) -> tuple[list[str], bool, str]:
        """Returns each shade's class, whether colours decided that, and the class of white."""
        legend = self.legend
        white = ""
        values: dict[int | None, str] = {**legend.values}  # type: ignore[dict-item]
        seen = {shade.value for shade in shades if not shade.clear}
        if legend.foreground and 255 in seen and seen <= {0, 255}:
            values[255] = white = legend.foreground
        by_value = [UNLABELLED if s.clear else values.get(s.value) for s in shades]
        by_colour = [
            (UNLABELLED,) if s.clear else legend.colours.get(s.colour, ()) if s.colour else ()
            for s in shades
        ]
        colours_first = self._colours_come_first(kind)
        if all(len(each) == 1 for each in by_colour) and (colours_first or None in by_value):
            return [each[0] for each in by_colour], True, ""
        agree = all(not c or v in c for v, c in zip(by_value, by_colour, strict=True))
        if None not in by_value and (agree or not colours_first):
            return [name for name in by_value if name], False, white

        if colours_first or None in seen:
            for shade, names in zip(shades, by_colour, strict=True):
                if len(names) > 1:
                    raise FilitError(
                        f"{self.blob}: the colour {shade.colour} stands for both "
                        f"{quoted(names[0])} and {quoted(names[1])} in {legend.source}. "
                        "Give each its own colour."
                    )
            unknown = [i for i, names in enumerate(by_colour) if not names]
            spelled = [",".join(map(str, s.colour or (s.value,))) for s in shades]
            raise self._lacks("colour", [(spelled[i], int(pixels[i])) for i in unknown])
        unknown = [i for i, name in enumerate(by_value) if name is None]
        raise self._lacks("value", [(str(shades[i].value), int(pixels[i])) for i in unknown])

    def _lacks(self, noun: str, unknown: list[tuple[str, int]]) -> FilitError:
        """Returns the error for values or colours, with their pixels, that the list lacks."""
        legend = self.legend
        unknown = sorted(unknown, key=lambda each: -each[1])
        listed = some([f"{shade} ({counted(count, 'pixel')})" for shade, count in unknown])
        commonest = unknown[0][0]
        advice = f'Add a line such as "{commonest} <name>" or "{commonest} unlabelled".'
        if legend.source.endswith(("labelmap.txt", ".csv", "_names.txt", ".json")):
            advice = "Is that the list that was exported with it?"
        if len(unknown) > 20:
            advice = (
                "Was it resized with smoothing, or once saved as a JPEG? Blends are read only "
                f"along edges, and in under {soft_edges.MAX_SHARE:.0%} of the pixels."
            )
        nouns = f"{noun}s" if len(unknown) > 1 else noun
        return FilitError(
            f"{self.blob}: {legend.source} lacks the {nouns} {listed}. {legend.advice or advice}"
        )


def runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the value and the length of each run in a flattened map.

    A label map has about a hundredth as many runs as pixels, so sorting and counting use these.
    """
    flat = values.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return flat[starts], np.diff(starts, append=flat.size)


def number_instances(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns int32 [H, W]: 1, 2, ... for each id of each class, and 0 where unlabelled.

    Args:
      ids: integer [H, W], below 2**32. Two classes may use the same id.
      labels: integer [H, W] class indices.
    """
    keys, lengths = runs(np.where(labels > 0, (ids.astype(np.int64) << 16) + labels, 0))
    numbers = np.searchsorted(np.union1d(keys, [0]), keys).astype(np.int32)
    return np.repeat(numbers, lengths).reshape(labels.shape)


def read_opaque(content: bytes, source: object) -> np.ndarray:
    """Returns bool [H, W]: where an image is over half opaque or, without alpha, half bright."""
    with open_image(content, source) as image:
        if image.has_transparency_data:
            return np.asarray(image.convert("RGBA").getchannel("A")) >= 128
        return np.asarray(image.convert("L")) >= 128


def read_binary(content: bytes, source: object) -> np.ndarray:
    """Returns bool [H, W]: where an image of one object or part is not black."""
    with open_image(content, source) as image:
        return np.asarray(image.convert("L")) > 0


def _shade(code: int, kind: str, palette: np.ndarray) -> _Shade:
    if kind == "palette":
        red, green, blue, alpha = palette[code].tolist() if code < len(palette) else (0, 0, 0, 255)
        value: int | None = code
    elif kind in ("colour", "grey with alpha"):
        red, green, blue, alpha = code.to_bytes(4, "little")
        value = red if red == green == blue else None
    else:
        return _Shade(code, (code, code, code) if 0 <= code < 256 else None)
    return _Shade(value, (red, green, blue), alpha) if alpha else _Shade(None, None, alpha)


def _load(blob: Blob) -> tuple[np.ndarray, str, np.ndarray]:
    """Returns integer [H, W] codes, their kind, and uint8 [entries, 4] for a palette."""
    content = blob.read()
    palette = np.zeros((0, 4), np.uint8)
    if content.startswith(b"\x93NUMPY"):
        return _whole(_load_array(content, blob), blob), "grey", palette
    with open_image(content, blob) as stored:
        if _is_lossy(stored, content):
            raise FilitError(
                f"{blob}: is a JPEG or another lossy file, which changes label values. "
                "Export the label maps again as PNG."
            )
        if stored.mode.startswith("RGB") and any(";16" in str(tile.args) for tile in stored.tile):
            raise FilitError(f"{blob}: 16-bit maps must have one channel and no alpha.")
        image = upright(stored)
        if image.mode == "P":
            image.apply_transparency()
            palette = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
            return np.asarray(image), "palette", palette
        if image.mode.startswith(("I", "F")):
            return _whole(np.asarray(image), blob), "grey", palette
        grey = image.mode in ("1", "L", "LA")
        if grey and not image.has_transparency_data:
            return np.asarray(image.convert("L")), "grey", palette
        packed = np.asarray(image.convert("RGBA")).view("<u4")[..., 0]
        return packed, "grey with alpha" if grey else "colour", palette


def _is_lossy(image: Image.Image, content: bytes) -> bool:
    return (
        image.format in ("JPEG", "MPO", "AVIF", "HEIF")
        or (image.format == "WEBP" and b"VP8L" not in content)
        or "jpeg" in str(image.info.get("compression"))
    )


def _load_array(content: bytes, source: Blob) -> np.ndarray:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError, MemoryError, SyntaxError, tokenize.TokenError) as error:
        raise FilitError(f"{source}: is cut short, or is not an array of numbers.") from error
    if array.ndim == 3 and 1 in (array.shape[0], array.shape[2]):
        array = array[..., 0] if array.shape[2] == 1 else array[0]
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise FilitError(
            f"{source}: holds {array.dtype} {array.shape}, not [height, width] values."
        )
    check_size(source, *array.shape[::-1])
    return array


def _whole(values: np.ndarray, source: Blob) -> np.ndarray:
    if values.dtype.kind in "iu":
        return values
    if (
        values.dtype.kind == "f"
        and not ((np.rint(values) == values) & (abs(values) < 2.0**31)).all()
    ):
        raise FilitError(f"{source}: holds values that are not whole numbers.")
    return values.astype(np.int32)
