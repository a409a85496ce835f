"""What people drop on the page: files for the readers, and photos with outlines."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated

import numpy as np
from fastapi import UploadFile
from PIL import Image, ImageDraw
from pydantic import Field, TypeAdapter, ValidationError

from filit_jax.data.classes import UNLABELLED
from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import fitted, resize_photo
from filit_jax.errors import FilitError
from filit_jax.messages import counted, quoted
from filit_jax.readers.images import read_header, read_photo
from filit_jax.readers.survey import ALL, Survey
from filit_jax.readers.tree import File

MOST_PHOTOS = 100
_LONGEST_SIDE = 1536
_MOST_ERRORS = 5

Share = Annotated[float, Field(ge=0, le=1)]
Polygon = Annotated[list[tuple[Share, Share]], Field(min_length=3, max_length=5000)]
_OUTLINES = TypeAdapter(Annotated[list[list[Polygon]], Field(max_length=MOST_PHOTOS)])


def shrunk(photo: np.ndarray, longest_side: int) -> np.ndarray:
    """Returns uint8 [H, W, 3] with no side over `longest_side`."""
    return resize_photo(photo, fitted(photo.shape, longest_side))


class Upload:
    """Files in a temporary folder, under the relative names that they came with."""

    def __init__(self, files: Sequence[UploadFile]) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="filit-upload-")
        self.folder = Path(self._temporary.name)
        self.names = [f.filename or "" for f in files]
        for name, file in zip(self.names, files, strict=True):
            windows = PureWindowsPath(name)
            if not name or windows.anchor or ".." in (*windows.parts, *PurePosixPath(name).parts):
                raise FilitError(f"{quoted(name)} is not a relative file name.")
            try:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (self.folder / name).open("xb") as copy:
                    shutil.copyfileobj(file.file, copy)
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", error)
                raise FilitError(f"{quoted(name)} cannot be stored: {cause}.") from error

    @property
    def path(self) -> Path:
        """What to give a reader: the one zip, or else the folder."""
        alone = len(self.names) == 1 and self.names[0].lower().endswith(".zip")
        return self.folder / self.names[0] if alone else self.folder

    def _in_owners_names(self, text: str) -> str:
        return text.replace(f"{self.folder}/", "").replace(str(self.folder), "The files")

    @contextlib.contextmanager
    def reading(self) -> Iterator[Path]:
        """Yields `path`, and makes errors name the files as their owner knows them."""
        try:
            yield self.path
        except FilitError as error:
            raise FilitError(self._in_owners_names(str(error))) from error

    def photo(self) -> np.ndarray:
        """Returns the first file as uint8 [H, W, 3], upright."""
        with self.reading():
            return read_photo(File(self.folder, self.names[0]))

    def shrunk_photo(self, longest_side: int, index: int = 0) -> np.ndarray:
        """Returns a file as uint8 [H, W, 3], upright, with no side over `longest_side`."""
        file = File(self.folder, self.names[index])
        with self.reading():
            # A large JPEG decodes faster at a reduced size.
            shorter_side = min(fitted(read_header(file).stored, longest_side))
            return shrunk(read_photo(file, least_side=shorter_side), longest_side)

    def export(self) -> tuple[Dataset, list[str]]:
        """Returns every part of an annotation export, and what the readers left out or assumed."""
        with self.reading() as path:
            checked = Survey.of(path).check(ALL)
            if errors := checked.errors[:_MOST_ERRORS]:
                if others := len(checked.errors) - len(errors):
                    errors.append(f"And {counted(others, 'other error')}.")
                raise FilitError("\n".join(errors))
        return checked.dataset, [self._in_owners_names(text) for text in checked.warnings]

    def outlined(self, outlines: str, name: str) -> Dataset:
        """Returns the photos as shots of one class, given JSON polygons for each, in shares."""
        try:
            polygons = _OUTLINES.validate_json(outlines)
        except ValidationError:
            raise FilitError(
                f"The outlines cannot be read, or are of over {MOST_PHOTOS} photos."
            ) from None
        if len(polygons) != len(self.names) or not any(polygons):
            raise FilitError("Outline the object in at least one photo.")
        photos = []
        maps = []
        for index, own in enumerate(polygons):
            photo = self.shrunk_photo(_LONGEST_SIDE, index)
            height, width = photo.shape[:2]
            mask = Image.new("L", (width, height))
            for polygon in own:
                ImageDraw.Draw(mask).polygon([(x * width, y * height) for x, y in polygon], 1)
            photos.append(photo)
            maps.append(np.asarray(mask))
        return Dataset.from_arrays([UNLABELLED, name], photos, maps)
