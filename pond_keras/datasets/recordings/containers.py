"""Opens a file of any format, each through its own library."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pond_keras.data import columns
from pond_keras.datasets.recordings.delimited import text_sheet
from pond_keras.datasets.recordings.options import ColumnNames
from pond_keras.datasets.recordings.paths import File, extension, opened
from pond_keras.datasets.recordings.report import PARQUET, RecordingError, Report
from pond_keras.datasets.recordings.sheets import IGNORED, Batches, Sheet
from pond_keras.utils.array_types import Array
from pond_keras.utils.extras import require

_BATCH = 2**16
MAX_COLUMNS = 10_000


def open_sheets(
    file: File,
    report: Report,
    encoding: str,
    names: ColumnNames | None = None,
    skip: int = 0,
    wanted: Sequence[str] = (),
) -> list[Sheet]:
    """A file's columns: one sheet, or one for each of its rates.

    Args:
        file: Its extension tells the format. Any unknown one is text.
        report: Takes notes of what is left out.
        encoding: Of a text file.
        names: To give its columns, in place of their own.
        skip: The lines to pass over at the top of a text file.
        wanted: Names that a text file's header should have.
    """
    path = file.path
    given = [IGNORED if name in (None, "", "-") else str(name) for name in names or ()]
    if file.frame is not None:
        sheets = [_frame(path, file.frame)]
    elif reader := _READERS.get(extension(path)):
        with _named_errors(path), opened(path) as stream:
            sheets = reader(path, stream, report)
    else:
        return [text_sheet(path, encoding, skip, wanted, given)]
    for sheet in sheets:
        if given and len(given) != len(sheet.names):
            raise sheet.error(f"expected a name in columns= for each of {sheet.names}.")
        sheet.names = given or sheet.names
    return sheets


def sheet_of(path: Path, named: Sequence[tuple[str, Any]], rate: float | None = None) -> Sheet:
    """Columns that are in memory already, as NumPy or Arrow arrays."""

    def read(report: Report) -> Batches:
        for start in range(0, len(named[0][1]) if named else 0, _BATCH):
            arrays = [_arrow(values[start : start + _BATCH]) for _, values in named]
            yield arrays, np.arange(start + 1, start + 1 + len(arrays[0]), dtype=np.uint32)

    return Sheet(path, [name for name, _ in named], read, rate=rate)


def edf_annotations(path: Path) -> Sheet:
    """Those of an EDF file, as intervals."""
    with _named_errors(path), opened(path) as stream:
        found = _read_edf(stream).annotations
    names = ("onset_s", "duration_s", "label")
    return sheet_of(
        path, [(name, pa.array([one[i] for one in found])) for i, name in enumerate(names)]
    )


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    """Each library has its own errors for a faulty file, and none of them names it."""
    try:
        yield
    except (RecordingError, ImportError, MemoryError):
        raise
    except Exception as error:
        kind, cause = extension(path)[1:].upper(), str(error).partition("\n")[0][:200]
        if "pickle" in cause:
            cause = "it holds Python objects, which could run code. Save arrays of numbers or text."
        raise RecordingError.at(path, None, f"can't be read as {kind}: {cause}") from error


def _arrow(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _frame(path: Path, frame: Any) -> Sheet:
    if not hasattr(frame, "index"):  # Polars, or Arrow itself.
        frame = pa.table(frame).to_pandas()
    if frame.index.name is None and frame.index.dtype.kind in "fmM":
        frame = frame.rename_axis("time")
    index = frame.index
    if index.nlevels > 1 or index.name not in (None, *frame.columns):
        frame = frame.reset_index(allow_duplicates=True)
    named = []
    for name, values in frame.items():
        title = "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        mixed = values.dtype in (object, "category")  # Arrow wants one type in a column.
        named.append((title, pa.array(values.astype("string") if mixed else values)))
    return sheet_of(path, named)


def _parquet(path: Path, stream: Any, report: Report) -> list[Sheet]:
    from pyarrow import parquet

    def read(report: Report) -> Batches:
        row = 1
        with _named_errors(path), opened(path) as stream:
            file = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            for batch in file.iter_batches(use_threads=False):
                yield batch.columns, np.arange(row, row + len(batch), dtype=np.uint32)
                row += len(batch)

    return [Sheet(path, parquet.read_schema(stream).names, read)]


def _wav(path: Path, stream: Any, report: Report) -> list[Sheet]:
    rate, samples = require("scipy.io.wavfile", "recordings").read(io.BytesIO(stream.read()))
    if samples.dtype.kind != "f":  # From -1 to 1, so that all bit depths agree.
        half, unsigned = 2 ** (8 * samples.itemsize - 1), samples.dtype.kind == "u"
        samples = samples.astype(np.float32)
        samples /= half
        samples -= unsigned
    each = samples.reshape(len(samples), -1).T
    return [sheet_of(path, [(f"channel_{i}", one) for i, one in enumerate(each, 1)], rate)]


def _numpy(path: Path, stream: Any, report: Report) -> list[Sheet]:
    loaded = np.load(stream, allow_pickle=False)
    return _variables(
        path, {"channel": loaded} if isinstance(loaded, np.ndarray) else loaded, report
    )


def _mat(path: Path, stream: Any, report: Report) -> list[Sheet]:
    matlab = require("scipy.io.matlab", "recordings")
    if matlab.matfile_version(stream)[0] < 2:
        return _variables(path, matlab.loadmat(stream, simplify_cells=True), report)
    with require("h5py", "recordings").File(stream) as file:  # MATLAB's -v7.3.
        return _variables(path, file, report)


def _variables(path: Path, variables: Mapping[str, Any], report: Report) -> list[Sheet]:
    """Takes the longest arrays as columns, and looks among the others for the rate and names."""
    arrays = dict(_flattened(variables))
    length = max(
        (max(each.shape, default=1) for each in arrays.values() if each.ndim < 3), default=1
    )
    deep = [name for name, each in arrays.items() if each.ndim > 2 and len(each) >= length]
    if deep or length < 2:
        shapes = {name: each.shape for name, each in arrays.items()}
        cause = f"expected an array of (time, channels), got {shapes}."
        raise RecordingError.at(path, None, f"{cause} Give ready-cut windows to Windows instead.")
    if any(name in "xX" and each.ndim == 2 for name, each in arrays.items()):
        arrays = {
            "label" if name in "yY" and each.ndim < 2 else name: each
            for name, each in arrays.items()
        }
    named: list[tuple[str, Any]] = []
    titles = [[*map(str, each)] for name, each in arrays.items() if _are_names(name, each)]
    for name, array in arrays.items():
        if array.ndim == 1 and len(array) == length:
            named.append((name, array))
        elif array.ndim == 2 and length in array.shape:
            each = array.T if len(array) == length else array
            if len(each) > MAX_COLUMNS:
                raise RecordingError.at(path, None, f"passes the limit of {MAX_COLUMNS:,} columns.")
            numbered = [f"{name}_{i}" for i in range(1, len(each) + 1)]
            own = next((one for one in titles if len(one) == len(each)), numbered)
            named += zip(map(str.strip, own), each, strict=True)
        elif not array.ndim and columns.is_usual(name, "label", "domain"):
            named.append((name, np.broadcast_to(array, length)))
        elif array.ndim and not _are_names(name, array):
            report.note(f"Ignored the variable {name!r}, which is shorter than the others.")
    return [sheet_of(path, named, _rate(arrays))]


def _rate(arrays: dict[str, Array]) -> float | None:
    """Beside `fs`, a plain `rate` or `frequency` is the machine's or the stimulus's."""
    scalars = {k: float(v) for k, v in arrays.items() if not v.ndim and v.dtype.kind in "iuf"}
    sure, vague = (
        {value for name, value in scalars.items() if columns.is_like(name, kind)}
        for kind in ("rate", "any rate")
    )
    rates = [rate for rate in sure or vague if 0 < rate < np.inf]
    return rates[0] if len(rates) == 1 else None


def _flattened(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    """The arrays in nested structures, under a structure's name too if there are several."""
    own = {name: variables[name] for name in variables if not name.startswith(("__", "#"))}
    several = sum(isinstance(value, Mapping) for value in own.values()) > 1
    for name, value in own.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}_" if several else prefix)
        elif fields := (array := np.squeeze(value)).dtype.names:
            yield from _flattened({field: array[field] for field in fields}, prefix)
        elif array.dtype.kind == "c":
            raise ValueError(f"{name!r} holds complex numbers.")
        elif array.dtype != object or all(isinstance(one, str) for one in array.flat):
            yield prefix + name, array.astype(str) if array.dtype.kind in "OS" else array


def _are_names(name: str, array: Array) -> bool:
    return array.ndim == 1 and array.dtype.kind == "U" and name.lower().startswith(("ch", "col"))


def _read_edf(stream: Any) -> Any:
    return require("edfio", "recordings").read_edf(stream.read(), header_encoding="latin-1")


def _edf(path: Path, stream: Any, report: Report) -> list[Sheet]:
    edf = _read_edf(stream)
    if not edf.signals:
        raise ValueError("it has no signal. If it holds labels, pass it as intervals=.")
    if not edf.is_continuous:
        raise ValueError("it is discontinuous (EDF+D). Split it into continuous files.")
    by_rate: dict[float, list[tuple[str, Any]]] = defaultdict(list)
    for signal in edf.signals:
        by_rate[signal.sampling_frequency].append((signal.label, signal.data.astype(np.float32)))
    # The longest come first, so that an event within a longer stage keeps its label.
    spans = sorted((one for one in edf.annotations if one.duration), key=lambda one: -one.duration)
    for rate, named in by_rate.items() if spans else ():
        codes = np.zeros(len(named[0][1]), np.int32)
        for code, one in enumerate(spans, 1):
            start, end = (max(0, round(t * rate)) for t in (one.onset, one.onset + one.duration))
            codes[start:end] = code
        texts = ["", *(one.text for one in spans)]
        named.append(("annotation", pa.DictionaryArray.from_arrays(codes, texts)))
    return [sheet_of(path, named, rate) for rate, named in by_rate.items()]


_READERS: dict[str, Callable[[Path, Any, Report], list[Sheet]]] = {
    **dict.fromkeys(PARQUET, _parquet),
    ".wav": _wav,
    ".mat": _mat,
    ".npy": _numpy,
    ".npz": _numpy,
    ".edf": _edf,
}
