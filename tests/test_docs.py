"""Every Python sample of the manual runs, and so does the example."""

import re
import runpy
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import typer

from pond_keras import datasets, models
from pond_keras.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"^pond-keras (\w+)((?:\\\n|[^\n#|])*)", re.MULTILINE)
PRINTED = re.compile(r"^print\(.*\)  # (\d+(?: \d+)+)", re.MULTILINE)
SAMPLE = re.compile(r"(<!-- not run: [^\n]*-->\s*)?```python\n(.*?)```", re.DOTALL)
SAMPLES = {
    page.name: code
    for page in PAGES
    if page.name != "api.md"  # Its samples are only parts of programs.
    if (code := [block for skipped, block in SAMPLE.findall(page.read_text()) if not skipped])
}

pytestmark = pytest.mark.one_backend


@pytest.fixture(autouse=True)
def brief_training(monkeypatch, tmp_path):
    """Cuts every stage to a few steps, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    fit = models.AdaptationModel.fit

    def brief_fit(self, *args, **kwargs):
        for name in list(vars(self)):
            if name.endswith("_steps"):
                setattr(self, name, min(getattr(self, name), 2))
        return fit(self, *args, **kwargs | {"epochs": 1, "steps_per_epoch": 2})

    monkeypatch.setattr(models.AdaptationModel, "fit", brief_fit)


@pytest.mark.parametrize("page", SAMPLES)
def test_the_samples_run_print_what_they_say_and_leave_working_models(page, capsys):
    scope = {"__name__": "sample"}
    for block in SAMPLES[page]:
        exec(compile(block, page, "exec"), scope)
        printed = capsys.readouterr().out.splitlines()
        assert set(PRINTED.findall(block)) <= set(printed)
    for model in scope.values():
        if isinstance(model, models.AdaptationModel) and model.built:
            x = np.random.default_rng(0).normal(size=(2, model.schema.length, model.schema.width))
            assert model.predict(x).sum(axis=1) == pytest.approx([1, 1], abs=0.01)


def test_the_commands_that_the_manual_shows_exist_with_their_options():
    commands = typer.main.get_command(app).commands
    shown = [line for page in PAGES for line in COMMAND.findall(page.read_text())]
    for name, rest in shown:
        known = {flag for each in commands[name].params for flag in each.opts + each.secondary_opts}
        assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= {*known, "--help"}, name + rest
    listed = re.findall(r"^\| `(\w+)\b.*`.*\|.*\|.*\|", (ROOT / "docs/cli.md").read_text(), re.M)
    assert shown and set(listed) >= set(commands)


def test_links_lead_to_files():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_the_example_prints_both_scores_and_saves_the_model(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["har_pond.py", "--sources", "1-2,4", "--target", "7"])
    runpy.run_path(str(ROOT / "examples" / "har_pond.py"), run_name="__main__")
    printed = capsys.readouterr().out
    model = keras.saving.load_model("pond.keras")
    score = model.evaluate(datasets.load("watch").test.select(7), return_dict=True)["macro_f1"]
    assert model.source_names == [1, 2, 4]
    assert re.search(rf"POND, unadapted +0 .*\nPOND +10 .* {score:.3f}\nsensor turned", printed)
