"""Prediction and adaptation over frozen experts, shared by Keras models and the runtime.

Needs no Keras.
"""

from pond_keras.inference.calibration import ThresholdMethods
from pond_keras.inference.classifier import WindowClassifier
from pond_keras.inference.inputs import InputValidator
from pond_keras.inference.methods import ProfileMethods

__all__ = ["InputValidator", "ProfileMethods", "ThresholdMethods", "WindowClassifier"]
