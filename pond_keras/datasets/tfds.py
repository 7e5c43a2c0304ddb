"""The TFDS builder. Importing this module registers it, as "pond_keras/<name>"."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from pond_keras.data.windows import Windows
from pond_keras.datasets.catalog import NAMES, SPECS, load
from pond_keras.utils.extras import require

tfds = require("tensorflow_datasets", "tfds")
# Some releases look every new builder up in a cloud bucket, which stalls when offline.
# They have no public switch for that.
require("tensorflow_datasets.core.utils.gcs_utils", "tfds")._is_gcs_disabled = True


class PondKeras(tfds.core.GeneratorBasedBuilder):  # type: ignore[name-defined]
    """The data sets of `datasets.load`, one per config.

    Args:
        source_dir: The `data_dir` of `datasets.load`. TFDS takes that name for its own folder.
        **kwargs: The arguments of `tfds.core.DatasetBuilder`.
    """

    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in NAMES)

    def __init__(self, *, source_dir: str | os.PathLike[str] | None = None, **kwargs: Any) -> None:
        self._source_dir = source_dir
        super().__init__(**kwargs)

    def _info(self) -> Any:
        spec = SPECS[self.builder_config.name]
        shape = (spec.length, len(spec.channels))
        features = {
            "series": tfds.features.Tensor(shape=shape, dtype=np.float32, encoding="bytes"),
            "label": tfds.features.ClassLabel(names=spec.classes),
            "domain": np.int64,
            # TFDS shuffles what it stores, and splits in time need the order.
            "position": np.int64,
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description="Labelled windows of time series, from several people or machines.",
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("series", "label"),
            metadata=tfds.core.MetadataDict(channels=list(spec.channels), rate=spec.rate),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        splits = load(self.builder_config.name, self._source_dir).splits
        return {name: self._generate_examples(windows) for name, windows in splits.items()}

    def _generate_examples(self, windows: Windows) -> Iterator[tuple[int, dict[str, Any]]]:
        for row, (label, domain) in enumerate(zip(windows.y, windows.domain, strict=True)):
            example = {"series": windows.take(row), "label": str(label), "domain": domain}
            yield row, example | {"position": row}
