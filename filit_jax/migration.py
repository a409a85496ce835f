"""Going on with a run that an earlier release began, under the settings that it began with."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from filit_jax.config import flatten, override, preset

logger = logging.getLogger(__name__)

_SMALL = flatten(preset("small"))
# The endings of keys that FILIT does not read.
_STYLED_ONLY = (
    *("depths", ".crop", "without_lines"),
    *("texture_weight", "colour_weight", "roughness_weight", "adversarial_weight"),
)
# Settings that format 1 did not record, with the values that say what it did.
FORMAT_1_VALUES: Mapping[str, Any] = {
    "edition": 1,
    "generator.kind": "filit",
    "generator.norm_positions": False,
    "learn.added_steps": 0,
    "search.rate_factors": (1.0,),
    **{key: value for key, value in _SMALL.items() if key.endswith(_STYLED_ONLY)},
}


def _before_presets_were_styled(
    current: Mapping[str, Any], stored: Mapping[str, Any]
) -> dict[str, Any]:
    """In format 1, `cpu` and `demo` were FILIT's. Undoes the changes that a user did not make."""
    if current["generator.kind"] == "filit":
        return {}
    # Only the run's own preset is undone. A user's value may equal one of the other preset's.
    name = "demo" if current["data.scenes"] else "cpu"
    return {
        key: stored.get(key, _SMALL[key])
        for key, value in flatten(preset(name)).items()
        if current[key] == value != _SMALL[key]
    }


def as_begun(
    config: ConfigDict, stored: Mapping[str, Any], folder: Path | None = None
) -> ConfigDict:
    """Returns `config` for a run whose recorded settings are `stored`, or empty if it is new.

    The presets have changed since format 1, and the same command must still resume its run. Any
    such change is named in a warning about `folder`.
    """
    if not stored or stored.get("edition", 1) > 1:
        return config
    current = flatten(config)
    values = _before_presets_were_styled(current, stored) | dict(FORMAT_1_VALUES)
    changes = [f"{key}={value}" for key, value in values.items() if current[key] != value]
    shown = [change for change in changes if not change.startswith("edition")]
    if shown and folder:
        logger.warning("%s: goes on as it was begun, with %s.", folder, ", ".join(shown))
    return override(config, changes)
