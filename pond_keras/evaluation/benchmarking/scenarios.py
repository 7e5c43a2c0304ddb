"""Pairings of sources with a target."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pond_keras import datasets
from pond_keras.data.digests import digest_windows
from pond_keras.data.windows import Name, Windows

DomainNames = Name | Iterable[Name]
Pairs = Iterable[tuple[DomainNames, DomainNames]]

_TARGET_FRACTION = 0.7


@dataclass(frozen=True)
class Scenario:
    """One problem: train on `sources`, adapt to `target`, and be scored on `test`.

    Attributes:
        data: The data set's name in the results.
        sources: Labelled windows of the source domains.
        target: The target's training windows, with every label. The runner hides them.
        test: Other windows of the target. The labelled ones are scored.
    """

    data: str
    sources: Windows
    target: Windows
    test: Windows

    def __post_init__(self) -> None:
        if not self.test.labelled.any():
            raise ValueError(f"Expected labelled test windows for {self}, got none.")

    def __str__(self) -> str:
        return f"{self.data} {self.sources.domain_names} to {self.target_name}"

    @property
    def target_name(self) -> Name:
        """The target's domain, or its domains joined by "+"."""
        names = self.target.domain_names
        return names[0] if len(names) == 1 else "+".join(map(str, names))

    @cached_property
    def digest(self) -> str:
        """Identifies every sample, label and domain."""
        return digest_windows(self.sources, self.target, self.test)


def pair(data: datasets.Dataset | Windows, pairs: Pairs, name: str = "own") -> list[Scenario]:
    """A scenario for each target of each `(sources, targets)`.

    Args:
        data: A data set, whose training split trains and adapts. Or `Windows`: the sources then
            give all of theirs, and a target's are split in time, 70% to adapt and 30% to test.
        pairs: Such as `[(range(1, 6), [6, 7])]`.
        name: The data set's name in the results.
    """
    train = data if isinstance(data, Windows) else data.train
    scenarios = []
    for source_names, target_names in pairs:
        sources = train.select(source_names)
        for domain in train.select(target_names).domain_names:
            if domain in sources.domain_names:
                raise ValueError(f"Expected targets that are not sources, got {domain!r} as both.")
            if isinstance(data, Windows):
                target, test = data.select(domain).split(_TARGET_FRACTION)
            else:
                target, test = train.select(domain), data.test.select(domain)
            scenarios.append(Scenario(name, sources, target, test))
    return scenarios


def leave_one_out(data: datasets.Dataset | Windows, name: str = "own") -> list[Scenario]:
    """Each domain in turn as the target of all the others. The arguments are those of `pair`."""
    domains = (data if isinstance(data, Windows) else data.train).domain_names
    if len(domains) < 2:
        raise ValueError(f"Expected two or more domains to leave one out, got {domains}.")
    return pair(data, [([d for d in domains if d != left], left) for left in domains], name)
