"""Reads the data arguments of `fit`, `evaluate` and `predict`: arrays, `Windows` or loaders."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from pond_keras.data.schema import as_windows
from pond_keras.data.windows import Windows
from pond_keras.training.weights import with_sample_weight
from pond_keras.utils.array_types import Array

MAX_LOADER_BYTES = 2**32
"""The limit on bytes read from a loader, which may be infinite without declaring it."""

_FIELDS = ("x", "y", "sample_weight", "domain")
_THIRD_ELEMENT = "third tuple element"
_INFINITE_CARDINALITY = -1  # tf.data.INFINITE_CARDINALITY


def read_windows(x: Any, y: Any = None, domain: Any = None, sample_weight: Any = None) -> Windows:
    """Returns the data as `Windows`, with their sample weights if any are given.

    A `tf.data.Dataset`, a `keras.utils.PyDataset`, a Torch `DataLoader` or a generator is read
    once, into memory. Its batches are `x`, `(x, y)`, `(x, y, sample_weight)`, or dictionaries
    with those keys and `"domain"`. A tuple's third element is rejected if it may be domains.
    """
    if (batches := _iterate_loader(x)) is not None:
        if not (y is None and domain is None and sample_weight is None):
            raise ValueError(
                f"Expected no y, domain or sample_weight beside a {type(x).__name__}, which may "
                f"shuffle. Let its batches be dictionaries with keys among {_FIELDS}."
            )
        return _read_fields(_concatenate_batches(batches))
    if isinstance(x, tuple) and len(x) == 3 and np.ndim(x[0]) == 3 and y is None:
        return _read_fields({"x": x[0], "y": x[1], "domain": domain, _THIRD_ELEMENT: x[2]})
    return with_sample_weight(as_windows(x, y, domain), sample_weight)


def _read_fields(fields: dict[str, Any]) -> Windows:
    """Takes the third element of tuples as `sample_weight`, as Keras does."""
    if (third := fields.pop(_THIRD_ELEMENT, None)) is not None:
        values = np.asarray(third).ravel().tolist()
        if _may_be_domains(values, np.ravel(fields.get("y", [])).tolist()):
            raise ValueError(
                "Expected sample weights as the third element of (x, y, sample_weight), got values "
                f"that may be domains: {list(dict.fromkeys(values))[:5]}. Use a dictionary with "
                "the keys 'x', 'y', and 'domain' or 'sample_weight', or Windows(x, y, domain)."
            )
        fields["sample_weight"] = third
    return read_windows(**fields)


def _may_be_domains(values: list[Any], labels: list[Any]) -> bool:
    """Integers and strings may be. So may floats, if they are several repeated whole numbers."""
    if not all(isinstance(value, float) for value in values):
        return not all(isinstance(value, bool) for value in values)
    distinct = set(values)
    is_class_weight = len(set(zip(labels, values, strict=False))) == len(set(labels))
    is_repeated = 1 < len(distinct) <= len(values) / 2
    return is_repeated and not is_class_weight and all(value % 1 == 0 for value in distinct)


def _iterate_loader(data: Any) -> Iterator[Any] | None:
    """Returns an iterator over one epoch of a loader, or `None` if `data` is not a loader."""
    if isinstance(data, keras.utils.PyDataset):
        _check_finite(data.num_batches is None)
        data.on_epoch_begin()
        return (data[index] for index in range(data.num_batches))
    if hasattr(data, "as_numpy_iterator"):
        _check_finite(data.cardinality() == _INFINITE_CARDINALITY)
        return data.as_numpy_iterator()
    is_loader = any(cls.__name__ == "DataLoader" for cls in type(data).__mro__)
    return iter(data) if is_loader or isinstance(data, Iterator) else None


def _check_finite(is_infinite: bool) -> None:
    if is_infinite:
        raise ValueError(
            "Expected a finite data set, got an infinite one. The model repeats the data itself."
        )


def _concatenate_batches(batches: Iterator[Any]) -> dict[str, Array]:
    parsed, size = [], 0
    for batch in map(_parse_batch, batches):
        parsed.append(batch)
        if (size := size + batch["x"].nbytes) > MAX_LOADER_BYTES:
            raise ValueError(
                f"Expected a data set of at most {MAX_LOADER_BYTES / 2**30:g} GiB, since it is "
                "read into memory. If it is finite, pass it as a memory map."
            )
    signatures = {(*sorted(batch), batch["x"].shape[1:]) for batch in parsed}
    if len(signatures) != 1:
        raise ValueError(
            f"Expected one or more batches, all with the same keys and window shape, "
            f"got {sorted(signatures, key=str)[:3]}."
        )
    return {name: np.concatenate([batch[name] for batch in parsed]) for name in parsed[0]}


def _parse_batch(batch: Any) -> dict[str, Array]:
    if not isinstance(batch, Mapping):
        parts = batch if isinstance(batch, tuple | list) else [batch]
        keys = ("x", "y", _THIRD_ELEMENT)
        batch = dict(zip(keys, keras.utils.unpack_x_y_sample_weight(parts), strict=True))
        batch |= batch.pop("x") if isinstance(batch["x"], Mapping) else {}
    if "x" not in batch or not set(batch) <= {*_FIELDS, _THIRD_ELEMENT}:
        raise ValueError(
            f"Expected batches with the key 'x', and others among {_FIELDS[1:]}, got "
            f"{list(batch)}. `datasets.from_tf_data` reads single windows under any keys."
        )
    # Copied, since a loader may reuse its buffer.
    fields = {name: np.asarray(part).copy() for name, part in batch.items() if part is not None}
    x = fields.pop("x")
    if x.ndim != 3:
        raise ValueError(
            f"Expected batches of shape (windows, time, channels), got {x.shape}. "
            "Is the data set batched?"
        )
    return {"x": x} | {name: _parse_column(name, part, len(x)) for name, part in fields.items()}


def _parse_column(name: str, values: Array, count: int) -> Array:
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(f"Expected one {name} for each of {count} windows, got {values.shape}.")
    items = values.ravel().tolist()
    return np.array([each.decode() if isinstance(each, bytes) else each for each in items], object)
