"""Saves one tiny model per class, with its predictions, for later releases to open.

Run it once for each new format version, and keep the older folders.
"""

import inspect
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from pond_keras import backbones, datasets, models
from pond_keras.adaptation.linear.extractors import EXTRACTORS
from pond_keras.saving.migrations import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "tests" / "fixtures" / f"format_{FORMAT_VERSION}"
NARROW = {"adversary_units": [4], "projection_units": 4, "frequency_units": 4, "modes": 2}


def encoders() -> list:
    return [
        backbones.SpectralEncoder(2, [4], seed=0),
        backbones.FilterBankEncoder(4, units=[4], seed=1),
        backbones.ConvEncoder([4], [3], [2], seed=2),
        backbones.PatchTransformer(4, 1, 2, 4, stride=4, seed=3),
    ]


def tiny(cls: type) -> models.AdaptationModel:
    """Every encoder is in POND's file, and the joined one is in SourceOnly's."""
    if cls is models.Adapted:
        return cls(models.SourceOnly(backbone=encoders()[0], seed=0, epochs=1), seed=0)
    own = {models.POND: encoders(), models.SourceOnly: backbones.JoinedEncoder(encoders()[:2])}
    accepted = {name for base in cls.__mro__[:-1] for name in inspect.signature(base).parameters}
    narrow = {name: value for name, value in NARROW.items() if name in accepted}
    narrow |= {"linear_experts": list(EXTRACTORS), "router_steps": 2} if cls is models.POND else {}
    return cls(backbone=own.get(cls, encoders()[0]), seed=0, **narrow)


def save_compressed(model: models.AdaptationModel, path: Path) -> None:
    """Most of a tiny model's file is padding, and Keras doesn't compress it."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        with (
            zipfile.ZipFile(f"{folder}/model.keras") as stored,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as compressed,
        ):
            for name in stored.namelist():
                compressed.writestr(name, stored.read(name))


def main() -> None:
    data = datasets.synthetic(domains=3, windows=30, length=16)
    target, x = data.train.select(2).keep_labels(10), data.test.select(2).x[::5]
    FOLDER.mkdir(parents=True, exist_ok=True)
    predictions = {}
    for name, cls in models.ZOO.items():
        model = tiny(cls)
        model.fit(data.train.select(0, 1), target=target, epochs=1, batch_size=8, verbose=0)
        save_compressed(model, FOLDER / f"{name}.keras")
        predictions[name] = model.predict(x)
    np.savez_compressed(FOLDER / "predictions.npz", x=x, **predictions)


if __name__ == "__main__":
    main()
