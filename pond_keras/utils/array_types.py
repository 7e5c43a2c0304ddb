"""The array type and the numerical constant that modules share."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]

EPSILON = 1e-9
"""Prevents division by zero and the logarithm of zero."""
