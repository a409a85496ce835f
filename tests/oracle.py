"""Handing a step's inputs to the PyTorch baseline, and comparing its results with ours."""

import jax
import numpy as np
import torch

from tests import tiny
from tools import torch_baseline


def tensor(array):
    """[B, H, W, C] as [B, C, H, W]."""
    return torch.tensor(np.array(array)).permute(0, 3, 1, 2)


def inputs(labels, positions, noise):
    """The generator's inputs, as the baseline takes them."""
    their_noise = torch.tensor(np.array(noise.vector)), [tensor(m) for m in noise.maps]
    return torch.tensor(labels).long(), tensor(positions), their_noise


def first_keys():
    """The keys of the noise and of LabelMix in the first step, with the seed 0."""
    return jax.random.split(jax.random.fold_in(jax.random.key(0), 0))


def first_step(model, batch):
    """Returns the photos and the generator's inputs in that step."""
    count, height, width = batch["labels"].shape
    keys = jax.vmap(jax.random.fold_in, (None, 0))(first_keys()[0], np.arange(count))
    noise = model.generator.sample_noise(keys, height, width)
    return tensor(batch["photos"]) / 127.5 - 1, inputs(batch["labels"], batch["positions"], noise)


def assert_same_gradient(ours, loss, weights, tolerance=1e-3):
    """Holds `ours` equal to the gradient of `loss` by a tree of tensors."""
    theirs = torch.autograd.grad(loss, jax.tree.leaves(weights))
    ours = jax.tree.leaves(torch_baseline.to_torch(ours))
    tiny.assert_close([x.numpy() for x in ours], [x.numpy() for x in theirs], tolerance, 1e-5)
