"""Converts a Keras function to an ONNX graph that runs fast on a CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pond_keras.utils.extras import require

_ELEMENTWISE = ("Add", "Div", "Mul", "Sub")
_MAX_EXPANDED_CHANNELS = 24


def to_onnx(function: Callable[..., Any], **shapes: tuple[int | None, ...]) -> Any:
    """The `onnx.ModelProto` of a function, given the name and shape of each float32 argument."""
    tf, tf2onnx = require("tensorflow", "export"), require("tf2onnx", "export")
    signature = [tf.TensorSpec(shape, "float32", name) for name, shape in shapes.items()]
    traced = tf.function(lambda *inputs: function(*inputs), signature, autograph=False)
    proto, _ = tf2onnx.convert.from_function(traced, signature)
    _expand_broadcasts(proto)
    return proto


def _expand_broadcasts(proto: Any) -> None:
    """Expands a per-channel operand over time before an elementwise operation with windows.

    ONNX Runtime would loop over the time steps, with only the channels in each vector operation.
    For the default experts, that is a fifth of all the work.
    """
    onnx, graph = require("onnx", "export"), proto.graph
    inferred = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    shapes = {each.name: list(each.dims) for each in graph.initializer}
    for each in [*inferred.input, *inferred.value_info]:
        shapes[each.name] = [axis.dim_value for axis in each.type.tensor_type.shape.dim]
    for node_index, node in reversed(list(enumerate(graph.node))):
        result = shapes.get(node.output[0], []) if node.op_type in _ELEMENTWISE else []
        if len(result) != 3 or not 1 < result[2] <= _MAX_EXPANDED_CHANNELS < result[1]:
            continue
        for input_index, name in enumerate(node.input):
            if [1, *shapes.get(name, [])][-2:] == [1, result[2]]:
                size, expanded_name = (
                    f"{node.output[0]}/{role}_{input_index}" for role in ("size", "expanded")
                )
                graph.initializer.append(onnx.numpy_helper.from_array(np.array(result[1:]), size))
                node.input[input_index] = expanded_name
                graph.node.insert(
                    node_index, onnx.helper.make_node("Expand", [name, size], [expanded_name])
                )
