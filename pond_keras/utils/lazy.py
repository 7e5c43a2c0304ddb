"""Names that a package imports when they are first used, since Keras takes seconds to import."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def lazy_names(
    package: str, modules: Mapping[str, Sequence[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`.

    Args:
        package: Its `__name__`.
        modules: The names to take from each module, which may be relative to the package. With no
            names, the module itself is taken.
    """
    whole = {module.rpartition(".")[2]: module for module, names in modules.items() if not names}
    homes = whole | {name: module for module, names in modules.items() for name in names}

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(homes[name], package)
        return module if name in whole else getattr(module, name)

    return get, lambda: sorted({*vars(sys.modules[package]), *homes}), sorted(homes)
