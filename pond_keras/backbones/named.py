"""The encoders that a model's settings can give by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pond_keras.backbones.convolutional import ConvEncoder
from pond_keras.backbones.filter_bank import FilterBankEncoder
from pond_keras.backbones.joined import as_layer
from pond_keras.backbones.patch_transformer import PatchTransformer
from pond_keras.backbones.spectral import SpectralEncoder
from pond_keras.utils.checks import check_choice

NAMED: dict[str, Callable[..., Any]] = {
    "spectral": SpectralEncoder,
    "filter_bank": FilterBankEncoder,
    "convolutional": ConvEncoder,
    "transformer": PatchTransformer,
    "paper": partial(PatchTransformer, 16, feed_forward=128, keep_statistics=False),
    "codats": partial(ConvEncoder, (128, 256, 128), (8, 5, 3), (1, 1, 1), envelope=False),
    "adatime": partial(
        ConvEncoder, (64, 128, 128), (5, 8, 8), (1, 1, 1), False, max_pool=True, dropout=0.5
    ),
}


def as_backbone(backbone: Any, seed: int | None) -> Any:
    """A backbone, given as itself, as a config, or by name. The seed is for the last."""
    if not isinstance(backbone, str):
        return as_layer(backbone)
    check_choice(NAMED, backbone=backbone)
    return NAMED[backbone](seed=seed)
