"""The zoo as a scikit-learn classifier. Needs the `sklearn` extra."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pond_keras import models
from pond_keras.data.predictions import decode_labels
from pond_keras.data.schema import as_windows
from pond_keras.data.windows import Name, Windows
from pond_keras.utils.array_types import Array
from pond_keras.utils.extras import require

if TYPE_CHECKING:
    from sklearn import base, utils
    from sklearn.utils import validation
else:
    base, utils, validation = (
        require(f"sklearn.{name}", "sklearn") for name in ("base", "utils", "utils.validation")
    )

_SETTING = "settings__"


class ZooClassifier(base.ClassifierMixin, base.BaseEstimator):
    """Any method of the zoo, for `Pipeline`, `cross_val_score` and `GridSearchCV`.

    `X` is `(windows, time, channels)`, or `(windows, time)` for one channel. The groups are the
    source domains.

    Args:
        method: A name in `models.ZOO`, or a model class of your own.
        settings: The arguments of its constructor. A search reaches one as `settings__steps`.
        class_weight: As for the model's `fit`.
        random_state: Gives the model's seed, unless the settings do.

    Attributes:
        model_: The trained Keras model.
    """

    # With scikit-learn's metadata routing on, the splitter's groups reach `fit` unasked.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        method: str | type[models.AdaptationModel] = "POND",
        settings: Mapping[str, Any] | None = None,
        *,
        class_weight: Mapping[Name, float] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.method = method
        self.settings = settings
        self.class_weight = class_weight
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        nested = [name for name in params if name.startswith(_SETTING)]
        settings = {name.removeprefix(_SETTING): params.pop(name) for name in nested}
        super().set_params(**params)
        if settings:
            self.settings = {**(self.settings or {}), **settings}
        return self

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        target: ArrayLike | Windows | None = None,
        target_proportions: Any = None,
    ) -> Self:
        """Trains a new model. The last three arguments are those of its `fit`."""
        method = models.ZOO.get(self.method) if isinstance(self.method, str) else self.method
        if method is None:
            raise ValueError(f"Expected a method among {list(models.ZOO)}, got {self.method!r}.")
        seed: Any = self.random_state
        if not isinstance(seed, int):
            seed = utils.check_random_state(seed).randint(2**30)
        # Copied, or a backbone among them would carry one fit's weights into the next.
        model = method(**{"seed": seed, **copy.deepcopy(dict(self.settings or {}))})
        model.fit(
            _samples(X),
            y,
            domain=groups,
            class_weight=self.class_weight,
            sample_weight=sample_weight,
            target=None if target is None else _samples(target),
            target_proportions=target_proportions,
            verbose=0,
        )
        self.model_ = model
        return self

    def adapt(self, X: ArrayLike | Windows, y: ArrayLike | None = None) -> Self:
        """Adapts the trained model to a target, whose unlabelled windows have `None` in `y`."""
        if not hasattr(model := self._trained(), "adapt"):
            raise ValueError(f"{type(model).__name__} has no adapt. Pass the target to fit.")
        model.adapt(as_windows(_samples(X), y))
        return self

    @property
    def classes_(self) -> Array:
        """The labels, in the order of `predict_proba`'s columns."""
        names = self._trained().class_names
        return decode_labels(
            np.eye(len(names), dtype=np.float32), names
        )  # As `predict` spells them.

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest label of each window."""
        return self._trained().classify(_samples(X))

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float32]:
        """Probabilities `(windows, classes)`."""
        return self._trained().predict(_samples(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _trained(self) -> models.AdaptationModel:
        validation.check_is_fitted(self)
        return self.model_


def _samples(x: Any) -> Any:
    if isinstance(x, Windows):
        return x
    x = np.asarray(x)
    return x[..., None] if x.ndim == 2 else x
