"""Dispatches Keras callbacks over a run with several stages."""

from typing import Any

import keras
from keras.callbacks import (
    BackupAndRestore,
    Callback,
    CallbackList,
    EarlyStopping,
    LearningRateScheduler,
    ModelCheckpoint,
    ReduceLROnPlateau,
    SwapEMAWeights,
)

from pond_keras.training.checkpoints import CheckpointProxy
from pond_keras.training.scores import DEFAULT_METRICS

_MAIN_STAGE_ONLY = (EarlyStopping, LearningRateScheduler, ReduceLROnPlateau, SwapEMAWeights)


def create_callback_list(callbacks: Any, model: keras.Model, **params: Any) -> CallbackList:
    """Returns the callbacks of `predict` or `evaluate`. Validation reuses those of its run."""
    if isinstance(callbacks, CallbackList):
        return callbacks
    return CallbackList(keras.tree.flatten(callbacks or []), model=model, epochs=1, **params)


def implements_hooks(callbacks: CallbackList, *hooks: str) -> bool:
    """Returns whether any callback overrides one of `hooks`."""
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook)
        for callback in callbacks.callbacks
        for hook in hooks
    )


class StagedCallbacks(CallbackList):
    """Presents all stages as one run, except to callbacks that control or monitor the main stage.

    Those get no later epoch, and `EarlyStopping` restores its best weights before the next stage
    begins. A best-only `ModelCheckpoint` is among them, since later losses are not comparable.

    Attributes:
        history: The run's History.
        best_only_checkpoints: The checkpoints that keep the main stage's best weights.
    """

    def __init__(self, callbacks: Any, model: keras.Model, **params: Any) -> None:
        self.history = keras.callbacks.History()
        self._all_callbacks = [*keras.tree.flatten(callbacks or []), self.history]
        super().__init__(self._all_callbacks, model=model, **params)
        self._checkpoints = [
            CheckpointProxy(each, model) for each in self._filter_by_type(ModelCheckpoint)
        ]
        self.best_only_checkpoints = [
            each for each in self._checkpoints if each.callback.save_best_only
        ]
        self._ended_callbacks: list[Callback] = []
        for monitor in self._filter_by_type((EarlyStopping, ModelCheckpoint, ReduceLROnPlateau)):
            # Keras infers the mode from its metric objects, and these metrics have none.
            if monitor.mode == "auto" and monitor.monitor.removeprefix("val_") in DEFAULT_METRICS:
                monitor.mode = "max"

    @property
    def selects_epoch(self) -> bool:
        """Whether a callback stops the main stage early, or keeps its best weights."""
        return bool(self.best_only_checkpoints or self._filter_by_type(EarlyStopping))

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        for each in self.best_only_checkpoints:
            if each.callback.save_freq != "epoch":
                # Saves nothing. Keras sets `monitor_op` here, too late for a batch save.
                each.callback.on_epoch_end(0)

    def leave_main_stage(self, epoch: int) -> None:
        """Makes `SwapEMAWeights` restore the raw weights, before the stage averages them."""
        for callback in self._filter_by_type(SwapEMAWeights):
            callback.on_epoch_begin(epoch)

    def restore_best_weights(self) -> None:
        self._ended_callbacks = self._filter_by_type(EarlyStopping)
        for callback in self._ended_callbacks:
            callback.on_train_end()

    def begin_later_stages(self) -> None:
        excluded = [each.callback for each in self.best_only_checkpoints] + self._filter_by_type(
            _MAIN_STAGE_ONLY
        )
        self.callbacks = [callback for callback in self._all_callbacks if callback not in excluded]

    def rewrite_checkpoints(self) -> None:
        """Overwrites each fixed-path checkpoint that was saved mid-stage with the final model."""
        for each in self._checkpoints:
            has_fixed_path = each.path == each.callback.filepath
            if (
                has_fixed_path
                and each.callback in self.callbacks
                and each.callback.save_freq != "epoch"
            ):
                each.save_again()

    def update_backup(self, epoch: int) -> None:
        """Saves the backup again, to include changes made after `epoch` ended."""
        for callback in self._filter_by_type(BackupAndRestore):
            callback.on_epoch_end(epoch)

    def on_train_end(self, logs: Any = None) -> None:
        for each in self._checkpoints:
            each.callback.set_model(self.model)
        self.callbacks = [
            callback for callback in self._all_callbacks if callback not in self._ended_callbacks
        ]
        super().on_train_end(logs)

    def _filter_by_type(self, types: Any) -> list[Any]:
        return [callback for callback in self._all_callbacks if isinstance(callback, types)]
