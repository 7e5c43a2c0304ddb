"""Validates the arguments of `fit` and `adapt`, and builds their `Plan`."""

import math
import warnings
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.schema import Schema
from pond_keras.data.windows import Windows
from pond_keras.inference import InputValidator
from pond_keras.layers import Standardization
from pond_keras.training.backend import check_strategy
from pond_keras.training.inputs import read_windows
from pond_keras.training.plan import Plan
from pond_keras.training.weights import WeightedWindows, get_sample_weights

_MIN_STEPS_PER_EPOCH = 50
_MIN_EPOCHS = 3
_VALUE_BUDGET = 600_000  # The number of values in a window, times the default number of steps.
_MAX_MEDIAN_Z_SCORE = 50


def read_sources(x: Any, y: Any, domain: Any, sample_weight: Any) -> Windows:
    """Returns the source windows that have a label and a positive weight."""
    sources = read_windows(x, y, domain, sample_weight)
    sources = sources[sources.labelled & (get_sample_weights(sources) > 0)]
    if not len(sources):
        raise ValueError("Expected labelled source windows, got none.")
    return sources


def create_plan(
    model: keras.Model,
    validator: InputValidator,
    sources: Windows | None,
    target: Any,
    proportions: Any,
    needs: frozenset[str],
) -> Plan:
    """Returns a plan that exposes only the parts of the target in `model.reads`.

    Raises:
        ValueError: If the data is invalid, or the target lacks a part in `needs`.
    """
    check_strategy(model)
    name, schema = type(model).__name__, validator.schema
    visible = validator.index_target(None if target is None else read_windows(target))
    if "labels" not in model.reads:
        no_labels = np.full_like(visible.labels, -1)
        visible = IndexedWindows(visible.windows.with_labels(None), no_labels, visible.domains)
    if "windows" not in model.reads:
        visible = visible.labelled
    if proportions is not None and "proportions" not in model.reads:
        warnings.warn(f"{name} does not read target_proportions.", stacklevel=4)
        proportions = None
    if "labels" in needs and not len(visible.labelled):
        raise ValueError(f"{name} needs a target with labelled windows, and got none.")
    if not len(visible) and ("windows" in needs or proportions is not None):
        raise ValueError(f"{name} needs a target with windows, and got none.")
    if proportions is not None:  # Prototypes estimate the proportions that are not given.
        proportions = schema.parse_proportions(proportions, spread=not validator.has_prototypes)
    indexed_sources = schema.index(sources, "the sources")
    return Plan(indexed_sources, visible, proportions, indexed_sources, model.batch_size)


def schedule_main_stage(
    model: keras.Model,
    schema: Schema,
    plan: Plan,
    batch_size: int | None,
    epochs: int | None,
    steps_per_epoch: int | None,
) -> Plan:
    """Returns `plan` with the main stage's data and length. `None` selects the model's default."""
    batch_size, data = batch_size or model.batch_size, model.training_data(plan)
    has_weights = isinstance(plan.sources.windows, WeightedWindows)
    if has_weights and not isinstance(data.windows, WeightedWindows):
        name = type(model).__name__
        raise ValueError(f"Expected no weights for the sources, which {name} doesn't train on.")
    steps = steps_per_epoch or max(_MIN_STEPS_PER_EPOCH, math.ceil(len(data) / batch_size))
    default_steps = int(np.clip(_VALUE_BUDGET / (schema.length * schema.width), 500, 1000))
    default_epochs = max(_MIN_EPOCHS, round((model.steps or default_steps) / steps))
    epochs = epochs or model.epochs or default_epochs
    return replace(plan, main=data, batch_size=batch_size, epochs=epochs, steps_per_epoch=steps)


def check_validation_data(validator: InputValidator, validation: Windows, target: Windows) -> None:
    """Raises `ValueError` unless the trained model will be able to evaluate `validation`."""
    schema = validator.schema
    if validator.accepts_any_signal:  # It may have the target's channels and new classes.
        validation = schema.conform_channels(validation)
        new_classes = [name for name in target.class_names if name not in schema.class_names]
        schema = replace(schema, class_names=[*schema.class_names, *new_classes])
    if not len(schema.index(validation, "validation").labelled):
        raise ValueError("Expected labelled windows to validate on, got none.")
    validator.check_range(validation, "validation")


def check_target_unit(validator: InputValidator, plan: Plan, scaling: Standardization) -> None:
    """Rejects a target on a far larger scale than the sources. A smaller one may be at rest."""
    target = plan.target.windows
    if not len(target) or validator.accepts_any_signal:
        return
    if not scaling.built:  # Building the model is irreversible, so use a temporary layer.
        scaling = Standardization()
        scaling.build((None, *target.shape[1:]))
        scaling.adapt(plan.main.windows.chunks())
    mean, scale = map(ops.convert_to_numpy, (scaling.mean, scaling.scale))
    sample = target.take(np.arange(0, len(target), 1 + len(target) // 64))
    if (z_score := np.median(np.abs(sample - mean) / scale)) > _MAX_MEDIAN_Z_SCORE:
        raise ValueError(
            f"Expected the target in the sources' units, but its median sample is "
            f"{z_score:.3g} standard deviations from their mean."
        )
