"""The feature discriminator's part in a step, against PyTorch's own chain rule."""

import functools

import jax
import numpy as np
import pytest
import torch
from torch.nn import functional

from filit_jax.training import devices
from filit_jax.training.step import gradients
from tests import oracle, tiny
from tools import torch_baseline, workloads


def feature_discriminator(params, vectors, images, real, labels):
    def conv(number, x):
        layer = params[f"Conv_{number}"]
        matrix = layer["kernel"].permute(0, 2, 3, 1).flatten(1)
        with torch.no_grad():
            right = functional.normalize(vectors[f"Conv_{number}"]["kernel"] @ matrix, dim=0)
            left = functional.normalize(matrix @ right, dim=0)
        kernel = layer["kernel"] / (left @ matrix @ right)
        return functional.conv2d(x, kernel, layer["bias"], padding="same")

    def score(number, h):
        step = 64 // h.shape[-1]
        table = params[f"classes{number}"] + params[f"shared{number}"]
        rows = table[labels[:, step // 2 :: step, step // 2 :: step]]
        return torch.einsum("bhwc,bchw->bhw", rows[..., 1:], h) + rows[..., 0]

    levels = []
    for x, reference in zip(
        *(torch_baseline.perceive("pyramid", {}, i, 3)[1:] for i in (images, real)), strict=True
    ):
        variance, mean = torch.var_mean(reference, (0, 2, 3), correction=0, keepdim=True)
        levels.append((x - mean) / (variance + variance.mean() / 10 + 1e-4).sqrt())
    act = functools.partial(functional.leaky_relu, negative_slope=0.2)
    h = functional.avg_pool2d(conv(1, act(conv(0, levels[0]))), 2)
    h = act(conv(3, act(h + conv(2, levels[1]))))
    return [score(0, h), score(1, act(functional.avg_pool2d(conv(4, h), 2)))]


def test_its_losses_and_gradients_equal_pytorchs():
    config = tiny.config(
        *("scale.size=64", "perceptual.level_weights=(1,1,1)", "runtime.precision=float32"),
        *("train.critic_weight=7", "train.perceptual_weight=10"),
    )
    model, batch = workloads.random_model(config, 4), workloads.make_batch(64, 4, 2)
    batch["lighting"] = np.float32([[1, -2, 0, 1], [0, 1, 2, -1]])
    step_config, state, constants = workloads.step_arguments(model, config, {})
    for table in (state.d["critic"][f"classes{number}"] for number in range(2)):
        table += np.random.default_rng(0).normal(0, 0.1, table.shape)
    step = jax.pmap(
        functools.partial(gradients, step_config),
        devices.AXIS,
        in_axes=(None, None, 0),
        out_axes=None,
    )
    g, d, _, terms = jax.device_get(step(state, constants, next(devices.prefetch([batch]))))

    real, (labels, positions, (_, maps)) = oracle.first_step(model, batch)
    trainer = torch_baseline.Trainer("factored", model, {}, learning=False)
    fake = trainer.generate(labels, positions, (torch.tensor(batch["lighting"]), maps))
    params, vectors = (torch_baseline.to_torch(t["critic"]) for t in (state.d, state.vectors["d"]))
    weights = [leaf.requires_grad_() for leaf in jax.tree.leaves(params)]

    def loss(images, target):
        scores = feature_discriminator(params, vectors, images, real, labels)
        return sum(
            functional.binary_cross_entropy_with_logits(s, torch.full_like(s, target)) / 2
            for s in scores
        )

    g_loss, d_loss = loss(fake, 1), loss(real, 1) + loss(fake.detach(), 0)
    assert terms["g_critic"] == pytest.approx(g_loss.item(), rel=1e-4)
    assert terms["d_critic"] == pytest.approx(d_loss.item(), rel=1e-4)
    for ours, total, leaves in (
        (g, trainer.g_loss(real, fake, labels) + 7 * g_loss, {n: trainer.g[n] for n in g}),
        (d["critic"], d_loss, weights),
    ):
        oracle.assert_same_gradient(ours, total, leaves, 2e-3)
