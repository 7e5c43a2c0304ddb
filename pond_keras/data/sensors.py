"""Which channels belong together: the axes of a sensor, the sensors of a device, or a ring."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pond_keras.utils.array_types import Array

Group = list[int]

_MOTION = re.compile(r"acc(el(erometer|eration)?)?|gyro?(scope)?|magn?(et(ometer|ic)?)?")
_QUALIFIERS = re.compile(
    r"[(\[].*[)\]]|body|total|grav(ity)?|lin(ear)?|user|raw|rotation|rate|angular|velocity|field"
)
_PLACEHOLDER = re.compile(r"(ch(annel)?|col(umn)?|dim|feature|var|x)?[\W_]*\d+")
_SIZE_RATIO = 8  # Between two axes of a sensor, or two electrodes of a ring, at most.


@dataclass(frozen=True)
class Layout:
    """The channels that can be worn in another way.

    Attributes:
        devices: For each rigid device, the x, y and z channels of each of its sensors.
        rings: For each band of electrodes, its channels in their order round the limb.
    """

    devices: list[list[Group]]
    rings: list[Group]

    @classmethod
    def of(cls, x: Array, names: list[str] | None) -> "Layout":
        """From the channels' names or, if they have none that tell, from sample windows."""
        names = [name.casefold() for name in names or []]
        # "c0", "c1"... only count the columns, while C3 and C4 are places on a scalp.
        counted = [re.sub(r"^\D\W?", "", name) for name in names] == list(
            map(str, range(len(names)))
        )
        if not (counted or all(map(_PLACEHOLDER.fullmatch, names))):
            series = _series(names)
            rings = [ring for stem, ring in series.items() if _is_ring(x[..., ring], stem)]
            return cls(_named_devices(names, series), rings)
        if _is_ring(x, ""):
            return cls([], [list(range(x.shape[2]))])
        return cls(_unnamed_devices(x), [])

    @property
    def triples(self) -> list[Group]:
        return [triple for device in self.devices for triple in device]

    def get_sensor_groups(self, width: int) -> list[Group]:
        """The channels that share a unit. Each of the `width` channels is in one group."""
        groups = [*self.triples, *self.rings]
        grouped = {channel for group in groups for channel in group}
        return sorted(groups + [[channel] for channel in range(width) if channel not in grouped])


def describe_channels(channels: Group, names: list[str] | None) -> str:
    """A group of channels, for a sentence."""
    own = [names[channel] if names else f"channel {channel}" for channel in channels]
    return ", ".join(own) if len(own) <= 3 else f"{own[0]} to {own[-1]}"


def infer_sensor_type(channels: Group, names: list[str] | None) -> str:
    """`"acc"`, `"gyr"` or `"mag"` if the names say so, and otherwise nothing."""
    found = _MOTION.search(" ".join(names[c].casefold() for c in channels) if names else "")
    return found[0][:3] if found else ""


def _series(names: list[str]) -> dict[str, Group]:
    """The channels whose names differ only in their last number, in its order."""
    numbered = defaultdict(list)
    for channel, name in enumerate(names):
        if match := re.fullmatch(r"(.*?)(\d+)(\D*)", name):
            numbered[match[1] + match[3]].append((int(match[2]), channel))
    return {stem: [channel for _, channel in sorted(pairs)] for stem, pairs in numbered.items()}


def _named_devices(names: list[str], series: dict[str, Group]) -> list[list[Group]]:
    triples = {}
    for name in names:
        for at in (match.start() for match in re.finditer("x", name)):
            axes = [name[:at] + axis + name[at + 1 :] for axis in "xyz"]
            if set(axes) <= set(names):
                triples[f"{name[:at]} {name[at + 1 :]}"] = [names.index(axis) for axis in axes]
    taken = {channel for triple in triples.values() for channel in triple}
    for stem, group in series.items():
        if len(group) == 3 and _MOTION.search(stem) and not taken & set(group):
            triples[stem] = group
    devices = defaultdict(list)
    for stem, triple in triples.items():
        place, told = _MOTION.subn(" ", _QUALIFIERS.sub(" ", stem))
        words = re.findall(r"[^\W_]+", place)
        # In "ax" and "wx", one letter names the sensor.
        devices[tuple(w for w in words if told or w not in ("a", "g", "m", "w"))].append(triple)
    return list(devices.values())


def _unnamed_devices(x: Array) -> list[list[Group]]:
    """Each three channels of like size are a sensor. Devices repeat one pattern of sensors."""
    if x.shape[2] % 3:
        return []
    power, spread = np.square(x, dtype=float).mean(axis=(0, 1)), x.var(axis=(0, 1), dtype=float)
    triples = np.arange(x.shape[2]).reshape(-1, 3)
    # Unrelated quantities differ in size, and turning them would drown the smallest.
    triples = triples[power[triples].max(axis=1) < _SIZE_RATIO**2 * spread[triples].min(axis=1)]
    total = power[triples].sum(axis=1)
    moving = x.var(axis=1, dtype=float).mean(axis=0)[triples].sum(axis=1)
    kinds = np.stack([moving / total, np.log(total) / 8], axis=1)
    for size in (1, 2, 3):
        if len(triples) and not len(triples) % size:
            slots = kinds.reshape(-1, size, 2)
            if np.abs(slots - slots.mean(axis=0)).sum(axis=2).mean() < 0.15:
                return triples.reshape(-1, size, 3).tolist()
    return triples[:, None].tolist()


def _is_ring(x: Array, stem: str) -> bool:
    """Electrodes round a limb: each is active with its neighbours, and the last with the first."""
    width = x.shape[2]
    if width < 4 or "emg" in stem:
        return width >= 4
    deviations = x.std(axis=1, dtype=float)
    sizes = deviations.mean(axis=0)
    if not sizes.max() < _SIZE_RATIO * sizes.min():
        return False
    levels = np.log(deviations / sizes + 1e-2)
    levels -= levels.mean(axis=1, keepdims=True)
    levels = (levels - levels.mean(axis=0)) / (levels.std(axis=0) + 1e-9)
    near, far = (np.mean(levels * np.roll(levels, by, axis=1), axis=0) for by in (1, width // 2))
    return bool(near.min() > far.mean() + 0.2)
