"""The contents of checkpoint files, and the atomicity of saves."""

import os
import subprocess
import sys
import time

import keras
import pytest
import tiny
from keras.callbacks import Callback, ModelCheckpoint
from numpy.testing import assert_array_equal

from pond_keras.utils.files import writing

pytestmark = [pytest.mark.usefixtures("quick_compile"), pytest.mark.one_backend]

SOURCES = tiny.windows({1: 20, 2: 20, 3: 20})
TARGET = tiny.windows({4: 12}, seed=1)


def fit(model, *listeners, **options):
    model.fit(SOURCES, target=TARGET, callbacks=listeners, epochs=3, **tiny.BRIEF | options)
    return model


class SecondEpochIsBest(Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs=None):
        logs["score"] = abs(self.epoch - 1) - batch / 10

    def on_epoch_end(self, epoch, logs=None):
        logs["score"] = abs(epoch - 1)


@pytest.mark.parametrize(
    "name, file, save_freq",
    [
        ("POND", "best.keras", "epoch"),
        ("POND", "best.keras", 1),
        ("FineTune", "{epoch}.weights.h5", "epoch"),
    ],
)
def test_best_only_checkpoint_holds_best_epoch_with_later_stages_applied(
    name, file, save_freq, tmp_path
):
    only_weights = file.endswith(".h5")
    best = ModelCheckpoint(tmp_path / file, "score", 0, True, only_weights, "min", save_freq)
    model = fit(tiny.model(name), SecondEpochIsBest(), best)
    last = model.predict(TARGET)
    # Under a callback that selects an epoch, POND holds no source out.
    settings = {"adaptation": {"holdout_duration": 0.0}} if name == "POND" else {}
    assert_array_equal(last, fit(tiny.model(name, **settings)).predict(TARGET))

    stopper = keras.callbacks.EarlyStopping("score", 0, 9, mode="min", restore_best_weights=True)
    expected = fit(tiny.model(name), SecondEpochIsBest(), stopper).predict(TARGET)
    assert (expected != last).any()
    if only_weights:
        model.load_weights(tmp_path / file.format(epoch=2))
    else:
        model = keras.saving.load_model(tmp_path / file)
    assert_array_equal(model.predict(TARGET), expected)


def test_per_step_checkpoint_holds_final_model(tmp_path):
    model = fit(tiny.model("POND"), ModelCheckpoint(tmp_path / "last.keras", save_freq=5))
    saved = keras.saving.load_model(tmp_path / "last.keras")
    assert_array_equal(saved.predict(TARGET), model.predict(TARGET))


@pytest.mark.parametrize("monitor, save_freq", [("val_macro_f1", "epoch"), ("accuracy", 1)])
@pytest.mark.filterwarnings("error::UserWarning")
def test_checkpoint_maximizes_default_metrics(monitor, save_freq, tmp_path):
    best = ModelCheckpoint(tmp_path / "m.keras", monitor, save_best_only=True, save_freq=save_freq)
    model = fit(tiny.model("SourceOnly"), best, validation_data=TARGET)
    assert best.monitor_op is keras.ops.greater
    assert best.best >= max(model.history.history[monitor])


LIMITED = """
import resource, sys
import tiny

model = tiny.model("SourceOnly", quick=True)
model.fit(tiny.windows({1: 9}), **tiny.BRIEF)
for save, path in [(model.save_weights, sys.argv[1]), (model.save, sys.argv[2])]:
    for limit in (500, 4000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        try:
            save(path)
        except OSError as error:
            print(error.strerror)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on file size")
def test_save_on_full_disk_raises_and_keeps_previous_file(tmp_path):
    paths = [tmp_path / "m.weights.h5", tmp_path / "m.keras"]
    for path in paths:
        path.write_text("earlier")
    assert tiny.python("-c", LIMITED, *paths).splitlines() == ["File too large"] * 4
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2


KILLED = """
import os, sys
from pond_keras.utils.files import writing

with writing(sys.argv[1]) as path:
    path.write_text("half")
    os._exit(9)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs locks that end with a process")
def test_write_removes_stale_temporary_files_and_keeps_active_ones(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "killed"]).returncode == 9
    assert len(list(tmp_path.glob(".partial-*"))) == 1
    for name in (".partial-abcd1234", ".partial-notes"):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (time.time() - 1e6,) * 2)
    with writing(tmp_path / "slow") as slow:
        slow.write_text("slow")
        with writing(tmp_path / "quick") as quick:
            quick.write_text("quick")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-notes", "quick", "slow"]
