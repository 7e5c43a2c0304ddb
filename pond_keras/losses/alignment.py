"""Distances between the sources' features and the target's: MMD, CORAL and Sinkhorn."""

from typing import Any

import keras
from keras import ops

from pond_keras.losses.common import EXCLUDED
from pond_keras.saving.configs import Configurable, serializable
from pond_keras.utils.checks import check_positive

_BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)


@serializable
class MMDLoss(keras.losses.Loss):
    """The squared maximum mean discrepancy, under a sum of five Gaussian kernels.

    `y_true` is 0 for a source window and 1 for a target one, and may have a second column with each
    window's weight. `y_pred` holds the features, `(batch, width)`. The bandwidths are 1/4 to 4
    times the batch's mean squared distance. The loss is one number for the batch, and zero if that
    lacks either side.

    Example:
        >>> side, features = np.array([0, 0, 1, 1]), np.array([[0.0], [1.0], [1.0], [0.0]])
        >>> round(float(MMDLoss()(side, features)), 3)
        0.0
    """

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return ops.sum(_discrepancies(y_pred, *_sides(y_true)))


@serializable
class LocalMMDLoss(Configurable, keras.losses.Loss):
    """The mean of `MMDLoss` within each class that both sides show (Zhu et al. 2020).

    A row of `y_true` is 0 or 1 for the side, then the window's weight in each class: one-hot for a
    source window, and the predicted probabilities for a target one. The target shows a class if
    that is the likeliest for one of its windows.

    Args:
        by_prevalence: Count each class as often as the target shows it, and not once. Then a few
            wrong guesses at a class that the target lacks can't draw more windows to it.

    Example:
        >>> side_and_classes = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 0]])
        >>> float(LocalMMDLoss()(side_and_classes, np.array([[0.0], [1.0], [0.0], [1.0]]))) > 1
        True
    """

    def __init__(self, by_prevalence: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.by_prevalence = by_prevalence

    def call(self, y_true: Any, y_pred: Any) -> Any:
        source, target = _sides(y_true)
        likeliest = ops.one_hot(ops.argmax(target, axis=1), target.shape[1], dtype="float32")
        counts = ops.sum(likeliest * ops.sign(target), axis=0) * ops.sign(ops.sum(source, axis=0))
        counts = counts if self.by_prevalence else ops.sign(counts)
        return ops.sum(_shares(ops.stop_gradient(counts)) * _discrepancies(y_pred, source, target))


@serializable
class CORALLoss(keras.losses.Loss):
    """The squared distance of the sides' covariances, over `4 * width**2` (Sun and Saenko 2016).

    It is called as `MMDLoss` is, and is zero unless each side has two windows.

    Example:
        >>> float(CORALLoss()(np.array([0, 0, 1, 1]), np.array([[-1.0], [1.0], [5.0], [5.0]])))
        1.0
    """

    def call(self, y_true: Any, y_pred: Any) -> Any:
        source, target = _sides(y_true)
        gap = _covariance(y_pred, source) - _covariance(y_pred, target)
        enough = ops.minimum(ops.sum(ops.sign(source)), ops.sum(ops.sign(target))) > 1
        return ops.where(enough, ops.mean(ops.square(gap)) / 4, 0.0)


@serializable
class SinkhornLoss(Configurable, keras.losses.Loss):
    """The Sinkhorn divergence, `OT(s, t) - OT(s, s) / 2 - OT(t, t) / 2`.

    `OT` is the entropy-regularized cost of transport, by squared distance. The loss is called as
    `MMDLoss` is.

    Args:
        epsilon: The weight of the entropy, in units of squared distance.
        iterations: Of Sinkhorn's algorithm. A smaller `epsilon` needs more.

    Example:
        >>> round(float(SinkhornLoss()(np.array([0, 1]), np.array([[0.0], [2.0]]))), 3)
        4.0
    """

    def __init__(self, epsilon: float = 0.1, iterations: int = 10, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_positive(epsilon=epsilon)
        self.epsilon = epsilon
        self.iterations = iterations

    def call(self, y_true: Any, y_pred: Any) -> Any:
        source, target = _sides(y_true)
        mass = (_shares(source) + _shares(target))[:, 0]
        alike = ops.equal(target > 0, ops.transpose(target > 0))
        # Two problems at once: each window moves to the other side, or within its own.
        log_mass = ops.where(ops.stack([~alike, alike]) & (mass > 0), ops.log(mass), EXCLUDED)
        cost = _squared_distances(y_pred, ops.stop_gradient(y_pred)) / self.epsilon

        def reply(potentials: Any, cost: Any) -> Any:
            return -ops.logsumexp(log_mass + potentials[:, None] - cost, axis=-1)

        # At the optimum the potentials' own gradient vanishes, so only the last step needs one.
        potentials, fixed = ops.zeros_like(log_mass[:, 0]), ops.stop_gradient(cost)
        for _ in range(self.iterations):
            potentials = (potentials + reply(potentials, fixed)) / 2
        across, within = ops.unstack(reply(potentials, cost))
        both = ops.minimum(ops.sum(source), ops.sum(target)) > 0
        return ops.where(both, self.epsilon * ops.sum(mass * (across - within)), 0.0)


def _sides(y_true: Any) -> tuple[Any, Any]:
    """Each window's weights as one of the sources, and as one of the target: `(batch, columns)`."""
    y_true = ops.stop_gradient(y_true[:, None] if len(y_true.shape) == 1 else y_true)
    is_target, weights = y_true[:, :1], y_true[:, 1:] if y_true.shape[1] > 1 else 1.0
    return (1 - is_target) * weights, is_target * weights


def _shares(weights: Any) -> Any:
    return weights / ops.maximum(ops.sum(weights, axis=0), 1e-6)


def _squared_distances(a: Any, b: Any) -> Any:
    norms = ops.sum(ops.square(a), axis=1)[:, None] + ops.sum(ops.square(b), axis=1)
    return norms - 2 * ops.matmul(a, ops.transpose(b))


def _covariance(features: Any, weights: Any) -> Any:
    """Unbiased: with equal weights, the sum of products over `n - 1`."""
    shares = _shares(weights)
    centred = features - ops.sum(shares * features, axis=0)
    products = ops.matmul(ops.transpose(shares * centred), centred)
    return products / ops.maximum(1 - ops.sum(ops.square(shares)), 1e-6)


def _discrepancies(features: Any, source: Any, target: Any) -> Any:
    """The squared MMD under each column of weights, or zero if a side has none."""
    distances = ops.relu(_squared_distances(features, features))
    distances = distances / (ops.stop_gradient(ops.mean(distances)) + 1e-6)
    kernel = sum(ops.exp(-distances / bandwidth) for bandwidth in _BANDWIDTHS)
    both = ops.sign(ops.sum(source, axis=0) * ops.sum(target, axis=0))
    gap = both * (_shares(source) - _shares(target))
    return ops.sum(gap * ops.matmul(kernel, gap), axis=0)
