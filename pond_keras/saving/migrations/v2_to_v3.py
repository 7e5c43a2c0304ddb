"""Format 3 added `AdaptationConfig`."""

from typing import Any


def migrate_config(config: dict[str, Any], class_names: set[str]) -> dict[str, Any]:
    """Gives POND and `Adapted` the default `AdaptationConfig`."""
    return config | {"adaptation": None} if class_names & {"POND", "Adapted"} else config
