"""The statistics of the sources' raw signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pond_keras.adaptation.signal import faults, moments
from pond_keras.adaptation.signal.config import SignalConfig, get_window_limit
from pond_keras.adaptation.signal.moments import Mixture
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.sampling import create_rng, sample_round_robin
from pond_keras.data.traits import Traits
from pond_keras.utils.array_types import Array
from pond_keras.utils.tensors import to_tensor


@dataclass(frozen=True)
class SignalStatistics:
    """The sources' raw signal.

    Attributes:
        mean: The mean of each channel.
        mixture: The model of their windows' levels and moments.
        symptoms: Their channels' fault indicators.
        stillest: Each channel's unit of `compute_slow_motion`. Few windows are under 1.
        roughness: The `compute_roughness` that one window in a hundred exceeds.
    """

    mean: Array
    mixture: Mixture
    symptoms: Array
    stillest: Array
    roughness: float


def summarize_signal(
    sample: IndexedWindows, traits: Traits, mean: Array, config: SignalConfig
) -> SignalStatistics:
    """Returns the statistics of a `sample` of the aligned sources, whose channels have `mean`."""
    _, length, width = sample.windows.shape
    rows = sample_round_robin(sample.labels, create_rng(0, "signal"))
    sample = sample[rows[: 2 * get_window_limit(config, length * width)]]
    x, sensors = sample.windows.x, traits.layout.get_sensor_groups(width)
    return SignalStatistics(
        mean,
        Mixture.fit(moments.compute_descriptors(x, traits.layout), sample.labels, config),
        faults.compute_symptoms(x, sensors),
        _compute_motion_unit(x, config.stillness_quantile),
        float(np.quantile(compute_roughness(x, np.ones(width, bool)), 0.99)),
    )


def compute_slow_motion(x: Any, unit: Array, xp: Any = np) -> Any:
    """Returns the mean squared step between the means of a window's quarters, `(windows, 1)`.

    A sensor's own noise averages out in those, and the sway of a body at rest doesn't.
    """
    quarters = np.arange(x.shape[1]) * 4 // x.shape[1] == np.arange(4)[:, None]
    contrasts = np.diff(quarters / np.maximum(quarters.sum(axis=1, keepdims=True), 1), axis=0)
    steps = xp.matmul(xp.array(contrasts.astype(np.float32)), x - x[:, :1]) / xp.array(unit)
    return xp.mean(xp.square(xp.clip(steps, -1e3, 1e3)), axis=(1, 2))[:, None]


def compute_roughness(x: Any, channels: Array, xp: Any = np) -> Any:
    """Returns 1 minus the lag-1 autocorrelation, averaged over the mask `channels`.

    It is 1 for white noise of any level, such as that of a sensor on a table.
    """
    average = to_tensor(np.full((1, x.shape[1]), 1 / x.shape[1]), xp)
    x = x - x[:, :1]  # A constant channel then has no rounding error to look like noise.
    variances = xp.matmul(average, xp.square(x - xp.matmul(average, x)))
    steps = xp.matmul(average[:, 1:], xp.square(x[:, 1:] - x[:, :-1]))
    ratios = steps / (2 * variances + float(np.finfo("float32").tiny))
    return xp.sum(ratios[:, 0] * to_tensor(channels / channels.sum(), xp), axis=1)


def _compute_motion_unit(x: Array, quantile: float) -> Array:
    """Returns the quiet windows' deviations, scaled so that the `quantile` of slow motion is 1."""
    unit = (np.quantile(x.std(axis=1), 0.1, axis=0) + 1e-30).astype(np.float32)
    scale = np.sqrt(np.quantile(compute_slow_motion(x, unit), quantile))
    return np.maximum(unit * scale, 1e-30).astype(np.float32)
