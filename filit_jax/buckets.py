"""Folders on `gs://`. A job works on a copy in the cache, and only this module sees the bucket.

Readers, SQLite, safetensors and TensorBoard's writer all want real files, and training reads each
photo many times. Objects are only ever listed, read, written whole and deleted, through `epath`.
"""

import contextlib
import fnmatch
import functools
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from filit_jax.errors import FilitError
from filit_jax.files import cache_folder, cache_root, local_path, real_path
from filit_jax.locks import lock_folder, require_locks

logger = logging.getLogger(__name__)

# Orbax and TFDS take a folder for whole once it has one of these.
ORBAX_COMMIT_FILE = "commit_success.txt"
_COMMIT_FILES = (ORBAX_COMMIT_FILE, "dataset_info.json")
# Hidden files are locks and unfinished writes. The features are a large cache.
_NOT_UPLOADED = (".*", "*.sqlite*")
_THREADS = 32
_CHUNK_BYTES = 2**24


def is_bucket(location: object) -> bool:
    """Whether `location` is a `gs://` URL."""
    return isinstance(location, str | os.PathLike) and os.fspath(location).startswith("gs://")


def _remote(url: Any) -> Any:
    """Returns the `epath.Path` of a URL."""
    bucket, *names = str(url).removeprefix("gs://").split("/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]+", bucket) or ".." in names:
        raise FilitError(f"{url}: a place in a bucket is written as gs://BUCKET/FOLDER.")
    os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
    import fsspec.config
    from etils import epath

    # Other hosts write there too, so a remembered listing would be wrong.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    return epath.Path(url)


@functools.lru_cache(maxsize=16)
def is_copy(folder: Path) -> bool:
    """Whether `local_copy` made this folder. Its files then have the bucket's times on any host."""
    return real_path(folder).is_relative_to(real_path(cache_root() / "buckets"))


def _place_of_copy(remote: Any, purpose: str) -> Path:
    return cache_folder("buckets") / purpose / str(remote).removeprefix("gs://")


@contextlib.contextmanager
def _reaching(remote: Any) -> Iterator[None]:
    try:
        yield
    except FilitError:
        raise
    except Exception as error:  # The client raises its HTTP and its login library's errors too.
        cause = " ".join(str(error).split())[:300]
        raise FilitError(f"{remote}: {type(error).__name__}: {cause}") from error


def _listing(folder: Any) -> tuple[list[str], list[str]]:
    """Returns the names of a folder's folders and files."""

    def unless_absent(error: OSError) -> None:
        # By default a refusal would look like an empty folder, and a job would start afresh.
        if not isinstance(error, FileNotFoundError):
            raise error

    _, folders, files = next(iter(folder.walk(on_error=unless_absent)), (None, [], []))
    # An object may have any name, and its copy must stay inside the cache.
    special = ("", ".", "..")
    return [n for n in folders if n not in special], [n for n in files if n not in special]


def _files_under(folder: Any) -> Iterator[str]:
    folders, files = _listing(folder)
    yield from files
    for name in folders:
        yield from (f"{name}/{inner}" for inner in _files_under(folder / name))


def _in_parallel(function: Callable[[str], object], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(function, names))


def _download(source: Any, target: Path) -> None:
    """Copies an object with its time, unless `target` is that copy already."""
    status = source.stat()
    if target.is_file() and _stamp(target) == (status.length, status.mtime * 10**9):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(".partial-" + target.name[-200:])  # Another job may be reading it.
    with source.open("rb") as reader, partial.open("wb") as writer:
        shutil.copyfileobj(reader, writer, _CHUNK_BYTES)
    os.utime(partial, (status.mtime, status.mtime))
    partial.replace(target)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    """Returns the size and the time of each file that belongs in the bucket, by relative name."""
    paths = (path for path in folder.rglob("*") if not any(map(path.match, _NOT_UPLOADED)))
    return {path.relative_to(folder).as_posix(): _stamp(path) for path in paths if path.is_file()}


def local_copy(location: str | os.PathLike[str]) -> Path:
    """Returns `local_path(location)`, or an up-to-date copy of a bucket's folder or file.

    If the bucket has nothing there, neither has the returned path.
    """
    if not is_bucket(location):
        return local_path(location)
    remote = _remote(location)
    copy = _place_of_copy(remote, "data")
    # A host's processes share the copy. Those that wait then find it done.
    with _reaching(remote), lock_folder(cache_folder("buckets"), wait=True):
        names = set(_files_under(remote))
        for name in _stamps(copy).keys() - names:
            (copy / name).unlink()
        if names:
            logger.info("%s: keeping a copy of its %d files in %s.", remote, len(names), copy)
            _in_parallel(lambda name: _download(remote / name, copy / name), names)
        elif remote.exists() and not remote.is_dir():
            _download(remote, copy)
        elif copy.is_file():
            copy.unlink()
    return copy


def upload(folder: Path, url: Any, names: Sequence[str] | None = None) -> None:
    """Copies the files `names` of a folder to `url`, by default all. Commit files go last."""
    remote = _remote(url)
    names = list(_stamps(folder)) if names is None else names
    with _reaching(remote):
        for name in sorted(names, key=lambda name: name.endswith(_COMMIT_FILES)):
            with (folder / name).open("rb") as reader, (remote / name).open("wb") as writer:
                shutil.copyfileobj(reader, writer, _CHUNK_BYTES)


class _WorkingCopy:
    """A local folder whose changes are sent to the bucket that it was copied from."""

    def __init__(self, remote: Any, folder: Path, entries: Sequence[str]) -> None:
        self._remote = remote
        self._folder = folder
        patterns = [entry.partition("/")[0] for entry in entries]
        with _reaching(remote):
            folders, files = _listing(remote)
            own = {n for n in folders + files if any(fnmatch.fnmatch(n, p) for p in patterns)}
            names = [name for name in files if name in own]
            for top in own.intersection(folders):
                names += [f"{top}/{name}" for name in _files_under(remote / top)]
            _in_parallel(lambda name: _download(remote / name, folder / name), names)
            # Empty files stand for all else, so that `Outputs` can tell a foreign folder.
            for name in {*folders, *files} - own:
                if not name.startswith("."):
                    (folder / name).touch()
        self._uploaded = _stamps(folder)

    def upload_changes(self) -> None:
        """Writes in the order in which the files were written, and only then deletes."""
        stamps = _stamps(self._folder)
        changed = [name for name in stamps if stamps[name] != self._uploaded.get(name)]
        upload(self._folder, self._remote, sorted(changed, key=lambda name: stamps[name][1]))
        removed = self._uploaded.keys() - stamps.keys()
        with _reaching(self._remote):
            for name in sorted(removed, key=lambda name: not name.endswith(_COMMIT_FILES)):
                (self._remote / name).unlink(missing_ok=True)
        self._uploaded = stamps


_working_copies: list[_WorkingCopy] = []


def place_of(workdir: str | os.PathLike[str]) -> Path:
    """Returns the folder on this host that is a work directory, or that its copy goes to."""
    return _place_of_copy(_remote(workdir), "work") if is_bucket(workdir) else local_path(workdir)


@contextlib.contextmanager
def working_copy(url: Any, entries: Sequence[str], read_only: bool = False) -> Iterator[None]:
    """Holds a bucket's folder against other jobs, and copies it afresh to `place_of(url)`.

    Args:
      entries: glob patterns of what the job reads back.
      read_only: take no lock and send nothing back. Otherwise, changes go back at each `commit`
        and when the job ends well.
    """
    remote = _remote(url)
    folder = place_of(url)
    with contextlib.ExitStack() as stack:
        if not read_only:
            with _reaching(remote):
                stack.enter_context(lock_folder(remote))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        copy = _WorkingCopy(remote, folder, entries)
        if not read_only:
            logger.info("%s: working on a copy in %s.", remote, folder)
            _working_copies.append(copy)
            stack.callback(_working_copies.remove, copy)
        try:
            yield
        except FilitError as error:
            error.args = (str(error).replace(str(folder), str(remote)),)
            raise
        commit()


def commit() -> None:
    """Sends what has been saved to the work directory's bucket, if it is in one."""
    for copy in _working_copies:
        require_locks()
        copy.upload_changes()
