"""The arguments that several commands share.

Whatever is slow to import is imported where it is used, so that `--help` answers at once.
"""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

from typer import Argument, Option

from pond_keras.cli.messages import watched

if TYPE_CHECKING:
    from pond_keras.data.windows import Name, Windows
    from pond_keras.models import AdaptationModel
    from pond_keras.workflow.reading import Trained

_COLUMNS = ("time", "domain", "label", "recording", "sensor")
_KINDS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Sequence: "a JSON list",
    NoneType: "null",
}

Files = Annotated[
    list[str],
    Argument(help="Files, folders, or a pattern: 'logs/{domain}/{sensor}.csv'."),
]
ModelFile = Annotated[Path, Argument(help="A .keras file from train or adapt.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Window = Annotated[float, Option(help="The length of a window, in seconds.")]
Stride = Annotated[
    float | None, Option(help="Seconds between windows.", show_default="half a window")
]
Rate = Annotated[
    float | None, Option(help="Hz to resample to, or of files with no time.", show_default="theirs")
]
Channels = Annotated[str | None, Option(help="As in ax,ay,az.", show_default="all numbers")]
Method = Annotated[
    str, Option("--method", "-m", help="Any model of the zoo, such as POND, FineTune or CALDA.")
]
Settings = Annotated[
    list[str] | None, Option("--set", help="A setting of the method, as in steps=500. Repeatable.")
]
Seed = Annotated[int, Option(min=0, help="Of every random choice.")]
KeepLabels = Annotated[
    int | None,
    Option(min=0, help="Use this many of the target's labels, at random.", show_default="all"),
]
Proportions = Annotated[
    str | None, Option(help="The target's share of each class, as in walk=0.7,sit=0.3.")
]


def _reading(text: str, *flags: str) -> Any:
    return Option(*flags, help=text, rich_help_panel="Reading files", show_default=False)


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read files of samples. `datasets.read_recordings` describes each option."""

    only: Annotated[str | None, _reading("The domains to read, as in ann,bo.")] = None
    time: Annotated[str | None, _reading("The column of times, or none.")] = None
    domain: Annotated[str | None, _reading("The column of people or machines, or none.")] = None
    recording: Annotated[str | None, _reading("The column of takes in a file, or none.")] = None
    sensor: Annotated[str | None, _reading("The column of each row's sensor, or none.")] = None
    columns: Annotated[str | None, _reading("With no header: time,_,x,y,z. _ ignores one.")] = None
    rename: Annotated[str | None, _reading("New names, as in AccX=ax,AccY=ay.")] = None
    skip_rows: Annotated[int | None, _reading("Lines to pass over at the top of a file.")] = None
    max_gap: Annotated[float | None, _reading("The most seconds to interpolate across.")] = None
    time_unit: Annotated[str | None, _reading("ns, us, ms, s, min, h, d or a tick's s.")] = None
    dayfirst: Annotated[bool | None, _reading("Whether 01/02/2024 is in February.")] = None
    decimal: Annotated[str | None, _reading("The decimal mark: '.' or ','.")] = None
    encoding: Annotated[str, _reading("Of text files, if not UTF-8.")] = "utf-8"

    def options(self) -> dict[str, Any]:
        """The reader's keyword arguments."""
        given = {name: _parsed(name, value) for name, value in vars(self).items()}
        return given | {"progress": watched()}

    def read_for(self, model: "Trained", files: list[str], **more: Any) -> "Windows":
        """The windows that fit a model."""
        from pond_keras.workflow.reading import read_for

        return read_for(model, files, **self.options() | more)

    def read(self, files: list[str], window: float, stride: float | None, **more: Any) -> "Windows":
        """The windows to train a model on."""
        from pond_keras.datasets import read_recordings

        more["stride"] = window / 2 if stride is None else stride
        return read_recordings(files, window=window, **self.options() | more)


@dataclasses.dataclass(frozen=True)
class LabelledReading(Reading):
    """The same, with labels."""

    label: Annotated[str | None, _reading("The column of labels, or none.")] = None
    intervals: Annotated[
        str | None, _reading("Labels instead as start,end,label, or Label Studio's export.")
    ] = None
    interval_columns: Annotated[
        str | None, _reading("Theirs: domain,label,start,end or start=Begin,label=Kind.")
    ] = None
    interval_unit: Annotated[str | None, _reading("Theirs: as --time-unit, or rows.")] = None
    interval_offset: Annotated[
        float | None, _reading("The second of each recording from which they count.")
    ] = None
    purity: Annotated[float, _reading("The share of a window that one label must cover.")] = 1.0


def _parsed(name: str, value: Any) -> Any:
    """A flag's text as the reader's argument."""
    if not isinstance(value, str):
        return value
    if name == "rename" or (name == "interval_columns" and "=" in value):
        pairs = [part.partition("=") for part in value.split(",")]
        if not all(old and new for old, _, new in pairs):
            raise ValueError(f"Expected {name}= to be pairs such as a=b,c=d, got {value!r}.")
        return {old.strip(): new.strip() for old, _, new in pairs}
    if name in ("only", "columns", "interval_columns"):
        return names(value)
    if name.endswith("_unit"):
        with suppress(ValueError, ZeroDivisionError):
            return float(Fraction(value))
    return False if value == "none" and name in _COLUMNS else value


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces each dataclass parameter of a command, such as `reading`, by its fields' options."""
    own = dict(inspect.signature(command).parameters)
    groups = {
        name: own.pop(name).annotation
        for name in list(own)
        if inspect.isclass(own[name].annotation) and dataclasses.is_dataclass(own[name].annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    parameters = [each for group in (own, *fields.values()) for each in group.values()]
    both = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    wrapper.__signature__ = inspect.Signature(both)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in both}
    return wrapper


def list_input_paths(
    files: list[str] | str | None, intervals: str | None = None
) -> tuple[str, ...]:
    """Returns the files that an argument of paths, directories and patterns names, if given."""
    from pond_keras.datasets.recordings import Report, paths

    return (
        ()
        if files is None
        else paths.list_disk_paths(*paths.find_inputs(files, intervals, Report()))
    )


def names(text: str | None) -> list[str] | None:
    """The parts of `a,b,c`."""
    return None if text is None else [name.strip() for name in text.split(",")]


def assignments(pairs: list[str] | None) -> dict[str, Any]:
    """`name=value` pairs. A value is JSON, or else text."""
    found = {}
    for pair in pairs or []:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"Expected name=value, got {pair!r}.")
        # Python's spellings too: as text, "False" would be true.
        text = {"True": "true", "False": "false", "None": "null"}.get(text, text)
        try:
            found[name.strip()] = json.loads(text)
        except json.JSONDecodeError:
            found[name.strip()] = text
    return found


def parse_class_values(
    text: str | None, class_names: "list[Name]", flag: str = "--proportions"
) -> "dict[Name, float] | None":
    """Parses the `name=fraction` pairs of `flag`, with each name spelled as its class is."""
    from pond_keras.workflow.reading import spellings

    if text is None:
        return None
    try:
        pairs = [part.rsplit("=", 1) for part in text.split(",")]
        given = [(name.strip(), _share(share.strip())) for name, share in pairs]
    except ValueError:
        raise ValueError(
            f"Expected {flag} such as walk=0.7,sit=0.3 or walk=70%,sit=30%, got {text!r}."
        ) from None
    spelling = spellings([name for name, _ in given], class_names)
    found = {spelling[name]: share for name, share in given}
    if len(found) < len(given):
        raise ValueError(f"Expected {flag} to name each class once, got {text!r}.")
    return found


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def method_and_settings(
    name: str, pairs: list[str] | None
) -> tuple[type["AdaptationModel"], dict[str, Any]]:
    """A model's class, and the values of `--set` once they are known to suit it."""
    from pond_keras import models
    from pond_keras.evaluation.benchmarking.methods import zoo_name

    method = models.ZOO[zoo_name(name)]
    settings, defaults = assignments(pairs), method().get_config()
    hints = {key: type(default) for key, default in defaults.items()}
    for base in reversed(method.__mro__):
        if issubclass(base, models.AdaptationModel):
            hints |= get_type_hints(base.__init__)
    for key, value in settings.items():
        if key not in defaults:
            raise ValueError(
                f"Expected a setting among {', '.join(sorted(defaults))}; got {key!r}."
            )
        _check_kind(key, value, hints[key])
    return method, settings


def _check_kind(key: str, value: Any, hint: Any) -> None:
    """Refuses a value of the wrong type. What JSON has no type for is left to the constructor."""
    hints = get_args(hint) if isinstance(hint, UnionType) else [hint]
    kinds = [get_origin(each) or each for each in hints]
    given = {type(value), {int: float, list: Sequence}.get(type(value))}
    if all(kind in _KINDS for kind in kinds) and given.isdisjoint(kinds):
        expected = " or ".join(_KINDS[kind] for kind in kinds)
        raise ValueError(f"Expected {key} to be {expected}, got {json.dumps(value)}.")
