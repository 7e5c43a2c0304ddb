"""The published settings of CALDA, and of CoDATS, which is CALDA without the contrastive term."""

from typing import Any

_PAPER = {
    "backbone": "codats",
    "steps": 30_000,
    "batch_size": 128,
    "even_batches": True,
    "weight_decay": 0.0,
    "schedule": False,
    "label_smoothing": 0.0,
    "class_balance": 0.0,
    "augmentation": 0.0,
    "label_shift": False,
    "reversal": 1.0,
    "adversary_units": (500, 500),
    "adversary_dropout": 0.3,
    "proportions_weight": 1.0,
}

_CONTRAST = ("contrastive_weight", "positives", "negatives", "temperature")
_BY_DATA = {
    "paper_har": (1e-5, (1.0, 5, 10, 0.05)),
    "paper_wisdm": (1e-4, (10.0, 5, 10, 0.1)),
    "paper_hhar": (1e-3, (1.0, 10, 20, 0.5)),
    "paper_myo": (1e-3, (1.0, 10, 20, 0.5)),
}

_RATES = {name: _PAPER | {"learning_rate": rate} for name, (rate, _) in _BY_DATA.items()}

# Each method's learning rate was tuned separately.
CODATS_PRESETS: dict[str, dict[str, Any]] = _RATES | {"paper_har": _PAPER | {"learning_rate": 1e-4}}

CALDA_PRESETS: dict[str, dict[str, Any]] = {
    name: _RATES[name]
    | {"pairs": "cross", "sampling": "hard", "pseudo_labels": False, "projection_units": 128}
    | dict(zip(_CONTRAST, contrast, strict=True))
    for name, (_, contrast) in _BY_DATA.items()
}
