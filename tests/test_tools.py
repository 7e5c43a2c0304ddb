import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.one_backend

TOOLS = Path(__file__).parents[1] / "tools"


def run_gpu_tool(monkeypatch, out, devices, failures=0):
    """The tool's exit code, with stand-ins for the processes that it starts."""

    def run(command, env, **_):
        if "pytest" in command:
            return SimpleNamespace(returncode=failures, stdout=f"...\n{3 - failures} passed\n")
        timed = json.dumps({"name": "DANN", "fit": 1.5, "predict_many": 0.25})
        stdout = devices[env["KERAS_BACKEND"]] if "-c" in command else timed
        return SimpleNamespace(returncode=0, stdout=stdout)

    monkeypatch.setattr("subprocess.run", run)
    monkeypatch.setattr(sys, "argv", ["gpu.py", "--out", str(out), "--backends", *devices])
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(TOOLS / "gpu.py"), run_name="__main__")
    return ended.value.code


@pytest.mark.parametrize("failures", [0, 1])
def test_the_gpu_table_has_only_the_backends_that_saw_one(monkeypatch, tmp_path, failures):
    devices = {"jax": "gpu:0", "torch": "cpu:0"}
    assert run_gpu_tool(monkeypatch, tmp_path / "gpu.md", devices, failures) == failures
    assert (tmp_path / "gpu.md").read_text().splitlines()[2:] == [
        f"| jax | gpu:0 | {3 - failures} passed | DANN | 1.5 s |  | 0.25 s |"
    ]


def test_without_a_gpu_no_table_is_written(monkeypatch, tmp_path):
    assert "No backend sees a GPU" in run_gpu_tool(monkeypatch, tmp_path / "a.md", {"jax": "cpu:0"})
    assert not list(tmp_path.iterdir())


def test_the_api_reference_is_current():
    written = runpy.run_path(str(TOOLS / "api.py"))["page"]()
    assert "#### `Windows.select`" in written and "- `rate`: Samples per second." in written
    current = written == (TOOLS.parent / "docs" / "api.md").read_text("utf-8")
    assert current, "Run: python tools/api.py"
