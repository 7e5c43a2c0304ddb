"""Ensures that a `ModelCheckpoint`'s file holds a model that has completed every stage."""

from collections.abc import Callable
from typing import Any

import keras

from pond_keras.training.snapshot import Snapshot


class CheckpointProxy:
    """A proxy for a `ModelCheckpoint`'s model, which records the path that was written last.

    Attributes:
        callback: The checkpoint.
        path: That path, or `None` before the first save.
    """

    def __init__(self, callback: keras.callbacks.ModelCheckpoint, model: keras.Model) -> None:
        self.callback, self._model = callback, model
        self.path: str | None = None
        callback.set_model(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def save(self, path: str, **options: Any) -> None:
        self._model.save(path, **options)
        self.path = path

    def save_weights(self, path: str, **options: Any) -> None:
        self._model.save_weights(path, **options)
        self.path = path

    def save_again(self) -> None:
        """Overwrites `path` with the model's current state."""
        if self.path is not None:
            save = self.save_weights if self.callback.save_weights_only else self.save
            save(self.path, overwrite=True)

    def finish(self, run_later_stages: Callable[[], None]) -> None:
        """Runs the later stages on the weights in `path`, and then restores the model."""
        if self.path is None:
            return
        snapshot = Snapshot(self._model)
        try:
            self._model.load_weights(self.path)
            run_later_stages()
            self.save_again()
        finally:
            snapshot.restore()
