"""Time-locked class templates behind a spatio-temporal filter of each domain.

A domain's windows are its own mixture of a few shared waveforms, which depend on the class, plus
noise. The sources' filters and the waveforms come from multiset canonical correlation analysis
(Kettenring, 1971). A target's filter maximizes the same model's likelihood, by EM.
"""

from typing import Any

import numpy as np
from scipy.sparse.linalg import svds
from scipy.special import logsumexp, softmax

from pond_keras.adaptation.linear.extractors.base import (
    Domain,
    Extractor,
    compute_class_means,
    encode_labels,
)
from pond_keras.adaptation.linear.extractors.operations import decimate, flatten, subtract_mean
from pond_keras.adaptation.linear.extractors.whitening import compute_whitening
from pond_keras.utils.array_types import EPSILON, Array
from pond_keras.utils.tensors import to_tensor

_MAX_STEPS = 512
_LAGS = range(-3, 4)
_COMPONENT_COUNT = 3
_EM_ITERATIONS = 6
_POWER_FLOOR = 1e-6


class Templates(Extractor):
    """A filter's outputs at each step. The prompt is the filter, `(outputs, lags, channels)`."""

    reads_labels = needs_class_variety = True

    def extract(self, x: Any, prompt: Array, xp: Any = np) -> Any:
        filters = to_tensor(prompt.reshape(1, len(prompt), -1), xp)
        return flatten(xp.matmul(filters, _stack_lags(_normalize(x, xp), xp)), xp)

    def create_neutral_prompt(self, length: int, width: int) -> Array:
        prompt = np.zeros((_COMPONENT_COUNT, len(_LAGS), width), np.float32)
        prompt[:, _LAGS.index(0)] = np.eye(_COMPONENT_COUNT, width)
        return prompt

    def fit_prompts(self, sources: list[Domain], class_count: int) -> list[Array]:
        means, whitenings = [], []
        for x, labels in sources:
            x = _normalize(x, np)
            whitenings.append(_compute_lagged_whitening(x))
            class_means = compute_class_means(flatten(x - x.mean(axis=0), np), labels, class_count)
            # Under these weights every mean has the same noise.
            weights = np.sqrt(encode_labels(labels, class_count).mean(axis=0))[:, None, None]
            lagged = _stack_lags(class_means.reshape(class_count, *x.shape[1:]), np)
            means.append(np.hstack(whitenings[-1] @ lagged * weights))
        stacked = np.vstack(means)
        components = _compute_top_components(stacked, _COMPONENT_COUNT)
        return [
            _to_prompt(components @ own.T, whitening)
            for own, whitening in zip(means, whitenings, strict=True)
        ]

    def estimate_prompt(self, x: Array, start: Array, class_means: Array) -> Array:
        """Runs EM from the sources' mean filter, and from a filter that needs no source's."""
        x = _normalize(x, np)
        x, whitening = x - x.mean(axis=0), _compute_lagged_whitening(x)
        templates = class_means.reshape(len(class_means), len(start), -1)
        model = _TemplateModel(x, whitening, templates)
        shared = np.linalg.solve(whitening, start.reshape(len(start), -1).T).T
        blind = model.estimate_blind_filter()
        _, filters = max(map(model.run_em, (shared, blind, -blind)), key=lambda each: each[0])
        return _to_prompt(filters, whitening)


class _TemplateModel:
    """Whitened lagged windows as `filters.T @ template + noise`, with their class's template."""

    def __init__(self, x: Array, whitening: Array, templates: Array) -> None:
        self.x, self.whitening, self.templates = x, whitening, templates
        self.grams = templates @ templates.transpose(0, 2, 1)

    def estimate_blind_filter(self) -> Array:
        """Returns the direction in which the first component's matched filters vary most."""
        lagged = _stack_lags(self.templates[:, :1], np)[:, ::-1]
        matches = np.einsum("nct,klt->nklc", self.x, lagged, optimize=True)
        filters = np.zeros((self.templates.shape[1], len(self.whitening)), np.float32)
        matches = matches.reshape(-1, len(self.whitening))
        filters[0] = np.linalg.eigh(self.whitening @ (matches.T @ matches) @ self.whitening)[1][
            :, -1
        ]
        return filters

    def run_em(self, filters: Array) -> tuple[float, Array]:
        """Returns the log-likelihood and the filters."""
        filters = filters / (np.linalg.norm(filters) + EPSILON)
        flat = flatten(self.x, np)
        for _ in range(_EM_ITERATIONS):
            scores = self._compute_scores(filters)
            assignments = softmax(scores, axis=1)
            sums = (assignments.T @ flat).reshape(-1, *self.x.shape[1:])
            cross = (self.templates @ _stack_lags(sums, np).transpose(0, 2, 1)).sum(axis=0)
            gram = np.tensordot(assignments.sum(axis=0), self.grams, 1)
            filters = np.linalg.lstsq(gram, cross @ self.whitening)[0]
        return float(logsumexp(self._compute_scores(filters), axis=1).sum()), filters

    def _compute_scores(self, filters: Array) -> Array:
        """Returns each class's log-likelihood."""
        patterns = (filters @ self.whitening).T @ self.templates
        patterns = patterns.reshape(len(patterns), len(_LAGS), *self.x.shape[1:])
        kernel = sum(np.roll(patterns[:, i], -lag, axis=2) for i, lag in enumerate(_LAGS))
        energies = (self.grams * (filters @ filters.T)).sum(axis=(1, 2))
        return flatten(self.x, np) @ flatten(kernel, np).T - energies / 2


def _normalize(x: Any, xp: Any) -> Any:
    """Gives each window unit power, so that an artifact weighs no more than any other window."""
    x = subtract_mean(decimate(x, _MAX_STEPS, xp), xp)
    return x / xp.sqrt(xp.mean(xp.square(x), axis=(1, 2), keepdims=True) + _POWER_FLOOR)


def _stack_lags(x: Any, xp: Any) -> Any:
    """Returns circular shifts as further channels, `(windows, lags times channels, time)`."""
    splits = [-lag % x.shape[2] for lag in _LAGS]
    shifts = [xp.concatenate([x[..., i:], x[..., :i]], axis=2) if i else x for i in splits]
    return xp.concatenate(shifts, axis=1)


def _compute_lagged_whitening(x: Array) -> Array:
    """Whitens `_stack_lags(x)`, whose covariance is block Toeplitz."""
    width = x.shape[1]
    x = x.transpose(1, 0, 2) / (len(x) * x.shape[2]) ** 0.5
    rows = x.reshape(width, -1)
    blocks = [rows @ np.roll(x, i, axis=2).reshape(width, -1).T for i in range(len(_LAGS))]
    return compute_whitening(
        np.block([[blocks[j - i] if j >= i else blocks[i - j].T for j in _LAGS] for i in _LAGS])
    )


def _compute_top_components(rows: Array, count: int) -> Array:
    """Returns the first right singular vectors."""
    if min(rows.shape) <= 2 * count or not rows.any():
        rows = np.pad(rows, [(0, 0), (0, count)])  # So that there are `count` of them.
        return np.linalg.svd(rows, full_matrices=False)[2][:count, :-count]
    return svds(rows, count, rng=0)[2][::-1]


def _to_prompt(filters: Array, whitening: Array) -> Array:
    """Returns filters of the raw lagged channels, whose outputs have unit variance."""
    filters = filters / (np.linalg.norm(filters, axis=1, keepdims=True) + EPSILON)
    return (filters @ whitening).reshape(len(filters), len(_LAGS), -1).astype(np.float32)
