"""Packs and reads source statistics and profiles, in the current format or a released one."""

from types import SimpleNamespace
from typing import Any

from pond_keras.adaptation import Profile, SourceStatistics
from pond_keras.adaptation.file_schema import CHANNEL_MASK, PROFILE, STATISTICS
from pond_keras.adaptation.state import PROFILE_FORMAT_VERSION
from pond_keras.data.schema import Schema
from pond_keras.saving.migrations import v2_to_v3_records
from pond_keras.utils.array_archive import DamagedFileError
from pond_keras.utils.records import (
    INTEGER,
    ROOT_PATH,
    OptionalType,
    ReadContext,
    RecordType,
    get_field,
    open_record,
    pack_record,
)

_MODEL_STATE = RecordType(
    SimpleNamespace,
    {"summary": STATISTICS, "profile": OptionalType(PROFILE)},
)


def get_model_sizes(
    schema: Schema, prompt_size: int, feature_count: int | None = None
) -> dict[str, int]:
    """Returns the sizes that a model fixes. Without `feature_count`, the file determines it."""
    sizes = {
        "length": schema.length,
        "channels": schema.width,
        "classes": len(schema.class_names),
        "sources": len(schema.source_names),
        "prompt": prompt_size,
    }
    return sizes if feature_count is None else sizes | {"features": feature_count}


def read_statistics(data: bytes, sizes: dict[str, int]) -> SourceStatistics:
    """Returns the packed `STATISTICS` of a model of these `sizes`."""
    stored, context = open_record(data, sizes)
    return _decode_statistics(stored, ROOT_PATH, context)


def read_profile(data: bytes, schema: Schema, statistics: SourceStatistics) -> Profile:
    """Returns a packed `PROFILE`.

    Raises:
        ValueError: If it is damaged, is in a newer format, or belongs to another model.
    """
    stored, context = open_record(data, get_model_sizes(schema, statistics.prompt.size))
    return _decode_profile(stored, ROOT_PATH, context, statistics)


def pack_model_state(statistics: SourceStatistics, profile: Profile | None) -> bytes:
    """Returns what a Keras model stores beside its weights. One in training has no profile."""
    return pack_record(_MODEL_STATE, SimpleNamespace(summary=statistics, profile=profile))


def read_model_state(
    data: bytes, sizes: dict[str, int]
) -> tuple[SourceStatistics | None, Profile | None]:
    """Returns the arguments of `pack_model_state`, for a model of these `sizes`."""
    stored, context = open_record(data, sizes)
    summary, profile = (get_field(stored, ROOT_PATH, key) for key in ("summary", "profile"))
    if summary is None:  # A checkpoint of format 2.
        return None, None
    statistics = _decode_statistics(summary, f"{ROOT_PATH}.summary", context)
    if profile is not None:
        profile = _decode_profile(profile, f"{ROOT_PATH}.profile", context, statistics)
    return statistics, profile


def _decode_statistics(stored: Any, path: str, context: ReadContext) -> SourceStatistics:
    if v2_to_v3_records.is_format_2(stored):
        return v2_to_v3_records.migrate_statistics(
            v2_to_v3_records.SUMMARY.decode(stored, path, context)
        )
    statistics: SourceStatistics = STATISTICS.decode(stored, path, context)
    if (bank := statistics.bank) is not None:
        routing = statistics.validation and statistics.validation.routing
        names = [routing.names[index] for index in routing.retained] if routing else None
        if names != [each.name for each in bank.experts] or not bank.is_compatible(
            context.sizes["length"]
        ):
            raise DamagedFileError(f"{path}.bank doesn't match the model's routing and windows")
    return statistics


def _decode_profile(
    stored: Any, path: str, context: ReadContext, statistics: SourceStatistics
) -> Profile:
    version = INTEGER.decode(get_field(stored, path, "format_version"), "format_version", context)
    if version > PROFILE_FORMAT_VERSION:
        raise ValueError(
            f"It is in a newer format, {version}, and this pond_keras reads up to format "
            f"{PROFILE_FORMAT_VERSION}. Upgrade pond_keras."
        )
    if get_field(stored, path, "model") != statistics.digest:
        raise ValueError("It is the profile of another model. Adapt this one instead.")
    is_current, classes = version == PROFILE_FORMAT_VERSION, statistics.classes
    if classes is not None:
        # The lost channels select the class statistics, whose axes the prototypes use.
        lost_path = f"{path}.{'transform' if is_current else 'mounting'}.lost"
        classes = classes.exclude_channels(CHANNEL_MASK.decode(lost_path, lost_path, context))
        context = context.with_sizes(axes=classes.plda.projection.shape[1])
    profile: Profile = (PROFILE if is_current else v2_to_v3_records.PROFILE).decode(
        stored, path, context
    )
    if not is_current:
        profile = v2_to_v3_records.migrate_profile(profile, classes, statistics.signal is not None)
    if profile.pool is not None and not profile.pool.is_compatible(statistics.bank):
        raise DamagedFileError(f"{path}.pool doesn't match the model's linear experts")
    if profile.is_adapted:
        context.check_shape(f"{path}.similarities", (len(profile.similarities),), ("sources",))
    return profile
