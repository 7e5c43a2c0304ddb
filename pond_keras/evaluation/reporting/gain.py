"""How much better one model is than another, and how sure that is.

Windows that overlap share their samples, and neighbours share their errors. So the evidence comes
in blocks of time, and a smaller stride adds none.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.splitting import locate_windows
from pond_keras.data.windows import Windows
from pond_keras.utils.extras import require

_FEWEST_BLOCKS = 5
_SHORTEST_BLOCK = 4  # In windows.


@dataclass(frozen=True)
class Gain:
    """A change in macro-F1.

    Attributes:
        change: The model's score less the unadapted one's.
        low: The lower end of its 95% interval, or -1 if there is too little signal for one.
        high: The upper end, or 1.
        blocks: How many separate stretches of signal the interval rests on.
    """

    change: float
    low: float
    high: float
    blocks: int

    @property
    def helped(self) -> bool | None:
        """Whether the interval lies above zero, or `None` if it allows a gain and also none."""
        return True if self.low > 0 else False if self.high <= 0 else None

    def __str__(self) -> str:
        if self.blocks < _FEWEST_BLOCKS:
            least = _FEWEST_BLOCKS * _SHORTEST_BLOCK
            return f"To tell that from chance takes labelled signal as long as {least} windows."
        return (
            f"The change is {self.change:+.3f}, with a 95% interval from {self.low:+.3f} to "
            f"{self.high:+.3f}."
        )

    @classmethod
    def of(cls, windows: Windows, true: Any, before: Any, after: Any) -> "Gain":
        """Compares two models' class positions, by leaving out each block in turn (a jackknife)."""
        block = blocks(windows)
        count = int(block.max()) + 1
        changes = _scores(true, after, block) - _scores(true, before, block)
        change = float(changes[-1])
        if count < _FEWEST_BLOCKS:
            return cls(change, -1.0, 1.0, count)
        students_t = require("scipy.special", "recordings").stdtrit(count - 1, 0.975)
        reach = float(students_t * np.sqrt((count - 1) * changes[:-1].var()))
        return cls(change, max(change - reach, -1.0), min(change + reach, 1.0), count)


def blocks(windows: Windows) -> NDArray[np.intp]:
    """The block of each window. Signal as long as n windows makes about √n blocks."""
    recording, start, reach = locate_windows(windows)
    order = np.lexsort((start, recording))
    new = np.minimum(np.diff(start[order]) / reach[order][1:], 1)
    new[np.diff(recording[order]) != 0] = 1
    covered = np.append(0, np.cumsum(new))
    total = covered[-1] + 1
    count = max(1, int(total / max(_SHORTEST_BLOCK, np.sqrt(total)) + 1e-6))
    block = np.empty(len(windows), np.intp)
    block[order] = (covered + 0.5) / total * count
    return block


def _scores(true: Any, said: Any, block: NDArray[np.intp]) -> NDArray[np.float64]:
    """Macro-F1 without each block in turn, and then with all of them."""
    hits, occurrences = np.zeros((2, block.max() + 2, max(true.max(), said.max()) + 1))
    np.add.at(hits, (block, true), true == said)
    for classes in (true, said):
        np.add.at(occurrences, (block, classes), 1)
    hits, occurrences = (each.sum(axis=0) - each for each in (hits, occurrences))
    present = np.count_nonzero(occurrences, axis=1).clip(min=1)
    return (2 * hits / occurrences.clip(min=1)).sum(axis=1) / present
