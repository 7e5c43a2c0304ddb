"""The public data sets by name, and any other by its file."""

from pathlib import Path

from pond_keras.datasets.adatime import DEPOSITS, read_adatime
from pond_keras.datasets.dataset import Dataset, Spec
from pond_keras.datasets.myo import MYO, read_myo
from pond_keras.datasets.npz import read_npz
from pond_keras.datasets.watch import WATCH, read_watch
from pond_keras.utils.files import FilePath

SPECS: dict[str, Spec] = {"watch": WATCH, **DEPOSITS, "myo": MYO}
NAMES = tuple(SPECS)


def load(name: FilePath, data_dir: FilePath | None = None) -> Dataset:
    """Loads a data set. A public one's labels are class names, and its domains are integers.

    Args:
        name: "watch" ships with the package. "har", "wisdm", "hhar", "ssc" and "mfd" are
            downloaded once, to `$POND_KERAS_CACHE` or the user's cache. "myo" needs `data_dir`.
            Or an `.npz` file with the arrays `x`, `y`, `domain` and `test`, and perhaps `channels`
            and `rate`. Its windows come in a fixed random order.
        data_dir: The folder that holds this data set's files. Nothing is then downloaded.

    Example:
        >>> load("watch").train.select(range(1, 6)).domain_names
        [1, 2, 3, 4, 5]
    """
    if Path(name).suffix == ".npz":
        return read_npz(Path(data_dir or "", name).expanduser())
    if (name := str(name)) not in NAMES:
        raise ValueError(f"Expected a data set among {list(NAMES)}, or an .npz, got {name!r}.")
    folder = None if data_dir is None else Path(data_dir).expanduser()
    if folder is not None and not folder.is_dir():
        raise FileNotFoundError(f"Expected data_dir to be a folder, got {folder}.")
    if name == "watch":
        return read_watch(folder)
    if name == "myo":
        return read_myo(folder)
    from pond_keras.datasets.download import fetch  # Pooch would slow every command's start.

    return read_adatime(name, folder or fetch(name))
