"""One person of a study: adapting to their recordings, and what comes of it."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pond_keras.data.thresholds import Thresholds
from pond_keras.data.windows import Name, Windows, find_indices
from pond_keras.datasets.recordings import RecordedWindows
from pond_keras.timeline.days import TimeZone, split_bouts_by_day
from pond_keras.timeline.predictions import get_state_labels
from pond_keras.utils.files import writing
from pond_keras.workflow.adapting import adapt_temporarily


@dataclass(frozen=True)
class Person:
    """What a study keeps of one domain.

    Attributes:
        name: The domain.
        bouts: As `model.timeline` gives them.
        class_names: The model's.
        findings: What adapting found, as sentences.
        remarks: What reading dropped or assumed.
        offsets: The seconds east of UTC of each recording whose times have a zone.
    """

    name: Name
    bouts: pd.DataFrame
    class_names: list[Name]
    findings: list[str]
    remarks: list[str]
    offsets: dict[str, float]

    @classmethod
    def of(
        cls,
        model: Any,
        name: Name,
        windows: Windows,
        remarks: list[str],
        progress: bool,
        thresholds: Thresholds | None = None,
    ) -> "Person":
        """Decodes one domain's windows. The model is left as it was."""
        with adapt_temporarily(model, windows) as findings:
            bouts = model.timeline(windows, progress, thresholds=thresholds)
        findings += bouts.attrs.pop("findings", [])
        offsets = windows.report.offsets if isinstance(windows, RecordedWindows) else {}
        return cls(name, bouts.assign(domain=name), model.class_names, findings, remarks, offsets)

    def days(self, timezone: TimeZone | None = None) -> pd.DataFrame:
        """The bouts, cut at midnight in `timezone`, or else in each recording's own."""
        own = {
            file: datetime.timezone(datetime.timedelta(seconds=self.offsets.get(file, 0)))
            for file in self.bouts["file"].unique()
        }
        return split_bouts_by_day(
            self.bouts, own if timezone is None else dict.fromkeys(own, timezone)
        )

    def save(self, path: Path) -> None:
        """Writes a Parquet file, whole or not at all."""
        # A column of Parquet can't mix numbers and text, as labels may.
        states = find_indices(self.bouts["class"].to_numpy(), self.class_names)
        table = self.bouts.assign(**{"class": states})
        table.attrs = {key: value for key, value in vars(self).items() if key != "bouts"}
        with writing(path, overwrite=True) as partial:
            table.to_parquet(partial)

    @classmethod
    def load(cls, path: Path) -> "Person":
        """Reads what `save` wrote."""
        bouts = pd.read_parquet(path)
        fields, bouts.attrs = bouts.attrs, {}
        names = get_state_labels(fields["class_names"])[bouts["class"]]
        bouts["class"] = pd.Series(names, dtype=object)
        return cls(bouts=bouts, **fields)
