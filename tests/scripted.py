"""Stub classifiers without Keras, whose predictions are encoded in their input signal."""

import json

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pond_keras.data.origin import Origin
from pond_keras.data.schema import Schema, as_windows
from pond_keras.data.windows import Windows
from pond_keras.timeline import Timelines

LENGTH, RATE = 8, 4
CLASSES = ["run", "sit", "walk"]
CHANNELS = ["a", "b", "c", "d"]


class MeanClassifier(Timelines):
    """A window's probabilities are the means of its first three channels."""

    def __init__(self, durations=None, classes=CLASSES, rate=RATE):
        self.class_names = list(classes)
        self.schema = Schema(LENGTH, 4, list(classes), [0], CHANNELS, rate, durations=durations)

    def predict(self, x):
        self.schema.check(as_windows(x), "x")
        return as_windows(x).x[:, :, :3].mean(axis=1)


class NoveltyClassifier(MeanClassifier):
    """A window's novelty is the mean of its fourth channel."""

    def recognize(self, x):
        return self.predict(x), as_windows(x).x[:, :, 3].mean(axis=1)


class AdaptiveClassifier(NoveltyClassifier):
    """`adapt` detects whether the sensor is ever inverted, which negates its samples."""

    def __init__(self, classes=CLASSES):
        super().__init__(classes=classes)
        self.reset_adaptation()

    def predict(self, x):
        return self.recognize(x)[0]

    def recognize(self, x):
        means = as_windows(x).x.mean(axis=1)
        means = (np.abs(means) if self.is_inverted else means).clip(1e-3, 1)
        return means[:, :3], means[:, 3]

    def adapt(self, target, verbose=0):
        assert not target.labelled.any()
        self.is_inverted, self.is_adapted = (target.x < 0).any(), True
        self.findings = ["It is upside down."] if self.is_inverted else []

    def reset_adaptation(self):
        self.is_inverted, self.is_adapted, self.findings = False, False, []


def open_model(path, profile):
    """Returns an `AdaptiveClassifier`. `path` holds a JSON list of its classes."""
    model = AdaptiveClassifier(json.loads(path.read_text()))
    model.is_adapted = profile is not None
    return model


def create_signal(script, confidence=0.98, sample_count=LENGTH):
    """Returns `sample_count` samples per letter of `script`: r, s or w (a class), or ? (novel)."""
    rows = {letter: np.full(4, (1 - confidence) / 2) for letter in "rsw"}
    for index, row in enumerate(rows.values()):
        row[index], row[3] = confidence, 0.1
    rows["?"] = [1 / 3, 1 / 3, 1 / 3, 0.95]
    return np.repeat([rows[letter] for letter in script], sample_count, axis=0).astype("float32")


def create_random_signal(seed, sample_count):
    """Returns a signal whose predictions change at random, every 1 to 19 samples."""
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet([0.2] * 3, sample_count)
    rows = np.column_stack([probabilities, rng.beta(0.3, 0.6, sample_count)])
    return np.repeat(rows, rng.integers(1, 20, sample_count), axis=0)[:sample_count].astype(
        "float32"
    )


def create_windows(samples, hop=LENGTH, y=None, file="log", domain=0):
    """Returns the sliding windows of `samples`, with an origin."""
    x = sliding_window_view(samples, LENGTH, axis=0)[::hop].swapaxes(1, 2)
    start = np.arange(len(x)) * hop / RATE
    origin = Origin(np.broadcast_to(file, len(x)), start, start + LENGTH / RATE)
    return Windows(x, y, domain, rate=RATE, origin=origin)
