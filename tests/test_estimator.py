import pickle

import keras
import numpy as np
import pytest
import sklearn
import tiny
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pond_keras import models
from pond_keras.estimator import ZooClassifier

pytestmark = [pytest.mark.usefixtures("quick_compile"), pytest.mark.one_backend]

DATA = tiny.windows({"ann": 18, "bob": 18, "cy": 18})
SETTINGS = {"epochs": 1, "batch_size": 16, "learning_rate": 0.1, "augmentation": 0}


def estimator(method="SourceOnly", **settings):
    settings = SETTINGS | {"backbone": keras.Sequential([keras.layers.Identity()])} | settings
    return ZooClassifier(method, settings, random_state=0)


@pytest.mark.parametrize("routing", [False, True])
def test_cross_validation_of_a_pipeline_takes_the_groups_as_domains(routing):
    sources = []

    def score(pipeline, x, y):
        sources.append(pipeline[-1].model_.source_names)
        return pipeline.score(x, y)

    pipeline = make_pipeline(FunctionTransformer(np.negative), estimator())
    groups = {"groups": DATA.domain}
    given = {"params": groups} if routing else {"params": {"zooclassifier__groups": DATA.domain}}
    given |= {} if routing else groups
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_val_score(
            pipeline, DATA.x, DATA.y, cv=LeaveOneGroupOut(), scoring=score, **given
        )
    assert sources == [["bob", "cy"], ["ann", "cy"], ["ann", "bob"]]
    assert scores.min() > 0.8


def test_a_search_reaches_the_settings():
    grid = {"settings__learning_rate": [0.0, 0.1]}
    search = GridSearchCV(estimator(), grid, scoring="neg_log_loss", cv=GroupKFold(2), refit=False)
    search.fit(DATA.x[..., 0], DATA.y, groups=DATA.domain)
    assert search.best_params_ == {"settings__learning_rate": 0.1}


def test_it_is_the_model_and_every_fit_starts_anew():
    target, first = tiny.windows({"dee": 12}, seed=1).keep_labels(6), estimator("FineTune")
    first.set_params(settings__backbone=tiny.backbone(), settings__adapt_steps=2)
    model = models.FineTune(**SETTINGS, backbone=tiny.backbone(), adapt_steps=2, seed=0)
    model.fit(DATA, target=target, verbose=0)
    for _ in range(2):
        first.fit(DATA.x, DATA.y, groups=DATA.domain).adapt(target.x, target.y)
        assert_array_equal(first.predict_proba(DATA.x), model.predict(DATA))
    assert list(first.classes_) == model.class_names
    assert_array_equal(pickle.loads(pickle.dumps(first)).predict(DATA.x), model.classify(DATA))
    with pytest.raises(NotFittedError):
        clone(first).predict(DATA.x)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"a method among .*got 'pond'"):
        ZooClassifier("pond").fit(DATA.x, DATA.y)
    with pytest.raises(ValueError, match="DANN needs a target"):
        estimator("DANN").fit(DATA.x, DATA.y)
    with pytest.raises(ValueError, match="DANN has no adapt"):
        estimator("DANN").fit(DATA.x, DATA.y, target=DATA.x).adapt(DATA.x)


def test_it_adapts_to_windows_and_spells_a_new_class_as_it_predicts_it():
    numbered = tiny.windows({"ann": 18, "bob": 18}, classes=(0, 1, 2))
    target = numbered.with_labels(["hop" if label == 2 else label for label in numbered.y])
    own = ZooClassifier("Adapted", {"classifier": tiny.model("SourceOnly")}, random_state=0)
    own.fit(numbered.x, numbered.y, groups=numbered.domain).adapt(target)
    assert own.classes_.tolist() == [0, 1, 2, "hop"]
    assert_array_equal(own.classes_[own.predict_proba(target.x).argmax(1)], own.predict(target.x))
