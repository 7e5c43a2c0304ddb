"""Input that would train or predict something other than intended is refused."""

import numpy as np
import pytest
import tiny

from pond_keras import Windows, datasets, evaluation
from pond_keras.data.schema import Schema
from pond_keras.training.inputs import read_windows
from pond_keras.training.weights import get_sample_weights

pytestmark = pytest.mark.one_backend

SOURCES = tiny.windows({0: 12, 1: 12, 2: 12}, classes=(0, 1, 2))
X, Y = SOURCES.x, SOURCES.y


def create_batches(*columns):
    return (tuple(column[start : start + 5] for column in columns) for start in range(0, 36, 5))


@pytest.mark.parametrize(
    "domains",
    [SOURCES.domain, SOURCES.domain % 2, SOURCES.domain % 2 * 1.0, SOURCES.domain.astype(str)],
    ids=["integers", "two integers", "floats", "strings"],
)
@pytest.mark.parametrize("wrap", [create_batches, lambda *columns: columns])
def test_fit_rejects_domains_as_third_element(domains, wrap):
    model = tiny.model("SourceOnly")
    with pytest.raises(ValueError, match=r"may be domains.*'domain' or 'sample_weight'"):
        model.fit(wrap(X, Y, domains), **tiny.BRIEF)
    assert not model.built


def test_fit_rejects_domains_from_torch_data_loader():
    torch = pytest.importorskip("torch")
    dataset = torch.utils.data.TensorDataset(*map(torch.tensor, (X, Y, SOURCES.domain)))
    with pytest.raises(ValueError, match="may be domains"):
        tiny.model("SourceOnly").fit(torch.utils.data.DataLoader(dataset, 5), **tiny.BRIEF)


@pytest.mark.parametrize(
    "weights",
    [np.ones(36), SOURCES.domain + 0.5, Y + 1.0, np.arange(36.0), np.arange(36) < 20],
    ids=["constant", "fractions", "by class", "distinct", "mask"],
)
def test_read_windows_takes_weights_as_third_element(weights):
    assert (
        get_sample_weights(read_windows(create_batches(X, Y, weights))).tolist() == weights.tolist()
    )


def test_read_windows_takes_integer_weights_by_name():
    batches = iter([{"x": X, "y": Y, "sample_weight": SOURCES.domain}])
    assert get_sample_weights(read_windows(batches)).tolist() == SOURCES.domain.tolist()


@pytest.mark.parametrize("placeholder", [-1, -1.0, "-1", -100, "", "?", "NaN", "-1.0", "<NA>"])
def test_fit_rejects_placeholder_label(placeholder):
    model = tiny.model("SourceOnly")
    with pytest.raises(ValueError, match="An unlabelled window has the label None"):
        model.fit(X, [placeholder, *Y[1:].tolist()], **tiny.BRIEF)
    assert not model.built


def test_schema_accepts_signed_binary_labels():
    assert Schema.of(Windows(X, np.where(Y > 0, 1, -1))).class_names == [-1, 1]


def test_scoring_rejects_placeholder_label_instead_of_counting_it_as_unknown():
    model, target = tiny.model("POND"), SOURCES.with_labels(np.where(Y == 2, -1, Y))
    model.fit(SOURCES, **tiny.BRIEF)
    for score in (model.evaluate, lambda windows: evaluation.assess(model, windows)):
        with pytest.raises(ValueError, match="got -1, which other tools use for no label"):
            score(target)


@pytest.mark.parametrize("shape", [(36, 3, 19), (36, 8, 52), (36, 1, 300)])
def test_fit_rejects_channels_first_noise(shape):
    x = np.random.default_rng(0).normal(size=shape)
    with pytest.raises(ValueError, match=r"x\.transpose\(0, 2, 1\)"):
        tiny.model("SourceOnly").fit(x, Y, **tiny.BRIEF)


def test_schema_rejects_channels_first_signal_of_many_channels():
    watch = datasets.load("watch").train[::20]
    with pytest.raises(ValueError, match=r"appears to be \(windows, channels, time\)"):
        Schema.of(Windows(np.tile(watch.x, 8).transpose(0, 2, 1), watch.y))


@pytest.mark.parametrize("width, is_named", [(12, False), (64, True)])
def test_schema_accepts_more_channels_than_time_steps(width, is_named):
    x = np.random.default_rng(0).normal(size=(36, 5, width))
    channels = [f"band {index}" for index in range(width)] if is_named else None
    assert Schema.of(Windows(x, Y, channels=channels)).width == width


def test_paper_preset_rejects_out_of_range_windows_in_every_method():
    model = tiny.model("paper")
    model.fit(SOURCES, **tiny.BRIEF)
    for method in (
        model.predict,
        model.recognize,
        lambda x: model.evaluate(x, Y),
        lambda x: model.suggest(x, 2),
        lambda x: model.stream().push(np.concatenate(x)),
    ):
        with pytest.raises(ValueError, match="in the sources' units"):
            method(X * 1000)
