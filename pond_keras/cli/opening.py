"""Opens the model that a command is given. An exported one needs no Keras."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

AnyModel = Annotated[
    Path, Argument(help="A .keras file from train or adapt, or an .onnx file from export.")
]
Profile = Annotated[
    Path | None, Option(help="A person's .npz file from adapt.", show_default="the model's own")
]


def open_model(path: Path, profile: Path | None = None) -> Any:
    """A model of the zoo or a `runtime.Classifier`, switched to `profile` if one is given."""
    model: Any
    if path.suffix.lower() == ".tflite":
        raise ValueError(f"Expected a .keras or an .onnx model, got {path}, which is for LiteRT.")
    if path.suffix.lower() == ".npz":
        raise ValueError(f"{path} is a profile. Give its model, and then --profile {path}.")
    if path.suffix.lower() == ".onnx":
        from pond_keras.runtime import Classifier

        model = Classifier(path)
    else:
        from pond_keras.models.loading import load_model

        model = load_model(path)
    if profile is not None:
        if not hasattr(model, "load_profile"):
            raise ValueError(f"Only a POND or an Adapted takes a --profile, and {path} is neither.")
        model.load_profile(profile)
    return model
