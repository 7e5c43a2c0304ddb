"""Runs an exported model with NumPy and ONNX Runtime, without Keras."""

import copy
import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from pond_keras.adaptation import AdaptationConfig, Profile
from pond_keras.data.predictions import decode_labels, require_finite
from pond_keras.data.schema import Schema, as_windows
from pond_keras.data.thresholds import Thresholds
from pond_keras.data.windows import Name, Windows
from pond_keras.export_metadata import METADATA_KEY, Metadata, decode_metadata
from pond_keras.inference import InputValidator, ProfileMethods, ThresholdMethods, WindowClassifier
from pond_keras.saving.records import get_model_sizes, read_profile, read_statistics
from pond_keras.timeline import Timelines
from pond_keras.utils.array_archive import translate_errors
from pond_keras.utils.array_types import Array
from pond_keras.utils.checks import check_at_least
from pond_keras.utils.extras import require
from pond_keras.utils.files import FilePath
from pond_keras.utils.threads import cores, one_blas_thread

__all__ = ["Classifier", "PlainClassifier"]

_MAX_BATCH_VALUES = 2**17
_MAX_CHUNK_VALUES = 2**15  # The activations for this many input values fit in a core's cache.
_MIN_BATCH_SIZE = 8


class PlainClassifier(ThresholdMethods, Timelines):
    """The type that `Classifier` returns for a model that the runtime can't adapt, such as DANN."""

    def _initialize(self, graph: "_Graph", metadata: Metadata) -> None:
        self._schema, self.fingerprints = metadata.schema, metadata.fingerprints
        self.scaling = SimpleNamespace(mean=metadata.mean, scale=metadata.scale)
        self.seed, self._graph = metadata.seed, graph
        self._validator = InputValidator(self.schema)

    @property
    def schema(self) -> Schema:
        """The shape, classes, sources, channels and rate of the training data."""
        return self._schema

    @property
    def class_names(self) -> list[Name]:
        """The labels, in the order of `predict`'s columns."""
        return list(self.schema.class_names)

    def predict(
        self, x: Any, batch_size: int | None = None, verbose: int = 0
    ) -> NDArray[np.float32]:
        """Probabilities `(windows, classes)`, with the columns in the order of `class_names`."""
        windows = self._validator.validate(as_windows(x), "x")
        if not len(windows):
            return np.zeros((0, len(self.class_names)), np.float32)
        return require_finite(self._compute_probabilities(windows, batch_size, verbose))

    def classify(
        self, x: Any, batch_size: int | None = None, *, thresholds: Thresholds | None = None
    ) -> Array:
        """The most probable label of each window, spelled as in the training data.

        A class in `thresholds`, as in `{"freeze": 0.2}`, is instead predicted exactly where its
        probability reaches that value.
        """
        return decode_labels(self.predict(x, batch_size), self.class_names, thresholds)

    def _compute_probabilities(
        self, windows: Windows, batch_size: int | None = None, verbose: int | str = 0
    ) -> Array:
        return self._graph.map_batches(self._graph.run, windows, batch_size, verbose)[0]


class Classifier(ProfileMethods, PlainClassifier):
    """A model from the `.onnx` file that `export` wrote. It needs the `runtime` extra.

    It predicts as the Keras model did, and their profiles are interchangeable. It is thread-safe.
    The file of any model but a POND or an `Adapted` gives a `PlainClassifier`.

    Args:
        path: The `.onnx` file. The `.json` beside it is not needed.
        threads: The maximum number of threads per call. Defaults to the number of cores.
    """

    def __new__(cls, path: FilePath, threads: int | None = None) -> Self:
        check_at_least(1, threads=threads)
        session = _load_session(Path(path))
        try:
            metadata = decode_metadata(session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            has_experts = "experts" in metadata.archive
            if has_experts:
                with translate_errors("the experts' graph"):
                    session = _create_session(metadata.archive.read_bytes("experts"))
            model: Any = object.__new__(cls if has_experts else PlainClassifier)
            model._initialize(_Graph(session, threads or cores()), metadata)
        except ValueError as error:
            raise ValueError(f"Can't open the export {path}. {error}") from error
        return model

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    @property
    def adaptation(self) -> AdaptationConfig:
        """The settings of `adapt`, from the exported model."""
        return self.window_classifier.config

    def adapt(self, target: Any, *, target_proportions: Any = None, verbose: int | str = 0) -> None:
        """Adapts to a target, in place, starting from the source-trained state.

        It equals the Keras model's `adapt`, except that it takes no gradient step on the prompt.
        If it fails, the classifier is unchanged.

        Args:
            target: `Windows` with any number of labels, or an array of windows.
            target_proportions: The target's proportion of each class, by label.
            verbose: Ignored. It is accepted for compatibility with the Keras model.
        """
        if self.source_statistics.classes is None:
            raise ValueError(
                "This POND has no prototypes, so only gradient steps adapt it. Adapt the .keras "
                "model, and load its profile here."
            )
        self._set_classifier(self.window_classifier.adapt(as_windows(target), target_proportions))

    def reset_adaptation(self) -> None:
        """Restores the source-trained state."""
        self.profile = None

    def with_profile(self, profile: Profile | FilePath | None = None) -> Self:
        """A copy with another profile. It shares this classifier's network, and doesn't modify it.

        It allocates only the profile, so a server can create one for each request.

        Args:
            profile: A profile, or the path of its file. By default the copy is unadapted.
        """
        classifier = copy.copy(self)
        if profile is None or isinstance(profile, Profile):
            classifier.profile = profile
        else:
            classifier.load_profile(profile)
        return classifier

    def _initialize(self, graph: "_Graph", metadata: Metadata) -> None:
        super()._initialize(graph, metadata)
        sizes, archive = get_model_sizes(self.schema, *graph.get_expert_sizes()), metadata.archive
        statistics = read_statistics(archive.read_bytes("summary"), sizes)
        self.window_classifier = WindowClassifier(
            experts=lambda x, prompt: graph.run(x, prompt=prompt),
            map_batches=graph.map_batches,
            schema=self.schema,
            config=metadata.adaptation,
            seed=self.seed,
            has_prototypes=statistics.classes is not None,
            statistics=statistics,
            profile=read_profile(archive.read_bytes("profile"), self.schema, statistics),
        )
        self._validator = self.window_classifier.validator


class _Graph:
    """A session that runs each batch on one core, with a thread pool over the batches.

    For networks this small, that is faster than splitting each operation between cores.
    """

    def __init__(self, session: Any, threads: int) -> None:
        self._session, self._threads = session, threads

    def get_expert_sizes(self) -> tuple[int, int | None]:
        """Returns the prompt size of an experts' graph, and its feature count if that is static."""
        shapes = {each.name: each.shape for each in self._session.get_inputs()}
        feature_count = self._session.get_outputs()[0].shape[-1:]
        return shapes["prompt"][0], next((n for n in feature_count if isinstance(n, int)), None)

    def run(self, x: NDArray[np.float32], **inputs: Any) -> tuple[Array, ...]:
        """Returns the outputs for a batch, computed in cache-sized chunks."""
        size = max(_MIN_BATCH_SIZE, _MAX_CHUNK_VALUES // x[0].size)
        parts = (x[start : start + size] for start in range(0, len(x), size))
        return _concatenate_outputs(
            self._session.run(None, {"windows": part, **inputs}) for part in parts
        )

    def map_batches(
        self,
        function: Callable[[NDArray[np.float32]], Any],
        windows: Windows,
        batch_size: int | None = None,
        verbose: int | str = 0,
    ) -> tuple[Array, ...]:
        """Concatenates the outputs of `function` over the batches of one or more windows."""
        check_at_least(1, batch_size=batch_size)
        count, length, width = windows.shape
        thread_size = max(_MIN_BATCH_SIZE, math.ceil(count / self._threads))
        size = batch_size or min(
            thread_size, max(_MIN_BATCH_SIZE, _MAX_BATCH_VALUES // (length * width))
        )
        batches = [slice(start, start + size) for start in range(0, count, size)]
        # A pool for each call, so that a server may fork after loading the model.
        with one_blas_thread(), ThreadPoolExecutor(self._threads) as pool:
            map_function: Any = pool.map if min(self._threads, len(batches)) > 1 else map
            parts = map_function(lambda rows: function(windows.take(rows)), batches)
            return _concatenate_outputs(
                tqdm(parts, total=len(batches), leave=False) if verbose else parts
            )


def _concatenate_outputs(parts: Iterable[Any]) -> tuple[Array, ...]:
    return tuple(np.concatenate(each) for each in zip(*parts, strict=True))


def _load_session(path: Path) -> Any:
    """Returns the session of a file's own graph, which has this package's metadata."""
    require("onnxruntime", "runtime")
    if not path.is_file():
        raise FileNotFoundError(f"Found no model file at {path}.")
    try:
        session = _create_session(path.read_bytes())
    except Exception as error:  # ONNX Runtime's errors have no other base.
        raise ValueError(f"{path} is damaged, cut short or not an ONNX file: {error}") from error
    if METADATA_KEY not in session.get_modelmeta().custom_metadata_map:
        raise ValueError(
            f"{path} lacks what the runtime needs. Export the .keras model again, with this "
            "version of pond_keras."
        )
    return session


def _create_session(graph: bytes) -> Any:
    onnxruntime = require("onnxruntime", "runtime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
