"""Maps the experts' outputs and a profile to probabilities and novelty.

It is written once for `numpy` and `keras.ops`. So `predict`, the runtime and an exported graph
agree, and switching to another profile compiles nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pond_keras.adaptation.signal.validity import compute_invalidity
from pond_keras.adaptation.state import Profile, SourceStatistics
from pond_keras.utils.array_types import EPSILON
from pond_keras.utils.tensors import compute_ramp, compute_softmax, to_tensor

# These define the output of a stored profile, so changing one requires a new file format.
_MAX_LOGIT = 30.0
_MAX_SMOOTHING = 0.95  # Below 1, so that an unknown window keeps its likeliest class.


@dataclass(frozen=True)
class PredictionHead:
    """The last step of prediction.

    Attributes:
        statistics: The statistics of the sources.
        profile: The state of adaptation.
        xp: `numpy` or `keras.ops`.
    """

    statistics: SourceStatistics
    profile: Profile
    xp: Any = np

    def __call__(self, raw: Any, transformed: Any, features: Any, logits: Any) -> tuple[Any, Any]:
        """Returns probabilities and novelty, from the experts' outputs for `transformed`."""
        xp, classes = self.xp, self.statistics.classes
        invalidity = self.detect_invalid_signal(raw, transformed)
        if classes is None:
            return compute_softmax(logits, xp), invalidity
        z = classes.exclude_channels(self.profile.transform.lost).plda.transform(features, xp)
        return self.classify(z, logits, invalidity, transformed)

    def classify(self, z: Any, logits: Any, invalidity: Any, x: Any = None) -> tuple[Any, Any]:
        """Returns the probabilities and the novelty of windows on the PLDA axes.

        Without the aligned windows `x`, the probabilities are those of the networks alone.
        """
        xp, profile, calibration = self.xp, self.profile, self.profile.calibration
        assert self.statistics.classes is not None
        classes = self.statistics.classes.exclude_channels(profile.transform.lost)
        distances = classes.novelty.compute_distances(z * to_tensor(classes.plda.shrinkage, xp), xp)
        novelty_logits = calibration.novelty_slope * distances + calibration.novelty_intercept
        if profile.prototypes is None or profile.exemplars is None:
            scores = logits / calibration.expert_temperature
        else:
            prior = profile.prototypes.predict(z, logits, calibration.expert_temperature, xp)
            mixture, offsets, nearest = profile.exemplars.predict(
                z, prior, profile.prototypes.means, xp
            )
            scores = xp.log(xp.maximum(mixture, EPSILON)) / calibration.mixture_temperature
            # The exemplars can't vouch for a window that is far from them too. A distance between
            # two windows has the noise of both, so one window's is subtracted.
            scale = float(np.mean(classes.plda.shrinkage**2) * np.exp(-classes.novelty.median))
            to_exemplars = xp.log(xp.maximum(nearest * scale - 1, EPSILON))
            lowest = calibration.novelty_slope * xp.minimum(distances, to_exemplars)
            novelty_logits = xp.maximum(
                profile.exemplars.window_weight * novelty_logits + offsets,
                lowest + calibration.novelty_intercept,
            )
        novelty = 1 / (1 + xp.exp(-xp.clip(novelty_logits, -_MAX_LOGIT, _MAX_LOGIT)))
        # Accuracy is validated only near the sources, so confidence falls with the distance.
        floored = xp.maximum(novelty_logits, calibration.smoothing_floor)
        smoothing = xp.square(compute_ramp(floored, *calibration.smoothing_range, xp))
        smoothing = _MAX_SMOOTHING * xp.maximum(smoothing, invalidity)[:, None]
        probabilities, bank = compute_softmax(scores, xp), self.statistics.bank
        if x is not None and bank is not None and profile.pool is not None:
            probabilities = profile.pool.predict(bank, x, probabilities, xp)
        probabilities = (1 - smoothing) * probabilities + smoothing / scores.shape[1]
        return probabilities, xp.maximum(novelty, invalidity)

    def detect_invalid_signal(self, raw: Any, transformed: Any) -> Any:
        """Returns up to 1 for each window that measures nothing."""
        transform, signal = self.profile.transform, self.statistics.signal
        if signal is None or transform.limits is None:
            return self.xp.zeros_like(raw[:, 0, 0])
        return compute_invalidity(signal, transform, raw, transformed, self.xp)
