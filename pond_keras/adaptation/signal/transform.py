"""The affine maps from a target's channels to the sources'."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pond_keras.adaptation.signal.selector import MountingSelector
from pond_keras.data.glitches import replace_glitches
from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import Array


@dataclass(frozen=True, eq=False)
class ChannelTransform:
    """Maps a target's raw windows to the sources' units and orientation.

    Attributes:
        matrix: Multiplies the channels.
        offset: Is then added.
        missing: The mask of the target's channels that are excluded.
        lost: The mask of the sources' channels that those correspond to.
        limits: Each channel's centre and maximum distance from it, in the target's units. A sample
            outside them is a glitch.
        alternatives: The transforms of the target's other mountings, if it has several.
        selector: Chooses between this transform and those, for each window.
    """

    matrix: Array
    offset: Array
    missing: Array
    lost: Array
    limits: Array | None
    alternatives: "tuple[ChannelTransform, ...]" = ()
    selector: MountingSelector | None = None

    def __post_init__(self) -> None:
        expected = 0 if self.selector is None else len(self.selector.log_priors) - 1
        if len(self.alternatives) != expected:
            raise ValueError(
                f"Expected {expected} alternatives for transform.selector, got "
                f"{len(self.alternatives)}."
            )

    @classmethod
    def unchanged(cls, width: int, limits: Array | None) -> "ChannelTransform":
        matrix, offset = np.eye(width, dtype=np.float32), np.zeros(width, np.float32)
        return cls(matrix, offset, np.zeros(width, bool), np.zeros(width, bool), limits)

    def split(self) -> "list[ChannelTransform]":
        """Returns the transform of each mounting."""
        return [replace(self, alternatives=(), selector=None), *self.alternatives]

    def __call__(self, x: Any, xp: Any = np) -> Any:
        """Returns the aligned windows. `xp` is `numpy` or `keras.ops`."""
        if self.selector is not None:
            aligned, *others = candidates = [each(x, xp) for each in self.split()]
            scores = self.selector.compute_scores(candidates, xp)
            # Keras's argmax needs operations that ONNX and LiteRT lack.
            for index, other in enumerate(others, 1):
                is_best = scores[:, index] > xp.max(scores[:, :index], axis=1)
                aligned = xp.where(is_best[:, None, None], other, aligned)
            return aligned
        if self.limits is not None:
            x = replace_glitches(xp, x, *map(xp.array, self.limits))
        if np.array_equal(self.matrix, np.eye(len(self.matrix))):
            return x
        return xp.matmul(x, xp.array(self.matrix)) + xp.array(self.offset)

    def compute_glitch_fraction(self, x: Any, xp: Any = np) -> Any:
        """Returns that of each raw window's worst channel, under the mounting with the fewest."""
        # A matrix product, because NumPy is slow to reduce a middle axis.
        average, fractions = xp.array(np.full((1, x.shape[1]), 1 / x.shape[1], np.float32)), []
        for each in self.split():
            assert each.limits is not None
            centre, reach = each.limits.astype(np.float32)
            reach = np.where(each.missing, np.finfo(np.float32).max, reach)
            is_glitch = (xp.abs(x - xp.array(centre)) > xp.array(reach)) * xp.ones_like(x[:1, :1])
            fractions.append(xp.max(xp.matmul(average, is_glitch), axis=(1, 2)))
        return functools.reduce(xp.minimum, fractions)


def apply_transforms(x: Array, transforms: Sequence[ChannelTransform], indices: Array) -> Array:
    """Returns each window under the transform at its index."""
    aligned = np.empty_like(x)
    for index in np.unique(indices):
        aligned[indices == index] = transforms[index](x[indices == index])
    return aligned


def transform_windows(windows: Windows, mounting: ChannelTransform) -> Windows:
    """The windows as the sources would have recorded them, computed when they are read."""
    return windows._computed(lambda rows: mounting(windows.take(rows)), windows.channels)
