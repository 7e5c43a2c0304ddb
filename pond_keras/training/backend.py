"""Backend-specific differentiation and compilation."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import keras
from keras import ops, tree

Objective = Callable[[], tuple[Any, Any]]
"""Returns the loss under the variables' current values, and any auxiliary outputs."""


def apply_gradient_step(
    objective: Objective, trainable: Sequence[Any], optimizer: Any, variables: Sequence[Any]
) -> Any:
    """Takes one optimizer step, and returns the objective's auxiliary outputs.

    Args:
        objective: The function to minimize.
        trainable: The variables to update.
        optimizer: An optimizer that is built on `trainable`.
        variables: Every variable that the objective reads or assigns.
    """
    if keras.backend.backend() == "jax":
        return _apply_gradient_step_jax(objective, trainable, optimizer, variables)
    if keras.backend.backend() == "torch":
        import torch

        loss, auxiliary = objective()
        tensors = [variable.value for variable in trainable]
        gradients = torch.autograd.grad(optimizer.scale_loss(loss), tensors, materialize_grads=True)
        with torch.no_grad():
            optimizer.apply(gradients, trainable)
        return tree.map_structure(ops.stop_gradient, auxiliary)

    import tensorflow as tf

    with tf.GradientTape() as tape:
        loss, auxiliary = objective()
        loss = optimizer.scale_loss(loss)
    tensors = [variable.value for variable in trainable]
    optimizer.apply(tape.gradient(loss, tensors, unconnected_gradients="zero"), trainable)
    return auxiliary


def _apply_gradient_step_jax(
    objective: Objective, trainable: Sequence[Any], optimizer: Any, variables: Sequence[Any]
) -> Any:
    import jax

    state = _get_values(variables)

    def compute_loss(values: list[Any]) -> Any:
        with _create_stateless_scope([*variables, *trainable], state + values):
            loss, auxiliary = objective()
            return optimizer.scale_loss(loss), (auxiliary, _get_values(variables))

    gradients, (auxiliary, state) = jax.grad(compute_loss, has_aux=True)(_get_values(trainable))
    _assign_values(variables, state)
    values, slots = optimizer.stateless_apply(
        _get_values(optimizer.variables), gradients, _get_values(trainable)
    )
    _assign_values([*trainable, *optimizer.variables], [*values, *slots])
    return auxiliary


class CompiledFunction:
    """A function of one batch of NumPy arrays, compiled with the options of `model.compile`.

    On JAX the variables' values pass from call to call without being assigned, which is much
    faster. Call `sync`, or leave a `with` block, before reading or assigning any of them.
    A function that doesn't train may be called from several threads.

    Args:
        function: Written in `keras.ops`.
        model: Supplies `run_eagerly` and `jit_compile`.
        variables: Every variable that the function reads or assigns.
        is_training: Whether it assigns variables and takes gradients.
        fast_compile: Whether to shorten compilation, for about 10% slower execution.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        model: Any,
        variables: Sequence[Any],
        is_training: bool,
        fast_compile: bool = False,
    ) -> None:
        self._variables, self._is_training, self._fast_compile = (
            variables,
            is_training,
            fast_compile,
        )
        self._pending: list[Any] | None = None
        compilers = {
            "jax": self._compile_for_jax,
            "torch": self._compile_for_torch,
            "tensorflow": self._compile_for_tensorflow,
        }
        self._function = compilers[keras.backend.backend()](function, model)

    def __call__(self, batch: Any) -> Any:
        return self._function(batch)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.sync()

    def sync(self) -> None:
        """Assigns the pending values to the variables."""
        if self._pending is not None:
            _assign_values(self._variables, self._pending)
            self._pending = None

    def _compile_for_jax(self, function: Callable[[Any], Any], model: Any) -> Callable[[Any], Any]:
        import jax

        def run_stateless(state: list[Any], batch: Any) -> Any:
            with _create_stateless_scope(self._variables, state):
                outputs = function(tree.map_structure(ops.convert_to_tensor, batch))
                return outputs, _get_values(self._variables) if self._is_training else None

        options = _get_fast_compile_options() if self._fast_compile else {}
        if not self._is_training:
            forward = (
                jax.jit(run_stateless, compiler_options=options)
                if model.jit_compile
                else run_stateless
            )
            return lambda batch: forward(_get_values(self._variables), _shard_batch(batch))[0]
        step = (
            jax.jit(run_stateless, donate_argnums=0, compiler_options=options)
            if model.jit_compile
            else run_stateless
        )

        def call(batch: Any) -> Any:
            # A step donates its input buffers, so the first one receives a copy.
            state = self._pending or jax.device_put(_get_values(self._variables), may_alias=False)
            self._pending = None
            outputs, self._pending = step(state, _shard_batch(batch))
            return outputs

        return call

    def _compile_for_torch(
        self, function: Callable[[Any], Any], model: Any
    ) -> Callable[[Any], Any]:
        import torch

        def call(batch: Any) -> Any:
            with torch.set_grad_enabled(self._is_training):
                return function(tree.map_structure(ops.convert_to_tensor, batch))

        return call

    def _compile_for_tensorflow(
        self, function: Callable[[Any], Any], model: Any
    ) -> Callable[[Any], Any]:
        import tensorflow as tf

        if not model.run_eagerly:
            function = tf.function(function, jit_compile=model.jit_compile, autograph=False)
        return lambda batch: function(tree.map_structure(ops.convert_to_tensor, batch))


@cache
def is_on_accelerator() -> bool:
    """Returns whether the backend's default device is not the CPU."""
    if keras.backend.backend() == "torch":
        return ops.zeros(()).device.type != "cpu"
    # With no argument it lists the devices of the preferred available type.
    return not keras.distribution.list_devices()[0].startswith("cpu")


@cache
def _get_fast_compile_options() -> dict[str, bool]:
    """XLA's older CPU code generator compiles in two thirds of the time, to slower code."""
    import jax

    options = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda: (), compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:  # This version of XLA lacks the option.
        return {}
    return options


def check_strategy(model: Any) -> None:
    """Rejects training under a `tf.distribute` strategy that has several replicas."""
    if keras.backend.backend() != "tensorflow":
        return
    import tensorflow as tf

    strategies = model.distribute_strategy, tf.distribute.get_strategy()
    if any(strategy.num_replicas_in_sync > 1 for strategy in strategies):
        raise NotImplementedError(
            "Training under a tf.distribute strategy with several replicas is not supported: "
            "the losses span a whole batch. Use KERAS_BACKEND=jax with "
            "keras.distribution.DataParallel."
        )


def _shard_batch(batch: Any) -> Any:
    return tree.map_structure(_shard_array, batch) if keras.distribution.distribution() else batch


def _shard_array(array: Any) -> Any:
    """Shards a batch of windows over the devices of `keras.distribution`, if it divides evenly."""
    distribution = keras.distribution.distribution()
    if array.ndim != 3 or len(array) % distribution.num_model_replicas:
        return array
    return keras.distribution.distribute_tensor(array, distribution.get_data_layout(array.shape))


def _create_stateless_scope(variables: Sequence[Any], values: Sequence[Any]) -> Any:
    return keras.StatelessScope(list(zip(variables, values, strict=True)))


def _get_values(variables: Sequence[Any]) -> list[Any]:
    return [variable.value for variable in variables]


def _assign_values(variables: Sequence[Any], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
