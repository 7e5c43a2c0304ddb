"""The base class of every model. The logic behind its methods is in `training` and `saving`."""

import random
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, Self

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from pond_keras.data.file_schema import decode_description, encode_description
from pond_keras.data.fingerprints import TrainingFingerprints
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.predictions import decode_labels
from pond_keras.data.schema import Schema
from pond_keras.data.thresholds import Thresholds
from pond_keras.data.windows import Name, Windows
from pond_keras.inference import InputValidator, ThresholdMethods
from pond_keras.layers import Standardization
from pond_keras.layers.precision import dtype_policy
from pond_keras.layers.seeds import layer_seeds
from pond_keras.losses.common import cross_entropy
from pond_keras.saving import configs, migrations, model_files
from pond_keras.timeline import Timelines
from pond_keras.training import forward, keras_options, planning, prediction, scores
from pond_keras.training.augmentation import Augmentation
from pond_keras.training.inputs import read_windows
from pond_keras.training.loop import TrainingLoop
from pond_keras.training.plan import Plan
from pond_keras.training.precision import add_loss_scaling
from pond_keras.training.snapshot import Snapshot
from pond_keras.training.stage import Batch, Stage, Terms
from pond_keras.training.weights import get_sample_weights, with_class_weight
from pond_keras.utils.array_types import Array
from pond_keras.utils.checks import check_at_least, check_choice, check_in_range


class AdaptationModel(ThresholdMethods, Timelines, keras.Model):
    """A classifier that trains on source domains, in stages, for use on a target domain.

    A subclass implements `build_layers`, `logits` and `build_stages`. The first stage is the main
    one. The arguments below configure it, and every model accepts them.

    Args:
        steps: The approximate number of training steps, when `epochs` is not given. `None` selects
            1,000 for small windows, decreasing to 500 for large ones.
        epochs: The default of `fit`'s argument.
        batch_size: The default of `fit`'s argument.
        learning_rate: The learning rate of the default optimizer, Adam.
        weight_decay: The weight decay of the default optimizer.
        schedule: Whether to apply a linear warmup and a cosine decay to the learning rate.
        label_smoothing: The label smoothing of the cross-entropy.
        class_balance: The oversampling of rare classes, from 0 (none) to 1 (uniform classes).
        augmentation: The strength of random changes to timing, orientation, gain and offset.
        seed: The seed of the initial weights and of all sampling. It doesn't apply to a backbone
            that you built.

    Attributes:
        reads: The parts of the target that the method uses: `"windows"`, `"labels"`,
            `"proportions"`.
        needs: The parts of the target that it requires.
        presets: Settings by name, for `from_preset`.
    """

    reads: frozenset[str] = frozenset()
    needs: ClassVar[frozenset[str]] = frozenset()
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        keras_options.warn_of_unused_hooks(cls)

    def __init__(
        self,
        *,
        steps: int | None = 1000,
        epochs: int | None = None,
        batch_size: int = 64,
        learning_rate: float = 5e-3,
        weight_decay: float = 0.05,
        schedule: bool = True,
        label_smoothing: float = 0.1,
        class_balance: float = 0.7,
        augmentation: float = 1.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        # Raw samples may overflow 16 bits, so inputs are cast only after scaling.
        super().__init__(**kwargs | {"autocast": False})
        check_at_least(1, steps=steps, epochs=epochs, batch_size=batch_size)
        check_at_least(0, learning_rate=learning_rate, augmentation=augmentation, seed=seed)
        check_in_range(0, 1, closed="left", label_smoothing=label_smoothing)
        check_in_range(0, 1, class_balance=class_balance)
        self.steps = steps
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.label_smoothing = label_smoothing
        self.class_balance = class_balance
        self.augmentation = augmentation
        self.seed = random.randrange(2**30) if seed is None else int(seed)
        self.scaling = Standardization()
        self.fingerprints = TrainingFingerprints()
        self.stages: list[Stage[Any]] = []
        self.stage: Stage[Any] | None = None
        self._schema: Schema | None = None
        self.compile()

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """A model with published settings, such as `"paper_har"`. Keywords override them."""
        check_choice(cls.presets, preset=name)
        return cls(**{**cls.presets[name], **overrides})

    @property
    def schema(self) -> Schema:
        """The shape, classes, sources, channels and rate of the training data."""
        if self._schema is None:
            raise ValueError(f"This {type(self).__name__} has not been trained. Call fit first.")
        return self._schema

    @property
    def class_names(self) -> list[Name]:
        """The labels, in the order of `predict`'s columns."""
        return list(self.schema.class_names)

    @property
    def source_names(self) -> list[Name]:
        """The domains of the model's first `fit`."""
        return list(self.schema.source_names)

    # Hooks for subclasses.

    def build_layers(self, x: Any) -> None:
        """Creates every layer and variable, given symbolic scaled windows and `self.schema`."""
        raise NotImplementedError

    def build_stages(self) -> list[Stage[Any]]:
        """The method's stages, in order."""
        raise NotImplementedError

    def logits(self, x: Any, training: bool = False) -> Any:
        """The float32 logits of scaled windows."""
        raise NotImplementedError

    def seeds(self, purpose: str) -> Iterator[int | None]:
        """An iterator of layer seeds, derived from `seed` and `purpose`."""
        return layer_seeds(self.seed, purpose)

    def task_loss(self, labels: Any, logits: Any) -> Any:
        """The mean cross-entropy, or the loss that was passed to `compile`."""
        if (loss := self.compile_arguments.loss) is not None:
            return scores.apply_keras_loss(loss, labels, ops.softmax(logits))
        return ops.mean(cross_entropy(labels, logits, self.label_smoothing))

    def augmenter(self) -> Augmentation:
        """The augmentation of raw windows, at the strength `augmentation`."""
        mean, scale = map(ops.convert_to_numpy, (self.scaling.mean, self.scaling.scale))
        return Augmentation(self.augmentation, mean, scale, self.schema.traits)

    def default_optimizer(self) -> keras.Optimizer:
        """The main stage's optimizer, unless one is passed to `compile`."""
        return keras.optimizers.Adam(self.learning_rate, weight_decay=self.weight_decay or None)

    def needs_of(self, target: Any) -> frozenset[str]:
        """The parts of the target that `fit` requires, given its `target` argument."""
        return self.needs

    def training_data(self, plan: Plan) -> IndexedWindows:
        """The labelled windows of the main stage."""
        return plan.sources

    def prepare_stage(self, stage: Stage[Any], is_resumed: bool) -> None:
        """Is called when a run enters `stage`: at its first epoch, or later if `is_resumed`."""

    def train_step(self, batch: Batch) -> Terms:
        """Takes one step of `self.stage`. An override is written once, in `keras.ops`.

        It is compiled for each stage, and may read and assign variables on every backend.

        Args:
            batch: Tensors by name: raw windows `"x"`, the stage's `"progress"` from 0 to 1, and
                the other arrays of the stage's batch, such as class indices `"y"`.

        Returns:
            Scalars by name, whose means are logged, and `"logits"` for the metrics.
        """
        if self.stage is None:
            raise RuntimeError("Expected train_step to be called by fit or adapt: no stage runs.")
        return self.stage.train_step(batch)

    # Training.

    def build(self, input_shape: Any = None) -> None:
        x = keras.Input((self.schema.length, self.schema.width))
        with dtype_policy(self.dtype_policy):
            self.build_layers(self.scaling(x))
        # Where a resumed run continues: the stage, the epoch within it, and the overall epoch.
        self.position = self.add_weight((3,), "zeros", "int32", trainable=False, name="position")
        self._initialize_stages()

    def compile(
        self, optimizer: Any = None, loss: Any = None, metrics: Any = None, **kwargs: Any
    ) -> None:
        """Sets the main stage's optimizer and task loss, and adds metrics. All are optional.

        The loss and the metrics receive class indices and probabilities (or logits, for a loss
        with `from_logits`).
        """
        keras_options.warn_of_ignored_options(type(self).__name__, kwargs)
        extra_metrics = [each for each in metrics or [] if each not in scores.DEFAULT_METRICS]
        optimizer = keras.optimizers.get(optimizer) or self.default_optimizer()
        super().compile(
            add_loss_scaling(optimizer, self.dtype_policy),
            loss or "sparse_categorical_crossentropy",
            metrics=extra_metrics or None,
            **kwargs,
        )
        # A namespace, because Keras would track a dictionary's contents as state.
        self.compile_arguments = SimpleNamespace(loss=loss, metrics=metrics, **kwargs)
        self.compile_function = forward.create_compiler(self)  # A new cache for the new options.
        if self.built:
            self._initialize_stages()

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        *,
        class_weight: Mapping[Any, float] | None = None,
        sample_weight: Any = None,
        domain: Any = None,
        target: Any = None,
        target_proportions: Any = None,
        steps_per_epoch: int | None = None,
        initial_epoch: int = 0,
        validation_freq: int = 1,
    ) -> keras.callbacks.History:
        """Runs every stage of the method. A second call continues from the current weights.

        Args:
            x: The sources: `Windows`, an array `(windows, time, channels)`, or a `tf.data` set,
                `PyDataset` or `DataLoader` of batches. Unlabelled windows are excluded.
            y: The labels, if `x` is an array.
            batch_size: The number of windows in a step of the main stage.
            epochs: The number of epochs of the main stage.
            verbose: 0 is silent, 1 shows progress bars, and 2 prints a line per epoch.
            callbacks: Keras callbacks. They observe all the stages as one run.
            validation_split: The trailing fraction of each source's classes to validate on.
            validation_data: Data as for `x`, or `(x, y)`, to evaluate after each epoch.
            class_weight: By label, a multiplier of a source window's sampling probability.
            sample_weight: Such a multiplier for each source window. A weight of 0 excludes it.
            domain: Each window's source, if `x` is an array.
            target: Data as for `x`. The method uses only the parts in its `reads`.
            target_proportions: The target's proportion of each class, by label.
            steps_per_epoch: The steps in an epoch of the main stage. Defaults to one pass over
                the sources, and at least 50.
            initial_epoch: The epoch of the run to start from.
            validation_freq: The number of epochs between validations.

        Returns:
            One History over all the stages.
        """
        check_at_least(1, batch_size=batch_size, epochs=epochs, steps_per_epoch=steps_per_epoch)
        check_at_least(1, validation_freq=validation_freq)
        check_at_least(0, initial_epoch=initial_epoch)
        check_in_range(0, 1, closed="left", validation_split=validation_split)
        sources = planning.read_sources(x, y, domain, sample_weight)
        schema = self._schema or Schema.of(sources)
        validator = self._create_validator(schema)
        validation = None if validation_data is None else read_windows(validation_data)
        if validation is None and validation_split:
            sources, validation = sources.split(1 - validation_split)
        sources, validation = self._hold_out(sources, validation)
        sources = with_class_weight(sources, class_weight, schema.class_names)
        plan = self._create_plan(schema, sources, target, target_proportions, self.needs_of(target))
        if validation is not None:
            planning.check_validation_data(validator, validation, plan.target.windows)
        plan = planning.schedule_main_stage(self, schema, plan, batch_size, epochs, steps_per_epoch)
        planning.check_target_unit(validator, plan, self.scaling)
        self._ensure_built(schema, plan)

        snapshot, loop = Snapshot(self), None
        try:
            self._record_target(plan.target)
            self.fingerprints = self.fingerprints.with_sources(plan.main.windows)
            options = callbacks, verbose, validation, validation_freq
            loop = TrainingLoop(self, self.stages, plan, *options)
            return loop(initial_epoch)
        except Exception:
            # As in Keras, an interrupted run keeps the steps that it took.
            if loop is None or not loop.has_started:
                snapshot.restore()
            raise

    def train_on_batch(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not supported, since one batch can't serve several stages."""
        raise NotImplementedError("train_on_batch is not supported. Override train_step, and fit.")

    def state_sync(self) -> None:
        """Updates the variables during an epoch. A callback's `self.model` calls it."""
        if self.stage is not None:
            self.stage.step.sync()
        if hasattr(keras.Model, "state_sync"):
            super().state_sync()

    def _create_validator(self, schema: Schema) -> InputValidator:
        return InputValidator(schema)

    def _hold_out(self, sources: Windows, validation: Any) -> tuple[Windows, Windows | None]:
        """Returns the training and validation windows, for a method that has its own split."""
        return sources, validation

    def _create_plan(
        self, schema: Schema, sources: Any, target: Any, proportions: Any, needs: frozenset[str]
    ) -> Plan:
        validator = self._create_validator(schema)
        return planning.create_plan(self, validator, sources, target, proportions, needs)

    def _ensure_built(self, schema: Schema, plan: Plan) -> None:
        if not self.built:
            self._build_from_schema(schema)
            self.scaling.adapt(plan.main.windows.chunks())

    def _build_from_schema(self, schema: Schema) -> None:
        self._schema, self.scaling.limits = schema, schema.traits.limits
        self.build((None, schema.length, schema.width))

    def _initialize_stages(self) -> None:
        keras_options.disable_unsupported_jit(self)
        self.stages = self.build_stages()
        self.stage_optimizers = [stage.optimizer for stage in self.stages[1:]]  # To be saved.

    def _record_target(self, target: IndexedWindows) -> None:
        self.fingerprints = self.fingerprints.with_target(target.labelled.windows)

    # Prediction.

    def call(self, x: Any, training: bool = False) -> Any:
        return ops.softmax(self.logits(self.scaling(x), training=training))

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = 0,
        *,
        callbacks: Any = None,
    ) -> NDArray[np.float32]:
        """Probabilities `(windows, classes)`, with the columns in the order of `class_names`."""
        windows = self._create_validator(self.schema).validate(read_windows(x), "x")
        if not len(windows):
            return np.zeros((0, len(self.class_names)), np.float32)
        options = batch_size, verbose, callbacks
        return prediction.run_prediction(self, self._compute_probabilities, windows, *options)

    def classify(
        self, x: Any, batch_size: int | None = None, *, thresholds: Thresholds | None = None
    ) -> Array:
        """The most probable label of each window, spelled as in the training data.

        A class in `thresholds`, as in `{"freeze": 0.2}`, is instead predicted exactly where its
        probability reaches that value.
        """
        return decode_labels(self.predict(x, batch_size), self.class_names, thresholds)

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        return_dict: bool = False,
        *,
        sample_weight: Any = None,
        callbacks: Any = None,
        per_class: bool = False,
    ) -> Any:
        """The loss, accuracy, macro-F1 and any compiled metrics, over the labelled windows.

        As in Keras, `sample_weight` applies to the loss and to `compile`'s `weighted_metrics`.

        `per_class` implies `return_dict`, and adds the key `"per_class"`: by label, a dictionary
        of the `sensitivity`, `precision`, `f1` and `auc`. An undefined score is NaN.
        """
        windows = read_windows(x, y, sample_weight=sample_weight)
        data, weights = (
            self._index_labels(windows, "the data to score"),
            get_sample_weights(windows),
        )
        options = batch_size, verbose, callbacks, self.class_names if per_class else None
        logs = prediction.run_evaluation(self, self._predict_labelled, data, weights, *options)
        return logs if return_dict or per_class else list(logs.values())

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        """Calls `evaluate` with `verbose=0`."""
        return self.evaluate(x, y, verbose=0, return_dict=return_dict, sample_weight=sample_weight)

    def predict_on_batch(self, x: Any) -> Any:
        """Calls `predict`."""
        return self.predict(x)

    def _compute_probabilities(
        self, windows: Windows, batch_size: int | None = None, verbose: int | str = 0
    ) -> Array:
        return forward.map_batches(self.compile_function(self.call), windows, batch_size, verbose)

    def _index_labels(self, windows: Windows, role: str) -> IndexedWindows:
        data = self.schema.index(windows, role)
        self._create_validator(self.schema).check_range(windows, role)
        return data

    def _predict_labelled(self, data: IndexedWindows, batch_size: int | None) -> Array:
        """Returns probabilities with a column for every index that `_index_labels` assigned."""
        return self._compute_probabilities(data.windows, batch_size)

    # Serialization.

    def save(self, filepath: Any, overwrite: bool = True, *args: Any, **kwargs: Any) -> None:
        """Keras's `save`. A local file is replaced atomically, so a failure leaves it intact."""
        with model_files.open_model_output(filepath, overwrite) as output:
            super().save(output, overwrite, *args, **kwargs)

    def save_weights(
        self, filepath: Any, overwrite: bool = True, max_shard_size: float | None = None
    ) -> None:
        """Keras's `save_weights`, also atomic. `BackupAndRestore` writes through it."""
        with model_files.open_weights_output(filepath, overwrite, bool(max_shard_size)) as output:
            super().save_weights(output, overwrite, max_shard_size)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | configs.get_constructor_config(self, AdaptationModel)
        return config | {"format_version": migrations.FORMAT_VERSION}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**migrations.migrate_config(configs.remap_backend_modules(config), cls.__mro__))

    def get_build_config(self) -> dict[str, Any] | None:
        return None if self._schema is None else encode_description(self.schema, self.fingerprints)

    def build_from_config(self, config: dict[str, Any]) -> None:
        schema, self.fingerprints = decode_description(migrations.migrate_build_config(config))
        self._build_from_schema(schema)

    def get_compile_config(self) -> dict[str, Any]:
        arguments = {"optimizer": self.optimizer, **vars(self.compile_arguments)}
        return keras.saving.serialize_keras_object(arguments)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(configs.remap_backend_modules(config)))
