"""The options that set a class's threshold, or estimate it for a sensitivity."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pond_keras.cli import options as o
from pond_keras.cli.messages import say

if TYPE_CHECKING:
    from pond_keras.data.windows import Name, Windows
    from pond_keras.utils.array_types import Array


def _create_option(text: str) -> Any:
    return Option(help=text, rich_help_panel="Thresholds", show_default=False)


@dataclasses.dataclass(frozen=True)
class ThresholdOptions:
    """The options of `predict`, `timeline` and `evaluate` that change the decision rule."""

    threshold: Annotated[
        str | None, _create_option("Predict a class from this probability, as in freeze=0.2.")
    ] = None
    sensitivity: Annotated[
        str | None, _create_option("Estimate a class's threshold for this, as in freeze=0.9.")
    ] = None
    calibration: Annotated[
        str | None, _create_option("Other labelled recordings, to estimate it from.")
    ] = None
    calibration_intervals: Annotated[str | None, _create_option("Their labels, as intervals.")] = (
        None
    )

    def __post_init__(self) -> None:
        if self.sensitivity is not None and self.calibration is None:
            raise ValueError(
                f"--sensitivity {self.sensitivity} needs --calibration: labelled recordings that "
                "did not train the model."
            )
        if self.sensitivity is None and (self.calibration or self.calibration_intervals):
            raise ValueError("--calibration and --calibration-intervals need --sensitivity.")

    def list_input_paths(self) -> tuple[str, ...]:
        """Returns the calibration files, which no output may replace."""
        return o.list_input_paths(self.calibration, self.calibration_intervals)

    def resolve_thresholds(
        self,
        model: Any,
        reading: o.Reading,
        stride: float | None,
        predict: "Callable[[Windows], Array] | None" = None,
    ) -> "dict[Name, float]":
        """Returns the given and the estimated thresholds. `predict` replaces `model.predict`."""
        from pond_keras.data.thresholds import index_class_values
        from pond_keras.inference.calibration import estimate_thresholds

        names = model.class_names
        given = o.parse_class_values(self.threshold, names, "--threshold") or {}
        sensitivity = o.parse_class_values(self.sensitivity, names, "--sensitivity") or {}
        index_class_values(given, names, "--threshold")
        index_class_values(sensitivity, names, "--sensitivity")
        if repeated := [name for name in given if name in sensitivity]:
            raise ValueError(
                f"Expected each class in --threshold or in --sensitivity, got {repeated} in both."
            )
        if self.calibration is None:
            return given
        overrides: dict[str, Any] = {"only": None, "intervals": self.calibration_intervals}
        labelled_reading = o.LabelledReading(**vars(reading) | overrides)
        windows = labelled_reading.read_for(model, [self.calibration], stride=stride)
        thresholds = estimate_thresholds(model, windows, sensitivity, predict)
        for name, value in thresholds.items():
            say(
                f"The threshold of {name} is {value:.4g}, for a sensitivity of {sensitivity[name]}."
            )
        thresholds.update(given)
        return thresholds
