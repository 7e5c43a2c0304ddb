import io
import json
import re
import runpy
import shutil
from pathlib import Path

import keras
import logs
import pandas as pd
import pytest

from pond_keras import datasets, models
from pond_keras.training.loop import TrainingLoop

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
EXPORT = "KERAS_BACKEND=tensorflow pond-keras "


@pytest.fixture
def brief(monkeypatch):
    """Three people, and four steps a stage."""
    whole, watch = TrainingLoop._run_stage, datasets.load("watch")
    people = watch.train.domain_names[:3]
    splits = {name: getattr(watch, name).select(people) for name in ("train", "test")}

    def four_steps(run, index, *position):
        run.lengths[index] = (1, 4)
        return whole(run, index, *position)

    monkeypatch.setattr(TrainingLoop, "_run_stage", four_steps)
    monkeypatch.setattr(datasets, "load", lambda name: datasets.Dataset(name, splits))
    monkeypatch.setitem(models.POND.__init__.__kwdefaults__, "experts", ("spectral",))


def label_from_the_diary():
    """Writes what the page would save, so that this needs no browser."""
    page = Path("todo.html").read_text(encoding="utf-8")
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    todo = pd.read_csv(io.StringIO("\n".join([data["header"], *data["rows"]])))
    diary = pd.read_csv("diary.csv", parse_dates=["time"], index_col="time").exercise
    todo.assign(label=diary.asof(pd.DatetimeIndex(todo.start)).array).to_csv(
        "todo.csv", index=False
    )


@pytest.mark.one_backend
def test_the_tutorial_runs(run, brief):
    scope, said = {}, {}
    for language, code in BLOCKS:
        if language == "python":
            exec(code, scope)
        for command, rest in re.findall(r"^pond-keras (\w+)(.*)", code, re.MULTILINE):
            said[command] = run(command + rest).output
            if command == "suggest":
                label_from_the_diary()
    assert list(said) == ["inspect", "train", "timeline", "suggest", "adapt", "evaluate"]
    assert "pendulum" not in said["inspect"] and re.search(r" 1\d labelled", said["adapt"])
    assert "2024-05-01" in Path("day.html").read_text(encoding="utf-8")
    assert "95% interval" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.one_backend
def test_what_tune_prints_trains_a_model(run, brief):
    pattern = logs.write_sources(Path("logs"), seconds=4)
    said = run(f"tune {pattern} --window 1 --trials 2 --folds 1").stdout
    flags = said.partition("Train with:")[2]
    assert "Wrote" in run(f"train logs --window 1 -o tuned.keras {flags}").stderr


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="Export needs TensorFlow")
def test_the_tutorial_exports(run):
    logs.trained("SourceOnly", logs.write_sources(Path("logs"))).save("adapted.keras")
    shutil.copy("logs/ann.csv", "later.csv")
    (line,) = (code for _, code in BLOCKS if code.startswith(EXPORT))
    run(line.removeprefix(EXPORT))
    assert Path("adapted.onnx").stat().st_size and Path("adapted.onnx.json").stat().st_size


@pytest.mark.one_backend
def test_the_example_runs(tmp_path, brief, capsys):
    runpy.run_path(str(ROOT / "examples/own_recordings.py"))["main"](tmp_path / "out")
    assert "unadapted, on" in capsys.readouterr().out
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"logs", "bouts.csv", "todo.html", "adapted.keras", "report.html"}
