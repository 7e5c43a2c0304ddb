"""POND's layers, and its forward pass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from pond_keras import layers
from pond_keras.adaptation import AdaptationConfig, Profile
from pond_keras.adaptation.linear.extractors import EXTRACTORS
from pond_keras.adaptation.pipeline import TargetEstimate, compute_similarities
from pond_keras.adaptation.signal.sources import SourceAligner, apply_alignments
from pond_keras.backbones import SpectralEncoder
from pond_keras.backbones.encoder import dense, pooled
from pond_keras.backbones.named import as_backbone
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.sampling import create_rng
from pond_keras.data.schema import Schema
from pond_keras.data.windows import Windows
from pond_keras.layers.normalization import mean_and_scale
from pond_keras.losses import DiscriminationLoss
from pond_keras.models.frozen_experts import FrozenExpertModel
from pond_keras.models.pond.presets import PRESETS
from pond_keras.models.pond.source_stages import (
    ExpertStage,
    ReptileStage,
    RouterStage,
    select_source_windows,
)
from pond_keras.models.target_stage import BATCH_SIZE, TargetStage
from pond_keras.saving.configs import serializable
from pond_keras.saving.migrations import v1_to_v2, v1_to_v2_weights
from pond_keras.training.augmentation import Augmentation
from pond_keras.training.forward import map_batches
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Stage, Terms
from pond_keras.utils.checks import check_at_least, check_choice


@serializable
class POND(FrozenExpertModel):
    """Prompt-based domain discrimination (Wang et al. 2024).

    `fit` pretrains the networks, fits the linear experts and a router on held-out sources, and
    learns a common prompt and a generator per source by Reptile. With all that frozen, `adapt`
    estimates a target's sensor alignment and prompts, and updates the prototypes and the router.

    Args:
        experts: The experts' architectures: `"spectral"`, `"filter_bank"`, `"convolutional"`,
            `"transformer"`, or another name in `backbones.named.NAMED`.
        backbone: Your own experts instead: a Keras model, or a list of them.
        linear_experts: The closed-form experts that the router may add to those networks, by name:
            `"waveform"`, `"spectrum"`, `"whitened spectrum"`, `"covariances"`, `"order spectrum"`,
            `"templates"` and `"random kernels"`. `None` is all of them, or none with a `backbone`
            of your own or without `moe`. Without `prototypes` they are not used.
        moe: Whether to use a mixture of experts. Otherwise only the first is used, with no router.
        common_prompt: Whether to learn a prompt that all domains share.
        generator: Whether to use prompt generators. Without them, `adapt` tunes the common prompt.
        prototypes: Whether to keep class prototypes, and adapt them to the target. They are
            required to estimate the mounting and novelty, and to use unlabelled windows and
            proportions.
        descriptors: Whether the prototypes' features include a short window's moments and spectrum.
        outages: The fraction of training windows with a sensor dropped, so a target may lack one.
        prompt_length: The number of time steps that a prompt prepends to a window.
        relative_prompts: Whether those steps are in units of the window's own mean and deviation.
            Otherwise the discontinuity after the prompt distorts a spectral expert's features.
        channel_prompts: Whether a prompt also mixes and shifts the channels.
        summarize: Whether the router and generators receive each channel's mean and deviation,
            instead of every sample.
        generator_units: The generators' hidden width. `None` is `prompt_length`.
        paper_split: Pretrain on 60% of each source, learn prompts on 20%, and validate on 20%.
        discrimination: The form of `losses.DiscriminationLoss`.
        discrimination_weight: The paper's λ1.
        fidelity_weight: The paper's λ2.
        router_steps: The number of steps that train the paper's router, which weights the networks
            for each window. With 0, they are averaged.
        prompt_steps: Reptile's outer steps, each on one source.
        inner_steps: The number of inner steps per outer step.
        inner_rate: Their learning rate.
        outer_rate: The step size of the common prompt toward the inner steps' result.
        adaptation: The settings of `adapt`: an `AdaptationConfig`, or a dict of its fields.
        adapt_steps: The number of gradient steps on the target.
        adapt_rate: Their learning rate.
        transfer: Whose generator predicts: the `"target"`'s own, or the `"nearest"` source's.
        **kwargs: The settings of `AdaptationModel`, which apply to the experts' pretraining.
            `steps` is `None` by default.

    Example:
        >>> model = POND(seed=0)
        >>> history = model.fit(sources, verbose=0)
        >>> history = model.adapt(target)
        >>> model.nearest_source in model.source_names
        True
    """

    presets = PRESETS
    _is_format_1 = False

    def __init__(
        self,
        *,
        experts: Sequence[str] = ("spectral", "filter_bank", "convolutional"),
        backbone: Any = None,
        linear_experts: Sequence[str] | None = None,
        moe: bool = True,
        common_prompt: bool = True,
        generator: bool = True,
        prototypes: bool = True,
        descriptors: bool = True,
        outages: float = 0.25,
        prompt_length: int = 4,
        relative_prompts: bool = True,
        channel_prompts: bool = True,
        summarize: bool = True,
        generator_units: int | None = 8,
        paper_split: bool = False,
        discrimination: str = "log_mean_exp",
        discrimination_weight: float = 0.1,
        fidelity_weight: float = 0.1,
        router_steps: int = 0,
        prompt_steps: int = 16,
        inner_steps: int = 4,
        inner_rate: float = 3e-3,
        outer_rate: float = 0.3,
        adaptation: AdaptationConfig | Mapping[str, Any] | None = None,
        adapt_steps: int = 24,
        adapt_rate: float = 0.02,
        transfer: str = "target",
        **kwargs: Any,
    ) -> None:
        super().__init__(adaptation=adaptation, **{"steps": None} | kwargs)
        check_at_least(1, prompt_length=prompt_length, adapt_steps=adapt_steps)
        check_at_least(1, prompt_steps=prompt_steps, inner_steps=inner_steps)
        check_at_least(
            0,
            router_steps=router_steps,
            inner_rate=inner_rate,
            outer_rate=outer_rate,
            adapt_rate=adapt_rate,
            outages=outages,
        )
        check_choice(("target", "nearest"), transfer=transfer)
        backbones = experts if backbone is None else backbone
        backbones = backbones if isinstance(backbones, list | tuple) else [backbones]
        check_at_least(1, experts=len(backbones))
        seeds = self.seeds("experts")
        self.backbone = [
            as_backbone(each, next(seeds)) for each in (backbones if moe else backbones[:1])
        ]
        self.experts = tuple(experts)
        if linear_experts is None:
            linear_experts = [*EXTRACTORS] if moe and backbone is None else []
        if isinstance(linear_experts, str):
            linear_experts = [linear_experts]
        for name in linear_experts:
            check_choice(EXTRACTORS, linear_experts=name)
        self.linear_experts = tuple(dict.fromkeys(linear_experts))
        self.moe = moe
        self.common_prompt = common_prompt
        self.generator = generator
        self.prototypes = prototypes
        self.descriptors = descriptors
        self.outages = outages
        self.prompt_length = prompt_length
        self.relative_prompts = relative_prompts
        self.channel_prompts = channel_prompts
        self.summarize = summarize
        self.generator_units = generator_units
        self.paper_split = paper_split
        self.discrimination = DiscriminationLoss(discrimination).form
        self.discrimination_weight = discrimination_weight
        self.fidelity_weight = fidelity_weight
        self.router_steps = router_steps
        self.prompt_steps = prompt_steps
        self.inner_steps = inner_steps
        self.inner_rate = inner_rate
        self.outer_rate = outer_rate
        self.adapt_steps = adapt_steps
        self.adapt_rate = adapt_rate
        self.transfer = transfer
        if not prototypes:
            self.reads = frozenset({"labels"})

    def build_layers(self, x: Any) -> None:
        classes, sources = len(self.schema.class_names), len(self.source_names)
        shape = (self.prompt_length + self.channel_prompts * (x.shape[2] + 1), x.shape[2])
        self.prompt = self.add_weight(shape, "zeros", autocast=False, name="common_prompt")
        # The copy that inner steps update, during Reptile and then on the target.
        self.target_prompt = self.add_weight(shape, "zeros", autocast=False, name="target_prompt")
        self.source_prompts = self.add_weight(
            (sources, *shape), "zeros", trainable=False, autocast=False, name="source_prompts"
        )
        seeds, units = self.seeds("generators"), self.generator_units or self.prompt_length
        self.generators = layers.PromptGenerator(
            shape, sources, units, next(seeds), dtype="float32"
        )
        self.target_generator = layers.PromptGenerator(
            shape, 1, units, next(seeds), dtype="float32"
        )
        self.concatenation = layers.PromptConcatenation(dtype="float32")
        self.channel_prompt = layers.ChannelPrompt(dtype="float32")
        self.router: Any = layers.MoERouter(dtype="float32") if len(self.backbone) > 1 else None
        seeds = self.seeds("heads")
        self.heads = [dense(classes, seeds, dtype="float32") for _ in self.backbone]
        for expert in self.backbone:
            if isinstance(expert, SpectralEncoder):
                expert.suit(self.schema.traits)

        self.target_generator(self.context(x))
        prompt = self.generators(self.context(x))
        self.mixture(x, prompt)
        self._build_descriptors(self._apply_prompt(x, prompt), self.prototypes and self.descriptors)
        if self._is_format_1:
            v1_to_v2_weights.attach_readers(self)

    def build_stages(self) -> list[Stage[Any]]:
        # With no momentum, as in Reptile's paper, the generators with no gradient stay unchanged.
        inner = keras.optimizers.Adam(self.inner_rate, beta_1=0.0)
        routing = (
            [RouterStage(self, keras.optimizers.Adam(1e-3))] if self.router is not None else []
        )
        tuned = self.target_generator.weights if self.generator else [self.target_prompt]
        rate = self.adapt_rate * (self.generator or self.common_prompt)
        return [
            ExpertStage(self),
            *routing,
            ReptileStage(self, inner),
            TargetStage(self, tuned, self.adapt_steps, rate),
        ]

    def train_step(self, batch: Batch) -> Terms:
        """A step of the running stage. After a task's last inner step comes Reptile's update."""
        logs = super().train_step(batch)
        if isinstance(self.stage, ReptileStage):
            # Assigned, and not given to an optimizer, whose loss scaling would shrink the move.
            p, q = self.prompt, self.target_prompt
            p.assign(ops.where(batch["last"], p + self.outer_rate * (q - p), p.value))
            q.assign(ops.where(batch["last"], p.value, q.value))
        return logs

    def augmenter(self) -> Augmentation:
        return replace(super().augmenter(), outages=self.outages)

    def training_data(self, plan: Plan) -> IndexedWindows:
        return select_source_windows(self, plan, "experts")

    def context(self, x: Any) -> Any:
        """The input of the router and the generators, from scaled windows."""
        if not self.summarize:
            return x
        mean, scale = mean_and_scale(x)
        return ops.concatenate([mean, ops.log(scale + 0.1)], axis=1)

    def expert_outputs(self, x: Any, prompt: Any, training: bool = False) -> tuple[Any, Any]:
        """The experts' concatenated features, and their logits `(batch, experts, classes)`."""
        return self._run_backbones(self._apply_prompt(x, prompt), training)

    def mixture(self, x: Any, prompt: Any) -> Any:
        """The frozen experts' routed logits."""
        return self._route_logits(self.context(x), self.expert_outputs(x, prompt)[1])

    def expert_pass(self, x: Any, prompt: Any) -> tuple[Any, ...]:
        """The features and the routed logits, followed by the router's two inputs."""
        x = self.scaling.scaled(x)
        context = self.context(x)
        common, *network = self._split_prompt(prompt)
        x = self._apply_prompt(x, common + self._generate_from_context(context, network))
        features, logits = self._run_backbones(x)
        return (
            self._append_descriptors(features, x),
            self._route_logits(context, logits),
            context,
            logits,
        )

    def prompt_variables(self) -> list[Any]:
        return [self.target_prompt, *self.target_generator.weights]

    def source_prompt(self, source: int) -> NDArray[np.float32]:
        """The prompt vector of the common prompt and one source's generator."""
        generator = [ops.convert_to_numpy(each)[source].ravel() for each in self.generators.weights]
        return np.concatenate([ops.convert_to_numpy(self.prompt).ravel(), *generator])

    def mean_prompt(self, windows: Windows, prompt: NDArray[np.float32]) -> NDArray[np.float32]:
        """The mean output of a prompt vector's generator over raw windows."""
        generate = self.compile_function(self._generate_from_windows)
        return map_batches(lambda x: generate(x, prompt), windows, BATCH_SIZE).mean(axis=0)

    def restore_source_state(self) -> None:
        self.target_prompt.assign(ops.convert_to_numpy(self.prompt).copy())
        pairs = zip(self.target_generator.weights, self.generators.weights, strict=True)
        for weight, stacked in pairs:
            weight.assign(ops.convert_to_numpy(stacked).mean(axis=0, keepdims=True))

    def finished_profile(self, adaptation: TargetEstimate) -> Profile:
        profile = super().finished_profile(adaptation)
        if not self.prototypes:
            target = self.mean_prompt(adaptation.data.windows, profile.prompt)
            sources = ops.convert_to_numpy(self.source_prompts)
            profile = replace(profile, similarities=compute_similarities(sources, target))
        if self.transfer == "nearest" and self.generator:
            nearest = self.source_prompt(int(np.argmax(profile.similarities)))
            profile = replace(
                self.window_classifier.pipeline.create_profile(adaptation, nearest),
                similarities=profile.similarities,
            )
        return profile

    def build_from_config(self, config: dict[str, Any]) -> None:
        self._is_format_1 = v1_to_v2.is_format_1(config)
        super().build_from_config(config)

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(v1_to_v2_weights.migrate_own_variables(self, store))

    def _count_features(self) -> int:
        return sum(head.kernel.shape[0] for head in self.heads) + self._descriptor_count

    def _hold_out(self, sources: Windows, validation: Any) -> tuple[Windows, Windows | None]:
        if not self.paper_split or validation is not None:
            return sources, validation
        sources, validation = sources.split(0.8)
        return sources, validation if len(validation) else None

    def _create_plan(
        self, schema: Schema, sources: Any, target: Any, proportions: Any, needs: frozenset[str]
    ) -> Plan:
        plan = super()._create_plan(schema, sources, target, proportions, needs)
        if not (len(plan.sources) and self._create_validator(schema).accepts_any_signal):
            return plan
        rng = create_rng(self.seed, "alignment")
        aligner = SourceAligner(self.adaptation).fit(plan.sources, schema.traits.layout, rng)
        return replace(plan, source_alignments=aligner.alignments)

    def _ensure_built(self, schema: Schema, plan: Plan) -> None:
        aligned_data = apply_alignments(plan.main, plan.source_alignments)
        super()._ensure_built(schema, replace(plan, main=aligned_data))

    def _apply_prompt(self, x: Any, prompt: Any) -> Any:
        if self.channel_prompts:
            x = self.channel_prompt([prompt[..., self.prompt_length :, :], x])
        steps = prompt[..., : self.prompt_length, :]
        if self.relative_prompts:
            mean, scale = mean_and_scale(x)
            steps = mean + scale * steps
        return self.concatenation([steps, x])

    def _run_backbones(self, prompted: Any, training: bool = False) -> tuple[Any, Any]:
        features = [pooled(expert(prompted, training=training)) for expert in self.backbone]
        logits = [head(each) for head, each in zip(self.heads, features, strict=True)]
        return ops.concatenate(features, axis=-1), ops.stack(logits, axis=1)

    def _route_logits(self, context: Any, logits: Any) -> Any:
        return logits[:, 0] if self.router is None else self.router([context, logits])

    def _generate_from_context(self, context: Any, network: list[Any]) -> Any:
        if not self.generator:
            return 0.0
        return self.target_generator.generate(context, *(each[0] for each in network))

    def _generate_from_windows(self, x: Any, prompt: Any) -> Any:
        network = (each[0] for each in self._split_prompt(prompt)[1:])
        return self.target_generator.generate(self.context(self.scaling(x)), *network)
