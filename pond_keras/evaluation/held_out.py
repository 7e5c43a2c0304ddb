"""What adaptation does for a source that is held out, when the target can't be scored."""

import inspect
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from pond_keras.data.windows import Name, Windows, find_indices
from pond_keras.metrics import macro_f1
from pond_keras.models import AdaptationModel, Adapted, EncoderModel, SourceFreeModel, SourceOnly
from pond_keras.utils.checks import check_at_least

_ADAPTING_SHARE = 0.7


@dataclass(frozen=True)
class Fold:
    """One source in the role of a target.

    Attributes:
        name: That source.
        sources: The others.
        target: The first 70% of each of its classes, with all labels hidden but a few.
        test: The rest, which shares no sample with `target`.
    """

    name: Name
    sources: Windows
    target: Windows
    test: Windows

    def score(self, model: AdaptationModel) -> float:
        """The macro-F1 of a trained model."""
        return macro_f1(find_indices(self.test.y, model.class_names), model.predict(self.test))


@dataclass(frozen=True)
class Estimate:
    """Macro-F1 on held-out sources. It says what to expect of a target that is like them.

    Attributes:
        labels: How many labels of each were read.
        unadapted: The score of each without adaptation.
        adapted: The score with it.
        input_paths: The files that the sources were read from.
    """

    labels: dict[Name, int]
    unadapted: dict[Name, float]
    adapted: dict[Name, float]
    input_paths: tuple[str, ...] = ()

    @property
    def gains(self) -> list[float]:
        """What adaptation added for each source."""
        return [self.adapted[name] - score for name, score in self.unadapted.items()]

    @property
    def gain(self) -> float:
        """Their mean."""
        return float(np.mean(self.gains))


def source_folds(
    sources: Windows, labels: int = 10, folds: int | None = None, seed: int = 0
) -> list[Fold]:
    """Holds out each source in turn, or `folds` of them drawn at random.

    A class that only the held-out source has is left out, since most methods can't learn it.
    """
    check_at_least(1, folds=folds)
    sources = sources[sources.labelled]
    names, found = sources.domain_names, list[Fold]()
    for i in np.random.default_rng(seed).permutation(len(names)):
        others = sources.select(names[:i], names[i + 1 :])
        held = sources.select(names[i])
        target, test = held[find_indices(held.y, others.class_names) >= 0].split(_ADAPTING_SHARE)
        if len(test) and len(others.class_names) > 1:
            target = target.keep_labels(min(labels, len(target)), seed)
            found.append(Fold(names[i], others, target, test))
        if len(found) == folds:
            break
    if not found:
        raise ValueError(
            f"Expected two or more labelled sources that share classes, to hold one out; got "
            f"{names}. Tell them apart with domain=, or with {{domain}} in the path."
        )
    return sorted(found, key=lambda fold: names.index(fold.name))


def estimate_gain(
    model: AdaptationModel,
    sources: Windows,
    labels: int | None = None,
    folds: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Estimate:
    """Trains a model of the same settings without each source in turn, and adapts it to that one.

    Args:
        model: Gives the method and its settings, and is not changed.
        sources: Labelled windows of two or more domains.
        labels: How many labels of the held-out source to read, at most. By default, as many as the
            model read of its target.
        folds: How many sources to hold out, each at the cost of a training run. By default, all.
        seed: Draws those sources, and the labels.
        progress: Whether to show a progress bar.
    """
    if labels is None:
        labels = len(model.fingerprints.target) if model.built else 0
    before, after = {}, {}
    chosen = source_folds(sources, labels, folds, seed)
    for fold in tqdm(chosen, "Holding out", unit=" sources", disable=not progress):
        fresh = untrained(model)
        if isinstance(fresh, SourceFreeModel):
            fresh.fit(fold.sources, verbose=0)
            before[fold.name] = fold.score(fresh)
            fresh.adapt(fold.target)
        else:
            fresh.fit(fold.sources, target=fold.target, verbose=0)
            baseline = _source_only(model)
            baseline.fit(fold.sources, verbose=0)
            before[fold.name] = fold.score(baseline)
        after[fold.name] = fold.score(fresh)
    reads = "labels" in model.reads
    read = {fold.name: int(fold.target.labelled.sum()) if reads else 0 for fold in chosen}
    return Estimate(read, before, after, sources.input_paths)


def untrained(model: AdaptationModel) -> AdaptationModel:
    """A new model of the same settings. Around a model of the zoo, `Adapted` gets a new one too."""
    if not isinstance(model, Adapted):
        return type(model).from_config(model.get_config())
    if not isinstance(model.classifier, AdaptationModel):
        raise ValueError(
            "No source can be held out of this model: its classifier is your own, which has seen "
            "them all, and only you can train it again. Score it on labels of the target instead."
        )
    return type(model).from_config(model.get_config() | {"classifier": untrained(model.classifier)})


def _source_only(model: AdaptationModel) -> SourceOnly:
    shared = set(inspect.signature(AdaptationModel.__init__).parameters)
    if isinstance(model, EncoderModel):
        shared.add("backbone")
    return SourceOnly(**{name: v for name, v in model.get_config().items() if name in shared})
