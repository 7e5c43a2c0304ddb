"""CALDA's contrastive loss (Wilson, Doppa and Cook 2021)."""

from typing import Any

import keras
from keras import ops

from pond_keras.losses.common import EXCLUDED, cosines
from pond_keras.saving.configs import Configurable, serializable
from pond_keras.utils.checks import check_at_least, check_choice, check_positive

PAIRS = ("within", "any", "cross")
SAMPLINGS = ("random", "hard")

_PRIME = 32749  # Its square fits in 32 bits.


@serializable
class ContrastiveLoss(Configurable, keras.losses.Loss):
    """Pulls windows of one class together, and pushes those of different classes apart.

    Each window is an anchor. Each (anchor, positive) pair gives one InfoNCE term, whose denominator
    holds that positive and the anchor's negatives. The loss is the mean of these terms: one number
    for the batch, and zero if that has no such pair.

    A row of `y_true` is a window's class position and its domain; with `pairs="any"` the class
    alone will do. `y_pred` holds the embeddings, `(batch, width)`.

    Args:
        pairs: Where an anchor's partners come from: `"within"` its own domain, `"any"` domain, or
            `"cross"`, the other domains.
        sampling: `"random"` ranks the partners by a fixed scramble of their positions, so shuffle
            the batches. `"hard"` takes the positives that the classifier finds least likely to be
            of the anchor's class, and the negatives that it finds likeliest.
        positives: The most for one anchor.
        negatives: The most for one anchor.
        temperature: Divides the cosines.
        classes: How many columns at the end of `y_pred` are the classifier's logits, and not part
            of the embedding. Hard sampling needs them.

    Example:
        >>> embeddings = np.array([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
        >>> round(float(ContrastiveLoss(temperature=1)(np.array([0, 0, 1]), embeddings)), 3)
        0.313
    """

    def __init__(
        self,
        pairs: str = "any",
        sampling: str = "random",
        positives: int = 5,
        negatives: int = 10,
        temperature: float = 0.1,
        classes: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice(PAIRS, pairs=pairs)
        check_choice(SAMPLINGS, sampling=sampling)
        if sampling == "hard" and classes < 2:
            raise ValueError(f"Expected hard sampling to get 2 or more classes, got {classes}.")
        check_at_least(1, positives=positives, negatives=negatives)
        check_positive(temperature=temperature)
        self.pairs = pairs
        self.sampling = sampling
        self.positives = positives
        self.negatives = negatives
        self.temperature = temperature
        self.classes = classes

    def call(self, y_true: Any, y_pred: Any) -> Any:
        y_true = y_true[:, None] if len(y_true.shape) == 1 else y_true
        labels, width = ops.cast(y_true[:, 0], "int32"), y_pred.shape[1] - self.classes
        place = ops.arange(ops.shape(labels)[0], dtype="int32")
        allowed = ops.not_equal(place[:, None], place)
        if self.pairs != "any":
            if y_true.shape[1] != 2:
                raise ValueError(f"Expected a class and a domain in each row, got {y_true.shape}.")
            compare = ops.equal if self.pairs == "within" else ops.not_equal
            allowed = ops.logical_and(allowed, compare(y_true[:, 1:], y_true[:, 1]))
        if self.sampling == "hard":
            log_probabilities = ops.log_softmax(ops.stop_gradient(y_pred[:, width:]))
            rank = -ops.take(ops.transpose(log_probabilities), labels, axis=0)
        else:
            scramble = ops.mod(7919 * place[:, None] + 4099 * place, _PRIME)
            rank = ops.cast(ops.mod(scramble * scramble, _PRIME), "float32")

        scores = cosines(y_pred[:, :width]) / self.temperature
        alike = ops.equal(labels[:, None], labels)
        positive, paired = _top(scores, rank, allowed & alike, self.positives)
        negative, opposed = _top(scores, -rank, allowed & ~alike, self.negatives)
        against = ops.logsumexp(ops.where(opposed, negative, EXCLUDED), axis=1, keepdims=True)
        terms = ops.where(paired, ops.softplus(against - positive), 0.0)
        return ops.sum(terms) / ops.maximum(ops.sum(ops.cast(paired, "float32")), 1)


def _top(scores: Any, rank: Any, allowed: Any, count: int) -> tuple[Any, Any]:
    """Each row's scores at its `count` allowed places of highest rank, and which of them exist."""
    padding = [(0, 0), (0, count)]  # For a batch of fewer than `count` windows.
    rank = ops.pad(ops.where(allowed, rank, EXCLUDED), padding, constant_values=EXCLUDED)
    best, places = ops.top_k(rank, count)
    return ops.take_along_axis(ops.pad(scores, padding), places, axis=1), best > EXCLUDED
