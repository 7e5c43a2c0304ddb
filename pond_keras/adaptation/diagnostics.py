"""The findings of `fit` and `adapt`: measurements, and the sentences that report them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.decision.posterior import TargetPosterior
from pond_keras.adaptation.features.candidates import LABEL_BASED
from pond_keras.adaptation.linear.pool import ExpertBank, ExpertPool
from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.gain import CONVERSIONS
from pond_keras.adaptation.signal.rotations import Ring, list_devices
from pond_keras.adaptation.tracking.findings import describe_mountings
from pond_keras.adaptation.tracking.grouping import MountingGroups
from pond_keras.data.schema import Schema
from pond_keras.data.sensors import Group, describe_channels, infer_sensor_type
from pond_keras.data.windows import Name, Windows
from pond_keras.utils.array_types import Array

_SENSORS = {"acc": "accelerometer", "gyr": "gyroscope", "mag": "magnetometer"}


@dataclass(frozen=True)
class TargetDiagnostics:
    """The outcome of the feature and decision stages.

    Attributes:
        known_fraction: The fraction of the target's windows whose novelty is below 0.5.
        confidence: The mean probability of their likeliest classes.
        mislabeled_indices: The windows whose labels were excluded.
        unlabelled_class_count: The number of classes without a label.
        is_label_based: Whether the candidates that follow the labels have most of the weight.
        is_unrepresentative: Whether the target has no labels, and too few windows or classes.
    """

    known_fraction: float
    confidence: float
    mislabeled_indices: list[int]
    unlabelled_class_count: int
    is_label_based: bool
    is_unrepresentative: bool

    @classmethod
    def measure(
        cls, posterior: TargetPosterior, probabilities: Array, novelty: Array, rows: Array
    ) -> Self:
        """Summarizes the adapted model's predictions for the target's windows `rows`."""
        labels = set(posterior.labels) - {-1}
        return cls(
            known_fraction=float(1 - novelty.round().mean()),
            confidence=float(probabilities.max(axis=1).mean()),
            mislabeled_indices=rows[posterior.mislabeled_indices].tolist(),
            unlabelled_class_count=probabilities.shape[1] - len(labels),
            is_label_based=bool(round(posterior.weights[LABEL_BASED].sum())),
            is_unrepresentative=not labels and not round(posterior.representativeness),
        )

    def describe(self, config: AdaptationConfig) -> list[str]:
        """Returns the sentences, with advice last."""
        sentences = [
            f"{self.known_fraction:.0%} of the target's windows look like a class that the model "
            "knows."
        ]
        if indices := self.mislabeled_indices:
            subject = (
                f"label of window {indices[0]} is"
                if len(indices) == 1
                else f"labels of windows {indices} are"
            )
            sentences.append(
                f"The {subject} left out as probably wrong. To keep a label that is right, label a "
                "second window like it."
            )
        if self.is_label_based:
            advice = " Give each of its classes a label." if self.unlabelled_class_count else ""
            sentences.append(
                f"The labels explain the target better than the sources, and take over.{advice}"
            )
        suggestion = "`suggest` picks the windows to label."
        if self.known_fraction < config.advice_threshold:
            sentences.append(f"Labels are needed for the others. {suggestion}")
        elif self.is_unrepresentative:
            sentences.append(
                "The target shows too little to move the prototypes safely. Labels are needed if "
                f"the predictions look wrong: {suggestion}"
            )
        elif self.confidence < config.advice_threshold:
            sentences.append(
                f"The mean confidence is {self.confidence:.0%}, so labels are needed. {suggestion}"
            )
        return sentences


def describe_sources(alignments: Sequence[SensorAlignment], schema: Schema) -> tuple[str, ...]:
    """Returns the sentences on how `fit` aligned each source."""
    return tuple(
        f"Source {name}: {sentence}"
        for name, alignment in zip(schema.source_names, alignments, strict=False)
        for sentence in describe_alignment(alignment, schema, "the others'")
    )


def describe_pool(pool: ExpertPool | None, bank: ExpertBank | None) -> tuple[str, ...]:
    """Returns a sentence on the linear experts that a target's predictions use, if any."""
    if pool is None or bank is None:
        return ()
    names = [bank.experts[each.index].name for each in pool.experts]
    return (f"The router adds these linear experts to the networks: {', '.join(names)}.",)


def describe_target(
    windows: Windows, groups: MountingGroups | None, new_classes: Sequence[Name], schema: Schema
) -> tuple[str, ...]:
    """Returns the sentences on a target's mountings, if the model has any, and its new classes."""
    sentences = ["This model can't search for the mounting, so the target is taken as it is."]
    if groups is not None:
        unchanged = "No other mounting or unit fits better, so the target is taken as it is."
        found = [describe_alignment(each, schema) for _, each in groups.mountings if each]
        sentences = found[0] or [unchanged]
        if len(found) > 1:
            sentences = describe_mountings(windows, groups.indices, found)
    return (
        *sentences,
        *(
            f"The label {name!r} is not among the sources', so it is a new class."
            for name in new_classes
        ),
    )


def describe_alignment(
    alignment: SensorAlignment, schema: Schema, others: str = "the sources'"
) -> list[str]:
    """A sentence for each fault, unit and rotation."""
    layout, names, found = schema.traits.layout, schema.channels, []
    for sensor in layout.get_sensor_groups(schema.width):
        reasons = [alignment.faults.get(channel) for channel in sensor]
        whole = len(set(reasons)) == 1
        for group in [sensor] if whole else [[channel] for channel in sensor]:
            if reason := alignment.faults.get(group[0]):
                found.append(
                    f"{_name_channels(group, names)} {reason}, so the model does without it."
                )
        if (factor := 1 / alignment.gains[sensor[0]]) != 1 and not all(reasons):
            units = [f": {unit}?" for by, unit in CONVERSIONS.items() if np.isclose(by, factor)]
            found.append(
                f"{_name_channels(sensor, names)} reads {factor:.4g} times {others}"
                f"{''.join(units) or '.'} It is rescaled."
            )
    for device in list_devices(layout):
        rotation = alignment.rotation[np.ix_(device.channels, device.channels)]
        if not np.allclose(rotation, np.eye(len(rotation))):
            subject = "band" if isinstance(device, Ring) else "device"
            where = describe_channels(device.channels, names)
            found.append(f"The {subject} ({where}) is {device.describe(rotation)}. That is undone.")
    if alignment.mixing is not None:
        found.append("The rotated axes still differ from the sources', so they get a linear map.")
    if alignment.is_ambiguous:
        found.append(
            "The sensor may be worn in another way, but the target shows too few classes to tell. "
            "It is taken as it is. Adapt on a recording with more of them."
        )
    return found


def _name_channels(channels: Group, names: list[str] | None) -> str:
    if len(channels) == 1:
        return f"The channel {names[channels[0]]}" if names else f"Channel {channels[0]}"
    sensor = _SENSORS.get(infer_sensor_type(channels, names), "sensor")
    return f"The {sensor} ({describe_channels(channels, names)})"
