import io
import json
import re
import shutil
from pathlib import Path

import logs
import numpy as np
import pandas as pd
import pytest
import tiny

import pond_keras
from pond_keras.cli import options
from pond_keras.cli.messages import as_flags

pytestmark = pytest.mark.one_backend

BRIEF = "--window 1 --set epochs=1 --set batch_size=4"


@pytest.fixture(autouse=True)
def folder(run, saved, monkeypatch):
    monkeypatch.setattr("pond_keras.training.planning._MIN_STEPS_PER_EPOCH", 1)
    shutil.copy(saved, "model.keras")
    logs.write_sources(Path("logs"), seconds=4)
    logs.frame(offset=0.5).to_csv("new.csv", index=False)


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False)


def test_inspect_names_gaps_stuck_channels_and_units(run):
    logs.frame(1).assign(az=0.5).drop(range(50, 70)).to_csv("logs/ann.csv", index=False)
    log = logs.frame(4)
    log[logs.CHANNELS] *= 9.81
    log.to_csv("logs/[bold]di.csv", index=False)
    said = run("inspect logs/{domain}.csv").stdout
    assert "1, up to 1" in said and "sit: 180; walk: 200" in said
    assert "Domain ann: az is stuck" in said
    assert "Domain [bold]di: ax is about 9.81 times" in said and said.count("[bold]di") == 4


def test_train_saves_what_predict_needs(run):
    run(
        f"train logs/{{domain}}.csv -o a/b.keras -m finetune --only ann,cy --channels az,ax {BRIEF}"
    )
    schema = pond_keras.load_model("a/b.keras").schema
    assert (schema.channels, schema.rate, schema.length) == (["az", "ax"], 20, 20)
    assert schema.source_names == ["ann", "cy"]
    assert len(table(run("predict a/b.keras new.csv"))) == 39


def test_a_method_that_trains_beside_its_target_is_not_adapted_later(run):
    run(f"train logs/{{domain}}.csv -o coral.keras -m DeepCORAL --target new.csv {BRIEF}")
    assert "--target" in run("adapt coral.keras new.csv -o x.keras", 1).stderr
    said = run("evaluate coral.keras new.csv --baseline model.keras").stdout
    assert "unadapted, on 38 windows" in said


def test_predict_equals_the_model_whatever_the_order_of_columns(run):
    log = pd.read_csv("new.csv")
    log[["az", "time", "ay", "ax"]].assign(battery=3).to_csv("other.csv", index=False)
    found = table(run("predict model.keras other.csv --stride 1 --every-class"))
    expected = pond_keras.load_model("model.keras").predict(
        log[logs.CHANNELS].to_numpy().reshape(20, 20, 3)
    )
    np.testing.assert_allclose(found[["p_sit", "p_walk"]], expected, atol=1e-4)
    np.testing.assert_allclose(found["probability"], expected.max(axis=1), atol=1e-4)
    assert list(found["class"]) == [["sit", "walk"][i] for i in expected.argmax(axis=1)]
    assert list(found["start_s"]) == list(found["end_s"] - 1) == list(range(20))


def test_predict_warns_of_a_missing_channel_and_of_no_clock(run):
    logs.frame()[["ax", "ay"]].to_csv("odd.csv", index=False)
    said = run("predict model.keras odd.csv").stderr
    assert "Found no az" in said and "confirm with --time none" in said
    assert run("predict model.keras new.csv").stderr == ""


@pytest.mark.parametrize("clock", ["ms", "local", "zoned"])
def test_suggestions_read_back_as_intervals(run, clock):
    log = logs.frame().drop(columns="label").assign(subject="@di")
    ms = (log.pop("time") * 1000).round().astype(int)
    dates = pd.to_datetime(ms, unit="ms", origin="2024-05-01")
    times = {"ms": ms, "local": dates, "zoned": dates.dt.tz_localize("+02:00")}
    log.assign(time_ms=times[clock]).to_csv("=1+1.csv", index=False)
    todo = table(run("suggest model.keras =1+1.csv -n 4"))
    assert set(todo["file"]) == {"'=1+1.csv"} and set(todo["domain"]) == {"'@di"}
    todo.assign(label=["Sit", "", "walk", "sit"]).to_csv("todo.csv", index=False)
    assert " 3 labelled" in run("adapt model.keras =1+1.csv --intervals todo.csv -o a.keras").stderr


def test_a_second_round_suggests_other_stretches(run):
    todo = table(run("suggest model.keras new.csv -n 4"))
    todo.assign(label="sit").to_csv("todo.csv", index=False)
    run("adapt model.keras new.csv --intervals todo*.csv --proportions Walk=70%,sit=.3 -o a.keras")
    second = table(run("suggest a.keras new.csv -n 16"))
    assert sorted([*todo["start_s"], *second["start_s"]]) == list(range(20))
    run("adapt model.keras new.csv -o all.keras")
    assert "None is left" in run("suggest all.keras new.csv", 1).stderr


def test_proportions_take_percentages_and_other_spellings():
    assert options.parse_class_values("Walk=70%, 2.0=0.3", [2, "walk"]) == {"walk": 0.7, 2: 0.3}


@pytest.mark.parametrize("name", pond_keras.models.ZOO)
def test_every_default_passes_as_a_setting(name):
    defaults = pond_keras.models.ZOO[name]().get_config() | {"augmentation": 1}
    if "backbone" in defaults:
        defaults["backbone"] = "conv"
    pairs = [f"{key}={json.dumps(value)}" for key, value in defaults.items()]
    assert options.method_and_settings(name.lower(), pairs)[1] == defaults


def test_evaluate_knows_training_files_without_their_names(run):
    logs.frame(1).to_csv("copy.csv", index=False)
    assert "trained on some or all" in run("evaluate model.keras copy.csv").stdout
    assert "trained on" not in run("evaluate model.keras new.csv --overwrite").stdout


def test_evaluate_leaves_out_what_adapted_the_model(run):
    Path("few.csv").write_text("start,end,label\n2,3,sit\n12,13,walk\n")
    run("adapt model.keras new.csv --intervals few.csv -o new.keras")
    shutil.copy("new.csv", "renamed.csv")
    said = run("evaluate new.keras renamed.csv").stdout
    assert "on 32 windows" in said and "overlap the 2 whose labels were used to adapt: 6" in said
    said = run("evaluate new.keras new.csv --intervals few.csv --overwrite").stdout
    assert "no unused labels" in said and "Macro-F1" not in Path("report.html").read_text()


def test_adapt_accepts_files_in_two_units_and_predict_warns_only_of_a_new_one(run):
    log = logs.frame(5, ("sit", "walk") * 2)
    log.to_csv("g.csv", index=False)
    log.assign(**log[logs.CHANNELS] * 1000).to_csv("mg.csv", index=False)
    run("adapt model.keras g.csv -o g.npz --keep-labels 0")
    assert "Run adapt" in run("predict model.keras mg.csv --profile g.npz").stderr
    output = run("adapt model.keras g.csv mg.csv -o both.npz --keep-labels 0").stdout
    assert "Mounting 2 starts at 0.0 s in mg.csv." in output
    results = [run(f"predict model.keras {unit}.csv --profile both.npz") for unit in ("g", "mg")]
    assert "Run adapt" not in results[1].stderr
    assert np.mean(table(results[0])["class"] == table(results[1])["class"]) > 0.95


def test_evaluate_estimates_without_labels(run):
    logs.frame().drop(columns="label").to_csv("bare.csv", index=False)
    said = run("evaluate model.keras bare.csv --sources logs/{domain}.csv --folds 2").stdout
    assert (
        said.startswith("Can't tell. An estimate, not a measurement")
        and "2 held-out sources" in said
    )
    assert "Estimate from held-out sources" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict model.keras logs/ann.csv -o new.csv", "new.csv exists. To replace it, pass --ov"),
        ("adapt model.keras new.csv -o model.keras", "would replace the input model.keras"),
        ("train logs --window 1 -o model.keras", "model.keras exists"),
        ("adapt model.keras new.csv -o model.h5", "ends in .keras"),
        ("adapt model.keras new.csv -o a.keras --proportions run=1", "got ['run']"),
        ("predict model.keras new.csv -o logs --overwrite", "not a file"),
        (
            "predict model.keras narrow.csv -o out.csv",
            "narrow.csv, line 1: expected some of ['ax'",
        ),
        ("predict model.keras absent.csv", "Found no CSV"),
        ("predict new.csv model.keras", "new.csv is damaged"),
        ("predict model.keras", "Missing argument"),
        ("suggest model.keras new.csv -n 21", "1 to 20 windows"),
        ("inspect untimed.csv", "Name it with --time, or pass --rate."),
        ("train untimed.csv --rate 20 --window 1 -o a.keras", "with --label or --intervals"),
        ("train logs --window 1 -o a.keras -m PND", "among ['"),
        ("train logs --window 1 -o a.keras --set step=1", "got 'step'"),
        ("train logs --window 1 -o a.keras --set moe=no", "true or false"),
        ("train logs --window 1 -o a.keras --set epochs=1.5", "a whole number or null, got 1.5."),
        ("train logs --window 1 -o a.keras --set experts=conv", 'a JSON list, got "conv".'),
        ("train logs --window 1 -o a.keras --set backbone=cnv", "got 'cnv'"),
        ("train logs --window 1 -o a.keras -m SourceOnly --target new.csv", "reads no target"),
        ("predict model.keras new.csv --stride 0", "stride to be positive"),
        ("adapt model.keras new.csv -o a.keras --proportions walk=most", "such as walk=0.7"),
        ("adapt model.keras new.csv -o a.keras --proportions walk=1,Walk=2", "each class once"),
        (
            "adapt model.keras new.csv -o a.keras --intervals short.csv",
            "No window of 1 s lies within an interval, so none has a label. A window starts every "
            "0.5 s. Label longer stretches, or lower --stride or --purity.",
        ),
        (
            "adapt model.keras logs/{domain}.csv -o a.keras --intervals ann.csv --only bo",
            "no window of bo",
        ),
        ("train logs --window 1 -o a.keras --keep-labels 1", "need a --target"),
        ("train logs --window 1 -o new.csv/a.keras", "not a writable directory"),
        ("export model.keras -o a.pb", ".onnx or .tflite"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, line, cause):
    logs.frame().rename(columns=lambda name: name.lstrip("a")).to_csv("narrow.csv", index=False)
    logs.frame()[logs.CHANNELS].to_csv("untimed.csv", index=False)
    Path("short.csv").write_text("start,end,label\n2.2,3.3,sit\n")
    Path("ann.csv").write_text("domain,start,end,label\nann,2,3,sit\n")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = contents()
    result = run(line, 2 if "Missing" in cause else 1)
    *earlier, last = result.stderr.splitlines()
    assert last.startswith("Error: ") and cause in last and len(last) < 600
    assert all(each.startswith(("Sources: ", "Target: ")) for each in earlier)
    assert contents() == before


def test_arguments_become_flags_but_paths_stay():
    said = "In a/domain=3/x.csv pass time=False and rate=, time_unit='s' or dayfirst=False."
    assert as_flags("Pass rename={'*acc': 'acc'}.") == "Pass --rename *acc=acc."
    assert as_flags(said) == (
        "In a/domain=3/x.csv pass --time none and --rate, --time-unit 's' or --no-dayfirst."
    )


def test_a_missing_backend_is_one_line():
    script = """
import sys
sys.modules["tensorflow"] = None
sys.argv, sys.stderr = ["pond-keras", "benchmark", "-m", "POND"], sys.stdout
from pond_keras.cli.main import main
try:
    main()
except SystemExit as exit:
    assert exit.code == 1
"""
    (line,) = tiny.python("-c", script, KERAS_BACKEND="tensorflow").splitlines()
    assert line.startswith("Error: Keras is set to run on tensorflow")


def test_predict_with_threshold_predicts_class_where_its_probability_reaches_it(run):
    probabilities = table(run("predict model.keras new.csv --every-class"))["p_walk"]
    threshold = np.unique(probabilities)[-3] - 5e-5
    actual = table(run(f"predict model.keras new.csv --threshold Walk={threshold}"))
    assert list(actual["class"] == "walk") == list(probabilities >= threshold)


def test_evaluate_with_sensitivity_prints_class_scores_and_skips_calibration_windows(run):
    logs.frame(7, offset=0.5).to_csv("other.csv", index=False)
    command = "evaluate model.keras new.csv --sensitivity walk=80% --overwrite --calibration"
    result = run(f"{command} other.csv")
    assert "The threshold of walk is" in result.stderr and "on 38 windows" in result.stdout
    assert re.search(r"walk( +[01]\.\d{3}){3} +\d+ / 1 +[\d.]+ / 10\.0", result.stdout)
    assert "Episodes and total time" in Path("report.html").read_text(encoding="utf-8")
    assert "thresholds were estimated from: 19." in run(f"{command} new.csv").stdout


def test_timeline_with_sensitivity_equals_timeline_with_estimated_threshold(run):
    command = "timeline model.keras new.csv"
    result = run(f"{command} --sensitivity walk=0.1 --calibration new.csv")
    threshold = re.search(r"The threshold of walk is ([\d.e-]+),", result.stderr)[1]
    assert run(f"{command} --threshold walk={threshold}").stdout == result.stdout
    assert set(table(run(f"{command} --threshold walk=0"))["class"]) <= {"walk", ""}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--threshold 0.2", "Expected --threshold such as"),
        ("--threshold swim=0.2", "labels in --threshold to be among"),
        ("--threshold walk=20", "--threshold['walk'] to be from 0 to 1, got 20"),
        ("--sensitivity walk=0.9", "needs --calibration"),
        ("--calibration new.csv", "need --sensitivity"),
        ("--threshold sit=0.2 --sensitivity sit=0.9 --calibration new.csv", "['sit'] in both"),
        ("--sensitivity sit=0.99 --calibration new.csv", "at least 99 labelled windows"),
        ("--sensitivity sit=0.5 --calibration logs/bo.csv -o logs/bo.csv --overwrite", "input"),
    ],
)
def test_predict_rejects_invalid_threshold_options(run, arguments, message):
    assert message in run(f"predict model.keras new.csv {arguments}", 1).stderr
