import numpy as np
import pytest
import scripted
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from pond_keras import Windows
from pond_keras.evaluation.reporting.gain import Gain, blocks

pytestmark = pytest.mark.one_backend


def recording(length, hop):
    """Windows that cover `length` times a window, and for each the one of those it starts in."""
    samples = np.random.default_rng(0).normal(size=(length * scripted.LENGTH, 4))
    windows = scripted.create_windows(samples.astype("float32"), hop)
    return windows, np.arange(len(windows)) * hop // scripted.LENGTH


def erring(true, rng, share, spell=3):
    """Answers whose errors come in spells, as a model's do."""
    wrong = np.repeat(rng.random(len(true)) < share, spell)[rng.integers(spell) :][: len(true)]
    return np.where(wrong, (true + 1) % 3, true)


def gains(hop, before, after, trials):
    windows, place = recording(240, hop)
    true, rng = np.arange(240) // 20 % 3, np.random.default_rng(0)
    for _ in range(trials):
        said = (erring(true, rng, share)[place] for share in (before, after))
        yield Gain.of(windows, true[place], *said)


@pytest.mark.parametrize("hop", [8, 1])
def test_equally_good_models_are_told_apart_one_time_in_twenty(hop):
    decided = [gain.helped is not None for gain in gains(hop, 0.15, 0.15, 300)]
    assert 0.02 < np.mean(decided) < 0.08


def test_a_clear_gain_is_a_yes_and_a_clear_loss_a_no():
    assert {gain.helped for gain in gains(4, 0.4, 0.02, 20)} == {True}
    assert {gain.helped for gain in gains(4, 0.02, 0.4, 20)} == {False}


def test_a_smaller_stride_does_not_narrow_the_interval():
    (apart,), (dense,) = gains(8, 0.2, 0.1, 1), gains(1, 0.2, 0.1, 1)
    assert dense.blocks == apart.blocks
    assert dense.high - dense.low == pytest.approx(apart.high - apart.low, rel=0.15)


def test_overlap_is_found_in_shuffled_arrays_too():
    windows, _ = recording(36, 2)
    order = np.random.default_rng(0).permutation(len(windows))
    assert np.mean(blocks(Windows(windows.x[order])) == blocks(windows)[order]) > 0.95


def test_one_good_spell_or_a_short_recording_settles_nothing():
    windows, place = recording(100, 1)
    true = place // 25 % 2
    assert Gain.of(windows, true, np.where(place < 8, 1, true), true).helped is None
    windows, place = recording(19, 1)
    gain = Gain.of(windows, place % 2, 1 - place % 2, place % 2)
    assert gain.change == 1 and gain.helped is None and "as long as 20 windows" in str(gain)


@given(st.integers(0, 99), st.integers(1, 60))
def test_the_change_is_scikit_learns_and_lies_in_its_interval(seed, length):
    true, before, after = np.random.default_rng(seed).integers(4, size=(3, length))
    gain = Gain.of(recording(length, 8)[0], true, before, after)
    ours, theirs = (f1_score(true, said, average="macro") for said in (after, before))
    assert gain.change == pytest.approx(ours - theirs) and gain.low <= gain.change <= gain.high
