"""Layers for time series and for domain adaptation. Each works in any Keras model."""

from pond_keras.layers.cosine_classifier import CosineClassifier
from pond_keras.layers.expert_features import ExpertFeatures
from pond_keras.layers.fourier import FourierModes
from pond_keras.layers.gradient_reversal import GradientReversal
from pond_keras.layers.normalization import InstanceNormalization, Standardization
from pond_keras.layers.patching import Patching
from pond_keras.layers.prompt_generator import PromptGenerator
from pond_keras.layers.prompts import ChannelPrompt, PromptConcatenation
from pond_keras.layers.router import MoERouter

__all__ = [
    "ChannelPrompt",
    "CosineClassifier",
    "ExpertFeatures",
    "FourierModes",
    "GradientReversal",
    "InstanceNormalization",
    "MoERouter",
    "Patching",
    "PromptConcatenation",
    "PromptGenerator",
    "Standardization",
]
