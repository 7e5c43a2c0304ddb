"""What a person is shown of each suggested stretch."""

from dataclasses import dataclass

import numpy as np

from pond_keras.timeline import signal_plots
from pond_keras.timeline.tracks import Spans, Track
from pond_keras.workflow.labelling.choosing import Survey

_SURROUNDINGS = 2  # Windows on either side.


@dataclass(frozen=True)
class Excerpt:
    """A window in its recording.

    Attributes:
        track: The recording.
        bouts: Its timeline.
        start: When the window starts, in seconds on the recording's clock.
        end: When it ends.
        guess: The position of its bout's class. One past the last is unknown.
        nearest: The same or, if it is unknown, the position of the window's likeliest class.
        probability: What the window by itself gives that class.
    """

    track: Track
    bouts: Spans
    start: float
    end: float
    guess: int
    nearest: int
    probability: float

    @classmethod
    def of(cls, survey: Survey, row: int) -> "Excerpt":
        """The excerpt of one of the survey's windows."""
        track, bouts = (each[survey.recording[row]] for each in (survey.recordings, survey.bouts))
        at, probabilities = np.argmax(track.rows == row), survey.answers.probabilities[row]
        guess = int(survey.state[row])
        nearest = guess if guess < len(probabilities) else int(probabilities.argmax())
        start, end = float(track.start[at]), float(track.end[at])
        return cls(track, bouts, start, end, guess, nearest, float(probabilities[nearest]))

    @property
    def surroundings(self) -> tuple[float, float]:
        """When what is shown begins and ends."""
        more = _SURROUNDINGS * (self.end - self.start)
        return self.start - more, self.end + more

    @property
    def when(self) -> str:
        """The clock time, for a heading."""
        return " to ".join(signal_plots.format_ticks(self.track, self.start, self.end, 2))

    @property
    def where(self) -> str:
        """The file, and the domain if it has a name."""
        named = str(self.track.domain) != "0"
        return f"{self.track.domain}, in {self.track.file}" if named else f"in {self.track.file}"
