"""The data type: windows of a time series, with their labels and domains."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pond_keras.data.origin import Origin
from pond_keras.data.sample_store import compact_store
from pond_keras.data.splitting import split_rows
from pond_keras.utils.array_types import Array
from pond_keras.utils.checks import check_in_range

Name = int | str
"""A label or a domain. 16 and "16" are the same name; "016" is another."""

_CHUNK_VALUES = 2**18


class Windows:
    """Equally long windows of a time series.

    Subsets share the samples of `x`, and training reads them a batch at a time. So `x` may be a
    memory map, or a sliding view of one long signal.

    Args:
        x: Numbers of shape `(windows, time, channels)`.
        y: An integer or string per window. `None` marks an unlabelled one.
        domain: An integer or string per window, or one for all: the person or machine.
        channels: The channels' names.
        rate: Samples per second.
        origin: The recording and time of each window.
        rows: The entries of `x` that are windows, if not all are. The other arguments then have
            one entry per row.

    Example:
        >>> windows = Windows(np.zeros((3, 128, 6)), ["sit", "walk", None], domain=[1, 1, 2])
        >>> len(windows.select(1))
        2
    """

    absent: tuple[int, ...] = ()
    """The channels that were filled in, to match a model's."""

    input_paths: tuple[str, ...] = ()
    """The files that were read for these windows. No output that is made from them replaces one."""

    def __init__(
        self,
        x: ArrayLike,
        y: Any = None,
        domain: Any = None,
        *,
        channels: Sequence[str] | None = None,
        rate: float | None = None,
        origin: Origin | None = None,
        rows: ArrayLike | None = None,
    ) -> None:
        self._store: Any = _samples(x)
        self._rows = np.arange(len(self._store)) if rows is None else np.asarray(rows, np.intp)
        self.y = _names("y", y, len(self))
        self.domain = _names("domain", 0 if domain is None else domain, len(self))
        self.channels = None if channels is None else [str(name) for name in channels]
        self.rate = rate
        self.origin = origin
        if isinstance(x, np.memmap) and x.filename:
            self.input_paths = (str(x.filename),)
        if self.domain.dtype == object and None in self.domain:
            raise ValueError("Expected a domain for every window, but some are missing.")
        if self.channels is not None and len(self.channels) != self.shape[2]:
            raise ValueError(f"Expected {self.shape[2]} channel names, got {self.channels}.")

    @property
    def x(self) -> NDArray[np.float32]:
        """All the samples, as float32. For a subset or overlapping windows this is a copy."""
        stored = isinstance(self._store, np.ndarray)
        whole = stored and np.array_equal(self._rows, np.arange(len(self._store)))
        return self._store.astype(np.float32, copy=False) if whole else self.take(slice(None))

    @property
    def shape(self) -> tuple[int, int, int]:
        """`(windows, time, channels)`, without reading a sample."""
        return (len(self), self._store.shape[1], self._store.shape[2])

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """Whether each window has a label."""
        return np.array([label is not None for label in self.y], dtype=bool)

    @property
    def class_names(self) -> list[Name]:
        """The distinct labels, in order."""
        return _distinct(self.y)

    @property
    def domain_names(self) -> list[Name]:
        """The distinct domains, in order."""
        return _distinct(self.domain)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> "Windows":
        """The windows at a slice, a list of positions or a mask."""
        if isinstance(rows, int | np.integer):
            rows = [rows]
        subset = copy.copy(self)
        subset._rows, subset.y, subset.domain = self._rows[rows], self.y[rows], self.domain[rows]
        subset.origin = None if self.origin is None else self.origin[rows]
        return subset

    def __copy__(self) -> Self:
        shallow_copy = object.__new__(type(self))
        vars(shallow_copy).update(vars(self))
        return shallow_copy

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a deep copy holds these windows' samples, and no others of the recording."""
        store, rows = compact_store(self._store, self._rows)
        return vars(self) | {"_store": store, "_rows": rows}

    def __repr__(self) -> str:
        return (
            f"Windows(shape={self.shape}, labelled={self.labelled.sum()}, "
            f"classes={len(self.class_names)}, domains={len(self.domain_names)})"
        )

    def take(self, rows: Any) -> NDArray[np.float32]:
        """The samples of some windows, as a new float32 array."""
        return np.ascontiguousarray(self._store[self._rows[rows]], dtype=np.float32)

    def _computed(self, compute: Callable[[Any], Any], channels: list[str] | None) -> Self:
        """The same windows, whose samples `compute` gives from positions when they are read."""
        changed = copy.copy(self)
        count, length, width = self.shape
        changed._store = _Computed(compute, (count, length, len(channels or range(width))))
        changed._rows, changed.channels = np.arange(count), channels
        return changed

    def chunks(self) -> Iterator[NDArray[np.float32]]:
        """All the samples in order, about a megabyte at a time."""
        size = max(1, _CHUNK_VALUES // (self.shape[1] * self.shape[2]))
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size))

    def select(self, *domains: Name | Iterable[Name]) -> "Windows":
        """The windows of the named domains: `select(16)`, `select(range(1, 16))`."""
        wanted = [
            str(name)
            for group in domains
            for name in ([group] if isinstance(group, str | int | np.integer) else group)
        ]
        known = self.domain_names
        if unknown := sorted(set(wanted) - set(map(str, known))):
            raise ValueError(f"Expected domains among {known}, got {unknown}.")
        return self[np.isin(self.domain.astype(str), wanted)]

    def with_labels(self, y: Any) -> Self:
        """The same windows under other labels."""
        relabelled = copy.copy(self)
        relabelled.y = _names("y", y, len(self))
        return relabelled

    def keep_labels(self, n: int | Iterable[int], seed: int | None = 0) -> "Windows":
        """Every window, with all labels hidden but `n`.

        Args:
            n: How many labels to draw, uniformly; or the positions or mask of those to keep.
            seed: Seeds the draw. With one seed, a larger draw contains every smaller one.
        """
        if isinstance(n, Iterable):
            given = np.array(list(n))
            kept = np.arange(len(self))[given if given.dtype == bool else given.astype(np.intp)]
        else:
            candidates = np.flatnonzero(self.labelled)
            if not 0 <= n <= len(candidates):
                raise ValueError(f"Expected to keep 0 to {len(candidates)} labels, got {n}.")
            kept = np.random.default_rng(seed).permutation(candidates)[:n]
        y = np.full(len(self), None)
        y[kept] = self.y[kept]
        return self.with_labels(y)

    def split(self, fraction: float) -> tuple["Windows", "Windows"]:
        """Splits each class of each domain in time: its first `fraction`, and the rest.

        No sample lies in both parts: the second loses the windows that overlap the first.
        """
        check_in_range(0, 1, closed="neither", fraction=fraction)
        first, second = split_rows(self, fraction)
        return self[first], self[second]


@dataclass(frozen=True)
class _Computed:
    """Stands in for an array of samples."""

    compute: Callable[[Any], Any]
    shape: tuple[int, int, int]

    def __getitem__(self, rows: Any) -> Any:
        return self.compute(rows) if np.ndim(rows) else self.compute([rows])[0]


def find_indices(values: Array, names: Sequence[Name]) -> NDArray[np.int32]:
    """The position of each value in `names`, or -1 for `None` and for values not among them."""
    lookup = {str(name): position for position, name in enumerate(names)}
    found = [-1 if value is None else lookup.get(str(value), -1) for value in values.tolist()]
    return np.array(found, dtype=np.int32)


def _samples(x: ArrayLike) -> Array:
    samples = np.asarray(x)
    if samples.ndim != 3 or 0 in samples.shape[1:]:
        hint = (
            " Pass x[None] for one window, or x[..., None] for one channel."
            if samples.ndim == 2
            else ""
        )
        raise ValueError(
            f"Expected x of shape (windows, time, channels), got {samples.shape}.{hint}"
        )
    if samples.dtype.kind not in "biuf":
        raise ValueError(f"Expected x to hold real numbers, got dtype {samples.dtype}.")
    return samples


def _names(argument: str, values: Any, count: int) -> Array:
    """One name per window: integers, strings, or objects if they are mixed or some are `None`."""
    given = np.asarray(values, dtype=object)
    if given.ndim == 0:
        return _names(argument, given[None], 1).repeat(count)
    if given.shape != (count,):
        raise ValueError(
            f"Expected {argument} of shape ({count},), one name per window, got {given.shape}."
        )
    names = [_name(argument, value) for value in given]
    return np.array(
        names, dtype=None if set(map(type, names)) in ({int}, {str}, {bool}) else object
    )


def _name(argument: str, value: Any) -> Name | None:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bool):
        return value
    if str(value) in ("nan", "<NA>"):  # How NumPy and pandas mark a missing value.
        return None
    if isinstance(value, int | float) and value % 1 == 0:
        return int(value)
    raise ValueError(f"Expected integers or strings in {argument}, got {value!r}.")


def _distinct(values: Array) -> list[Name]:
    by_spelling = {str(value): value for value in values.tolist() if value is not None}
    return sorted(by_spelling.values(), key=lambda name: (isinstance(name, str), name))
