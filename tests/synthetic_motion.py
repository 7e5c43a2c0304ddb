"""A synthetic motion sensor, and closed-form experts, for the tests of the signal stage."""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from pond_keras import Windows
from pond_keras.adaptation import AdaptationConfig
from pond_keras.adaptation.features.statistics import ClassEstimator
from pond_keras.adaptation.signal.rotations import Device
from pond_keras.adaptation.signal.sampling import Sample
from pond_keras.adaptation.signal.scoring import AlignmentScorer
from pond_keras.adaptation.signal.statistics import summarize_signal
from pond_keras.data.schema import Schema

CONFIG = AdaptationConfig()
CLASS_COUNT = 4
IMU = Device([[0, 1, 2], [3, 4, 5]])
CHANNELS = ["ax", "ay", "az", "wx", "wy", "wz"]


def create_motion(seed, count=60):
    """Returns windows and labels. Each class has its own gravity, axes of motion and amplitude."""
    shapes, rng = np.random.default_rng(0), np.random.default_rng(seed)
    y, mixing = np.arange(count) % CLASS_COUNT, shapes.normal(size=(CLASS_COUNT, 2, 6))
    gravity = np.c_[shapes.normal(size=(CLASS_COUNT, 3)) * 3, np.zeros((CLASS_COUNT, 3))]
    x = rng.gamma(2, size=(count, 64, 2)) @ mixing[y] + rng.normal(size=(count, 64, 6)) / 5
    x = (x - x.mean(axis=1, keepdims=True)) * 2.0 ** -y[:, None, None]
    x += gravity[y, None] + rng.normal(size=(count, 1, 6)) * [0.4, 0.4, 0.4, 0.02, 0.02, 0.02]
    return x.astype("float32"), y


def create_rotation(seed):
    """Returns a rotation of both sensors by 69 to 172 degrees."""
    axis = np.random.default_rng(seed).normal(size=(1, 3))
    vector = axis / np.linalg.norm(axis) * (1.2 + seed % 19 / 10)
    return np.kron(np.eye(2), Rotation.from_rotvec(vector[0]).as_matrix())


def index_sources(sources):
    """Returns the schema and the indexed windows of a list of `(x, y)`."""
    x, y = map(np.concatenate, zip(*sources, strict=True))
    domains = np.repeat(range(len(sources)), [len(labels) for _, labels in sources])
    windows = Windows(x, y, domains, channels=CHANNELS)
    schema = Schema.of(windows)
    return schema, schema.index(windows, "the sources")


def compute_features(x):
    means, deviations = x.mean(axis=1), x.std(axis=1)
    return np.tanh(np.c_[means / 5, np.log(deviations + 1e-3) / 3])


@cache
def fit_sources():
    """Returns the experts, class statistics, signal statistics and traits of three sources."""
    schema, data = index_sources([create_motion(seed, 120) for seed in range(1000, 1003)])
    traits, means = schema.traits, data.windows.x.mean(axis=(0, 1))
    estimator = ClassEstimator(CONFIG, np.full((3, CLASS_COUNT), 1 / CLASS_COUNT), 0)
    classes = estimator.fit_with_outages(
        lambda windows: compute_features(windows.x), data, traits.layout, means
    )
    source_features = compute_features(data.windows.x)
    class_means = [source_features[data.labels == y].mean(axis=0) for y in range(CLASS_COUNT)]

    def run_experts(x):
        features = compute_features(x)
        return features, -4 * np.square(features[:, None] - class_means).sum(axis=2)

    return run_experts, classes, summarize_signal(data, traits, means, CONFIG), traits


def create_sample(x, labels=None):
    return Sample(x, hide_labels(x) if labels is None else labels, np.full(len(x), 1 / len(x)))


def create_scorer(x, labels=None):
    experts, classes, statistics, _ = fit_sources()
    return AlignmentScorer(CONFIG, experts, classes, statistics.mean).fit(create_sample(x, labels))


def hide_labels(labels):
    return np.full(len(labels), -1)


def compute_relative_error(x, expected):
    return np.linalg.norm(x - expected) / np.linalg.norm(expected)
