"""Runs a model's stages as one training run."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.data.sampling import create_rng
from pond_keras.data.windows import Windows
from pond_keras.training.epoch import EpochLogs, prefetch_batches
from pond_keras.training.plan import Plan
from pond_keras.training.snapshot import rollback_on
from pond_keras.training.stage import Stage, StagedModel
from pond_keras.training.staged_callbacks import StagedCallbacks, implements_hooks

Logs = dict[str, float]


class TrainingLoop:
    """One `fit` or `adapt`: the stages in order, under one set of callbacks and one History.

    Each epoch's batches are seeded by the model's seed, the stage, the epoch, and the step count of
    earlier fits. The model's `position` variable holds the next epoch. A run that
    `BackupAndRestore` resumes therefore ends with the same weights as an uninterrupted one. (From a
    mid-epoch backup it repeats that epoch, as Keras does.)

    Attributes:
        has_started: Whether a step has been taken.
    """

    def __init__(
        self,
        model: StagedModel,
        stages: Sequence[Stage[Any]],
        plan: Plan,
        callbacks: Any = None,
        verbose: int | str = 0,
        validation: Windows | None = None,
        validation_freq: int = 1,
    ) -> None:
        self.model = model
        self.validation, self.validation_freq = validation, validation_freq
        self.verbose = 1 if verbose == "auto" else int(verbose)
        self.stages = [stage for stage in stages if stage.length(plan)[0]]
        self.lengths = [stage.length(plan) for stage in self.stages]
        self.epochs = sum(epochs for epochs, _ in self.lengths)
        steps = self.lengths[0][1] if self.stages else 0
        self.callbacks = StagedCallbacks(
            callbacks, model, verbose=self.verbose, epochs=self.epochs, steps=steps
        )
        self.plan = replace(plan, selects_epoch=plan.selects_epoch or self.callbacks.selects_epoch)
        self.has_started = False
        self._logs: Logs = {}

    def __call__(self, initial_epoch: int = 0) -> keras.callbacks.History:
        starts = np.cumsum([0, *(epochs for epochs, _ in self.lengths)])
        index = int(np.searchsorted(starts, initial_epoch, side="right")) - 1
        self._set_position(index, initial_epoch - starts[index], initial_epoch)
        self.callbacks.on_train_begin()  # This is where BackupAndRestore loads the position.
        self._run_from(*map(int, ops.convert_to_numpy(self.model.position)))
        if self.stages and not self._is_main_stage(-1):
            self.callbacks.rewrite_checkpoints()
        self.callbacks.on_train_end(self._logs)
        return self.callbacks.history

    def _run_from(self, first_stage: int, stage_epoch: int, epoch: int) -> None:
        for index in range(first_stage, len(self.stages)):
            self.model.stage = self.stages[index]
            try:
                with rollback_on(FloatingPointError, self.model):
                    epoch = self._run_stage(
                        index, stage_epoch if index == first_stage else 0, epoch
                    )
            finally:
                self.model.stage = None

    def _run_stage(self, index: int, stage_epoch: int, epoch: int) -> int:
        model, stage, (epochs, _) = self.model, self.stages[index], self.lengths[index]
        is_main = self._is_main_stage(index)
        if not is_main and self._is_main_stage(0):
            self.callbacks.begin_later_stages()
        model.stop_training = False
        self._set_position(index, stage_epoch, epoch)
        model.prepare_stage(stage, is_resumed=stage_epoch > 0)
        if not stage_epoch:
            stage.begin(self.plan)
        while stage_epoch < epochs and not model.stop_training:
            is_last_epoch = index + 1 == len(self.stages) and stage_epoch + 1 == epochs
            self.callbacks.on_epoch_begin(epoch)
            bar = self._create_progress_bar(index, epoch)
            logs = self._run_epoch(index, stage_epoch, bar)
            stage_epoch, epoch = stage_epoch + 1, epoch + 1
            if stage_epoch == epochs:
                self._end_stage(stage)
            if self.validation is not None and (epoch % self.validation_freq == 0 or is_last_epoch):
                scores = model.evaluate(
                    self.validation, verbose=0, return_dict=True, callbacks=self.callbacks
                )
                logs |= {f"val_{name}": score for name, score in scores.items()}
            bar.update(bar.target, list(logs.items()), finalize=True)
            self._set_position(
                *((index + 1, 0) if stage_epoch == epochs else (index, stage_epoch)), epoch
            )
            self.callbacks.on_epoch_end(epoch - 1, self._complete_logs(index, logs))
        if is_main:
            self.callbacks.leave_main_stage(epoch)
        if stage_epoch < epochs:
            self._end_stage(stage)
        if is_main:
            self.callbacks.restore_best_weights()
            for checkpoint in self.callbacks.best_only_checkpoints if len(self.stages) > 1 else []:
                checkpoint.finish(lambda: self._run_later_stages_silently(epoch))
        if is_main or stage_epoch < epochs:
            # A resumed run must not undo an early stop, or lose the weights that it restored.
            self._set_position(index + 1, 0, epoch)
            self.callbacks.update_backup(epoch - 1)
        return epoch

    def _run_later_stages_silently(self, epoch: int) -> None:
        self.stages[0].end(self.plan)
        silent_loop = TrainingLoop(self.model, self.stages, self.plan)
        silent_loop.callbacks.on_train_begin()
        silent_loop._run_from(1, 0, epoch)

    def _is_main_stage(self, index: int) -> bool:
        return self.stages[index] is self.model.stages[0]

    def _set_position(self, *position: int) -> None:
        self.model.position.assign(np.array(position, np.int32))

    def _end_stage(self, stage: Stage[Any]) -> None:
        stage.optimizer.finalize_variable_values(stage.variables)  # Applies `use_ema`.
        # The terms are measured before a step, so they don't cover the last update.
        if not all(np.isfinite(ops.convert_to_numpy(each)).all() for each in stage.variables):
            raise FloatingPointError(
                f"Training diverged: the last step of the '{stage.name}' stage left weights that "
                "are not finite. Lower the learning rate."
            )
        stage.end(self.plan)

    def _create_progress_bar(self, index: int, epoch: int) -> keras.utils.Progbar:
        if self.verbose:
            stage = f"stage {index + 1}/{len(self.stages)}: {self.stages[index].name}"
            print(f"Epoch {epoch + 1}/{self.epochs}, {stage}")
        return keras.utils.Progbar(self.lengths[index][1], verbose=self.verbose)

    def _run_epoch(self, index: int, stage_epoch: int, bar: keras.utils.Progbar) -> Logs:
        model, stage, (epochs, steps) = self.model, self.stages[index], self.lengths[index]
        rng = self._create_epoch_rng(index, stage_epoch)
        _reseed_layers(model, rng)
        logs = EpochLogs(stage, stage_epoch * steps)
        has_batch_hooks = implements_hooks(self.callbacks, "on_batch_end", "on_train_batch_end")
        with (
            stage.step,
            closing(prefetch_batches(iter(stage.batches(self.plan, steps, rng)))) as batches,
        ):
            for step, batch in enumerate(batches):
                self.callbacks.on_train_batch_begin(step)
                batch["progress"] = np.array(
                    (stage_epoch * steps + step) / (epochs * steps), np.float32
                )
                scalars, logits = stage.step(batch)
                logs.add(scalars, logits, batch.get("y"))
                self.has_started = True
                if has_batch_hooks:
                    self.callbacks.on_train_batch_end(step, logs.compute_running_logs())
                if self.verbose == 1:
                    bar.update(step + 1, finalize=False)
                if model.stop_training:
                    break
        return logs.compute_final_logs()

    def _create_epoch_rng(self, index: int, stage_epoch: int) -> np.random.Generator:
        """Returns an epoch's random generator, which differs between successive fits."""
        stage, (epochs, steps) = self.stages[index], self.lengths[0]
        total_steps = int(ops.convert_to_numpy(self.model.optimizer.iterations))
        previous_steps = total_steps - steps * (
            stage_epoch if self._is_main_stage(index) else epochs
        )
        salt = [previous_steps] if previous_steps > 0 and not stage.is_adaptation_stage else []
        return create_rng(self.model.seed, stage.name, stage_epoch, *salt)

    def _complete_logs(self, index: int, logs: Logs) -> Logs:
        """Gives every epoch the same keys, as `CSVLogger` and a table of the History need.

        A term that the stage lacks is zero. A metric that it lacks keeps its last value.
        """
        absent = {name: 0.0 for stage in self.stages for name in stage.term_weights}
        known = {name: value for name, value in self._logs.items() if not name.startswith("val_")}
        self._logs = known | absent | logs | {"stage": index}
        if "learning_rate" in self.callbacks.history.history:  # From a main-stage callback.
            rate = self.stages[index].optimizer.learning_rate
            self._logs["learning_rate"] = float(ops.convert_to_numpy(rate))
        return self._logs


def _reseed_layers(model: StagedModel, rng: np.random.Generator) -> None:
    """Reseeds the seed generators of layers such as dropout, which Keras does not save."""
    saved = set(map(id, model.weights))
    for state in model.variables:
        if id(state) not in saved:
            state.assign(np.array([rng.integers(2**30), 0], state.dtype))
