import keras
import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import Windows, models

pytestmark = pytest.mark.usefixtures("quick_compile")

SOURCES = tiny.windows({"ann": 60, "bob": 60}, classes=(0, 1, 2))
TARGET = tiny.windows({"cy": 60}, classes=(0, 1, 2), seed=1)


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def build(self, shape):
        self.head = keras.layers.Dense(3)
        self.head.build((None, shape[2]))

    def call(self, x):
        return self.head(keras.ops.mean(x, axis=1))


def create_custom_classifier(kind):
    """Gives the class whose level is nearest to the window's mean."""
    if kind == "subclassed":
        model = Subclassed()
        model(SOURCES.x[:1])
    else:
        head = keras.layers.Dense(3, "softmax" if kind == "sequential" else None)
        x, pooling = keras.Input(SOURCES.shape[1:]), keras.layers.GlobalAveragePooling1D()
        sequential = kind == "sequential"
        model = (
            keras.Sequential([x, pooling, head]) if sequential else keras.Model(x, head(pooling(x)))
        )
    model.set_weights([np.tile([0.0, 1, 2], (3, 1)), np.array([0, -1.5, -6])])
    return model


@pytest.mark.parametrize("kind", ["sequential", "functional", "subclassed"])
def test_adapt_corrects_unit_and_keeps_custom_classifier_frozen(kind, tmp_path):
    classifier = create_custom_classifier(kind)
    weights, model = classifier.get_weights(), models.Adapted(classifier, seed=0)
    model.fit(SOURCES, verbose=0)
    assert model.from_logits == (kind != "sequential")
    assert_array_equal(
        model.classify(TARGET), classifier.predict(TARGET.x, verbose=0).argmax(axis=1)
    )

    target = Windows(TARGET.x * 100, TARGET.y)
    assert np.mean(model.classify(target) == target.y) < 0.7
    model.adapt(target.keep_labels(model.suggest(target, 5)))
    assert np.mean(model.classify(target) == target.y) > 0.9
    assert tiny.same(classifier.get_weights(), weights)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(loaded.predict(target), model.predict(target), atol=1e-5)


@pytest.mark.one_backend
@pytest.mark.parametrize("name", ["DANN", "Raincoat", "POND"])
def test_fit_does_not_retrain_trained_zoo_classifier(name):
    classifier = tiny.model(name)
    classifier.fit(SOURCES, target=TARGET.x if name != "POND" else None, **tiny.BRIEF)
    weights, model = classifier.get_weights(), models.Adapted(classifier, seed=0)
    model.fit(SOURCES, **tiny.BRIEF)
    assert_array_equal(model.classify(TARGET), classifier.classify(TARGET))
    model.adapt(TARGET.keep_labels(6))
    assert model.is_adapted and tiny.same(classifier.get_weights(), weights)


@pytest.mark.one_backend
def test_fit_rejects_classifier_with_other_classes():
    model = models.Adapted(create_custom_classifier("functional"))
    with pytest.raises(ValueError, match=r"classes \[0, 1\], got outputs of shape \(3,\)"):
        model.fit(SOURCES[SOURCES.y < 2], verbose=0)
    assert not model.built


@pytest.mark.one_backend
def test_fit_rejects_classifier_with_permuted_columns():
    with pytest.raises(ValueError, match=r"in this order.*\[2, 0, 1\]"):
        models.Adapted(create_custom_classifier("functional")).fit(
            SOURCES.with_labels((SOURCES.y + 2) % 3), verbose=0
        )
