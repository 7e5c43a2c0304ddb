"""The interface between POND and its stages, which therefore don't import the model."""

from collections.abc import Callable
from typing import Any, Protocol

import keras

from pond_keras.adaptation import AdaptationConfig
from pond_keras.data.schema import Schema
from pond_keras.data.windows import Windows
from pond_keras.layers import PromptGenerator, Standardization
from pond_keras.models.main_stage import SupervisedModel
from pond_keras.training.forward import Function
from pond_keras.training.plan import Plan
from pond_keras.utils.array_types import Array


class PromptedModel(SupervisedModel, Protocol):
    """The members of `POND` that its source stages use. They are documented there."""

    common_prompt: bool
    generator: bool
    prototypes: bool
    paper_split: bool
    discrimination: str
    discrimination_weight: float
    fidelity_weight: float
    router_steps: int
    prompt_steps: int
    inner_steps: int

    scaling: Standardization
    backbone: list[keras.Layer]
    heads: list[keras.Layer]
    router: keras.Layer
    generators: PromptGenerator
    prompt: keras.Variable
    target_prompt: keras.Variable
    source_prompts: keras.Variable
    compile_function: Callable[[Function], Function]

    @property
    def schema(self) -> Schema: ...
    @property
    def adaptation(self) -> AdaptationConfig: ...
    @property
    def needs_validation(self) -> bool: ...
    def context(self, x: Any) -> Any: ...
    def expert_outputs(self, x: Any, prompt: Any, training: bool = False) -> tuple[Any, Any]: ...
    def expert_pass(self, x: Any, prompt: Any) -> tuple[Any, ...]: ...
    def mixture(self, x: Any, prompt: Any) -> Any: ...
    def get_prompt(self) -> Array: ...
    def source_prompt(self, source: int) -> Array: ...
    def mean_prompt(self, windows: Windows, prompt: Array) -> Array: ...
    def forget_sources(self) -> None: ...
    def validate_sources(self, plan: Plan) -> None: ...
    def summarize_sources(self, plan: Plan) -> None: ...
    def restore_source_state(self) -> None: ...
