"""Migrates saved models to the current format, with one module for each step.

This module and the steps import no Keras, so that the runtime can use them. A step's migrations
of Keras weights and of adaptation's records are in its `_weights` and `_records` modules.
"""

from collections.abc import Sequence
from typing import Any

from pond_keras.saving.migrations import v1_to_v2, v2_to_v3

FORMAT_VERSION = 3
"""The version of a model's config and weights. Increment it when old files need a migration."""

_STEPS = (v1_to_v2, v2_to_v3)


def migrate_config(config: dict[str, Any], classes: Sequence[type]) -> dict[str, Any]:
    """Returns the constructor arguments of a saved model.

    Args:
        config: The saved config, with its `format_version`.
        classes: The model's class and its bases.
    """
    config = dict(config)
    if (version := config.pop("format_version")) > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this pond_keras reads up to "
            f"format {FORMAT_VERSION}. Upgrade pond_keras."
        )
    class_names = {cls.__name__ for cls in classes}
    for step in _STEPS[version - 1 :]:
        config = step.migrate_config(config, class_names)
    return config


def migrate_build_config(config: dict[str, Any]) -> dict[str, Any]:
    """Returns a saved model's schema and fingerprints in the current layout."""
    return v1_to_v2.migrate_build_config(config) if v1_to_v2.is_format_1(config) else config
