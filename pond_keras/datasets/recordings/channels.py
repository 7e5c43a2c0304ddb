"""Names the channels, and settles which are sensors' once every file has been seen."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pond_keras.data.columns import Renamer, is_like, key
from pond_keras.datasets.recordings.options import Options
from pond_keras.datasets.recordings.recording import Recording
from pond_keras.datasets.recordings.report import RecordingError, Report
from pond_keras.utils.array_types import Array

_RISES = "it only rises, like a counter or a clock"
_WRAPS = "it counts up and starts again"
_ONLY_SENSOR = (
    " Paths to join may differ only in {sensor}: let it take in any other difference, and "
    "shorten it with rename={'*acc': 'acc'}."
)
_FEW_ROWS, _HEAD = 20, 4096


class Channels:
    """The channels of one reading."""

    def __init__(self, options: Options, rename: Renamer, report: Report) -> None:
        self._options, self._rename, self._report = options, rename, report
        self._wanted = {key(name): name for name in options.channels or ()}
        self._exact = list(options.channels or ())
        self._lively: set[str] = set()
        self._doubts: dict[str, str] = {}
        self._slow: set[str] = set()

    def full_name(self, sensor: str, column: str) -> str:
        """A column's name after its sensor's, unless it starts with that already."""
        sensor = self._rename(sensor)
        if key(column).startswith(key(sensor) + "_" * (len(sensor) == 1)):
            return column
        return sensor if key(column) in ("value", "values") else self._rename(f"{sensor}_{column}")

    def is_wanted(self, sensor: str, column: str) -> bool:
        """Whether `channels=` asks for a column, by its full name or its own."""
        return bool(self._as_asked(self.full_name(sensor, column)) or self._as_asked(column))

    def name(self, tracks: Sequence[Recording], by_sensor: bool) -> None:
        """Gives the columns of one recording's sensors their names as channels."""
        seen: dict[str, str] = {}
        for track in tracks:
            columns, track.channels = track.channels, {}
            for column, samples in columns.items():
                full = self.full_name(track.sensor, column)
                name = full if by_sensor else column
                if self._wanted:
                    name = self._as_asked(full) or self._as_asked(column)
                if name in seen:
                    cause = (
                        f"{name!r} could be {seen[name]!r} or {full!r}. Use such names in "
                        "channels=, or give them others with rename=."
                    )
                    raise RecordingError.at(track.path, track.header, cause)
                if name:
                    seen[name], track.channels[name] = full, samples

    def leave_out_slow(self, name: str, share: float) -> bool:
        """Whether to do without a channel that has `share` as many samples as the fastest."""
        if self._wanted or share > 0.3 or is_like(name, "axis"):
            return False
        if key(name) not in self._slow:
            self._slow.add(key(name))
            self._report.leave_out(name, f"it has a value in only 1 row of {1 / share:.0f}")
        return True

    def judge(self, recording: Recording) -> None:
        """Remembers which channels look like a sensor's. One recording that does is enough."""
        for name, samples in recording.channels.items():
            if not self._wanted and key(name) not in self._lively and len(samples) > _FEW_ROWS:
                if doubt := _doubt(name, samples[:_HEAD]) and _doubt(name, samples):
                    self._doubts[key(name)] = doubt
                else:
                    self._lively.add(key(name))

    def settle(self, recordings: Sequence[Recording]) -> list[str]:
        """The channels that all the recordings have, which are left with just these."""
        found = {key(name): name for one in recordings[::-1] for name in one.channels}
        unfit = self._unfit(found) | self._slow
        names = self._exact or [n for n in recordings[0].channels if key(n) not in unfit]
        if self._options.partial:
            counts = Counter(name for one in recordings for name in one.channels)
            lacking = [name for name in names if counts[name] < len(recordings)]
            if lacking and lacking != names:
                self._report.note(f"Found no {', '.join(lacking)}, so read the other channels.")
                names = [name for name in names if name not in lacking]
                unfit = set(map(key, lacking))
        for one in recordings:
            own = [name for name in one.channels if key(name) not in unfit]
            if sorted(map(key, own)) != sorted(map(key, names)):
                cause = f"expected the channels {names}, got {own}. Pass channels= or rename=."
                cause += _ONLY_SENSOR * ("{sensor}" in str(one.path))
                raise RecordingError.at(one.path, one.header, cause)
            by_key = {key(name): name for name in own}
            one.channels = {n: one.channels[n if n in own else by_key[key(n)]] for n in names}
        if "channels" in self._report.guesses:
            self._report.guesses["channels"] = names
        return names

    def _as_asked(self, name: str) -> str:
        return name if name in self._exact else self._wanted.get(key(name), "")

    def _unfit(self, found: dict[str, str]) -> set[str]:
        """The channels that are housekeeping. A dead axis or electrode is still a channel."""
        families = {re.sub(r"\d+", "#", each) for each in self._lively}
        doubts = {k: why for k, why in self._doubts.items() if k not in self._lively | self._slow}
        unfit = {
            each
            for each, why in doubts.items()
            if not is_like(found[each], "axis")
            and (why in (_RISES, _WRAPS) or re.sub(r"\d+", "#", each) not in families)
        }
        unfit = unfit if len(unfit | self._slow) < len(found.keys() | self._slow) else set()
        for each, why in doubts.items():
            if each in unfit:
                self._report.leave_out(found[each], why)
            elif why == _RISES:
                self._report.note(f"Kept {found[each]!r}, but {why}. Pass time= or channels=.")
        return unfit


def _doubt(name: str, samples: Array) -> str:
    """Why these values are hardly a sensor's, if they are."""
    steps = np.diff(samples)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    head, head_steps = samples[:_HEAD], steps[:_HEAD]
    whole = (head == head.round()).all()
    if not rises + falls:
        return "it never changes"
    if is_like(name, "signal"):  # An angle wraps, and a foot switch has two values.
        return ""
    level = head.mean()  # In volts, percent or millivolts.
    if is_like(name, "supply") and head.std() < level / 20 and (level <= 100 or 3e3 < level < 5e3):
        return "it stays near one level, like a battery's"
    if rises > 50 * falls and rises > 2:
        return _RISES
    if whole and rises > 2 * falls and (head_steps > 0).any():  # One that wraps.
        up, down = head_steps[head_steps > 0], -head_steps[head_steps < 0]
        if np.mean(up == np.median(up)) > 0.8 and (down > np.median(up)).all():
            return _WRAPS
    if falls > 50 * rises:
        return "it only falls, like a battery level"
    moves = steps != 0  # A sensor that rests between bursts moves in row after row.
    bursts = np.count_nonzero(moves[2:] & moves[1:-1] & moves[:-2]) > (rises + falls) / 2
    if rises + falls < len(steps) / 20 and not bursts:
        return "it hardly ever changes, like a status or a level"
    if whole and len(np.unique(head)) <= 4 and np.isin(samples, np.unique(head)).all():
        return "it takes only a few values, like a status flag"
    return ""
