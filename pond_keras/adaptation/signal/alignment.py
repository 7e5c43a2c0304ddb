"""The result of the signal stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pond_keras.adaptation.signal.sampling import Sample
from pond_keras.adaptation.signal.transform import ChannelTransform
from pond_keras.data.sensors import Group
from pond_keras.data.traits import Traits
from pond_keras.utils.array_types import Array


@dataclass(frozen=True, eq=False)
class SensorAlignment:
    """The correction that maps one domain's channels to the sources'.

    Attributes:
        gains: The factor that converts each channel to the sources' unit.
        rotation: The orthogonal matrix that then maps the channels to the sources' orientation.
        faults: The reason for excluding each excluded channel, by channel index.
        is_ambiguous: Whether a change scored higher, but on too few classes to be applied.
        mixing: A linear map of each sensor's rotated axes, for motion at another body site.
    """

    gains: Array
    rotation: Array
    faults: Mapping[int, str] = field(default_factory=dict)
    is_ambiguous: bool = False
    mixing: Array | None = None

    @classmethod
    def identity(cls, channel_count: int, absent: Sequence[int] = ()) -> "SensorAlignment":
        """Returns the alignment that only excludes the `absent` channels."""
        faults = dict.fromkeys(absent, "is missing")
        return cls(np.ones(channel_count), np.eye(channel_count), faults)

    @property
    def present(self) -> NDArray[np.bool_]:
        """The mask of the target's channels that are not excluded."""
        return ~np.isin(np.arange(len(self.gains)), list(self.faults))

    @property
    def lost(self) -> Array:
        """The fraction of each source channel's power that the excluded channels would supply."""
        return np.square(self.rotation[~self.present]).sum(axis=0)

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.gains * self.rotation * self.present, np.eye(len(self.gains)))

    def with_faults(self, faults: Mapping[int, str]) -> "SensorAlignment":
        """Returns a copy that also excludes these channels, unless no channel would remain."""
        faults = {**faults, **self.faults}
        return replace(self, faults=faults) if len(faults) < len(self.gains) else self

    def with_rotation(self, channels: Group, block: Array) -> "SensorAlignment":
        """Returns a copy in which `block` is the rotation of `channels`."""
        rotation = self.rotation.copy()
        rotation[np.ix_(channels, channels)] = block
        return replace(self, rotation=rotation)

    def to_affine(self, channel_means: Array) -> tuple[Array, Array]:
        """Returns the matrix and the offset. An excluded channel becomes the sources' mean."""
        matrix = self.gains[:, None] * (self.rotation * self.present[:, None])
        if self.mixing is not None:
            matrix = matrix @ self.mixing
        return matrix.astype(np.float32), (self.lost * channel_means).astype(np.float32)

    def to_transform(self, channel_means: Array, traits: Traits) -> ChannelTransform:
        """Returns the transform for prediction, with the glitch limits in the target's units."""
        limits = traits.limits
        if limits is not None and not self.is_identity:
            for sensor in traits.layout.get_sensor_groups(len(channel_means)):
                if len(sensor) > 1:  # After a rotation, any axis can lie along any other.
                    limits[:, sensor] = [[0], [np.abs(limits[:, sensor]).sum(axis=0).max()]]
            limits = (limits / self.gains).clip(-1e38, 1e38).astype(np.float32)
        matrix, offset = self.to_affine(channel_means)
        return ChannelTransform(matrix, offset, ~self.present, self.lost > 0.5, limits)


class Scorer(Protocol):
    """What an estimator needs of an `AlignmentScorer`."""

    def predict(
        self, alignments: Sequence[SensorAlignment], sample: Sample | None = None
    ) -> Array: ...

    def select(
        self,
        baseline: SensorAlignment,
        candidate: SensorAlignment,
        max_distance: float,
        penalty: float = 0.0,
    ) -> SensorAlignment: ...
