import dataclasses
import re
from inspect import signature

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from pond_keras.cli.inspecting import inspect
from pond_keras.cli.messages import OneLineErrors
from pond_keras.cli.options import LabelledReading
from pond_keras.datasets import inspect_recordings, read_recordings

pytestmark = pytest.mark.one_backend


def test_a_clean_log_has_no_findings(log, save):
    inspection = inspect_recordings(save(log))
    assert inspection.channels == ["ax", "ay"]
    assert not inspection.report.remarks()
    for domain in inspection.domains:
        assert (domain.rows, domain.seconds, domain.rates, domain.gaps) == (400, 8, [50], 0)
        assert domain.classes == {"walk": 200, "sit": 200}
        assert not domain.stuck and not domain.unit_factors


def test_finds_each_fault_in_its_own_domain(log, save):
    one = log[:400]
    faulty = [
        one.assign(subject="gap").drop(range(100, 200)),
        one.assign(subject="slow", activity=None)[::2],
        one.assign(subject="stuck", ay=1.0),
        one.assign(subject="unit", ax=one.ax * 9.81, ay=one.ay * 9.81),
    ]
    found = {d.name: d for d in inspect_recordings(save(pd.concat([log, *faulty]))).domains}
    assert (found["gap"].gaps, found["gap"].longest_gap) == (1, 2)
    assert (found["slow"].rates, found["slow"].unlabelled) == ([25], 200)
    assert {name: d.stuck for name, d in found.items() if d.stuck} == {"stuck": {"ay": 8}}
    assert [name for name, d in found.items() if d.unit_factors] == ["unit"]
    assert found["unit"].unit_factors == {"ax": 9.81, "ay": 9.81}


def test_the_command_shows_its_guesses_and_the_options_that_settle_them(signal, save):
    app = typer.Typer(cls=OneLineErrors)
    app.command()(inspect)
    app.callback()(lambda: None)

    def run(*flags):
        return CliRunner().invoke(app, ["inspect", str(path), *flags])

    saved = signal.assign(time=np.arange(300) * 20, Battery=90, label="sit")
    path = save(saved, header=False)
    assert "with --columns, and pass over other lines with --skip-rows" in run().stderr
    named = ["--columns", ",".join(saved)]
    refused = run(*named)
    assert "--time-unit" in refused.stderr and re.search(r"label +label +its name", refused.stdout)
    said = run(*named, "--window", "1").stdout
    assert re.search(r"time +time in ms +its name", said)
    assert re.search(r"Battery +ignored +it is named like a battery level", said)
    settling = said.splitlines()[-1].partition("pass: ")[2].split()
    assert settling == ["--channels", "x,y,z", "--time-unit", "ms"]
    assert "guessed" not in run(*named, *settling).stdout
    assert "Channels: ax, y" in run(*named, "--time-unit", "1/1000", "--rename", "x=ax").stdout


def test_the_commands_have_every_option():
    flags = {field.name for field in dataclasses.fields(LabelledReading)}
    own = {"path", "window", "stride", "rate", "channels", "progress"}
    assert set(signature(read_recordings).parameters) == flags | own
    given = LabelledReading(interval_columns="start=Von, label=Was", interval_unit="rows").options()
    assert given["interval_columns"] == {"start": "Von", "label": "Was"}
    assert given["interval_unit"] == "rows"
