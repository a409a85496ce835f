"""The segmenter that mIoU and accuracy come from: a small classifier of Inception's features.

No loss uses Inception, and the classifier is fitted to real photos alone. It therefore knows a
class by its look, and flat paint in the class's usual colour does not fool it.
"""

import dataclasses
import functools
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy
from flax import linen as nn
from flax import traverse_util

from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import Scale
from filit_jax.data.views import spread, view_of
from filit_jax.evaluation.features import Embedder
from filit_jax.files import write_atomically
from filit_jax.methods.filit.transfer import representatives
from filit_jax.nets.inception import cell_centres, interpolation
from filit_jax.progress import track
from filit_jax.tensors import digest, named, picture_hash
from filit_jax.training.workdir import fingerprint

# Each cell is trained on about this often, up to a number of cells that takes 2 GB.
_EPOCHS = 3
_MOST_CELLS = 1_000_000
_BATCH_SIZE = 512
_RATE = 3e-3
_DROPOUT = 0.2


@dataclasses.dataclass(frozen=True)
class SegmenterOptions:
    """The settings `evaluation.segmenter`."""

    photos: int
    steps: int
    width: int


class Classifier(nn.Module):
    """Maps each cell's features [..., F] to logits [..., classes]."""

    width: int
    classes: int

    @nn.compact
    def __call__(self, features: jax.Array, train: bool = False) -> jax.Array:
        dense = functools.partial(nn.Dense, precision="highest")
        x = nn.LayerNorm(use_bias=False, use_scale=False)(features.astype(jnp.float32))
        x = nn.Dropout(_DROPOUT, deterministic=not train)(x)
        return dense(self.classes)(nn.relu(dense(self.width)(x)))


@functools.partial(jax.jit, static_argnums=0)
def _logits(classifier: Classifier, params: dict, features: jax.Array) -> Any:
    return classifier.apply({"params": params}, features)


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedSegmenter:
    """An `evaluation.segmentation.Segmenter`. It leaves out the pairs named in `skipped`."""

    embedder: Embedder
    classifier: Classifier
    params: dict
    protocol: dict[str, Any]
    skipped: Collection[str] = ()
    # A method that forgets nothing draws the same pictures after every task.
    _seen: dict[bytes, bytes] = dataclasses.field(default_factory=dict, init=False)

    def segment(self, place: str, name: str, picture: np.ndarray) -> np.ndarray | None:
        """Maps uint8 [H, W, 3] to [H, W] classes, none of them "unlabelled"."""
        if name in self.skipped:
            return None
        key = picture_hash(picture)
        if key not in self._seen:
            self._seen[key] = zlib.compress(self._labels(picture).tobytes())
        return np.frombuffer(zlib.decompress(self._seen[key]), np.int32).reshape(picture.shape[:2])

    def _labels(self, picture: np.ndarray) -> np.ndarray:
        logits = np.asarray(_logits(self.classifier, self.params, self.embedder.cells(picture)))
        # Only a class that wins some cell is interpolated, so time does not grow with the classes.
        candidates = 1 + np.unique(logits[..., 1:].argmax(-1))
        centres = cell_centres(len(logits)) / self.embedder.size
        down, across = (interpolation(centres, (np.arange(n) + 0.5) / n) for n in picture.shape[:2])
        planes = down @ np.moveaxis(logits[..., candidates], -1, 0) @ across.T
        return candidates[planes.argmax(0)].astype(np.int32)


def _training_cells(
    dataset: Dataset, scale: Scale, embedder: Embedder, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the features [K, F] and the classes [K] of about `count` of the photos' cells.

    A class's share of the sample follows the root of its area. That lies between equal shares,
    which suit mIoU, and shares by area, which suit accuracy.
    """
    random = np.random.default_rng(seed)
    pixels = np.asarray(dataset.pixels.sum(axis=0), float).ravel()
    areas = pixels / pixels.sum()
    weights = 1 / np.sqrt(np.maximum(areas, 1e-9))
    weights[0] = 0
    cells_per_photo = weights * count / len(dataset) / max(weights @ areas, 1e-9)
    features = []
    classes = []
    for pair in track("Fitting the segmenter", dataset.pairs):
        photo, labels = view_of(pair.photo(), pair.labels(), scale)
        cells = np.asarray(embedder.cells(photo), np.float16)
        centres = cell_centres(len(cells)) / embedder.size
        shown = labels[np.ix_(*((centres * side).astype(int) for side in labels.shape))]
        kept = random.random(shown.shape) < cells_per_photo[shown] / shown.size
        features.append(cells[kept])
        classes.append(shown[kept])
    return np.concatenate(features), np.concatenate(classes).astype(np.int32)


def _fit(
    classifier: Classifier, features: np.ndarray, classes: np.ndarray, steps: int, seed: int
) -> dict:
    rate = optax.warmup_cosine_decay_schedule(_RATE / 20, _RATE, steps // 20, steps)
    optimiser = optax.adamw(rate, b2=0.99, weight_decay=0.05)

    def loss(params: dict, x: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        logits: Any = classifier.apply({"params": params}, x, train=True, rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    @jax.jit
    def step(params: Any, moments: Any, x: jax.Array, y: jax.Array, count: int) -> tuple:
        gradients = jax.grad(loss)(params, x, y, jax.random.key(count))
        updates, moments = optimiser.update(gradients, moments, params)
        return optax.apply_updates(params, updates), moments

    params = jax.jit(classifier.init)(jax.random.key(seed), features[:1])["params"]
    moments = optimiser.init(params)
    random = np.random.default_rng(seed)
    for count in range(steps if len(classes) else 0):
        batch = random.integers(len(classes), size=_BATCH_SIZE)
        params, moments = step(params, moments, features[batch], classes[batch], count)
    return jax.device_get(params)


def train_segmenter(
    dataset: Dataset,
    scale: Scale,
    embedder: Embedder,
    options: SegmenterOptions,
    folder: Path,
    seed: int = 0,
) -> TrainedSegmenter:
    """Fits it to the photos as a model of `scale` sees them, unless `folder` has it already."""
    chosen = sorted({*spread(len(dataset), options.photos), *representatives(dataset)})
    dataset = dataset.select(chosen)
    classifier = Classifier(options.width, len(dataset.classes))
    facts = [dataclasses.asdict(options), dataclasses.asdict(scale), embedder.protocol, seed]
    path = folder / f"{digest({}, [*facts, fingerprint(dataset)])[:12]}.safetensors"
    try:
        params = traverse_util.unflatten_dict(safetensors.numpy.load_file(path), sep="/")
    except (FileNotFoundError, safetensors.SafetensorError):
        count = min(options.steps * _BATCH_SIZE // _EPOCHS, _MOST_CELLS)
        features, classes = _training_cells(dataset, scale, embedder, count, seed)
        params = _fit(classifier, features, classes, options.steps, seed)
        write_atomically(path, safetensors.numpy.save(named(params)))
    protocol = {
        "network": "a classifier of Inception's features, fitted to real training photos",
        "sha256": digest(params),
        **dataclasses.asdict(options),
        "photos": len(dataset),
    }
    return TrainedSegmenter(embedder, classifier, params, protocol)
