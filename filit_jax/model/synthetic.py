"""Drawn pictures as a data set: with their label maps, a class list and a manifest."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from filit_jax.data.writing import class_list, label_png
from filit_jax.errors import FilitError
from filit_jax.files import write_atomically
from filit_jax.messages import printable
from filit_jax.model.file import hashes
from filit_jax.model.model import Model
from filit_jax.sheets import save_png

_MANIFEST = "manifest.jsonl"


class SyntheticFolder:
    """`images/`, `labels/`, `classes.txt`, and a line of `manifest.jsonl` for each finished pair.

    A pair that the manifest has is not drawn again, so an interrupted folder goes on from there.
    """

    def __init__(self, out: Path, model: Model, how: dict[str, Any]) -> None:
        self._out, self._classes, self._manifest = out, model.classes, out / _MANIFEST
        self._common = {"model": hashes(model), **how}
        if (
            not self._manifest.exists()
            and out.exists()
            and (out.is_file() or any(out.glob("[!.]*")))
        ):
            raise FilitError(f"{out}: holds other files. A data set needs a folder of its own.")
        content = self._manifest.read_bytes() if self._manifest.exists() else b""
        whole = content[: content.rfind(b"\n") + 1]  # A crash can cut the last line short.
        try:
            self._entries = {entry["image"]: entry for entry in map(json.loads, whole.splitlines())}
        except (KeyError, TypeError, ValueError) as error:
            raise FilitError(
                f"{self._manifest}: is damaged, or is not one that filit wrote."
            ) from error
        for entry in self._entries.values():
            if changed := [key for key, value in self._common.items() if entry.get(key) != value]:
                raise FilitError(
                    f"{out}: was begun with another {changed[0]}. Choose another --out."
                )
        write_atomically(self._manifest, whole)
        write_atomically(out / "classes.txt", class_list(model.classes))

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
        entry = self._entry(name, labels, origin)
        stored = self._entries.get(entry["image"])
        if stored and stored != entry:
            raise FilitError(
                f"{printable(self._out / entry['image'])}: was drawn from another map or seed. "
                "Choose another --out."
            )
        return not (stored and all((self._out / entry[k]).exists() for k in ("image", "labels")))

    def write(
        self, name: str, labels: np.ndarray, origin: dict[str, Any], picture: np.ndarray
    ) -> None:
        """Writes a pair, and then its line."""
        entry = self._entry(name, labels, origin)
        write_atomically(self._out / entry["labels"], label_png(labels, len(self._classes)))
        save_png(self._out / entry["image"], picture, drawn=True)
        if entry["image"] not in self._entries:
            try:
                with self._manifest.open("a") as file:
                    file.write(json.dumps(entry) + "\n")
            except OSError as error:
                raise FilitError(
                    f"{self._manifest}: cannot be written: {error.strerror}."
                ) from error
            self._entries[entry["image"]] = entry
