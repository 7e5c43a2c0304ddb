"""The rotations of a device, the shifts of an electrode ring, and a search over them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from pond_keras.adaptation.signal.config import SignalConfig
from pond_keras.data.sensors import Group, Layout
from pond_keras.utils.array_types import EPSILON, Array

Score = Callable[[Array], Array]
"""From matrices `(candidates, channels, channels)` to how well each fits. Higher is better."""


@dataclass(frozen=True)
class Device:
    """Sensors that rotate together. A rotation matrix multiplies `channels` from the right."""

    sensors: list[Group]

    @cached_property
    def channels(self) -> Group:
        return [channel for sensor in self.sensors for channel in sensor]

    def create_grid(self) -> Array:
        """Returns rotations that cover all others coarsely.

        Each sensor may also be negated. A flipped axis negates them all, and the other side of the
        body all but the gyroscope.
        """
        signs = itertools.product((1, -1), repeat=min(len(self.sensors), 3))
        patterns = [np.diag(np.resize(each, len(self.sensors))) for each in signs]
        return np.concatenate([np.kron(pattern, _create_grid()) for pattern in patterns])

    def create_generators(self) -> Array:
        """Returns the derivative of a rotation about each axis, per radian."""
        return np.kron(np.eye(len(self.sensors)), np.cross(np.eye(3)[:, None], np.eye(3)))

    def is_reflection(self, rotation: Array) -> bool:
        return any(
            np.linalg.det(rotation[i : i + 3, i : i + 3]) < 0 for i in range(0, len(rotation), 3)
        )

    def describe(self, rotation: Array) -> str:
        first = rotation[:3, :3]
        angle = np.degrees(Rotation.from_matrix(first * np.linalg.det(first)).magnitude())
        if not self.is_reflection(rotation):
            return f"turned by about {5 * round(angle / 5)} degrees"
        return "mirrored: on the other side of the body, or with an axis flipped or two swapped"


@dataclass(frozen=True)
class Ring(Device):
    """A ring of electrodes. Its channels are one sensor, and its rotations are circular shifts."""

    def create_grid(self) -> Array:
        """Returns each shift by a multiple of half an electrode, in both channel orders."""
        shifts = self._create_shifts(np.arange(2 * len(self.channels)) / 2)
        return np.concatenate([shifts, shifts[:, ::-1]])

    def create_generators(self) -> Array:
        """Returns the derivative of a shift, per electrode."""
        return np.diff(self._create_shifts(np.array([-0.01, 0.01])), axis=0) / 0.02

    def is_reflection(self, rotation: Array) -> bool:
        return bool(np.abs(np.fft.fft2(rotation)[1, 1]) > np.abs(np.fft.fft2(rotation)[1, -1]))

    def describe(self, rotation: Array) -> str:
        if self.is_reflection(rotation):
            return "the other way round, as on the other arm"
        shift = abs(np.angle(np.fft.fft2(rotation)[1, -1])) * len(rotation) / (2 * np.pi)
        return f"moved round by about {shift:.1f} electrodes"

    def _create_shifts(self, amounts: Array) -> Array:
        """Uses Fourier interpolation, since linear interpolation would reduce the power."""
        count = len(self.channels)
        phases = np.exp(-2j * np.pi * np.fft.rfftfreq(count) * amounts[:, None, None])
        return np.fft.irfft(np.fft.rfft(np.eye(count)) * phases, count)


def list_devices(layout: Layout) -> list[Device]:
    """Returns the devices and the rings of a layout."""
    return [*map(Device, layout.devices), *(Ring([ring]) for ring in layout.rings)]


def select_best(matrices: Array, scores: Array, count: int) -> Array:
    """Returns the `count` matrices with the highest scores, best first."""
    return matrices[np.argsort(-scores, kind="stable")[:count]]


def refine_matrix(matrix: Array, generators: Array, score: Score, config: SignalConfig) -> Array:
    """Returns `matrix` after gradient ascent, by finite differences and a line search.

    Each step multiplies it by the exponential of a combination of `generators`.
    """
    step, (best,) = config.refinement_step, score(matrix[None])
    for _ in range(config.refinement_iterations):
        gradient = score(matrix @ expm(step / 4 * generators)) - best
        direction = np.tensordot(gradient / (np.linalg.norm(gradient) + EPSILON), generators, 1)
        candidates = matrix @ expm(np.multiply.outer([step, 2 * step, 4 * step], direction))
        if (scores := score(candidates)).max() <= best:
            break
        matrix, best = candidates[scores.argmax()], scores.max()
    return matrix


def is_distinct(rotation: Array, other: Array) -> bool:
    """Returns whether two rotations are over about 40 degrees, or half an electrode, apart."""
    return bool(np.sum(rotation * other) < 0.85 * len(rotation))


@cache
def _create_grid() -> Array:
    """Returns the 24 rotations of a cube, and each after 45 degrees about each axis."""
    cube = Rotation.create_group("O").as_matrix().round()
    offsets = Rotation.from_rotvec(np.pi / 4 * np.eye(3)).as_matrix()
    return np.concatenate([cube, *(cube @ offset for offset in offsets)])
