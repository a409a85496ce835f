"""The files of a folder or a zip, behind one interface. A zip is read in place, never unpacked."""

import dataclasses
import functools
import json
import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from filit_jax import buckets
from filit_jax.data.limits import MAX_FILE_BYTES, MAX_FILES, MAX_UNPACKED_BYTES
from filit_jax.errors import FilitError
from filit_jax.messages import printable, quoted

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_UTF8_FLAG = 0x800


class Blob(Protocol):
    """Bytes that can be fetched again. Its `str` names it in messages."""

    def read(self) -> bytes:
        """Returns the content."""

    def stamp(self) -> str:
        """Returns a text that changes whenever the content does, without reading it."""


@dataclasses.dataclass(frozen=True, slots=True)
class File:
    """The file `name` under `root`. Inside a zip, it is the member `entry` of `archive`."""

    root: Path
    name: str
    archive: Path | None = None
    entry: str = ""

    def __str__(self) -> str:
        return printable(self.path)

    @property
    def path(self) -> Path:
        return self.root / self.name

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def base(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.base)[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        """Returns the content, if it is at most `limit` bytes."""
        size, _ = self._describe()
        if size > limit:
            raise FilitError(f"{self}: {size:,} bytes is over the limit of {limit >> 20} MiB.")
        try:
            if self.archive is None:
                return self.path.read_bytes()
            with _archive(self.archive).open(self.entry) as member:
                # The read is bounded, because a zip may understate what a member unpacks to.
                return member.read(size + 1)
        except OSError as error:
            raise FilitError(f"{self}: cannot be read: {error.strerror}.") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            raise FilitError(f"{self}: is damaged in the zip.") from error

    def text(self, limit: int = MAX_FILE_BYTES) -> str:
        """Returns the content of a UTF-8, UTF-16 or UTF-32 file."""
        content = self.read(limit)
        try:
            return content.decode(json.detect_encoding(content))
        except UnicodeDecodeError as error:
            raise FilitError(f"{self}: is not UTF-8 text. Save it as UTF-8.") from error

    def stamp(self) -> str:
        """Returns a text that changes whenever the file does."""
        return f"{self.name} {self._describe()}"

    def _describe(self) -> tuple[int, tuple[int, ...]]:
        try:
            if self.archive is not None:
                member = _archive(self.archive).getinfo(self.entry)
                return member.file_size, (member.CRC,)
            status = self.path.stat()
        except OSError as error:
            raise FilitError(f"{self}: cannot be read: {error.strerror}.") from error
        # The change time catches a copy that kept the old modification time. A bucket's files must
        # have one stamp on all hosts, or each would prepare its own TFDS data.
        changed = 0 if buckets.is_copy(self.root) else status.st_ctime_ns
        return status.st_size, (status.st_mtime_ns, changed)


@dataclasses.dataclass(frozen=True)
class Tree:
    """The files at `path`, by their relative names, in order and without system files."""

    path: Path
    files: dict[str, File]

    def __str__(self) -> str:
        return printable(self.path)

    def __iter__(self) -> Iterator[File]:
        return iter(self.files.values())

    def where(self, wanted: Callable[[File], object]) -> "Tree":
        """Keeps the files that are `wanted`."""
        return Tree(self.path, {file.name: file for file in self if wanted(file)})


def open_tree(path: Path) -> Tree:
    """Lists a folder or a zip. Any other file makes a tree of one."""
    try:
        if path.is_dir():
            files = list(_walk(path))
        elif not path.is_file():
            raise FilitError(f"{printable(path)}: no such file or folder.")
        elif path.suffix.lower() == ".zip":
            files = _members(path)
        else:
            files = [File(path.parent, path.name)]
    except OSError as error:
        where = printable(error.filename or path)
        raise FilitError(f"{where}: cannot be read: {error.strerror}.") from error
    return Tree(path, {file.name: file for file in sorted(files, key=lambda file: file.name)})


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def _walk(root: Path) -> Iterator[File]:
    # Links are followed, as data sets are often put together from them.
    # Each folder carries the real paths of those above it, so that a loop of links is skipped.
    pending: list[tuple[str, tuple[Path, ...]]] = [("", ())]
    count = 0
    while pending:
        folder, above = pending.pop()
        real = (root / folder).resolve()
        if any(each.is_relative_to(real) for each in above):
            continue
        with os.scandir(root / folder) as entries:
            for entry in entries:
                count += 1
                if count > MAX_FILES:
                    raise FilitError(f"{printable(root)}: over the limit of {MAX_FILES:,} files.")
                if _is_stray(entry.name):
                    continue
                if entry.is_dir():
                    pending.append((f"{folder}{entry.name}/", (*above, real)))
                elif entry.is_file() or not Path(entry.path).exists():
                    # A dead link is kept so that it is reported. A pipe or a device is not.
                    yield File(root, folder + entry.name)


def _archive(path: Path) -> zipfile.ZipFile:
    status = path.stat()
    return _open_archive(path, os.getpid(), status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=4)
def _open_archive(path: Path, *_identity: int) -> zipfile.ZipFile:
    # One handle per process, since forked workers would share a file position.
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError) as error:
        raise FilitError(f"{printable(path)}: is not a zip, or is cut short.") from error


def _members(path: Path) -> list[File]:
    where = printable(path)
    members = _archive(path).infolist()
    if len(members) > MAX_FILES:
        raise FilitError(f"{where}: over the limit of {MAX_FILES:,} files.")
    if (size := sum(member.file_size for member in members)) > MAX_UNPACKED_BYTES:
        raise FilitError(
            f"{where}: unpacks to {size:,} bytes, over the limit of {MAX_UNPACKED_BYTES >> 30} GiB."
        )
    entries: dict[str, str] = {}
    for member in members:
        name = member.filename
        if not member.flag_bits & _UTF8_FLAG:
            # macOS writes UTF-8 names without saying so.
            name = name.encode("cp437", "replace").decode("utf-8", "surrogateescape")
        name = name.replace("\\", "/")
        steps = [step for step in name.split("/") if step not in ("", ".")]
        if name.startswith("/") or name[1:3] == ":/" or ".." in steps:
            raise FilitError(f"{where}: the entry {quoted(name)} points outside the zip.")
        if not steps or name.endswith("/") or any(map(_is_stray, steps)):
            continue
        # For bzip2 and LZMA, Python cannot bound how much one read unpacks.
        if member.flag_bits & 1 or member.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise FilitError(f"{where}: is encrypted or not packed with Deflate. Unpack it first.")
        if (name := "/".join(steps)) in entries:
            raise FilitError(f"{where}: holds {quoted(name)} twice.")
        entries[name] = member.filename
    # Zipping a folder wraps its content in the folder's name, which is no part of the data.
    tops = {name.partition("/")[:2] for name in entries}
    top, slash = tops.pop() if len(tops) == 1 else ("", "")
    wrapper = top + slash if slash else ""
    root = path / wrapper
    return [File(root, name.removeprefix(wrapper), path, entry) for name, entry in entries.items()]
