"""Reads and writes the `.npz` archives in stored models, profiles and exports."""

import io
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from pond_keras.utils.array_types import Array

Shape = tuple[int, ...]

# `pack_arrays` doesn't compress. This margin admits a small archive that another tool compressed.
_MAX_EXPANSION_BYTES = 2**22
# `zipfile` doesn't bound the output of one read under the other compression methods.
_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class DamagedFileError(ValueError):
    """The content of a stored file doesn't match its format or its model."""

    def __str__(self) -> str:
        return f"The file is damaged or of another kind: {self.args[0]}."


def pack_arrays(arrays: Mapping[str, Array | bytes]) -> bytes:
    """Returns an uncompressed archive, in which a `bytes` value is a `uint8` vector."""
    entries: dict[str, Any] = {
        name: np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        for name, value in arrays.items()
    }
    np.savez(buffer := io.BytesIO(), **entries)
    return buffer.getvalue()


class ArrayArchive:
    """An archive that validates each array's header before it allocates the array.

    It runs no code, and all reads together allocate at most `len(data)` bytes plus 4 MiB.
    Every failure is a `DamagedFileError`.
    """

    def __init__(self, data: bytes) -> None:
        self._remaining_bytes = len(data) + _MAX_EXPANSION_BYTES
        with translate_errors("the archive"):
            self._zip_file = zipfile.ZipFile(io.BytesIO(data))

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._zip_file.namelist()

    def read_array(
        self, name: str, dtype_kinds: str, check_shape: Callable[[Shape], None]
    ) -> Array:
        """Returns the entry `name`.

        Args:
            name: The entry, without `.npy`.
            dtype_kinds: The accepted values of `dtype.kind`.
            check_shape: Raises `DamagedFileError` for a shape that is not accepted.
        """
        with translate_errors(f"the entry {name!r}"):
            entry = self._zip_file.getinfo(f"{name}.npy")
            if entry.compress_type not in _COMPRESSION_METHODS:
                raise DamagedFileError(f"{name} has compression method {entry.compress_type}")
            if entry.file_size > self._remaining_bytes:
                raise DamagedFileError(f"{name} expands to {entry.file_size:,} bytes")
            self._remaining_bytes -= entry.file_size
            with self._zip_file.open(entry) as file:
                if (version := npy_format.read_magic(file)) != (1, 0):
                    raise DamagedFileError(f"{name} has the unexpected .npy version {version}")
                shape, is_fortran_order, dtype = npy_format.read_array_header_1_0(file)
                if dtype.kind not in dtype_kinds:
                    raise DamagedFileError(f"{name} has the unexpected dtype {dtype}")
                check_shape(shape)
                byte_count = entry.file_size - file.tell()
                if math.prod(shape) * dtype.itemsize != byte_count:
                    raise DamagedFileError(f"{name} has {byte_count:,} bytes for the shape {shape}")
                array = np.frombuffer(bytearray(file.read()), dtype)
                return array.reshape(shape, order="F" if is_fortran_order else "C")

    def read_bytes(self, name: str, max_size: float = math.inf) -> bytes:
        """Returns an entry that was packed as `bytes`, and has at most `max_size` elements."""

        def check_size(shape: Shape) -> None:
            if math.prod(shape) > max_size:
                raise DamagedFileError(f"{name} has shape {shape}, over the limit of {max_size:,}")

        return self.read_array(name, "u", check_size).tobytes()


@contextmanager
def translate_errors(subject: str) -> Iterator[None]:
    """Raises a parser's error as a `DamagedFileError` that names `subject`."""
    try:
        yield
    except DamagedFileError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and json share no narrower base class.
        raise DamagedFileError(f"{subject} can't be read") from error
