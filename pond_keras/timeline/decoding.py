"""A hidden Markov model over a classifier's predictions, solved by the forward-backward algorithm.

See Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech
recognition". Time is measured in window lengths. A *step* is the time since the start of the
previous window, so a step above 1 is a gap, at which the chain restarts.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

_DEFAULT_DURATION = 5.0  # For a class whose mean duration the sources don't give.
_MAX_DURATION = 10.0  # A longer dwell time would smooth away true short bouts.
_DWELL_TIME_FACTOR = 0.6  # Expected dwell time over mean duration, since errors are autocorrelated.
_EMPIRICAL_JUMP_WEIGHT = 0.75  # Mixture weight of the sources' transition counts, against uniform.
_UNKNOWN_JUMP_WEIGHT = 0.3  # Weight of a jump to the unknown state, relative to one to a class.
_EMISSION_EXPONENT = 2  # For a step of 1, so that the exponent is 1 at a stride of half a window.
_EMISSION_FLOOR = 0.05  # The minimum emission likelihood, times the number of classes.

# A classifier's probabilities contain a class prior, and the chain adds a second one in favor of
# long classes, which erases short bouts. As in a hybrid HMM, the probabilities are therefore
# divided by a prior: the class's duration to this power. At this value, a short class has about
# the same total time after decoding as before.
_PRIOR_EXPONENT = 0.25

# The transient state models a short movement between two long bouts, such as sitting down. It
# resembles both classes, so its novelty threshold is below the unknown state's. Its likelihood is
# capped below the cost of remaining in it, so that it cannot absorb a slightly novel bout. It is
# improbable where the sources show a short class next, since it would absorb that class.
_TRANSIENT_ENTRY_PROBABILITY = 0.5
_TRANSIENT_NOVELTY_THRESHOLD = 0.2
_TRANSIENT_DURATION = 1 / 3
_TRANSIENT_MAX_LIKELIHOOD = 5.0

_MIN_BLOCK_SIZE = 256


class HMMDecoder:
    """Smooths per-window predictions under a continuous-time Markov chain.

    The hidden states are the classes, the unknown state, and the transient state, which is
    reported as unknown.

    Args:
        class_count: The number of classes.
        durations: The mean bout duration, in window lengths, of the first `len(durations)` classes.
        transition_counts: How often each of those classes (a row) was followed by each other one.

    Attributes:
        boundary_distribution: The state distribution at both ends of a recording. It is uniform,
            except that the transient state has probability 0.
    """

    def __init__(
        self,
        class_count: int,
        durations: Sequence[float] = (),
        transition_counts: Sequence[Any] = (),
    ) -> None:
        padded_durations = [*durations, *[_DEFAULT_DURATION] * class_count][:class_count]
        class_durations = np.clip(padded_durations, 1e-3, _MAX_DURATION)
        state_durations = np.append(class_durations, class_durations.mean())
        self._exit_rates = 1 / np.append(_DWELL_TIME_FACTOR * state_durations, _TRANSIENT_DURATION)
        self._class_priors = class_durations.clip(min=1) ** _PRIOR_EXPONENT
        self.boundary_distribution = np.array([1.0] * (class_count + 1) + [0.0]) / (class_count + 1)
        # Row i is the distribution of the next state, given that state i ends.
        default_row = [1.0] * class_count + [_UNKNOWN_JUMP_WEIGHT, 0.0]
        jump_matrix = np.tile(default_row, (class_count + 2, 1)) / class_count
        for state, counts in enumerate(map(np.array, transition_counts)):
            if counts.any():
                jump_matrix[state, :class_count] *= 1 - _EMPIRICAL_JUMP_WEIGHT
                jump_matrix[state, : len(counts)] += _EMPIRICAL_JUMP_WEIGHT * counts / counts.sum()
        jump_matrix /= jump_matrix.sum(axis=1, keepdims=True)
        is_long = np.interp(state_durations, [_DEFAULT_DURATION, _MAX_DURATION], [0, 1])
        changes = jump_matrix[:-1, :-1] * (1 - np.eye(class_count + 1))
        is_next_long = changes @ is_long / changes.sum(axis=1)
        transient_probabilities = _TRANSIENT_ENTRY_PROBABILITY * is_long * is_next_long
        jump_matrix[:-1] *= 1 - transient_probabilities[:, None]
        jump_matrix[:-1, -1] = transient_probabilities
        self._jump_matrix = jump_matrix

    def decode_states(
        self, probabilities: Floats, novelty: Floats | None, steps: Floats
    ) -> NDArray[np.intp]:
        """Returns each window's state by posterior decoding. The index `class_count` is unknown."""
        emissions = self.compute_emission_likelihoods(probabilities, novelty, steps)
        forward = self.compute_forward_messages(emissions, steps)
        return self.select_map_states(forward * self.compute_backward_messages(emissions, steps))

    def compute_emission_likelihoods(
        self, probabilities: Floats, novelty: Floats | None, steps: Floats
    ) -> Floats:
        """Returns the unnormalized likelihood of each window (a row) under each state."""
        window_count, class_count = probabilities.shape
        scores = np.zeros(window_count) if novelty is None else novelty.astype(float)
        scores = scores.clip(0, 1 - 1e-6)
        novelty_odds = (scores / (1 - scores)) ** _EMISSION_EXPONENT
        scale = 1 / np.maximum(novelty_odds, 1)
        threshold_odds = (
            _TRANSIENT_NOVELTY_THRESHOLD / (1 - _TRANSIENT_NOVELTY_THRESHOLD)
        ) ** _EMISSION_EXPONENT
        likelihoods = probabilities / self._class_priors
        ratios = (likelihoods / likelihoods.max(axis=1, keepdims=True)) ** _EMISSION_EXPONENT
        transient = np.minimum(novelty_odds / threshold_odds, _TRANSIENT_MAX_LIKELIHOOD)
        emissions = np.column_stack([ratios * scale[:, None], novelty_odds * scale, transient])
        emissions = emissions.clip(min=_EMISSION_FLOOR / class_count)
        # Tempering by the fraction of new samples keeps a shorter stride from adding confidence.
        emissions = emissions ** np.minimum(steps, 1)[:, None]
        if novelty is None:
            emissions[:, class_count:] = 0
        return emissions

    def compute_forward_messages(
        self, emissions: Floats, steps: Floats, initial: Floats | None = None
    ) -> Floats:
        """Returns each window's filtering distribution. `initial` is the preceding window's."""
        initial = self.boundary_distribution if initial is None else initial
        return _scan_blockwise(self.propagate_forward, initial, emissions, steps)

    def compute_backward_messages(self, emissions: Floats, steps: Floats) -> Floats:
        """Returns, for each window and state, the normalized likelihood of all later windows."""
        backward = np.tile(self.boundary_distribution, (len(emissions), 1))
        backward[:-1] = _scan_blockwise(
            self.propagate_backward, self.boundary_distribution, emissions[:0:-1], steps[:0:-1]
        )[::-1]
        return backward

    def propagate_forward(self, forward: Floats, emissions: Floats, steps: Floats) -> Floats:
        """Applies one step of the forward recursion to each row of `forward`."""
        exit_mass = forward * self._compute_exit_probabilities(steps)
        forward = forward - exit_mass + exit_mass @ self._jump_matrix
        forward = np.where(steps[:, None] > 1, self.boundary_distribution, forward) * emissions
        return forward / forward.sum(axis=1, keepdims=True)

    def propagate_backward(self, backward: Floats, emissions: Floats, steps: Floats) -> Floats:
        """Applies one step of the backward recursion to each row of `backward`."""
        backward = backward * emissions
        exit_probabilities = self._compute_exit_probabilities(steps)
        backward = backward + exit_probabilities * (backward @ self._jump_matrix.T - backward)
        backward = np.where(steps[:, None] > 1, self.boundary_distribution, backward)
        return backward / backward.sum(axis=1, keepdims=True)

    def select_map_states(self, posterior: Floats) -> NDArray[np.intp]:
        """Returns each row's most probable state, after adding the transient state to unknown."""
        return np.column_stack([posterior[:, :-2], posterior[:, -2:].sum(axis=1)]).argmax(axis=1)

    def _compute_exit_probabilities(self, steps: Floats) -> Floats:
        """Returns the probability that each state (a column) ends within each step."""
        return -np.expm1(-steps[:, None] * self._exit_rates)


def _scan_blockwise(
    update: Callable[[Floats, Floats, Floats], Floats],
    initial: Floats,
    emissions: Floats,
    steps: Floats,
) -> Floats:
    """Returns every message of the recursion `message = update(message, emissions[i], steps[i])`.

    A Python loop over a million windows is slow, so this is a fixed-point iteration that is
    vectorized over blocks. Each block starts from `initial`, and is recomputed whenever the last
    message of the previous block changes. The chain mixes quickly, so two iterations are typical.
    """
    window_count = len(emissions)
    block_size = max(_MIN_BLOCK_SIZE, math.isqrt(window_count))
    messages, block_starts = np.empty_like(emissions), np.arange(0, window_count, block_size)
    block_inputs = np.tile(initial, (len(block_starts), 1))
    stale_blocks = np.arange(len(block_starts))
    while len(stale_blocks):
        current, rows = block_inputs[stale_blocks], block_starts[stale_blocks]
        for _ in range(block_size):
            if rows[-1] == window_count:  # The last block is shorter than block_size.
                current, rows = current[:-1], rows[:-1]
                if not len(rows):
                    break
            messages[rows] = current = update(current, emissions[rows], steps[rows])
            rows = rows + 1
        block_outputs = messages[block_starts[1:] - 1]
        changes = np.abs(block_outputs - block_inputs[1:]).max(axis=1)
        stale_blocks = 1 + np.flatnonzero(changes > 1e-12)
        block_inputs[1:] = block_outputs
    return messages
