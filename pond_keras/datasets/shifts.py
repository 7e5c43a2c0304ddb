"""Synthetic domains with a known shift, for tests and teaching."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.windows import Windows
from pond_keras.datasets.dataset import Dataset
from pond_keras.utils.array_types import Array
from pond_keras.utils.checks import check_choice

SHIFTS = ("offset", "gain", "rotation", "frequency", "noise")


def synthetic(
    *,
    domains: int = 4,
    classes: int = 3,
    windows: int | Sequence[int] = 60,
    length: int = 64,
    channels: int = 3,
    shift: str = "gain",
    strength: float | Sequence[float] = 1.0,
    proportions: Sequence[float] | Mapping[int, Sequence[float]] | None = None,
    noise: float = 0.3,
    seed: int = 0,
) -> Dataset:
    """Noisy sine waves, whose class sets their frequency and their pattern over the channels.

    Args:
        domains: How many domains. They are named 0, 1, ...
        classes: How many classes. They are named "class_0", "class_1", ...
        windows: The size of each domain's training split, and of its test split; or one per domain.
        length: Steps per window.
        channels: How many channels.
        shift: What differs between domains. At a strength of 1, "offset" adds 2 and -2 to
            alternate channels; "gain" multiplies them by 3 and 1/3; "rotation" turns each pair
            of channels by 90 degrees; "frequency" gives each class the next one's frequency;
            and "noise" adds 1 to the noise's standard deviation.
        strength: The shift of the last domain, rising evenly from none in the first; or one per
            domain. Domains of equal strength are drawn from the same distribution.
        proportions: The classes' relative shares, for every domain or as `{domain: shares}`.
            They are equal by default.
        noise: The noise's standard deviation. The waves' amplitudes are around 1.
        seed: Equal arguments and seeds give equal data.

    Example:
        >>> data = synthetic(domains=3, shift="rotation", strength=[0, 1, 0.9])  # 2 is nearest 1
        >>> data.train.select(2).shape
        (60, 64, 3)
    """
    sizes = {"domains": domains, "classes": classes, "length": length, "channels": channels}
    for name, size in (sizes | {"windows": windows}).items():
        if np.asarray(size).dtype.kind not in "iu" or np.min(size) < 1:
            raise ValueError(f"Expected positive integers for {name}, got {size!r}.")
    check_choice(SHIFTS, shift=shift)
    if shift == "rotation" and channels < 2:
        raise ValueError(f"Expected 2 or more channels for a rotation, got {channels}.")
    counts = _per_domain("windows", windows, domains)
    ramp = np.linspace(0, 1, domains) if np.ndim(strength) == 0 else 1
    strengths = _per_domain("strength", strength, domains) * ramp
    shares = _shares(proportions, domains, classes)

    rng = np.random.default_rng(seed)
    # An amplitude and a phase for each class and channel.
    size = (classes, channels)
    patterns = rng.uniform(0.5, 1.5, size) * np.exp(2j * np.pi * rng.random(size))
    splits = {}
    for split, split_rng in zip(("train", "test"), rng.spawn(2), strict=True):
        xs, ys = [], []
        # A stream per domain, so that changing one domain leaves the others as they were.
        for domain, stream in enumerate(split_rng.spawn(domains)):
            ends = np.round(shares[domain].cumsum() * counts[domain])
            y = stream.permutation(np.searchsorted(ends, np.arange(counts[domain]), "right"))
            amounts = dict.fromkeys(SHIFTS, 0.0) | {shift: strengths[domain]}
            xs.append(_draw(stream, patterns, y, length, noise, amounts))
            ys += [f"class_{label}" for label in y]
        splits[split] = Windows(np.concatenate(xs), ys, np.repeat(range(domains), counts))
    return Dataset("synthetic", splits)


def _per_domain(name: str, value: Any, domains: int) -> Array:
    if np.shape(value) not in ((), (domains,)) or not np.isfinite(value).all():
        raise ValueError(f"Expected {name} to be one number or {domains}, got {value!r}.")
    return np.broadcast_to(value, domains)


def _shares(proportions: Any, domains: int, classes: int) -> Array:
    shares = np.ones((domains, classes))
    if not isinstance(proportions, Mapping):
        proportions = {} if proportions is None else dict.fromkeys(range(domains), proportions)
    for domain, given in proportions.items():
        if domain not in range(domains):
            raise ValueError(f"Expected proportions of domains 0 to {domains - 1}, got {domain!r}.")
        if np.shape(given) != (classes,) or min(given) < 0 or not 0 < sum(given) < np.inf:
            raise ValueError(f"Expected {classes} proportions, 0 or more, not all 0, got {given}.")
        shares[domain] = given
    return shares / shares.sum(axis=1, keepdims=True)


def _draw(
    rng: np.random.Generator,
    patterns: Array,
    y: Array,
    length: int,
    noise: float,
    amounts: Mapping[str, float],
) -> NDArray[np.float32]:
    classes, channels = patterns.shape
    # At most a quarter of a cycle per step, up to a strength of 1: well clear of aliasing.
    frequency = (y + 1 + amounts["frequency"]) / (4 * (classes + 1))
    cycles = frequency[:, None] * np.arange(length) + rng.random((len(y), 1))
    x = (np.exp(2j * np.pi * cycles)[..., None] * patterns[y, None]).real
    x += (noise + abs(amounts["noise"])) * rng.normal(size=x.shape)
    turned = (x[..., :-1:2] + 1j * x[..., 1::2]) * np.exp(0.5j * np.pi * amounts["rotation"])
    x[..., :-1:2], x[..., 1::2] = turned.real, turned.imag
    sign = (-1.0) ** np.arange(channels)
    return (x * 3 ** (sign * amounts["gain"]) + 2 * sign * amounts["offset"]).astype(np.float32)
