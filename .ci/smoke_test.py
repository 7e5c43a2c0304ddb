"""Trains, saves, loads and predicts in an environment that has only the extra that is named."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import pond_keras

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures" / "format_2"


def check_backend():
    data = pond_keras.datasets.synthetic(domains=3, windows=60, length=16)
    test = data.test.select(2)
    model = pond_keras.models.POND(seed=0, experts=["spectral"], prompt_steps=2)
    model.fit(data.train.select(0, 1), target=data.train.select(2), epochs=1, verbose=0)
    model.save("model.keras")
    loaded = pond_keras.load_model("model.keras")
    np.testing.assert_allclose(loaded.predict(test), model.predict(test), atol=1e-5)
    # These were saved on Torch.
    expected = np.load(FIXTURES / "predictions.npz")
    released = pond_keras.load_model(FIXTURES / "POND.keras")
    classes = released.predict(expected["x"]).argmax(axis=1)
    np.testing.assert_array_equal(classes, expected["POND"].argmax(axis=1))
    return np.mean(loaded.classify(test) == test.y)


def check_runtime():
    """The runtime can't train, so it adapts the export `pond.onnx` of the example's model."""
    from pond_keras.runtime import Classifier

    data, model = pond_keras.datasets.load("watch"), Classifier("pond.onnx")
    target, test = data.train.select(7), data.test.select(7)
    model.adapt(target.keep_labels(model.suggest(target, 10)))
    model.save_profile("person.npz")
    loaded = Classifier("pond.onnx").with_profile("person.npz")
    np.testing.assert_array_equal(loaded.predict(test), model.predict(test))
    assert len(loaded.timeline(test))
    return np.mean(loaded.classify(test) == test.y)


if __name__ == "__main__":
    extra = sys.argv[1]
    backends = set(filter(find_spec, ["jax", "tensorflow", "torch"]))
    assert backends == {extra} - {"runtime"}, f"The extra {extra} installed {backends}."
    accuracy = check_runtime() if extra == "runtime" else check_backend()
    print(f"Accuracy {accuracy:.2f}, with NumPy {np.__version__}.")
    assert accuracy > 0.6
