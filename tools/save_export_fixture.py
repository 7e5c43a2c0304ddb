"""Exports one tiny POND, with a profile and its predictions, for later releases to open.

Run it with KERAS_BACKEND=tensorflow for each new format version, and keep the older folders.
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np

from pond_keras import backbones, datasets, export_metadata, models, workflow
from pond_keras.adaptation.linear.extractors import EXTRACTORS

FOLDER = (
    Path(__file__).parents[1] / "tests" / "fixtures" / f"export_{export_metadata.FORMAT_VERSION}"
)


def main() -> None:
    data = datasets.synthetic(domains=3, windows=30, length=16, channels=2)
    model, x = (
        models.POND(
            backbone=backbones.ConvEncoder([4], [3], [2], seed=0),
            linear_experts=list(EXTRACTORS),
            seed=0,
        ),
        data.test.x[::9],
    )
    model.fit(data.train.select(0, 1), epochs=1, batch_size=8, verbose=0)
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        workflow.export(model, path := Path(folder, "model.onnx"))
        (FOLDER / "model.onnx.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    unadapted = model.predict(x)
    model.adapt(data.train.select(2).keep_labels(10))
    model.save_profile(FOLDER / "profile.npz")
    np.savez_compressed(
        FOLDER / "predictions.npz", x=x, unadapted=unadapted, adapted=model.predict(x)
    )


if __name__ == "__main__":
    main()
