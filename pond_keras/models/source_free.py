"""The base of the models that have `adapt`."""

from functools import cached_property
from typing import Any

import keras

from pond_keras.data.indexed import IndexedWindows
from pond_keras.models.base import AdaptationModel
from pond_keras.models.source_state import SourceState
from pond_keras.training.loop import TrainingLoop
from pond_keras.training.planning import check_target_unit
from pond_keras.training.snapshot import rollback_on
from pond_keras.training.stage import Stage


class SourceFreeModel(AdaptationModel):
    """A model whose last stage needs only the target, and so can be rerun for each target.

    Every adaptation starts from the source-trained weights, of which the model keeps a copy. A
    subclass that reads labels or proportions declares that in `reads`.
    """

    reads = frozenset({"windows"})

    @cached_property
    def adapt_needs(self) -> frozenset[str]:
        """What the last stage requires: windows, or labels if it reads only those."""
        return frozenset({"windows" if "windows" in self.reads else "labels"})

    def build(self, input_shape: Any = None) -> None:
        super().build(input_shape)
        self._source_state = None
        if not self.stages[-1].is_undone_by_model:
            self._source_state = SourceState(self._get_adaptable_weights())

    def adapt(
        self,
        target: Any,
        *,
        target_proportions: Any = None,
        callbacks: Any = None,
        verbose: int | str = 0,
    ) -> keras.callbacks.History:
        """Adapts the model to a target, in place, starting from its source-trained state.

        If that fails or is interrupted, the model's exact state is restored.

        Args:
            target: `Windows` with any number of labels, or an array of windows.
            target_proportions: The target's proportion of each class, by label.
            callbacks: Keras callbacks.
            verbose: As for `fit`.
        """
        plan = self._create_plan(self.schema, None, target, target_proportions, self.adapt_needs)
        if len(self.stages) < 2:
            raise ValueError(
                f"{type(self).__name__} has only its main stage, so adapt has none to run. "
                "Append a stage for the target in build_stages."
            )
        check_target_unit(self._create_validator(self.schema), plan, self.scaling)
        with rollback_on(BaseException, self):
            self._record_target(plan.target)
            return TrainingLoop(self, self.stages[-1:], plan, callbacks, verbose)()

    def needs_of(self, target: Any) -> frozenset[str]:
        return self.needs if target is None else self.adapt_needs

    def reset_adaptation(self) -> None:
        """Restores the source-trained state."""
        if not self.built:
            return
        self.fingerprints = self.fingerprints.without_target()
        self._undo_adaptation()

    def restore_source_state(self) -> None:
        """Reverts the last stage's changes to any state that is not a variable.

        If that stage `is_undone_by_model`, this must restore the variables too.
        """

    def prepare_stage(self, stage: Stage[Any], is_resumed: bool) -> None:
        is_last = stage is self.stages[-1] and len(self.stages) > 1
        if not (is_last and is_resumed):
            self._undo_adaptation()
        if is_last and self._source_state is not None:
            self._source_state.capture(self._get_adaptable_weights())

    def _undo_adaptation(self) -> None:
        if self._source_state is None:
            self.restore_source_state()
        elif self._source_state.may_be_adapted:
            self.restore_source_state()
            self._source_state.restore(self._get_adaptable_weights())
        if len(self.stages) > 1:
            self.stages[-1].reset_optimizer()  # Its moments depend on the target.

    def _get_adaptable_weights(self) -> list[Any]:
        """Returns the model's and the last stage's variables, in a fixed order.

        `position` and the variables of the source state are left out.
        """
        copies = [] if self._source_state is None else self._source_state.weights
        excluded = set(map(id, [self.position, *copies]))
        by_id = {id(each): each for each in [*self.weights, *self.stages[-1].variables]}
        return [variable for key, variable in by_id.items() if key not in excluded]

    def _initialize_stages(self) -> None:
        super()._initialize_stages()
        self.stages[-1].is_adaptation_stage = True

    def _record_target(self, target: IndexedWindows) -> None:
        # Both `fit` and `adapt` start from the source-trained state, which has no target.
        self.fingerprints = self.fingerprints.without_target()
        super()._record_target(target)
