"""POND's discrimination loss (its equation 3)."""

import math
from typing import Any

import keras
from keras import ops

from pond_keras.losses.common import EXCLUDED, cosines, integers
from pond_keras.saving.configs import Configurable, serializable
from pond_keras.utils.checks import check_choice, check_positive

FORMS = ("log_mean_exp", "leave_one_out")


@serializable
class DiscriminationLoss(Configurable, keras.losses.Loss):
    """Pushes the domains' mean prompts apart.

    `y_true` holds each prompt's domain, as an integer; `y_pred` holds the prompts,
    `(batch, ...)`. The loss is one number for the batch, and zero if that has one domain.

    Args:
        form: `"log_mean_exp"` is the log of the mean of `exp(cosine / temperature)` over the
            pairs of domains. It is lowest when the prompts are evenly spread. `"leave_one_out"` is
            the paper's equation, as a mean over the pairs. That is undefined for two domains and
            zero for three, so under four domains the first form stands in.
        temperature: Of the first form.

    Example:
        >>> domains, prompts = np.array([0, 1]), np.array([[1.0, 0.0], [-1.0, 0.0]])
        >>> round(float(DiscriminationLoss(temperature=1)(domains, prompts)), 3)
        -1.0
    """

    def __init__(self, form: str = "log_mean_exp", temperature: float = 0.5, **kwargs: Any):
        super().__init__(**kwargs)
        check_choice(FORMS, form=form)
        check_positive(temperature=temperature)
        self.form = form
        self.temperature = temperature

    def call(self, y_true: Any, y_pred: Any) -> Any:
        domain = integers(y_true)
        same = ops.cast(ops.equal(domain[:, None], domain), "float32")
        prompts = ops.reshape(y_pred, (-1, math.prod(y_pred.shape[1:])))
        # Shapes stay fixed: each domain's first row stands for it. Cosines ignore a sum's scale.
        similarity = cosines(ops.matmul(same, ops.cast(prompts, "float32")))
        first = ops.cast(ops.equal(ops.sum(ops.tril(same), axis=1), 1), "float32")
        pairs = first[:, None] * first * (1 - same)
        count = ops.maximum(ops.sum(pairs), 1)

        scores = ops.where(pairs > 0, similarity / self.temperature, EXCLUDED)
        loss = ops.logsumexp(ops.reshape(scores, (-1,)), axis=0) - ops.log(count)
        if self.form == "leave_one_out":
            weights = ops.exp(similarity) * pairs
            others = ops.maximum(ops.sum(weights, axis=1, keepdims=True) - weights, 1e-6)
            printed = ops.sum(pairs * (similarity - ops.log(others))) / count
            loss = ops.where(ops.sum(first) >= 4, printed, loss)
        return ops.where(ops.sum(first) >= 2, loss, 0.0)
