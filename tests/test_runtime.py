import copy
import io
import shlex
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import keras
import logs
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import tiny
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from pond_keras import Windows, datasets, export_metadata, workflow
from pond_keras.cli.main import app
from pond_keras.runtime import Classifier

pytestmark = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="Export needs TensorFlow"
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Three sources, and a target who also runs."""
    directory = tmp_path_factory.mktemp("runtime")
    logs.write_sources(directory / "sources", seconds=30)
    target = logs.frame(9, ("sit", "walk", "run"), seconds=20, offset=0.2)
    target.to_csv(directory / "di.csv", index=False)
    return directory


@pytest.fixture(scope="module")
def target(directory):
    return datasets.read_recordings(directory / "di.csv", window=1)


def fit_and_export(directory, name):
    model = tiny.model(name, quick=True, **({} if name == "SourceOnly" else {"adapt_rate": 0.0}))
    sources = datasets.read_recordings(f"{directory}/sources/{{domain}}.csv", window=1)
    model.fit(sources, **tiny.BRIEF)
    model.save(directory / f"{name}.keras")
    workflow.export(model, directory / f"{name}.onnx")
    (directory / f"{name}.onnx.json").unlink()
    return model, directory / f"{name}.onnx"


@pytest.fixture(scope="module")
def pond(directory):
    return fit_and_export(directory, "POND")


@pytest.fixture(scope="module")
def adapted(directory):
    return fit_and_export(directory, "Adapted")


@pytest.fixture(params=["pond", "adapted"])
def model_and_export(request):
    model, path = request.getfixturevalue(request.param)
    model.reset_adaptation()
    return model, Classifier(path, threads=2)


def assert_same_outputs(first, second, windows):
    assert (first.class_names, first.findings) == (second.class_names, second.findings)
    assert first.fingerprints == second.fingerprints
    for a, b in zip(first.recognize(windows), second.recognize(windows), strict=True):
        assert_allclose(a, b, atol=5e-3)


def test_estimate_thresholds_and_classify_match_keras_model(model_and_export, target):
    model, served = model_and_export
    expected = model.estimate_thresholds(target, {"walk": 0.5})
    thresholds = served.estimate_thresholds(target, {"walk": 0.5})
    assert thresholds == pytest.approx(expected, abs=5e-3)
    is_detected = served.predict(target)[:, 1] >= thresholds["walk"]
    assert_array_equal(served.classify(target, thresholds=thresholds) == "walk", is_detected)


def test_predict_suggest_and_adapt_match_keras_model(model_and_export, target):
    model, served = model_and_export
    assert_same_outputs(model, served, target)
    assert_array_equal(served.suggest(target, 4), model.suggest(target, 4))
    for each in model_and_export:
        each.adapt(target.keep_labels([0, 25, 45, 50]), target_proportions={"sit": 0.4})
    assert served.is_adapted and served.class_names == ["sit", "walk", "run"]
    assert_same_outputs(model, served, target)
    pd.testing.assert_frame_equal(served.timeline(target), model.timeline(target), atol=5e-3)
    # The two profiles' exemplars round differently, which could break a tie between two bouts.
    samples, served.profile = np.concatenate(target.x), model.profile
    live, expected = (
        [x["class"] for x in each.stream().push(samples)] for each in model_and_export
    )
    assert live == expected and len(live) > 100
    assert served.predict(target[:0]).shape == (0, 3)


def test_profiles_are_interchangeable_with_keras_model(model_and_export, target, tmp_path):
    for giver, taker, labels in [(*model_and_export, [0, 45]), (*model_and_export[::-1], [3, 25])]:
        giver.adapt(target.keep_labels(labels))
        giver.save_profile(tmp_path / "di.npz")
        taker.load_profile(tmp_path / "di.npz")
        assert_same_outputs(giver, taker, target)


def test_adapted_export_runs_as_plain_graph_and_supports_reset(pond, target, tmp_path):
    model, path = pond
    model.adapt(target.keep_labels([0, 25, 45]))
    workflow.export(model, tmp_path / "di.onnx", target)
    session, served = (
        onnxruntime.InferenceSession(tmp_path / "di.onnx"),
        Classifier(tmp_path / "di.onnx"),
    )
    (probabilities,) = session.run(None, {"windows": target.x})
    assert_allclose(probabilities, model.predict(target), atol=1e-3)
    assert_same_outputs(model, served, target)
    served.reset_adaptation()
    assert_same_outputs(served, Classifier(path), target)


def test_with_profile_copies_predict_independently_across_threads(pond, target):
    shared, copies = Classifier(pond[1], threads=2), []
    before = shared.predict(target)
    for seed in range(4):
        copies.append(shared.with_profile())
        copies[-1].adapt(target.keep_labels(3 * seed, seed))
    expected = [classifier.predict(target) for classifier in copies]
    assert not np.allclose(expected[0], expected[1][:, :2], atol=1e-3)

    def serve(request):
        classifier = shared.with_profile(copies[request % 4].profile)
        if request % 10 == 0:
            classifier.adapt(target.keep_labels(3 * (request % 4), request % 4))
        assert_allclose(classifier.predict(target, batch_size=8), expected[request % 4], atol=1e-4)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(serve, range(40)))
    assert_array_equal(shared.predict(target), before)


def test_export_passes_adaptation_config_to_runtime(pond, target, tmp_path):
    model = keras.saving.load_model(pond[1].with_suffix(".keras"))
    model.adaptation = {"max_target_windows": 12}
    workflow.export(model, tmp_path / "model.onnx")
    classifier = Classifier(tmp_path / "model.onnx")
    assert classifier.adaptation == model.adaptation
    with pytest.raises(ValueError, match="1 to 12 windows"):
        classifier.suggest(target, 13)


def test_with_profile_allocates_only_the_profile(pond, target, tmp_path):
    shared = Classifier(pond[1])
    shared.adapt(target)
    shared.save_profile(path := tmp_path / "di.npz")
    tracemalloc.start()
    copies = [shared.with_profile(path) for _ in range(20)]
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert allocated_bytes / len(copies) < path.stat().st_size + 30_000
    assert copies[0]._graph is shared._graph


def test_rejected_call_leaves_classifier_unchanged(pond, adapted, target):
    served, other = Classifier(pond[1]), Classifier(adapted[1])
    served.adapt(target.keep_labels(0))
    before = copy.copy(served)
    for call, message in [
        (lambda: served.adapt(target[:0]), "got none"),
        (lambda: served.adapt(target.x[:, 1:]), "shape"),
        (lambda: served.adapt(target.x * np.nan), "finite"),
        (lambda: served.adapt(target, target_proportions={"fly": 1}), "fly"),
        (lambda: served.with_profile(other.profile), "another"),
        (lambda: served.predict(target, batch_size=0), "batch_size"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert vars(served) == vars(before)
    assert np.isfinite(served.predict(target.x * 1e20)).all()


def test_classifier_matches_channels_by_name(pond, target):
    served = Classifier(pond[1])
    swapped = Windows(target.x[..., ::-1], channels=logs.CHANNELS[::-1])
    assert_array_equal(served.predict(swapped), served.predict(target))


def test_plain_classifier_predicts_and_has_no_adapt(directory, target):
    model, path = fit_and_export(directory, "SourceOnly")
    served = Classifier(path)
    assert_allclose(served.predict(target, batch_size=7), model.predict(target), atol=1e-5)
    assert_array_equal(served.classify(target), model.classify(target))
    pd.testing.assert_frame_equal(served.timeline(target), model.timeline(target), atol=1e-3)
    with pytest.raises(ValueError, match="in the sources' units"):
        served.predict(target.x * 1000)
    assert not hasattr(served, "adapt") and not hasattr(served, "novelty")
    result = CliRunner().invoke(app, ["predict", str(path), "di.csv", "--profile", "di.npz"])
    assert "Only a POND or an Adapted takes a --profile" in result.output


def test_exported_paper_preset_rejects_out_of_range_windows(directory, target):
    model, path = fit_and_export(directory, "paper")
    served = Classifier(path)
    assert_allclose(served.predict(target), model.predict(target), atol=1e-4)
    scaled = Windows(target.x * 1000, origin=target.origin)
    for method in (served.predict, served.classify, served.recognize, served.timeline):
        with pytest.raises(ValueError, match="in the sources' units"):
            method(scaled)


def test_classifier_rejects_damaged_foreign_or_newer_file(pond, tmp_path, monkeypatch):
    content_bytes, bare = pond[1].read_bytes(), onnx.load(pond[1])
    bare.ClearField("metadata_props")
    newer = copy.deepcopy(bare)
    with monkeypatch.context() as patch:
        patch.setattr(export_metadata, "FORMAT_VERSION", 99)
        onnx.helper.set_model_props(newer, export_metadata.encode_metadata(pond[0], None))
    for content, message in [
        (b"", "not an ONNX file"),
        (content_bytes[:-100], "cut short"),
        (
            content_bytes[:-5000] + content_bytes[-5000:-4900].swapcase() + content_bytes[-4900:],
            "damaged",
        ),
        (bare.SerializeToString(), "Export the .keras model again"),
        (newer.SerializeToString(), "format 99"),
    ]:
        (tmp_path / "m.onnx").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            Classifier(tmp_path / "m.onnx")


def test_commands_run_exported_model_without_importing_keras(pond, directory, tmp_path):
    lines = [
        f"suggest {pond[1]} {directory}/di.csv -o todo.csv",
        f"adapt {pond[1]} {directory}/di.csv --keep-labels 9 -o di.npz",
        f"predict {pond[1]} {directory}/di.csv --profile di.npz -o out.csv",
        f"timeline {pond[1]} {directory}/di.csv --profile di.npz -o bouts.csv",
    ]
    script = f"""
import os, sys
from pond_keras.cli.main import app
os.chdir({str(tmp_path)!r})
print([app(arguments, standalone_mode=False) for arguments in {list(map(shlex.split, lines))}])
print(set(sys.modules) & {{"keras", "tensorflow"}})
"""
    assert tiny.python("-c", script).splitlines()[-2:] == [str([None] * 4), "set()"]
    arguments = f"predict {directory}/POND.keras {directory}/di.csv --profile {tmp_path}/di.npz"
    expected = pd.read_csv(io.StringIO(CliRunner().invoke(app, shlex.split(arguments)).stdout))
    assert "run" in set(expected["class"])
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected, atol=5e-3)


def test_predict_command_recommends_adapt_when_most_windows_are_unknown(pond, tmp_path):
    def get_stderr(factor):
        log = logs.frame(5)
        log[logs.CHANNELS] *= factor
        log.to_csv(tmp_path / "a.csv", index=False)
        return CliRunner().invoke(app, ["predict", str(pond[1]), str(tmp_path / "a.csv")]).stderr

    assert "run adapt" in get_stderr(100) and not get_stderr(1)
