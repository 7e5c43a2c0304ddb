"""The features of POND's linear experts, as a layer."""

from typing import Any

import keras
from keras import ops

from pond_keras.adaptation.linear.extractors import EXTRACTORS
from pond_keras.saving.configs import Configurable, serializable
from pond_keras.utils.checks import check_choice


@serializable
class ExpertFeatures(Configurable, keras.Layer):
    """The fixed features that one of POND's linear experts reads, for use in your own model.

    `(batch, time, channels)` becomes `(batch, features)`. Scale the channels to about unit variance
    first. It has no weights, and doesn't whiten, filter or rescale the time for a domain.

    Args:
        expert: One of POND's `linear_experts`.

    Example:
        >>> ExpertFeatures("spectrum")(keras.Input((128, 3))).shape
        (None, 192)
    """

    def __init__(self, expert: str, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32"} | kwargs)
        check_choice(EXTRACTORS, expert=expert)
        self.expert = expert

    def call(self, x: Any) -> Any:
        extractor, (_, length, width) = EXTRACTORS[self.expert], x.shape
        prompt = extractor.create_neutral_prompt(length, width)
        return extractor.extract(ops.transpose(x, (0, 2, 1)), prompt, ops)
