"""Writing files whole or not at all, and where caches live."""

import json
import os
import re
import uuid
from pathlib import Path
from typing import Any

import platformdirs

from filit_jax.errors import FilitError

# `Path` collapses "gs://bucket" to "gs:/bucket". A one-letter scheme is a Windows drive.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:[/\\]")


def local_path(path: str | os.PathLike[str]) -> Path:
    """Returns a user's path with `~` expanded, or refuses it if it is a URL."""
    text = os.fspath(path)
    if _URL.match(text):
        raise FilitError(f"{text}: is a URL. Give a local or mounted path.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 - `Path`'s raises for an unknown user.


def cache_folder(name: str) -> Path:
    """Returns a private folder for things that can be made again, under `FILIT_CACHE` if set."""
    folder = Path(os.environ.get("FILIT_CACHE") or platformdirs.user_cache_dir("filit_jax")) / name
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise FilitError(
            f"{folder}: {error.strerror}. Set FILIT_CACHE to a writable folder."
        ) from error
    return folder


def write_atomically(path: Path, content: bytes) -> None:
    """Writes `content` so that a crash or a full disk leaves whatever was at `path` whole."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FilitError(f"{path}: cannot be written: {error.strerror}.") from error


def write_json(path: Path, content: Any) -> None:
    """Writes `content` atomically, indented."""
    write_atomically(path, json.dumps(content, indent=2).encode())
