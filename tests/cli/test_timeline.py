import io
import os
import subprocess
import sys
from pathlib import Path

import logs
import numpy as np
import pandas as pd
import pytest
import scripted
from scripted import CHANNELS, RATE, create_signal

from pond_keras.workflow import study

pytestmark = pytest.mark.one_backend
STUDY = "timeline model.json 'logs/{domain}/*.csv' --stride 2"


def log(script, start=None, sign=1):
    """Two seconds for each letter. Its label column is wrong, and must not be read."""
    frame = pd.DataFrame(sign * create_signal(script), columns=CHANNELS)
    time = np.arange(len(frame)) / RATE
    if start is not None:
        time = pd.Timestamp(start) + pd.to_timedelta(time, "s")
    return frame.assign(time=time, label="run")


def write(name, frame):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(name, index=False)


def rows(path, *columns):
    return pd.read_csv(path, keep_default_na=False)[list(columns)].to_numpy().tolist()


def minutes(path="out.minutes.csv"):
    return [row for row in rows(path, "domain", "day", "class", "minutes") if row[-1]]


@pytest.fixture
def run(run, monkeypatch):
    """With a scripted model, and two people. One of ann's recordings was worn upside down."""
    monkeypatch.setattr("pond_keras.cli.timeline.open_model", scripted.open_model)
    Path("model.json").write_text('["run", "sit", "walk"]')
    write("logs/ann/1.csv", log("s" * 60 + "w" * 30, "2024-05-01 23:59"))
    write("logs/ann/2.csv", log("r" * 15 + "?" * 15, "2024-05-02 09:00", sign=-1))
    write("logs/bo/1.csv", log("w" * 30, "2024-05-01 12:00"))
    return run


@pytest.fixture
def reads(monkeypatch):
    """The people of each reading."""
    seen, read_for = [], study.read_for

    def spy(*arguments, **options):
        seen.append(options["only"])
        return read_for(*arguments, **options)

    monkeypatch.setattr(study, "read_for", spy)
    return seen


def test_each_person_and_mounting_is_adapted_to_and_each_day_added_up(run):
    said = run(f"{STUDY} -o out.html").stderr
    assert rows("out.csv", "file", "domain", "start", "class") == [
        ["logs/ann/1.csv", "ann", "2024-05-01T23:59:00.000000", "sit"],
        ["logs/ann/1.csv", "ann", "2024-05-02T00:01:00.000000", "walk"],
        ["logs/ann/2.csv", "ann", "2024-05-02T09:00:00.000000", "run"],
        ["logs/ann/2.csv", "ann", "2024-05-02T09:00:30.000000", ""],
        ["logs/bo/1.csv", "bo", "2024-05-01T12:00:00.000000", "walk"],
    ]
    assert minutes() == [
        ["ann", "2024-05-01", "sit", 1],
        ["ann", "2024-05-02", "run", 0.5],
        ["ann", "2024-05-02", "sit", 1],
        ["ann", "2024-05-02", "walk", 1],
        ["ann", "2024-05-02", "", 0.5],
        ["bo", "2024-05-01", "walk", 1],
    ]
    assert "ann: It is upside down." in said
    assert set(os.listdir()) == {"logs", "model.json", "out.csv", "out.html", "out.minutes.csv"}
    assert run(STUDY).stdout == Path("out.csv").read_text()


def test_an_adapted_model_is_not_adapted_again(run):
    Path("ann.npz").touch()
    result = run(f"{STUDY} --profile ann.npz")
    assert "is used on all 2" in result.stderr
    assert "upside down" not in result.stderr
    assert result.stdout.count("logs/ann/2.csv") == 1  # Unadapted to it, it tells nothing apart.


def test_days_end_at_the_files_own_midnight_unless_a_zone_is_given(run):
    write("zoned.csv", log("s" * 90, "2024-05-01 23:59+02:00"))
    run("timeline model.json zoned.csv -o out.csv")
    assert rows("out.csv", "start") == [["2024-05-01T21:59:00.000000Z"]]
    assert minutes() == [[0, "2024-05-01", "sit", 1], [0, "2024-05-02", "sit", 2]]
    run("timeline model.json zoned.csv -o out.csv --timezone Asia/Tokyo --overwrite")
    assert minutes() == [[0, "2024-05-02", "sit", 3]]


def test_people_in_a_column_are_read_together_and_decoded_apart(run, reads):
    people = [log("s" * 30).assign(subject=7), log("w" * 60, sign=-1).assign(subject=12)]
    write("all.csv", pd.concat(people))
    run("timeline model.json all.csv -o out.csv")
    assert rows("out.csv", "domain", "end_s", "class") == [[7, 60, "sit"], [12, 120, "walk"]]
    assert minutes() == [[7, 1, "sit", 1], [12, 1, "walk", 2]]
    assert reads == [[7, 12]]


def test_people_with_and_without_dates_share_the_table(run):
    write("logs/cy/1.csv", log("s" * 30))
    run(f"{STUDY} --only bo,cy -o out.html")
    assert rows("out.csv", "end", "end_s") == [["2024-05-01T12:01:00.000000", ""], ["", "60.0"]]


def test_a_failure_keeps_the_others_and_a_second_run_does_only_what_changed(run, reads):
    write("logs/al/1.csv", log("s" * 30, "2024-05-01").drop(columns=CHANNELS))
    said = run(f"{STUDY} -o out.csv", code=1).stderr
    assert "al failed: logs/al/1.csv" in said
    assert "Kept 2 of 3 in .out.progress" in said
    assert not Path("out.csv").exists()

    write("logs/al/1.csv", log("s" * 30, "2024-05-01"))
    write("logs/bo/1.csv", log("r" * 31, "2024-05-01"))
    reads.clear()
    assert "People done: 1 of 3" in run(f"{STUDY} -o out.csv").stderr
    assert reads == [["al"], ["bo"]]
    run(f"{STUDY} -o fresh.csv")
    for ending in ("csv", "minutes.csv"):
        assert Path(f"out.{ending}").read_text() == Path(f"fresh.{ending}").read_text()


@pytest.mark.parametrize("change", ["model", "option"])
def test_no_run_resumes_onto_another_model_or_other_options(run, reads, change):
    write("logs/al/1.csv", log("s").drop(columns=CHANNELS))
    run(f"{STUDY} -o out.csv", code=1)
    reads.clear()
    if change == "model":
        Path("model.json").write_text('[1, "two", 3]')
    run(f"{STUDY} --only ann,bo -o out.csv" + (" --stride 1" if change == "option" else ""))
    assert reads == [["ann"], ["bo"]]


def test_processes_and_a_cluster_give_the_same_files(run):
    distributed = pytest.importorskip("distributed")
    expected = run(STUDY).stdout
    assert run(f"{STUDY} --processes 2").stdout == expected
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        assert run(f"{STUDY} --cluster {cluster.scheduler_address}").stdout == expected


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("-o out.txt", "ends in .csv or .html"),
        ("-o logs/bo/1.html", "would replace the input"),
        ("--stride 3", "at most a window, 2 s"),
        ("-o logs/bo/1.html --overwrite", "would replace the input"),
        ("--timezone Mars", "such as Europe/Berlin"),
        ("--only zed", "domains among"),
    ],
)
def test_bad_options_are_refused_before_any_reading(run, reads, more, message):
    assert message in run(f"{STUDY} {more}", code=1).stderr
    assert not reads


def test_the_page_shows_each_day_and_keeps_names_text(run, page):
    Path("model.json").write_text('["<script>alert(1)</script>", "=sit", "walk"]')
    Path("logs/bo").rename("logs/<img src=x>")
    run(f"{STUDY} -o out.html")
    page.goto(Path("out.html").resolve().as_uri())
    assert page.locator("h2").all_inner_texts() == ["<img src=x>", "ann"]
    assert "<script>alert(1)</script>" in page.locator(".legend").inner_text()
    ann = page.locator("section").last
    assert ann.locator(".days > span").all_inner_texts() == ["2024-05-01", "2024-05-02"]
    assert ann.locator("tr").last.locator("td").all_inner_texts() == [
        "0.5",
        "1.0",
        "1.0",
        "0.5",
        "3.0",
    ]
    # The axis runs from 0:00 to 24:00, and the unknown half minute is just after 9:00.
    strip = ann.locator("svg").last
    whole, unknown = strip.bounding_box(), strip.locator("path").last.bounding_box()
    assert (unknown["x"] - whole["x"]) / whole["width"] == pytest.approx(9 / 24, abs=0.005)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert ",'=sit," in Path("out.csv").read_text()


def test_a_real_model_goes_through_the_command(run, saved, monkeypatch):
    from pond_keras.cli.opening import open_model

    monkeypatch.setattr("pond_keras.cli.timeline.open_model", open_model)
    pattern = logs.write_sources(Path("new"), names=("di", "ed"))
    bouts = pd.read_csv(io.StringIO(run(f"timeline {saved} '{pattern}'").stdout))
    assert (bouts.end_s - bouts.start_s).groupby(bouts.domain).sum().to_dict() == {
        "di": 20,
        "ed": 20,
    }
    assert set(bouts["class"].dropna()) == {"sit", "walk"}


def test_a_killed_study_resumes_and_imports_no_keras(run):
    script = f"""
import os, shlex, sys
import scripted
from pond_keras.cli import main, timeline
from pond_keras.workflow.study_person import Person

def save_and_die(person, path, save=Person.save):
    save(person, path)
    os._exit(9 + ("keras" in sys.modules))

timeline.open_model, Person.save = scripted.open_model, save_and_die
main.app(shlex.split("{STUDY} -o out.csv"))
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 9
    assert "People done: 1 of 2" in run(f"{STUDY} -o out.csv").stderr
    assert Path("out.csv").read_text() == run(STUDY).stdout
