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

from filit_jax.compilation import bounded_jit
from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.scale import Scale, resize_labels, resize_photo
from filit_jax.data.views import open_views
from filit_jax.methods.filit import losses
from filit_jax.methods.filit.extras.masking import mask_weights
from filit_jax.nets import initial
from filit_jax.nets.ops import Ops
from filit_jax.nets.platforms import choose_ops
from filit_jax.nets.segmenter import UNet
from filit_jax.tensors import digest
from filit_jax.training import devices
from filit_jax.training.driver import open_driver
from filit_jax.training.method import example_keys
from filit_jax.training.options import Runtime, Workdir
from filit_jax.training.step import loss_metrics
from filit_jax.training.workdir import fingerprint

_CHECKPOINT_EVERY = 500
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
        keys = example_keys(jax.random.key(state.step), len(labels), devices.AXIS)
        gain, shift = _JITTER * jax.vmap(lambda k: jax.random.normal(k, (2, 1, 1, 1)), 0, 1)(keys)
        photos = (batch["photos"] / 127.5 - 1) * jnp.exp(gain) + shift
        # The mean of class-balanced weights, for mIoU, and of uniform ones, for accuracy.
        weights = losses.class_balance(labels, network.classes, devices.AXIS, network.ops)
        weights = (weights + mask_weights(labels > 0, devices.AXIS)) / 2

        def loss(params: dict) -> jax.Array:
            logits: Any = network.apply({"params": params}, photos)
            return losses.cross_entropy(logits, labels, weights)

        value, gradients = jax.lax.pmean(jax.value_and_grad(loss)(state.params), devices.AXIS)
        updates, optimiser = _optimiser(steps).update(gradients, state.optimiser, state.params)
        params: Any = optax.apply_updates(state.params, updates)
        return _State(state.step + 1, params, optimiser), loss_metrics({"segmenter": value})

    return jax.pmap(step, devices.AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0)


@functools.partial(bounded_jit, static=1)
def _labels(network: UNet, params: dict, picture: jax.Array) -> jax.Array:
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
    _placed: dict = dataclasses.field(default_factory=dict, init=False)

    def _params_on_device(self) -> dict:
        """Scoring calls this from a thread for each device, with that device as JAX's default."""
        device = jax.config.jax_default_device  # type: ignore[attr-defined]
        if device not in self._placed:
            self._placed[device] = jax.device_put(self.params)
        return self._placed[device]

    def segment(self, place: str, name: str, picture: np.ndarray) -> np.ndarray | None:
        """Maps uint8 [H, W, 3] to [H, W] classes, none of them "unlabelled"."""
        if name in self.skipped:
            return None
        height, width = shape = self.scale.shape(*picture.shape[:2])
        # Padded to a few shapes, since each new one is compiled.
        multiple = np.lcm(2**self.network.halvings, self.scale.size // 2)
        padding = (0, -height % multiple), (0, -width % multiple), (0, 0)
        padded = np.pad(resize_photo(picture, shape), padding, "edge")
        found = _labels(self.network, self._params_on_device(), padded)
        return resize_labels(np.asarray(found)[:height, :width], picture.shape[:2])


@dataclasses.dataclass(frozen=True)
class SegmenterOptions:
    """The settings `evaluation.segmenter`."""

    batch_size: int
    size: int
    steps: int
    width: int


def train_segmenter(
    dataset: Dataset, scale: Scale, options: SegmenterOptions, runtime: Runtime, folder: Path
) -> TrainedSegmenter:
    """Trains in a work directory under `folder`, where it resumes any run with these settings."""
    size = min(options.size, scale.size)
    scale = Scale(size, scale.rule)
    # Down to 4 x 4, or as far as the size divides.
    halvings = max(0, min(size.bit_length() - 3, (size & -size).bit_length() - 1))
    ops = choose_ops(runtime.precision, train=True)
    network = UNet(options.width, halvings, len(dataset.classes), ops)
    settings = dataclasses.asdict(options) | dataclasses.asdict(scale)
    settings["data"] = fingerprint(dataset)
    images = np.zeros((1, size, size, 3), np.float32)
    params = initial.init_params(network, np.random.default_rng(0), images)
    state = _State(np.int32(0), params, initial.zeros(_optimiser(options.steps).init, params))
    workdir = Workdir(folder / digest({}, settings)[:12], settings, _CHECKPOINT_EVERY)
    with (
        open_driver(state, options.steps, options.batch_size, workdir) as driver,
        open_views(dataset, scale) as views,
    ):
        crops = Crops(views, size, 0, flip_table(dataset))
        step = _parallel_step(network, options.steps)
        state = driver.run(step, crops, "evaluation.segmenter", runtime)
    protocol = {
        "network": "a U-Net trained on real training photos",
        "sha256": digest(state.params),
        "photos": len({pair.checksum for pair in dataset.pairs}),
        **dataclasses.asdict(options),
        "size": size,
    }
    return TrainedSegmenter(network.clone(ops=Ops()), state.params, scale, protocol)
