"""The EEG and bearing examples run, and simulate the signals that they describe."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
from scipy import signal

from pond_keras import load_model, models

pytestmark = pytest.mark.one_backend


def load_example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}_pond.py"))


@pytest.fixture
def run_example(monkeypatch, tmp_path, capsys):
    """Runs an example with a tiny POND, and returns its output and its saved model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pond_keras.training.planning._MIN_STEPS_PER_EPOCH", 2)
    model, fit = tiny.model("POND"), models.POND.fit
    monkeypatch.setattr(models.POND, "fit", lambda self, x, **_: fit(self, x, **tiny.BRIEF))

    def run(name, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(models, "POND", lambda seed: model)
            patch.setattr(sys, "argv", [name, *arguments])
            load_example(name)["main"]()
        return capsys.readouterr().out, load_model(f"{name}_pond.keras")

    return run


@pytest.mark.parametrize(("name", "sources"), [("eeg", [1, 2]), ("bearing", [1200, 1400])])
def test_main_prints_three_scores_and_saves_model_for_simulated_data(run_example, name, sources):
    output, model = run_example(name, "--sources", *map(str, sources))
    assert re.search(r"POND, unadapted +0 .*\nPOND +0 .*\nPOND +10 ", output)
    assert model.source_names == sources and model.is_adapted


@pytest.mark.parametrize("name", ["eeg", "bearing"])
def test_main_trains_on_other_domains_of_npz_file(run_example, name):
    windows = tiny.windows({1: 24, 2: 24, 3: 24})
    np.savez(
        "own.npz", x=windows.x, y=windows.y, domain=windows.domain, test=np.arange(72) % 4 == 0
    )
    output, model = run_example(name, "--data", "own.npz", "--target", "2")
    assert "target 2," in output and model.source_names == [1, 3]


def test_simulate_eeg_adds_power_at_flicker_frequency():
    windows = load_example("eeg")["simulate_eeg"]("flicker", np.random.default_rng(0))
    frequencies, power = signal.periodogram(windows.x, windows.rate, axis=1)
    flicker, rest = (power[windows.y == label].mean(axis=(0, 2)) for label in ("17 Hz", "rest"))
    assert frequencies[np.argmax(flicker / rest)] == 17


@pytest.mark.parametrize("shaft_hz", [20, 30])
def test_simulate_recording_puts_envelope_peak_at_fault_order_times_shaft_speed(shaft_hz):
    example = load_example("bearing")
    x = example["simulate_recording"]("outer race", shaft_hz, np.random.default_rng(0))
    frequencies, power = signal.welch(np.abs(signal.hilbert(x)), example["RATE"], nperseg=12_000)
    assert frequencies[power.argmax()] == pytest.approx(3.585 * shaft_hz, abs=1)
