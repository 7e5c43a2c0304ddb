"""Decides what each column of a file of samples is for, going by its name and its first cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pond_keras.data import columns
from pond_keras.datasets.recordings.cells import decimal_mark, holds_numbers, numbers
from pond_keras.datasets.recordings.clock import Clock
from pond_keras.datasets.recordings.options import Options
from pond_keras.datasets.recordings.report import Report
from pond_keras.datasets.recordings.sheets import IGNORED, Sheet
from pond_keras.datasets.recordings.timing import find_clocks

_ROLES = ("time", "domain", "label", "recording", "sensor")


@dataclass
class Roles:
    """The decimal mark, the clock, and the positions of the other columns.

    The `spare` ones have no role, or are channels only for holding numbers.
    """

    decimal: str
    clock: Clock | None
    domain: int | None
    label: int | None
    sensor: int | None
    recording: list[int]
    channels: list[int]
    spare: list[int]


def find_roles(
    sheet: Sheet,
    fields: dict[str, str],
    options: Options,
    is_wanted: Callable[[str], bool],
    report: Report,
) -> Roles:
    """The columns that were named, and for the rest those with a usual name.

    Args:
        sheet: The columns.
        fields: What the path says already.
        options: The names that were given.
        is_wanted: Whether `options.channels` asks for a column.
        report: Is told what each column was taken for.
    """
    names, decimal = sheet.names, options.decimal or decimal_mark(sheet)
    free = dict.fromkeys(i for i, name in enumerate(names) if name != IGNORED)

    def take(found: Sequence[int], role: str, why: str) -> list[int]:
        for i in found:
            free.pop(i, None)
            if names[i] or role == "time":
                report.columns.setdefault(names[i], (role, why))
        return list(found)

    # Beside the channel "T" that was asked for, "t" is another column.
    exact = {name for name in names if name in (options.channels or ())}
    twins = set(map(columns.key, exact))
    asked = [i for i in free if names[i] in exact or columns.key(names[i]) not in twins]
    taken = {"channel": take([i for i in asked if is_wanted(names[i])], "channel", "asked for")}
    for role in _ROLES:
        name = getattr(options, role)
        if name and role in fields and role != "time":
            raise ValueError(f"Expected the {role} in either the path or a column, got both.")
        taken[role] = take([sheet.position(name)] if name else [], role, "asked for")
    for role in _ROLES[1:]:
        supplied = role in fields or (role == "label" and options.intervals is not None)
        if getattr(options, role) is None and (role == "recording" or not supplied):
            taken[role] = take(_usual(sheet, list(free), role), role, "its name")
    clock, others = _clock(sheet, list(free), taken["time"], decimal, options, "sensor" in fields)
    if clock and not taken["time"]:
        usual = columns.is_usual(clock.cells.name, "time")
        take([clock.column], "time", "its name" if usual else "it holds times")
        if others or not usual:
            report.guesses["time"] = clock.cells.name
    if clock and clock.day is not None:
        take([clock.day], "date", "its name")
    for i in take(others, "ignored", "another clock"):
        report.note(f"Ignored the column {names[i]!r}, which is another clock.")
    if options.channels is None:
        taken["channel"] = take(_channels(sheet, list(free), report), "channel", "it holds numbers")
    elif taken["sensor"]:  # The names that were asked for depend on each row's sensor.
        taken["channel"] += take([i for i in free if holds_numbers(sheet.first[i])], "channel", "")
    spare = take(list(free), "ignored", "not among the channels")
    for i in taken["channel"]:
        sheet.position(names[i])  # Refuses a repeated name.
    if not clock and not sheet.rate and options.rate is None:
        raise sheet.error(f"found no time among {names}. Name it with time=, or pass rate=.")
    domain, label, sensor = (next(iter(taken[r]), None) for r in ("domain", "label", "sensor"))
    spare += [i for i, name in enumerate(names) if name == IGNORED]
    spare += [] if options.channels else taken["channel"]
    roles = Roles(
        decimal, clock, domain, label, sensor, taken["recording"], taken["channel"], spare
    )
    if options.columns and options.skip_rows is None and sheet.separator:
        _refuse_preamble(sheet, roles)
    return roles


def domain_column(sheet: Sheet, options: Options) -> int | None:
    """Where the domains are, for a caller that needs no other column."""
    if options.domain is not None:
        return sheet.position(options.domain) if options.domain else None
    named = {columns.key(getattr(options, role) or "") for role in _ROLES}
    free = [i for i, name in enumerate(sheet.names) if columns.key(name) not in named]
    return next(iter(_usual(sheet, free, "domain")), None)


def _usual(sheet: Sheet, free: list[int], role: str) -> list[int]:
    names = sheet.names
    if role == "sensor":  # A column "sensor" of numbers is more likely the samples.
        found = [i for i in free if columns.is_like(names[i], role)]
        found = [i for i in found if not holds_numbers(sheet.first[i])]
        return found if len(found) == 1 else []
    found = [i for i in free if columns.is_usual(names[i], role)]
    if len(found) > 1 and role != "recording":
        cause = f"any of {[names[i] for i in found]} could be the {role}. Name one with {role}=."
        raise sheet.error(cause)
    return found


def _clock(
    sheet: Sheet, free: list[int], named: list[int], decimal: str, options: Options, joined: bool
) -> tuple[Clock | None, list[int]]:
    """The clock, and the positions of the others."""
    clocks = [Clock(sheet, i, decimal, options.dayfirst) for i in named]
    clocks += find_clocks(sheet, free, decimal, options, joined)
    clock = clocks.pop(0) if clocks and options.time is not False else None
    return clock, [other.column for other in clocks if other.kind == "number" or clock]


def _channels(sheet: Sheet, free: list[int], report: Report) -> list[int]:
    """The columns of numbers that are not named like an id, another role, or housekeeping."""
    channels, kinds = [], {}
    for i in free:
        name, cells = sheet.names[i], sheet.first[i]
        kind = next((kind for kind in columns.HOUSEKEEPING if columns.is_like(name, kind)), None)
        numeric = holds_numbers(cells)
        if not columns.key(name):
            if i and numeric:
                cause = "has no name above it. Add one, or pass channels=."
                raise cells.error(0, f"{cause} If the file has no header, pass columns=.")
        elif columns.is_usual(name) or not numeric:
            why = "named like an id or another role" if numeric else "it holds no numbers"
            report.columns.setdefault(name, ("ignored", why))
            report.note(f"Ignored the column {name!r}.")
        elif kind and not columns.is_like(name, "axis"):  # A marker has a position.
            kinds[i] = kind
        else:
            channels.append(i)
    for i in kinds if channels else ():  # With nothing else, the battery is what was measured.
        report.leave_out(sheet.names[i], f"it is named like a {kinds[i]}")
    return channels or list(kinds)


def _refuse_preamble(sheet: Sheet, roles: Roles) -> None:
    """Some devices put their start time above the samples, where it looks like one of them."""
    for cells in (sheet.first[i] for i in roles.channels):
        values = np.abs(numbers(cells, roles.decimal, np.float64))
        if len(values) > 10 and values[0] > 1e8 > 100 * np.fmax.reduce(values[5:]):
            cause = "is unlike the samples below it. Pass over such lines with skip_rows=."
            raise cells.error(0, cause)
