"""Finds the files that a path, a folder or a pattern stands for, and opens them."""

import bz2
import glob
import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pond_keras.datasets.recordings.options import Paths
from pond_keras.datasets.recordings.report import CONTAINERS, PARQUET, RecordingError, Report

_COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A folder gives the first of these kinds that it has, so that its README is not read as samples.
_KINDS = ((".csv", ".tsv", *PARQUET), CONTAINERS, (".zip",), (".txt", ".dat", ".log"), (".json",))
_SENSOR = re.compile(r"(?<![a-z])(acc|gyr|mag)(?:el|o|n)?(?:erometer|scope|etometer)?(?![a-z])")
_WILD = re.compile(r"(\{[A-Za-z]\w*(?::[^{}]+)?\}|\*\*/|\*)")


@dataclass(frozen=True)
class File:
    """One file, one member of a zip archive, or a DataFrame.

    Attributes:
        path: Where it is. A member's path goes on after the archive's, as if that were a folder.
        fields: The values that the path gives to the pattern's fields.
        joined: The path with `{sensor}` left in it, which the files of one recording share.
        frame: The DataFrame, if it is one.
    """

    path: Path
    fields: dict[str, str] = field(default_factory=dict)
    joined: Path | None = None
    frame: Any = None

    def __fspath__(self) -> str:
        """The file on disk, which for a member is its archive."""
        return str(next(filter(_is_zip, self.path.parents), self.path))


def find(paths: Paths, report: Report, others: Iterable[File] = ()) -> list[File]:
    """Each file once, but for the `others`."""
    skipped = {file.path.resolve() for file in others if file.frame is None}
    single = isinstance(paths, str | os.PathLike) or hasattr(paths, "columns")
    listed: list[Any] = [paths] if single else list(paths)  # type: ignore[arg-type]
    found: dict[Path, File] = {}
    for number, given in enumerate(listed, 1):
        if hasattr(given, "columns"):
            given = File(Path("DataFrame" if single else f"DataFrame {number}"), frame=given)
        if isinstance(given, File):
            found.setdefault(given.path.resolve(), given)
            continue
        path = Path(given).expanduser()
        if path.is_dir():
            # Unlike Path.rglob, this passes over hidden files, such as macOS's "._log.csv".
            inside = (path / name for name in glob.iglob("**/*", root_dir=path, recursive=True))
            files = [*map(File, _readable(filter(Path.is_file, inside), skipped, report))]
        else:
            files = [File(path)] if path.is_file() else [*_matches(path.as_posix(), report)]
        files = [member for file in files for member in _unpacked(file, skipped, report)]
        if not files:
            raise FileNotFoundError(f"Found no CSV or other file to read at {given}.")
        for file in sorted(files, key=lambda file: natural(file.path.as_posix())):
            found.setdefault(file.path.resolve(), file)
    if not set(found) - skipped:
        raise FileNotFoundError(f"Found no file of samples at {paths}.")
    return [file for path, file in found.items() if path not in skipped]


def find_inputs(
    paths: Paths, intervals: Paths | None, report: Report
) -> tuple[list[File], list[File]]:
    """Returns the files of samples, and the files of intervals."""
    interval_files = [] if intervals is None else find(intervals, report)
    return find(paths, report, interval_files), interval_files


def list_disk_paths(*file_lists: Iterable[File]) -> tuple[str, ...]:
    """Returns the distinct absolute paths that hold some files. A DataFrame has none."""
    on_disk = (file for files in file_lists for file in files if file.frame is None)
    return tuple(dict.fromkeys(str(Path(file).absolute()) for file in on_disk))


def refuse_unjoined(files: list[File]) -> None:
    """Sensors' files tend to have the same columns, and would pass for takes of one signal."""
    seen: dict[Any, tuple[File, set[str]]] = {}
    for file in files:
        own = set(_SENSOR.findall(file.path.stem.lower()))
        if len(own) == 1 and not _SENSOR.search(" ".join(file.fields.values()).lower()):
            rest = _SENSOR.sub("", file.path.name.lower())
            other, theirs = seen.setdefault((file.path.parent, rest), (file, own))
            if theirs != own:
                cause = (
                    f"it and {other.path.name} are named like two sensors' files. Join them with "
                    "{sensor} in a pattern. If they are takes of one signal, put {take} there."
                )
                raise RecordingError.at(file.path, None, cause)


def natural(name: str) -> str:
    """Sorts take2 before take10, since splits in time follow the order of files."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def uncompressed(path: Path) -> Path:
    """The path without an ending such as ".gz"."""
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


def extension(path: Path) -> str:
    """What tells a file's format: ".csv" for "LOG.CSV.gz"."""
    return uncompressed(path).suffix.lower()


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A file's bytes, decompressed."""
    with _undamaged(path), ExitStack() as stack:
        if archive := next(filter(_is_zip, path.parents), None):
            member = path.relative_to(archive).as_posix()
            file = stack.enter_context(stack.enter_context(zipfile.ZipFile(archive)).open(member))
        else:
            file = stack.enter_context(path.open("rb"))
        decompress = _COMPRESSED.get(path.suffix.lower())
        yield stack.enter_context(decompress(file)) if decompress else file


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise RecordingError.at(path, None, f"is damaged or cut off: {error}.") from error


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _members(archive: Path) -> list[Path]:
    with _undamaged(archive), zipfile.ZipFile(archive) as file:
        names = file.namelist()
    return [archive / name for name in names if not re.search(r"(^|/)[./]|^/|/$", name)]


def _unpacked(file: File, skipped: Collection[Path], report: Report) -> list[File]:
    if not _is_zip(file.path):
        return [file]
    members = _members(file.path)
    members = members if len(members) == 1 else _readable(members, skipped, report)
    return [replace(file, path=member) for member in members]


def _readable(paths: Iterable[Path], skipped: Collection[Path], report: Report) -> list[Path]:
    """The files of a folder or an archive that hold its recordings."""
    present = {path for path in paths if path.resolve() not in skipped}
    kinds: list[list[Path]] = [[] for _ in _KINDS]
    for path in present:
        plain = uncompressed(path)
        if path.suffix.lower() == ".zip" and Path(path.stem).suffix.lower() in _KINDS[0]:
            plain = path.with_suffix("")
        for suffixes, kind in zip(_KINDS, kinds, strict=True):
            if plain.suffix.lower() in suffixes and (plain == path or plain not in present):
                kind.append(path)
    if kinds[0] and kinds[1]:
        report.note(f"Read the tables beside {min(kinds[1])}, and no file like it.")
    return next(filter(None, kinds), [])


def _matches(pattern: str, report: Report) -> Iterator[File]:
    suffix = Path(pattern).suffix if Path(pattern).suffix[1:].isalnum() else ""
    parts = _WILD.split(pattern.removesuffix(suffix))
    wildcards = "".join(
        glob.escape(part) if i % 2 == 0 else part if part[0] == "*" else "?*"
        for i, part in enumerate(parts)
    ) + (".*" if suffix else "")
    paths = [*filter(Path.is_file, map(Path, glob.iglob(wildcards, recursive=True)))]
    if archives := re.match(r"(?i).*?\.zip(?=/)", wildcards):
        for archive in filter(_is_zip, map(Path, glob.iglob(archives[0], recursive=True))):
            paths += _members(archive)
    ending = f"(?i:{re.escape(suffix)})"
    greedy, lazy = (re.compile(_expression(parts, repeat) + ending) for repeat in ("+", "+?"))
    for path in paths:
        first, second = greedy.fullmatch(path.as_posix()), lazy.fullmatch(path.as_posix())
        if first and second:
            match = _choose(path, first, second, report)
            joined = match.string
            for name in reversed(match.groupdict()):
                if name.partition("__")[0] == "sensor":
                    joined = f"{joined[: match.start(name)]}{{sensor}}{joined[match.end(name) :]}"
            yield File(path, _fields(match), Path(joined) if joined != match.string else None)


def _expression(parts: list[str], repeat: str) -> str:
    expression = ""
    for i, part in enumerate(parts):
        name, _, form = part.strip("{}").partition(":")
        if i % 2 == 0:
            expression += re.escape(part)
        elif part[0] == "*":
            expression += f"(?:[^/]{repeat})?" if part == "*" else "(?:.*/)?"
        elif f"(?P<{name.lower()}>" in expression:
            expression += f"(?P<{name.lower()}__{i}>(?P={name.lower()}))"
        else:
            expression += f"(?P<{name.lower()}>{form or '[^/]' + repeat})"
    return expression


def _fields(match: re.Match[str]) -> dict[str, str]:
    return {name: value for name, value in match.groupdict().items() if "__" not in name}


def _choose(path: Path, first: re.Match[str], second: re.Match[str], report: Report) -> Any:
    """Settles names that divide in two ways, such as "stairs_up_2" under "{label}_{take}"."""
    a, b = _fields(first), _fields(second)
    if all(a.get(role) == b.get(role) for role in ("domain", "label")):
        return first
    others = [name for name in a if a[name] != b[name] and name != "label"]
    numbered = [way for way in (first, second) if any(way[name].isdigit() for name in others)]
    if len(numbered) != 1:
        raise RecordingError.at(
            path,
            None,
            f"the pattern reads this path as {a} or as {b}. "
            "Give a field its form, as in {domain:[a-z]+}.",
        )
    for role in ("domain", "label"):
        if a.get(role) != b.get(role) and not numbered[0][role].isdigit():
            report.note(f"Took {numbered[0][role]!r} in a path as one {role}.")
    return numbered[0]
