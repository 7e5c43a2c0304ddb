import dataclasses
from html.parser import HTMLParser

import keras
import logs
import numpy as np
import pytest
import scripted
import tiny
from sklearn import metrics

from pond_keras import Windows, datasets, evaluation, load_model, models
from pond_keras.data.fingerprints import (
    compute_fingerprints,
    match_fingerprints,
    sample_fingerprints,
)
from pond_keras.evaluation.held_out import source_folds, untrained

pytestmark = pytest.mark.one_backend

SOURCES = tiny.windows({1: 18, 2: 18, 3: 18})
TARGET = tiny.windows({4: 30}, seed=1)


@pytest.mark.parametrize("channels", [1, 6])
def test_marks_find_the_windows_that_overlap(channels):
    signal = np.random.default_rng(0).normal(size=(2000, channels))
    signal[1000:1020] = 0
    starts = np.arange(0, 1900, 50)
    windows = Windows(np.stack([signal[start : start + 100] for start in starts]))
    known = compute_fingerprints(Windows(np.stack([signal[200:300], signal[1000:1100]])))
    assert starts[match_fingerprints(windows, known)].tolist() == [150, 200, 250, 950, 1000, 1050]


@pytest.mark.parametrize("name", ["POND", "FineTune"])
def test_scores_are_of_both_states_and_of_unread_labels(name):
    model = tiny.model(name, adapt_rate=0.3)
    model.fit(SOURCES, **tiny.BRIEF)
    before = model.predict(TARGET)
    assert list(evaluation.assess(model, TARGET).scores) == ["model"]
    model.adapt(TARGET.keep_labels(range(10, 20)))
    model.adapt(TARGET.keep_labels(range(6)))
    after = model.predict(TARGET)
    result = evaluation.assess(model, TARGET)
    np.testing.assert_allclose(result.probabilities["unadapted"], before, atol=1e-6)
    np.testing.assert_array_equal(model.predict(TARGET), after)
    assert result.scored.tolist() == [False] * 6 + [True] * 24
    true, said, scores = TARGET.y[6:], model.classify(TARGET)[6:], result.scores["model"]
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(true, said, average="macro"))
    np.testing.assert_array_equal(scores.confusion, metrics.confusion_matrix(true, said))
    np.testing.assert_allclose(
        scores.per_class["recall"], metrics.recall_score(true, said, average=None)
    )
    assert len(model.fingerprints.target) == 6
    model.reset_adaptation()
    assert evaluation.assess(model, TARGET).scored.all()


def test_what_may_flatter_the_scores_is_said():
    model = tiny.model("FineTune")
    model.fit(SOURCES, target=Windows(np.ones((1, 19, 3)), ["sit"]), **tiny.BRIEF)
    notes = " ".join(evaluation.assess(model, SOURCES.select(2)).notes)
    assert "trained on some or all" in notes and "too nearly constant" in notes
    notes = " ".join(evaluation.assess(model, tiny.windows({2: 9}, seed=5)).notes)
    assert "trained on domains named [2]" in notes


def test_the_sources_of_every_fit_are_known_under_any_name(tmp_path):
    first, second, new = (tiny.windows({0: 9}, seed=seed) for seed in range(3))
    model = tiny.model("FineTune")
    for sources in (first, second, second):
        model.fit(sources, **tiny.BRIEF)
    model.reset_adaptation()
    model.save(tmp_path / "model.keras")
    model = load_model(tmp_path / "model.keras")
    assert len(model.fingerprints.sources) == 18
    for sources in (first, second):
        renamed = Windows(sources.x, sources.y, "di")
        assert "trained on some or all" in " ".join(evaluation.assess(model, renamed).notes)
    assert "trained on" not in " ".join(evaluation.assess(model, new).notes)


def test_the_sample_of_marks_is_small_and_misses_no_source():
    windows = tiny.windows({1: 1000, 2: 1, 3: 1000})
    known = sample_fingerprints(windows)
    assert len(known) <= 128 and windows[match_fingerprints(windows, known)].domain_names == [
        1,
        2,
        3,
    ]
    assert len(sample_fingerprints(tiny.windows(dict.fromkeys(range(200), 2)))) == 128


def test_a_fold_keeps_its_source_out_of_training_and_its_test_out_of_adapting():
    sources = SOURCES.with_labels(["swim", *SOURCES.y[1:]])
    folds = source_folds(sources, labels=4)
    assert [fold.name for fold in folds] == [1, 2, 3]
    for fold in folds:
        assert fold.name not in fold.sources.domain_names
        assert fold.target.domain_names == fold.test.domain_names == [fold.name]
        assert (
            fold.target.labelled.sum() == 4
            and not match_fingerprints(fold.test, compute_fingerprints(fold.target)).any()
        )
        assert set(fold.target.class_names + fold.test.class_names) <= set(fold.sources.class_names)
    with pytest.raises(ValueError, match="two or more labelled sources"):
        source_folds(SOURCES.select(1))


@pytest.mark.parametrize("name", ["FineTune", "DeepCORAL"])
def test_the_estimate_equals_training_by_hand(name, monkeypatch):
    monkeypatch.setattr("pond_keras.training.planning._MIN_STEPS_PER_EPOCH", 2)
    estimate = evaluation.estimate_gain(tiny.model(name), SOURCES, labels=99, folds=1)
    (fold,) = source_folds(SOURCES, labels=99, folds=1)
    adapted, plain = tiny.model(name), tiny.model("SourceOnly")
    adapted.fit(fold.sources, target=fold.target, verbose=0)
    plain.fit(fold.sources, verbose=0)
    assert estimate.adapted == {fold.name: fold.score(adapted)}
    assert estimate.unadapted == {fold.name: fold.score(plain)}
    assert estimate.labels == {fold.name: len(fold.target) if name == "FineTune" else 0}


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        ({1: 1}, "1 label changed macro-F1 by +0.000 on 1 held-out source."),
        ({1: 51, 2: 48}, "48 to 51 labels changed macro-F1 by +0.000 on average over 2 held-out s"),
    ],
)
def test_the_verdict_counts_labels_and_sources(labels, said):
    scores = dict.fromkeys(labels, 0.5)
    estimate = evaluation.Estimate(labels, scores, scores)
    result = evaluation.Assessment("POND", [], TARGET, ~TARGET.labelled, {}, {}, [], estimate)
    assert f"adapting with {said}" in result.verdict


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_adapted_is_held_out_only_if_its_classifier_can_be_trained_again():
    model = tiny.model("Adapted")
    model.fit(SOURCES, **tiny.BRIEF)
    fresh = untrained(model)
    assert not fresh.classifier.built and fresh.classifier.epochs == 1
    assert len(evaluation.estimate_gain(model, SOURCES, folds=1).gains) == 1
    own = keras.Sequential([keras.Input((19, 3)), keras.layers.Flatten(), keras.layers.Dense(3)])
    with pytest.raises(ValueError, match="its classifier is your own"):
        evaluation.estimate_gain(models.Adapted(own), SOURCES)


def test_the_page_stands_alone_and_shows_names_as_text(tmp_path):
    classes, source = ("<script>a</script>", 'a"><img src=x>'), "<b onclick=x>"
    model = logs.trained("POND", logs.write_sources(tmp_path, (source, "bo"), classes=classes))
    log = logs.frame(classes=classes, seconds=5)
    log["time"] += (log["time"] >= 5) * 10
    log.to_csv(tmp_path / "<u>.csv", index=False)
    target = datasets.read_recordings(tmp_path / "<u>.csv", window=1)
    model.adapt(target.keep_labels(2))
    evaluation.write_report(evaluation.assess(model, target), tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert all(name in page.text for name in (*classes, source, "<u>.csv", "Nearest sources"))
    assert not {tag for tag, _ in page.tags} & {"script", "img", "b", "u", "link"}
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.tags)
    assert [a["d"].count("M") for tag, a in page.tags if tag == "path"][:5] == [2, 2, 2, 1, 1]


def test_plain_arrays_get_a_page_too(tmp_path):
    model = tiny.model("SourceOnly")
    model.fit(SOURCES, **tiny.BRIEF)
    evaluation.write_report(evaluation.assess(model, TARGET), tmp_path / "report.html")
    text = Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
    assert (
        "30\N{NO-BREAK SPACE}windows" in text
        and "keeps no unadapted state" in text
        and "nan" not in text
    )


def test_a_label_that_the_model_lacks_counts_as_unknown():
    model = tiny.model("POND")
    model.fit(SOURCES, **tiny.BRIEF)
    x = np.concatenate([TARGET.x, np.full((4, 19, 3), 50) + 30 * TARGET.x[:4]])
    result = evaluation.assess(model, Windows(x, [*TARGET.y, "swim", "swim", "row", "row"]))
    true = [*TARGET.y, *"????"]
    said = np.where(model.novelty(x) >= 0.5, "?", model.classify(x))
    scores = result.scores["model"]
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(true, said, average="macro"))
    assert scores.confusion[-1].tolist() == [0, 0, 0, 4]
    assert "lacks ['row', 'swim'], so those labels count as unknown." in " ".join(result.notes)


@pytest.mark.parametrize("name", ["POND", "Adapted"])
def test_a_new_class_and_a_missing_channel_are_scored_in_both_states(name, tmp_path):
    sources = Windows(SOURCES.x, SOURCES.y, SOURCES.domain, channels="abc")
    model = tiny.model(name)
    model.fit(sources, **tiny.BRIEF)
    wide = tiny.windows({4: 48}, (*tiny.CLASSES, "swim"), seed=1)
    target = Windows(wide.x[..., [2, 0]], wide.y, channels="ca")
    before = model.predict(target)
    model.adapt(target.keep_labels(range(8)))
    after, result = model.predict(target), evaluation.assess(model, target)
    np.testing.assert_array_equal(model.predict(target), after)
    np.testing.assert_allclose(result.probabilities["unadapted"][:, :3], before, atol=1e-6)
    assert result.scores["unadapted"].per_class["recall"][3] == 0
    assert result.scores["model"].confusion[3].sum() == 10 and len(model.fingerprints.target) == 8
    evaluation.write_report(result, tmp_path / "report.html")
    text = Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
    assert model.findings and all(finding in text for finding in model.findings)


def scripted_result(before, after, classes=scripted.CLASSES, **more):
    """Of 60 windows of two classes, each model gets its first few wrong."""
    windows = scripted.create_windows(scripted.create_signal("rs" * 30), y=classes[:2] * 30)
    wrong = {"unadapted": before, "model": after}
    said = {key: np.eye(3)[(np.arange(60) + (np.arange(60) < n)) % 2] for key, n in wrong.items()}
    return evaluation.Assessment("POND", classes, windows, windows.labelled, said, {}, [], **more)


@pytest.mark.parametrize(
    ("before", "after", "answer"),
    [(50, 0, "Yes"), (0, 50, "No. It is worse"), (9, 9, "No"), (6, 0, "Can't tell")],
)
def test_the_verdict_answers_the_title(before, after, answer):
    verdict = scripted_result(before, after).verdict
    assert verdict.startswith(f"{answer}. Macro-F1 is") and "95% interval" in verdict


def test_verdict_names_insignificant_loss_and_classes_with_lower_auc():
    assert "Macro-F1 is worse, but that may be chance." in scripted_result(0, 4).verdict
    result = scripted_result(0, 30)
    assert result.answer == "No"
    assert "The AUC is worse for run (0.500, against 1.000), sit" in result.verdict
    assert "worse" not in scripted_result(30, 0).verdict + scripted_result(9, 9).verdict


def test_evaluate_per_class_equals_assess_class_scores():
    model = tiny.model("SourceOnly")
    model.fit(SOURCES, **tiny.BRIEF)
    actual = model.evaluate(TARGET, verbose=0, per_class=True)["per_class"]
    np.testing.assert_equal(actual, evaluation.assess(model, TARGET).class_scores)
    expected = metrics.roc_auc_score(TARGET.y == model.class_names[1], model.predict(TARGET)[:, 1])
    assert actual[model.class_names[1]]["auc"] == pytest.approx(expected)


def test_long_names_stay_in_their_place_and_a_negative_cosine_has_no_bar(page, tmp_path):
    result = scripted_result(50, 0, ["x" * 90, "a name of many words " * 6, "walk"])
    result = dataclasses.replace(result, similarities={"ann": 0.5, "bo": -0.05})
    evaluation.write_report(result, tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    caption = page.get_by_text("A row for each true class").bounding_box()
    for name in page.locator(".matrix thead span").all():
        assert name.bounding_box()["y"] >= caption["y"] + caption["height"]
        assert name.evaluate("it => getComputedStyle(it).overflow") == "hidden"
    fullness = "all => all.map(it => (it.value - it.min) / (it.max - it.min))"
    assert page.locator("meter").evaluate_all(fullness) == [0.5, 0]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
