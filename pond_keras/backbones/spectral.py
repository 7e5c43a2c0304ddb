"""An encoder over each window's spectrum and moments."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from pond_keras.backbones.descriptors import Descriptors
from pond_keras.backbones.encoder import Encoder, perceptron
from pond_keras.data.traits import Traits
from pond_keras.saving.configs import serializable


@serializable
class SpectralEncoder(Encoder):
    """Fixed descriptors of a window, into an MLP.

    The descriptors are each channel's mean, log deviation, skew, kurtosis, skew of the slope and
    log power in frequency bands, and the channels' correlations.

    Args:
        bands: How many, evenly spaced in log frequency.
        units: The MLP's widths.
        long_bands: How many for a long window. Defaults to six times `bands`.
        envelope: For a long window, how many of the lowest frequencies of its envelope to add.
        segments: Above 0, it also describes what happens where: a short window by its mean in
            this many segments, and a long one by four spectra from its start to its end. By
            default, POND sets 32 if its sources are cut round events, and otherwise it is 0.

    Example:
        >>> SpectralEncoder()(keras.Input((128, 3))).shape
        (None, 128)
    """

    def __init__(
        self,
        bands: int = 8,
        units: Sequence[int] = (128, 128),
        *,
        long_bands: int | None = None,
        envelope: int = 32,
        segments: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bands = bands
        self.units = tuple(units)
        self.long_bands = long_bands or 6 * bands
        self.envelope = envelope
        self.segments = segments

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        unset: dict[str, Any] = {"envelope": 0, "segments": 0}  # Format 1 has neither.
        return cls(**unset | config)

    def suit(self, traits: Traits) -> None:
        """Settles `segments` by the sources, if it was left open."""
        if self.segments is None and not self.built:
            self.segments = 32 * traits.event_locked

    def encode(self, x: Any, seeds: Iterator[int | None]) -> Any:
        long = x.shape[1] > self.long_window
        descriptors = Descriptors(
            self.long_bands if long else self.bands,
            self.long_window,
            self.envelope if long else 0,
            min(self.segments or 0, x.shape[1]),
            dtype="float32",
        )
        return perceptron(descriptors(x), self.units, seeds)
