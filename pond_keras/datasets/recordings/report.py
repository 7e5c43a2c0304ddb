"""What the reader tells its caller: errors, and an account of what it left out."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, SupportsInt

from pond_keras.data.windows import Windows

PARQUET = (".parquet", ".pq")
CONTAINERS = (".wav", ".mat", ".npy", ".npz", ".edf")


class RecordingError(ValueError):
    """A file that can't be read without guessing. The message has the file, line and cause.

    Attributes:
        report: The account of the reading until then.
    """

    report: "Report | None" = None

    @classmethod
    def at(cls, path: Path, line: int | None, cause: str) -> Self:
        """The error for one line of a file, or for all of it."""
        binary = path.suffix.lower() in (*PARQUET, *CONTAINERS, ".json")
        unit = "row" if binary or str(path).startswith("DataFrame") else "line"
        return cls(f"{path}: {cause}" if line is None else f"{path}, {unit} {line}: {cause}")


@dataclass
class Report:
    """An account of one reading.

    Attributes:
        files: How many files of samples were read.
        rows: How many rows of samples they held.
        dropped: How much was left out, by cause.
        gaps: How often a recording paused. No window spans a pause.
        filled: Samples that were interpolated in dropouts too short to be gaps.
        unused_seconds: Time after the last whole window of each unbroken stretch.
        mixed_windows: Windows left unlabelled because no one label covers them.
        clocks: The kinds of time that the files have: "number", "seconds", "local", "utc", "none".
        offsets: The seconds east of UTC at the start of each recording whose times have a zone.
        notes: What was assumed or ignored, as sentences.
        columns: What each column was taken for, and why.
        guesses: The options that would confirm what was in doubt.
    """

    files: int = 0
    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    gaps: int = 0
    filled: int = 0
    unused_seconds: float = 0.0
    mixed_windows: int = 0
    clocks: set[str] = field(default_factory=set)
    offsets: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    columns: dict[str, tuple[str, str]] = field(default_factory=dict)
    guesses: dict[str, Any] = field(default_factory=dict)

    def drop(self, cause: str, count: SupportsInt = 1) -> None:
        """Counts what was left out."""
        if count:
            self.dropped[cause] += int(count)

    def note(self, sentence: str) -> None:
        """Adds a note, unless it is there already."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def leave_out(self, name: str, why: str) -> None:
        """Notes a column of numbers that is not taken as a channel."""
        self.columns[name] = ("ignored", why)
        self.guesses["channels"] = None  # Known once all the files are read.
        self.note(f"Left out {name!r}: {why}. To keep it, list it in channels=.")

    def remarks(self) -> list[str]:
        """The sentences that a user should see. A clean file has none."""
        dropped = [f"Dropped {cause}: {count:,}." for cause, count in self.dropped.items()]
        filled = [f"Interpolated samples: {self.filled:,}."] if self.filled else []
        return dropped + filled + self.notes

    def __str__(self) -> str:
        summary = (
            f"Files: {self.files:,}. Rows: {self.rows:,}. Gaps: {self.gaps:,}. "
            f"Windows of mixed labels: {self.mixed_windows:,}."
        )
        return "\n".join([summary, *self.remarks()])


class RecordedWindows(Windows):
    """`Windows` that were read from files.

    Attributes:
        report: The account of the whole reading. Subsets carry the same one.
    """

    report: Report
