"""A stage of training: its variables, objective and batches."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Protocol

import keras
import numpy as np
from keras import ops

from pond_keras.training import backend
from pond_keras.training.plan import Plan
from pond_keras.training.precision import add_loss_scaling
from pond_keras.training.snapshot import VariableSnapshot

Batch = dict[str, Any]
Terms = dict[str, Any]


class StagedModel(Protocol):
    """The members of a model that the stages and the training loop use."""

    seed: int
    position: keras.Variable
    stages: "list[Stage[Any]]"
    stage: "Stage[Any] | None"
    optimizer: keras.Optimizer
    dtype_policy: keras.DTypePolicy
    variables: list[keras.Variable]
    weights: list[keras.Variable]
    stop_training: bool

    def train_step(self, batch: Batch) -> Terms: ...

    def prepare_stage(self, stage: "Stage[Any]", is_resumed: bool) -> None: ...

    def evaluate(self, x: Any, *, verbose: int, return_dict: bool, callbacks: Any) -> Any: ...


class Stage[Model: StagedModel]:
    """One stage. A subclass implements `variables`, `length`, `batches` and `objective`.

    Attributes:
        name: Shown while the stage runs.
        term_weights: The name of each term of the objective, and its weight in the loss.
        is_adaptation_stage: Whether `adapt` runs it. It then samples the same batches every time.
        is_undone_by_model: Whether that stage's changes to the weights are undone by the model's
            `restore_source_state`, so that the model needs no other copy of them.
        model: The model that it trains.
        log_names: The names of the scalars that a step returns, set by the first step.
    """

    name: str
    term_weights: dict[str, float] = {"task": 1.0}  # noqa: RUF012
    is_adaptation_stage = False
    is_undone_by_model = False

    def __init__(self, model: Model, optimizer: keras.Optimizer) -> None:
        self.model = model
        self.optimizer = optimizer = add_loss_scaling(optimizer, model.dtype_policy)
        if not optimizer.built:
            optimizer.build(self.variables)
        self._initial_optimizer_state = VariableSnapshot(optimizer.variables)
        self.log_names: list[str] = []

    @cached_property
    def variables(self) -> list[Any]:
        """The variables that the stage trains."""
        raise NotImplementedError

    def length(self, plan: Plan) -> tuple[int, int]:
        """The number of epochs, and of steps per epoch. A stage with no epochs is skipped."""
        raise NotImplementedError

    def begin(self, plan: Plan) -> None:
        """Prepares for the first step. By default, resets the optimizer."""
        self.reset_optimizer()

    def reset_optimizer(self) -> None:
        """Restores the optimizer's initial state."""
        self._initial_optimizer_state.restore()

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        """One epoch's batches: dictionaries of NumPy arrays, whose shapes never change.

        `"y"`, if present, labels the first rows of the objective's logits, for the metrics. The
        run adds `"progress"`: the fraction of the stage that is done. Call the model only
        before the first batch, since later ones may be drawn while a step runs.
        """
        raise NotImplementedError

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        """The terms of the loss, and the logits."""
        raise NotImplementedError

    def end(self, plan: Plan) -> None:
        """Is called after the last step."""

    def rate_factor(self, batch: Batch) -> Any:
        """The multiplier of the learning rate in this step, or `None`."""
        return None

    def train_step(self, batch: Batch) -> Terms:
        """Takes a step. Returns each term, the `"loss"` and the `"logits"`."""

        def compute_total_loss() -> tuple[Any, Any]:
            terms, logits = self.objective(batch)
            shapes = {name: tuple(term.shape) for name, term in terms.items()}
            if shapes != dict.fromkeys(self.term_weights, ()):
                raise ValueError(
                    f"Expected the '{self.name}' stage to give a scalar for each of "
                    f"{list(self.term_weights)} and no other, got the shapes {shapes}."
                )
            loss = sum(weight * terms[name] for name, weight in self.term_weights.items())
            return loss, terms | {"loss": loss, "logits": logits}

        # The factor applies to this step only, so callbacks read and set the base rate.
        rate, factor = self.optimizer.learning_rate, self.rate_factor(batch)
        is_scheduled = factor is not None and isinstance(rate, keras.Variable)
        if is_scheduled:
            base_rate = ops.copy(rate.value)
            rate.assign(base_rate * factor)
        outputs = backend.apply_gradient_step(
            compute_total_loss, self.variables, self.optimizer, self._state_variables
        )
        if is_scheduled:
            rate.assign(base_rate)
        return outputs

    @cached_property
    def step(self) -> backend.CompiledFunction:
        """The model's `train_step`, compiled once for all sources and targets."""
        is_auxiliary = self is not self.model.stages[0]
        return backend.CompiledFunction(
            self._run_packed_step,
            self.model,
            self._state_variables,
            is_training=True,
            fast_compile=is_auxiliary,
        )

    def _run_packed_step(self, batch: Batch) -> tuple[Any, Any]:
        """Returns a step's scalars, packed in one tensor for a single transfer, and the logits."""
        logs = self.model.train_step(batch)
        scalars = {name: ops.cast(logs[name], "float32") for name in logs if name != "logits"}
        # Backends order a dictionary differently, and a diverged term must precede the loss.
        self.log_names = sorted(scalars, key=lambda name: (name == "loss", name != "task", name))
        packed = ops.stack([scalars[name] for name in self.log_names])
        return ops.stop_gradient(packed), logs.get("logits")

    @cached_property
    def _state_variables(self) -> list[Any]:
        return [*self.model.variables, *self.optimizer.variables]


def compute_warmup_cosine(progress: Any) -> Any:
    """Returns a learning-rate factor: linear warmup over 10% of a stage, times cosine decay."""
    return ops.minimum(0.1 + 9 * progress, 1.0) * (1 + ops.cos(np.pi * progress)) / 2
