"""Writes files whole or not at all, and never over an input."""

import itertools
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

FilePath = str | os.PathLike[str]

_PREFIX, _LOCK = ".partial-", ".writing"
_BACKUP = ".replaced"
_MODEL_SUFFIXES = (".keras", ".h5", ".onnx", ".tflite", ".npz")
_SECONDS_WITHOUT_LOCK = 24 * 3600


def check_writable(
    path: FilePath,
    overwrite: bool = False,
    suffix: str = "",
    input_paths: Iterable[FilePath | None] = (),
) -> None:
    """Raises now what `writing` would raise later, so that no long run ends with nowhere to go.

    Args:
        path: The output.
        overwrite: Whether it may replace an existing file.
        suffix: What its name must end in.
        input_paths: The files that it is computed from, which it may never replace.
    """
    path = Path(path)
    if not path.name.endswith(suffix):
        raise ValueError(f"Expected a file name that ends in {suffix}, got {path}.")
    for input_path in filter(None, input_paths):
        if _is_same_file(path, input_path):
            raise ValueError(
                f"The output {path} would replace the input {input_path}. Choose another path."
            )
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} exists, and is not a file.")
    target = path.resolve()
    if path.exists() and path.suffix and target.suffix.lower() not in ("", path.suffix.lower()):
        raise FileExistsError(
            f"The output {path} is a link to {target}, a file of another type. Choose another path."
        )
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. To replace it, pass overwrite=True.")
    directory = next(parent for parent in target.parents if parent.exists())
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise PermissionError(f"Can't write {path}: {directory} is not a writable directory.")


def check_all_writable(
    paths: Sequence[FilePath], overwrite: bool = False, input_paths: Iterable[FilePath | None] = ()
) -> None:
    """Calls `check_writable` on each of `paths`, and refuses two that are the same file."""
    input_paths = list(input_paths)
    for path in paths:
        check_writable(path, overwrite, input_paths=input_paths)
    for first, second in itertools.combinations(paths, 2):
        if _is_same_file(first, second):
            raise ValueError(f"The outputs {first} and {second} are the same file.")


@contextmanager
def writing(
    path: FilePath, overwrite: bool = False, input_paths: Iterable[FilePath] = ()
) -> Iterator[Path]:
    """Yields a temporary path, whose file moves to `path` if the block ends without an error."""
    with writing_all([path], overwrite, input_paths) as (partial,):
        yield partial


@contextmanager
def writing_all(
    paths: Sequence[FilePath], overwrite: bool = False, input_paths: Iterable[FilePath] = ()
) -> Iterator[list[Path]]:
    """Yields a temporary path for each of `paths`. Their files move there together or not at all.

    It also removes what killed writers left in those directories.
    """
    check_all_writable(paths, overwrite, input_paths)
    targets = [Path(path).resolve() for path in paths]
    with ExitStack() as stack:
        partials = [
            stack.enter_context(_create_staging_directory(target.parent)) / Path(path).name
            for path, target in zip(paths, targets, strict=True)
        ]
        yield partials
        check_all_writable(paths, overwrite)
        if len(paths) == 1:
            partials[0].replace(targets[0])
        else:
            _replace_all(partials, targets)


def write_text(
    path: FilePath, text: str, overwrite: bool = False, input_paths: Iterable[FilePath] = ()
) -> None:
    """Writes UTF-8 through `writing`. It never replaces a model or a profile either."""
    if Path(path).suffix.lower() in _MODEL_SUFFIXES and Path(path).exists():
        raise FileExistsError(f"The output {path} would replace a model or its data with text.")
    with writing(path, overwrite, input_paths) as partial:
        partial.write_text(text, encoding="utf-8")


def _is_same_file(first: FilePath, second: FilePath) -> bool:
    """Follows symbolic and hard links. Paths that don't exist are compared as resolved."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def _replace_all(partials: list[Path], targets: list[Path]) -> None:
    """Rolls back on an error. The old files move out first, so a kill never mixes two versions."""
    pairs = list(zip(partials, targets, strict=True))
    backups = [(target, partial.with_name(_BACKUP)) for partial, target in pairs if target.exists()]
    with ExitStack() as rollback:
        for source, destination in backups + pairs:
            rollback.callback(_undo_move, source, destination)
            source.replace(destination)
        rollback.pop_all()


def _undo_move(source: Path, destination: Path) -> None:
    if destination.exists() and not source.exists():
        destination.replace(source)


@contextmanager
def _create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yields a temporary directory in `parent`: a rename is atomic only within a file system."""
    parent.mkdir(parents=True, exist_ok=True)
    for other in parent.glob(_PREFIX + "[a-z0-9_]" * 8):
        if _abandoned(other):
            shutil.rmtree(other, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as directory, _held(directory):
        yield Path(directory)


@contextmanager
def _held(folder: str) -> Iterator[None]:
    """Marks a folder as in use, by a lock that ends with the process."""
    claim = Path(folder, _LOCK + "-soon")
    with claim.open("w") as file:
        if _lock(file.fileno()):
            claim.rename(claim.with_name(_LOCK))  # So nobody finds it before it is locked.
        yield


def _abandoned(folder: Path) -> bool:
    with suppress(OSError):  # Its writer has just finished, or is another user.
        if not (folder / _LOCK).exists():
            return time.time() - folder.stat().st_mtime > _SECONDS_WITHOUT_LOCK
        with (folder / _LOCK).open("r+") as file:
            return _lock(file.fileno())
    return False


def _lock(descriptor: int) -> bool:
    """False if another holds the lock, or the file system has none."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False
