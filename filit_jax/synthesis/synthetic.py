"""Drawn pictures as a data set: with their label maps, a class list and a manifest."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from filit_jax.data.scale import resize_labels
from filit_jax.data.writing import class_list, label_png
from filit_jax.errors import FilitError
from filit_jax.files import write_atomically, writing
from filit_jax.messages import printable
from filit_jax.model.file import hashes
from filit_jax.model.model import Model
from filit_jax.outputs import LOCK_NAME, FileKind, FolderKind, Outputs
from filit_jax.sheets import DRAWN, has_mark, save_png

logger = logging.getLogger(__name__)

_MANIFEST = "manifest.jsonl"
_CLASS_LIST = "classes.txt"
_MAX_LINE_BYTES = 2**16
_PICTURE = FileKind("a picture that filit drew", lambda path: has_mark(path, DRAWN))


def _is_data_set(folder: Path) -> bool:
    """Whether `generate --dataset` began this folder."""
    try:
        with (folder / _MANIFEST).open("rb") as file:
            first = file.readline(_MAX_LINE_BYTES)
        if first.endswith(b"\n"):
            return {"image", "labels_sha256", "model"} <= json.loads(first).keys()
    except (OSError, AttributeError, RecursionError, ValueError):
        return False
    # No pair was finished, so the manifest is empty or its one line was cut short.
    begun = b'{"image": "images/'.startswith(first) or b'"labels_sha256": ' in first
    return begun and (folder / LOCK_NAME).exists()


_DATA_SET = FolderKind("a data set", _is_data_set, (_MANIFEST, _CLASS_LIST, "images", "labels"))


def in_data_set(picture: Path) -> bool:
    """Whether a file lies among the pictures of a data set that `generate --dataset` wrote."""
    return picture.parent.name == "images" and _is_data_set(picture.parent.parent)


@contextlib.contextmanager
def open_synthetic_folder(
    outputs: Outputs, out: Path, model: Model, generate_options: dict[str, Any]
) -> Iterator["SyntheticFolder"]:
    """Yields the data set in `out`, which no other job may write to meanwhile."""
    with outputs.claim(out, _DATA_SET):
        folder = SyntheticFolder(outputs, out, model, generate_options)
        yield folder
        folder.finish()


class SyntheticFolder:
    """`images/`, `labels/`, `classes.txt`, and a line of `manifest.jsonl` for each finished pair.

    A pair that the manifest has is not drawn again, so an interrupted folder goes on from there.
    """

    def __init__(
        self, outputs: Outputs, out: Path, model: Model, generate_options: dict[str, Any]
    ) -> None:
        self._outputs = outputs
        self._out = out
        self._model = model
        self._native = generate_options["native"]
        self._common = {"model": hashes(model), **generate_options}
        self._entries = self._read_manifest()
        self._begun = False
        self._corrected = False
        self._warned_rows: set[int] = set()

    def _read_manifest(self) -> dict[str, dict[str, Any]]:
        manifest = self._out / _MANIFEST
        content = manifest.read_bytes() if manifest.exists() else b""
        whole = content[: content.rfind(b"\n") + 1]  # A crash can cut the last line short.
        try:
            entries = {entry["image"]: entry for entry in map(json.loads, whole.splitlines())}
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            raise FilitError(f"{manifest}: is damaged.") from error
        for entry in entries.values():
            # "colours" is recorded only where some were chosen.
            keys = (*self._common, "colours")
            if changed := [key for key in keys if entry.get(key) != self._common.get(key)]:
                raise FilitError(
                    f"{self._out}: was begun with another {changed[0]}. Choose another --out."
                )
        return entries

    def _write_manifest(self) -> None:
        lines = "".join(json.dumps(entry) + "\n" for entry in self._entries.values())
        write_atomically(self._out / _MANIFEST, lines.encode())

    def _as_drawn(self, labels: np.ndarray) -> np.ndarray:
        """Returns the [H, W] labels that the generator is given, at the picture's size."""
        if self._native:
            return labels
        seen = resize_labels(labels, self._model.scale.shape(*labels.shape))
        return resize_labels(seen, labels.shape)

    def _entry(self, name: str, labels: np.ndarray, origin: dict[str, Any]) -> dict[str, Any]:
        # Flat, since a folder named "test" or "labels" inside would change how the data is read.
        file = name.replace("/", "__") + ".png"
        content = repr(labels.shape).encode() + labels.astype("<i4").tobytes()
        paths = {"image": f"images/{file}", "labels": f"labels/{file}"}
        return (
            paths | origin | {"labels_sha256": hashlib.sha256(content).hexdigest()} | self._common
        )

    def wants(self, name: str, labels: np.ndarray, origin: dict[str, Any]) -> bool:
        """Whether this pair is still to be drawn. Refuses to replace another of that name."""
        entry = self._entry(name, self._as_drawn(labels), origin)
        stored = self._entries.get(entry["image"])
        if stored == entry and all((self._out / entry[k]).exists() for k in ("image", "labels")):
            return False
        # Release 0.1.0 stored the map as it was given. Such a pair is written again.
        if stored and stored != entry and stored != self._entry(name, labels, origin):
            raise FilitError(
                f"{printable(self._out / entry['image'])}: was drawn from another map or seed. "
                "Choose another --out."
            )
        self._outputs.file(self._out / entry["image"], _PICTURE)
        return True

    def write(
        self, name: str, labels: np.ndarray, origin: dict[str, Any], picture: np.ndarray
    ) -> None:
        """Writes a pair, and then its line."""
        if not self._begun:
            self._write_manifest()
            write_atomically(self._out / _CLASS_LIST, class_list(self._model.classes))
            self._begun = True
        drawn = self._as_drawn(labels)
        self._warn_of_lost_classes(name, labels, drawn)
        entry = self._entry(name, drawn, origin)
        save_png(self._out / entry["image"], picture, DRAWN)
        write_atomically(self._out / entry["labels"], label_png(drawn, len(self._model.class_info)))
        stored = self._entries.get(entry["image"])
        if stored is None:
            with writing(self._out / _MANIFEST), (self._out / _MANIFEST).open("a") as file:
                file.write(json.dumps(entry) + "\n")
        elif stored != entry:
            self._corrected = True
        self._entries[entry["image"]] = entry

    def _warn_of_lost_classes(self, name: str, given: np.ndarray, drawn: np.ndarray) -> None:
        before, after = (
            set(np.flatnonzero(np.bincount(x.ravel())).tolist()) for x in (given, drawn)
        )
        for row in sorted(before - after - self._warned_rows - {0}):
            logger.warning(
                "%s: %r is too small to be drawn at the model's scale, so the label map lacks it "
                "too. --native draws it.",
                printable(name),
                self._model.class_info[row].name,
            )
            self._warned_rows.add(row)

    def finish(self) -> None:
        """Brings the manifest up to date with any pairs that were written again."""
        if self._corrected:
            self._write_manifest()
        if self._entries and not (self._out / _CLASS_LIST).exists():
            write_atomically(self._out / _CLASS_LIST, class_list(self._model.classes))
