"""Holding a folder against other jobs, with nothing but a file that is written again and again.

Buckets, gcsfuse and Lustre have no `flock`. The lock file therefore names its holder, who rewrites
it every few seconds. A lock that has stopped changing is free, so a job that was killed on another
host cannot keep a folder for good. No two hosts' clocks are ever compared.
"""

import contextlib
import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from filit_jax.errors import FilitError
from filit_jax.files import real_path, write_atomically, writing

logger = logging.getLogger(__name__)

LOCK_NAME = ".lock"
RENEWAL_SECONDS = 5.0
EXPIRY_SECONDS = 90.0  # A mount may show a file as it was a minute ago.
_POLL_SECONDS = 0.25


def _start_time(pid: int) -> float | None:
    """Returns when a process of this host began, or None if it has ended."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process.create_time()
    return None


class _Lock:
    """The lock of a folder, which is a `pathlib.Path` or a bucket's `epath.Path`."""

    def __init__(self, folder: Any) -> None:
        self.folder = folder
        self._file = folder / LOCK_NAME
        self._holder = {"job": uuid.uuid4().hex, "host": socket.gethostname(), "pid": os.getpid()}
        self._place = str(real_path(folder) if isinstance(folder, Path) else folder)
        self._renewals = 0
        self._watched = ""
        self.released = threading.Event()

    def _read(self) -> dict[str, Any]:
        """Returns the holder, or nothing if the file names none."""
        try:
            holder = json.loads(self._file.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        return holder if isinstance(holder, dict) and self._holder.keys() <= holder.keys() else {}

    def _content(self) -> bytes:
        self._renewals += 1
        more = {
            "started": _start_time(os.getpid()),
            "place": self._place,
            "renewals": self._renewals,
        }
        return json.dumps(self._holder | more).encode()

    def _create(self) -> bool:
        """Makes the lock file, unless there is one."""
        if not isinstance(self.folder, Path):  # `epath` has no exclusive write.
            if not self._file.exists():
                self._file.write_bytes(self._content())
            return self.is_ours()
        try:
            with self._file.open("xb") as file:
                file.write(self._content())
        except FileExistsError:
            return False
        return True

    def _is_abandoned(self) -> bool:
        holder = self._read()
        if holder.get("host") == self._holder["host"]:
            started = _start_time(holder["pid"])
            if started is None:
                return True
            # Otherwise the number has gone to another process, or the folder is a copy.
            if (started, self._place) == (holder.get("started"), holder.get("place")):
                return False
        if holder and holder["job"] != self._watched:
            self._watched = holder["job"]
            logger.info("%s: is locked by a job on %s. Waiting.", self.folder, holder["host"])
        # An empty file was released, unless it is being written this very moment.
        deadline = time.monotonic() + (EXPIRY_SECONDS if holder else _POLL_SECONDS)
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            if self._read() != holder or not self._file.exists():
                return False
        return True

    def is_ours(self) -> bool:
        """Whether this job is the last that took the lock."""
        return self._read().get("job") == self._holder["job"]

    def acquire(self) -> bool:
        """Takes the lock, unless a running job has it."""
        if self._create():
            return True
        # A file that has gone since was released, and the next one may be another job's.
        if self._file.exists() and self._is_abandoned():
            self._file.unlink(missing_ok=True)
        return self._create()

    def renew_until_released(self) -> None:
        """Is the work of a thread. It never takes the lock back from another job."""
        while not self.released.wait(RENEWAL_SECONDS):
            with contextlib.suppress(Exception):  # A full disk or a network fault may pass.
                if not self.is_ours():
                    continue
                if isinstance(self.folder, Path):
                    write_atomically(self._file, self._content())
                else:
                    self._file.write_bytes(self._content())  # An object appears whole.

    def release(self, leave_file: bool) -> None:
        """Empties or removes the lock file. Both work on a full disk."""
        with contextlib.suppress(Exception):  # It expires anyway.
            if not self.is_ours():
                return
            if leave_file:
                self._file.write_bytes(b"")
            else:
                self._file.unlink()


_held: list[_Lock] = []


@contextlib.contextmanager
def lock_folder(folder: Any, wait: bool = False) -> Iterator[None]:
    """Holds `folder` against other jobs. If one has it, this waits or raises FilitError."""
    lock = _Lock(folder)
    with writing(folder):
        if isinstance(folder, Path):
            real_path(folder).mkdir(parents=True, exist_ok=True)
        while not lock.acquire():
            if not wait:
                raise FilitError(f"{folder}: another job is using this work directory.")
            time.sleep(_POLL_SECONDS)
    renewer = threading.Thread(target=lock.renew_until_released, daemon=True)
    renewer.start()
    _held.append(lock)
    try:
        yield
    finally:
        _held.remove(lock)
        lock.released.set()
        renewer.join()
        # A job's folder is recognised by the file even if the job wrote little else. Those that
        # queue for a lock need it gone, since only creating it has one winner for certain.
        lock.release(leave_file=isinstance(folder, Path) and not wait)


def require_locks() -> None:
    """Raises FilitError if another job has taken a folder from this one. Call it before a save.

    That happens when two jobs start in the same instant, or after this one was suspended.
    """
    for lock in _held:
        if not lock.is_ours():
            raise FilitError(f"{lock.folder}: another job has taken over, so this one stops.")
