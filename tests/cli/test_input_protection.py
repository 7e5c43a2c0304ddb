"""No command replaces a file that it reads, even with --overwrite."""

import os
import shutil
from pathlib import Path

import logs
import numpy as np
import pytest
import tiny

import pond_keras
from pond_keras import datasets, evaluation, workflow

pytestmark = pytest.mark.one_backend


@pytest.fixture(autouse=True)
def input_files(run, saved):
    shutil.copy(saved, "model.keras")
    logs.write_sources(Path("logs"), seconds=4)
    logs.frame().to_csv("a.csv", index=False)
    logs.frame().to_csv("a.csv.zip", index=False)
    np.savez("a.npz", **logs.frame()[["time", *logs.CHANNELS]])
    Path("labels.csv").write_text("start,end,label\n0,5,sit\n")
    Path("profile.npz").write_bytes(b"not opened before the check")
    for name in ("link.csv", "link.html", "link.keras", "link.onnx", "link.png", "tasks.xml"):
        Path(name).symlink_to("a.csv")
    Path("model.onnx.json").symlink_to("model.keras")
    Path("study.minutes.csv").symlink_to("a.csv")
    Path("linked_logs").symlink_to("logs")
    os.link("a.csv", "hard.csv")


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "predict model.keras a.csv -o a.csv",
        "predict model.keras a.csv -o logs/../a.csv",
        "predict model.keras a.csv -o link.csv",
        "predict model.keras link.csv -o a.csv",
        "predict model.keras a.csv -o hard.csv",
        "predict model.keras a.csv.zip/*.csv -o a.csv.zip",
        "predict model.keras logs -o logs/bo.csv",
        "predict model.keras logs/*.csv -o linked_logs/bo.csv",
        "predict model.keras logs/{domain}.csv --only ann -o logs/bo.csv",
        "predict model.keras a.csv -o model.keras",
        "predict model.keras a.csv --profile profile.npz -o profile.npz",
        "suggest model.keras a.csv -o a.csv",
        "suggest model.keras a.csv -o link.html",
        "suggest model.keras a.csv -o tasks.json",
        "suggest model.keras logs --sources a.csv -o link.html",
        "timeline model.keras a.csv -o a.html",
        "timeline model.keras a.csv -o study.csv",
        "adapt model.keras a.npz -o a.npz",
        "adapt model.keras a.csv -o model.keras",
        "train a.csv --window 1 -o link.keras",
        "train logs --window 1 -m DANN --target a.csv -o link.keras",
        "evaluate model.keras a.csv -o a.csv",
        "evaluate model.keras a.csv --intervals labels.csv -o labels.csv",
        "evaluate model.keras a.csv --sources logs -o logs/cy.csv",
        "export model.keras -o model.onnx",
        "export model.keras --check a.csv -o link.onnx",
        "benchmark -m POND --out results.png --plot results.png",
    ],
)
def test_command_refuses_output_that_is_input(run, line):
    before = read_files()
    assert "would replace the input" in run(f"{line} --overwrite", code=1).stderr
    assert read_files() == before


def test_predict_without_overwrite_does_not_suggest_replacing_input(run):
    assert "--overwrite" not in run("predict model.keras a.csv -o a.csv", code=1).stderr


def test_benchmark_refuses_plot_linked_to_file_of_other_type(run):
    assert "another type" in run("benchmark -m POND --plot link.png --overwrite", code=1).stderr


def test_predict_replaces_earlier_output(run):
    Path("out.csv").write_text("old")
    run("predict model.keras a.csv -o out.csv --overwrite")
    assert Path("out.csv").read_text().startswith("file,domain")


def test_python_writers_refuse_file_that_windows_were_read_from():
    model = pond_keras.load_model("model.keras")
    Path("b.json").write_text(Path("a.csv").read_text())
    Path("b.xml").write_text(Path("a.csv").read_text())
    windows = workflow.read_for(model, "a.csv", intervals="labels.csv")
    from_xml = workflow.read_for(model, "b.xml")
    predictions = workflow.predictions(model, windows)
    sources = workflow.read_for(model, "logs/{domain}.csv")
    estimate = evaluation.estimate_gain(tiny.model("SourceOnly"), sources, folds=1)
    assessment = evaluation.assess(model, workflow.read_for(model, "a.csv"), estimate=estimate)
    before = read_files()
    for write in [
        lambda: workflow.write_csv(predictions, "labels.csv", overwrite=True),
        lambda: workflow.write_csv(dict(predictions), "a.csv", overwrite=True),
        lambda: workflow.write_csv(workflow.suggestions(model, windows, 2), "labels.csv", True),
        lambda: workflow.write_labelling_page(model, windows[:9], 2, "hard.csv", overwrite=True),
        lambda: workflow.write_labelling_page(model, from_xml, 2, "a.csv", windows, True),
        lambda: workflow.write_label_studio_tasks(model, from_xml, 2, "b.json", overwrite=True),
        lambda: evaluation.write_report(assessment, "a.csv", overwrite=True),
        lambda: evaluation.write_report(assessment, "logs/bo.csv", overwrite=True),
    ]:
        with pytest.raises(ValueError, match="would replace the input"):
            write()
    with pytest.raises(FileExistsError, match="would replace a model"):
        workflow.write_csv(predictions, "model.keras", overwrite=True)
    assert read_files() == before


def test_save_profile_replaces_profile_but_not_recording():
    model = pond_keras.load_model("model.keras")
    model.adapt(datasets.read_recordings("a.npz", window=1))
    before = read_files()
    with pytest.raises(FileExistsError, match="not a profile"):
        model.save_profile("a.npz")
    with pytest.raises(FileExistsError, match="another type"):
        model.save("link.keras")
    assert read_files() == before
    for _ in range(2):
        model.save_profile("ann.npz")
    model.load_profile("ann.npz")
