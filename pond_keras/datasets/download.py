"""Downloads ADATIME's deposits by DOI, once."""

import logging
import os
import shutil
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import pooch

from pond_keras.datasets.adatime import DEPOSITS, FILE_NAME, find_files

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_RETRIES = 2
_log = logging.getLogger(__name__)


def fetch(name: str) -> Path:
    """The cache folder that holds the deposit's data files, downloaded if need be."""
    cache = Path(os.environ.get("POND_KERAS_CACHE") or pooch.os_cache("pond_keras")).expanduser()
    folder, doi, licence = cache / name, DEPOSITS[name].doi, DEPOSITS[name].licence
    if not find_files(folder):
        reported = f" It is reported to be under {licence}." if licence else ""
        _log.warning(f"Downloading {name}.{reported} Read its terms at https://doi.org/{doi}.")
        try:
            _download(doi, folder)
        except (OSError, ValueError, KeyError, tarfile.TarError, zipfile.BadZipFile) as error:
            # Another process may have finished the same download first.
            if not find_files(folder):
                raise OSError(
                    f"Could not download {name}. Fetch its train_*.pt and test_*.pt files from "
                    f"https://doi.org/{doi} and put them in {folder}, or pass their folder as "
                    f"data_dir. The cause: {error}"
                ) from error
    return folder


class _Registry(dict[str, str]):
    """Checksums by file name. A deposit has folders, and pooch keeps the last file of a name."""

    def __init__(self) -> None:
        self.ambiguous: set[str] = set()

    def __setitem__(self, name: str, checksum: str) -> None:
        if self.setdefault(name, checksum) != checksum:
            self.ambiguous.add(name)


def _download(doi: str, folder: Path) -> None:
    # Checked files wait here, so that an interrupted download resumes.
    partial = folder.with_suffix(".partial")
    deposit = pooch.create(partial, f"doi:{doi}", retry_if_failed=_RETRIES)
    paths = [Path(deposit.fetch(name, progressbar=True)) for name in _wanted(deposit)]
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        staged = Path(temporary, folder.name)
        staged.mkdir()
        for name, read in (member for path in paths for member in _members(path)):
            # Only by its last part, so that no archive chooses where a file goes.
            if FILE_NAME.fullmatch(name := PurePosixPath(name).name):
                _keep(read(), staged / name)
        if not find_files(staged):
            raise ValueError(f"no data files in {[path.name for path in paths]}.")
        # One rename, so that the cache holds the whole data set or nothing.
        staged.rename(folder)
    shutil.rmtree(partial, ignore_errors=True)


def _wanted(deposit: Any) -> list[str]:
    """The deposit's data files, or else its archives."""
    deposit.registry = _Registry()
    for attempt in range(1 + _RETRIES):  # Pooch retries files, but not their list.
        try:
            deposit.load_registry_from_doi()
            break
        except (OSError, ValueError):
            if attempt == _RETRIES:
                raise
            time.sleep(1 + attempt)
    listed = [name for name in deposit.registry if name == Path(name).name]
    loose = [name for name in listed if FILE_NAME.fullmatch(name)]
    if not (wanted := loose or [name for name in listed if name.endswith(_ARCHIVES)]):
        raise ValueError(f"no data files among {listed}.")
    if ambiguous := sorted(deposit.registry.ambiguous.intersection(wanted)):
        raise ValueError(f"it has different files named {ambiguous[0]}.")
    return wanted


def _members(path: Path) -> Iterator[tuple[str, Callable[[], bytes]]]:
    """The name of each plain file in an archive, or of a loose one, and what reads it."""
    if path.suffix == ".pt":
        yield path.name, path.read_bytes
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            yield from ((each.filename, zipped.open(each).read) for each in zipped.infolist())
    else:
        with tarfile.open(path) as tar:
            for each in tar:
                if each.isfile() and (file := tar.extractfile(each)):
                    yield each.name, file.read


def _keep(content: bytes, path: Path) -> None:
    if path.exists() and path.read_bytes() != content:
        raise ValueError(f"it has different files named {path.name}.")
    path.write_bytes(content)
