"""A model with its settings, as a benchmark names and rebuilds it."""

import ast
import copy
import hashlib
import inspect
import json
from typing import Any, Self

import keras

from pond_keras import models
from pond_keras.data.digests import digest


class Method:
    """A recipe for a fresh model.

    Args:
        model: A name in `models.ZOO`, as `zoo_name` reads it, or a class of your own.
        preset: One of the model's presets. `"paper"` is each data set's own, such as `"paper_har"`.
        label: The method's name in the results. Defaults to the model and what was set.
        **settings: The model's arguments, but for `seed`. Each run gets a copy of a `backbone`.

    Example:
        >>> Method("POND", preset="paper", moe=False).label
        'POND(paper, moe=False)'
    """

    def __init__(
        self,
        model: str | type[models.AdaptationModel],
        preset: str | None = None,
        label: str | None = None,
        **settings: Any,
    ) -> None:
        self.cls = models.ZOO[zoo_name(model)] if isinstance(model, str) else model
        if "seed" in settings:
            raise ValueError("Expected no seed among a method's settings: pass it in seeds.")
        self.model, self.preset, self.settings = self.cls.__name__, preset, settings
        given = [f"{name}={value}" for name, value in _brief(settings).items()]
        details = ", ".join([preset, *given] if preset else given)
        self.label = label or (f"{self.model}({details})" if details else self.model)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `POND` or `POND(preset='paper', moe=False, label='one expert')`. Nothing is run."""
        name, bracket, rest = text.strip().partition("(")
        name = zoo_name(name.strip())
        if not bracket:
            return cls(name)
        try:
            call: Any = ast.parse(f"{name}({rest}", mode="eval").body
            arguments = [call.func.id, *map(ast.literal_eval, call.args)]
            settings = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
            inspect.signature(cls).bind(*arguments, **settings)
        except (SyntaxError, ValueError, TypeError, AttributeError):
            raise ValueError(
                f"Expected a method such as POND or \"POND(preset='paper', moe=False)\", "
                f"got {text!r}."
            ) from None
        return cls(*arguments, **settings)

    def vary(self, label: str, **settings: Any) -> Self:
        """This method under another label, with some settings changed."""
        return type(self)(self.cls, self.preset, label, **self.settings | settings)

    def build(self, data: str, seed: int) -> models.AdaptationModel:
        """An untrained model for a data set, `"har"`, or for a part of one: `"har, 3 sources"`."""
        model, settings = self.cls, copy.deepcopy(self.settings)
        preset = f"paper_{data.partition(',')[0]}" if self.preset == "paper" else self.preset
        try:
            if preset is None:
                return model(**settings, seed=seed)
            return model.from_preset(preset, **settings, seed=seed)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Can't build {self.label}: {error}") from error

    def resolve(self, data: str) -> dict[str, Any]:
        """The `settings` with every default filled in, and their `settings_digest`.

        A backbone shows as its class, but the digest covers its layers and given weights too.
        """
        config = self.build(data, seed=0).get_config()
        config = json.loads(json.dumps(config, default=lambda array: array.tolist()))
        weights = hashlib.sha256()
        for value in self.settings.values():
            for layer in value if isinstance(value, list | tuple) else [value]:
                for weight in layer.get_weights() if isinstance(layer, keras.Layer) else []:
                    weights.update(weight.tobytes())
        shown = {k: v for k, v in config.items() if k not in ("name", "trainable", "seed")}
        whole = [self.model, _anonymous(config, {}), weights.hexdigest()]
        return {"settings": _brief(shown), "settings_digest": digest(whole)}


def zoo_name(name: str) -> str:
    """The key in `models.ZOO` of a name in any letter case, with or without hyphens: `dirt-t`."""
    known = {key.lower(): key for key in models.ZOO}
    if (found := known.get(name.lower().replace("-", ""))) is None:
        raise ValueError(f"Expected a model among {list(models.ZOO)}, got {name!r}.")
    return found


def as_method(method: Method | str) -> Method:
    """A `Method` as it is, or read from text."""
    return Method.parse(method) if isinstance(method, str) else method


def _brief(value: Any) -> Any:
    """Settings, with each layer as its class and a dtype policy as its name."""
    if isinstance(value, keras.Layer):
        return type(value).__name__
    if isinstance(value, list | tuple):
        return [_brief(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "class_name" in value:
        policy = value["class_name"] == "DTypePolicy"
        return value["config"]["name"] if policy else value["class_name"]
    return {key: _brief(item) for key, item in value.items()}


def _anonymous(config: Any, names: dict[str, int]) -> Any:
    """Numbers the layers' names, which depend on how many layers the process has made before."""
    if isinstance(config, list | tuple):
        return [_anonymous(item, names) for item in config]
    if not isinstance(config, dict):
        return names.get(config, config) if isinstance(config, str) else config
    if config.get("class_name") == "DTypePolicy":
        return config["config"]["name"]
    if "name" in config:
        names.setdefault(config["name"], len(names))
    return {k: _anonymous(v, names) for k, v in config.items() if k != "shared_object_id"}
