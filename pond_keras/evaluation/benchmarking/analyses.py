"""The analyses of the POND and CALDA papers. `plots` draws their results.

Each takes the scenarios and the results file of `benchmark`, and passes its other options on.
"""

import dataclasses
import os
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from pond_keras import models
from pond_keras.evaluation.benchmarking.methods import Method, as_method
from pond_keras.evaluation.benchmarking.results import Row
from pond_keras.evaluation.benchmarking.runner import benchmark
from pond_keras.evaluation.benchmarking.scenarios import Scenario
from pond_keras.losses.common import cosines

File = str | os.PathLike[str] | None

_PARTS = {"moe": "MoE", "common_prompt": "common prompt", "generator": "generator"}


def ablation(
    scenarios: Iterable[Scenario],
    path: File = None,
    methods: Iterable[Method | str] = ("POND(preset='paper', label='POND')",),
    **options: Any,
) -> list[Row]:
    """POND with each choice of its three parts, as in its Table 4. Ten labels by default."""
    variants = []
    for method in _only("POND", methods):
        for switches in product([False, True], repeat=len(_PARTS)):
            settings: dict[str, Any] = dict(zip(_PARTS, switches, strict=True))
            parts = " + ".join(_PARTS[name] for name, on in settings.items() if on)
            variants.append(method.vary(f"{method.label}: {parts or 'none'}", **settings))
    return benchmark(variants, scenarios, path, **{"labels": [10], **options})


def source_count(
    scenarios: Iterable[Scenario],
    path: File = None,
    methods: Iterable[Method | str] = ("POND", "SourceOnly"),
    counts: Iterable[int] | None = None,
    **options: Any,
) -> list[Row]:
    """The score against the number of sources, as in POND's Figure 3. Ten labels by default.

    Each scenario keeps its first `n` sources, under a data name such as `"har, 3 sources"`. No
    count may exceed the smallest scenario's, so that every count has the same targets. `counts`
    defaults to the powers of two below that, and that.
    """
    scenarios = list(scenarios)
    most = min((len(each.sources.domain_names) for each in scenarios), default=1)
    powers = [2**power for power in range(most.bit_length())]
    counts = sorted({*powers, most} if counts is None else set(counts))
    if not all(1 <= n <= most for n in counts):
        raise ValueError(f"Expected source counts from 1 to {most}, got {counts}.")
    fewer = [
        dataclasses.replace(
            each,
            data=f"{each.data}, {n} source{'s' * (n > 1)}",
            sources=each.sources.select(each.sources.domain_names[:n]),
        )
        for n, each in product(counts, scenarios)
    ]
    return benchmark(methods, fewer, path, **{"labels": [10], **options})


def source_discrimination(model: models.POND) -> NDArray[np.float32]:
    """The cosine of each two sources' mean generated prompts, in the order of `source_names`.

    POND's Figure 4 shows how well the generators tell the sources apart: here, lower is better.
    """
    require_generators(model)
    count = len(model.source_names)
    return ops.convert_to_numpy(cosines(ops.reshape(model.source_prompts, (count, -1))))


def require_generators(model: models.AdaptationModel) -> None:
    """Raises `ValueError` for a model that has no prompts of its sources to compare."""
    if not isinstance(model, models.POND) or not model.generator:
        raise ValueError("Expected a POND with generators, to compare the sources' prompts.")


def calda_variants(
    scenarios: Iterable[Scenario],
    path: File = None,
    methods: Iterable[Method | str] = ("CALDA",),
    **options: Any,
) -> list[Row]:
    """CALDA with each kind of pair, random and hard; without pseudo-labels; with no pairs."""
    variants = []
    for method in _only("CALDA", methods):
        variants.append(method.vary(f"{method.label}: no pairs", contrastive_weight=0.0))
        for pairs, sampling in product(["within", "any", "cross"], ["random", "hard"]):
            label = f"{method.label}: {pairs}-source, {sampling}"
            variants.append(method.vary(label, pairs=pairs, sampling=sampling))
        variants.append(method.vary(f"{method.label}: no pseudo-labels", pseudo_labels=False))
    return benchmark(variants, scenarios, path, **options)


def weak_supervision(
    scenarios: Iterable[Scenario],
    path: File = None,
    methods: Iterable[Method | str] = ("CoDATS", "CALDA"),
    **options: Any,
) -> list[Row]:
    """The score with no class proportions, with true ones, and with ever noisier ones."""
    levels = {"proportion_noise": [None, 0.0, 0.1, 0.2, 0.4]}
    return benchmark(methods, scenarios, path, **{**levels, **options})


def _only(model: str, methods: Iterable[Method | str]) -> list[Method]:
    given = [as_method(each) for each in methods]
    if others := [each.label for each in given if each.model != model]:
        raise ValueError(f"Expected only {model} in this analysis, got {others}.")
    return given
