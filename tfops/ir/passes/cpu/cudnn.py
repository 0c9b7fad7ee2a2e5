"""Part of `for_cpu`: cuDNN's LSTM and GRU as loops of stock ops."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import tensorflow as tf

from tfops import ops
from tfops.ir import Editor, NodeIr, Trait

Tensor: TypeAlias = tf.Tensor

_GATES = {"lstm": 4, "gru": 3}  # in the orders i, f, c, o and r, z, h


def replace(editor: Editor, node: NodeIr) -> str:
    """Replaces the node, or returns what prevents it."""
    record: Any = node.operation
    if editor.has(node, Trait.CUDNN_RECURRENCE):
        is_time_major = getattr(record, "time_major", True)
        state = record.input_h.symbolic.static_shape
        is_single = bool(state) and state[0 if is_time_major else 1] == 1
        build = functools.partial(_layer, node, is_time_major)
    elif "CanonicalToParams" in node.op_type:
        is_single = len(record.weights) == 2 * _GATES.get(record.rnn_mode, 0)
        build = functools.partial(_parameters, node)
    else:
        return "only cuDNN can run it"
    obstacles = {
        "it is neither an LSTM nor a GRU": record.rnn_mode not in _GATES,
        "it is bidirectional": record.direction != "unidirectional",
        "it may skip the product with its input": record.input_mode != "linear_input",
        "it has a projection": getattr(record, "num_proj", 0),
        "it may have several layers": not is_single,
        "its gradient is taken": any(map(editor.is_used, node.outputs[3:])),
    }
    if found := next((reason for reason, applies in obstacles.items() if applies), ""):
        return found
    is_done = editor.replace(node, build)
    return "" if is_done else "it reads a reference variable; freeze the model first"


def _parameters(node: NodeIr) -> list[object]:
    """Joins the matrices and the biases in the order in which `_layer` splits them."""
    record: Any = node.operation
    return [tf.concat([tf.reshape(x, [-1]) for x in (*record.weights, *record.biases)], 0)]


def _layer(node: NodeIr, is_time_major: bool) -> list[object]:
    """Dropout is only between layers, so one layer has none."""
    record: Any = node.operation
    x, h, c, parameters, *lengths = map(tf.convert_to_tensor, node.inputs)
    is_lstm, layer_axis = record.rnn_mode == "lstm", 0 if is_time_major else 1
    x = tf.ensure_shape(x, [None] * 3)
    x = x if is_time_major else tf.transpose(x, [1, 0, 2])
    states = [tf.squeeze(each, layer_axis) for each in ([h, c] if is_lstm else [h])]
    steps, depth, units = _size(x, 0), _size(x, 2), _size(states[0], 1)

    # Each gate's input matrix, each gate's recurrent matrix, and the two sets of biases.
    rows = _GATES[record.rnn_mode] * units
    kernel, recurrent, bias, recurrent_bias = tf.split(
        parameters, [rows * depth, rows * units, rows, rows]
    )
    recurrent = tf.transpose(tf.reshape(recurrent, [rows, units]))
    given = tf.matmul(x, tf.transpose(tf.reshape(kernel, [rows, depth]))) + bias

    def step(time: Tensor, results: Tensor, *old: Tensor) -> list[Tensor]:
        own, earlier = tf.gather(given, time), tf.matmul(old[0], recurrent) + recurrent_bias
        new = _lstm(own + earlier, old[1]) if is_lstm else _gru(own, earlier, old[0])
        result = new[0]
        if lengths:  # past its end a sequence keeps its state, and yields zeros
            is_inside = (time < lengths[0])[:, None]
            new = [tf.where(is_inside, a, b) for a, b in zip(new, old, strict=True)]
            result = tf.where(is_inside, result, tf.zeros_like(result))
        return [time + 1, ops.tensor_list_set_item(results, time, result).output_handle(), *new]

    shape = tf.shape(states[0])
    empty = ops.tensor_list_reserve(shape, steps, element_dtype=x.dtype).handle()
    _, results, *final = ops.stateless_while(
        [0, empty, *states], cond=lambda time, *_: time < steps, body=step
    ).output()
    y = ops.tensor_list_stack(results, shape, element_dtype=x.dtype).tensor()
    y = tf.ensure_shape(y, [x.shape[0], *states[0].shape])
    last = [tf.expand_dims(each, layer_axis) for each in final]
    unused = [tf.zeros([], tensor.dtype) for tensor in node.outputs[1 + len(last) :]]
    return [y if is_time_major else tf.transpose(y, [1, 0, 2]), *last, *unused]


def _size(x: Tensor, axis: int) -> int | Tensor:
    return tf.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]


def _lstm(gates: Tensor, cell: Tensor) -> list[Tensor]:
    i, f, candidate, o = tf.split(gates, 4, 1)
    cell = tf.sigmoid(f) * cell + tf.sigmoid(i) * tf.tanh(candidate)
    return [tf.sigmoid(o) * tf.tanh(cell), cell]


def _gru(own: Tensor, earlier: Tensor, h: Tensor) -> list[Tensor]:
    """The reset gate applies after the recurrent product and its bias."""
    (x_r, x_z, x_h), (h_r, h_z, h_h) = tf.split(own, 3, 1), tf.split(earlier, 3, 1)
    reset, update = tf.sigmoid(x_r + h_r), tf.sigmoid(x_z + h_z)
    return [update * h + (1 - update) * tf.tanh(x_h + reset * h_h)]
