"""Matches columns by name, and knows the names that they usually have."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

_UNITS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|millisec(ond)?s?",
    "us": "us|μs|usecs?|μsecs?|micros|microsec(ond)?s?",
    "ns": "ns|nsecs?|nanos|nanosec(ond)?s?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
    "rows": "rows?|samples?|index|idx",
}
_ANY_UNIT = "|".join(_UNITS.values())
_OTHER_UNIT = rf"ticks?|cycles?|frames?|counts?|m|[cdp]s|(centi|deci|pico)\w+|\d+({_ANY_UNIT})"
_NO_UNIT = r"^((in|unix|epoch|posix|utc|gmt|local|elapsed|time)(_\d+)*(_|$))*"
_UNIT = f"(_in)?(_({_ANY_UNIT}|utc))?"
_ID = "(_?(id|name|no|nr|number))?"
_USUAL = {
    "time": f"(t|ts|(unix_?|epoch_?|elapsed_?|date_?)?time(_?stamps?)?|elapsed){_UNIT}"
    "|(milli|micro|nano)?seconds(_elapsed)?|millis|micros|nanos|epoch_(s|ms|us|ns)",
    "domain": f"(domain|subject|subj|user|person|participant|patient|machine){_ID}",
    "label": f"(labels?|class|activity|gesture|exercise|fault|annotation){_ID}|activity_label",
    "recording": f"(recording|session|trial|take|run|experiment){_ID}",
    "file": "file(_?name)?|path",
    "start": f"(start|begin|from|onset)(_?time)?{_UNIT}",
    "end": f"(end|stop|to|until|offset)(_?time)?{_UNIT}",
    "date": "date",
    "index": r"|unnamed_\d+|index(_level_\d+)?|idx|id|no|row|sample|frame|packet|counter|\w+_id",
}
# Weaker signs. They count only if no column has a usual name, or beside what the values show.
_LIKE = {
    "time": r"\w*(time|epoch|elapsed|clock|millis|micros|nanos|ticks)\w*|ts?_\w+|\w+_ts"
    "|unix|utc|ms|us|ns|secs?|minutes|hours",
    "start": r"(\w+_)?(start|begin|onset)(_?time)?(_(?!date)\w+)?",
    "end": r"(\w+_)?(end|stop|finish)(_?time)?(_(?!date)\w+)?",
    "duration": r"(\w+_)?(duration|dur)(_\w+)?",
    "label": "behaviou?r|trial_type|(sleep_)?stage|description|event|state|action|text|name|value",
    "sensor": "(sensor|channel|axis|variable)(_?(id|name|type))?",
    "device": r"(\w+_)?(sensor|device|imu|node|placement|tag|source|stream|mac|address)"
    "(_?(id|name|type|no|number|index|location|position))?",
    "axis": r"(\w+_)?([agmqw]?|acc[a-z]*|gyr[a-z]*|mag[a-z]*)[xyz](_\w+)?",
    "signal": r"(\w+_)?(yaw|pitch|roll|heading|angle|encoder|force|torque|strain|fsr|heel|toe"
    r"|(foot|ground)_contact|eda|gsr)\d*(_\w+)?",
    "supply": r"(\w+_)?(volts?|voltage|vcc|vdd|vin|vsys|supply|power|charge|akku)(_\w+)?",
    "rate": "(fs|sr|sfreq|srate|sampl(e|ing)_?(rate|freq(uency)?))(_hz)?",
    "any rate": "hz|freq(uency)?|rate",
    "file": r"\w*(file|video|media|audio|clip|recording|observation|session|trial|take)\w*",
    "counter": r"(\w+_)?(counter|seq|sequence|packet|(sample|frame|row)_?(index|idx|count|n[a-z]*))"
    r"(_\w+)?",
    "battery level": r"(\w+_)?(v?batt?|battery[a-z]*|soc)(_\w+)?",
    "status flag": r"(\w+_)?(status|flags?|marker|crc|checksum|rssi|accuracy|quality|not_used"
    r"|unused|reserved)(_\w+)?",
}
HOUSEKEEPING = ("counter", "battery level", "status flag")


def key(name: str) -> str:
    """A name without its letter case and spacing."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def is_usual(name: str, *roles: str) -> bool:
    """Whether `name` is a usual one for any of `roles`, or for any role at all."""
    return any(re.fullmatch(_USUAL[role], _words(name)) for role in roles or _USUAL)


def is_like(name: str, kind: str) -> bool:
    """Whether `name` suggests that a column is of some kind."""
    return bool(re.fullmatch(_LIKE[kind], _words(name)))


def unit_in(heading: str) -> str | None:
    """The unit that a heading such as "Time (ms)" states: a key of `UNITS`, "rows", or unknown."""
    name, *brackets = re.split(r"[(\[]", re.sub(r"\bss\.m?s\w*", "s", heading))  # "ss.msec"
    for text in (re.split(r"[)\]]", each)[0] for each in brackets):
        if words := re.sub(_NO_UNIT, "", _words(text)):
            first = re.fullmatch(r"([^_]+)(_(since|from|after)_\w+|\D*)", words)
            return (first and _unit(first[1])) or text
    *others, last = _words(name).split("_")
    if re.fullmatch(_OTHER_UNIT, last) or (_unit(last) and others and others[-1].isdigit()):
        return last if not _unit(last) else f"{others[-1]} {last}"
    # Inside a name, "min" or "h" is more likely something else.
    inside = (unit for unit in map(_unit, others) if unit in ("s", "ms", "us", "ns"))
    return _unit(last) or next(inside, None)


class Renamer:
    """Gives columns, sensors and channels their new names. `*` in an old name is any text.

    Attributes:
        unused: The old names that nothing has had so far.
    """

    def __init__(self, names: Mapping[str, str] | None) -> None:
        self._names = dict(names or {})
        self.unused = set(self._names)

    def __call__(self, name: str) -> str:
        for old, new in self._names.items():
            if name and re.fullmatch(".*".join(map(re.escape, key(old).split("*"))), key(name)):
                self.unused.discard(old)
                return new
        return name


def _unit(word: str) -> str | None:
    return next((unit for unit, spelt in _UNITS.items() if re.fullmatch(spelt, word)), None)


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    camel = r"(?<=[a-z]{2})(?=[A-Z])|(?<=[a-z])(?=(Ms|Us|Ns|Millis|Nanos|Seconds)$)"
    return re.sub(r"[\W_]+", "_", key(re.sub(camel, "_", name.strip()))).strip("_")
