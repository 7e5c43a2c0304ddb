"""The five data sets of the ADATIME benchmark (Ragab et al. 2023)."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.windows import Windows
from pond_keras.datasets.dataset import Dataset, Spec
from pond_keras.datasets.torch_files import read_arrays
from pond_keras.utils.array_types import Array

FILE_NAME = re.compile(r"(train|test)_(\d+)\.pt")


@dataclass(frozen=True)
class Deposit(Spec):
    """A data set on ADATIME's Dataverse server. `licence` is as reported, if it is known."""

    doi: str
    licence: str | None = None


_NON_COMMERCIAL = "CC BY-NC, which forbids commercial use"


def _axes(*sensors: str) -> tuple[str, ...]:
    return tuple(f"{sensor}_{axis}" for sensor in sensors for axis in "xyz")


# ADATIME's own class names for WISDM and HHAR contradict the classes' shares and variances,
# from which the orders here are inferred.
DEPOSITS = {
    "har": Deposit(
        doi="10.21979/N9/0SYHTZ",
        licence=_NON_COMMERCIAL,
        length=128,
        channels=_axes("body_acc", "body_gyro", "total_acc"),
        rate=50.0,
        classes=("walking", "upstairs", "downstairs", "sitting", "standing", "lying"),
    ),
    "wisdm": Deposit(
        doi="10.21979/N9/KJWE5B",
        length=128,
        channels=_axes("acc"),
        rate=20.0,
        classes=("downstairs", "jogging", "sitting", "standing", "upstairs", "walking"),
    ),
    "hhar": Deposit(
        doi="10.21979/N9/OWDFXO",
        length=128,
        channels=_axes("acc"),
        rate=None,
        classes=("biking", "sitting", "downstairs", "upstairs", "standing", "walking"),
    ),
    "ssc": Deposit(
        doi="10.21979/N9/UD1IM9",
        licence=_NON_COMMERCIAL,
        length=3000,
        channels=("eeg",),
        rate=100.0,
        classes=("W", "N1", "N2", "N3", "REM"),
    ),
    "mfd": Deposit(
        doi="10.21979/N9/PU85XN",
        licence=_NON_COMMERCIAL,
        length=5120,
        channels=("vibration",),
        rate=64000.0,
        classes=("healthy", "damage 1", "damage 2"),
    ),
}


def find_files(folder: Path) -> list[Path]:
    """The data files in `folder`, or else below it, since an archive may add a level."""
    for pattern in ("*.pt", "**/*.pt"):
        if paths := [path for path in folder.glob(pattern) if FILE_NAME.fullmatch(path.name)]:
            return paths
    return []


def read_adatime(name: str, folder: Path) -> Dataset:
    """Reads the `train_<domain>.pt` and `test_<domain>.pt` files of the data set `name`."""
    paths = find_files(folder)
    if not paths:
        raise FileNotFoundError(f"Expected files such as train_1.pt and test_1.pt in {folder}.")
    if len(parents := sorted({str(path.parent) for path in paths})) > 1:
        raise ValueError(f"Expected the folder of {name} alone. Pass one of {parents}.")
    files: dict[str, dict[int, Path]] = {}
    for path in paths:
        split, domain = path.stem.split("_")
        files.setdefault(split, {})[int(domain)] = path
    splits = {split: _read_split(name, files[split]) for split in sorted(files, reverse=True)}
    return Dataset(str(folder), splits)


def _read_split(name: str, files: dict[int, Path]) -> Windows:
    deposit, domains = DEPOSITS[name], sorted(files)
    xs, ys = zip(*(_read_file(name, files[domain]) for domain in domains), strict=True)
    return Windows(
        np.concatenate(xs),
        np.concatenate(ys),
        np.repeat(domains, [len(y) for y in ys]),
        channels=deposit.channels,
        rate=deposit.rate,
    )


def _read_file(name: str, path: Path) -> tuple[NDArray[np.float32], Array]:
    deposit = DEPOSITS[name]
    x, y = read_arrays(path, "samples", "labels")
    found, expected = x.shape, (deposit.length, len(deposit.channels))
    # The layout differs between deposits. Length never equals channel count, so this is no guess.
    if x.ndim == 2:
        x = x[..., None]
    if x.shape[1:] == expected[::-1]:
        x = x.transpose(0, 2, 1)
    if x.shape[1:] != expected:
        raise ValueError(
            f"Expected {name} windows of {expected[0]} steps and {expected[1]} channels "
            f"in {path}, got shape {found}. Is it another data set's file?"
        )
    if y.size != len(x) or not np.isin(y, range(len(deposit.classes))).all():
        raise ValueError(
            f"Expected {len(x)} labels from 0 to {len(deposit.classes) - 1} in {path}, "
            f"got {y.size} with values {np.unique(y)[:10].tolist()}."
        )
    return np.ascontiguousarray(x, np.float32), np.array(deposit.classes)[y.ravel().astype(int)]
