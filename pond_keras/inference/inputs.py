"""Validation of the windows and labels that a model receives."""

from dataclasses import dataclass

from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.predictions import check_range
from pond_keras.data.schema import Schema, unify_label_spelling
from pond_keras.data.validation import check_no_placeholders
from pond_keras.data.windows import Name, Windows, find_indices

_MAX_NEW_CLASSES = 32


@dataclass(frozen=True)
class InputValidator:
    """Checks windows against a schema. Error messages refer to the data by the argument `role`.

    Attributes:
        schema: The shape and names of the model's training data.
        has_prototypes: Whether the model has class prototypes, and so can learn new classes.
    """

    schema: Schema
    has_prototypes: bool = False

    @property
    def accepts_any_signal(self) -> bool:
        """Whether windows may lack channels, be in another unit, or be out of range."""
        return self.has_prototypes and self.schema.traits.limits is not None

    def validate(self, windows: Windows, role: str) -> Windows:
        """Returns the windows with the model's channels, or raises `ValueError`."""
        windows = self._conform(windows, role)
        self.check_range(windows, role)
        return windows

    def check_range(self, windows: Windows, role: str) -> None:
        """Rejects out-of-range windows, unless the model can report them as unknown."""
        if not self.accepts_any_signal:
            check_range(self.schema, windows, role)

    def index_target(self, target: Windows | None) -> IndexedWindows:
        """Validates and indexes a target. New classes get the indices after the sources'."""
        schema = self.schema
        if target is None or not self.has_prototypes:
            return schema.index(target, "the target")
        target = unify_label_spelling(self._conform(target, "the target"), schema.class_names)
        new_classes = schema.find_new_classes(target)
        self._check_new_classes(new_classes)
        labels = find_indices(target.y, [*schema.class_names, *new_classes])
        return IndexedWindows(target, labels, find_indices(target.domain, target.domain_names))

    def index_open_set(
        self, windows: Windows, class_names: list[Name], role: str
    ) -> IndexedWindows:
        """Validates and indexes windows. A label outside `class_names` gets the next index."""
        windows = unify_label_spelling(self.validate(windows, role), class_names)
        labels = find_indices(windows.y, class_names)
        check_no_placeholders(windows[labels < 0].class_names, role)
        labels[windows.labelled & (labels < 0)] = len(class_names)
        return IndexedWindows(windows, labels, find_indices(windows.domain, windows.domain_names))

    def _conform(self, windows: Windows, role: str) -> Windows:
        windows = self.schema.conform_channels(windows) if self.accepts_any_signal else windows
        self.schema.check(windows, role)
        return windows

    def _check_new_classes(self, new_classes: list[Name]) -> None:
        class_names = self.schema.class_names
        check_no_placeholders(new_classes, "the target")
        has_string_labels = all(isinstance(name, str) for name in class_names)
        for name in new_classes:
            is_none = str(name).strip().casefold() == "none"
            if is_none or (has_string_labels and not isinstance(name, str)):
                raise ValueError(
                    f"Expected a label among {class_names}, or a new class's name, got "
                    f"{name!r}. An unlabelled window has the label None."
                )
        if len(new_classes) > _MAX_NEW_CLASSES:
            raise ValueError(
                f"Expected {_MAX_NEW_CLASSES} labels at most beside the sources' "
                f"{class_names}, got {len(new_classes)}, such as {new_classes[:5]}."
            )
