"""A data set: its description, and its training and test windows."""

from collections.abc import Mapping
from dataclasses import dataclass

from pond_keras.data.windows import Windows


@dataclass(frozen=True)
class Spec:
    """What is known of a public data set before reading it. `classes` is in label order."""

    length: int
    channels: tuple[str, ...]
    rate: float | None
    classes: tuple[str, ...]


class Dataset:
    """The training and test windows of every domain.

    Args:
        source: Where the windows came from, for messages.
        splits: The windows under "train", "test" or both.
    """

    def __init__(self, source: str, splits: Mapping[str, Windows]) -> None:
        self.source = source
        self.splits = dict(splits)

    @property
    def train(self) -> Windows:
        """The training windows."""
        return self._split("train")

    @property
    def test(self) -> Windows:
        """The test windows."""
        return self._split("test")

    def __repr__(self) -> str:
        splits = ", ".join(f"{name}={windows}" for name, windows in self.splits.items())
        return f"Dataset({self.source!r}, {splits})"

    def _split(self, name: str) -> Windows:
        # Raised here and not on loading, so that a partial copy is still of use.
        if name not in self.splits:
            raise FileNotFoundError(
                f"Expected {name} files in {self.source}, "
                f"but it has {' and '.join(self.splits)} files only."
            )
        return self.splits[name]
