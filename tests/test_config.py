import re

import pytest

from filit_jax.api.settings import schedule_of
from filit_jax.config import flatten, override, preset, validate
from filit_jax.errors import FilitError
from tests import tiny


def test_values_are_read_by_their_settings_type():
    config = override(
        preset("paper"),
        [
            "train.steps=1_000",
            "train.g_rate=1",
            " train.flip = False",
            "generator.widths=8",
            "data.root=a=b",
        ],
    )
    assert (config.train.steps, config.train.g_rate, config.train.flip) == (1000, 1.0, False)
    assert (config.generator.widths, config.data.root) == ((8,), "a=b")
    assert override(config, ["train.steps=none"]).train.steps is None


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.batchsize=2", r"Did you mean train\.batch_size"),
        ("train.steps", "does not set"),
        ("train.steps=many", "train.steps takes a value like"),
        ("train.flip=maybe", "train.flip takes"),
        ("train.batch_size=0", "train.batch_size is 0"),
        ("train.g_rate=nan", "train.g_rate is nan"),
        ("train.ema_decay=1", "train.ema_decay is 1"),
        ("generator.widths=(8,'a')", "generator.widths is"),
        ("generator.widths=(8,4)", "one entry for each block"),
        ("generator.strides=(16,8,2,2,1)", "half of that"),
        ("scale.size=40", "multiple of 32"),
        ("scale.rule=crop", "Choose from shorter, squash"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(FilitError, match=message):
        validate(override(preset(), [setting]))


def test_the_papers_epochs_give_its_200_steps():
    config = preset("paper")
    assert schedule_of(config, "learn").step_count(20) == 200


def test_a_misspelt_key_in_a_config_file_is_an_error():
    with pytest.raises(AttributeError):
        preset().train.stpes = 1


def test_the_manual_lists_every_setting():
    listed = re.findall(r"`([a-z0-9_.]+)`", (tiny.ROOT / "docs/settings.md").read_text())
    assert {key for key in flatten(preset()) if key.rpartition(".")[2] not in listed} == set()
