"""The published settings of POND: its section 5.1 and Table 11."""

from typing import Any

_PAPER = {
    "experts": ["paper"] * 3,
    "batch_size": 16,
    "learning_rate": 1e-3,
    "weight_decay": 0.0,
    "schedule": False,
    "label_smoothing": 0.0,
    "class_balance": 0.0,
    "augmentation": 0.0,
    "paper_split": True,
    "relative_prompts": False,
    "channel_prompts": False,
    "summarize": False,
    "generator_units": None,
    "discrimination": "leave_one_out",
    "router_steps": 50,
    "prompt_steps": 50,
    "inner_steps": 4,
    "inner_rate": 1e-3,
    "outer_rate": 0.01,
    "adapt_steps": 50,
    "adapt_rate": 1e-3,
    "transfer": "nearest",
    "prototypes": False,
    "outages": 0.0,
}

PRESETS: dict[str, dict[str, Any]] = {
    f"paper_{name}": {
        **_PAPER,
        "epochs": epochs,
        "prompt_length": prompt_length,
        "discrimination_weight": weight,
        "fidelity_weight": weight,
    }
    for name, epochs, prompt_length, weight in [
        ("har", 50, 5, 1.0),
        ("wisdm", 200, 3, 1.0),
        ("hhar", 200, 5, 1.0),
        ("ssc", 100, 10, 0.1),
        ("mfd", 100, 10, 10.0),
    ]
}
