"""The entry point: from files to windows."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pond_keras.data.time_columns import Column
from pond_keras.data.windows import Name
from pond_keras.datasets.recordings.options import ColumnNames, Options, Paths
from pond_keras.datasets.recordings.paths import File
from pond_keras.datasets.recordings.report import RecordedWindows, RecordingError, Report
from pond_keras.utils.extras import require

if TYPE_CHECKING:
    from pond_keras.datasets.recordings.loading import Loader

_log = logging.getLogger(__package__)


def read_recordings(
    path: Paths,
    *,
    window: float,
    stride: float | None = None,
    time: Column = None,
    domain: Column = None,
    label: Column = None,
    recording: Column = None,
    sensor: Column = None,
    channels: Sequence[str] | None = None,
    columns: ColumnNames | None = None,
    rename: Mapping[str, str] | None = None,
    skip_rows: int | None = None,
    only: Sequence[Name] | None = None,
    rate: float | None = None,
    intervals: Paths | None = None,
    interval_columns: ColumnNames | Mapping[str, str] | None = None,
    interval_unit: str | float | None = None,
    interval_offset: float | None = None,
    purity: float = 1.0,
    max_gap: float | None = None,
    time_unit: str | float | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    progress: bool = False,
) -> RecordedWindows:
    """Cuts sensor logs into windows. No window spans a gap, a file or a domain.

    Columns are matched by name, in any letter case. Left at `None`, `time`, `domain`, `label`,
    `recording` and `sensor` are looked for under their usual names; `False` turns that off.

    Args:
        path: A file, a folder, a pattern such as `"logs/{domain}/{label}_{sensor}.csv"`, a
            DataFrame, or a list of these. Files are text, Parquet, WAV, MAT, NPY, NPZ or EDF, and
            may be compressed. Those that differ only in `{sensor}` are joined.
        window: The length of a window, in seconds.
        stride: The seconds from one window's start to the next. By default, `window`.
        time: The column of dates or numbers.
        domain: The column of people or machines. Without one, all windows are of domain 0.
        label: The column of labels. Empty cells are unlabelled.
        recording: A column that tells apart several takes of one domain in one file.
        sensor: A column that tells apart the rows of several sensors, to join them.
        channels: The columns of samples, in order. By default, all other columns of numbers,
            except clocks, counters, flags, battery levels and much slower channels.
        columns: A name for each column of files with no header. `None` or "_" ignores one.
        rename: New names for columns, sensors or channels, by their old ones. `*` is any text.
        skip_rows: How many lines to pass over at the top of each text file.
        only: The domains to read. Files whose path names another are not opened.
        rate: The samples per second to resample to, or of files with no time column.
            By default, the rate of most of the data.
        intervals: A file, folder or pattern of labels, with a start, an end or a duration, and a
            label in each row. Or a Label Studio export, an EDF file, or a DataFrame.
        interval_columns: A name for each of their columns, or which column is what:
            `{"start": "Begin", "label": "Kind"}`.
        interval_unit: Of their numbers, where the header doesn't say: as `time_unit`, or "rows".
        interval_offset: For intervals that are not on the recordings' clock, how many seconds
            into each recording their zero lies.
        purity: The share of a window that one label must cover. Other windows are unlabelled.
        max_gap: The longest step between rows, in seconds, to interpolate across.
            By default 2.5 usual steps, which bridges one lost sample.
        time_unit: "ns", "us", "ms", "s", "min", "h", "d", or the seconds in one tick. Asked for
            when the file leaves it open.
        dayfirst: Whether 01/02/2024 is in February. Asked for when the file leaves it open.
        decimal: "." or ",". Asked for when the file leaves it open.
        encoding: The encoding of text files.
        progress: Whether to show a progress bar.

    Returns:
        Windows with `channels`, `rate` and `origin`, which share their samples where they
        overlap. Their `report` counts what was dropped, which is also logged as a warning.

    Raises:
        RecordingError: If a file is faulty or ambiguous.

    Example:
        ```python
        windows = read_recordings("log.csv", domain="subject", window=2.56, stride=1.28)
        print(windows.report)
        ```
    """
    given = locals()
    return read(given.pop("path"), Options(**given))


def files_by_domain(path: Paths, **options: Any) -> dict[Name, list[File]]:
    """The files that hold each domain, to read a large study one domain at a time.

    A file whose path has a `{domain}` is not opened. Of any other, only that column is kept.

    Args:
        path: As for `read_recordings`.
        **options: Those of `read_recordings`. `window` may be left out.

    Returns:
        Path-like objects that remember the fields of the pattern. Pass a domain's to
        `read_recordings`, with `only=[name]`.
    """
    return _loading().domains_of(path, Options(**options))


def read(path: Paths, options: Options) -> RecordedWindows:
    """What `read_recordings` returns for these options."""
    loaded = load(path, options)
    from pond_keras.datasets.recordings.windowing import cut

    windows = cut(loaded, options)
    if remarks := windows.report.remarks():
        _log.warning(" ".join(remarks))
    return windows


def load(path: Paths, options: Options) -> "Loader":
    """The recordings, before they are cut."""
    report = Report()
    try:
        return _loading().Loader(path, options, report)
    except RecordingError as error:
        error.report = report
        raise


def _loading() -> Any:
    """That module, once the optional dependencies are known to be there."""
    require("pandas", "recordings")
    return require("pond_keras.datasets.recordings.loading", "recordings")
