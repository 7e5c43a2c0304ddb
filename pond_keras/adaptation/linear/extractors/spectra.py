"""Features of a window's Fourier coefficients: power spectra and spatial covariances."""

import itertools
import math
from typing import Any

import numpy as np

from pond_keras.adaptation.linear.extractors.base import (
    MAX_FEATURES,
    Domain,
    Extractor,
    compute_class_means,
    standardize,
)
from pond_keras.adaptation.linear.extractors.operations import (
    compute_power,
    decimate,
    flatten,
    get_dft_matrix,
    project,
    split_frames,
)
from pond_keras.adaptation.linear.extractors.whitening import compute_whitening
from pond_keras.utils.array_types import EPSILON, Array
from pond_keras.utils.tensors import to_tensor

_MAX_FRAME_SIZE = 512  # A longer window averages frames that overlap by half (Welch, 1967).
_MIN_BAND_SIZE = 8  # The lowest octaves are merged into one band of this many frequencies or more.
_POWER_FLOOR = 1e-4
_EIGENVALUE_FLOOR = 0.01  # As a fraction of the mean eigenvalue.
_ROOT_ITERATIONS = 10


class Spectrum(Extractor):
    """Each channel's log power at full resolution."""

    def extract(self, x: Any, prompt: Array, xp: Any = np) -> Any:
        power = xp.mean(compute_power(_compute_coefficients(x, xp), xp), axis=2)
        power = decimate(power, MAX_FEATURES // x.shape[1], xp)
        return flatten(xp.log(power + _POWER_FLOOR), xp)


class _BandWhitened(Extractor):
    """Its prompt whitens the domain's channels in each octave, `(bands, channels, channels)`.

    That is Euclidean alignment (He and Wu, 2020), band by band.
    """

    def create_neutral_prompt(self, length: int, width: int) -> Array:
        bands = _split_bands(_compute_coefficients(np.zeros((1, 1, length)), np), np)
        return np.tile(np.eye(width, dtype=np.float32), (len(bands), 1, 1))

    def estimate_prompt(self, x: Array, start: Array, class_means: Array) -> Array:
        return _estimate_whitening(_split_bands(_compute_coefficients(x, np), np))

    def _whiten_bands(self, x: Any, prompt: Array, xp: Any) -> list[tuple[Any, int]]:
        """Returns each band's coefficients, `(windows, channels, all)`, and its frequency count."""
        return [
            (
                xp.matmul(
                    to_tensor(matrix[None], xp),
                    xp.reshape(band, (-1, band.shape[1], band.shape[2] * band.shape[3])),
                ),
                band.shape[3],
            )
            for band, matrix in zip(
                _split_bands(_compute_coefficients(x, xp), xp), prompt, strict=True
            )
        ]


class WhitenedSpectrum(_BandWhitened):
    """The log power of all whitened channels together, at full resolution.

    A weak narrow-band source stands out, whichever channels it reaches in this domain. After the
    whitening, the prompt emphasizes the directions with excess power at the frequencies where the
    sources' classes differ. That needs no label of the domain.
    """

    reads_labels = True

    def fit_prompts(self, sources: list[Domain], class_count: int) -> list[Array]:
        bands = (_split_bands(_compute_coefficients(source.x, np), np) for source in sources)
        prompts = list(map(_estimate_whitening, bands))
        features = [
            standardize(self.transform(s.x, p)) for s, p in zip(sources, prompts, strict=True)
        ]
        labels = np.concatenate([source.labels for source in sources])
        means = compute_class_means(np.concatenate(features), labels, class_count)
        return [self.estimate_prompt(s.x, p, means) for s, p in zip(sources, prompts, strict=True)]

    def estimate_prompt(self, x: Array, start: Array, class_means: Array) -> Array:
        bands = _split_bands(_compute_coefficients(x, np), np)
        whitening, width = _estimate_whitening(bands), x.shape[1]
        gains = np.split(
            class_means.var(axis=0) + EPSILON,
            np.cumsum([b.shape[3] for b in bands[:-1]], dtype=int),
        )
        excess = sum(
            matrix @ _compute_covariance(band, gain) @ matrix * band.shape[3]
            for matrix, band, gain in zip(whitening, bands, gains, strict=True)
        )
        return np.float32(width / (np.trace(excess) + EPSILON**3)) * excess @ whitening

    def extract(self, x: Any, prompt: Array, xp: Any = np) -> Any:
        powers = [
            xp.mean(xp.reshape(xp.square(band), (-1, math.prod(band.shape[1:]) // size, size)), 1)
            for band, size in self._whiten_bands(x, prompt, xp)
        ]
        return xp.log(xp.concatenate(powers, axis=1) + _POWER_FLOOR)


class BandCovariances(_BandWhitened):
    """Each octave's log power, and its spatial covariance in the tangent space at the identity.

    The whitening re-centres a domain's covariances there (Zanini et al., 2018). The metric is
    Bures-Wasserstein, whose logarithm is a matrix root. Unlike an eigendecomposition, that exports.
    """

    def extract(self, x: Any, prompt: Array, xp: Any = np) -> Any:
        width, features = x.shape[1], []
        upper = np.flatnonzero(np.tri(width).T).astype(np.int32)
        floor = to_tensor(np.eye(width) * _EIGENVALUE_FLOOR / width, xp)
        for band, _ in self._whiten_bands(x, prompt, xp):
            trace = xp.sum(xp.square(band), axis=(1, 2), keepdims=True) + _POWER_FLOOR
            covariance = xp.matmul(band, xp.transpose(band, (0, 2, 1))) / trace
            root = _compute_matrix_root(covariance + floor, xp)
            features += [xp.log(trace[:, 0]), xp.take(flatten(root, xp), upper, axis=1)]
        return xp.concatenate(features, axis=1)


def _compute_coefficients(x: Any, xp: Any) -> Any:
    """Returns `(windows, channels, frames, cosines and sines)`."""
    size = min(x.shape[2], _MAX_FRAME_SIZE)
    frames = split_frames(x, size, math.ceil(2 * x.shape[2] / size) - 1, xp)
    return project(frames, get_dft_matrix(size), xp)


def _split_bands(coefficients: Any, xp: Any) -> list[Any]:
    """Returns each octave as `(windows, channels, frames times 2, frequencies)`."""
    _, width, frame_count, size = coefficients.shape
    coefficients = xp.reshape(coefficients, (-1, width, 2 * frame_count, size // 2))
    edges = [size // 2]
    while edges[0] // 2 >= _MIN_BAND_SIZE:
        edges.insert(0, edges[0] // 2)
    return [coefficients[..., start:stop] for start, stop in itertools.pairwise([0, *edges])]


def _estimate_whitening(bands: list[Array]) -> Array:
    return np.stack([compute_whitening(_compute_covariance(band)) for band in bands])


def _compute_covariance(band: Array, gains: Array | float = 1.0) -> Array:
    """Returns the channels' covariance, with `gains` for each frequency.

    No window counts for more than the median power, so artifacts don't dominate it.
    """
    powers = np.einsum("ncrf,ncrf->n", band, band) + EPSILON
    weights = np.minimum(np.median(powers) / powers, 1)[:, None, None] / len(band)
    band = (band * gains).reshape(*band.shape[:2], -1)
    return (weights * (band @ band.transpose(0, 2, 1))).sum(axis=0) / band.shape[2]


def _compute_matrix_root(matrices: Any, xp: Any) -> Any:
    """Runs Newton-Schulz iterations (Higham, 1997), which need eigenvalues between 0 and 3."""
    identity = to_tensor(np.eye(matrices.shape[1])[None], xp)
    root, inverse = matrices, identity
    for _ in range(_ROOT_ITERATIONS):
        step = 1.5 * identity - 0.5 * xp.matmul(inverse, root)
        root, inverse = xp.matmul(root, step), xp.matmul(step, inverse)
    return root
