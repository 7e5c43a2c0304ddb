"""Windows whose labels and domains are positions in a model's lists of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.windows import Windows


@dataclass(frozen=True)
class IndexedWindows:
    """Windows, with labels and domains as positions. A label of -1 is absent."""

    windows: Windows
    labels: NDArray[np.int32]
    domains: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> "IndexedWindows":
        return IndexedWindows(self.windows[rows], self.labels[rows], self.domains[rows])

    @property
    def labelled(self) -> "IndexedWindows":
        return self[self.labels >= 0]
