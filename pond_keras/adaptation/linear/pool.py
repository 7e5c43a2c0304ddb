"""The stored state of the linear experts, and their prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pond_keras.adaptation.linear.experts import LinearExpert
from pond_keras.adaptation.linear.extractors import EXTRACTORS
from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import Array
from pond_keras.utils.tensors import compute_softmax, to_tensor

# It bounds the networks' log odds. A stored profile's output depends on it.
_NETWORK_FLOOR = 1e-3


@dataclass(frozen=True)
class ExpertBank:
    """The linear experts that the router retained.

    Attributes:
        channel_map: Scales the channels, and reduces many to their principal components.
        proportions: The mean of the sources' class proportions.
        experts: In the order of `Routing.names`.
    """

    channel_map: Array
    proportions: Array
    experts: tuple[LinearExpert, ...]

    def is_compatible(self, length: int) -> bool:
        """Returns whether each expert has the shapes that windows of `length` steps give it."""
        x = np.zeros((1, self.channel_map.shape[1], length), np.float32)
        for expert in self.experts:
            extractor = EXTRACTORS[expert.name]
            prompt = extractor.create_neutral_prompt(length, x.shape[1])
            shapes = prompt.shape, extractor.extract(x, prompt)[0].shape
            if shapes != (expert.prompt.shape, expert.scale.shape):
                return False
        return True


@dataclass(frozen=True)
class RoutedExpert:
    """One linear expert's part in a domain's predictions.

    Attributes:
        index: The expert's index in the bank.
        prompt: The domain's prompt.
        gains: With `offsets`, map the domain's features to the sources' standardized ones.
        factor: Multiplies the expert's scores. It is their calibration times the expert's weight.
    """

    index: int
    prompt: Array
    gains: Array
    offsets: Array
    factor: float


@dataclass(frozen=True)
class ExpertPool:
    """A weighted product of the networks' and some linear experts' probabilities (Genest, 1984).

    Attributes:
        network_weight: The exponent of the networks' probabilities.
        bias: Is added to the experts' scores.
        experts: The linear experts that are run.
    """

    network_weight: float
    bias: Array
    experts: tuple[RoutedExpert, ...]

    def is_compatible(self, bank: ExpertBank | None) -> bool:
        """Returns whether `bank` has each of the experts, with the same shapes."""
        shapes = [(e.prompt.shape, e.scale.shape) for e in (bank.experts if bank else ())]
        return all(
            (each.index, (each.prompt.shape, each.gains.shape)) in enumerate(shapes)
            for each in self.experts
        )

    def predict(self, bank: ExpertBank, x: Any, probabilities: Any, xp: Any = np) -> Any:
        """Pools the networks' `probabilities` of aligned windows. New classes keep theirs."""
        x, known = _map_channels(x, bank.channel_map, xp), probabilities[:, : len(self.bias)]
        scores = self.network_weight * compute_network_scores(known, xp) + to_tensor(self.bias, xp)
        for routed in self.experts:
            expert = bank.experts[routed.index]
            features = EXTRACTORS[expert.name].extract(x, routed.prompt, xp)
            features = features * to_tensor(routed.gains, xp) + to_tensor(routed.offsets, xp)
            scores += routed.factor * expert.predict(features, xp)
        pooled = compute_softmax(scores, xp)
        if probabilities.shape[1] == len(self.bias):
            return pooled
        pooled = pooled * xp.sum(known, axis=1, keepdims=True)
        return xp.concatenate([pooled, probabilities[:, len(self.bias) :]], axis=1)


def compute_network_scores(probabilities: Any, xp: Any = np) -> Any:
    """Returns the networks' term of the pool."""
    return xp.log(probabilities + _NETWORK_FLOOR)


def read_signals(windows: Windows, channel_map: Array) -> Array:
    """Returns an extractor's input, without holding all of the windows' channels at once."""
    return np.concatenate([_map_channels(x, channel_map, np) for x in windows.chunks()])


def _map_channels(x: Any, channel_map: Array, xp: Any) -> Any:
    """Returns `(windows, channels, time)`, from aligned windows."""
    return xp.matmul(to_tensor(channel_map.T[None], xp), xp.transpose(x, (0, 2, 1)))
