import json

import numpy as np
import pytest
from typer.testing import CliRunner

from pond_keras import datasets, evaluation
from pond_keras.cli.main import app

pytestmark = pytest.mark.one_backend

PEOPLE = ["ann", "bo", "1-2", "007"]
ENTRY = {"file": "own.npz", "sources": ["ann", "bo"], "targets": ["1-2", "007"]}
ENTRY |= {"dev_sources": ["bo"], "dev_targets": ["ann"]}
METHOD = "SourceOnly(epochs=1, steps=2, batch_size=8)"


def arrays():
    """Each class in one stretch, as recordings of one class give. A sample is its window's row."""
    rows = np.arange(160)
    return {
        "x": np.broadcast_to(rows[:, None, None], (160, 16, 2)).astype("int16"),
        "y": np.array(["sit", "walk"])[rows // 20 % 2],
        "domain": np.repeat(PEOPLE, 40),
        "test": rows % 20 >= 15,
        "recording": rows // 20,
        "rate": 50.0,
        "channels": ["left", "right"],
    }


@pytest.fixture
def folder(tmp_path):
    np.savez(tmp_path / "own.npz", **arrays())
    (tmp_path / "suites.json").write_text(json.dumps({"mine": ENTRY}))
    return tmp_path


def test_a_file_gives_each_window_with_its_label_but_not_its_order_or_recording(folder):
    data, given = datasets.load(folder / "own.npz"), arrays()
    for windows, test in [(data.train, False), (data.test, True)]:
        rows = windows.x[:, 0, 0].astype(int)
        assert sorted(rows) == np.flatnonzero(given["test"] == test).tolist()
        assert (windows.y == given["y"][rows]).all()
        assert (windows.domain == given["domain"][rows]).all()
        assert (windows.origin, windows.rate, windows.channels) == (None, 50, ["left", "right"])
    labels = data.train.select("ann").y
    assert np.mean(labels[1:] == labels[:-1]) < 0.7
    assert (datasets.load("own.npz", folder).train.x == data.train.x).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test": None}, "Expected the arrays"),
        ({"test": np.zeros(160)}, "test to be true for some"),
        ({"test": np.arange(160) % 3}, "test to be true for some"),
        ({"y": np.zeros(3)}, "one name per window"),
        ({"y": np.full(160, None)}, "Object arrays"),
        ({"x": np.zeros((160, 16))}, "windows, time, channels"),
        ({"rate": 0}, "rate to be positive"),
        ({"channels": ["one"]}, "2 channel names"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, change, message):
    np.savez(tmp_path / "a.npz", **{k: v for k, v in (arrays() | change).items() if v is not None})
    with pytest.raises(ValueError, match=f"a.npz: .*{message}"):
        datasets.load(tmp_path / "a.npz")


def test_a_file_that_is_cut_short_is_explained(folder):
    (folder / "cut.npz").write_bytes((folder / "own.npz").read_bytes()[:-30])
    with pytest.raises(ValueError, match="cut short"):
        datasets.load(folder / "cut.npz")


def test_a_suites_file_gives_the_pairings(folder):
    named = evaluation.suite("mine", suites=folder / "suites.json")
    assert list(map(str, named)) == ["mine ['ann', 'bo'] to 007", "mine ['ann', 'bo'] to 1-2"]
    assert [x.digest for x in evaluation.suite(folder / "own.npz")] == [x.digest for x in named]
    (dev,) = evaluation.suite("mine", "dev", suites=folder / "suites.json")
    assert (str(dev), len(dev.target), len(dev.test)) == ("mine, dev ['bo'] to ann", 30, 10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "as JSON"),
        ("[]", "Expected suites such as"),
        (json.dumps({"other": ENTRY}), "name to be one of"),
        (json.dumps({"mine": {"file": "own.npz"}}), "to list sources and targets"),
        (json.dumps({"mine": ENTRY | {"targets": ["cy"]}}), "domains among"),
    ],
)
def test_a_wrong_suites_file_is_explained(folder, text, message):
    (folder / "suites.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        evaluation.suite("mine", suites=folder / "suites.json")


@pytest.mark.parametrize(
    ("arguments", "data", "targets"),
    [
        ("--suites suites.json --pooled", "mine", ["007", "1-2"]),
        ("-d own.npz --suite dev", "mine, dev", ["ann"]),
        ("-d own.npz --pair ann,007:1-2", "own", ["1-2"]),
    ],
)
def test_the_command_takes_a_file(folder, monkeypatch, arguments, data, targets):
    monkeypatch.chdir(folder)
    result = CliRunner().invoke(app, ["benchmark", "-m", METHOD, *arguments.split()])
    assert result.exit_code == 0, result.output
    rows = evaluation.read_results("results.jsonl")
    assert [(row["data"], row["target"]) for row in rows] == [(data, each) for each in targets]
    assert ("pooled macro_f1" in result.stdout) == ("--pooled" in arguments)
