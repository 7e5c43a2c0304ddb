"""The zoo. Every model is a `keras.Model`, and all share one interface."""

from pond_keras.models.adapted import Adapted
from pond_keras.models.base import AdaptationModel
from pond_keras.models.baselines import FineTune, SourceOnly, TargetOnly
from pond_keras.models.calda import CALDA
from pond_keras.models.codats import CoDATS
from pond_keras.models.dann import DANN
from pond_keras.models.deep_coral import DeepCORAL
from pond_keras.models.dirt_t import DIRTT
from pond_keras.models.dsan import DSAN
from pond_keras.models.encoder_model import EncoderModel
from pond_keras.models.mmda import MMDA
from pond_keras.models.pond import POND
from pond_keras.models.raincoat import Raincoat
from pond_keras.models.source_free import SourceFreeModel
from pond_keras.models.unsupervised import UnsupervisedModel

__all__ = [
    "CALDA",
    "DANN",
    "DIRTT",
    "DSAN",
    "MMDA",
    "POND",
    "AdaptationModel",
    "Adapted",
    "CoDATS",
    "DeepCORAL",
    "EncoderModel",
    "FineTune",
    "Raincoat",
    "SourceFreeModel",
    "SourceOnly",
    "TargetOnly",
    "UnsupervisedModel",
]

_BASES = (AdaptationModel, EncoderModel, SourceFreeModel, UnsupervisedModel)

ZOO: dict[str, type[AdaptationModel]] = {
    name: model for name in __all__ if (model := globals()[name]) not in _BASES
}
"""Every method, by name."""
