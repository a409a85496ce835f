"""Every setting with its default, the presets, and the checks that run before any work starts."""

import ast
import copy
import difflib
import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict, config_dict

from filit_jax.buckets import is_bucket
from filit_jax.errors import FilitError, require_type
from filit_jax.files import local_path

# The baselines, by the rates that their authors published.
_TWO_RATES = ("spade", "clade", "oasis", "cc_fpse")
_ONE_RATE = ("lifelong", "piggyback")


def _defaults() -> dict[str, Any]:
    """The `small` preset. docs/settings.md describes each key."""
    return {
        "edition": 2,
        "seed": 0,
        "scale": {"size": 64, "rule": "shorter"},
        "generator": {
            "kind": "filit",
            "widths": (256, 192, 128, 64, 16),
            "strides": (16, 8, 4, 2, 1),
            "depths": (),
            "noise_size": 16,
            "adaptive_norm": True,
            "adaptive_conv": True,
            "norm_positions": False,
        },
        "discriminator": {"widths": (16, 32, 48), "final_width": 16},
        "perceptual": {
            "network": "vgg16",
            "weights": "",
            "level_weights": (1 / 8, 1 / 4, 1 / 2),
            "halve": False,
        },
        "train": {
            "steps": 2000,
            "epochs": 100,
            "batch_size": 4,
            "g_rate": 2e-3,
            "d_rate": 2e-3,
            "beta2": 0.99,
            "perceptual_weight": 3.0,
            "labelmix_weight": 0.0,
            "critic_weight": 1.0,
            "texture_weight": 9.0,
            "colour_weight": 3.0,
            "crop": 128,
            "without_lines": (),
            "lighting": True,
            "flip": True,
            "ema_decay": 0.995,
            "statistics_batches": 50,
            "checkpoint_every": 500,
            "preview_every": 500,
            "score_every": 0,
        },
        "learn": {
            "steps": 250,
            "added_steps": 0,
            "epochs": 100,
            "batch_size": 4,
            "g_rate": 7e-3,
            "d_rate": 4e-3,
            "beta2": 0.99,
            "perceptual_weight": 3.0,
            "labelmix_weight": 0.0,
            "critic_weight": 2.0,
            "texture_weight": 3.0,
            "colour_weight": 0.5,
            "roughness_weight": 15.0,
            "adversarial_weight": 0.25,
            "flip": True,
            "ema_decay": 0.97,
            "labelled_only": True,
            "anchor_weight": 10.0,
            "transfer": True,
            "zoom": True,
            "surround": True,
        },
        "runtime": {
            "precision": "auto",
            "remat": False,
            "micro_batch": 0,
            "workers": 0,
            "log_every": 50,
            "profile": False,
        },
        "data": {
            "root": "",
            "base": "",
            "scenes": 0,
            "tfds": "",
            "tfds_dir": "",
            "download": False,
            "image_feature": "image",
            "label_feature": "label",
            "class_names": (),
        },
        "tasks": {
            "classes": (),
            "count": 0,
            "shots": 20,
            "base_test": 0,
            "folders": (),
            "prefixes": (),
            "folder_shots": 10,
            "folder_test": 0,
            "pictures": 4,
        },
        "experiment": {
            "variants": ("filit",),
            "repeated": (),
            "new_bases": (),
            "seeds": 3,
            "transfer_curves": False,
            "paper": "",
        },
        "search": {"rate_factors": (1.0,), "steps": 600, "photos": 100},
        "evaluation": {
            "enabled": True,
            "inception": "",
            "size": 299,
            "crops": 0,
            "every": 1,
            "export": False,
            "predictions": "",
            "segmenter": {"photos": 250, "steps": 1000, "width": 128},
        },
        "baselines": {
            **{name: {"width": 0, "g_rate": 2e-3, "d_rate": 2e-3} for name in _TWO_RATES},
            **{name: {"width": 0, "g_rate": 1e-3, "d_rate": 1e-3} for name in _ONE_RATE},
            "oracle_epochs": 0,
            "hidden": 0,
            "positions": True,
            "sees_contrast": True,
            "distillation": 5.0,
            "free_share": 0.25,
            "blocks": 6,
        },
    }


_PAPER_TRAINING = {
    "steps": None,
    "g_rate": 1e-4,
    "d_rate": 4e-4,
    "beta2": 0.999,
    "perceptual_weight": 10.0,
    "labelmix_weight": 10.0,
    "critic_weight": 0.0,
    "ema_decay": 0.0,
}
_PAPER: dict[str, Any] = {
    "scale": {"size": 256, "rule": "squash"},
    "generator": {
        "widths": (1024, 1024, 1024, 512, 256, 128, 64),
        "strides": (32, 16, 16, 8, 4, 2, 1),
        "noise_size": 64,
        "norm_positions": True,
    },
    "discriminator": {"widths": (128, 128, 256, 256, 512, 512), "final_width": 64},
    "perceptual": {"network": "vgg19", "level_weights": (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1.0)},
    "train": {
        **_PAPER_TRAINING,
        "batch_size": 30,
        "lighting": False,
        "checkpoint_every": 2000,
        "preview_every": 2000,
    },
    "learn": {
        **_PAPER_TRAINING,
        "batch_size": 10,
        "labelled_only": False,
        "anchor_weight": 0.0,
        "zoom": False,
        "surround": False,
    },
    "evaluation": {
        "every": 5,
        "segmenter": {"photos": 10000, "steps": 10000, "width": 512},
    },
    "baselines": {
        **{name: {"g_rate": 1e-4, "d_rate": 4e-4} for name in _TWO_RATES},
        **{name: {"g_rate": 2e-4, "d_rate": 2e-4} for name in _ONE_RATE},
        "positions": False,
        "sees_contrast": False,
    },
}
# Classes in which a straight line across the picture would be a fault.
_WITHOUT_LINES = (
    *("sky", "sun", "moon", "sea", "river", "mountain", "rock", "sand", "desert"),
    *("field", "grass", "plant", "tree", "road", "unlabelled"),
)
_STYLED: dict[str, Any] = {
    "generator": {"kind": "styled"},
    "perceptual": {"network": "resnet18", "level_weights": (0.25, 0.25, 0.25, 0.25)},
    "train": {
        "g_rate": 8e-3,
        "d_rate": 8e-3,
        "perceptual_weight": 1.5,
        "without_lines": _WITHOUT_LINES,
    },
    "learn": {
        "steps": 240,
        "added_steps": 40,
        "batch_size": 1,
        "ema_decay": 0.9,
        "anchor_weight": 3.0,
    },
}
_PRESETS: dict[str, list[dict[str, Any]]] = {
    "cpu": [
        _STYLED,
        {
            "scale": {"size": 128},
            "generator": {"widths": (160, 128, 64, 32, 16)},
            "discriminator": {"widths": (32, 48, 64, 96)},
            "train": {"ema_decay": 0.999},
        },
    ],
    "outdoors": [
        _STYLED,
        {
            "scale": {"size": 256},
            "generator": {
                "widths": (192, 256, 192, 96, 32, 16),
                "strides": (32, 16, 8, 4, 2, 1),
                "depths": (1, 3, 2, 2, 1, 0),
            },
            "discriminator": {"widths": (32, 64, 128, 160)},
            "train": {
                "steps": 92_000,
                "ema_decay": 0.9995,
                "checkpoint_every": 1000,
                "preview_every": 5000,
            },
        },
    ],
    "small": [],
    "starter": [
        {
            "scale": {"size": 128},
            "generator": {"widths": (384, 256, 192, 96, 32, 16), "strides": (32, 16, 8, 4, 2, 1)},
            "discriminator": {"widths": (8, 32, 48, 64), "final_width": 8},
            "perceptual": {"halve": True},
            "train": {"steps": 10000, "g_rate": 1.5e-3, "ema_decay": 0.998, "preview_every": 1000},
        }
    ],
    "mini": [_PAPER, {"generator": {"widths": (512, 512, 512, 256, 128, 64, 32)}}],
    "paper": [_PAPER],
    "demo": [
        _STYLED,
        {
            "generator": {"widths": (64, 48, 32, 16), "strides": (8, 4, 2, 1)},
            "discriminator": {"widths": (16, 32)},
            "perceptual": {"network": "pyramid", "level_weights": (0.5, 0.3, 0.2)},
            # The texture loss compares the directions of feature vectors. The pyramid's vectors
            # have few channels, so their directions say little, and that loss gets less weight.
            "train": {"steps": 1000, "ema_decay": 0.98, "preview_every": 0, "texture_weight": 1.0},
            "data": {"base": "landscapes", "scenes": 200},
            "tasks": {"folders": ("lavender", "maples"), "folder_shots": 5, "pictures": 2},
            "evaluation": {"enabled": False},
        },
    ],
}
_OPTIONAL = ("train.steps", "learn.steps")
_INPUT_FILES = ("perceptual.weights", "evaluation.inception", "evaluation.predictions")
PATH_SETTINGS = ("data.root", "data.tfds_dir", *_INPUT_FILES)
_CHOICES = {
    "scale.rule": ("shorter", "squash"),
    "perceptual.network": ("vgg16", "vgg19", "resnet18", "pyramid"),
    "generator.kind": ("filit", "styled"),
    "runtime.precision": ("auto", "float32", "bfloat16"),
    "experiment.paper": ("", "ade20k", "coco_stuff"),
}
# The endings of keys whose numbers must be 1 or more. Every other number must be 0 or more.
_POSITIVE = (
    *("size", "width", "widths", "strides", "batches", "shots", "pictures", "seeds"),
    *("log_every", "evaluation.every"),
)
# The styled networks have nothing that these could change.
_FILIT_ONLY = (
    *("generator.adaptive_norm", "generator.adaptive_conv", "generator.norm_positions"),
    *("train.labelmix_weight", "perceptual.halve"),
)
_FRACTIONS = ("beta2", "ema_decay", "free_share")


def preset(name: str = "cpu") -> ConfigDict:
    """Returns the settings of a preset in docs/settings.md, locked against misspelt keys."""
    if name not in _PRESETS:
        raise FilitError(f"There is no preset {name!r}. Choose from {', '.join(_PRESETS)}.")
    config = ConfigDict(_defaults())
    for section in (config.train, config.learn):
        # A typed reference, so that the command line can set a number where a preset has None.
        steps = section.steps
        del section.steps
        section.steps = config_dict.FieldReference(steps, field_type=int)
    for changes in _PRESETS[name]:
        config.update(changes)
    return config.lock()


def flatten(config: Mapping[str, Any] | ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Returns the settings by dotted key."""
    flat = {}
    for key, value in config.items():
        nested = isinstance(value, Mapping | ConfigDict)
        flat.update(flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value})
    return flat


def _parse(key: str, text: str, default: Any) -> Any:
    if isinstance(default, str):
        return text
    if isinstance(default, bool):
        return {"true": True, "false": False, "1": True, "0": False}[text.lower()]
    if key in _OPTIONAL and text.lower() == "none":
        return None
    if isinstance(default, tuple):
        value = ast.literal_eval(text)
        return tuple(value) if isinstance(value, tuple | list) else (value,)
    return type(default)(text)


def override(config: ConfigDict, assignments: Iterable[str]) -> ConfigDict:
    """Returns a copy of `config` changed by `KEY=VALUE` strings such as "train.batch_size=8"."""
    config = copy.deepcopy(config)
    defaults = flatten(_defaults())
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if key not in defaults or not equals:
            close = difflib.get_close_matches(key, defaults, 1, cutoff=0.4)
            hint = f" Did you mean {close[0]}=VALUE?" if close else ""
            raise FilitError(f"{assignment!r} does not set a known setting.{hint}")
        try:
            config.update_from_flattened_dict({key: _parse(key, text, defaults[key])})
        except (KeyError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            raise FilitError(f"{key} takes a value like {defaults[key]}, not {text!r}.") from None
    return config


def _check_numbers(key: str, value: Any, default: Any) -> None:
    kind = type(default[0] if isinstance(default, tuple) and default else default)
    if kind not in (int, float) or (value is None and key in _OPTIONAL):
        return
    numbers = value if isinstance(value, tuple) else (value,)
    least = 1 if key.endswith(_POSITIVE) and not key.startswith("baselines.") else 0
    limit = 1 if key.endswith(_FRACTIONS) else 2**31
    if not numbers or not all(isinstance(n, kind | int) and least <= n < limit for n in numbers):
        noun = "whole numbers" if kind is int else "numbers"
        raise FilitError(f"{key} is {value}, but takes {noun} from {least} to below {limit:,}.")


def _validate_styled(config: ConfigDict, multiple: int) -> None:
    flat = flatten(config)
    defaults = flatten(_defaults())
    for key in _FILIT_ONLY:
        if flat[key] != defaults[key]:
            raise FilitError(f"{key} is a setting of FILIT's own networks. Use the preset small.")
    depths = config.generator.depths
    if len(depths) not in (0, len(config.generator.widths)) or not all(
        isinstance(depth, int) and 0 <= depth < 100 for depth in depths
    ):
        raise FilitError("generator.depths needs a whole number for each block, or none.")
    if len(config.perceptual.level_weights) < 2:
        raise FilitError("The styled networks need at least two perceptual.level_weights.")
    if config.train.crop % multiple:
        raise FilitError(f"train.crop must be a multiple of {multiple} for these networks.")


def validate(config: ConfigDict) -> None:
    """Raises FilitError, naming the setting, if `config` cannot work."""
    flat = flatten(config)
    for key, default in flatten(_defaults()).items():
        _check_numbers(key, flat[key], default)
        if key in _CHOICES and flat[key] not in _CHOICES[key]:
            raise FilitError(f"{key} is {flat[key]!r}. Choose from {', '.join(_CHOICES[key])}.")
    for path in (*(flat[key] for key in PATH_SETTINGS), config.data.base, *config.tasks.folders):
        if not (is_bucket(path) and path in (config.data.root, config.data.tfds_dir)):
            local_path(path)
    strides = config.generator.strides
    levels = len(config.perceptual.level_weights)
    if len(strides) != len(config.generator.widths):
        raise FilitError("generator.strides and generator.widths need one entry for each block.")
    if strides[-1] != 1 or any(a not in (b, 2 * b) for a, b in itertools.pairwise(strides)):
        raise FilitError("generator.strides must end in 1, each the one before it or half of that.")
    most_levels = 4 if config.perceptual.network == "resnet18" else 5
    if levels > most_levels:
        raise FilitError(f"perceptual.level_weights takes at most {most_levels} entries.")
    halvings = levels + 1 if config.perceptual.halve else levels
    if config.generator.kind == "styled":
        multiple = max(strides[0], 2 ** (halvings + 1))
    else:
        multiple = max(strides[0], 2 ** len(config.discriminator.widths), 2**halvings)
    if config.scale.size % multiple:
        raise FilitError(f"scale.size must be a multiple of {multiple} for these networks.")
    if config.generator.kind == "styled":
        _validate_styled(config, multiple)
    if not 75 <= config.evaluation.size <= 1024:
        raise FilitError(
            "evaluation.size must be from 75, the least that Inception takes, to 1024."
        )
    needs_scores = len(config.search.rate_factors) > 1 or config.experiment.transfer_curves
    if needs_scores and not config.evaluation.enabled:
        raise FilitError(
            "search.rate_factors and experiment.transfer_curves need evaluation.enabled."
        )
    if config.tasks.prefixes and len(config.tasks.prefixes) != len(config.tasks.folders):
        raise FilitError("tasks.prefixes needs one entry for each of tasks.folders, or none.")


def input_files(config: ConfigDict) -> list[Path]:
    """Returns the files that the settings name, data sets aside. A hub name is among them."""
    flat = flatten(config)
    return [local_path(flat[key]) for key in _INPUT_FILES if flat[key]]


def resolve(
    config: ConfigDict | None, section: str, steps: int | None, seed: int | None
) -> ConfigDict:
    """Returns a checked copy of `config`, by default "cpu", with a call's own steps and seed."""
    config = preset() if config is None else copy.deepcopy(config)
    require_type(config, ConfigDict, "preset")
    if steps is not None:
        config[section].steps = int(steps)
        if section == "learn":
            config.learn.added_steps = 0
    if seed is not None:
        config.seed = int(seed)
    validate(config)
    return config
