"""Optional dependencies, imported where they are used."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

BACKENDS = ("tensorflow", "torch", "jax")


def require(module: str, extra: str) -> Any:
    """Imports `module`, or says which extra of this package provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, from the '{extra}' extra. {_describe_install(extra)}",
            name=error.name,
        ) from error


@contextmanager
def explaining_missing_backend() -> Iterator[None]:
    """Around an import of Keras: says what to install or set if its backend is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in BACKENDS:
            raise
        advice = _describe_install(missing)
        if present := [name for name in BACKENDS if name != missing and find_spec(name)]:
            advice += f"\nOr use a backend that you have: set KERAS_BACKEND={present[0]}"
        raise ModuleNotFoundError(
            f"Keras is set to run on {missing}, which is not installed. {advice}", name=missing
        ) from None


def _describe_install(extra: str) -> str:
    return (
        f"In a clone of pond_keras, run: sh tools/install.sh {extra} "
        f'(or, in an environment of your own: pip install ".[{extra}]")'
    )
