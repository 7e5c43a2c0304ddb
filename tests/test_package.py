import doctest
import functools
import importlib
import pkgutil

import keras
import numpy as np
import pytest
import tiny

import pond_keras
from pond_keras.models import AdaptationModel
from pond_keras.utils.extras import require

FRAMEWORKS = {"jax", "tensorflow", "torch"}
MODULES = [
    module.name
    for package in ("backbones", "layers", "losses", "models")
    for module in pkgutil.walk_packages(
        getattr(pond_keras, package).__path__, f"pond_keras.{package}."
    )
]


def test_importing_adds_no_framework_and_changes_no_global_state():
    # Keras itself may import a second framework, if that is installed.
    script = f"""
import pickle, random, sys, warnings
import keras, numpy as np

def state():
    frameworks = sorted(set(sys.modules) & {FRAMEWORKS | {"pandas", "sklearn", "matplotlib"}})
    seeds = pickle.dumps((random.getstate(), np.random.get_state()))
    return frameworks, seeds, keras.config.dtype_policy().name, np.geterr()

before = state()
import pond_keras
print(state() == before)
"""
    assert tiny.python("-c", script).split() == ["True"]


@pytest.mark.one_backend
def test_a_missing_backend_says_what_to_install_or_set():
    script = """
import sys
sys.modules["tensorflow"] = None
try:
    from pond_keras import models
except ModuleNotFoundError as error:
    print(error)
"""
    message = tiny.python("-c", script, KERAS_BACKEND="tensorflow")
    assert 'pip install ".[tensorflow]"' in message
    assert "set KERAS_BACKEND=torch" in message


@pytest.mark.one_backend
def test_a_missing_extra_is_named():
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[plots\]"'):
        require("a_module_that_is_not_installed", "plots")


@pytest.mark.one_backend
def test_the_examples_in_docstrings_run(monkeypatch):
    brief = functools.partialmethod(AdaptationModel.fit, epochs=1, steps_per_epoch=2, batch_size=8)
    monkeypatch.setattr(AdaptationModel, "fit", brief)
    scope = {
        "keras": keras,
        "np": np,
        "backbones": pond_keras.backbones,
        "layers": pond_keras.layers,
        "sources": tiny.windows({1: 30, 2: 30}),
        "target": tiny.windows({3: 20}, seed=1).keep_labels(10),
    }
    results = [
        doctest.testmod(importlib.import_module(name), extraglobs=scope)
        for name in [*MODULES, "pond_keras.data.windows"]
    ]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0
