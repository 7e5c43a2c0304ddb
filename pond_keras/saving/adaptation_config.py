"""Converts an `AdaptationConfig` to and from the plain dictionary that files store.

The keys are the public names of its fields. Renaming or removing one needs a migration step.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from pond_keras.adaptation import AdaptationConfig


def encode_adaptation_config(config: AdaptationConfig) -> dict[str, Any]:
    """Returns every field as JSON, so that a later change of a default alters no saved model."""
    return {field.name: _encode_value(getattr(config, field.name)) for field in fields(config)}


def parse_adaptation_config(value: Any) -> AdaptationConfig:
    """Returns the config that `value` specifies. Fields that it omits get their defaults.

    Args:
        value: An `AdaptationConfig`, a mapping of its fields, or `None`.

    Raises:
        ValueError: If `value` has another type, or an unknown key.
    """
    if isinstance(value, AdaptationConfig):
        return value
    if value is None:
        return AdaptationConfig()
    if not isinstance(value, Mapping):
        raise ValueError(
            f"Expected adaptation to be an AdaptationConfig, a dict or None, got {value!r}."
        )
    names = sorted(field.name for field in fields(AdaptationConfig))
    if unknown := [key for key in value if key not in names]:
        raise ValueError(f"Got unknown keys {unknown} in adaptation. Expected keys among {names}.")
    return AdaptationConfig(**{key: _decode_value(item) for key, item in value.items()})


def _encode_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_encode_value(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _decode_value(value: Any) -> Any:
    """JSON has only lists, and the sequences of a frozen config are tuples."""
    return tuple(map(_decode_value, value)) if isinstance(value, list | tuple) else value
