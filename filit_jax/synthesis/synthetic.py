"""Drawn pictures as a data set: in our own form, COCO's or YOLO's, with a manifest."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from filit_jax.data.scale import resize_labels
from filit_jax.data.writing import class_list, label_png
from filit_jax.errors import FilitError
from filit_jax.files import write_atomically, writing
from filit_jax.locks import LOCK_NAME
from filit_jax.messages import printable
from filit_jax.model.file import hashes
from filit_jax.model.model import Model
from filit_jax.outputs import FileKind, FolderKind, Outputs
from filit_jax.sheets import DRAWN, has_mark, save_png
from filit_jax.synthesis import annotations
from filit_jax.synthesis.layouts import Layout

logger = logging.getLogger(__name__)

_MANIFEST = "manifest.jsonl"
_CLASS_LIST = "classes.txt"
_YOLO_SETTINGS = "data.yaml"
_MAX_LINE_BYTES = 2**24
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


_DATA_SET = FolderKind(
    "a data set",
    _is_data_set,
    (_MANIFEST, _CLASS_LIST, _YOLO_SETTINGS, "images", "labels", "annotations"),
)


def in_data_set(picture: Path) -> bool:
    """Whether a file lies among the pictures of a data set that `generate --dataset` wrote."""
    return any(each.name == "images" and _is_data_set(each.parent) for each in picture.parents[:2])


def _file_name(entry: dict[str, Any]) -> str:
    return entry["image"].rpartition("/")[2]


@contextlib.contextmanager
def open_synthetic_folder(
    outputs: Outputs,
    out: Path,
    model: Model,
    generate_options: dict[str, Any],
    form: str = "masks",
    annotated_rows: Sequence[int] = (),
) -> Iterator["SyntheticFolder"]:
    """Yields the data set in `out`, which no other job may write to meanwhile.

    `form` is "masks", "coco" or "yolo". The last two annotate the classes in `annotated_rows`.
    """
    with outputs.claim(out, _DATA_SET):
        folder = SyntheticFolder(outputs, out, model, generate_options, form, annotated_rows)
        try:
            yield folder
        finally:
            folder.finish()


class SyntheticFolder:
    """Pictures and their labels, with a line of `manifest.jsonl` for each finished pair.

    A pair that the manifest has is not drawn again, so an interrupted folder goes on from there.
    """

    def __init__(
        self,
        outputs: Outputs,
        out: Path,
        model: Model,
        generate_options: dict[str, Any],
        form: str,
        annotated_rows: Sequence[int],
    ) -> None:
        self._outputs = outputs
        self._out = out
        self._model = model
        self._form = form
        self._rows = annotated_rows
        self._names = [model.classes[row] for row in annotated_rows]
        self._native = generate_options["native"]
        self._common = {"model": hashes(model), **generate_options}
        if form != "masks":
            self._common |= {"format": form, "classes": self._names}
        self._entries = self._read_manifest()
        self._begun = False
        self._corrected = False
        self._warned_rows: set[int] = set()

    def _read_manifest(self) -> dict[str, dict[str, Any]]:
        manifest = self._out / _MANIFEST
        content = manifest.read_bytes() if manifest.exists() else b""
        whole = content[: content.rfind(b"\n") + 1]  # A crash can cut the last line short.
        try:
            entries = {_file_name(entry): entry for entry in map(json.loads, whole.splitlines())}
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise FilitError(f"{manifest}: is damaged.") from error
        for entry in entries.values():
            keys = ("format", *self._common, "colours")  # Those two are absent by default.
            if changed := [key for key in keys if entry.get(key) != self._common.get(key)]:
                raise FilitError(
                    f"{self._out}: was begun with another {changed[0]}. Choose another --out."
                )
        return entries

    def _write_manifest(self) -> None:
        lines = "".join(json.dumps(entry) + "\n" for entry in self._entries.values())
        write_atomically(self._out / _MANIFEST, lines.encode())

    def _as_drawn(self, labels: np.ndarray, layout: Layout) -> np.ndarray:
        """Returns an [H, W] map as the generator is given it, at the picture's size."""
        if self._native or layout.photo:
            return labels
        seen = resize_labels(labels, self._model.scale.shape(*labels.shape))
        return resize_labels(seen, labels.shape)

    def _entry(self, layout: Layout, labels: np.ndarray) -> dict[str, Any]:
        # Flat, since a folder named "test" or "labels" inside would change how the data is read.
        stem = layout.name.replace("/", "__")
        # A pair stays in its part, though more maps would put it in another.
        part = self._entries.get(f"{stem}.png", {}).get("part", layout.part)
        files = {
            "masks": {"image": f"images/{stem}.png", "labels": f"labels/{stem}.png"},
            "coco": {"image": f"images/{part}/{stem}.png", "part": part},
            "yolo": {
                "image": f"images/{part}/{stem}.png",
                "labels": f"labels/{part}/{stem}.txt",
                "part": part,
            },
        }[self._form]
        content = repr(labels.shape).encode() + labels.astype("<i4").tobytes()
        checksum = {"labels_sha256": hashlib.sha256(content).hexdigest()}
        return files | layout.origin | checksum | self._common

    def wants(self, layout: Layout) -> bool:
        """Whether this pair is still to be drawn. Refuses to replace another of that name."""
        entry = self._entry(layout, self._as_drawn(layout.labels, layout))
        if stored := self._entries.get(_file_name(entry)):
            stored = {key: stored[key] for key in stored.keys() - {"size", "instances"}}
            files = [self._out / entry[key] for key in ("image", "labels") if key in entry]
            if stored == entry and all(file.exists() for file in files):
                return False
            # Release 0.1.0 stored the map as it was given. Such a pair is written again.
            if stored not in (entry, self._entry(layout, layout.labels)):
                raise FilitError(
                    f"{printable(files[0])}: was drawn from another map or seed. "
                    "Choose another --out."
                )
        self._outputs.file(self._out / entry["image"], _PICTURE)
        return True

    def write(self, layout: Layout, picture: np.ndarray) -> None:
        """Writes a pair, and then its line."""
        if not self._begun:
            self._write_manifest()
            self._write_class_list()
            self._begun = True
        drawn = self._as_drawn(layout.labels, layout)
        self._warn_of_lost_classes(layout.name, layout.labels, drawn)
        entry = self._entry(layout, drawn)
        save_png(self._out / entry["image"], picture, DRAWN)
        entry |= self._write_labels(entry, layout, drawn)
        stored = self._entries.get(_file_name(entry))
        if stored is None:
            with writing(self._out / _MANIFEST), (self._out / _MANIFEST).open("a") as file:
                file.write(json.dumps(entry) + "\n")
        elif stored != entry:
            self._corrected = True
        self._entries[_file_name(entry)] = entry

    def _write_labels(self, entry: dict, layout: Layout, drawn: np.ndarray) -> dict[str, Any]:
        """Writes a pair's label file. COCO has none, so it returns labels for the manifest."""
        if self._form == "masks":
            content = label_png(drawn, len(self._model.class_info))
        else:
            assert layout.instances is not None
            instances = self._as_drawn(layout.instances, layout)
            found = annotations.annotate(drawn, instances, self._rows)
            height, width = drawn.shape
            if self._form == "coco":
                return {"size": [width, height], "instances": found}
            content = annotations.yolo_labels(found, width, height)
        write_atomically(self._out / entry["labels"], content)
        return {}

    def _write_class_list(self) -> None:
        if self._form == "masks":
            write_atomically(self._out / _CLASS_LIST, class_list(self._model.classes))
        elif self._form == "yolo":
            write_atomically(self._out / _YOLO_SETTINGS, annotations.yolo_settings(self._names))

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
        """Writes the files that describe the whole data set."""
        if self._corrected:
            self._write_manifest()
        if self._entries and not self._begun:
            self._write_class_list()
        if self._entries and self._form == "coco":
            for part in ("train", "val"):
                entries = (entry for entry in self._entries.values() if entry["part"] == part)
                content = annotations.coco_file(entries, self._names)
                write_atomically(self._out / f"annotations/instances_{part}.json", content)
