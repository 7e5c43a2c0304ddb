"""Short names for settings, data and code, which are the same in every process."""

import functools
import hashlib
import inspect
import json
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pond_keras.data.windows import Windows

_LENGTH = 12
_PACKAGE = Path(__file__).parents[1]
# No model's answers depend on these. What a reader changes shows in the digest of the data.
_INERT = ("cli/", "datasets/", "evaluation/reporting/", "workflow/")
_LIBRARIES = ("builtins", "keras", "pond_keras", "tensorflow", "torch")


def digest(value: Any) -> str:
    """Identifies plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_LENGTH]


def digest_windows(*parts: Windows) -> str:
    """Identifies the samples, labels and domains of some windows, in their order."""
    state = hashlib.sha256()
    for windows in parts:
        state.update(digest([windows.shape, windows.y.tolist(), windows.domain.tolist()]).encode())
        for x in windows.chunks():
            state.update(x.data)
    return state.hexdigest()[:_LENGTH]


@functools.cache
def digest_package() -> str:
    """Identifies Keras's version, and the source of this package that a model depends on."""
    files = {path.relative_to(_PACKAGE).as_posix(): path for path in _PACKAGE.rglob("*.py")}
    used = {k: path.read_text("utf-8") for k, path in files.items() if not k.startswith(_INERT)}
    return digest([version("keras"), used])


def digest_code(model: type) -> str:
    """Identifies that, and the source of the methods that a model of one's own defines."""
    own = [cls for cls in model.__mro__ if cls.__module__.partition(".")[0] not in _LIBRARIES]
    sources = []
    for member in (member for cls in own for member in vars(cls).values()):
        with suppress(TypeError, OSError):  # It is no function, or has no source.
            sources.append(inspect.getsource(getattr(member, "fget", member)))
    return digest([digest_package(), sources])
