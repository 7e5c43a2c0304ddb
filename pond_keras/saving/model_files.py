"""Atomic writes and integrity checks of Keras's files."""

import io
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import h5py

from pond_keras.utils.files import FilePath, writing

_WEIGHTS_ENTRY = "model.weights.h5"


def open_model_output(path: Any, overwrite: bool) -> AbstractContextManager[Any]:
    """Returns a context that yields the destination to pass to Keras's `save`.

    A local file is replaced atomically. Keras handles remote paths, and prompts if not `overwrite`.
    """
    is_atomic = overwrite and _is_local_path(path, ".keras")
    return writing(path, overwrite=True) if is_atomic else nullcontext(path)


@contextmanager
def open_weights_output(path: Any, overwrite: bool, is_sharded: bool) -> Iterator[Any]:
    """Like `open_model_output`, for `save_weights`. Sharded weights are not written atomically."""
    if is_sharded or not (overwrite and _is_local_path(path, ".weights.h5")):
        yield path
        return
    with writing(path, overwrite=True) as temporary_path, _WeightsBuffer() as buffer:
        yield buffer
        temporary_path.write_bytes(buffer.getvalue())


def check_model_file(path: FilePath) -> None:
    """Verifies the checksums and array sizes of a `.keras` file."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"Found no model file at {path}.")
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            is_intact = archive.testzip() is None and _has_declared_weights(archive)
        except Exception:  # The type depends on which part of the file is damaged.
            is_intact = False
    if not is_intact:
        raise ValueError(
            f"{path} is damaged, cut short or not a .keras file. Copy or save the model again."
        )


def _has_declared_weights(archive: zipfile.ZipFile) -> bool:
    """Returns whether the arrays fit in the file. Keras allocates each before checking it."""
    sizes: list[int] = []
    with archive.open(_WEIGHTS_ENTRY) as entry, h5py.File(entry) as weights:
        weights.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    return sum(sizes) <= archive.getinfo(_WEIGHTS_ENTRY).file_size


def _is_local_path(path: Any, suffix: str) -> bool:
    return str(path).endswith(suffix) and "://" not in str(path)


class _WeightsBuffer(io.BytesIO):
    """An in-memory weights file. HDF5 crashes the process when a write to the disk fails."""

    def __str__(self) -> str:
        return "memory.weights.h5"

    def __exit__(self, error_type: Any, error: Any, frames: Any) -> None:
        traceback.clear_frames(frames)  # After a failed save, a frame holds an open HDF5 handle.
        self.close()
