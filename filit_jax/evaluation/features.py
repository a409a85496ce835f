"""Inception's features of pictures, each computed once."""

import contextlib
import functools
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from filit_jax.errors import FilitError
from filit_jax.nets.inception import FEATURES, Inception
from filit_jax.nets.platforms import choose_ops
from filit_jax.tensors import digest, picture_hash
from filit_jax.training import devices
from filit_jax.weights.inception import load_inception

_CPU_BATCH = 8
_BATCH_PER_ACCELERATOR = 32
_STANDARD_SIZE = 299


def resize_bilinearly(picture: np.ndarray, size: int) -> np.ndarray:
    """Maps [H, W, 3] to float32 [size, size, 3] as pytorch-fid does, without antialiasing."""
    resized = picture.astype(np.float32)
    for _ in range(2):
        length = len(resized)
        sources = np.clip((np.arange(size) + 0.5) * length / size - 0.5, 0, length - 1)
        low = sources.astype(int)
        share = (sources - low).astype(np.float32)[:, None, None]
        resized = (1 - share) * resized[low] + share * resized[np.minimum(low + 1, length - 1)]
        resized = resized.swapaxes(0, 1)
    return resized


@functools.partial(jax.jit, static_argnames=("fid", "by_cell"))
def _features(fid: bool, params: dict, pictures: jax.Array, by_cell: bool = False) -> Any:
    network = Inception(fid, choose_ops("float32", train=True))
    return network.apply({"params": params}, pictures / 127.5 - 1, by_cell)


def _is_damaged(path: Path) -> bool:
    """Whether a cache was cut short or overwritten. It reads only the file's first pages."""
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as store:
            store.execute("SELECT name FROM sqlite_master")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return False


@contextlib.contextmanager
def _store(path: Path | None) -> Iterator[sqlite3.Connection]:
    try:
        if path and _is_damaged(path):
            path.unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(path or ":memory:", timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")
            yield store
    except sqlite3.Error as error:
        raise FilitError(f"{path}: {error}. It is only a cache, and can be deleted.") from error


class Embedder:
    """Inception from a hub name or a file, looking at pictures of `size` x `size`.

    Attributes:
      suffix: added to its scores' names, as in "FID-tv"; empty only for the standard protocol.
      protocol: all that decides a feature.
    """

    def __init__(self, source: str, size: int) -> None:
        weights = load_inception(source)
        self._fid = weights.fid
        self._params = devices.replicate(weights.params)
        self._params_on = {d: devices.replica(self._params, d) for d in jax.local_devices()}
        count = jax.local_device_count()
        on_cpu = jax.default_backend() == "cpu"
        self._batch_size = count * (-(-_CPU_BATCH // count) if on_cpu else _BATCH_PER_ACCELERATOR)
        self.size = size
        kind = "" if weights.canonical else "other" if weights.fid else "tv"
        kind += "" if size == _STANDARD_SIZE else str(size)
        self.suffix = f"-{kind}" if kind else ""
        self.protocol = {
            "network": "Inception v3, " + ("the FID variant" if weights.fid else "torchvision's"),
            "canonical_weights": weights.canonical,
            "weights_sha256": digest(weights.params),
            "resize": f"bilinear to {size} x {size}, without antialiasing",
        }
        self._salt = digest({}, self.protocol)

    def cells(self, picture: np.ndarray) -> jax.Array:
        """Maps uint8 [H, W, 3] to `Inception`'s features by cell, on JAX's default device."""
        device = jax.config.jax_default_device or jax.local_devices()[0]  # type: ignore[attr-defined]
        square = resize_bilinearly(picture, self.size)
        return _features(self._fid, self._params_on[device], square[None], by_cell=True)[0]

    def embed(self, pictures: Iterable[np.ndarray], cache: Path | None = None) -> np.ndarray:
        """Maps uint8 [H, W, 3] pictures of any sizes to float32 [N, 2048], holding few at a time.

        `cache` is a file that keeps features under their pictures' hashes.
        """
        keys = []
        found: dict[bytes, bytes] = {}
        waiting: dict[bytes, np.ndarray] = {}
        with _store(cache) as store:

            def flush() -> None:
                batch = np.zeros((self._batch_size, self.size, self.size, 3), np.float32)
                batch[: len(waiting)] = list(waiting.values())
                rows = np.asarray(_features(self._fid, self._params, devices.split(batch)))
                fresh = {key: row.tobytes() for key, row in zip(waiting, rows, strict=False)}
                with store:
                    store.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", fresh.items())
                found.update(fresh)
                waiting.clear()

            for picture in pictures:
                keys.append(picture_hash(picture, self._salt))
                query = store.execute("SELECT key, value FROM features WHERE key = ?", keys[-1:])
                found.update(query.fetchall())
                if keys[-1] not in found:
                    waiting[keys[-1]] = resize_bilinearly(picture, self.size)
                if len(waiting) == self._batch_size:
                    flush()
            if waiting:
                flush()
        return np.frombuffer(b"".join(found[key] for key in keys), np.float32).reshape(-1, FEATURES)
