"""To TensorFlow Datasets, and back from `tf.data`. Neither is imported until it is used."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from pond_keras.data.windows import Windows
from pond_keras.datasets.catalog import NAMES
from pond_keras.utils.checks import check_choice

_INFINITE = -1  # tf.data.INFINITE_CARDINALITY


def tfds_builder(
    name: str,
    data_dir: str | os.PathLike[str] | None = None,
    *,
    tfds_dir: str | os.PathLike[str] | None = None,
) -> Any:
    """A TFDS builder of a public data set. Needs the `tfds` extra.

    Its examples have "series", "label", "domain" and "position", the window's place in its split.

    Args:
        name: As in `load`.
        data_dir: As in `load`.
        tfds_dir: Where TFDS keeps its records, if not in its default folder.
    """
    check_choice(NAMES, name=name)
    from pond_keras.datasets.tfds import PondKeras

    return PondKeras(config=name, source_dir=data_dir, data_dir=tfds_dir)


def from_tf_data(
    data: Any,
    info: Any = None,
    *,
    series: str | int = "series",
    label: str | int | None = "label",
    domain: str | int | None = "domain",
    position: str | int | None = "position",
) -> Windows:
    """Reads a finite `tf.data.Dataset` of single windows into memory.

    Args:
        data: Its elements are dictionaries or tuples. An iterable of NumPy ones works too.
        info: Its `tfds.core.DatasetInfo`, which turns class numbers into names.
        series: The key, or place in a tuple, of the `(time, channels)` or `(time,)` samples.
        label: That of the label, or `None` for unlabelled windows.
        domain: That of the domain, or `None` for a single domain.
        position: That of a number to sort the windows by. Unused if the elements lack it.
    """
    if hasattr(data, "as_numpy_iterator"):
        if data.cardinality() == _INFINITE:
            raise ValueError("Expected a finite data set, got an endless one. Remove .repeat().")
        data = data.as_numpy_iterator()
    elements = [_as_mapping(element) for element in data]
    if not elements:
        raise ValueError("Expected one or more windows, got an empty data set.")
    keys = list(elements[0])
    for argument, key in {"series": series, "label": label, "domain": domain}.items():
        if key is not None and key not in keys:
            raise ValueError(f"Expected {argument}= to be one of the keys {keys}, got {key!r}.")
    y, domains, order = (
        _names(elements, key, info) if key in keys else None for key in (label, domain, position)
    )
    samples = [np.asarray(element[series]) for element in elements]
    shapes = sorted({each.shape for each in samples})
    if len(shapes) > 1 or len(shapes[0]) not in (1, 2):
        raise ValueError(
            f"Expected single windows of one shape (time, channels), got {shapes[:3]}. "
            "Unbatch the data set, or cut its series to one length."
        )
    metadata = getattr(info, "metadata", None) or {}
    windows = Windows(
        np.atleast_3d(np.stack(samples)),
        y,
        domains,
        channels=metadata.get("channels"),
        rate=metadata.get("rate"),
    )
    return windows if order is None else windows[np.argsort(order, kind="stable")]


def _as_mapping(element: Any) -> Mapping[Any, Any]:
    if isinstance(element, Mapping):
        return element
    return dict(enumerate(element)) if isinstance(element, tuple) else {0: element}


def _names(elements: list[Mapping[Any, Any]], key: Any, info: Any) -> list[Any]:
    if shape := np.shape(elements[0][key]):
        raise ValueError(
            f"Expected one {key!r} per element, got shape {shape}. Is the data set batched?"
        )
    values = [np.asarray(element[key]).item() for element in elements]
    if info is not None and key in info.features and hasattr(info.features[key], "names"):
        # TFDS marks an unlabelled example with -1.
        names = info.features[key].names
        return [None if value < 0 else names[value] for value in values]
    return [value.decode() if isinstance(value, bytes) else value for value in values]
