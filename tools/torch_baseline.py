"""FILIT's networks and training step in PyTorch, as a yardstick for speed and for values.

It is what a careful port of the supplement would be: nothing is folded, and one batch of fakes
serves both players. It runs on our weights, as nested dicts of tensors from `to_torch`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from filit_jax.model.model import Model
from filit_jax.nets import Generator
from filit_jax.nets.perceptual import VGG_DEPTHS


def to_torch(tree: Any, device: str = "cpu") -> Any:
    """Copies nested arrays to tensors, with kernels as [O, C, k, k] in channels-last memory."""
    if isinstance(tree, dict):
        return {name: to_torch(value, device) for name, value in tree.items()}
    tensor = torch.tensor(np.asarray(tree), device=device)
    if tensor.ndim == 4:
        return tensor.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
    return tensor


def leaves(tree: Any) -> Iterator[Tensor]:
    """Yields the tensors of nested dicts."""
    for value in tree.values():
        yield from leaves(value) if isinstance(value, dict) else [value]


def _conv(layer: dict, x: Tensor) -> Tensor:
    return functional.conv2d(x, layer["kernel"], layer.get("bias"), padding="same")


def _activate(x: Tensor) -> Tensor:
    return functional.leaky_relu(x, 0.2)


def _double(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2)


def _rows(table: Tensor, labels: Tensor) -> Tensor:
    return functional.embedding(labels, table).permute(0, 3, 1, 2)


def _class_norm(
    shared: dict | None, tables: dict, x: Tensor, labels: Tensor, positions: Tensor
) -> Tensor:
    """CLADE's norm. `shared` holds its two convolutions of the positions, if it has them."""

    def term(name: str) -> Tensor:
        rows = _rows(tables[name], labels)
        if shared is None:
            return rows
        kernel = shared[f"{name}_position_weights"].view(1, 2, 1, 1)
        return rows * (1 + functional.conv2d(positions, kernel, shared[f"{name}_position_bias"]))

    return term("scale") * x + term("shift")


def _basic_block(
    form: str, shared: dict, tables: dict, x: Tensor, labels: Tensor, positions: Tensor
) -> Tensor:
    h = _activate(_class_norm(shared.get("norm"), tables["norm"], x, labels, positions))
    batch, channels, height, width = h.shape
    kernel = shared["taps"].reshape(9, channels).T
    kernel = (kernel - kernel.mean(1, keepdim=True)) / kernel.std(1, keepdim=True)
    scale, shift, bias = (
        _rows(tables["conv"][name], labels) for name in ("scale", "shift", "bias")
    )
    if form == "figure":
        filters = torch.einsum("bchw,ct->bchwt", scale, kernel) + shift[..., None]
        patches = functional.unfold(h, 3, padding=1).view(batch, channels, 9, height, width)
        filtered = torch.einsum("bchwt,bcthw->bchw", filters, patches)
    else:
        kernel = kernel.reshape(channels, 1, 3, 3)
        detail = functional.conv2d(h, kernel, padding=1, groups=channels)
        box = functional.conv2d(h, torch.ones_like(kernel), padding=1, groups=channels)
        filtered = scale * detail + shift * box
    return _conv(shared["pointwise"], filtered + bias + shared["bias"][:, None, None])


def generate(
    form: str,
    layout: Generator,
    variables: dict,
    labels: Tensor,
    positions: Tensor,
    noise: tuple[Tensor, Sequence[Tensor]],
    train: bool = False,
) -> Tensor:
    """Maps [B, H, W] labels and [B, 2, H, W] positions to [B, 3, H, W] pictures.

    `form` is "figure" for the per-pixel filters of Fig. S3, or "factored". `noise` is a [B, Z]
    vector and a [B, 1, h, w] map for each block.
    """
    params, tables, statistics = (variables[n] for n in ("params", "modulation", "batch_stats"))

    def at(x: Tensor, stride: int) -> Tensor:
        return x[..., stride // 2 :: stride, stride // 2 :: stride]

    def normalise(stored: dict, x: Tensor) -> Tensor:
        return functional.batch_norm(x, stored["mean"], stored["var"], training=train)

    stem = tables["stem"]["labels"]
    one_hot = _rows(torch.eye(len(stem), device=stem.device), at(labels, layout.strides[0]))
    x = _conv({"kernel": stem.permute(2, 0, 1).unflatten(2, (3, 3))}, one_hot)
    x = x + _conv(params["stem"]["positions"], at(positions, layout.strides[0]))
    x = x + _conv(params["stem"]["noise"], noise[0][:, :, None, None])
    for index, stride in enumerate(layout.strides):
        shared, own, stored = (tree[f"block{index}"] for tree in (params, tables, statistics))
        classes = at(labels, stride)
        places = at(positions, stride)
        if x.shape[-1] < classes.shape[-1]:
            x = _double(x)
        x = x + noise[1][index] * shared["noise_scale"][:, None, None]
        normalised = normalise(stored["first_statistics"], x)
        h = _basic_block(form, shared["first"], own["first"], normalised, classes, places)
        h = normalise(stored["second_statistics"], h)
        h = _basic_block(form, shared["second"], own["second"], h, classes, places)
        if "shortcut_norm" in own:
            x = _class_norm(
                shared.get("shortcut_norm"), own["shortcut_norm"], normalised, classes, places
            )
        x = h + _conv(shared["shortcut"], x)
    return torch.tanh(_conv(params["to_rgb"], _activate(x)))


def random_noise(layout: Generator, labels: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Samples the noise that `generate` takes."""
    batch, height, width = labels.shape
    maps = [
        torch.randn(batch, 1, height // s, width // s, device=labels.device) for s in layout.strides
    ]
    return torch.randn(batch, layout.noise_size, device=labels.device), maps


def discriminate(params: dict, vectors: dict, images: Tensor) -> Tensor:
    """Maps [B, 3, H, W] to logits [B, 1 + N, H, W], with one power iteration from `vectors`."""

    def conv(part: str, index: int, name: str, x: Tensor) -> Tensor:
        layer, vector = (tree[part][f"block{index}"].get(name) for tree in (params, vectors))
        if layer is None:
            return x
        matrix = layer["kernel"].permute(0, 2, 3, 1).flatten(1)
        with torch.no_grad():
            right = functional.normalize(vector["kernel"] @ matrix, dim=0)
            left = functional.normalize(matrix @ right, dim=0)
        return _conv({**layer, "kernel": layer["kernel"] / (left @ matrix @ right)}, x)

    x, levels = images, []
    for i in range(len(params["encoder"])):
        h = conv("encoder", i, "first", _activate(x) if i else x)
        h = functional.avg_pool2d(conv("encoder", i, "second", _activate(h)), 2)
        if i:
            x = h + functional.avg_pool2d(conv("encoder", i, "shortcut", x), 2)
        else:
            x = h + conv("encoder", i, "shortcut", functional.avg_pool2d(x, 2))
        levels.append(x)
    for i in range(len(params["decoder"])):
        if i:
            x = torch.cat([levels[-1 - i], x], 1)
        h = conv("decoder", i, "first", _double(_activate(x)))
        x = conv("decoder", i, "second", _activate(h)) + conv("decoder", i, "shortcut", _double(x))
    return functional.conv2d(x, params["head"]["weights"][:, :, None, None], params["head"]["bias"])


def perceive(network: str, params: dict, x: Tensor, levels: int) -> list[Tensor]:
    """Returns the pyramid's levels, or the first ReLU of each of VGG's stages."""
    features: list[Tensor] = []
    if network == "pyramid":
        for _ in range(levels):
            down, across = x.diff(dim=2, append=x[:, :, -1:]), x.diff(dim=3, append=x[..., -1:])
            features.append(
                functional.avg_pool2d(torch.cat([x, 2 * down.abs(), 2 * across.abs()], 1), 2)
            )
            x = features[-1][:, :3]
        return features
    for stage, depth in enumerate(VGG_DEPTHS[network][:levels], 1):
        for layer in range(1, depth + 1):
            if f"conv{stage}_{layer}" not in params:
                return features
            x = functional.relu(_conv(params[f"conv{stage}_{layer}"], x))
            if layer == 1:
                features.append(x)
        x = functional.max_pool2d(x, 2)
    return features


class Trainer:
    """Pre-trains `model` or, with `learning`, trains its last class's rows."""

    def __init__(
        self, form: str, model: Model, vgg: dict, learning: bool, device: str = "cpu"
    ) -> None:
        assert isinstance(model.generator, Generator)
        self.form = form
        self.model = model
        self.layout = model.generator
        self.learning = learning
        tensors = to_torch(model.tensors(), device)
        self.g = {name: tensors[name] for name in ("params", "modulation", "batch_stats")}
        self.d, self.vectors = (
            tensors["discriminator"]["params"],
            tensors["discriminator"]["vectors"],
        )
        self.vgg = to_torch(vgg, device)
        g_parts = ("modulation",) if learning else ("params", "modulation")
        d_parts = ("encoder", "head") if learning else ("encoder", "decoder", "head")
        self.g_leaves = [leaf.requires_grad_() for p in g_parts for leaf in leaves(self.g[p])]
        self.d_leaves = [leaf.requires_grad_() for p in d_parts for leaf in leaves(self.d[p])]
        self.g_optimiser = torch.optim.Adam(self.g_leaves, 1e-4, (0.0, 0.999), fused=True)
        self.d_optimiser = torch.optim.Adam(self.d_leaves, 4e-4, (0.0, 0.999), fused=True)

    def generate(self, labels: Tensor, positions: Tensor, noise: Any) -> Tensor:
        """Returns fakes, normalised by the batch's statistics unless it is learning."""
        return generate(self.form, self.layout, self.g, labels, positions, noise, not self.learning)

    def _towards_labels(self, logits: Tensor, labels: Tensor) -> Tensor:
        counts = torch.bincount(labels.flatten(), minlength=len(self.model.classes))
        counts[0] = 0
        weights = torch.where(counts > 0, labels.numel() / ((counts > 0).sum() * counts), 0)
        return (
            functional.cross_entropy(logits, labels + 1, reduction="none") * weights[labels]
        ).mean()

    def g_loss(self, real: Tensor, fake: Tensor, labels: Tensor) -> Tensor:
        """The adversarial loss, plus ten times the perceptual one."""
        network, weights = self.model.perceptual.network, self.model.perceptual.level_weights
        features = (perceive(network, self.vgg, images, len(weights)) for images in (real, fake))
        levels = zip(weights, *features, strict=True)
        distance = sum(weight * functional.l1_loss(a, b) for weight, a, b in levels)
        return (
            self._towards_labels(discriminate(self.d, self.vectors, fake), labels) + 10 * distance
        )

    def d_loss(self, real: Tensor, fake: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
        """The losses on the real and the fake, plus ten times LabelMix's under `mask`."""
        on_real, on_fake, on_mix = (
            discriminate(self.d, self.vectors, images)
            for images in (real, fake, torch.where(mask, real, fake))
        )
        return (
            self._towards_labels(on_real, labels)
            + functional.cross_entropy(on_fake, torch.zeros_like(labels))
            + 10 * functional.mse_loss(on_mix, torch.where(mask, on_real, on_fake))
        )

    def step(self, real: Tensor, labels: Tensor, positions: Tensor, bfloat16: bool = False) -> None:
        """Updates the generator, and then the discriminator on the same fakes."""
        device = labels.device
        mixed_precision = torch.autocast(device.type, torch.bfloat16, enabled=bfloat16)
        # Or a compiled loss would also compute the discriminator's gradient, only to drop it.
        for leaf in self.d_leaves:
            leaf.requires_grad_(False)
        with mixed_precision:
            fake = self.generate(labels, positions, random_noise(self.layout, labels))
            loss = self.g_loss(real, fake, labels)
        self.g_optimiser.zero_grad()
        loss.backward()
        if self.learning:
            for table in self.g_leaves:
                table.grad[:-1] = 0  # type: ignore[index]
        self.g_optimiser.step()

        for leaf in self.d_leaves:
            leaf.requires_grad_(True)
        with mixed_precision:
            coins = torch.rand(len(self.model.classes), device=device) < 0.5
            loss = self.d_loss(real, fake.detach(), labels, coins[labels][:, None])
        self.d_optimiser.zero_grad()
        loss.backward()
        self.d_optimiser.step()
