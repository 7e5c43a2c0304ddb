"""Converts the source summary of model format 2 and export format 1, and profiles of format 1.

The schemas here are those of the released files, and must not change. A converted profile gives the
same classes. Its novelty keeps the old threshold, but is a simpler function of the same distances.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from pond_keras.adaptation import AdaptationConfig, Profile, SourceStatistics
from pond_keras.adaptation.features.classifiers import Exemplars, Prototypes
from pond_keras.adaptation.features.novelty import NoveltyStatistics
from pond_keras.adaptation.features.plda import PLDAModel
from pond_keras.adaptation.features.statistics import ClassStatistics, Outage
from pond_keras.adaptation.signal.moments import Mixture
from pond_keras.adaptation.signal.statistics import SignalStatistics
from pond_keras.adaptation.signal.transform import ChannelTransform
from pond_keras.adaptation.state import Calibration
from pond_keras.adaptation.validation import create_default_validation
from pond_keras.utils.array_types import EPSILON, Array
from pond_keras.utils.records import (
    INTEGER,
    NAME,
    NUMBER,
    STRING,
    ArrayType,
    OptionalType,
    RecordType,
    ScalarType,
    SequenceType,
    StoredType,
)

# Model format 1 has no distances of its sources. No window exceeds this one, so none is novel.
_UNREACHABLE_LOG_DISTANCE = 1e3
_SMOOTHING_RANGE = (-3.5, 2.5)  # Approximates the curve in `caution.smoothing`.
_MASK, _FINDINGS = ArrayType("channels", dtype_kinds="b"), SequenceType(STRING, container=tuple)
_PROTOTYPE_COUNT = ("classes", "new_prototypes")


def _define_record(*numbers: str, **fields: StoredType) -> RecordType:
    return RecordType(SimpleNamespace, fields | dict.fromkeys(numbers, NUMBER))


def _define_classes(axes: str, outages: StoredType) -> OptionalType:
    familiarity = _define_record(
        "typical",
        "spread",
        centroids=ArrayType("centroids", axes),
        classes=ArrayType("centroids", dtype_kinds="i"),
    )
    return OptionalType(
        _define_record(
            centre=ArrayType("features"),
            projection=ArrayType("features", axes),
            drift=_define_record(means=ArrayType("classes", axes), variances=ArrayType(axes)),
            source_drifts=ArrayType("sources", "classes", axes),
            source_shares=ArrayType("sources", "classes"),
            familiarity=OptionalType(familiarity),
            outages=outages,
        )
    )


_OUTAGE = _define_record(
    channels=_MASK,
    shifts=ArrayType("classes", "axes"),
    classes=_define_classes("outage_axes", SequenceType(ScalarType(), length=0)),
)
_SIGNAL = _define_record(
    "level_range",
    mean=ArrayType("channels"),
    mixture=_define_record(
        means=ArrayType("components", "moments"),
        variances=ArrayType("components", "moments"),
        classes=ArrayType("components", dtype_kinds="i"),
    ),
    symptoms=ArrayType(4, "channels"),
    stillest=ArrayType("channels"),
)
SUMMARY = _define_record(
    prompt=ArrayType("prompt"),
    classes=_define_classes("axes", SequenceType(_OUTAGE)),
    signal=OptionalType(_SIGNAL),
    findings=_FINDINGS,
)
_PROTOTYPES = _define_record(
    *("trust", "weight", "expert_weight", "temperature"),
    new_classes=ArrayType("new_prototypes", "new_classes"),
    means=ArrayType(_PROTOTYPE_COUNT, "axes"),
    kernel=ArrayType("axes", _PROTOTYPE_COUNT),
    bias=ArrayType(_PROTOTYPE_COUNT),
    prior=ArrayType("classes"),
)
_EXEMPLARS = _define_record(
    *("axis_step", "point_step", "usual_distance", "weight", "sharpness", "near", "far", "floor"),
    centre=ArrayType("axes"),
    axes=ArrayType("axes", "principal_axes", dtype_kinds="i"),
    points=ArrayType("exemplars", "principal_axes", dtype_kinds="if"),
    remainders=ArrayType("exemplars"),
    votes=ArrayType("exemplars", ("classes", "new_classes")),
    strangeness=ArrayType("exemplars"),
)
PROFILE = _define_record(
    format_version=INTEGER,
    model=STRING,
    new_classes=SequenceType(NAME, "new_classes", tuple),
    mounting=_define_record(
        matrix=ArrayType("channels", "channels"),
        offset=ArrayType("channels"),
        missing=_MASK,
        lost=_MASK,
        limits=OptionalType(ArrayType(2, "channels")),
    ),
    prompt=ArrayType("prompt"),
    caution=_define_record(
        "sharpening", "threshold", "softness", "own_share", smoothing=ArrayType("knots", 2)
    ),
    prototypes=OptionalType(_PROTOTYPES),
    exemplars=OptionalType(_EXEMPLARS),
    similarities=SequenceType(NUMBER, container=tuple),
    findings=_FINDINGS,
    fingerprints=ArrayType("labelled_windows", 2, dtype_kinds="u"),
)


def is_format_2(stored: Any) -> bool:
    """Returns whether a summary's JSON, which stores no version, has the layout of `SUMMARY`."""
    return isinstance(stored, dict) and "validation" not in stored


def migrate_statistics(old: Any) -> SourceStatistics:
    """Converts a `SUMMARY`. It was never validated, so it gets the config's defaults."""
    classes, signal, validation = _migrate_classes(old.classes), None, None
    if classes is not None:
        validation = create_default_validation(AdaptationConfig(), classes.novelty.spread)
    if old.signal is not None:
        mixture = Mixture(**vars(old.signal.mixture))
        # A roughness of 1 disables the test for white noise.
        signal = SignalStatistics(
            old.signal.mean, mixture, old.signal.symptoms, old.signal.stillest, roughness=1.0
        )
    return SourceStatistics(old.prompt, classes, signal, validation, old.findings)


def migrate_profile(old: Any, classes: ClassStatistics | None, has_novelty: bool) -> Profile:
    """Converts a `PROFILE`, given the model's `classes` without the channels that it lost."""
    caution, exemplars = old.caution, old.exemplars and _migrate_exemplars(old.exemplars)
    slope, intercept = 0.0, -_UNREACHABLE_LOG_DISTANCE
    if classes is not None and has_novelty:
        slope = 1 / caution.softness
        intercept = slope * (classes.novelty.median - caution.threshold)
        if exemplars is not None:
            offsets = slope * _compute_novelty_offsets(old, exemplars, classes)
            exemplars = replace(exemplars, novelty_offsets=offsets, window_weight=caution.own_share)
    calibration = Calibration(
        1 / caution.sharpening, 1.0, slope, intercept, _SMOOTHING_RANGE, _SMOOTHING_RANGE[0]
    )
    return Profile(
        model=old.model,
        transform=ChannelTransform(**vars(old.mounting)),
        prompt=old.prompt,
        calibration=calibration,
        prototypes=old.prototypes and _migrate_prototypes(old.prototypes),
        exemplars=exemplars,
        new_classes=old.new_classes,
        similarities=old.similarities,
        findings=old.findings,
        fingerprints=old.fingerprints,
    )


def _migrate_classes(old: Any) -> ClassStatistics | None:
    if old is None:
        return None
    plda, known = PLDAModel(old.centre, old.projection, **vars(old.drift)), old.familiarity
    if known is None:
        centroids, classes = (
            (plda.means * plda.shrinkage).astype(np.float32),
            np.arange(len(plda.means)),
        )
        novelty = NoveltyStatistics(centroids, classes, _UNREACHABLE_LOG_DISTANCE, 1.0)
    else:
        novelty = NoveltyStatistics(known.centroids, known.classes, known.typical, known.spread)
    outages = (Outage(o.channels, o.shifts, _migrate_classes(o.classes)) for o in old.outages)
    return ClassStatistics(plda, novelty, old.source_drifts, old.source_shares, tuple(outages))


def _migrate_prototypes(old: Any) -> Prototypes:
    # `trust` scaled the evidence for the known classes only. A positive factor on the other terms
    # keeps their order, and leaves the evidence for the new classes as it was.
    scale = 1 / old.temperature
    logit_scale = old.expert_weight * scale
    if old.new_classes.size:
        logit_scale /= max(old.trust, EPSILON)
    else:
        scale *= old.trust
    return Prototypes(
        means=old.means,
        kernel=old.kernel * scale,
        bias=old.bias * scale,
        logit_scale=logit_scale,
        log_prior=old.prior * (1 + old.expert_weight / old.temperature),
        new_classes=old.new_classes,
        weight=old.weight,
    )


def _migrate_exemplars(old: Any) -> Exemplars:
    unchanged = "centre axes axis_step points point_step weight sharpness near far"
    return Exemplars(
        **{name: getattr(old, name) for name in unchanged.split()},
        residuals=old.remainders,
        probabilities=old.votes,
        novelty_offsets=old.strangeness.astype(np.float32),
        window_weight=1.0,
        floor=old.floor * len(old.centre),
    )


def _compute_novelty_offsets(old: Any, exemplars: Exemplars, classes: ClassStatistics) -> Array:
    """Returns the offsets, in units of distance, that keep each exemplar's own novelty."""
    shrinkage, median = classes.plda.shrinkage, classes.novelty.median
    points = exemplars.points * exemplars.point_step @ exemplars.axes.T * exemplars.axis_step
    projected = classes.novelty.compute_distances((points + exemplars.centre) * shrinkage)
    distances = np.log(np.exp(projected + median) + exemplars.residuals * np.mean(shrinkage**2))
    excess = np.maximum(distances, old.exemplars.usual_distance) - old.caution.threshold
    return exemplars.novelty_offsets - old.caution.own_share * excess
