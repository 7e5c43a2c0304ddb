"""The data of one `fit` or `adapt`, validated and indexed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.data.indexed import IndexedWindows


@dataclass(frozen=True)
class Plan:
    """The stages' training data. A part that was not given is empty.

    Attributes:
        sources: The labelled source windows.
        target: The parts of the target that the model's `reads` declares.
        proportions: The target's proportion of each class.
        main: The labelled windows of the main stage.
        batch_size: The main stage's batch size.
        epochs: The main stage's number of epochs.
        steps_per_epoch: The main stage's steps per epoch.
        source_alignments: Each source's alignment to the others, if the method aligns them.
        selects_epoch: Whether a callback may keep the weights of an epoch before the last.
    """

    sources: IndexedWindows
    target: IndexedWindows
    proportions: NDArray[np.float32] | None
    main: IndexedWindows
    batch_size: int
    epochs: int = 0
    steps_per_epoch: int = 0
    source_alignments: tuple[SensorAlignment, ...] = ()
    selects_epoch: bool = False
