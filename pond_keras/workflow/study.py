"""Takes a model through every person of a study, here or on workers, and resumes."""

import contextlib
import functools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pond_keras.data.digests import digest, digest_package
from pond_keras.data.thresholds import Thresholds
from pond_keras.data.windows import Name, find_indices
from pond_keras.datasets.recordings import files_by_domain
from pond_keras.datasets.recordings.paths import File
from pond_keras.utils.workers import execute
from pond_keras.workflow.reading import read_for
from pond_keras.workflow.study_person import Person

_JOB_BYTES = 2**30
_CLUSTER_JOBS = 16


class StudyError(RuntimeError):
    """Some people could not be done. The others were."""


@dataclass(frozen=True)
class ModelFiles:
    """A model that each process opens for itself, once.

    Attributes:
        opener: A function of the two paths.
        path: The model's file.
        profile: The file of a profile to switch to.
    """

    opener: Callable[[Path, Path | None], Any]
    path: Path
    profile: Path | None = None

    def open(self) -> Any:
        """The model. It is shared, so leave it as it was."""
        return _opened(self, self.stamp())

    def stamp(self) -> str:
        """Changes when the files do."""
        files = (self.path, Path(f"{self.path}.json"), self.profile)
        return digest([_stamp(file) for file in files if file and file.exists()])


@functools.lru_cache(maxsize=1)
def _opened(files: ModelFiles, stamp: str) -> Any:
    return files.opener(files.path, files.profile)


class Study:
    """The people in some files. Each is read, adapted to and decoded alone.

    Args:
        model: The model.
        path: As for `datasets.read_recordings`.
        options: Its other options.
        folder: Keeps each person's result, so that another run can resume. A result counts only
            while the model, the options, that person's files and this package are unchanged.
        thresholds: As for `timeline`. They count as options.
    """

    def __init__(
        self,
        model: ModelFiles,
        path: list[str],
        options: dict[str, Any],
        folder: Path | None,
        thresholds: Thresholds | None = None,
    ) -> None:
        self._model, self._folder = model, folder
        self._thresholds = dict(thresholds or {})
        self._options = options | {"label": False}
        self.files = files_by_domain(path, **self._options)
        settings = {key: value for key, value in options.items() if key not in ("only", "progress")}
        common = [digest_package(), model.stamp(), settings, list(self._thresholds.items())]
        self._keys = {
            str(name): digest([common, name, [(_stamp(file), file.fields) for file in files]])
            for name, files in self.files.items()
        }

    @property
    def done(self) -> list[Name]:
        """The people whose result the folder has."""
        return [name for name in self.files if (kept := self._kept(name)) and kept.exists()]

    def run(self, processes: int = 1, cluster: str | None = None) -> list[Person]:
        """Everyone's result, in the order of the files.

        Raises:
            StudyError: Once all the others are done, if someone failed.
        """
        people = {str(name): Person.load(kept) for name in self.done if (kept := self._kept(name))}
        jobs = self._jobs(set(people), _CLUSTER_JOBS if cluster else processes)
        errors = {}
        quiet = not self._options.get("progress") or len(self.files) == 1
        with tqdm(desc="People", total=len(self.files), initial=len(people), disable=quiet) as bar:
            for job, outcome in execute(jobs, processes, cluster):
                if isinstance(outcome, Exception):
                    errors[next(name for name in job.names if str(name) not in people)] = outcome
                    continue
                if kept := self._kept(outcome.name):
                    outcome.save(kept)
                people[str(outcome.name)] = outcome
                bar.update()
        if errors:
            raise self._failure(errors, len(people)) from next(iter(errors.values()))
        return [people[str(name)] for name in self.files]

    def forget(self) -> None:
        """Removes the results that were kept for resuming, and their folder if that empties it."""
        if self._folder is not None:
            for kept in self._folder.glob("person-*.parquet"):
                kept.unlink()
            with contextlib.suppress(OSError):
                self._folder.rmdir()

    def _kept(self, name: Name) -> Path | None:
        return self._folder and self._folder / f"person-{self._keys[str(name)]}.parquet"

    def _jobs(self, done: set[str], workers: int) -> list["_Job"]:
        """People who share all their files are read together, or each would parse them all."""
        sharing = defaultdict(list)
        for name, files in self.files.items():
            if str(name) not in done:
                sharing[tuple(file.path for file in files)].append(name)
        options = self._options if workers == 1 else self._options | {"progress": False}
        jobs = []
        for names in sharing.values():
            files = self.files[names[0]]
            parts = max(workers, math.ceil(sum(map(os.path.getsize, files)) / _JOB_BYTES))
            job = _Job(self._model, files, names, options, self._thresholds)
            jobs += [replace(job, names=names[i::parts]) for i in range(min(parts, len(names)))]
        return jobs

    def _failure(self, errors: dict[Name, Exception], done: int) -> Exception:
        if len(self.files) == 1:
            return next(iter(errors.values()))
        causes = [f"{name} failed: {str(error).rstrip('.')}." for name, error in errors.items()]
        more = [f"So did {', '.join(map(str, list(errors)[3:]))}."] if len(errors) > 3 else []
        kept = f"Kept {done} of {len(self.files)} in {self._folder}, so run this again to go on."
        return StudyError(
            " ".join([*causes[:3], *more, *([kept] if self._folder and done else [])])
        )


@dataclass(frozen=True)
class _Job:
    """Some people of the same files. It carries paths, so a worker needs the same file system."""

    model: ModelFiles
    files: list[File]
    names: list[Name]
    options: dict[str, Any]
    thresholds: Thresholds
    directory: Path = field(default_factory=Path.cwd)

    def __iter__(self) -> Iterator[Person]:
        with contextlib.chdir(self.directory):
            model = self.model.open()
            windows = read_for(model, self.files, **self.options | {"only": self.names})
        remarks = windows.report.remarks()
        if len(self.names) > 1:
            remarks = [f"In files shared with others: {remark}" for remark in remarks]
        owners = find_indices(windows.domain, self.names) if len(self.names) > 1 else None
        for position, name in enumerate(self.names):
            theirs = windows if owners is None else windows[owners == position]
            if not len(theirs):
                raise ValueError("No unbroken stretch of theirs is as long as a window.")
            progress = bool(self.options.get("progress"))
            yield Person.of(model, name, theirs, remarks, progress, self.thresholds)


def _stamp(file: os.PathLike[str]) -> tuple[str, int, int]:
    status = os.stat(file)
    return str(getattr(file, "path", file)), status.st_size, status.st_mtime_ns
