import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scripted
from hypothesis import given
from hypothesis import strategies as st

from pond_keras import datasets, workflow
from pond_keras.workflow.labelling.choosing import Survey

pytestmark = pytest.mark.one_backend

WINDOW = scripted.LENGTH / scripted.RATE


def asked(model, script, n, **options):
    """The place in the script at which each suggestion starts."""
    windows = scripted.create_windows(scripted.create_signal(script), hop=4, **options)
    return [start / WINDOW for start in workflow.suggestions(model, windows, n)["start_s"]]


def test_stretches_keep_away_from_changes_of_class(doubter):
    for place in asked(doubter(), "r" * 12 + "?" + "s" * 12 + "w" * 12, 4):
        assert any(start + 1 <= place <= start + 10 for start in (0, 13, 25))


def test_stretches_keep_away_from_what_the_timeline_smooths_over(doubter):
    signal = scripted.create_signal("r" * 21 + "s" * 9)
    signal[80:88] = [0.45, 0.5, 0.05, 0.1]
    windows = scripted.create_windows(signal, hop=4)
    assert doubter().timeline(windows)["class"].tolist() == ["run", "sit"]
    assert not {18, 20, 22} & set(workflow.suggestions(doubter(), windows, 4)["start_s"])


def test_a_long_unknown_bout_is_asked_about_once_in_its_middle(doubter):
    places = asked(doubter(), "r" * 12 + "?" * 41 + "s" * 12, 10)
    assert [place for place in places if 12 <= place < 53] == [32]


def test_many_unknown_bouts_get_their_share_of_the_time(doubter):
    places = asked(doubter(), ("r" * 24 + "?" * 6) * 10, 5)
    assert sum(place % 30 >= 24 for place in places) == 1


def test_an_unknown_bout_that_has_a_label_is_not_asked_about_again(doubter):
    labels = [None] * 30 + ["swim"] + [None] * 56
    assert not [
        p for p in asked(doubter(), "r" * 12 + "?" * 20 + "s" * 12, 5, y=labels) if 12 <= p < 32
    ]


@given(st.integers(0, 99), st.integers(1, 8), st.integers(1, 12))
def test_there_are_always_as_many_as_asked_and_none_overlap(doubter, seed, hop, n):
    windows = scripted.create_windows(scripted.create_random_signal(seed, 200), hop)
    shuffled = windows[np.random.default_rng(seed).permutation(len(windows))]
    starts = sorted(workflow.suggestions(doubter(), shuffled, n)["start_s"])
    assert len(starts) == n and (np.diff(starts) >= WINDOW).all()


def test_survey_adapts_an_unadapted_model_and_resets_it(doubter):
    class Stranger(scripted.AdaptiveClassifier, doubter):
        pass

    signal, model = scripted.create_signal("r" * 12 + "s" * 12), Stranger()
    windows = scripted.create_windows(
        np.concatenate([signal, -signal]), file=["a"] * 24 + ["b"] * 24
    )
    survey = Survey.of(model, windows)
    assert survey.state.tolist() == ([0] * 12 + [1] * 12) * 2
    assert survey.answers.probabilities.argmax(axis=1).tolist() == survey.state.tolist()
    assert not model.is_adapted


@pytest.mark.parametrize("clock", ["s", "ms", "local", "zoned"])
def test_label_studio_tasks_once_accepted_label_the_suggested_windows(doubter, tmp_path, clock):
    x = scripted.create_signal("r" * 12 + "?" * 9 + "s" * 12)
    ms = 7001 + np.arange(len(x)) * 250
    dates = pd.to_datetime(ms, unit="ms", origin="2024-05-01") + pd.Timedelta(microseconds=600)
    times = {"s": ms / 1000, "ms": ms, "local": dates, "zoned": dates.tz_localize("+02:00")}
    log = pd.DataFrame(x, columns=["A", "b", "c", "d"])
    log["time_ms" if clock == "ms" else "time"] = times[clock]
    log.assign(subject="=di").to_csv(path := tmp_path / "log.csv", index=False)
    windows = datasets.read_recordings(path, window=2, stride=1)
    model = doubter(classes=['"run" & <b>', "sit", "walk"])

    config = workflow.write_label_studio_tasks(model, windows, 3, tmp_path / "tasks.json")
    tasks, view = json.loads((tmp_path / "tasks.json").read_text()), ElementTree.parse(config)
    assert [label.get("value") for label in view.iter("Label")] == [*model.class_names, "other"]
    columns = {channel.get("legend"): channel.get("column") for channel in view.iter("Channel")}
    for task in tasks:
        series, (region,) = task["data"]["series"], task["predictions"][0]["result"]
        assert series["time"] == sorted(set(series["time"]))
        at = np.searchsorted(series["time"], region["value"]["start"])
        assert at in (8, 16) and len(series["time"]) - at in (16, 24)
        assert series[columns["d"]][at] in (0.1, 0.95)
        task["annotations"] = [{"result": [region], "was_cancelled": False}]

    (export := tmp_path / "export.json").write_text(json.dumps(tasks))
    read = datasets.read_recordings(path, window=2, stride=1, intervals=export)
    expected = pd.DataFrame(workflow.suggestions(model, windows, 3)).drop(columns="label")
    apart = read[::2]  # Two suggestions in a row also label the window between them.
    assert workflow.tables.places(apart[apart.labelled]) == expected.to_dict("list")
    assert "other" in read.class_names


def test_tasks_replace_no_config(doubter, tmp_path):
    (tmp_path / "tasks.xml").write_text("mine")
    windows = scripted.create_windows(scripted.create_signal("rrrsss"))
    with pytest.raises(FileExistsError, match=r"tasks\.xml"):
        workflow.write_label_studio_tasks(doubter(), windows, 2, tmp_path / "tasks.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
