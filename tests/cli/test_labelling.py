import json
import shutil
from pathlib import Path

import logs
import pandas as pd
import pytest
import tiny

import pond_keras
from pond_keras import workflow

pytestmark = pytest.mark.one_backend


@pytest.fixture(autouse=True)
def folder(run, saved):
    shutil.copy(saved, "model.keras")
    log = logs.frame(offset=0.5).drop(columns="label").assign(subject="@di")
    dates = pd.to_datetime(log.pop("time"), unit="s", origin="2024-05-01").dt.round("ms")
    log.assign(time=dates.dt.tz_localize("+02:00")).to_csv("=é, <b>.csv", index=False)


def test_what_the_page_saves_adapts_the_model(run, page):
    logs.write_sources(Path("logs"))
    run("suggest model.keras '=é, <b>.csv' -n 4 -o todo.html --sources logs/{domain}.csv")
    page.goto(Path("todo.html").absolute().as_uri())
    assert "2024-04-30 22:00:" in page.inner_text(".stretch:visible h2")
    assert "from the sources" in page.inner_text(".stretch:visible .example")
    page.keyboard.type('1sn=Übung, "ganz" neu\n')
    page.reload()
    page.keyboard.press("2")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(download.value.suggested_filename)
    said = run("adapt model.keras '=é, <b>.csv' --intervals todo.csv -o adapted.keras").stderr
    assert " 3 labelled" in said
    assert pond_keras.load_model("adapted.keras").class_names == [
        "sit",
        "walk",
        '=Übung, "ganz" neu',
    ]


def test_label_studio_tasks_are_labels_only_once_submitted(run):
    assert "tasks.xml" in run("suggest model.keras '=é, <b>.csv' -n 4 -o tasks.json").stderr
    adapt = "adapt model.keras '=é, <b>.csv' --intervals tasks.json -o adapted.keras"
    run(adapt, 1)
    tasks = json.loads(Path("tasks.json").read_text())
    tasks[1]["annotations"] = tasks[1]["predictions"]
    Path("tasks.json").write_text(json.dumps(tasks))
    assert " 1 labelled" in run(adapt).stderr


def test_writing_a_page_needs_no_keras():
    modules = (
        "cli.labelling, cli.reviewing, workflow.labelling.page, workflow.labelling.label_studio"
    )
    imports = ", ".join(f"pond_keras.{name}" for name in modules.split(", "))
    assert tiny.python("-c", f"import sys, {imports}; print('keras' in sys.modules)") == "False\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--sources logs -o todo.csv", "needs -o NAME.html"),
        ("--source-intervals labels.csv -o todo.html", "needs --sources"),
        ("--sources '=é, <b>.csv' -o todo.html", "Expected sources with labels"),
        ("-n 501 -o todo.html", "at most 500"),
    ],
)
def test_a_refusal_writes_nothing(run, options, cause):
    assert cause in run(f"suggest model.keras '=é, <b>.csv' {options}", 1).stderr
    assert not list(Path().glob("todo*"))


@pytest.mark.parametrize("name", ["POND", "paper", "SourceOnly"])
def test_predictions_have_a_novelty_only_if_the_model_can_judge_it(name):
    model = logs.trained(name, pattern := logs.write_sources(Path("logs")))
    windows = workflow.read_for(model, pattern)
    found = workflow.predictions(model, windows).get("novelty")
    assert found == (pytest.approx(model.novelty(windows), abs=1e-4) if name == "POND" else None)
