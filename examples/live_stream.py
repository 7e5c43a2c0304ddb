"""Follows a new person's smartwatch as the samples arrive, with no deep-learning framework.

    KERAS_BACKEND=tensorflow python examples/har_pond.py
    KERAS_BACKEND=tensorflow pond-keras export pond.keras -o pond.onnx
    python examples/live_stream.py pond.onnx

The last line needs only the `runtime` extra.
"""

import sys

import numpy as np

from pond_keras import datasets
from pond_keras.runtime import Classifier


def sensor(windows):
    """Stands in for a watch: a fifth of a second of samples at a time."""
    signal = np.concatenate(windows.x[:, :64])  # They overlap by half, so their halves join up.
    for start in range(0, len(signal), 10):
        yield signal[start : start + 10]


def decisions(stream, pieces):
    for samples in pieces:
        yield from stream.push(samples)
    yield from stream.flush()


def main(path):
    watch, model = datasets.load("watch"), Classifier(path)
    model.adapt(watch.train.select(7).keep_labels(0))
    print(*model.findings, sep="\n")
    doing = ""
    for decision in decisions(model.stream(delay=5), sensor(watch.test.select(7))):
        if decision["class"] != doing:
            doing = decision["class"]
            print(f"From {decision['start_s']:5.1f} s: {doing or 'something unknown'}")


if __name__ == "__main__":
    main(sys.argv[1])
