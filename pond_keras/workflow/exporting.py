"""Export to ONNX and LiteRT, checked against the model itself."""

import json
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from pond_keras import runtime
from pond_keras.data.windows import Windows
from pond_keras.export_metadata import encode_metadata
from pond_keras.models import AdaptationModel
from pond_keras.models.frozen_experts import FrozenExpertModel
from pond_keras.saving.onnx_graphs import to_onnx
from pond_keras.utils.array_types import Array
from pond_keras.utils.extras import require
from pond_keras.utils.files import FilePath, check_all_writable, writing_all

TOLERANCE = 1e-3
"""The maximum difference between an exported model's probability and `predict`'s."""

_CHECKED_WINDOWS = 64


def export(
    model: AdaptationModel, path: FilePath, check: Windows | None = None, overwrite: bool = False
) -> float:
    """Writes a model that maps raw windows to probabilities. Needs the TensorFlow backend.

    The class names, channels and rate go beside it, in `<path>.json`. Neither file appears unless
    the exported model, loaded in its own runtime, agrees with `predict`. An ONNX file also holds
    all that `runtime.Classifier` needs.

    Args:
        model: A trained model.
        path: Ends in `.onnx`, or in `.tflite` for LiteRT.
        check: Windows to compare on. By default, noise of the training data's mean and scale.
        overwrite: Whether to replace files that exist.

    Returns:
        The largest difference between the two models' probabilities.
    """
    path, description_path = Path(path), Path(f"{path}.json")
    if path.suffix not in _EXPORTERS:
        raise ValueError(f"Expected a file name that ends in .onnx or .tflite, got {path}.")
    if keras.backend.backend() != "tensorflow":
        raise ValueError(
            f"Export is reliable from TensorFlow only, and this is {keras.backend.backend()}. "
            "Set KERAS_BACKEND=tensorflow: any saved model opens there."
        )
    check_all_writable(
        [path, description_path], overwrite, () if check is None else check.input_paths
    )
    windows = _generate_noise(model) if check is None else check
    if not len(windows):
        raise ValueError("Expected windows to check the export on, got none.")
    windows = windows[:: -(-len(windows) // _CHECKED_WINDOWS)]
    expected = model.predict(windows)
    with writing_all([path, description_path], overwrite) as (
        temporary_model,
        temporary_description,
    ):
        actual = _EXPORTERS[path.suffix](model, temporary_model, windows.x)
        difference = float(np.abs(actual - expected).max())
        if not difference <= TOLERANCE:
            raise ValueError(
                f"The exported model's probabilities differ from predict's by {difference:.2g}, "
                f"which is more than {TOLERANCE}. Nothing was written."
            )
        temporary_description.write_text(json.dumps(_describe_model(model), indent=2) + "\n")
    return difference


def _export_onnx(model: Any, path: Path, x: NDArray[np.float32]) -> Array:
    onnxruntime = require("onnxruntime", "export")
    shape, experts = (None, *x.shape[1:]), None
    if isinstance(model, FrozenExpertModel):
        experts = to_onnx(
            lambda x, prompt: model.expert_pass(x, prompt)[:2],
            windows=shape,
            prompt=model.profile.prompt.shape,
        ).SerializeToString()
    proto = to_onnx(model, windows=shape)
    require("onnx", "export").helper.set_model_props(proto, encode_metadata(model, experts))
    path.write_bytes(proto.SerializeToString())
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return np.stack([*session.run(None, {"windows": x}), runtime.Classifier(path).predict(x)])


def _export_litert(model: Any, path: Path, x: NDArray[np.float32]) -> Array:
    litert = require("ai_edge_litert.interpreter", "export")
    inputs = keras.Input(x.shape[1:], name="windows")
    # Only the forward pass: a functional model has the fixed signature that the exporter needs.
    keras.Model(inputs, model(inputs)).export(str(path), format="litert", verbose=False)
    try:
        run = litert.Interpreter(model_content=path.read_bytes()).get_signature_runner()
        (probabilities,) = run(windows=x).values()
    except RuntimeError as error:
        if "Flex" not in str(error):
            raise
        raise ValueError(
            "This model can't go to LiteRT: its backbone needs operations that only TensorFlow "
            "has, as an LSTM or a GRU does. Export it to .onnx, or train another backbone."
        ) from error
    return probabilities


_EXPORTERS = {".onnx": _export_onnx, ".tflite": _export_litert}


def _generate_noise(model: AdaptationModel) -> Windows:
    mean, scale = model.scaling.mean.numpy(), model.scaling.scale.numpy()
    rng, shape = np.random.default_rng(0), (16, model.schema.length, model.schema.width)
    # Windows of several sizes and offsets, so that they don't all saturate one class.
    x = rng.normal(size=shape) * rng.random((16, 1, 1)) + rng.normal(size=(16, 1, shape[2])) / 2
    return Windows(mean + scale * x)


def _describe_model(model: AdaptationModel) -> dict[str, Any]:
    schema = model.schema
    return {
        "input_shape": [None, schema.length, schema.width],
        "channels": None if schema.channels is None else list(schema.channels),
        "rate": schema.rate,
        "class_names": model.class_names,
    }
