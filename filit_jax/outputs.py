"""The one rule for what may be written where. docs/commands.md states it for users.

An input is never replaced. Any other file is replaced only by one of its own kind, and a job works
only in a folder that is empty or that the same kind of job made. `force` lifts these last two.
Files and folders are recognised by what they hold, so those of earlier releases need no marker.
"""

import contextlib
import dataclasses
import functools
import itertools
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from filit_jax.errors import FilitError
from filit_jax.files import local_path, real_path, refuse_read_only, writing
from filit_jax.locks import lock_folder

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class FileKind:
    """A kind of file that we write.

    Attributes:
      name: for messages, with its article, as in "a model".
      recognises: whether an existing file is of this kind.
    """

    name: str
    recognises: Callable[[Path], bool]


@dataclasses.dataclass(frozen=True)
class FolderKind:
    """A kind of folder that a job has to itself.

    Attributes:
      name: for messages, with its article, as in "a data set".
      recognises: whether such a job made an existing folder.
      entries: glob patterns of all that the job writes there or reads back.
    """

    name: str
    recognises: Callable[[Path], bool]
    entries: tuple[str, ...]

    def entries_in(self, folder: Path) -> list[Path]:
        """Returns the files and folders in `folder` that the job would take for its own."""
        return [path for pattern in self.entries for path in folder.glob(pattern)]

    def is_foreign(self, folder: Path) -> bool:
        """Whether `folder` holds something, hidden files aside, and no such job made it."""
        holds_files = any(path.name != "lost+found" for path in folder.glob("[!.]*"))
        return holds_files and not self.recognises(folder)


class Outputs:
    """Checks the paths that one command writes. Do that before the work, and write to the result.

    Args:
      inputs: the files and folders that the command reads. None and "" are skipped.
      force: allow replacing a file of another kind, and working in a foreign folder.
      data_files: lists input files that may lie outside `inputs`, such as the photos that a JSON
        export names. It is called only when a file of another kind is in the way.
    """

    def __init__(
        self,
        *inputs: str | Path | None,
        force: bool = False,
        data_files: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self.force = force
        self._inputs = [real_path(path) for path in inputs if path]
        self._data_files = data_files

    def file(self, path: str | Path, kind: FileKind, size: int = 0) -> Path:
        """Returns where to write a file of `size` bytes, or raises FilitError if it must not be."""
        path = local_path(path)
        target = real_path(path)
        with writing(path):
            if os.path.lexists(target):
                self._check_replaceable(path, target, kind)
            _check_room(path, target.parent, size)
        return target

    def _check_replaceable(self, path: Path, target: Path, kind: FileKind) -> None:
        if target.is_dir():
            raise FilitError(f"{path}: is a folder, where the name of a file is needed.")
        if not target.is_file():
            raise FilitError(f"{path}: is not an ordinary file, so it is not replaced.")
        if _identity(target) in map(_identity, self._inputs):
            raise FilitError(f"{path}: is a file being read. Give the output another name.")
        same_kind = kind.recognises(target)
        if not same_kind and self._is_data(target):
            raise FilitError(
                f"{path}: is part of the data, and is not {kind.name}. "
                "Give the output another name."
            )
        refuse_read_only(target)
        # An empty file, such as `mktemp` makes, has nothing to lose.
        if not (same_kind or self.force or target.stat().st_size == 0):
            raise FilitError(
                f"{path}: exists, and is not {kind.name}. "
                "Give the output another name, or replace it with --force."
            )

    def folder(self, path: str | Path, kind: FolderKind | None = None) -> Path:
        """Returns where a folder lies, or raises FilitError if it must not be written in.

        Without a `kind` it may hold anything, and each file to be written needs its own check.
        """
        path = local_path(path)
        folder = real_path(path)
        with writing(path):
            _check_room(path, folder)
            if kind:
                self._check_usable(path, folder, kind)
        return folder

    def _check_usable(self, path: Path, folder: Path, kind: FolderKind) -> None:
        entries = [real_path(entry) for entry in kind.entries_in(folder)]
        foreign = kind.is_foreign(folder)
        advice = f"{kind.name.capitalize()} needs a folder of its own"
        if (
            folder in self._inputs
            or any(given.is_relative_to(entry) for given in self._inputs for entry in entries)
            or (foreign and any(map(self._is_data, entries)))
        ):
            raise FilitError(f"{path}: holds files that are being read. {advice}.")
        if foreign and not self.force:
            raise FilitError(f"{path}: holds other files. {advice}, or --force.")

    @contextlib.contextmanager
    def claim(self, path: str | Path, kind: FolderKind) -> Iterator[None]:
        """Checks a job's folder, and holds it against other jobs.

        In a foreign folder, whatever the job would take for its own is first renamed.
        """
        folder = self.folder(path, kind)
        in_the_way = kind.entries_in(folder) if self.force and kind.is_foreign(folder) else []
        with lock_folder(local_path(path)):
            for entry in in_the_way:
                _set_aside(entry)
            yield

    def _is_data(self, target: Path) -> bool:
        inside = any(target.is_relative_to(given) for given in self._inputs)
        return inside or _identity(target) in self._data_identities

    @functools.cached_property
    def _data_identities(self) -> set[tuple[int, int] | None]:
        """Those of all input files, to find one that is reached by a symbolic or a hard link."""
        files = itertools.chain(*map(_files_under, self._inputs), self._data_files())
        return set(map(_identity, files)) - {None}


def _identity(path: Path) -> tuple[int, int] | None:
    """Returns what all the names of one file have in common, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _files_under(root: Path) -> Iterator[Path]:
    """Follows links, as the readers do, and enters each folder once."""
    entered = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        identity = _identity(Path(folder))
        if identity in entered:
            subfolders.clear()
            continue
        entered.add(identity)
        yield from (Path(folder, name) for name in names)


def _check_room(path: Path, folder: Path, size: int = 0) -> None:
    """Raises unless a file of `size` bytes can be made in `folder`, which need not exist yet."""
    nearest = next(each for each in (folder, *folder.parents) if each.is_symlink() or each.exists())
    if not nearest.is_dir():
        raise FilitError(f"{path}: cannot be written, since {nearest} is not a folder.")
    # Only an attempt shows a read-only mount or a server that refuses. It leaves nothing behind.
    tempfile.TemporaryFile(dir=nearest).close()
    if size and size > shutil.disk_usage(nearest).free:
        raise FilitError(f"{path}: cannot be written, since its disk lacks {size:,} free bytes.")


def _set_aside(entry: Path) -> None:
    names = (f"{entry.name}.before-filit-{number}" for number in itertools.count(1))
    aside = next(path for path in map(entry.with_name, names) if not os.path.lexists(path))
    with writing(aside):
        entry.rename(aside)
    logger.warning("%s was in the way, and is now %s.", entry, aside.name)
