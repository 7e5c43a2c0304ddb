"""Loads a model, with checks for damaged files."""

import keras

from pond_keras.models.base import AdaptationModel
from pond_keras.saving.model_files import check_model_file
from pond_keras.utils.files import FilePath


def load_model(path: FilePath) -> AdaptationModel:
    """Opens a `.keras` file of this package, saved on any backend.

    Unlike `keras.saving.load_model`, it first verifies the file's checksums and array sizes.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If it is damaged, or holds anything but a trained model of this package.
    """
    check_model_file(path)
    try:
        model = keras.saving.load_model(path)
    except Exception as error:
        # Keras wraps the cause in a message that prints the model's whole config.
        cause = " ".join(str(error).rpartition("Exception encountered:")[2].split())
        raise ValueError(f"Can't open the model in {path}: {cause[:300]}") from error
    if not isinstance(model, AdaptationModel) or not model.built:
        raise ValueError(f"Expected a trained pond_keras model in {path}, got {model.name!r}.")
    return model
