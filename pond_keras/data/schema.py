"""What a model knows of its data, and the checks of new data against that."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.durations import count_bout_transitions, estimate_bout_durations
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.traits import Traits
from pond_keras.data.validation import check_axis_order, check_class_names
from pond_keras.data.windows import Name, Windows, find_indices


@dataclass(frozen=True)
class Schema:
    """The shape and names of the data that a model was built for.

    Attributes:
        length: Time steps in a window.
        width: Channels in a window.
        class_names: The labels, in the order of the model's outputs.
        source_names: The source domains.
        channels: The channels' names, if known.
        rate: Samples per second, if known.
        traits: What the sources showed of their signal.
        durations: Each class's typical bout in seconds, if the sources' order in time is known.
        successors: How often a bout of each class was followed by one of each other, likewise.
    """

    length: int
    width: int
    class_names: list[Name]
    source_names: list[Name]
    channels: list[str] | None = None
    rate: float | None = None
    traits: Traits = field(default_factory=Traits, compare=False, repr=False)
    durations: list[float] | None = field(default=None, compare=False)
    successors: list[list[int]] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, sources: Windows) -> "Schema":
        """The schema of labelled source windows."""
        check_class_names(classes := sources.class_names)
        check_axis_order(sources)
        rate = None if sources.rate is None else float(sources.rate)
        bouts = estimate_bout_durations(sources), count_bout_transitions(sources)
        names, traits = sources.domain_names, Traits.of(sources)
        return cls(*sources.shape[1:], classes, names, sources.channels, rate, traits, *bouts)

    def check(self, windows: Windows, role: str) -> None:
        """Raises `ValueError` unless the windows are finite, of this shape, channels and rate."""
        if windows.shape[1:] != (self.length, self.width):
            raise ValueError(
                f"Expected {role} of shape (windows, {self.length}, {self.width}), "
                f"that is (windows, time, channels), got {windows.shape}."
            )
        names = [[name.casefold() for name in each.channels or []] for each in (self, windows)]
        if all(names) and names[0] != names[1]:
            raise ValueError(
                f"Expected {role} with the channels {self.channels}, got {windows.channels}."
            )
        if self.rate and windows.rate and not np.isclose(self.rate, windows.rate, rtol=0.01):
            raise ValueError(f"Expected {role} at {self.rate:g} Hz, got {windows.rate:g} Hz.")
        seen = 0
        for x in windows.chunks():
            if not np.isfinite(x).all():
                window, step, channel = np.argwhere(~np.isfinite(x))[0]
                raise ValueError(
                    f"Expected finite values in {role}, got {x[window, step, channel]} (NaN or "
                    f"infinite) in window {seen + window}, step {step}, channel {channel}."
                )
            seen += len(x)

    def index(self, windows: Windows | None, role: str) -> IndexedWindows:
        """Checks the windows, and turns their labels and domains into positions."""
        if windows is None:
            windows = Windows(np.zeros((0, self.length, self.width)))
        self.check(windows, role)
        self._check_classes(windows.class_names, role)
        known = set(map(str, self.source_names))
        others = [name for name in windows.domain_names if str(name) not in known]
        domains = find_indices(windows.domain, [*self.source_names, *others])
        return IndexedWindows(windows, find_indices(windows.y, self.class_names), domains)

    def parse_proportions(self, proportions: Any, spread: bool = True) -> NDArray[np.float32]:
        """Each class's share, from a mapping by label or a list in the order of the classes.

        Fractions that sum to under 1 leave the rest to the classes that they don't name: evenly
        if `spread`, and otherwise those classes' shares are NaN.
        """
        unnamed = np.zeros(len(self.class_names), bool)
        if hasattr(proportions, "items"):  # A pandas Series too, whose order is not the classes'.
            proportions = dict(proportions.items())
            self._check_classes(list(proportions), "target_proportions")
            by_name = {str(name): share for name, share in proportions.items()}
            unnamed = np.array([str(name) not in by_name for name in self.class_names])
            proportions = [by_name.get(str(name), 0) for name in self.class_names]
        shares = np.asarray(proportions, np.float32)
        partial = 0 < unnamed.sum() < len(unnamed) and shares.sum() < 0.995
        valid = np.isfinite(shares).all() and (shares >= 0).all() and (partial or shares.sum() > 0)
        if shares.shape != (len(self.class_names),) or not valid:
            raise ValueError(
                f"Expected target_proportions to give a share of 0 or more to each of "
                f"{self.class_names}, not all 0, got {proportions}."
            )
        if not partial:
            return shares / shares.sum()
        rest = (1 - shares.sum()) / unnamed.sum() if spread else np.nan
        return np.where(unnamed, rest, shares).astype(np.float32)

    def conform_channels(self, windows: Windows) -> Windows:
        """Windows with some of the channels, in any order, as windows with all. Absent ones are 0.

        Any others are returned as they are, for `check` to judge.
        """
        own, theirs = ([name.casefold() for name in it.channels or []] for it in (self, windows))
        if own == theirs or not (theirs and len(set(theirs) & set(own)) == len(theirs)):
            return windows
        columns = [own.index(name) for name in theirs]

        def compute(rows: Any) -> NDArray[np.float32]:
            x = np.zeros((len(rows), windows.shape[1], self.width), np.float32)
            x[..., columns] = windows.take(rows)
            return x

        whole = windows._computed(compute, list(self.channels or []))
        whole.absent = tuple(sorted(set(range(self.width)) - set(columns)))
        return whole

    def find_new_classes(self, windows: Windows) -> list[Name]:
        """Their labels that the sources lack."""
        known = set(map(str, self.class_names))
        return [name for name in windows.class_names if str(name) not in known]

    def _check_classes(self, names: list[Name], role: str) -> None:
        known = set(map(str, self.class_names))
        if unknown := [name for name in names if str(name) not in known]:
            raise ValueError(
                f"Expected the labels in {role} to be among the sources' {self.class_names}, "
                f"got {unknown}. An unlabelled window has the label None."
            )


def unify_label_spelling(windows: Windows, class_names: list[Name]) -> Windows:
    """Gives labels that differ only in case or spacing one spelling: a class's, if there is one."""

    def key(name: Name) -> str:
        return "".join(str(name).casefold().replace("_", " ").split())

    spellings = {key(name): name for name in reversed([*class_names, *windows.class_names])}
    exact = {str(name) for name in class_names}
    wrong = {n: spellings[key(n)] for n in windows.class_names if str(n) not in exact}
    return windows.with_labels([wrong.get(y, y) for y in windows.y.tolist()]) if wrong else windows


def as_windows(x: Any, y: Any = None, domain: Any = None) -> Windows:
    """`Windows` as they are, or made of plain arrays or a tuple of them."""
    if isinstance(x, tuple | list) and y is None and len(x) == 2 and np.ndim(x[0]) == 3:
        x, y = x
    if not isinstance(x, Windows):
        return Windows(x, y, domain)
    if y is not None or domain is not None:
        raise ValueError("Expected no y or domain beside Windows, which carry their own.")
    return x
