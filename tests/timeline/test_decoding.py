import itertools

import numpy as np
import pytest

from pond_keras.timeline.decoding import HMMDecoder

pytestmark = pytest.mark.one_backend


def test_forward_backward_posterior_equals_sum_over_all_paths():
    decoder, rng = HMMDecoder(2, [3, 20], [[0, 4], [1, 0]]), np.random.default_rng(0)
    emissions, steps = rng.random((5, 4)), np.array([np.inf, 0.5, 1, 3, 0.25])
    transition_matrices = [
        decoder.propagate_forward(np.eye(4), 1, np.full(4, step)) for step in steps
    ]
    expected = np.zeros((5, 4))
    for path in itertools.product(range(4), repeat=5):
        factors = [
            transition_matrices[t][path[t - 1], path[t]] * emissions[t, path[t]] for t in range(5)
        ]
        expected[range(5), path] += (
            np.prod(factors) * decoder.boundary_distribution[[path[2], path[4]]].prod()
        )
    actual = decoder.compute_forward_messages(emissions, steps) * decoder.compute_backward_messages(
        emissions, steps
    )
    np.testing.assert_allclose(actual / actual.sum(1, keepdims=True), expected / expected[0].sum())


@pytest.mark.parametrize("count", [255, 256, 257, 1024, 1100])
def test_compute_forward_messages_equals_sequential_loop_for_slowly_mixing_chain(count):
    decoder, steps = HMMDecoder(2), np.full(count, 1e-9)
    emissions = np.random.default_rng(0).uniform(0.99, 1, (count, 4))
    messages = [np.array([[0.6, 0.2, 0.1, 0.1]])]
    for row in range(count):
        messages.append(decoder.propagate_forward(messages[-1], emissions[row], steps[:1]))
    actual = decoder.compute_forward_messages(emissions, steps, messages[0][0])
    np.testing.assert_allclose(actual, np.concatenate(messages[1:]))


def decode_script(decoder, class_count, script, step=1.0):
    """In `script`, a digit is a one-hot prediction, and ? is a tie between classes 1 and 2."""
    probabilities = np.zeros((len(script), class_count))
    for row, symbol in zip(probabilities, script, strict=True):
        row[[int(symbol)] if symbol.isdigit() else [1, 2]] = 1
    steps = np.r_[np.inf, np.full(len(script) - 1, step)]
    return "".join(map(str, decoder.decode_states(probabilities, None, steps)))


def test_decode_states_breaks_tie_by_transition_counts():
    for counts_from_0, expected in [([0, 9, 0], "0001100"), ([0, 0, 9], "0002200")]:
        assert (
            decode_script(
                HMMDecoder(3, [3] * 3, [counts_from_0, [9, 0, 0], [9, 0, 0]]), 3, "000??00"
            )
            == expected
        )


@pytest.mark.parametrize("class_count", [3, 6, 40])
def test_decode_states_keeps_confident_bout_after_unobserved_transition(class_count):
    reverse_cycle_counts = np.roll(np.eye(class_count, dtype=int), -1, axis=1) * 1000
    script = "0" * 20 + "111" + "2" * 20
    assert (
        decode_script(
            HMMDecoder(class_count, [1e4] * class_count, reverse_cycle_counts), class_count, script
        )
        == script
    )
    script = "0" * 20 + "222" + "0" * 20
    assert (
        decode_script(
            HMMDecoder(class_count, [1e4] * class_count, reverse_cycle_counts), class_count, script
        )
        == script
    )


@pytest.mark.parametrize("novelty", [0.0, 0.4])
@pytest.mark.parametrize("step", [0.5, 1.0])
def test_decode_states_keeps_low_confidence_bouts_of_short_class(step, novelty):
    is_event = np.tile(np.repeat([False, True, False], [30, round(3 / step), 30]), 3)
    probabilities = np.where(is_event[:, None], [0.63, 0.37], [0.05, 0.95])
    steps = np.r_[np.inf, np.full(len(is_event) - 1, step)]
    decoder = HMMDecoder(2, [2.6, 60], [[0, 15], [15, 0]])
    states = decoder.decode_states(probabilities, novelty * is_event, steps)
    assert (states[~is_event] == 1).all()
    assert (states[is_event] == 0).reshape(3, -1).mean(axis=1).min() >= 2 / 3


def test_decode_states_adds_no_bout_of_short_class_at_low_probability():
    decoder = HMMDecoder(2, [2.6, 60], [[0, 15], [15, 0]])
    steps = np.r_[np.inf, np.ones(49)]
    assert decoder.decode_states(np.tile([0.35, 0.65], (50, 1)), None, steps).all()
