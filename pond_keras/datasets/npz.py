"""A data set in one `.npz` file."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.sampling import create_rng
from pond_keras.data.windows import Windows
from pond_keras.datasets.dataset import Dataset
from pond_keras.utils.array_types import Array
from pond_keras.utils.checks import check_positive

_NEEDED = ("x", "y", "domain", "test")
_OPTIONAL = ("channels", "rate")


def read_npz(path: Path) -> Dataset:
    """Reads the arrays `x`, `y`, `domain` and `test`, and `channels` and `rate` if it has them.

    Where a recording holds one class, a window's neighbours would give its label away. So the
    windows come in a fixed random order, and nothing is read of where they came from.
    """
    if not path.is_file():
        raise FileNotFoundError(f"Found no data set at {path}.")
    try:
        windows, test = _windows(_arrays(path))
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"Can't read {path}: {error}") from error
    windows.input_paths = (str(path.absolute()),)
    order = create_rng(0, "data set").permutation(len(windows))
    splits = {"train": windows[order[~test[order]]], "test": windows[order[test[order]]]}
    return Dataset(str(path), splits)


def _arrays(path: Path) -> dict[str, Array]:
    if not zipfile.is_zipfile(path):
        raise ValueError("It is cut short, or numpy.savez didn't write it.")
    with np.load(path, allow_pickle=False) as file:
        if not set(_NEEDED) <= set(file):
            raise ValueError(f"Expected the arrays {list(_NEEDED)}, got {list(file)}.")
        arrays = {name: file[name] for name in (*_NEEDED, *_OPTIONAL) if name in file}
    return {name: a.astype(str) if a.dtype.kind == "S" else a for name, a in arrays.items()}


def _windows(arrays: dict[str, Array]) -> tuple[Windows, NDArray[np.bool_]]:
    rate = float(arrays["rate"].item()) if "rate" in arrays else None
    check_positive(rate=rate)
    channels = arrays["channels"].ravel().tolist() if "channels" in arrays else None
    windows = Windows(arrays["x"], arrays["y"], arrays["domain"], channels=channels, rate=rate)
    test = arrays["test"]
    if test.shape != (len(windows),) or set(test.tolist()) != {False, True}:
        raise ValueError(
            f"Expected test to be true for some of the {len(windows)} windows and false for the "
            f"others, got shape {test.shape} and the values {np.unique(test)[:5].tolist()}."
        )
    return windows, test.astype(bool)
