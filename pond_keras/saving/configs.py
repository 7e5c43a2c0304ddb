"""Registration and configs of this package's Keras objects."""

import inspect
from collections.abc import Mapping
from typing import Any

import keras

_TORCH_OPTIMIZERS = "keras.src.backend.torch.optimizers."


def serializable[T](cls: T) -> T:
    """Registers a class, so that `keras.saving.load_model` finds it."""
    return keras.saving.register_keras_serializable("pond_keras")(cls)


class Configurable:
    """Adds `get_constructor_config` to a Keras object's config."""

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()  # type: ignore[misc]
        return config | get_constructor_config(self, Configurable)


def get_constructor_config(instance: Any, base: type) -> dict[str, Any]:
    """Returns the resolved value of every constructor argument of `base` and its subclasses.

    `instance` stores each argument in an attribute of the same name. Keras's automatic config holds
    only the arguments that were passed, so a later change of a default would alter a saved model.
    """
    config = {}
    for cls in type(instance).__mro__:
        if issubclass(cls, base) and "__init__" in vars(cls):
            _, *parameters = inspect.signature(cls.__init__).parameters.values()
            for parameter in parameters:
                if parameter.kind is not parameter.VAR_KEYWORD:
                    config[parameter.name] = _serialize_value(getattr(instance, parameter.name))
    return config


def remap_backend_modules(config: Any) -> Any:
    """Returns a copy of a config in which each optimizer has its public module.

    On Torch, Keras stores the module of a Torch-only subclass, which no other backend can use.
    """
    if isinstance(config, list):
        return [remap_backend_modules(item) for item in config]
    if not isinstance(config, dict):
        return config
    remapped = {key: remap_backend_modules(value) for key, value in config.items()}
    if str(config.get("module")).startswith(_TORCH_OPTIMIZERS):
        remapped["module"] = "keras.optimizers"
    return remapped


def _serialize_value(value: Any) -> Any:
    """Serializes layers, and unwraps the containers that Keras and TensorFlow track."""
    if isinstance(value, keras.Layer):
        return keras.saving.serialize_keras_object(value)
    if isinstance(value, Mapping):
        return {key: _serialize_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_serialize_value(item) for item in value]
    return value
