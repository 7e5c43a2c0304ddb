"""The outside methods of `peers.py`, as scikit-learn steps over `(windows, channels, time)`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from aeon.transformations.collection.interval_based import QUANTTransformer
from pyriemann.estimation import Covariances, XdawnCovariances
from pyriemann.preprocessing import Whitening
from pyriemann.tangentspace import TangentSpace
from scipy import linalg, signal
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

MIN_MINIROCKET_LENGTH = 9
MOTION_SUITES, SPEECH_SUITES = ("pocket", "wrist"), ("digits",)
STIMULUS_FREQUENCIES = {"ssvep": (13, 17, 21)}
EVOKED_SUITES = ("cvep",)
ALL_SCALINGS = ("none", "sources", "domain")  # Tangent vectors have a common unit already.
BAND_COUNT, MEL_BAND_COUNT, EPSILON = 16, 24, 1e-10


@dataclass(frozen=True)
class Peer:
    """One method.

    Attributes:
        features: A transformer that is fitted on all sources.
        classifier: Takes the scaled features.
        preprocessing: A transformer that runs first, and is fitted on each domain's own windows.
        scalings: Over which windows the features are standardized, in separate runs.
    """

    features: Any
    classifier: Any
    preprocessing: Any = None
    scalings: tuple[str, ...] = ("sources", "domain")


class ChannelScaler(TransformerMixin, BaseEstimator):
    """Standardizes each channel."""

    def fit(self, x, y=None):
        self.mean_, self.scale_ = x.mean(axis=(0, 2))[:, None], x.std(axis=(0, 2))[:, None]
        return self

    def transform(self, x):
        return (x - self.mean_) / (self.scale_ + EPSILON)


class EuclideanAligner(TransformerMixin, BaseEstimator):
    """Whitens the channels by their mean covariance."""

    def fit(self, x, y=None):
        values, vectors = linalg.eigh(Covariances("oas").transform(x).mean(axis=0))
        self.matrix_ = vectors / np.sqrt(values) @ vectors.T
        return self

    def transform(self, x):
        return self.matrix_ @ x


def compute_band_powers(x):
    """Returns each channel's log power in up to `BAND_COUNT` geometrically spaced bands."""
    power = np.abs(np.fft.rfft(x * signal.get_window("hann", x.shape[2]))) ** 2
    edges = np.unique(np.geomspace(1, power.shape[2], BAND_COUNT).astype(int))
    return np.log(np.add.reduceat(power, [0, *edges[:-1]], axis=2) + EPSILON).reshape(len(x), -1)


def filter_narrow_bands(x, rate, frequencies):
    """Returns a copy of the channels for each frequency, band-passed to within 0.5 Hz of it."""
    filters = (
        signal.butter(2, [f - 0.5, f + 0.5], "band", fs=rate, output="sos") for f in frequencies
    )
    return np.concatenate([signal.sosfiltfilt(sections, x) for sections in filters], axis=1)


def compute_invariant_channels(x):
    """Returns each three-axis sensor's norm, and its components along and across gravity.

    Gravity is the window's mean of the first sensor, which must be the accelerometer.
    """
    sensors = x.reshape(len(x), -1, 3, x.shape[2])
    gravity = sensors[:, :1].mean(axis=3, keepdims=True)
    gravity /= np.linalg.norm(gravity, axis=2, keepdims=True) + EPSILON
    norm, vertical = np.linalg.norm(sensors, axis=2), (sensors * gravity).sum(axis=2)
    return np.concatenate([norm, vertical, np.sqrt((norm**2 - vertical**2).clip(0))], axis=1)


def compute_log_mel_bands(x, rate):
    """Returns the log-mel spectrogram of each window's first channel, scaled to unit power."""
    audio = x[:, 0] / (x[:, 0].std(axis=1, keepdims=True) + EPSILON)
    frame = round(0.032 * rate)
    frequencies, _, power = signal.spectrogram(audio, rate, "hann", frame, frame // 2)
    mels = np.log1p(frequencies / 700)
    centers, spacing = np.linspace(0, mels[-1], MEL_BAND_COUNT + 2, retstep=True)
    filters = (1 - np.abs(mels - centers[1:-1, None]) / spacing).clip(0)
    return np.log(filters @ power + EPSILON)


def flatten_windows(x):
    return x.reshape(len(x), -1)


def create_peers(suite_name, sources, seed):
    """Returns the peers that suit a suite, by name. Some are given what an expert would know."""
    ridge = RidgeClassifierCV(alphas=np.logspace(-3, 3, 10))
    trees = ExtraTreesClassifier(200, max_features=0.1, criterion="entropy", random_state=seed)
    logistic, rocket = LogisticRegression(max_iter=2000), MiniRocket(random_state=seed)
    recentering = Covariances("oas"), Whitening(metric="riemann")
    peers = {
        "band_powers": Peer(FunctionTransformer(compute_band_powers), trees),
        "covariances": Peer(TangentSpace(), logistic, make_pipeline(*recentering), ALL_SCALINGS),
    }
    if sources.shape[2] == 1:
        del peers["covariances"]
    if sources.shape[1] < MIN_MINIROCKET_LENGTH:
        samples = FunctionTransformer(flatten_windows)
        return peers | {
            "samples_logistic": Peer(samples, logistic),
            "samples_trees": Peer(samples, trees),
        }
    convolutional = {
        "minirocket_standardized": Peer(make_pipeline(ChannelScaler(), rocket), ridge),
        "quant": Peer(make_pipeline(ChannelScaler(), QUANTTransformer()), trees),
    }
    peers |= convolutional | {
        "minirocket": Peer(rocket, ridge),
        "minirocket_per_domain": Peer(rocket, ridge, ChannelScaler()),
    }
    for suffix, suite_names, function in [
        ("invariant", MOTION_SUITES, compute_invariant_channels),
        ("log_mel", SPEECH_SUITES, partial(compute_log_mel_bands, rate=sources.rate)),
    ]:
        if suite_name in suite_names:
            for name, peer in convolutional.items():
                peers[f"{name}_{suffix}"] = replace(
                    peer, preprocessing=FunctionTransformer(function)
                )
    if frequencies := STIMULUS_FREQUENCIES.get(suite_name):
        bands = partial(filter_narrow_bands, rate=sources.rate, frequencies=frequencies)
        preprocessing = make_pipeline(FunctionTransformer(bands), *recentering)
        peers["narrow_band_covariances"] = Peer(
            TangentSpace(), logistic, preprocessing, ALL_SCALINGS
        )
    if suite_name in EVOKED_SUITES:
        xdawn = make_pipeline(XdawnCovariances(1, estimator="oas"), TangentSpace())
        peers["xdawn"] = Peer(xdawn, logistic, EuclideanAligner(), ALL_SCALINGS)
    return peers
