"""CALDA's contrastive loss, against a loop over its anchors."""

import keras
import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose

from pond_keras.losses import ContrastiveLoss

pytestmark = pytest.mark.usefixtures("quick_compile")

RNG = np.random.default_rng(0)
LABELS, DOMAINS = np.arange(18) % 3, RNG.integers(3, size=18)
EMBEDDINGS = RNG.normal(size=(18, 4)).astype("float32")
LOGITS = RNG.normal(size=(18, 3)).astype("float32")
Y_TRUE, Y_PRED = np.c_[LABELS, DOMAINS], np.c_[EMBEDDINGS, LOGITS]


def by_the_paper(pairs, positives=None, negatives=None):
    """With hard partners, or with all of them."""
    z = EMBEDDINGS / np.linalg.norm(EMBEDDINGS, axis=1, keepdims=True)
    score = np.exp(z @ z.T / 0.5)
    task_loss = np.log(np.exp(LOGITS).sum(axis=1, keepdims=True)) - LOGITS
    terms = []
    for anchor, (label, domain) in enumerate(Y_TRUE):
        allowed = {"within": domain == DOMAINS, "any": DOMAINS >= 0, "cross": domain != DOMAINS}
        order = [i for i in np.argsort(task_loss[:, label]) if allowed[pairs][i] and i != anchor]
        against = score[anchor, [i for i in order if LABELS[i] != label][:negatives]].sum()
        for i in [i for i in reversed(order) if LABELS[i] == label][:positives]:
            terms.append(-np.log(score[anchor, i] / (score[anchor, i] + against)))
    return np.mean(terms)


@pytest.mark.parametrize("pairs", ["within", "any", "cross"])
def test_equals_its_equation(pairs):
    every = ContrastiveLoss(pairs, "random", 30, 30, temperature=0.5)
    assert_allclose(float(every(Y_TRUE, EMBEDDINGS)), by_the_paper(pairs), rtol=1e-5)
    hard = ContrastiveLoss(pairs, "hard", 2, 3, temperature=0.5, classes=3)
    assert_allclose(float(hard(Y_TRUE, Y_PRED)), by_the_paper(pairs, 2, 3), rtol=1e-5)


def test_random_pairs_are_as_many_as_asked_and_average_to_all_pairs():
    few = ContrastiveLoss("any", "random", 2, 3, temperature=0.5)
    assert_allclose(float(few(LABELS, np.ones((18, 4)))), np.log(1 + 3), rtol=1e-5)

    one = ContrastiveLoss("any", "random", 1, 30, temperature=0.5)
    orders = [np.random.default_rng(seed).permutation(18) for seed in range(40)]
    draws = [float(one(LABELS[order], EMBEDDINGS[order])) for order in orders]
    assert np.std(draws) > 0.05
    assert_allclose(np.mean(draws), by_the_paper("any"), rtol=0.04)


def test_the_logits_only_choose_the_pairs():
    loss = ContrastiveLoss("cross", "hard", 2, 3, classes=3)
    slope = tiny.gradient(lambda x: loss(Y_TRUE, x), Y_PRED)
    assert slope[:, :4].any() and not slope[:, 4:].any()


@pytest.mark.parametrize(
    "y_true",
    [np.c_[LABELS, 0 * DOMAINS], np.c_[np.arange(18), DOMAINS], np.c_[0 * LABELS, DOMAINS]],
    ids=["one domain", "no positives", "no negatives"],
)
def test_a_batch_without_pairs_gives_zero(y_true):
    loss = ContrastiveLoss("cross")
    assert float(loss(y_true, EMBEDDINGS)) == 0
    assert not tiny.gradient(lambda x: loss(y_true, x), EMBEDDINGS).any()


def test_trains_under_stock_fit_with_a_short_last_batch_and_is_saved(tmp_path):
    loss = ContrastiveLoss("cross", "hard", 2, 3, temperature=0.5, classes=3)
    dense = keras.layers.Dense(7, kernel_initializer=keras.initializers.Constant(np.eye(7)))
    model = keras.Sequential([keras.Input((7,)), dense])
    model.compile(keras.optimizers.SGD(0.1), loss)
    model.fit(Y_PRED, Y_TRUE, batch_size=16, epochs=5, shuffle=False, verbose=0)
    assert float(loss(Y_TRUE, model(Y_PRED))) < float(loss(Y_TRUE, Y_PRED))
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras").loss.get_config() == loss.get_config()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pairs": "all"}, "pairs to be one of"),
        ({"sampling": "easy"}, "sampling to be one of"),
        ({"sampling": "hard"}, "2 or more classes"),
        ({"temperature": 0}, "temperature to be positive"),
        ({"pairs": "cross"}, "a class and a domain"),
    ],
)
def test_says_what_it_expected(settings, message):
    with pytest.raises(ValueError, match=message):
        ContrastiveLoss(**settings)(LABELS, EMBEDDINGS)
