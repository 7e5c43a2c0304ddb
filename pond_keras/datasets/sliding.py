"""Cuts labelled signals into overlapping windows that share their memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pond_keras.data.origin import Origin
from pond_keras.data.sample_store import create_sliding_view
from pond_keras.data.windows import Windows
from pond_keras.datasets.dataset import Spec
from pond_keras.utils.array_types import Array


class Stretch(NamedTuple):
    """Samples `(time, channels)` of one class and domain, from `offset` samples into `file`."""

    samples: Array
    label: str
    domain: int
    file: str
    offset: int = 0


def slide(stretches: Sequence[Stretch], spec: Spec) -> Windows:
    """The half-overlapping windows of each stretch."""
    length, rate = spec.length, spec.rate or 1.0
    signals, labels, domains, files, offsets = zip(*stretches, strict=True)
    starts = [np.arange(0, len(signal) - length + 1, length // 2) for signal in signals]
    owner = np.repeat(np.arange(len(starts)), [len(each) for each in starts])
    start = np.concatenate(starts)
    in_file = start + np.array(offsets)[owner]
    joined = np.concatenate(signals, dtype=np.float32)
    return Windows(
        create_sliding_view(joined, length),
        np.array(labels)[owner],
        np.array(domains)[owner],
        channels=spec.channels,
        rate=spec.rate,
        origin=Origin(np.array(files)[owner], in_file / rate, (in_file + length) / rate),
        rows=start + np.cumsum([0, *map(len, signals)])[owner],
    )
