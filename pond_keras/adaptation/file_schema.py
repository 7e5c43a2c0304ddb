"""The stored form of `SourceStatistics` and of a `Profile`: every key, dtype and shape.

The model fixes the dimensions `channels`, `classes`, `sources`, `prompt` and `features`. Its
statistics fix a profile's `axes`. The arrays of one record must agree on each other dimension.
"""

from pond_keras.adaptation.features.candidates import CANDIDATES
from pond_keras.adaptation.features.classifiers import Exemplars, Prototypes
from pond_keras.adaptation.features.novelty import NoveltyStatistics
from pond_keras.adaptation.features.plda import PLDAModel
from pond_keras.adaptation.features.statistics import ClassStatistics, Outage
from pond_keras.adaptation.linear.experts import LinearExpert
from pond_keras.adaptation.linear.heads import ClassMoments
from pond_keras.adaptation.linear.pool import ExpertBank, ExpertPool, RoutedExpert
from pond_keras.adaptation.linear.router import Routing
from pond_keras.adaptation.signal.moments import Mixture
from pond_keras.adaptation.signal.selector import MountingSelector
from pond_keras.adaptation.signal.statistics import SignalStatistics
from pond_keras.adaptation.signal.transform import ChannelTransform
from pond_keras.adaptation.state import Calibration, Profile, SourceStatistics, Validation
from pond_keras.utils.records import (
    BOOLEAN,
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

CHANNEL_MASK = ArrayType("channels", dtype_kinds="b")
_FINDINGS = SequenceType(STRING, container=tuple)


def _define_class_statistics(axes: str, outages: StoredType) -> RecordType:
    """Returns the type of `ClassStatistics` whose projection has the dimension named `axes`."""
    plda = {
        "centre": ArrayType("features"),
        "projection": ArrayType("features", axes),
        "means": ArrayType("classes", axes),
        "variances": ArrayType(axes),
    }
    novelty: dict[str, StoredType] = {
        "centroids": ArrayType("centroids", axes),
        "classes": ArrayType("centroids", dtype_kinds="i"),
        "median": NUMBER,
        "spread": NUMBER,
    }
    return RecordType(
        ClassStatistics,
        {
            "source_drifts": ArrayType("sources", "classes", axes),
            "source_proportions": ArrayType("sources", "classes"),
            "plda": RecordType(PLDAModel, plda),
            "novelty": RecordType(NoveltyStatistics, novelty),
            "outages": outages,
        },
    )


_NO_OUTAGES = SequenceType(ScalarType(), length=0, container=tuple)

_OUTAGE = RecordType(
    Outage,
    {
        "channels": CHANNEL_MASK,
        "shifts": ArrayType("classes", "axes"),
        "classes": OptionalType(_define_class_statistics("outage_axes", _NO_OUTAGES)),
    },
)

_MIXTURE = RecordType(
    Mixture,
    {
        "means": ArrayType("components", "moments"),
        "variances": ArrayType("components", "moments"),
        "classes": ArrayType("components", dtype_kinds="i"),
    },
)

_SIGNAL_STATISTICS = RecordType(
    SignalStatistics,
    {
        "mean": ArrayType("channels"),
        "mixture": _MIXTURE,
        "symptoms": ArrayType(4, "channels"),
        "stillest": ArrayType("channels"),
        "roughness": NUMBER,
    },
)

_ROUTING = RecordType(
    Routing,
    {
        "names": SequenceType(STRING, "linear", tuple),
        "penalties": ArrayType("linear"),
        "is_prompted": ArrayType("linear", dtype_kinds="b"),
        "calibrations": ArrayType("linear", 2, 2),
        "shares": ArrayType("linear"),
        "weights": ArrayType(3, ("linear", 1)),
        "information": ArrayType(("linear", 1)),
        "is_independent": BOOLEAN,
        "sources": ArrayType("scored", dtype_kinds="i"),
        "scores": ArrayType("scored", "linear", 2),
    },
)

_DOMAIN_PROMPT = ArrayType("prompt_blocks", "prompt_rows", "prompt_columns")
_PER_FEATURE = ArrayType("linear_features")
_PER_CLASS = ArrayType("classes", "linear_features")

_LINEAR_EXPERT = RecordType(
    LinearExpert,
    {
        "name": STRING,
        "prompt": _DOMAIN_PROMPT,
        "centre": _PER_FEATURE,
        "scale": _PER_FEATURE,
        "moments": RecordType(ClassMoments, {"means": _PER_CLASS, "variances": _PER_CLASS}),
        "kernel": ArrayType("linear_features", "classes"),
        "bias": ArrayType("classes"),
    },
)

_BANK = RecordType(
    ExpertBank,
    {
        "channel_map": ArrayType("channels", "linear_channels"),
        "proportions": ArrayType("classes"),
        "experts": SequenceType(_LINEAR_EXPERT, container=tuple),
    },
)

_VALIDATION = RecordType(
    Validation,
    {
        "temperatures": ArrayType(3),
        "weights": ArrayType(2, len(CANDIDATES)),
        "distances": ArrayType(2),
        "label_count": INTEGER,
        "sources": ArrayType("held_out", dtype_kinds="i"),
        "scores": ArrayType("held_out", 2, len(CANDIDATES) + 1, 2),
        "routing": OptionalType(_ROUTING),
    },
)

STATISTICS = RecordType(
    SourceStatistics,
    {
        "prompt": ArrayType("prompt"),
        "classes": OptionalType(
            _define_class_statistics("axes", SequenceType(_OUTAGE, container=tuple))
        ),
        "signal": OptionalType(_SIGNAL_STATISTICS),
        "validation": OptionalType(_VALIDATION),
        "findings": _FINDINGS,
        "bank": OptionalType(_BANK),
    },
)

_AFFINE_FIELDS: dict[str, StoredType] = {
    "matrix": ArrayType("channels", "channels"),
    "offset": ArrayType("channels"),
    "missing": CHANNEL_MASK,
    "lost": CHANNEL_MASK,
    "limits": OptionalType(ArrayType(2, "channels")),
}

_SELECTOR = RecordType(
    MountingSelector,
    {
        "units": ArrayType("channels"),
        "means": ArrayType("components", ("channels",) * 4),
        "scales": ArrayType("components", ("channels",) * 4),
        "log_priors": ArrayType("mountings", "components"),
    },
)

_TRANSFORM = RecordType(
    ChannelTransform,
    {
        **_AFFINE_FIELDS,
        "alternatives": SequenceType(RecordType(ChannelTransform, _AFFINE_FIELDS), container=tuple),
        "selector": OptionalType(_SELECTOR),
    },
)

_CALIBRATION = RecordType(
    Calibration,
    {
        "expert_temperature": NUMBER,
        "mixture_temperature": NUMBER,
        "novelty_slope": NUMBER,
        "novelty_intercept": NUMBER,
        "smoothing_range": SequenceType(NUMBER, 2, tuple),
        "smoothing_floor": NUMBER,
    },
)

_PROTOTYPE_COUNT = ("classes", "new_prototypes")

_PROTOTYPES = RecordType(
    Prototypes,
    {
        "new_classes": ArrayType("new_prototypes", "new_classes"),
        "means": ArrayType(_PROTOTYPE_COUNT, "axes"),
        "kernel": ArrayType("axes", _PROTOTYPE_COUNT),
        "bias": ArrayType(_PROTOTYPE_COUNT),
        "logit_scale": NUMBER,
        "log_prior": ArrayType("classes"),
        "weight": NUMBER,
    },
)

_EXEMPLARS = RecordType(
    Exemplars,
    {
        "centre": ArrayType("axes"),
        "axes": ArrayType("axes", "principal_axes", dtype_kinds="i"),
        "axis_step": NUMBER,
        # The points of a model that was migrated from format 1 are not quantized.
        "points": ArrayType("exemplars", "principal_axes", dtype_kinds="if"),
        "point_step": NUMBER,
        "residuals": ArrayType("exemplars"),
        "probabilities": ArrayType("exemplars", ("classes", "new_classes")),
        "novelty_offsets": ArrayType("exemplars"),
        "window_weight": NUMBER,
        "weight": NUMBER,
        "sharpness": NUMBER,
        "near": NUMBER,
        "far": NUMBER,
        "floor": NUMBER,
    },
)

_ROUTED_EXPERT = RecordType(
    RoutedExpert,
    {
        "index": INTEGER,
        "prompt": _DOMAIN_PROMPT,
        "gains": _PER_FEATURE,
        "offsets": _PER_FEATURE,
        "factor": NUMBER,
    },
)

_POOL = RecordType(
    ExpertPool,
    {
        "network_weight": NUMBER,
        "bias": ArrayType("classes"),
        "experts": SequenceType(_ROUTED_EXPERT, container=tuple),
    },
)

PROFILE = RecordType(
    Profile,
    {
        "format_version": INTEGER,
        "model": STRING,
        "new_classes": SequenceType(NAME, "new_classes", tuple),
        "transform": _TRANSFORM,
        "prompt": ArrayType("prompt"),
        "calibration": _CALIBRATION,
        "prototypes": OptionalType(_PROTOTYPES),
        "exemplars": OptionalType(_EXEMPLARS),
        "pool": OptionalType(_POOL),
        "similarities": SequenceType(NUMBER, container=tuple),
        "findings": _FINDINGS,
        "fingerprints": ArrayType("labelled_windows", 2, dtype_kinds="u"),
    },
)
