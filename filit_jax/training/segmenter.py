"""Training the segmenter that mIoU and accuracy come from, on real photos alone."""

import dataclasses
import functools
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from ml_collections import ConfigDict

from filit_jax.compilation import bounded_jit
from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.scale import Scale, resize_labels, resize_photo
from filit_jax.data.views import open_views
from filit_jax.model.tensors import digest
from filit_jax.nets import initial
from filit_jax.nets.compute import Compute, choose_compute
from filit_jax.nets.segmenter import UNet
from filit_jax.training import devices, loop, losses
from filit_jax.training.gradients import example_keys
from filit_jax.training.job import open_job
from filit_jax.training.step import loss_report
from filit_jax.training.workdir import fingerprint

_RATE = 4e-3
_JITTER = 0.15


@struct.dataclass
class _State:
    step: Any
    params: dict
    optimiser: Any


def _optimiser(steps: int) -> optax.GradientTransformation:
    rate = optax.warmup_cosine_decay_schedule(_RATE / 20, _RATE, steps // 20, steps)
    return optax.adamw(rate, b2=0.99, weight_decay=0.05)


@functools.lru_cache(maxsize=2)
def _parallel_step(network: UNet, steps: int) -> Any:
    def step(state: _State, batch: dict) -> tuple[_State, Any]:
        labels = batch["labels"]
        keys = example_keys(jax.random.key(state.step), len(labels))
        gain, shift = _JITTER * jax.vmap(lambda k: jax.random.normal(k, (2, 1, 1, 1)), 0, 1)(keys)
        photos = (batch["photos"] / 127.5 - 1) * jnp.exp(gain) + shift
        # Halfway to class balance: mIoU counts rare classes fully, and accuracy hardly at all.
        weights = losses.balanced_weights(labels, network.classes, devices.AXIS)
        weights = (weights + losses.mask_weights(labels > 0, devices.AXIS)) / 2

        def loss(params: dict) -> jax.Array:
            logits: Any = network.apply({"params": params}, photos)
            return losses.cross_entropy(logits, labels, weights, jnp.ones(network.classes, bool))

        value, gradients = jax.lax.pmean(jax.value_and_grad(loss)(state.params), devices.AXIS)
        updates, optimiser = _optimiser(steps).update(gradients, state.optimiser, state.params)
        params: Any = optax.apply_updates(state.params, updates)
        return _State(state.step + 1, params, optimiser), loss_report({"segmenter": value})

    return jax.pmap(step, devices.AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0)


@functools.partial(bounded_jit, static=1)
def _labels(network: UNet, params: dict, picture: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        logits: Any = network.apply({"params": params}, picture[None] / 127.5 - 1)
    return 1 + logits[0, ..., 1:].argmax(-1)


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedSegmenter:
    """An `evaluation.segmentation.Segmenter`. It leaves out the pairs named in `skipped`."""

    network: UNet
    params: dict
    scale: Scale
    protocol: dict[str, Any]
    skipped: Collection[str] = ()

    def segment(self, place: str, name: str, picture: np.ndarray) -> np.ndarray | None:
        """Maps uint8 [H, W, 3] to [H, W] classes, none of them "unlabelled"."""
        if name in self.skipped:
            return None
        height, width = shape = self.scale.shape(*picture.shape[:2])
        # Each new shape compiles.
        multiple = np.lcm(2**self.network.halvings, self.scale.size // 2)
        padding = (0, -height % multiple), (0, -width % multiple), (0, 0)
        found = _labels(
            self.network, self.params, np.pad(resize_photo(picture, shape), padding, "edge")
        )
        return resize_labels(np.asarray(found)[:height, :width], picture.shape[:2])


def train_segmenter(
    dataset: Dataset, scale: Scale, config: ConfigDict, folder: Path
) -> TrainedSegmenter:
    """Trains by `config.evaluation.segmenter` in a job under `folder`, which it resumes."""
    section = config.evaluation.segmenter
    scale = Scale(size := min(section.size, scale.size), scale.rule)
    # Down to 4 x 4, or as far as the size divides.
    halvings = max(0, min(size.bit_length() - 3, (size & -size).bit_length() - 1))
    compute = choose_compute(config.runtime.precision)
    network = UNet(section.width, halvings, len(dataset.classes), compute)
    settings = {**section, **dataclasses.asdict(scale), "data": fingerprint(dataset)}
    images = np.zeros((1, size, size, 3), np.float32)
    params = initial.draw(lambda key: network.init(key, images), np.random.default_rng(0))["params"]
    state = _State(np.int32(0), params, initial.zeros(_optimiser(section.steps).init, params))
    with open_job(folder / digest({}, settings)[:12]) as job, open_views(dataset, scale) as views:
        state, batch_size = job.resume(state, settings, section.batch_size)
        if todo := range(int(state.step), section.steps):
            crops, step = (
                Crops(views, size, 0, flip_table(dataset)),
                _parallel_step(network, todo.stop),
            )
            with crops.batches(
                batch_size, todo, devices.shard(), config.runtime.workers
            ) as batches:
                state = loop.run(
                    step, state, batches, todo, "evaluation.segmenter", job.hooks(config)
                )
    protocol = {
        "network": "a U-Net trained on real training photos",
        "sha256": digest(state.params),
        "photos": len({pair.checksum for pair in dataset.pairs}),
        **section,
        "size": size,
    }
    network = network.clone(compute=Compute())
    return TrainedSegmenter(network, jax.device_put(state.params), scale, protocol)
