"""The stored form of a `Schema` and of `TrainingFingerprints`, in a model or an export."""

from collections.abc import Mapping
from typing import Any

from pond_keras.data.fingerprints import TrainingFingerprints
from pond_keras.data.schema import Schema
from pond_keras.data.traits import Traits
from pond_keras.utils.records import (
    BOOLEAN,
    INTEGER,
    NAME,
    NUMBER,
    STRING,
    OptionalType,
    ReadContext,
    RecordType,
    SequenceType,
    get_field,
)

_INTEGER_LISTS = SequenceType(SequenceType(INTEGER))

_TRAITS = RecordType(
    Traits,
    {
        "devices": SequenceType(_INTEGER_LISTS),
        "rings": _INTEGER_LISTS,
        "centre": OptionalType(SequenceType(NUMBER, "channels")),
        "reach": OptionalType(SequenceType(NUMBER, "channels")),
        "level_spread": NUMBER,
        "speed_spread": NUMBER,
        "event_locked": BOOLEAN,
    },
)

_SCHEMA = RecordType(
    Schema,
    {
        "length": INTEGER,
        "width": INTEGER,
        "class_names": SequenceType(NAME),
        "source_names": SequenceType(NAME),
        "channels": OptionalType(SequenceType(STRING, "channels")),
        "rate": OptionalType(NUMBER),
        "traits": _TRAITS,
        "durations": OptionalType(SequenceType(NUMBER)),
        "successors": OptionalType(_INTEGER_LISTS),
    },
)

_LEDGER = RecordType(TrainingFingerprints, {"sources": _INTEGER_LISTS, "target": _INTEGER_LISTS})


def encode_description(schema: Schema, ledger: TrainingFingerprints) -> dict[str, Any]:
    """Returns the JSON that describes a model's data."""
    return {
        "schema": _SCHEMA.encode(schema, "schema", {}),
        "ledger": _LEDGER.encode(ledger, "ledger", {}),
    }


def decode_description(stored: Mapping[str, Any]) -> tuple[Schema, TrainingFingerprints]:
    """Returns the arguments of `encode_description`, or raises `DamagedFileError`."""
    schema, ledger = (get_field(stored, "the description", key) for key in ("schema", "ledger"))
    context = ReadContext(sizes={"channels": get_field(schema, "schema", "width")})
    return _SCHEMA.decode(schema, "schema", context), _LEDGER.decode(ledger, "ledger", context)
