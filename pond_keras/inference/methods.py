"""The public methods that delegate to a model's `WindowClassifier`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.adaptation import Profile, SourceStatistics
from pond_keras.adaptation.tracking.grouping import MountingGroups
from pond_keras.data.fingerprints import TrainingFingerprints
from pond_keras.data.schema import as_windows
from pond_keras.data.windows import Name, Windows
from pond_keras.inference.classifier import WindowClassifier
from pond_keras.inference.profile_files import read_profile_file, write_profile_file
from pond_keras.inference.tracking import StreamTracker, track_mountings
from pond_keras.inference.validation_table import tabulate_validation
from pond_keras.utils.array_types import Array
from pond_keras.utils.files import FilePath

if TYPE_CHECKING:
    import pandas as pd


class ProfileMethods:
    """A stateless mixin for POND, `Adapted` and `runtime.Classifier`.

    Attributes:
        window_classifier: The delegate. Assign a new one to change the model's state.
        fingerprints: Identifies the windows whose labels the model has read.
        source_statistics: The statistics that `fit` computed from the sources.
        profile: The state of adaptation. Assign another profile of this model to switch targets.
    """

    window_classifier: WindowClassifier
    fingerprints: TrainingFingerprints

    @property
    def source_statistics(self) -> SourceStatistics:
        return self.window_classifier.statistics

    @property
    def profile(self) -> Profile:
        return self.window_classifier.profile

    @profile.setter
    def profile(self, profile: Profile | None) -> None:
        self._set_classifier(self.window_classifier.with_profile(profile))

    @property
    def class_names(self) -> list[Name]:
        """The labels, in the order of `predict`'s columns: the sources', then the target's own."""
        return self.window_classifier.class_names

    @property
    def is_adapted(self) -> bool:
        """Whether the model is adapted to a target."""
        return self.profile.is_adapted

    @property
    def findings(self) -> list[str]:
        """The diagnostics of `adapt`, as sentences. Before it, how the sources were aligned."""
        return list(self.profile.findings)

    @property
    def similarities(self) -> dict[Name, float]:
        """The cosine similarity of each source to the current target. Empty before `adapt`."""
        if not self.is_adapted:
            return {}
        classifier = self.window_classifier
        source_names = classifier.schema.source_names
        return dict(zip(source_names, classifier.profile.similarities, strict=True))

    @property
    def nearest_source(self) -> Name | None:
        """The source with the highest similarity to the current target."""
        similarities = self.similarities
        return max(similarities, key=similarities.__getitem__, default=None)

    @property
    def validation_scores(self) -> "pd.DataFrame":
        """The results of `fit`'s leave-one-domain-out validation. It needs pandas.

        There is a row for each held-out `source`, number of revealed `labels` and `stage`, with its
        `macro_f1`, its `log_loss`, and its `weight` in the mixture. The `mixture` is scored on
        the windows that fitted its weights, before any target updates them. The table is empty for
        a model without prototypes, from before 0.3.0, or whose sources share no class.

        The stage `experts` is the networks, unadapted. POND also has a row for each source and
        linear expert. The weight of those, and of the `mixture`, is their exponent in the router.
        """
        classifier = self.window_classifier
        classifier.check_fitted()
        return tabulate_validation(classifier.statistics.validation, classifier.schema.source_names)

    def novelty(self, x: Any) -> NDArray[np.float32]:
        """A score from 0 to 1 for each window. At 0.5 or above, its class is unknown."""
        if self.source_statistics.signal is None:
            raise ValueError(
                "This model has no statistics to compute novelty from: it has no prototypes, or "
                "was saved in format 1. Train a new one with the default settings."
            )
        return self.recognize(x)[1]

    def recognize(self, x: Any, verbose: int | str = 0) -> tuple[Array, Array]:
        """`predict` and `novelty` in one pass. Novelty is 0 if the model can't compute it."""
        return self.window_classifier.recognize(self._read_windows(x), verbose)

    def suggest(self, target: Any, n: int) -> NDArray[np.intp]:
        """The indices of the `n` most informative windows to label, best first.

        Windows near labelled ones are skipped. If every window has a label, the labels are
        ignored, so `target.keep_labels(model.suggest(target, 10))` evaluates the selection.
        """
        return self.window_classifier.suggest(self._read_windows(target), n)

    def group_by_mounting(self, windows: Windows) -> list[NDArray[np.intp]]:
        """The row indices of each mounting that `adapt` would find, in the order of first use."""
        classifier = self.window_classifier
        target = classifier.validator.index_target(windows)
        if (tracker := classifier.pipeline.create_tracker()) is None or not len(target):
            return [np.arange(len(target))]
        indices = MountingGroups.estimate(tracker, target).indices
        return [np.flatnonzero(indices == index) for index in np.unique(indices)]

    def save_profile(self, path: FilePath, overwrite: bool = True) -> None:
        """Writes the result of `adapt` for the current target, and nothing else, to an `.npz`.

        It never replaces an archive of other content, such as a recording or a data set.
        """
        write_profile_file(path, self.profile, overwrite)

    def load_profile(self, path: FilePath) -> None:
        """Switches the model to a saved profile. It rejects the profile of another model."""
        classifier = self.window_classifier
        classifier.check_fitted()
        self.profile = read_profile_file(path, classifier.schema, classifier.statistics)

    def _set_classifier(self, classifier: WindowClassifier) -> None:
        self.window_classifier = classifier
        target = classifier.profile.fingerprints.tolist()
        self.fingerprints = replace(self.fingerprints, target=target)

    def _read_windows(self, x: Any) -> Windows:
        return as_windows(x)

    def _split_by_mounting(
        self, windows: Windows
    ) -> tuple[list[tuple[Callable[[Windows], Any], NDArray[np.intp]]], list[str]]:
        """Returns each mounting's `recognize` function and rows, and the findings."""
        classifier = self.window_classifier
        groups, findings = track_mountings(classifier, classifier.validator.validate(windows, "x"))
        return [(each.recognize, rows) for each, rows in groups], findings

    def _recognize_stream(
        self, windows: Windows, hop: int, tracker: StreamTracker | None
    ) -> tuple[Array, Array, StreamTracker]:
        """Advances a stream's `tracker`, which restarts if the model has changed."""
        if tracker is None or tracker.classifier is not self.window_classifier:
            tracker = StreamTracker(self.window_classifier)
        return tracker.advance(windows, hop)

    def _compute_probabilities(
        self, windows: Windows, batch_size: int | None = None, verbose: int | str = 0
    ) -> Array:
        return self.window_classifier.predict(windows, batch_size, verbose)[0]
