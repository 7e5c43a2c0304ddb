"""Argument validators. Each takes its values as keywords, so that an error names the parameter."""

import math
from collections.abc import Collection
from typing import Any, Literal

import numpy as np


def check_at_least(minimum: float, /, **arguments: float | None) -> None:
    """Raises `ValueError` unless each argument is `None` or a scalar of `minimum` or more."""
    for name, value in arguments.items():
        if value is not None and not (np.ndim(value) == 0 and value >= minimum):
            raise ValueError(f"Expected {name} to be {minimum} or more, got {value}.")


def check_positive(**arguments: float | None) -> None:
    """Raises `ValueError` unless each argument is `None` or a finite number above 0."""
    for name, value in arguments.items():
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"Expected {name} to be positive and finite, got {value}.")


def check_in_range(
    lower: float,
    upper: float,
    /,
    closed: Literal["both", "left", "right", "neither"] = "both",
    **arguments: float,
) -> None:
    """Raises `ValueError` unless each argument is between `lower` and `upper`.

    `closed` selects the bounds that are themselves valid, as in `pandas.Interval`.
    """
    includes_lower, includes_upper = closed in ("both", "left"), closed in ("both", "right")
    for name, value in arguments.items():
        is_on_bound = (includes_lower and value == lower) or (includes_upper and value == upper)
        if not (lower < value < upper or is_on_bound):
            raise ValueError(
                f"Expected {name} to be {'at least' if includes_lower else 'above'} {lower} and "
                f"{'at most' if includes_upper else 'below'} {upper}, got {value}."
            )


def check_choice(choices: Collection[Any], /, **arguments: Any) -> None:
    """Raises `ValueError` unless each argument is in `choices`."""
    for name, value in arguments.items():
        if value not in choices:
            raise ValueError(f"Expected {name} to be one of {list(choices)}, got {value!r}.")
