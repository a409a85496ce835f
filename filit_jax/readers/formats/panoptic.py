"""COCO panoptic: a PNG of segment ids for each photo, and a JSON file of the segments' classes."""

import dataclasses
import posixpath
from typing import Any

import numpy as np

from filit_jax.data.classes import UNLABELLED, ClassTable
from filit_jax.errors import FilitError
from filit_jax.messages import quoted, some
from filit_jax.readers.formats import coco
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.formats.path_roles import part_in_name, part_of, place_of
from filit_jax.readers.images import open_image
from filit_jax.readers.masks import Decoded, number_instances, runs
from filit_jax.readers.notes import Note, Unusable
from filit_jax.readers.orientation import align, header_if_readable
from filit_jax.readers.outlines import Record
from filit_jax.readers.tree import File


def _read(document: Document, content: Any) -> None:
    # Category 0 counts as used, so that it is never dropped as Roboflow's parent category.
    names = coco.read_categories(document, content, used={"0"})
    records = coco.read_images(document, content)
    maps = _maps_of(document)
    for number, annotation in enumerate(content["annotations"], 1):
        with document.element(f"annotation number {number}"):
            record = coco.referred_to(annotation, "image_id", records)
            record.map_file = maps.get(posixpath.normpath(annotation["file_name"]))
            if record.map_file is None:
                folder = quoted(document.file.stem)
                raise Unusable(f"its panoptic PNG is not in a folder {folder} beside the JSON")
            for segment in annotation["segments_info"]:
                title = f"a segment of {record.title}"
                with document.element(title):
                    segment_id = int(segment["id"])
                    # A segment that is left out stays known, and is unlabelled.
                    record.add(UNLABELLED, title, segment_id)
                    record.add(coco.referred_to(segment, "category_id", names), title, segment_id)
            document.records.append(record)


def _maps_of(document: Document) -> dict[str, File]:
    """Returns the PNGs by name: in the folder named after the JSON, or else in one for maps."""
    pngs = [file for file in document.tree if file.suffix == ".png"]
    own_folder = posixpath.splitext(document.file.name)[0] + "/"
    if own := {f.name.removeprefix(own_folder): f for f in pngs if f.name.startswith(own_folder)}:
        return own
    return {
        file.base: file
        for file in pngs
        if ("panoptic" in file.folder.lower() or place_of(file.folder).role == "label")
        and place_of(file.folder).role != "photo"
        and part_in_name(file.folder) in ("", part_of(document.file))
    }


@dataclasses.dataclass(frozen=True)
class _Segments:
    record: Record
    table: ClassTable

    def stamp(self) -> str:
        assert self.record.map_file
        return f"{self.record.map_file.stamp()} {self.record.stamp()}"

    def decode(self) -> Decoded:
        ids, notes = self._ids()
        return Decoded(self._labels(ids), notes=tuple(notes))

    def instances(self) -> np.ndarray:
        ids, _ = self._ids()
        return number_instances(ids, self._labels(ids))

    def _ids(self) -> tuple[np.ndarray, list[Note]]:
        """Returns int32 [H, W]: R + 256 G + 65536 B, on the upright photo."""
        record = self.record
        assert record.map_file
        with open_image(record.map_file.read(), record.map_file) as image:
            ids = np.asarray(image.convert("RGBA")).view("<i4")[..., 0] & 0xFFFFFF
        photo = header_if_readable(record.photo)
        return align(ids, photo, record.drawn_on, siblings=record.siblings)

    def _labels(self, ids: np.ndarray) -> np.ndarray:
        rows = {0: 0} | {int(r.geometry): self.table[r.name] for r in self.record.regions}
        values, lengths = runs(ids)
        present, which = np.unique(values, return_inverse=True)
        if unknown := [each for each in present.tolist() if each not in rows]:
            raise FilitError(
                f"{self.record.map_file}: {self.record.file} lacks its segments {some(unknown)}."
            )
        lookup = np.array([rows[each] for each in present.tolist()], np.int16)
        return np.repeat(lookup[which], lengths).reshape(ids.shape)


FORMAT = Format("COCO panoptic", _Segments, _read, coco.is_panoptic)
