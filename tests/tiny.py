"""Models and data small enough to train in a moment."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
from keras import ops

from pond_keras import Windows, models
from pond_keras.adaptation.linear.extractors import EXTRACTORS
from pond_keras.layers.initializers import Glorot

NAMES = [*models.ZOO, "paper"]
"""The zoo, and POND's paper preset."""

CLASSES = ("run", "sit", "walk")
BRIEF = {"batch_size": 8, "steps_per_epoch": 2, "verbose": 0}


def names(on_jax):
    """`NAMES`, or just these few on JAX, where each new shape or dtype is slow to compile."""
    return on_jax if keras.backend.backend() == "jax" else NAMES


def windows(sizes, classes=CLASSES, length=19, channels=3, seed=0):
    """Noise around a level that tells the class. `sizes` gives each domain's number of windows."""
    rng = np.random.default_rng(seed)
    domain = np.repeat(list(sizes), list(sizes.values()))
    which = np.arange(len(domain)) % len(classes)
    x = rng.normal(which[:, None, None], 1, (len(domain), length, channels))
    return Windows(x.astype("float32"), np.array(classes)[which], domain)


def backbone(seed=0, dropout=0.0):
    """Has normalization statistics, which are what a frozen part is likeliest to leak."""
    return keras.Sequential(
        [
            keras.layers.Dense(4, use_bias=False, kernel_initializer=Glorot(seed)),
            keras.layers.BatchNormalization(momentum=0.5),
            *([keras.layers.Dropout(dropout, seed=seed)] if dropout else []),
            keras.layers.Activation("tanh"),
        ]
    )


def model(name, quick=False, optimizer=None, dropout=0.0, **settings):
    """A model of `NAMES`, with a tiny backbone and two steps for every later stage."""
    cls = models.POND if name == "paper" else models.ZOO[name]
    short = {key: 2 for key in inspect.signature(cls).parameters if key.endswith("_steps")}
    short |= {"refinements": 2, "adversary_dropout": dropout} if name == "DIRTT" else {}
    own = [backbone(0, dropout), backbone(1)] if cls is models.POND else backbone(0, dropout)
    settings = {"seed": 0, "epochs": 2, "backbone": own, **short, **settings}
    if name == "POND":
        settings.setdefault("linear_experts", list(EXTRACTORS))
    if cls is models.Adapted:
        inner = models.SourceOnly(seed=0, epochs=1, batch_size=8, backbone=settings.pop("backbone"))
        settings["classifier"] = inner
    made = cls.from_preset("paper_har", **settings) if name == "paper" else cls(**settings)
    # TensorFlow is quickest when it traces nothing. JAX would compile each operation instead.
    made.compile(optimizer, run_eagerly=quick and keras.backend.backend() == "tensorflow")
    return made


def values(variables):
    return [np.array(ops.convert_to_numpy(variable)) for variable in variables]


def same(first, second):
    """Whether two lists of arrays are equal to the last bit."""
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def gradient(function, x):
    """Of a scalar function, at an array."""
    return ops.convert_to_numpy(ops.grad(function)(ops.convert_to_tensor(x)))


def python(*arguments, **environment):
    """Runs Python in a fresh process that can import this module, and returns what it printed."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | environment
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Recorder(keras.callbacks.Callback):
    """Notes each epoch's stage, and the weights before its first step and after every step."""

    def on_train_begin(self, logs=None):
        self.epochs = []

    def on_epoch_begin(self, epoch, logs=None):
        self.weights = [values(self.model.weights)]

    def on_train_batch_end(self, batch, logs=None):
        self.weights.append(values(self.model.weights))

    def on_epoch_end(self, epoch, logs=None):
        self.epochs.append((self.model.stages[int(logs["stage"])], self.weights))
