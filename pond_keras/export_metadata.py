"""The metadata of an exported ONNX file: what the runtime needs beside the file's own graph."""

import base64
import json
from dataclasses import dataclass
from typing import Any

from pond_keras.adaptation import AdaptationConfig
from pond_keras.adaptation.file_schema import PROFILE, STATISTICS
from pond_keras.data.file_schema import decode_description, encode_description
from pond_keras.data.fingerprints import TrainingFingerprints
from pond_keras.data.schema import Schema
from pond_keras.saving.adaptation_config import encode_adaptation_config, parse_adaptation_config
from pond_keras.utils.array_archive import ArrayArchive, pack_arrays, translate_errors
from pond_keras.utils.array_types import Array
from pond_keras.utils.records import INTEGER, ArrayType, ReadContext, get_field, pack_record

FORMAT_VERSION = 2
"""The version of the ONNX metadata under `METADATA_KEY`."""

METADATA_KEY = "pond_keras"


@dataclass(frozen=True)
class Metadata:
    """The decoded metadata.

    Attributes:
        schema: The shape and names of the model's data.
        fingerprints: The fingerprints of the windows that it trained on.
        seed: The seed of its random draws.
        mean: Each channel's mean in the sources.
        scale: Each channel's standard deviation in the sources.
        adaptation: The settings of `adapt`. A file that stores none gets the defaults.
        archive: For a POND or an `Adapted`, holds the bytes `experts`, `summary` and `profile`.
    """

    schema: Schema
    fingerprints: TrainingFingerprints
    seed: int
    mean: Array
    scale: Array
    adaptation: AdaptationConfig
    archive: ArrayArchive


def encode_metadata(model: Any, experts: bytes | None) -> dict[str, str]:
    """Returns the metadata properties for a Keras model.

    Args:
        model: The model.
        experts: If it is a POND or an `Adapted`, the graph from windows and a prompt to
            features and logits.
    """
    description = encode_description(model.schema, model.fingerprints) | {"seed": model.seed}
    if experts is not None:
        description["adaptation"] = encode_adaptation_config(model.adaptation)
    entries = {
        "format": FORMAT_VERSION,
        "description": json.dumps(description).encode(),
        "mean": model.scaling.mean.numpy(),
        "scale": model.scaling.scale.numpy(),
    }
    if experts is not None:
        entries |= {
            "experts": experts,
            "summary": pack_record(STATISTICS, model.source_statistics),
            "profile": pack_record(PROFILE, model.profile),
        }
    return {METADATA_KEY: base64.b64encode(pack_arrays(entries)).decode()}


def decode_metadata(text: str) -> Metadata:
    """Decodes the property `METADATA_KEY`. Raises `ValueError` if it is damaged or too new."""
    with translate_errors("the metadata"):
        archive = ArrayArchive(base64.b64decode(text))
    version = ArrayType(dtype_kinds="i").decode("format", "format", ReadContext(archive))
    if version > FORMAT_VERSION:
        raise ValueError(
            f"It was exported in format {version}, and this pond_keras reads up to format "
            f"{FORMAT_VERSION}. Upgrade pond_keras."
        )
    with translate_errors("the description"):
        description = json.loads(archive.read_bytes("description"))
    schema, fingerprints = decode_description(description)
    context = ReadContext(archive)
    seed = INTEGER.decode(get_field(description, "the description", "seed"), "seed", context)
    mean, scale = (ArrayType(schema.width).decode(key, key, context) for key in ("mean", "scale"))
    adaptation = parse_adaptation_config(description.get("adaptation"))
    return Metadata(schema, fingerprints, seed, mean, scale, adaptation, archive)
