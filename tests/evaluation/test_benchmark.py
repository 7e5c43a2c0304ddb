import json

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from pond_keras import Windows, datasets, evaluation, models
from pond_keras.data import digests
from pond_keras.evaluation import BenchmarkError, Method, Scenario
from pond_keras.evaluation.benchmarking import jobs
from pond_keras.evaluation.benchmarking.suites import SUITES

pytestmark = pytest.mark.one_backend

DATA = datasets.synthetic(windows=24, length=16, shift="rotation", noise=1.0)
SCENARIOS = evaluation.pair(DATA, [([0, 1], [2, 3])])


def backbone(seed=0):
    x = keras.Input((16, 3))
    convolution = keras.layers.Conv1D(4, 3, kernel_initializer=keras.initializers.HeNormal(seed))
    return keras.Model(x, keras.ops.abs(convolution(x)))


def tiny(model, **settings):
    return Method(model, **{"label": model, "backbone": backbone(), "epochs": 1, **settings})


def run(methods, path=None, scenarios=SCENARIOS, **options):
    return evaluation.benchmark(methods, scenarios, path, verbose=False, **options)


def untimed(rows):
    return [{k: v for k, v in row.items() if "seconds" not in k} for row in rows]


@pytest.fixture(autouse=True)
def fits(monkeypatch):
    """Shortens an epoch to three steps, and lists each `fit`'s model and target."""
    calls, fit = [], models.AdaptationModel.fit

    def short(self, *args, **kwargs):
        calls.append((type(self).__name__, kwargs.get("target")))
        return fit(self, *args, **kwargs, steps_per_epoch=3)

    monkeypatch.setattr(models.AdaptationModel, "fit", short)
    return calls


def test_a_row_equals_the_run_done_by_hand(tmp_path):
    method, path = tiny("FineTune", adapt_steps=20, adapt_rate=0.1), tmp_path / "new" / "r.jsonl"
    rows = run([method], path, labels=[0, 6], seeds=[5])
    model, test = method.build("own", 5), DATA.test.select(3)
    model.fit(DATA.train.select(0, 1), verbose=0)
    before = f1_score(test.y, model.classify(test), average="macro")
    model.adapt(DATA.train.select(3).keep_labels(6, seed=5))
    after = f1_score(test.y, model.classify(test), average="macro")

    assert before != after
    assert [row["macro_f1"] for row in rows[2:]] == pytest.approx([before, after], abs=1e-5)
    assert rows[3]["unadapted"]["macro_f1"] == pytest.approx(before, abs=1e-5)
    expected = {"format": 2, "sources": [0, 1], "target": 3, "seed": 5, "labels_used": 6}
    assert rows[3].items() >= (expected | {"steps": 3, "adapt_steps": 20}).items()
    assert rows[3]["backend"] == keras.backend.backend()
    assert rows[3]["settings"]["batch_size"] == model.batch_size
    assert evaluation.read_results(path) == rows
    assert "/" not in path.read_text()


def test_training_is_shared_wherever_the_method_allows(fits):
    methods = [tiny("SourceOnly"), tiny("FineTune", adapt_steps=1), tiny("TargetOnly")]
    rows = run(methods, labels=[0, 5], seeds=[0, 1])
    names = [name for name, _ in fits]
    assert names == ["SourceOnly"] * 2 + ["FineTune"] * 2 + ["TargetOnly"] * 4
    assert [(row["model"], row["labels_used"]) for row in rows] == (
        [("SourceOnly", 0)] * 4 + [("FineTune", 0), ("FineTune", 5)] * 4 + [("TargetOnly", 5)] * 4
    )
    seed_0, _, seed_1, _ = (target.labelled for _, target in fits[4:])
    assert seed_0.sum() == seed_1.sum() == 5 and (seed_0 != seed_1).any()


def test_resuming_after_a_kill_gives_the_uninterrupted_results(tmp_path, fits):
    method, path = tiny("FineTune", adapt_steps=2), tmp_path / "r.jsonl"
    whole = run([method], path, labels=[4], seeds=[0, 1])
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:3]) + lines[3][:40])
    fits.clear()
    resumed = run([tiny("FineTune", adapt_steps=2)], path, labels=[4], seeds=[0, 1])
    assert len(fits) == 1 and untimed(resumed) == untimed(whole)
    assert [json.loads(line) for line in path.read_text().splitlines()] == resumed


def test_other_settings_weights_or_data_are_other_runs_and_another_label_is_not(tmp_path, fits):
    path, (first, _) = tmp_path / "r.jsonl", SCENARIOS
    scaled = Scenario("own", first.sources, first.target, Windows(2 * first.test.x, first.test.y))
    for method, scenario, trainings in [
        (tiny("SourceOnly"), first, 1),
        (tiny("SourceOnly", label="renamed", batch_size=np.int64(64)), first, 1),
        (tiny("SourceOnly", learning_rate=0.1), first, 2),
        (tiny("SourceOnly", backbone=backbone(seed=1)), first, 3),
        (tiny("SourceOnly"), scaled, 4),
    ]:
        (row,) = run([method], path, [scenario])
        assert (len(fits), row["method"]) == (trainings, method.label)
    assert len(evaluation.summarize(evaluation.read_results(path))) == 4


def test_a_failed_run_loses_no_other(tmp_path):
    first, second = SCENARIOS
    broken = Scenario(
        "own", first.sources, Windows(first.target.x * np.nan, first.target.y), first.test
    )
    methods, path = [tiny("TargetOnly"), tiny("SourceOnly")], tmp_path / "r.jsonl"
    with pytest.raises(
        BenchmarkError, match=r"1 of 4 runs failed.*TargetOnly, seed 0.*NaN"
    ) as info:
        run(methods, path, [broken, second], labels=[5])
    assert len(info.value.rows) == 3 and evaluation.read_results(path) == info.value.rows


def test_a_class_that_the_sources_lack_is_an_error_and_no_usable_label():
    first, _ = SCENARIOS
    sources = first.sources[first.sources.y != "class_2"]
    scenario = Scenario("own", sources, first.target, first.test)
    (row,) = run([tiny("FineTune", adapt_steps=1)], None, [scenario], labels=[1000])
    assert row["labels_used"] == 16 and row["accuracy"] <= 0.667


def test_proportions_go_only_to_the_methods_that_read_them():
    skewed = datasets.synthetic(windows=20, length=16, proportions={2: [0.8, 0.1, 0.1]})
    methods, scenarios = (
        [tiny("SourceOnly"), tiny("CoDATS")],
        evaluation.pair(skewed, [([0, 1], 2)]),
    )
    plain, none, true, noisy = run(methods, None, scenarios, proportion_noise=[None, 0, 0.5])
    assert plain["proportions"] is none["proportions"] is None
    assert true["proportions"] == {"class_0": 0.8, "class_1": 0.1, "class_2": 0.1}
    assert noisy["proportions"] != true["proportions"]
    assert true["calibration_error"] != none["calibration_error"]


@given(st.lists(st.integers(0, 50), min_size=2).filter(any), st.floats(0, 1), st.integers(0, 99))
def test_noise_moves_at_most_its_share_of_the_proportions(counts, noise, seed):
    shares = jobs.noisy_proportions(np.array(counts), noise, seed)
    assert shares.min() >= 0 and shares.sum() == pytest.approx(1)
    assert np.abs(shares - np.array(counts) / sum(counts)).sum() / 2 <= noise + 1e-9


def test_a_worker_on_another_backend_refuses():
    job = jobs.Job(tiny("SourceOnly"), [(SCENARIOS[0], {"data": "own", "backend": "other"})])
    with pytest.raises(ValueError, match="KERAS_BACKEND"):
        list(job)


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        (["PND"], {}, "a model among"),
        (["POND(moe=print())"], {}, "a method such as"),
        (["POND(mooe=False)"], {}, "Can't build POND.*mooe"),
        (["POND(steps='many')"], {}, "Can't build POND"),
        (["POND(preset='paper')"], {}, "paper_own"),
        (["POND(seed=1)"], {}, "in seeds"),
        (["POND", "POND"], {}, "different label"),
        (["TargetOnly"], {}, "needs target labels"),
        ("POND", {}, "methods to be a list"),
        (["POND"], {"seeds": 3}, "seeds to be a list"),
        (["POND"], {"labels": [-1]}, "0 or more"),
        (["POND"], {"proportion_noise": [2]}, "from 0 to 1"),
        (["POND"], {"processes": 0}, "processes"),
    ],
)
def test_bad_input_stops_before_any_work(tmp_path, fits, methods, options, message):
    with pytest.raises(ValueError, match=message):
        run(methods, tmp_path / "r.jsonl", **options)
    assert not fits and not list(tmp_path.iterdir())


def test_the_paper_preset_is_each_data_sets_own():
    method = Method.parse("POND(preset='paper', moe=False)")
    resolved = [method.resolve(data)["settings"] for data in ("har", "wisdm, 2 sources")]
    assert [(each["prompt_length"], each["moe"]) for each in resolved] == [(5, False), (3, False)]


def test_the_suites_have_the_published_sizes():
    everyone = Windows(np.zeros((36, 4, 1)), [0] * 36, range(36))
    data = datasets.Dataset("any", {"train": everyone, "test": everyone})
    sizes = {
        size: {name: len(evaluation.pair(data, pairs)) for name, pairs in suites.items()}
        for size, suites in SUITES.items()
    }
    assert sizes == {
        "full": {"har": 18, "wisdm": 21, "myo": 9, "watch": 5, "hhar": 2, "ssc": 5, "mfd": 3},
        "small": {"har": 5, "wisdm": 3, "myo": 3},
    }
    assert str(evaluation.suite("watch")[0]) == "watch [1, 2, 3, 4, 5] to 6"
    with pytest.raises(ValueError, match="a small suite among"):
        evaluation.suite("watch", "small")


def test_leaving_one_out_of_plain_windows_tests_on_unseen_ones():
    scenarios = evaluation.leave_one_out(DATA.train)
    assert [each.target_name for each in scenarios] == [0, 1, 2, 3]
    for each in scenarios:
        assert len(each.sources) == 72 and each.target_name not in each.sources.domain_names
        assert not set(map(bytes, each.target.x)) & set(map(bytes, each.test.x))
    with pytest.raises(ValueError, match="not sources"):
        evaluation.pair(DATA, [([0, 1], "1")])


def test_a_method_is_named_in_any_case_and_with_hyphens():
    labels = [evaluation.Method.parse(text).label for text in ("dirt-t", "Dirt-T(steps=5)", "pond")]
    assert labels == ["DIRTT", "DIRTT(steps=5)", "POND"]


def test_rows_of_other_code_are_run_again_and_kept_apart(tmp_path, fits, monkeypatch):
    path, source = tmp_path / "r.jsonl", tmp_path / "package" / "model.py"
    source.parent.mkdir()
    monkeypatch.setattr(digests, "_PACKAGE", source.parent)
    for text, trainings in [("rate = 1", 1), ("rate = 1", 1), ("rate = 2", 2)]:
        source.write_text(text)
        digests.digest_package.cache_clear()
        run([tiny("SourceOnly")], path)
        digests.digest_package.cache_clear()
        assert len(fits) == trainings
    assert [line["scenarios"] for line in evaluation.summarize(evaluation.read_results(path))] == [
        2,
        2,
    ]


def test_the_code_of_ones_own_class_counts_too():
    class First(models.SourceOnly):
        def logits(self, x, training=False):
            return super().logits(x, training)

    class Second(models.SourceOnly):
        def logits(self, x, training=False):
            return -super().logits(x, training)

    assert len({digests.digest_code(cls) for cls in (First, Second, models.SourceOnly)}) == 3


def test_a_pooled_score_is_that_of_all_the_test_windows_as_one_set():
    skewed = datasets.synthetic(windows=20, length=16, noise=2, proportions={2: [0.9, 0.1, 0]})
    method = tiny("FineTune")
    rows = run([method], None, evaluation.pair(skewed, [([0, 1], [2, 3])]))
    model, test = method.build("own", 0), skewed.test.select(2, 3)
    model.fit(skewed.train.select(0, 1), verbose=0)
    (line,), (mean,) = evaluation.summarize(rows, pooled=True), evaluation.summarize(rows)
    expected = f1_score(test.y, model.classify(test), average="macro")
    assert line["mean"] == line["unadapted"] == pytest.approx(expected) != mean["mean"]
    (line,) = evaluation.summarize(rows, "accuracy", pooled=True)
    assert line["mean"] == pytest.approx(np.mean(test.y == model.classify(test)))


def test_no_model_is_told_a_targets_recordings():
    scenario = evaluation.suite("watch")[0]
    offer = jobs._offer(scenario, {"labels": 3, "seed": 0, "proportion_noise": None})
    assert offer["target"].origin is None and scenario.target.origin is not None
