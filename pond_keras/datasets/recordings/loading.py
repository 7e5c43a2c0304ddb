"""Reads files into recordings."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from pond_keras.data import columns
from pond_keras.data.time_columns import UNITS
from pond_keras.data.windows import Name
from pond_keras.datasets.recordings import paths
from pond_keras.datasets.recordings.cells import MAX_NAMES, NO_DOMAIN, Names, name_key, numbers
from pond_keras.datasets.recordings.channels import Channels
from pond_keras.datasets.recordings.containers import open_sheets
from pond_keras.datasets.recordings.interleaving import refuse_interleaved
from pond_keras.datasets.recordings.intervals import Intervals
from pond_keras.datasets.recordings.joining import join
from pond_keras.datasets.recordings.options import Options, Paths
from pond_keras.datasets.recordings.paths import File
from pond_keras.datasets.recordings.recording import Recording, count_time
from pond_keras.datasets.recordings.report import RecordingError, Report
from pond_keras.datasets.recordings.roles import Roles, domain_column, find_roles
from pond_keras.datasets.recordings.segments import Segment, find_segments
from pond_keras.datasets.recordings.sheets import Cells, Sheet
from pond_keras.datasets.recordings.timing import find_unit, unwrap
from pond_keras.utils.array_types import Array

Group = tuple[int, ...]
"""The codes of a domain, a sensor, and the value of each recording column."""


class Loader:
    """Reads every file of one call.

    Attributes:
        recordings: Each recording, with its segments that are long enough for a window.
        channels: The channels' names, as given or as the first file spells them.
        labels: The label at each code.
        domains: The domain at each code.
        has_intervals: Whether any interval belongs to a recording.
        input_paths: Every file of samples or intervals that the call names, also outside `only`.
        report: What was left out so far.
    """

    def __init__(self, path: Paths, options: Options, report: Report) -> None:
        self.report, self._options = report, options
        self.recordings: list[tuple[Recording, list[Segment]]] = []
        self._labels, self._domains, self._parts = Names(), Names(NO_DOMAIN), Names(())
        self._rename = columns.Renamer(options.rename)
        self._channels = Channels(options, self._rename, report)
        self._only = {name_key(str(name)) for name in options.only or ()}
        self._has_domains: bool | None = None
        files, listed = paths.find_inputs(path, options.intervals, report)
        self.input_paths = paths.list_disk_paths(files, listed)
        paths.refuse_unjoined(files)
        if listed and any("label" in file.fields for file in files):
            raise ValueError("Expected labels from either the path or intervals=, got both.")
        intervals = Intervals(listed, files, options, self._labels, report) if listed else None
        together: dict[Path, list[File]] = defaultdict(list)
        for file in files:
            if "domain" not in file.fields or self._keeps(
                self._domains.code(file.fields["domain"])
            ):
                together[file.joined or file.path].append(file)
        quiet = not options.progress
        with tqdm(desc="Reading", unit=" rows", unit_scale=True, disable=quiet) as self._bar:
            for name, each in together.items():
                self._add(name, each, intervals)
        self.labels, self.domains = self._labels.lookup(report), self._domains.lookup(report)
        _kept(list(self.domains[:-1]), options)
        if not self.recordings:
            raise RecordingError.at(files[0].path, None, "no row has a domain. Pass domain=False.")
        self.has_intervals = intervals is not None and intervals.check()
        self.channels = self._channels.settle([recording for recording, _ in self.recordings])
        if self._rename.unused:
            report.note(f"Found nothing called {sorted(self._rename.unused)} to rename.")

    def _keeps(self, domain: int) -> bool:
        return (
            not self._only or domain < 0 or name_key(str(self._domains.name(domain))) in self._only
        )

    def _add(self, name: Path, files: list[File], intervals: Intervals | None) -> None:
        """Reads one file, or those of several sensors."""
        options, report = self._options, self.report
        found: dict[tuple[int, str], list[Recording]] = defaultdict(list)
        for track in self._tracks(files):
            found[track.domain, track.part].append(track)
        for group in list(found):
            tracks = sorted(found.pop(group), key=lambda one: paths.natural(one.sensor.casefold()))
            several = len({track.sensor for track in tracks}) > 1
            self._channels.name(tracks, several or bool(options.sensor or files[0].joined))
            if not (tracks := [track for track in tracks if track.channels]):
                cause = f"has none of the channels {options.channels}. Match them with rename=."
                raise RecordingError.at(name, None, cause)
            row_times = intervals.row_times(tracks) if intervals else np.empty(0)
            recording = join(tracks, self._channels, options, report)
            del tracks
            recording.path = name
            if recording.offset is not None:
                report.offsets[recording.name] = recording.offset
            self._channels.judge(recording)
            segments = find_segments(recording, options, report)
            if intervals:
                intervals.apply(recording, segments, row_times)
            self.recordings.append((recording, segments))

    def _tracks(self, files: list[File]) -> Iterator[Recording]:
        """The rows of each sensor of each recording, as the files have them."""
        offered = [each for file in files for each in self._open(file)]
        if not any(roles.channels for _, roles, _ in offered):
            names = [
                self._channels.full_name(fields.get("sensor", ""), name)
                for sheet, _, fields in offered
                for name in sheet.names
            ]
            wanted = self._options.channels
            raise offered[-1][0].error(
                f"expected some of {wanted}, got {names}. Match them with rename=."
                if wanted
                else f"found no column of samples among {names}. Name them with channels=."
            )
        for sheet, roles, fields in offered:
            if roles.channels:
                if self._options.sensor is not False:
                    refuse_interleaved(sheet, roles)
                yield from self._read(sheet, roles, fields)

    def _open(self, file: File) -> Iterator[tuple[Sheet, Roles, dict[str, str]]]:
        options, report, sensor = self._options, self.report, file.fields.get("sensor", "")
        report.files += 1
        is_wanted = partial(self._channels.is_wanted, sensor)
        try:
            sheets = _sheets(file, options, self._rename, report)
            for sheet in sheets:
                roles = find_roles(sheet, file.fields, options, is_wanted, report)
                alone = len(sheets) == 1 and not sensor and roles.sensor is None
                if options.channels and alone and not options.partial:
                    roles.channels = [*map(sheet.position, options.channels)]
                yield sheet, roles, file.fields
        except RecordingError as error:
            hint = " If it is no sensor's file, list those that are: {sensor:acc|gyro}."
            error.args = (f"{error}{hint * bool(sensor)}",)
            raise

    def _read(self, sheet: Sheet, roles: Roles, fields: dict[str, str]) -> list[Recording]:
        options, report, clock = self._options, self.report, roles.clock
        has_domains = "domain" in fields or roles.domain is not None
        if self._has_domains not in (None, has_domains):
            raise sheet.error("only some of the files have a domain column. Name it with domain=.")
        self._has_domains = has_domains
        kind = clock.kind if clock else "seconds" if sheet.rate else "none"
        report.clocks.add(kind)
        (groups, offsets), tracks = self._gather(sheet, roles, fields), []
        for group in sorted(groups):
            track = self._track(sheet, roles, fields, group, groups.pop(group))
            if track.domain < 0:
                report.drop("rows with no domain", len(track.lines))
                continue
            track.clock, track.offset = kind, offsets.get(group)
            if clock:
                track.period = unwrap(track.times, clock)
            else:
                lines = track.lines if roles.sensor is None else np.arange(len(track.lines))
                track.times = count_time(lines, sheet.rate or options.rate or 1)
            for name in [name for name, one in track.channels.items() if np.isnan(one).all()]:
                if roles.sensor is not None or options.partial:
                    del track.channels[name]
                else:
                    report.note(f"{name!r} is empty for a whole recording in {sheet.path}.")
            tracks.append(track)
        if clock and kind == "number" and tracks:
            longest = max((track.times for track in tracks), key=len)
            unit = find_unit(clock.cells, longest, options, report, slow="sensor" in fields)
            spelt = next((name for name in UNITS if UNITS[name] == unit), f"ticks of {unit:g} s")
            why = report.columns[clock.cells.name][1]
            report.columns[clock.cells.name] = f"time in {spelt}", why
            for track in tracks:
                track.times *= unit
                track.unit, track.period = unit, track.period * unit
        return tracks

    def _gather(
        self, sheet: Sheet, roles: Roles, fields: dict[str, str]
    ) -> tuple[dict[Group, list[bytearray]], dict[Group, float]]:
        """The lines, labels, times and channels of each track, and its offset from UTC."""
        offsets = {}
        # A bytearray grows in place, where joining a list of arrays would need twice the memory.
        groups: dict[Group, list[bytearray]] = defaultdict(
            lambda: [bytearray() for _ in range(3 + len(roles.channels))]
        )

        def codes(names: Names, batch: list[Cells], column: int | None, name: str) -> Array:
            if column is None:
                return np.full(len(batch[0].lines), names.code(name.strip()), np.int16)
            return names.codes(batch[column])

        for batch in sheet.batches(self.report):
            lines = batch[0].lines
            arrays = [
                lines,
                codes(self._labels, batch, roles.label, fields.get("label", "")),
                roles.clock.read(batch) if roles.clock else None,
                *(numbers(batch[i], roles.decimal, np.float32) for i in roles.channels),
            ]
            keys = [
                codes(self._domains, batch, roles.domain, fields.get("domain", "0")),
                codes(self._parts, batch, roles.sensor, ""),
                *(self._parts.codes(batch[i]) for i in roles.recording),
            ]
            for group, rows in _split(np.stack(keys)):
                if group not in offsets and roles.clock and roles.clock.kind == "utc":
                    offsets[group] = roles.clock.offset(batch, rows)
                if group in groups or self._keeps(group[0]):
                    for buffer, array in zip(groups[group], arrays, strict=True):
                        if array is not None:
                            buffer += array[rows].data
            if len(groups) > MAX_NAMES:
                cause = f"passes the limit of {MAX_NAMES:,} recordings in one file."
                raise RecordingError.at(sheet.path, int(lines[-1]), cause)
            self.report.rows += len(lines)
            self._bar.update(len(lines))
        return groups, offsets

    def _track(
        self, sheet: Sheet, roles: Roles, fields: dict[str, str], group: Group, raw: list[bytearray]
    ) -> Recording:
        domain, (sensor, *parts) = group[0], (str(self._parts.name(code)) for code in group[1:])
        keys = {columns.key(sheet.names[i]): p for i, p in zip(roles.recording, parts, strict=True)}
        keys |= {name: value for name, value in fields.items() if name != "sensor"}
        if self._has_domains and domain >= 0:
            keys["domain"] = str(self._domains.name(domain))
        samples = [np.frombuffer(buffer, np.float32) for buffer in raw[3:]]
        return Recording(
            path=sheet.path,
            header=sheet.line,
            part="/".join(parts),
            sensor=fields.get("sensor", sensor),
            keys={role: name_key(value) for role, value in keys.items()},
            domain=domain,
            lines=np.frombuffer(raw[0], np.uint32),
            labels=np.frombuffer(raw[1], np.int16),
            times=np.frombuffer(raw[2], np.float64),
            channels=dict(zip((sheet.names[i] for i in roles.channels), samples, strict=True)),
        )


def domains_of(path: Paths, options: Options) -> dict[Name, list[File]]:
    """See `files_by_domain`."""
    report, names = Report(), Names(NO_DOMAIN)
    found: dict[int, list[File]] = defaultdict(list)
    for file in paths.find_inputs(path, options.intervals, report)[0]:
        codes = set()
        if "domain" not in file.fields:
            sheet = _sheets(file, options, columns.Renamer(options.rename), report)[0]
            if (column := domain_column(sheet, options)) is not None:
                for batch in sheet.batches(report):
                    codes.update(np.unique(names.codes(batch[column])).tolist())
        for code in sorted(codes) or [names.code(file.fields.get("domain", "0").strip())]:
            found[code].append(file)
    every = {names.name(code): files for code, files in found.items() if code >= 0}
    return {name: every[name] for name in _kept(list(every), options)}


def _kept(domains: list[Name], options: Options) -> list[Name]:
    """Those that `only` names, which must all be there."""
    known = {name_key(str(name)): name for name in domains}
    if unknown := [str(name) for name in options.only or () if name_key(str(name)) not in known]:
        raise ValueError(f"Expected domains among {domains}, got {unknown}.")
    return [known[name_key(str(name))] for name in options.only or domains]


def _sheets(file: File, options: Options, rename: columns.Renamer, report: Report) -> list[Sheet]:
    named = [options.time, options.domain, options.label, *(options.channels or ())]
    wanted = [name for name in (*named, *(options.rename or ())) if name]
    skip = options.skip_rows or 0
    sheets = open_sheets(file, report, options.encoding, options.columns, skip, wanted)
    for sheet in sheets:
        sheet.names = [*map(rename, sheet.names)]
    return sheets


def _split(keys: NDArray[np.int16]) -> Iterator[tuple[Group, NDArray[np.intp] | slice]]:
    """Each distinct column of `keys`, with its positions in order."""
    if (keys == keys[:, :1]).all():
        yield tuple(keys[:, 0].tolist()), slice(None)
        return
    order = np.lexsort(keys)
    edges = np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1
    for rows in np.split(order, edges):
        yield tuple(keys[:, rows[0]].tolist()), rows
