"""Seeds for layers."""

import itertools
from collections.abc import Iterator

from pond_keras.data.sampling import create_rng


def layer_seeds(seed: int | None, purpose: str = "layers") -> Iterator[int | None]:
    """Returns a seed for each layer. Layers that shared a seed would get identical weights."""
    if seed is None:
        return itertools.repeat(None)
    rng = create_rng(seed, purpose)
    return (int(rng.integers(2**30)) for _ in itertools.count())
