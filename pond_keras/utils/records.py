"""The types from which the schema of a stored record is written.

A record is stored as JSON, in which each array is replaced by the name of its entry in an `.npz`
archive. The schema alone determines keys, entry names and shapes. Type hints play no part.
"""

import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from pond_keras.utils.array_archive import (
    ArrayArchive,
    DamagedFileError,
    Shape,
    pack_arrays,
    translate_errors,
)
from pond_keras.utils.array_types import Array
from pond_keras.utils.files import FilePath

type Arrays = dict[str, Array]
type Dimension = int | str | tuple[int | str, ...]
"""A size, the name of a size, or several of those that are summed."""

ROOT_PATH = "record"
_JSON_ENTRY = "values"
_MAX_JSON_BYTES = 2**22


@dataclass(frozen=True)
class ReadContext:
    """What decoding reads beside the JSON.

    Attributes:
        archive: Holds the arrays. A record without arrays needs none.
        sizes: The size of each named dimension. An absent name takes the first size that is read
            for it, until the end of the record in which that happens.
    """

    archive: ArrayArchive | None = None
    sizes: dict[str, int] = field(default_factory=dict)

    def with_sizes(self, **sizes: int) -> "ReadContext":
        """Returns a copy that also knows `sizes`."""
        return ReadContext(self.archive, self.sizes | sizes)

    def check_shape(self, path: str, shape: Shape, dimensions: tuple[Dimension, ...]) -> None:
        """Raises `DamagedFileError` unless the value at `path` has the shape of `dimensions`."""
        if len(shape) != len(dimensions):
            raise DamagedFileError(f"expected {path} of rank {len(dimensions)}, got shape {shape}")
        expected = tuple(map(self._resolve_size, dimensions, shape))
        if shape != expected:
            raise DamagedFileError(f"expected {path} of shape {expected}, got {shape}")

    def _resolve_size(self, dimension: Dimension, actual: int) -> int:
        if isinstance(dimension, tuple):
            return sum(each if isinstance(each, int) else self.sizes[each] for each in dimension)
        return dimension if isinstance(dimension, int) else self.sizes.setdefault(dimension, actual)


class StoredType(Protocol):
    """Converts between a value and its JSON. `path` locates the value in the root record."""

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        """Returns the JSON of `value`, and adds its arrays to `arrays`."""

    def decode(self, stored: Any, path: str, context: ReadContext) -> Any:
        """Returns the value of `stored`, or raises `DamagedFileError`."""


class ScalarType:
    """A JSON value of one of the given Python types."""

    def __init__(self, *types: type) -> None:
        self._types = types

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        return value.item() if isinstance(value, np.generic) else value

    def decode(self, stored: Any, path: str, context: ReadContext) -> Any:
        _check_type(stored, path, *self._types)
        return stored


BOOLEAN, INTEGER, STRING = ScalarType(bool), ScalarType(int), ScalarType(str)
NUMBER, NAME = ScalarType(float, int), ScalarType(str, int)


class ArrayType:
    """An array without NaN, whose `dtype.kind` is among `dtype_kinds`."""

    def __init__(self, *dimensions: Dimension, dtype_kinds: str = "f") -> None:
        self._dimensions, self._dtype_kinds = dimensions, dtype_kinds

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        arrays[path] = value
        return path

    def decode(self, stored: Any, path: str, context: ReadContext) -> Any:
        if stored != path or context.archive is None:
            raise DamagedFileError(f"expected an array at {path}, got {stored!r:.40}")
        array = context.archive.read_array(
            path,
            self._dtype_kinds,
            lambda shape: context.check_shape(path, shape, self._dimensions),
        )
        if np.isnan(array).any():
            raise DamagedFileError(f"{path} contains NaN")
        return array


@dataclass(frozen=True)
class OptionalType:
    """A value of `value_type`, or `None`."""

    value_type: StoredType

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        return None if value is None else self.value_type.encode(value, path, arrays)

    def decode(self, stored: Any, path: str, context: ReadContext) -> Any:
        return None if stored is None else self.value_type.decode(stored, path, context)


@dataclass(frozen=True)
class SequenceType:
    """A JSON list of `item_type`, decoded as a `container`. Its `length` is checked if given."""

    item_type: StoredType
    length: Dimension | None = None
    container: type = list

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        return [self.item_type.encode(item, f"{path}.{i}", arrays) for i, item in enumerate(value)]

    def decode(self, stored: Any, path: str, context: ReadContext) -> Any:
        _check_type(stored, path, list)
        if self.length is not None:
            context.check_shape(path, (len(stored),), (self.length,))
        return self.container(
            self.item_type.decode(item, f"{path}.{i}", context) for i, item in enumerate(stored)
        )


@dataclass(frozen=True)
class RecordType:
    """A JSON object with fixed keys.

    Attributes:
        constructor: Takes each decoded value as a keyword argument.
        fields: The type under each stored key, in the order of decoding. A released key is fixed.
        attributes: The attribute and argument name of each key for which that differs from the key.
    """

    constructor: Callable[..., Any]
    fields: Mapping[str, StoredType]
    attributes: Mapping[str, str] = field(default_factory=dict)

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        return {
            key: field_type.encode(getattr(value, self._get_name(key)), f"{path}.{key}", arrays)
            for key, field_type in self.fields.items()
        }

    def decode(self, stored: Any, path: str, context: ReadContext) -> Any:
        _check_type(stored, path, dict)
        if differing := sorted(stored.keys() ^ self.fields.keys()):
            raise DamagedFileError(f"{path} has missing or unknown keys, such as {differing[:3]}")
        context = context.with_sizes()
        arguments = {
            self._get_name(key): field_type.decode(stored[key], f"{path}.{key}", context)
            for key, field_type in self.fields.items()
        }
        return self.constructor(**arguments)

    def _get_name(self, key: str) -> str:
        return self.attributes.get(key, key)


def pack_record(record_type: StoredType, record: Any) -> bytes:
    """Returns the archive that holds a record's JSON and arrays."""
    arrays: Arrays = {}
    stored = record_type.encode(record, ROOT_PATH, arrays)
    return pack_arrays({_JSON_ENTRY: json.dumps(stored).encode(), **arrays})


def open_record(data: bytes, sizes: Mapping[str, int]) -> tuple[Any, ReadContext]:
    """Returns the JSON in the result of `pack_record`, and the context in which to decode it."""
    archive = ArrayArchive(data)
    with translate_errors(f"the entry {_JSON_ENTRY!r}"):
        stored = json.loads(archive.read_bytes(_JSON_ENTRY, _MAX_JSON_BYTES))
    return stored, ReadContext(archive, dict(sizes))


def is_non_record_archive(path: FilePath) -> bool:
    """Returns whether `path` is a zip archive that `pack_record` did not write."""
    try:
        with zipfile.ZipFile(path) as archive:
            return not any(name.startswith(f"{ROOT_PATH}.") for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def get_field(stored: Any, path: str, key: str) -> Any:
    """Returns the JSON under `key`, for a reader that needs it before the rest of the record."""
    if not isinstance(stored, dict) or key not in stored:
        raise DamagedFileError(f"{path} lacks the key {key!r}")
    return stored[key]


def _check_type(stored: Any, path: str, *types: type) -> None:
    if not isinstance(stored, types):
        raise DamagedFileError(f"expected {path} of type {types[0].__name__}, got {stored!r:.40}")
