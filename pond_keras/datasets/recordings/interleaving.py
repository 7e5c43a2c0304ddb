"""Finds rows of several sensors or devices that would otherwise pass for one signal."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pond_keras.data import columns
from pond_keras.datasets.recordings.cells import holds_numbers, numbers, text
from pond_keras.datasets.recordings.roles import Roles
from pond_keras.datasets.recordings.sheets import IGNORED, Cells, Sheet
from pond_keras.utils.array_types import Array

_MAX_SENSORS, _MAX_PACKET = 64, 32


def refuse_interleaved(sheet: Sheet, roles: Roles) -> None:
    """Raises if a spare column tells apart first rows that take turns."""
    first, clock = sheet.first, roles.clock
    found = [(i, *pair) for i in roles.spare if (pair := _kinds(first[i]))]
    if not found:
        return
    times = clock.read(first) if clock else np.arange(float(len(first[0].lines)))
    # A row with no sample is an event, and no sensor's.
    rows = np.isfinite(times) & np.any([_filled(first[i]) for i in roles.channels], 0)
    for i in (roles.domain, roles.sensor, *roles.recording):  # These may well take turns.
        if i is not None:
            rows &= text(first[i].values).dictionary_encode().indices.to_numpy() == 0
    for i, codes, kinds in found:
        cells, own = first[i], rows & _filled(first[i])
        order = np.flatnonzero(own)[np.argsort(times[own], kind="stable")]
        codes, named = codes[order], columns.is_like(cells.name, "device")
        samples = (
            numbers(first[j], roles.decimal, np.float32)[order] for j in roles.channels if j != i
        )
        beat = _take_turns(codes, times[order], named, clock is not None)
        if holds_numbers(cells) and not named:  # A short counter keeps a beat too.
            mixed = beat and _differ(codes, samples)
        else:
            mixed = beat or _differ(codes, samples)
        if mixed:
            name = "device" if cells.name == IGNORED else cells.name
            advice = f"Call that column {name!r} in columns=. " * (name != cells.name)
            if roles.sensor is None:
                advice += f"Join them with sensor={name!r}, or keep them apart with "
                advice += f"recording={name!r}. If they are one signal, pass sensor=False."
            else:
                advice += f"Keep them apart with recording={name!r}."
            raise sheet.error(
                f"the rows are of several sensors or devices, {kinds}, which take turns. {advice}"
            )


def _kinds(cells: Cells) -> tuple[Array, list[str]] | None:
    """Each row's code and the first names, if a column has a few names or whole numbers."""
    if not cells.is_plain or columns.is_usual(cells.name, "label"):
        return None
    most = _MAX_SENSORS
    if holds_numbers(cells):
        head = text(cells.values[:100]).to_pylist()
        if columns.is_like(cells.name, "axis") or not all(map(str.isdigit, head)):
            return None
        most = 16 if columns.is_like(cells.name, "device") else 4  # With more, it is samples.
    encoded = text(cells.values).dictionary_encode()
    few = 1 < len(encoded.dictionary) <= most
    return (encoded.indices.to_numpy(), encoded.dictionary[:5].to_pylist()) if few else None


def _differ(codes: Array, channels: Iterable[Array]) -> bool:
    """Whether rows resemble the last of their own kind far more than the row just before."""
    by_kind = np.argsort(codes, kind="stable")
    if np.count_nonzero(np.diff(codes)) < max(50, len(codes) / 3):
        return False
    for samples in channels:
        beside, alike = (np.median(abs(np.diff(each))) for each in (samples, samples[by_kind]))
        if beside > 2 * alike > 0:
            return True
    return False


def _filled(cells: Cells) -> NDArray[np.bool_]:
    return ~np.isin(text(cells.values).to_numpy(zero_copy_only=False), ["", "nan", "NaN"])


def _take_turns(codes: Array, times: NDArray[np.float64], named: bool, timed: bool) -> bool:
    """Whether each kind of row keeps a beat of its own, which a status that flickers doesn't."""
    turns = np.flatnonzero(np.diff(codes))
    counts = np.bincount(codes, minlength=2)
    second, most = np.argsort(counts)[-2:]
    if len(turns) < 6:
        return False
    if named and len(turns) > max(10, min(len(codes) / 50, counts[second])):
        return True
    if not timed:
        packets = [np.diff(turns)[codes[turns[1:]] == code] for code in (second, most)]
        return all(len(each) and _steady(each) and each.max() <= _MAX_PACKET for each in packets)
    main, other = times[codes == most], times[codes == second]
    steps = np.diff(main)
    # Rows that are merely marked leave a hole in the others' beat.
    around = steps[(np.searchsorted(main, other) - 1).clip(0, len(steps) - 1)]
    unbroken = np.mean(around < 1.5 * np.median(steps)) > 0.8
    return bool(len(turns) > counts[second] and _steady(steps) and unbroken)


def _steady(steps: Array) -> bool:
    usual = np.median(steps)
    return bool(np.mean(abs(steps - usual) <= 0.48 * usual) > 0.8)
