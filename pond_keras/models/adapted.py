"""POND's adaptation, applied to any trained classifier."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras import layers
from pond_keras.adaptation import AdaptationConfig
from pond_keras.backbones.encoder import pooled
from pond_keras.backbones.joined import as_layer
from pond_keras.data.sampling import create_rng, sample_round_robin
from pond_keras.data.schema import Schema
from pond_keras.metrics import confusion_matrix
from pond_keras.models.base import AdaptationModel
from pond_keras.models.baselines import SourceOnly
from pond_keras.models.encoder_model import EncoderModel
from pond_keras.models.frozen_experts import FrozenExpertModel
from pond_keras.models.main_stage import MainStage
from pond_keras.models.target_stage import TargetStage
from pond_keras.saving.configs import serializable
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Stage, Terms
from pond_keras.utils.array_types import EPSILON
from pond_keras.utils.checks import check_at_least


@serializable
class Adapted(FrozenExpertModel):
    """Gives a trained classifier POND's `adapt`, `suggest`, `novelty` and profiles.

    The classifier stays frozen. `fit` learns only the temperature of its logits, and computes the
    source statistics under it. `adapt` estimates a target's mounting, tunes a prompt that mixes and
    shifts the channels, and updates the prototypes.

    Args:
        classifier: A model of the zoo, or your own Keras model from raw windows to probabilities
            or logits. Its columns are the sources' labels in sorted order. A model of the zoo
            that is not trained yet is trained by `fit`. The default is such a `SourceOnly`.
        from_logits: Whether your model returns logits. By default, `fit` infers that.
        adaptation: The settings of `adapt`: an `AdaptationConfig`, or a dict of its fields.
        adapt_steps: The number of gradient steps on the target.
        adapt_rate: Their learning rate.
        **kwargs: The settings of `AdaptationModel`, which apply to fitting the temperature.

    Example:
        >>> classifier = SourceOnly(seed=0)
        >>> history = classifier.fit(sources, verbose=0)
        >>> model = Adapted(classifier, seed=0)
        >>> history = model.fit(sources, verbose=0)
        >>> history = model.adapt(target)
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        from_logits: bool | None = None,
        adaptation: AdaptationConfig | Mapping[str, Any] | None = None,
        adapt_steps: int = 24,
        adapt_rate: float = 0.02,
        **kwargs: Any,
    ) -> None:
        defaults = {"epochs": 1, "learning_rate": 0.1, "weight_decay": 0.0, "augmentation": 0.0}
        super().__init__(adaptation=adaptation, **defaults | kwargs)
        check_at_least(1, adapt_steps=adapt_steps)
        check_at_least(0, adapt_rate=adapt_rate)
        self.classifier = SourceOnly(seed=self.seed) if classifier is None else as_layer(classifier)
        self.from_logits = from_logits
        self.adapt_steps = adapt_steps
        self.adapt_rate = adapt_rate

    def build_layers(self, x: Any) -> None:
        width = x.shape[2]
        self.log_sharpness = self.add_weight((), "zeros", autocast=False, name="log_sharpness")
        self.prompt = self.add_weight((width + 1, width), "zeros", autocast=False, name="prompt")
        self.channel_prompt = layers.ChannelPrompt(dtype="float32")
        self.channel_prompt.build(None)
        self._build_descriptors(x, True)
        # In a closure, so that Keras doesn't count the classifier's weights twice.
        self._classify = _create_forward_function(self.classifier, bool(self.from_logits))

    def build_stages(self) -> list[Stage[Any]]:
        return [
            _TemperatureStage(self),
            TargetStage(self, [self.prompt], self.adapt_steps, self.adapt_rate),
        ]

    def expert_pass(self, x: Any, prompt: Any) -> tuple[Any, ...]:
        scaled = self.channel_prompt([*self._split_prompt(prompt), self.scaling.scaled(x)])
        features, logits = self._classify(scaled * self.scaling.scale + self.scaling.mean)
        logits = logits - ops.mean(logits, axis=1, keepdims=True)
        return self._append_descriptors(features, scaled), logits * ops.exp(self.log_sharpness)

    def prompt_variables(self) -> list[Any]:
        return [self.prompt]

    def restore_source_state(self) -> None:
        self.prompt.assign(np.zeros(self.prompt.shape, np.float32))

    def _ensure_built(self, schema: Schema, plan: Plan) -> None:
        classifier = self.classifier
        if isinstance(classifier, AdaptationModel):
            if not classifier.built:
                classifier.fit(plan.sources.windows, verbose=0)
            classifier.schema.check(plan.sources.windows[:1], "the sources")
            if list(map(str, classifier.schema.class_names)) != list(map(str, schema.class_names)):
                raise _create_mismatch_error(schema, f"the classes {classifier.schema.class_names}")
        elif not self.built:
            sample = plan.sources[
                sample_round_robin(plan.sources.labels, create_rng(self.seed))[:256]
            ]
            outputs = ops.convert_to_numpy(classifier(sample.windows.x, training=False))
            _check_columns(schema, outputs, sample.labels)
            if self.from_logits is None:
                self.from_logits = bool(outputs.min() < 0 or outputs.max() > 1)
        super()._ensure_built(schema, plan)


class _TemperatureStage(MainStage[Adapted]):
    """Scales the logits like those of POND's experts, which the prototypes' weight assumes."""

    name = "temperature"

    @cached_property
    def variables(self) -> list[Any]:
        return [self.model.log_sharpness]

    def begin(self, plan: Plan) -> None:
        self.model.forget_sources()

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        logits = self.model.expert_pass(batch["x"], ops.reshape(self.model.prompt.value, (-1,)))[1]
        return {"task": self.model.task_loss(batch["y"], logits)}, logits

    def end(self, plan: Plan) -> None:
        self.model.summarize_sources(plan)


def _check_columns(schema: Schema, outputs: Any, labels: Any) -> None:
    classes = len(schema.class_names)
    if (outputs.shape[1:], classes) == ((1,), 2):
        return
    if outputs.shape[1:] != (classes,):
        raise _create_mismatch_error(schema, f"outputs of shape {outputs.shape[1:]} for a window")
    counts = confusion_matrix(labels, outputs.argmax(axis=1), classes)
    # An untrained model is also inaccurate, but no permutation of its columns corrects it.
    correct_count, best_count = counts.trace(), counts.max(axis=0).sum()
    if best_count > 0.7 * len(labels) and correct_count < 0.7 * best_count:
        order = [schema.class_names[label] for label in counts.argmax(axis=0)]
        raise _create_mismatch_error(
            schema, f"in this order, but its columns seem to be {order}", ""
        )


def _create_mismatch_error(schema: Schema, actual: str, separator: str = ", got") -> ValueError:
    return ValueError(
        f"Expected a classifier of the sources' classes {schema.class_names}{separator} {actual}."
    )


def _create_forward_function(classifier: Any, from_logits: bool) -> Callable[[Any], Any]:
    """Returns a function from raw windows to the last dense layer's input, and the logits."""
    if isinstance(classifier, FrozenExpertModel):
        return partial(_run_frozen_experts, classifier)

    def run_encoder_model(x: Any) -> Any:
        features = classifier.features(classifier.scaling(x))
        return features, classifier.classifier(features)

    if isinstance(classifier, EncoderModel):
        return run_encoder_model
    run_with_hidden = _expose_last_hidden(classifier)

    def run_custom_model(x: Any) -> Any:
        hidden, outputs = (
            run_with_hidden(x) if run_with_hidden else (None, classifier(x, training=False))
        )
        outputs = ops.cast(outputs, "float32")
        if outputs.shape[1] == 1:  # Binary: the score of the second class.
            outputs = ops.concatenate([0 * outputs if from_logits else 1 - outputs, outputs], 1)
        logits = outputs if from_logits else ops.log(outputs + 1e-7)
        return (logits if hidden is None else pooled(hidden)), logits

    return run_custom_model


def _run_frozen_experts(classifier: FrozenExpertModel, x: Any) -> tuple[Any, Any]:
    """Returns the features and the unadapted logits, which include any linear experts'."""
    unadapted = classifier.window_classifier.with_profile(None)
    profile, bank = unadapted.profile, unadapted.statistics.bank
    features, logits, *_ = classifier.expert_pass(x, ops.array(profile.prompt))
    if profile.pool is None or bank is None:
        return features, logits
    probabilities = ops.softmax(logits / profile.calibration.expert_temperature)
    return features, ops.log(profile.pool.predict(bank, x, probabilities, ops) + EPSILON)


def _expose_last_hidden(classifier: Any) -> Callable[[Any], Any] | None:
    """Returns a function to that input and the output, or `None` for a subclassed model."""
    layers = list(getattr(classifier, "layers", []))
    dense = [index for index, each in enumerate(layers) if isinstance(each, keras.layers.Dense)]
    if dense and isinstance(classifier, keras.Sequential):

        def run_with_hidden(x: Any) -> Any:
            for index, layer in enumerate(layers):
                if index == dense[-1]:
                    hidden = x
                x = layer(x)
            return hidden, x

        return run_with_hidden
    if dense and isinstance(classifier, keras.Function):
        return keras.Function(
            classifier.inputs[0], [layers[dense[-1]].input, classifier.outputs[0]]
        )
    return None
