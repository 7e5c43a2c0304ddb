import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from pond_keras import backbones, datasets, evaluation, models
from pond_keras.cli.benchmark import _folder, benchmark
from pond_keras.evaluation import Method, analyses, plots

pytestmark = pytest.mark.one_backend

SCENARIOS = evaluation.pair(datasets.synthetic(windows=18, length=32), [([0, 1, 2], 3)], "har")
SHORT = {"router_steps": 1, "prompt_steps": 1, "inner_steps": 1, "adapt_steps": 1}


def tiny(model, preset=None):
    if model == "POND":
        backbone = [backbones.ConvEncoder([4], [3], [2], seed=seed) for seed in (0, 1)]
        return Method(model, preset, model, backbone=backbone, epochs=1, **SHORT)
    return Method(model, preset, model, backbone=backbones.ConvEncoder([4], [3], [2]), epochs=1)


@pytest.fixture(autouse=True)
def short_epochs(monkeypatch):
    fit = models.AdaptationModel.fit
    monkeypatch.setattr(
        models.AdaptationModel, "fit", lambda *args, **kw: fit(*args, **kw, steps_per_epoch=2)
    )


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(benchmark)
    return lambda *args: CliRunner().invoke(app, args, catch_exceptions=False).stdout


def test_the_ablation_tries_every_choice_of_parts_on_the_preset():
    rows = analyses.ablation(SCENARIOS, methods=[tiny("POND", "paper")])
    parts = {
        row["method"]: tuple(row["settings"][x] for x in ("moe", "common_prompt", "generator"))
        for row in rows
    }
    assert len(set(parts.values())) == 8 and parts["POND: MoE + generator"] == (True, False, True)
    assert {(row["labels_used"], row["settings"]["transfer"]) for row in rows} == {(10, "nearest")}
    (axes,) = plots.methods(rows).axes
    assert list(axes.lines[0].get_xdata()) == [row["macro_f1"] for row in rows]
    assert axes.get_yticklabels()[0].get_text() == "POND: none, 10 labels"


def test_the_source_counts_are_nested_and_stay_apart():
    rows = analyses.source_count(SCENARIOS, methods=[tiny("SourceOnly")])
    assert [row["sources"] for row in rows] == [[0], [0, 1], [0, 1, 2]]
    assert len(evaluation.summarize(rows)) == 3
    (axes,) = plots.source_count(rows[::-1]).axes
    assert axes.lines[0].get_xydata().tolist() == [[len(x["sources"]), x["macro_f1"]] for x in rows]
    with pytest.raises(ValueError, match="from 1 to 3"):
        analyses.source_count(SCENARIOS, counts=[4])


def test_the_heat_map_shows_the_cosines_of_the_sources_prompts():
    model = tiny("POND").build("har", seed=0)
    model.fit(SCENARIOS[0].sources, verbose=0)
    prompts = np.zeros(model.source_prompts.shape)
    prompts[:, 0, :2] = [[2, 0], [-1, 0], [3, 4]]
    model.source_prompts.assign(prompts)
    shown = plots.source_discrimination(model).axes[0].images[0].get_array()
    np.testing.assert_allclose(shown, [[1, -1, 0.6], [-1, 1, -0.6], [0.6, -0.6, 1]], atol=1e-3)


def test_caldas_variants_differ_in_what_their_labels_say():
    rows = analyses.calda_variants(SCENARIOS, methods=[tiny("CALDA")])
    settings = {row["method"]: row["settings"] for row in rows}
    assert len({row["settings_digest"] for row in rows}) == 8
    hard = settings["CALDA: cross-source, hard"]
    assert (hard["pairs"], hard["sampling"]) == ("cross", "hard")
    with pytest.raises(ValueError, match="only CALDA"):
        analyses.calda_variants(SCENARIOS, methods=["POND"])


def test_weak_supervision_is_drawn_against_the_score_without_it():
    without, *rows = analyses.weak_supervision(SCENARIOS, methods=[tiny("CoDATS")])
    level, curve = plots.weak_supervision([without, *rows]).axes[0].lines
    assert without["proportions"] is None and level.get_ydata()[0] == without["macro_f1"]
    assert list(curve.get_xdata()) == [0, 0.1, 0.2, 0.4]
    assert list(curve.get_ydata()) == [row["macro_f1"] for row in rows]


def test_the_command_runs_resumes_and_plots(command, tmp_path):
    method = "FineTune(epochs=1, batch_size=8, adapt_steps=1, label='tuned')"
    args = ["-m", method, "--pair", "1-2:3", "--labels", "0,5", "--seeds", "0-1", "--plot", "a.svg"]
    printed = command(*args)
    assert "| watch | tuned  | 5      | 1         | 0, 1  |" in printed and " ± " in printed
    assert "tuned, 5 labels" in (tmp_path / "a.svg").read_text()
    with pytest.raises(FileExistsError, match="overwrite"):
        command(*args)
    assert command(*args, "--overwrite") == printed
    assert len((tmp_path / "results.jsonl").read_text().splitlines()) == 4


def test_the_command_reaches_the_analyses(command, tmp_path):
    args = ["--pair", "1,2:3", "--analysis"]
    printed = command("-m", "SourceOnly(epochs=1, batch_size=8)", *args, "source-count")
    assert "watch, 1 source " in printed and "watch, 2 sources" in printed
    pond = "POND(epochs=1, batch_size=8, router_steps=1, prompt_steps=1, inner_steps=1)"
    command("-m", pond, *args, "discrimination", "--plot", "map.svg")
    assert "Cosine" in (tmp_path / "map.svg").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "a --method"),
        ("--analysis other", "an analysis among"),
        ("--analysis discrimination", "a --plot"),
        ("--analysis discrimination -m DANN --plot a.png", "POND with generators"),
        ("-m POND --seeds 2-0", "numbers such as"),
        ("-m POND --pair 1-5", "pairs such as"),
        ("-m POND --suite tiny", "leave-one-out"),
        ("-m POND --proportion-noise some", "noise levels"),
        ("-m POND --plot results.jsonl", ".png"),
    ],
)
def test_the_command_refuses_bad_input_and_writes_nothing(command, tmp_path, args, message):
    with pytest.raises(ValueError, match=message):
        command(*args.split())
    assert not list(tmp_path.iterdir())


def test_one_data_dir_serves_several_data_sets(tmp_path):
    folders = {"har": "adatime/HAR", "hhar": "adatime/HHAR_SA", "myo": "myo"}
    folders |= {"ssc": "adatime/EEG", "mfd": "adatime/FD"}
    for name, folder in folders.items():
        (own := tmp_path / folder).mkdir(parents=True)
        assert _folder(name, tmp_path) == _folder(name, own) == own
    assert _folder("watch", tmp_path) is None
