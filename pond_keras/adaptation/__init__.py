"""Adaptation of frozen experts to a target domain. Needs no Keras.

It sees a model only as a function from windows and a prompt to features and logits.
`SourceStatistics` holds what `fit` measures, and a `Profile` what `adapt` learns of one target.
"""

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.state import Profile, SourceStatistics

__all__ = ["AdaptationConfig", "Profile", "SourceStatistics"]
