"""The stages of adaptation in order: from the sources to statistics, and a target to a profile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from pond_keras.adaptation import diagnostics
from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.decision.calibration import calibrate_target, create_calibration
from pond_keras.adaptation.decision.posterior import (
    TargetPosterior,
    accepts_prompt,
    infer_posterior,
)
from pond_keras.adaptation.features.candidates import CandidateSet, TargetFeatures
from pond_keras.adaptation.features.statistics import ClassStatistics
from pond_keras.adaptation.head import PredictionHead
from pond_keras.adaptation.linear.adapter import PoolAdapter, RoutedTarget
from pond_keras.adaptation.linear.training import BankTrainer
from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.scoring import AlignmentScorer
from pond_keras.adaptation.signal.stage import SignalStage
from pond_keras.adaptation.signal.statistics import summarize_signal
from pond_keras.adaptation.signal.transform import ChannelTransform, transform_windows
from pond_keras.adaptation.source_validation import validate_sources
from pond_keras.adaptation.sources import Sources, SourceSampler
from pond_keras.adaptation.state import Profile, SourceStatistics, Validation
from pond_keras.adaptation.tracking.grouping import MountingGroups
from pond_keras.adaptation.tracking.tracker import MountingTracker
from pond_keras.data.fingerprints import compute_fingerprints
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.sampling import create_rng, sample_round_robin
from pond_keras.data.schema import Schema
from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import Array
from pond_keras.utils.threads import one_blas_thread

Experts = Callable[[Windows, Array], Any]
"""Maps windows in the sources' units, and a prompt, to their features and logits."""


@dataclass(frozen=True)
class TargetEstimate:
    """The stages' results for one target, before its prompt is tuned.

    Attributes:
        rows: The indices of the sample of windows that the feature stage reads.
        data: Those windows, as the sources would have recorded them.
        profile: The profile after the signal stage.
        novelty: Each window's novelty under that profile.
        candidates: The feature stage's result. A model without prototypes has none.
        posterior: The decision stage's result, likewise.
    """

    rows: Array
    data: IndexedWindows
    profile: Profile
    novelty: Array
    candidates: CandidateSet | None = None
    posterior: TargetPosterior | None = None


@dataclass(frozen=True)
class AdaptationPipeline:
    """Fits the stages of adaptation to the sources, and runs them on a target.

    Its matrices are small, so BLAS threads would only compete with the backend's for the cores.

    Attributes:
        experts: The frozen network.
        schema: The shape and names of the sources' data.
        config: The settings of every stage.
        seed: The seed of every random draw.
        statistics: What `fit` returned. Before that, it holds the prompt and any `validate` result.
    """

    experts: Experts
    schema: Schema
    config: AdaptationConfig
    seed: int
    statistics: SourceStatistics

    @one_blas_thread()
    def validate(self, sources: Sources, is_independent: bool) -> Validation:
        """Treats the windows of `select_holdout` as targets of the others.

        `is_independent` says whether the experts have so far been trained without them.
        """
        return validate_sources(
            SourceSampler(sources, self.schema, self.config, self.seed),
            lambda windows: self.experts(windows, self.statistics.prompt),
            is_independent,
        )

    @one_blas_thread()
    def fit(self, sources: Sources) -> SourceStatistics:
        """Returns the statistics of the sources under the frozen experts."""
        config, traits, means = self.config, self.schema.traits, sources.channel_means
        sampler = SourceSampler(sources, self.schema, config, self.seed)
        sample = sampler.sample_strata(np.ones(len(sources.data), bool), config.max_source_windows)
        estimator = sampler.create_estimator()
        classes = estimator.fit_with_outages(self._extract_features, sample, traits.layout, means)
        signal = None if traits.limits is None else summarize_signal(sample, traits, means, config)
        validation = self.statistics.validation or self.validate(sources, is_independent=False)
        findings = diagnostics.describe_sources(sources.alignments, self.schema)
        bank = None
        if validation.routing is not None:
            mask = sampler.limit_sources(np.ones(len(sources.data), bool))
            sample = sampler.sample_strata(mask, sampler.linear_sample_size)
            proportions = classes.source_proportions.sum(axis=0) / classes.source_proportions.sum()
            trainer = BankTrainer.from_sample(config, sample, sample.domains, len(proportions))
            bank = trainer.fit(validation.routing, proportions)
        return SourceStatistics(self.statistics.prompt, classes, signal, validation, findings, bank)

    def adapt(self, target: IndexedWindows, proportions: Array | None = None) -> Profile:
        """Returns the profile of a target, with the prompt unchanged."""
        return self.create_profile(self.estimate(target, proportions), self.statistics.prompt)

    @one_blas_thread()
    def estimate(self, target: IndexedWindows, proportions: Array | None = None) -> TargetEstimate:
        """Runs the stages on a target, given its known classes' `proportions` if any."""
        config, statistics = self.config, self.statistics
        order = sample_round_robin(target.labels, create_rng(self.seed, "sample"))
        is_labelled, limit = target.labels[order] >= 0, config.max_target_windows
        rows = np.sort(np.r_[order[is_labelled][:limit], order[~is_labelled][:limit]])
        raw = target[rows]

        # Signal: how the sensors are attached and scaled.
        profile, aligned = self.run_signal_stage(target, rows)
        data = replace(raw, windows=aligned[rows])
        if statistics.classes is None or statistics.validation is None:
            return TargetEstimate(rows, data, profile, np.zeros(len(rows)))

        # Features: how the person or machine behaves.
        classes = statistics.classes.exclude_channels(profile.transform.lost)
        z, logits = self._project(data.windows, classes, profile.prompt)
        head = PredictionHead(statistics, profile)
        chunks = (head.detect_invalid_signal(x, profile.transform(x)) for x in raw.windows.chunks())
        is_valid = np.concatenate(list(chunks)).round() == 0
        features = TargetFeatures(z, logits, raw.labels, is_valid, proportions)
        candidates = CandidateSet(config, classes, profile.calibration.expert_temperature, features)

        # Decision: which candidates to believe.
        novelty = head.classify(z, logits, ~is_valid)[1]
        posterior = infer_posterior(config, candidates, statistics.validation, novelty)

        # Routing: how much to believe the networks, and each linear expert.
        if (adapter := _create_pool_adapter(config, statistics, profile.transform)) is not None:
            known = np.flatnonzero(is_valid & (posterior.labels < len(classes.plda.means)))
            known = create_rng(self.seed, "routing").permutation(known)
            probabilities = posterior.cross_validated[known, : len(classes.plda.means)]
            routed = RoutedTarget(
                data.windows[known],
                posterior.labels[known],
                probabilities,
                novelty[known],
                statistics.validation.get_score(bool((posterior.labels >= 0).any())),
                proportions,
            )
            profile = replace(profile, pool=adapter.adapt(routed))
        return TargetEstimate(rows, data, profile, novelty, candidates, posterior)

    def create_profile(self, estimate: TargetEstimate, prompt: Array) -> Profile:
        """Returns the profile, under `prompt` if that helps. The classes are not inferred again."""
        config, validation = self.config, self.statistics.validation
        profile = replace(estimate.profile, prompt=prompt)
        candidates, posterior = estimate.candidates, estimate.posterior
        if candidates is None or posterior is None or validation is None:
            return profile
        classes, target, is_labelled = candidates.classes, candidates.target, posterior.labels >= 0
        drifts = posterior.fit.adapter.means[: len(classes.plda.means)] - classes.plda.means
        calibration, offsets = calibrate_target(config, validation, candidates, posterior)

        z, logits = target.z, target.logits
        if not np.array_equal(prompt, estimate.profile.prompt):
            tuned = self._project(estimate.data.windows, classes, prompt)
            if accepts_prompt(config, candidates, posterior, *tuned):
                z, logits = tuned
            else:
                profile = estimate.profile
        prototypes, exemplars = candidates.create_classifiers(posterior.fit, posterior.weights, z)
        # The labelled windows are stored first, and then those of each class in turn.
        rng = create_rng(self.seed, "exemplars")
        order = sample_round_robin(posterior.probabilities.argmax(axis=1), rng)
        rows = order[np.argsort(~is_labelled[order], kind="stable")][: config.max_exemplars]
        exemplars = replace(exemplars, novelty_offsets=offsets).compress(
            rows, config.exemplar_bytes
        )
        pool = profile.pool
        profile = replace(
            profile,
            calibration=calibration,
            prototypes=prototypes,
            exemplars=exemplars,
            pool=pool and replace(pool, bias=pool.bias + prototypes.log_prior),
            similarities=compute_similarities(classes.source_drifts, drifts),
        )
        outputs = PredictionHead(self.statistics, profile).classify(
            z, logits, ~target.mask, estimate.data.windows.x
        )
        measured = diagnostics.TargetDiagnostics.measure(posterior, *outputs, estimate.rows)
        routed = diagnostics.describe_pool(profile.pool, self.statistics.bank)
        return replace(profile, findings=(*profile.findings, *routed, *measured.describe(config)))

    def create_signal_stage(self) -> SignalStage | None:
        """Returns `None` if the model stores no signal statistics."""
        statistics = self.statistics
        if statistics.classes is None or statistics.signal is None:
            return None
        scorer = AlignmentScorer(
            self.config,
            lambda x: self.experts(Windows(x), statistics.prompt),
            statistics.classes,
            statistics.signal.mean,
        )
        return SignalStage(self.config, scorer, statistics.signal, self.schema.traits)

    def estimate_alignment(self, data: IndexedWindows) -> SensorAlignment:
        """Returns the correction of a target's channels."""
        if (stage := self.create_signal_stage()) is None:
            return SensorAlignment.identity(data.windows.shape[2])
        rng = create_rng(self.seed, "mounting")
        return stage.estimate_alignment(data.windows, data.labels, rng)

    def create_tracker(self, profile: Profile | None = None) -> MountingTracker | None:
        """Returns `None` without signal statistics. It also knows the classes of `profile`."""
        statistics = self.statistics
        if (all_classes := statistics.classes) is None or statistics.signal is None:
            return None

        def run_experts(x: Array, transform: ChannelTransform) -> tuple[Array, Array]:
            classes = all_classes.exclude_channels(transform.lost)
            features, logits = self.experts(Windows(transform(x)), statistics.prompt)
            novelty, shrinkage = classes.novelty, classes.plda.shrinkage
            if profile and profile.prototypes and (profile.transform.lost == transform.lost).all():
                centroids = np.r_[novelty.centroids, profile.prototypes.means * shrinkage]
                novelty = replace(novelty, centroids=centroids)
            distances = novelty.compute_distances(classes.plda.transform(features) * shrinkage)
            return distances, logits.argmax(axis=1)

        return MountingTracker(
            self.config, statistics.signal, self.schema.traits, self.estimate_alignment, run_experts
        )

    def run_signal_stage(self, target: IndexedWindows, rows: Array) -> tuple[Profile, Windows]:
        """Returns a profile with no classifiers yet, fitted to `rows`, and the aligned target."""
        schema, windows, groups, transform = self.schema, target.windows, None, None
        if (tracker := self.create_tracker()) is not None:
            # A new class may exceed the sources' range, and must not count as glitches.
            new_rows = rows[target.labels[rows] >= len(schema.class_names)]
            groups = MountingGroups.estimate(tracker, target).admit(windows, new_rows)
            transform = groups.fit_transform(self.config, windows, rows)
        new_classes = schema.find_new_classes(windows)
        pairs = [pair for pair in compute_fingerprints(target.labelled.windows) if pair]
        profile = replace(
            create_unadapted_profile(schema, self.config, self.statistics, transform),
            new_classes=tuple(new_classes),
            findings=diagnostics.describe_target(windows, groups, new_classes, schema),
            fingerprints=np.array(pairs, np.uint64).reshape(-1, 2),
        )
        return profile, groups.align(windows) if groups else transform_windows(
            windows, profile.transform
        )

    def _extract_features(self, windows: Windows) -> Array:
        return self.experts(windows, self.statistics.prompt)[0]

    def _project(
        self, windows: Windows, classes: ClassStatistics, prompt: Array
    ) -> tuple[Array, Array]:
        features, logits = self.experts(windows, prompt)
        if not (np.isfinite(features).all() and np.isfinite(logits).all()):
            raise ValueError("Expected a target that the model can compute with, but it overflows.")
        return classes.plda.transform(features), logits


def create_unadapted_profile(
    schema: Schema,
    config: AdaptationConfig,
    statistics: SourceStatistics,
    transform: ChannelTransform | None = None,
) -> Profile:
    """Returns the profile of no target, or of one of which only the `transform` is known."""
    transform = transform or ChannelTransform.unchanged(schema.width, schema.traits.limits)
    calibration = create_calibration(config, statistics.validation)
    adapter = _create_pool_adapter(config, statistics, transform)
    pool = adapter.create_unadapted_pool() if adapter else None
    return Profile(
        statistics.digest,
        transform,
        statistics.prompt,
        calibration,
        pool=pool,
        findings=statistics.findings,
    )


def _create_pool_adapter(
    config: AdaptationConfig, statistics: SourceStatistics, transform: ChannelTransform
) -> PoolAdapter | None:
    routing, bank = statistics.validation and statistics.validation.routing, statistics.bank
    return PoolAdapter(config, routing, bank, transform.lost.any()) if routing and bank else None


def compute_similarities(sources: Array, target: Array) -> tuple[float, ...]:
    """Returns the cosine similarity of each source's array to the target's, or 0 for zeros."""
    distances = cdist(sources.reshape(-1, target.size), target.reshape(1, -1), "cosine")
    return tuple(np.nan_to_num(1 - distances[:, 0]).tolist())
