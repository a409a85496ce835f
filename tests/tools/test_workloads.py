import jax
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from filit_jax.config import preset
from tests import tiny
from tools import torch_baseline, workloads


def test_the_floor_counts_what_pytorch_counts():
    config = preset("small")
    config.generator.update(widths=(128, 64, 32, 16), strides=(8, 4, 2, 1))
    model, ours = workloads.random_model(config, 12), workloads.operations(config, 12)
    trainer = torch_baseline.Trainer("factored", model, workloads.random_vgg(config), learning=True)
    labels, images = torch.zeros(1, 64, 64, dtype=torch.long), torch.zeros(1, 3, 64, 64)

    def counted(function, *arguments):
        with FlopCounterMode(display=False) as counter:
            function(*arguments)
        return counter.get_total_flops()

    assert counted(torch_baseline.perceive, "vgg16", trainer.vgg, images, 3) == ours["vgg"]
    # The baseline also spends operations on the stem, and on box sums as if they were products.
    stem = 2 * 128 * (9 * (12 + 2) * 8 * 8 + 16)
    boxes = 18 * (256 * 8**2 + 192 * 16**2 + 96 * 32**2 + 48 * 64**2)
    noise = torch_baseline.random_noise(model.generator, labels)
    assert (
        counted(trainer.generate, labels, images[:, :2], noise) == ours["generator"] + stem + boxes
    )


def test_folding_takes_the_papers_discriminator_to_56_gflop():
    counts = workloads.operations(preset("paper"), 151)
    assert sum(counts[part] for part in ("encoder", "decoder", "head")) == pytest.approx(
        55.8e9, rel=2e-3
    )


@pytest.mark.parametrize("learning", [False, True])
def test_the_baselines_step_trains_what_ours_does(learning, base):
    trainer = torch_baseline.Trainer("figure", base, {}, learning)
    before = jax.tree.map(torch.clone, trainer.g)
    labels = torch.tensor(tiny.blocks().pairs[0].labels()[None, :, :16]).long()
    trainer.step(torch.rand(1, 3, 16, 16), labels, torch.zeros(1, 2, 16, 16))
    moved = jax.tree.map(lambda a, b: (a != b).reshape(len(a), -1).any(1), trainer.g, before)
    assert moved["params"]["to_rgb"]["bias"].all() != learning
    assert moved["modulation"]["stem"]["labels"].tolist() == [not learning] * 3 + [True]
