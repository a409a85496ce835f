"""Going on with a run that an earlier release began, under the settings that it began with."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from filit_jax.config import flatten, override

logger = logging.getLogger(__name__)

# Settings that format 1 did not record, with the values that say what it did.
FORMAT_1_VALUES: Mapping[str, Any] = {"edition": 1, "generator.norm_positions": False}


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
    changes = [f"{key}={value}" for key, value in FORMAT_1_VALUES.items() if current[key] != value]
    shown = [change for change in changes if not change.startswith("edition")]
    if shown and folder:
        logger.warning("%s: goes on as it was begun, with %s.", folder, ", ".join(shown))
    return override(config, changes)
