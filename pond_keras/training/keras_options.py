"""Warnings for the Keras hooks and `compile` options that staged training doesn't use."""

import warnings
from collections.abc import Mapping
from typing import Any

import keras

_HOOK_REPLACEMENTS = {
    "test_step": "evaluate",
    "predict_step": "predict",
    "compute_loss": "task_loss",
}
_IGNORED_OPTION_DEFAULTS = {"steps_per_execution": 1, "loss_weights": None, "auto_scale_loss": True}


def warn_of_unused_hooks(cls: type) -> None:
    """Warns if `cls` overrides a hook of `keras.Model` that is never called."""
    for hook in _HOOK_REPLACEMENTS.keys() & vars(cls).keys():
        replacement = _HOOK_REPLACEMENTS[hook]
        message = f"{cls.__name__}.{hook} is never called. Override {replacement} instead."
        warnings.warn(message, stacklevel=3)


def warn_of_ignored_options(model_name: str, options: Mapping[str, Any]) -> None:
    """Warns of each argument of `compile` that has no effect and differs from its default."""
    defaults = dict(_IGNORED_OPTION_DEFAULTS)
    if keras.backend.backend() == "torch":
        defaults["jit_compile"] = False
    for name, default in defaults.items():
        if options.get(name, default) not in (default, "auto"):
            warnings.warn(f"{name} has no effect on {model_name}.", stacklevel=3)


def disable_unsupported_jit(model: keras.Model) -> None:
    """Turns `jit_compile` off if a layer, such as an LSTM, doesn't support it.

    Keras resolves that option in `compile`, before the layers exist.
    """
    if not all(layer.supports_jit for layer in model._flatten_layers()):
        if getattr(model.compile_arguments, "jit_compile", "auto") is True:
            warnings.warn("A layer doesn't support jit_compile, so it is off.", stacklevel=3)
        model.jit_compile = False
