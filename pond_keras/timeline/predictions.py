"""A classifier's per-window predictions, and the decoder for its classes."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from pond_keras.data.schema import Schema
from pond_keras.data.thresholds import Thresholds, apply_thresholds
from pond_keras.data.windows import Name, Windows
from pond_keras.timeline.decoding import Floats, HMMDecoder

_CHUNK_WINDOW_COUNT = 8192

Recognizer = Callable[[Windows], tuple[Floats, Floats | None]]
"""Returns the probabilities and the novelty of raw windows."""


class Classifier(Protocol):
    """A trained model.

    It may have `recognize`, which returns `(probabilities, novelty)`, and the two hooks of
    `ProfileMethods` that follow the mounting: `_split_by_mounting` and `_recognize_stream`.
    """

    @property
    def schema(self) -> Schema: ...

    @property
    def class_names(self) -> list[Name]: ...

    def predict(self, x: Any) -> Floats: ...


class Predictions(NamedTuple):
    """Each window's class probabilities, and its novelty score if the model computes one."""

    probabilities: Floats
    novelty: Floats | None

    @classmethod
    def from_model(
        cls, model: Classifier, windows: Windows, show_progress: bool = False
    ) -> "Predictions":
        """Predicts each window independently of the others."""
        return cls._from_groups([(_get_recognizer(model), windows)], show_progress)

    @classmethod
    def from_recordings(
        cls, model: Classifier, windows: Windows, show_progress: bool = False
    ) -> tuple["Predictions", list[str]]:
        """Predicts each window under the mounting at its time, and also returns the findings."""
        if not hasattr(model, "_split_by_mounting"):
            return cls.from_model(model, windows, show_progress), []
        groups, findings = model._split_by_mounting(windows)
        predictions = cls._from_groups([(f, windows[rows]) for f, rows in groups], show_progress)
        order = np.argsort(np.concatenate([rows for _, rows in groups]))
        return predictions.select_rows(order), findings

    @classmethod
    def _from_groups(
        cls, groups: list[tuple[Recognizer, Windows]], show_progress: bool
    ) -> "Predictions":
        """Runs each function on its windows in chunks, which bounds the memory of the features."""
        chunks, total = [], sum(len(windows) for _, windows in groups)
        with tqdm(desc="Classifying", total=total, leave=False, disable=not show_progress) as bar:
            for recognize, windows in groups:
                for start in range(0, max(len(windows), 1), _CHUNK_WINDOW_COUNT):
                    chunks.append(cls(*recognize(windows[start : start + _CHUNK_WINDOW_COUNT])))
                    bar.update(len(chunks[-1].probabilities))
        return cls.concatenate(chunks)

    @classmethod
    def concatenate(cls, chunks: Iterable["Predictions"]) -> "Predictions":
        """Concatenates `chunks` along the window axis."""
        probabilities, novelty = zip(*chunks, strict=True)
        return cls(
            np.concatenate(probabilities), None if novelty[0] is None else np.concatenate(novelty)
        )

    def select_rows(self, rows: NDArray[np.intp]) -> "Predictions":
        """Returns the predictions of the windows at the indices `rows`."""
        return Predictions(
            self.probabilities[rows], None if self.novelty is None else self.novelty[rows]
        )

    def with_thresholds(
        self, class_names: list[Name], thresholds: Thresholds | None
    ) -> "Predictions":
        """Returns the decoder's input: the unnormalized scores of `apply_thresholds`."""
        scores = apply_thresholds(self.probabilities, class_names, thresholds)
        return Predictions(scores, self.novelty)

    def stack_scores(self) -> Floats:
        """Returns `(windows, classes + 1)`: the probabilities, then the novelty (0 if absent)."""
        novelty = np.zeros(len(self.probabilities)) if self.novelty is None else self.novelty
        return np.column_stack([self.probabilities, novelty])


def _get_recognizer(model: Classifier) -> Recognizer:
    return getattr(model, "recognize", lambda windows: (model.predict(windows), None))


def create_decoder(model: Classifier, default_window_seconds: float) -> HMMDecoder:
    """Returns the decoder for `model`. `default_window_seconds` applies if it has no rate."""
    schema = model.schema
    window_seconds = schema.length / schema.rate if schema.rate else default_window_seconds
    durations = [duration / window_seconds for duration in schema.durations or []]
    return HMMDecoder(len(model.class_names), durations, schema.successors or [])


def get_state_labels(class_names: list[Name]) -> NDArray[np.object_]:
    """Returns the label of each decoded state: `class_names`, then `None` for unknown."""
    return np.array([*class_names, None], dtype=object)
