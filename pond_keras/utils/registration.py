"""Registers the package's classes with Keras, without being the one to import it.

`keras.saving.load_model` finds only the classes that have been imported, and it must work after a
bare `import pond_keras`, whether Keras comes before or after that.

That takes an import hook. Keras resolves a saved class through its registry, imports only its own
packages on a file's behalf, and has no plugin entry point. The registry exists only once Keras is
imported, and importing Keras here would cost the runtime and the light commands seconds and a
backend. The hook removes itself when it first runs.
"""

import importlib
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from pond_keras.utils.extras import explaining_missing_backend

_KERAS_DEPENDENTS = (
    "backbones",
    "layers",
    "losses",
    "metrics",
    "models",
    "saving.configs",
    "saving.migrations.v1_to_v2_weights",
    "training",
)
_TRIGGERS = {"keras", *(f"pond_keras.{name}" for name in _KERAS_DEPENDENTS)}


def register_with_keras() -> None:
    """Imports the models now if Keras is loaded, or else just after it is."""
    if "keras" in sys.modules:
        importlib.import_module("pond_keras.models")
    else:
        sys.meta_path.insert(0, _RegistrationFinder)


class _RegistrationFinder:
    """Intercepts the first import of Keras, or of a module of this package that imports it.

    The models import those modules, so they are imported only after that one has executed.
    """

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> Any:
        spec = PathFinder.find_spec(name, path) if name in _TRIGGERS else None
        if spec is None or spec.origin is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _RegistrationLoader(name, spec.origin)
        return spec


class _RegistrationLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _RegistrationFinder]
        with explaining_missing_backend():
            super().exec_module(module)
            importlib.import_module("pond_keras.models")
