"""Format 2 added signal traits, descriptors and sensor outages."""

from typing import Any

# Format 1 stores no traits. Its models behave as these values specify.
_TRAITS: dict[str, Any] = {
    "devices": [],
    "rings": [],
    "centre": None,
    "reach": None,
    "level_spread": 1.0,
    "speed_spread": 1.0,
    "event_locked": False,
}


def is_format_1(build_config: dict[str, Any]) -> bool:
    """Returns whether a build config, which stores no version, has the layout of format 1."""
    return "schema" not in build_config


def migrate_config(config: dict[str, Any], class_names: set[str]) -> dict[str, Any]:
    """Disables the features that a POND of format 1 was trained without."""
    return config | {"descriptors": False, "outages": 0.0} if "POND" in class_names else config


def migrate_build_config(config: dict[str, Any]) -> dict[str, Any]:
    """Separates the fingerprints from the schema, and adds the schema's new fields."""
    schema = dict(config)
    fingerprints = {"sources": schema.pop("source_marks"), "target": schema.pop("target_marks")}
    schema |= {"traits": _TRAITS, "durations": None, "successors": None}
    return {"schema": schema, "ledger": fingerprints}
