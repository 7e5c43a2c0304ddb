"""Method-specific behaviour. The contract suite covers the shared behaviour."""

import runpy
from collections import Counter
from pathlib import Path

import keras
import numpy as np
import pytest
import tiny
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score

from pond_keras import datasets, losses, models
from pond_keras.data.schema import Schema
from pond_keras.layers import CosineClassifier, FourierModes
from pond_keras.layers.initializers import Glorot
from pond_keras.models.unsupervised import TARGET, Encoded
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Stage

pytestmark = pytest.mark.usefixtures("quick_compile")

SOURCES = tiny.windows({"ann": 9, "bob": 60, "cy": 9})
NEW = tiny.windows({"dee": 24}, seed=1)
SHARES = np.float32([0.8, 0.2, 0])

RAINCOAT = {"backbone", "fourier", "frequency"}
TRAINED_BY = {
    "DANN": [{"domain": {"backbone", "adversary"}}],
    "CoDATS": [
        {"domain": {"backbone", "adversary", "odds"}, "proportions": {"backbone", "classifier"}}
    ],
    "CALDA": [{"contrastive": {"backbone", "projection"}}],
    "DeepCORAL": [{"coral": {"backbone"}}],
    "MMDA": [{"mmd": {"backbone"}, "entropy": {"backbone", "classifier"}}],
    "DSAN": [{"local_mmd": {"backbone"}}],
    "DIRTT": [
        {term: {"backbone", "classifier"} for term in terms}
        for terms in (["entropy", "vat"], ["entropy", "vat", "teacher"])
    ],
    "Raincoat": [
        {"sinkhorn": RAINCOAT, "reconstruction": RAINCOAT | {"decoder"}},
        {"reconstruction": RAINCOAT | {"decoder"}},
    ],
}
"""For each stage of a method, the parts that each term trains. A subclass lists what it adds."""
PARTS = {*RAINCOAT, "classifier", "adversary", "projection", "decoder"}


def build_model(name, sources=SOURCES, **settings):
    """Returns a built, untrained model."""
    model = tiny.model(name, **settings)
    model._build_from_schema(Schema.of(sources))
    return model


def sample_batches(model, stage=0, sources=SOURCES, target=NEW, shares=None, size=12, steps=1):
    numbered, seen = (model.schema.index(each, "data") for each in (sources, target))
    plan = Plan(numbered, seen, shares, numbered, size, 1, steps)
    drawn = model.stages[stage].batches(plan, steps, np.random.default_rng(0))
    return [batch | {"progress": np.float32(0.5)} for batch in drawn]


def convert_to_tensors(batch):
    return {key: ops.convert_to_tensor(value) for key, value in batch.items()}


def find_variables_updated_by_term(stage, batch, terms):
    """Yields each term, and the variables that one step on it alone changes."""
    objective = stage.objective

    def switched(batch):  # By the batch, so that one compiled step serves every term.
        values, logits = objective(batch)
        return {name: batch["on"][name] * value for name, value in values.items()}, logits

    stage.objective, stage.model.stage = switched, stage
    for term in terms:
        Stage.begin(stage, None)
        before = tiny.values(stage.variables)
        stage.step(batch | {"on": {name: np.float32(name == term) for name in stage.term_weights}})
        stage.step.sync()
        changes = zip(stage.variables, before, tiny.values(stage.variables), strict=True)
        yield term, [variable for variable, old, new in changes if (old != new).any()]


@pytest.mark.parametrize("name", TRAINED_BY)
def test_each_loss_term_updates_expected_layers(name):
    model = build_model(name, weight_decay=0, **{"projection_units": 4} if name == "CALDA" else {})
    parts = {part: getattr(model, part) for part in PARTS if hasattr(model, part)}
    owner = {id(each): part for part, layer in parts.items() for each in layer.trainable_variables}
    owner |= {id(model.domain_odds): "odds"} if isinstance(model, models.CoDATS) else {}
    for index, (stage, expected) in enumerate(zip(model.stages, TRAINED_BY[name], strict=True)):
        (batch,) = sample_batches(model, index, shares=SHARES)
        for term, moved in find_variables_updated_by_term(stage, batch, expected):
            assert {owner[id(variable)] for variable in moved} == expected[term], term


def test_adversary_gradient_is_reversed_and_ramps_from_zero():
    model = build_model("DANN", reversal=0.5, label_shift=False, adversary_units=())
    batch = convert_to_tensors(sample_batches(model)[0])
    features = np.random.default_rng(0).normal(size=(24, 4)).astype("float32")

    def term(progress):
        at = batch | {"progress": ops.convert_to_tensor(progress)}
        return lambda x: model.adaptation_terms(Encoded(at, x, ops.zeros((24, 3))))["domain"]

    kernel, _ = model.adversary.get_weights()
    odds = np.exp(features @ kernel)
    slope = (
        (odds / odds.sum(axis=1, keepdims=True) - np.eye(2)[np.arange(24) // 12]) @ kernel.T / 24
    )
    strength = 0.5 * (2 / (1 + np.exp(-10 * 0.1)) - 1)
    assert_allclose(tiny.gradient(term(0.1), features), -strength * slope, atol=1e-6)
    assert not tiny.gradient(term(0.0), features).any()


@pytest.mark.parametrize(
    ("label_shift", "guesses", "expected"),
    [
        (True, [0, 0, 1, 1, 1, 1], [1.5, 1.5, 0]),
        (True, [0, 0, 0, 0, 1, 2], [1, 1, 1]),
        (False, [0, 0, 1, 1, 1, 1], [1, 1, 1]),
    ],
)
def test_alignment_weights_exclude_only_classes_absent_from_target(label_shift, guesses, expected):
    batch = convert_to_tensors(
        {"y": np.int32([0, 1, 2]), "domain": np.int32([0] * 3 + [TARGET] * 6)}
    )
    logits = ops.one_hot([2, 2, 2, *guesses], 3)
    model = build_model("DeepCORAL", label_shift=label_shift)
    weights = model.alignment_weights(Encoded(batch, None, logits))
    assert_allclose(ops.convert_to_numpy(weights), expected + [1] * 6, atol=0.01)


def test_codats_adversary_has_one_output_per_domain():
    model = build_model("CoDATS")
    batch = convert_to_tensors(
        {"domain": np.int32([0, 1, 2, 3, TARGET])}
    )  # 3 came with a later fit.
    labels = model.domain_labels(Encoded(batch, None, None))
    assert model.adversary.output_shape == (None, 4)
    assert_array_equal(ops.convert_to_numpy(labels), [0, 1, 2, 0, 3])


def test_codats_conditions_adversary_on_class_except_in_paper_preset():
    model = build_model("CoDATS", adversary_units=())
    model.domain_odds.assign(np.eye(3, 4))
    batch = convert_to_tensors({"y": np.int32([2, 0]), "progress": np.float32(0)})
    guesses = model.domain_logits(Encoded(batch, ops.zeros((3, 4)), ops.one_hot([0, 0, 1], 3)))
    assert_array_equal(ops.convert_to_numpy(guesses).argmax(axis=1), [2, 0, 1])
    assert not hasattr(build_model("CoDATS", label_shift=False), "domain_odds")


def test_batches_are_balanced_when_sources_exceed_batch_size():
    many = tiny.windows({name: 3 + 5 * name for name in range(10)})
    model = build_model("CALDA", many, even_batches=True)
    domains = np.array([each["domain"] for each in sample_batches(model, 0, many, size=4, steps=5)])
    assert_array_equal(np.bincount(domains[:, :4].ravel()), [2] * 10)
    assert_array_equal(domains[:, 4:], [[TARGET]] * 5)
    (supervised,) = sample_batches(model, 0, many, shares=SHARES, size=4)
    assert (supervised["domain"] == TARGET).sum() == 4


@pytest.mark.one_backend
@pytest.mark.parametrize("pseudo_labels", [False, True])
def test_calda_passes_its_options_to_contrastive_loss(pseudo_labels, monkeypatch):
    calls = []
    monkeypatch.setattr(
        losses.ContrastiveLoss, "call", lambda *given: calls.append(given) or ops.zeros(())
    )
    variant = {"pairs": "within", "sampling": "hard", "positives": 1, "negatives": 2}
    model = build_model("CALDA", pseudo_labels=pseudo_labels, adversary_units=(), **variant)
    (batch,) = sample_batches(model)
    outputs = np.random.default_rng(0).normal(size=(24, 7)).astype("float32")
    model.adaptation_terms(
        Encoded(convert_to_tensors(batch), *map(ops.array, np.split(outputs, [4], 1)))
    )

    ((loss, *given),), rows = calls, 24 if pseudo_labels else 12
    labels = np.r_[batch["y"], outputs[12:, 4:].argmax(axis=1)]
    assert variant.items() <= loss.get_config().items()
    assert tiny.same(tiny.values(given), [np.c_[labels, batch["domain"]][:rows], outputs[:rows]])


def test_calda_fits_without_target_and_then_matches_proportions():
    backbone = keras.Sequential([keras.layers.Dense(8, "tanh", kernel_initializer=Glorot(0))])
    model = models.CALDA(backbone=backbone, learning_rate=0.05, proportions_weight=5.0, seed=0)
    sources = tiny.windows({"ann": 30, "bob": 30}, classes=["sit", "walk"])
    new = tiny.windows({"dee": 24}, classes=["sit", "walk"], seed=1)
    settings = {"epochs": 1, "batch_size": 12, "steps_per_epoch": 40, "verbose": 0}
    history = model.fit(sources, **settings).history
    assert history["contrastive"][0] > 0 and history["proportions"] == [0]
    assert (model.classify(new) == new.y).mean() > 0.9

    model.fit(sources, target=new, target_proportions={"walk": 1}, **settings)
    assert model.predict(new)[:, 1].mean() > 0.7


def test_dirt_t_teacher_equals_model_at_epoch_start():
    model = build_model("DIRTT", augmentation=0)
    (first,) = sample_batches(model, stage=1)
    assert_allclose(first["teacher"], model.predict(first["x"]), atol=1e-6)
    model.classifier.bias.assign([5.0, 0.0, 0.0])
    (later,) = sample_batches(model, stage=1)
    assert (later["teacher"][:, 0] > first["teacher"][:, 0]).all()


@pytest.mark.parametrize(
    ("name", "setting"), [("DIRTT", "refinements"), ("Raincoat", "correct_steps")]
)
def test_second_stage_uses_only_target_and_is_optional(name, setting):
    model = build_model(name, augmentation=0)
    (batch,) = sample_batches(model, stage=1)
    assert "y" not in batch
    assert np.isin(batch["x"], NEW.x).all()
    assert model.stages[1].length(None)[0] > 0
    assert build_model(name, **{setting: 0}).stages[1].length(None)[0] == 0


def test_raincoat_layers_match_reference_equations():
    x, fourier, classifier = NEW.x[:2], FourierModes(32, seed=0), CosineClassifier(4, 0.5, seed=0)
    modes = fourier(x)
    real, imaginary = ops.convert_to_numpy(fourier.kernel)
    hann = np.sin(np.pi * (np.arange(19) + 0.5) / 19)[:, None] ** 2
    spectrum = np.fft.rfft(x * hann, axis=1, norm="ortho")
    mixed = np.einsum("bmc,mcd->bmd", spectrum, real + 1j * imaginary)
    assert_allclose(tiny.values([modes])[0], np.stack([mixed.real, mixed.imag], 1), atol=1e-4)
    waves = np.fft.ifft(mixed, 19, axis=1, norm="ortho").real
    assert_allclose(ops.convert_to_numpy(fourier.invert(modes)), waves, atol=1e-4)

    logits, prototypes = tiny.values([classifier(x[0]), classifier.prototypes])
    lengths = np.outer(np.linalg.norm(x[0], axis=1), np.linalg.norm(prototypes, axis=0))
    assert_allclose(logits, x[0] @ prototypes / lengths / 0.5, atol=1e-5)


@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("preset", "published"),
    [
        ("paper_har", [1e-5, 1, 5, 10, 0.05]),
        ("paper_wisdm", [1e-4, 10, 5, 10, 0.1]),
        ("paper_hhar", [1e-3, 1, 10, 20, 0.5]),
        ("paper_myo", [1e-3, 1, 10, 20, 0.5]),
    ],
)
def test_from_preset_returns_published_settings(preset, published):
    calda, codats = (cls.from_preset(preset, seed=0) for cls in (models.CALDA, models.CoDATS))
    names = ["learning_rate", "contrastive_weight", "positives", "negatives", "temperature"]
    assert [getattr(calda, name) for name in names] == published
    assert (calda.steps, calda.batch_size, calda.pseudo_labels) == (30_000, 128, False)
    assert codats.learning_rate == (1e-4 if preset == "paper_har" else published[0])
    assert calda.backbone is not codats.backbone and calda.backbone.seed == codats.backbone.seed


@pytest.mark.one_backend
def test_paper_preset_builds_published_architecture():
    model = models.CALDA.from_preset("paper_har")
    model._build_from_schema(Schema(19, 3, class_names=[0, 1], source_names=[0, 1, 2]))
    assert [tuple(each.shape) for each in model.weights if each.name == "kernel"] == [
        *[(8, 3, 128), (5, 128, 256), (3, 256, 128), (128, 2)],
        *[(128, 500), (500, 500), (500, 4), (128, 128)],
    ]


@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("CALDA", {"pairs": "all"}),
        ("CALDA", {"temperature": 0}),
        ("CoDATS", {"reversal": -1}),
        ("DIRTT", {"refine_steps": 0}),
        ("Raincoat", {"modes": 0}),
        ("SourceOnly", {"backbone": "resnet"}),
    ],
)
def test_constructor_rejects_invalid_argument(name, settings):
    with pytest.raises(ValueError, match=f"Expected.*{next(iter(settings))}"):
        models.ZOO[name](**settings)


@pytest.mark.one_backend
def test_calda_example_runs(monkeypatch):
    data = datasets.synthetic(domains=21, windows=20, length=16)
    monkeypatch.setattr(datasets, "load", lambda name, data_dir: data)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/har_calda.py"))
    settings = {"epochs": 1, "batch_size": 8, "backbone": keras.layers.Identity()}
    scores = example["main"](None, **settings)

    sources, person = data.train.select(range(16, 21)), data.train.select(4)
    model = models.CALDA(seed=0, **settings)
    model.fit(sources, target=person.x, target_proportions=Counter(person.y), verbose=0)
    expected = f1_score(data.test.select(4).y, model.classify(data.test.select(4)), average="macro")
    assert list(scores) == ["Source only", "CALDA", "CALDA with class proportions"]
    assert scores["CALDA with class proportions"] == pytest.approx(expected)
