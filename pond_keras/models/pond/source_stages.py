"""POND's stages on the sources: the experts, the router, and the prompts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.adaptation.signal.sources import apply_alignments
from pond_keras.adaptation.validation import select_holdout
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.sampling import create_rng, sample_round_robin
from pond_keras.data.splitting import split_rows
from pond_keras.losses import DiscriminationLoss, FidelityLoss
from pond_keras.models.main_stage import MainStage
from pond_keras.models.pond.protocol import PromptedModel
from pond_keras.models.target_stage import BATCH_SIZE
from pond_keras.training.batches import balanced_rows
from pond_keras.training.forward import map_batches
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Stage, Terms

# The fraction of a rotated source's windows that stay unaligned, for unadapted predictions.
_UNALIGNED_FRACTION = 0.3
_MEAN_PROMPT_WINDOWS = 64  # The number of each source's windows that its mean prompt averages.


def select_source_windows(model: PromptedModel, plan: Plan, stage: str) -> IndexedWindows:
    """Returns the windows for `"experts"` or `"prompts"`: all of them, unless `paper_split`."""
    if not model.paper_split:
        return plan.sources
    experts, prompts = split_rows(plan.sources.windows, 0.75)  # 60% and 20%, of the 80% left.
    if stage == "experts":
        return plan.sources[experts]
    # A source too small to split still needs windows for its generator.
    unsplit_rows = np.flatnonzero(~np.isin(plan.sources.domains, plan.sources.domains[prompts]))
    return plan.sources[np.concatenate([prompts, unsplit_rows])]


class ExpertStage(MainStage[PromptedModel]):
    """Pretrains the experts on the aligned sources, with an all-zero prompt.

    They share batches, but each has its own loss, so they are trained independently.

    The first epochs leave out some sources, on which adaptation is then validated. The rate follows
    one schedule over those epochs and another over the rest, so both sets of experts converge.
    """

    name = "experts"

    @cached_property
    def variables(self) -> list[Any]:
        parts = [*self.model.backbone, *self.model.heads]
        return [variable for part in parts for variable in part.trainable_variables]

    def begin(self, plan: Plan) -> None:
        model, sources = self.model, plan.sources.windows
        for role, expected, actual in [
            ("sources", model.schema.source_names, sources.domain_names),
            ("classes", model.schema.class_names, sources.class_names),
        ]:
            if set(map(str, expected)) != set(map(str, actual)):
                raise ValueError(
                    f"This POND has prompts and prototypes for the {role} {expected}, "
                    f"got {actual}. Train a new model on those."
                )
        model.forget_sources()

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        model, data = self.model, plan.main
        epoch, holdout_epochs = (
            int(ops.convert_to_numpy(model.position)[1]),
            self._count_holdout_epochs(plan),
        )
        if model.needs_validation and epoch < holdout_epochs:
            data = data[~select_holdout(model.adaptation, data)]
        elif model.needs_validation and epoch == holdout_epochs > 0:
            model.validate_sources(plan)
        data = apply_alignments(data, plan.source_alignments, _UNALIGNED_FRACTION, rng)
        bounds = (0, holdout_epochs) if epoch < holdout_epochs else (holdout_epochs, plan.epochs)
        cycle = np.array(bounds, np.float32) / plan.epochs
        for batch in super().batches(replace(plan, main=data), steps, rng):
            yield batch | {"cycle": cycle}

    def rate_factor(self, batch: Batch) -> Any:
        start, end = ops.unstack(batch["cycle"])
        return super().rate_factor({"progress": (batch["progress"] - start) / (end - start)})

    def _count_holdout_epochs(self, plan: Plan) -> int:
        # If a callback could keep an early epoch's weights, those must have seen every source.
        if plan.selects_epoch or not self.model.prototypes:
            return 0
        return min(round(self.model.adaptation.holdout_duration * plan.epochs), plan.epochs - 1)

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        model = self.model
        x = model.scaling.scaled(batch["x"])
        _, logits = model.expert_outputs(x, ops.zeros(model.prompt.shape), training=True)
        losses = [model.task_loss(batch["y"], each) for each in ops.unstack(logits, axis=1)]
        penalties = [ops.cast(loss, "float32") for each in model.backbone for loss in each.losses]
        return {"task": sum(losses + penalties) / len(losses)}, ops.mean(logits, axis=1)


class RouterStage(Stage[PromptedModel]):
    """Trains the router on the frozen experts' logits, which it computes once."""

    name = "router"

    @cached_property
    def variables(self) -> list[Any]:
        return self.model.router.trainable_variables

    def length(self, plan: Plan) -> tuple[int, int]:
        return int(self.model.router_steps > 0), self.model.router_steps

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        model, augment = self.model, self.model.augmenter()
        data, size = (
            apply_alignments(plan.main, plan.source_alignments),
            min(plan.batch_size, BATCH_SIZE),
        )
        data = data[balanced_rows(data, steps, size, rng, model.class_balance).ravel()]
        zero_prompt = np.zeros_like(model.get_prompt())
        expert_pass = model.compile_function(model.expert_pass)
        contexts, logits = map_batches(
            lambda x: expert_pass(augment(x, rng), zero_prompt)[2:], data.windows
        )
        for rows in np.arange(len(data)).reshape(steps, size):
            yield {"context": contexts[rows], "logits": logits[rows], "y": data.labels[rows]}

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        logits = self.model.router([batch["context"], batch["logits"]])
        return {"task": self.model.task_loss(batch["y"], logits)}, logits


class ReptileStage(Stage[PromptedModel]):
    """Learns the common prompt P and the sources' generators (the paper's Algorithm 1).

    A task is `inner_steps` batches of one source, under one random transform. They update that
    source's generator and Q, a copy of P. `POND.train_step` then moves P toward Q.
    """

    name = "prompts"

    def __init__(self, model: PromptedModel, optimizer: keras.Optimizer) -> None:
        super().__init__(model, optimizer)
        self.term_weights = {"task": 1.0}
        if model.generator:
            self.term_weights["discrimination"] = model.discrimination_weight
            self.term_weights["fidelity"] = model.fidelity_weight

    @cached_property
    def variables(self) -> list[Any]:
        return [self.model.target_prompt, *self.model.generators.trainable_variables]

    def length(self, plan: Plan) -> tuple[int, int]:
        # Every source gets at least one task.
        task_count = max(self.model.prompt_steps, len(self.model.schema.source_names))
        return 1, task_count * self.model.inner_steps

    def begin(self, plan: Plan) -> None:
        super().begin(plan)
        self._measure_source_prompts(plan)

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        model, augment = self.model, self.model.augmenter()
        data = apply_alignments(
            select_source_windows(model, plan, "prompts"), plan.source_alignments
        )
        size = min(plan.batch_size, BATCH_SIZE)
        task_sources = np.resize(
            rng.permutation(np.unique(data.domains)), steps // model.inner_steps
        )
        transforms = augment.sample_transforms(
            np.full((len(task_sources), 1, 1), augment.strength), rng
        )
        for source, matrix, offset in zip(task_sources, *transforms, strict=True):
            source_data = data[data.domains == source]
            batch_rows = balanced_rows(
                source_data, model.inner_steps, size, rng, model.class_balance
            )
            for step, rows in enumerate(batch_rows, start=1):
                yield {
                    "x": augment(source_data.windows.take(rows), rng) @ matrix + offset,
                    "y": source_data.labels[rows],
                    "source": np.array(source, np.int32),
                    "last": np.array(step == model.inner_steps),
                }

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        model = self.model
        x = model.scaling.scaled(batch["x"])
        common = model.target_prompt.value * float(model.common_prompt)
        if not model.generator:
            logits = model.mixture(x, common)
            return {"task": model.task_loss(batch["y"], logits)}, logits

        generated = model.generators(model.context(x), source=batch["source"])
        # One pass serves the task, on Q + ΔP, and fidelity, on ΔP alone.
        joint_logits = model.mixture(
            ops.concatenate([x, x]), ops.concatenate([common + generated, generated])
        )
        logits, logits_alone = ops.split(joint_logits, 2)

        sources = ops.arange(len(model.schema.source_names))
        sampled = ops.equal(sources, batch["source"])[:, None, None]
        prompts = ops.where(sampled, ops.mean(generated, axis=0), model.source_prompts.value)
        terms = {
            "task": model.task_loss(batch["y"], logits),
            "discrimination": DiscriminationLoss(model.discrimination, dtype="float32")(
                sources, prompts
            ),
            "fidelity": FidelityLoss(dtype="float32")(batch["y"], logits_alone),
        }
        model.source_prompts.assign(ops.stop_gradient(prompts))
        return terms, logits

    def end(self, plan: Plan) -> None:
        self._measure_source_prompts(plan)
        self.model.restore_source_state()
        self.model.summarize_sources(plan)

    def _measure_source_prompts(self, plan: Plan) -> None:
        model, data = self.model, apply_alignments(plan.sources, plan.source_alignments)
        prompts = ops.convert_to_numpy(model.source_prompts).copy()
        order = sample_round_robin(data.labels, create_rng(model.seed, "sample"))
        for source in np.unique(data.domains):
            rows = order[data.domains[order] == source][:_MEAN_PROMPT_WINDOWS]
            prompts[source] = model.mean_prompt(data.windows[rows], model.source_prompt(source))
        model.source_prompts.assign(prompts)
