"""The features of each linear expert."""

from pond_keras.adaptation.linear.extractors.base import Extractor
from pond_keras.adaptation.linear.extractors.kernels import RandomKernels
from pond_keras.adaptation.linear.extractors.orders import OrderSpectrum
from pond_keras.adaptation.linear.extractors.spectra import (
    BandCovariances,
    Spectrum,
    WhitenedSpectrum,
)
from pond_keras.adaptation.linear.extractors.templates import Templates
from pond_keras.adaptation.linear.extractors.waveform import Waveform

EXTRACTORS: dict[str, Extractor] = {
    "waveform": Waveform(),
    "spectrum": Spectrum(),
    "whitened spectrum": WhitenedSpectrum(),
    "covariances": BandCovariances(),
    "order spectrum": OrderSpectrum(),
    "templates": Templates(),
    "random kernels": RandomKernels(),
}
"""Files store these names. A change to an extractor's output therefore needs a new name."""
