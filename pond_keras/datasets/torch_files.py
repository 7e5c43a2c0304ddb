"""Reads arrays from `torch.save` files, without Torch and without running their code.

A pickle can call whatever it can name. Here it can name only inert stand-ins that note their
arguments, and the arrays are built afterwards. NumPy's own classes are not handed over, because
an array of objects made from raw bytes is an array of arbitrary pointers.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np

from pond_keras.utils.array_types import Array

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


class _Noted:
    """The arguments and state that a pickle gave for an object."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Tensor(_Noted):
    pass


_STORAGES = {
    "Double": "<f8",
    "Float": "<f4",
    "Half": "<f2",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}
_ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    # Pickle's protocol 2 spells bytes as calls to these two.
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "__builtin__.bytes": lambda: b"",
    "numpy.dtype": _Noted,
    "numpy.ndarray": _Noted,
    "numpy.core.multiarray._reconstruct": _Noted,
    "numpy._core.multiarray._reconstruct": _Noted,
    "torch._utils._rebuild_tensor_v2": _Tensor,
    **{f"torch.{kind}Storage": code for kind, code in _STORAGES.items()},
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise ValueError(f"it asks for {module}.{name}, and only plain arrays are allowed")
        return _ALLOWED[f"{module}.{name}"]

    def persistent_load(self, pid: Any) -> tuple[str, str]:
        _, dtype, key, *_ = pid
        self.dtypes[key] = dtype
        return key, dtype


def read_arrays(path: Path, *keys: str) -> list[Array]:
    """The arrays or tensors under `keys`, in a dictionary that `torch.save` wrote.

    Raises:
        ValueError: If the file is damaged, lacks a key, or holds more than plain data.
    """
    with path.open("rb") as file:
        try:
            read = _read_zip if file.peek(2).startswith(b"PK") else _read_legacy
            content, storages = read(file)
            if not isinstance(content, dict) or not set(keys) <= set(content):
                raise ValueError(f"expected a dictionary with the keys {list(keys)}")
            return [_build(content[key], storages) for key in keys]
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise ValueError(f"Cannot read {path} as a torch.save file: {error}.") from error


def _read_zip(file: IO[bytes]) -> tuple[Any, dict[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].split("/")[0]
        with archive.open(f"{root}/data.pkl") as pickled:
            unpickler = _Unpickler(pickled)
            content = unpickler.load()
        return content, {key: archive.read(f"{root}/data/{key}") for key in unpickler.dtypes}


def _read_legacy(file: IO[bytes]) -> tuple[Any, dict[str, bytes]]:
    """Five pickles (magic, version, system, content, storage keys), then the storages."""
    if _Unpickler(file).load() != _LEGACY_MAGIC:
        raise ValueError("it doesn't start like one")
    for _ in ("version", "system"):
        _Unpickler(file).load()
    unpickler = _Unpickler(file)
    content, storages = unpickler.load(), {}
    for key in _Unpickler(file).load():
        count = int.from_bytes(file.read(8), "little")
        storages[key] = file.read(count * np.dtype(unpickler.dtypes[key]).itemsize)
    return content, storages


def _build(value: Any, storages: dict[str, bytes]) -> Array:
    if isinstance(value, _Tensor):
        (key, code), offset, shape, strides = value.arguments[:4]
        dtype = _numeric(code)
        # Unlike `as_strided`, this checks that the view lies within the buffer.
        steps = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(shape, dtype, memoryview(storages[key]), offset * dtype.itemsize, steps)
    if isinstance(value, _Noted):
        _, shape, noted, fortran, content = value.state
        dtype = _numeric(noted.state[1] + noted.arguments[0])
        return np.frombuffer(content, dtype).reshape(shape, order="F" if fortran else "C")
    array = np.asarray(value)
    _numeric(array.dtype)
    return array


def _numeric(code: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(code)
    if dtype.kind not in "biuf":
        raise ValueError(f"expected an array of numbers, got dtype {dtype}")
    return dtype
