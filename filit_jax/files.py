"""Users' paths, writing files whole or not at all, and where caches live."""

import contextlib
import json
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from filit_jax.errors import FilitError

# `Path` collapses "gs://bucket" to "gs:/bucket". A one-letter scheme is a Windows drive.
_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+):[/\\]/?(?P<rest>.*)", re.DOTALL)
_MAX_NAME_BYTES = 255


def local_path(path: str | os.PathLike[str]) -> Path:
    """Returns a user's path with `~` expanded. Refuses a URL, or a name that no file can have."""
    if not isinstance(path, str | os.PathLike):
        raise FilitError(f"A path is needed, not a {type(path).__name__}.")
    text = os.fspath(path)
    if url := _URL.match(text):
        raise FilitError(
            f"{url['scheme']}://{url['rest']}: is a URL. Give a local or mounted path."
        )
    if "\0" in text:
        raise FilitError(f"{text!r}: a path cannot hold a null character.")
    if any(len(os.fsencode(name)) > _MAX_NAME_BYTES for name in Path(text).parts):
        raise FilitError(f"{text}: a name in it is too long. The limit is {_MAX_NAME_BYTES} bytes.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 - `Path`'s raises for an unknown user.


def real_path(path: str | os.PathLike[str]) -> Path:
    """Returns `local_path(path)`, made absolute and with its symbolic links followed."""
    return Path(os.path.realpath(local_path(path)))  # `Path.resolve` raises for a loop of links.


def cache_root() -> Path:
    """Returns where the caches lie, and makes nothing."""
    return local_path(os.environ.get("FILIT_CACHE") or platformdirs.user_cache_dir("filit_jax"))


def cache_folder(name: str) -> Path:
    """Returns a private folder for things that can be made again, under `FILIT_CACHE` if set."""
    folder = cache_root() / name
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise FilitError(
            f"{folder}: {error.strerror}. Set FILIT_CACHE to a writable folder."
        ) from error
    return folder


@contextlib.contextmanager
def temporary_cache(copied: str) -> Iterator[None]:
    """Leaves the cache as it is, by using a temporary one with a copy of the folder `copied`."""
    previous = os.environ.get("FILIT_CACHE")
    with tempfile.TemporaryDirectory() as temporary:
        with contextlib.suppress(OSError):
            shutil.copytree(cache_root() / copied, Path(temporary, copied))
        os.environ["FILIT_CACHE"] = temporary
        try:
            yield
        finally:
            if previous is None:
                del os.environ["FILIT_CACHE"]
            else:
                os.environ["FILIT_CACHE"] = previous


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Reports an OSError as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise FilitError(f"{path}: cannot be written: {error.strerror}.") from error


def refuse_read_only(path: Path) -> None:
    """Raises FilitError if the file is read-only. Renaming another over it would not notice."""
    # The mode is looked at too, because root has access to everything.
    if not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK):
        raise FilitError(f"{path}: is read-only, so it is not replaced.")


def _copy_permissions(source: Path, target: Path) -> None:
    status = source.stat()
    # Only root may give a file away, only a member may give it to a group, and Windows has neither.
    for owner in ((-1, status.st_gid), (status.st_uid, -1)):
        with contextlib.suppress(OSError, AttributeError):
            os.chown(target, *owner)
    with contextlib.suppress(PermissionError):  # Some mounted file systems have no modes.
        target.chmod(stat.S_IMODE(status.st_mode))


def write_atomically(path: Path, content: bytes) -> None:
    """Writes `content` so that a crash or a full disk leaves whatever was at `path` whole.

    A replaced file keeps its permissions, and a read-only one is refused. A path that a user chose
    goes through `outputs.Outputs` first.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                if path.exists():
                    refuse_read_only(path)
                    _copy_permissions(path, partial)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Writes `content` atomically, indented."""
    write_atomically(path, json.dumps(content, indent=2).encode())


def read_json_object(path: Path) -> dict[str, Any]:
    """Returns the JSON object in a file, or an empty one if the file is absent or holds none."""
    try:
        with path.open(encoding="utf-8") as file:
            content = json.load(file)
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}
