"""How an op with a channels-first layout is written channels-last."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tfops.ir import Editor, NodeIr, TensorIr

Order: TypeAlias = tuple[int, ...]  # of axes, as Transpose takes it

_LAST = {"NCHW": "NHWC", "NCDHW": "NDHWC", "CHANNELS_FIRST": "CHANNELS_LAST"}
# The ops with a `data_format` agree on the names of their arguments. These hold images, and these
# an item for each axis.
_IMAGES = ("grad", "input", "orig_input", "orig_output", "out_backprop", "value", "x", "y_backprop")
_BY_AXIS = ("dilations", "explicit_paddings", "input_sizes", "ksize", "orig_input_shape", "strides")


def is_channels_first(editor: Editor, node: NodeIr) -> bool:
    return editor.attr(node, "data_format") in (*_LAST, "NCHW_VECT_C")


def to_channels_first(editor: Editor, node: NodeIr) -> Order | None:
    """Returns the order that takes a channels-last image to this node's layout, if one does."""
    layout, named = editor.attr(node, "data_format"), _named_inputs(node)
    if layout not in _LAST or (editor.attr(node, "batch_dims") or 1) != 1:
        return None
    shapes = [*(x.shape for name, x in named if name in _IMAGES), editor.attr(node, "strides")]
    rank = next((len(shape) for shape in shapes if shape), 0)
    if not rank and any(name == "strides" for name, _ in named):
        rank = len(layout)
    return (0, rank - 1, *range(1, rank - 1)) if rank > 1 else None


def images(node: NodeIr) -> list[TensorIr]:
    return [tensor for name, tensor in _named_inputs(node) if name in _IMAGES]


def yields_an_image(node: NodeIr) -> bool:
    """The others yield the gradient of a filter or of a bias."""
    return "BackpropFilter" not in node.op_type and node.op_type != "BiasAddGrad"


def add_channels_last(
    editor: Editor, node: NodeIr, order: Order, moved: Callable[[TensorIr], TensorIr]
) -> tuple[TensorIr, ...]:
    """Adds the node's channels-last twin. `moved` gives an image in that layout."""
    back = inverse(order)
    inputs = [
        moved(x) if name in _IMAGES else by_axis(editor, x, back) if name in _BY_AXIS else x
        for name, x in _named_inputs(node)
    ]
    attrs = {
        name: np.reshape(value, [len(order), -1])[list(back)].ravel().tolist()
        for name in _BY_AXIS
        if (value := editor.attr(node, name)) and len(value) % len(order) == 0
    }
    layout = _LAST[editor.attr(node, "data_format")]
    return editor.add_variant(node, inputs, data_format=layout, **attrs)


def by_axis(editor: Editor, tensor: TensorIr, order: Order) -> TensorIr:
    """Reorders a tensor that has an item for each axis. One of another length has none."""
    if tensor.shape and isinstance(tensor.shape[0], int) and tensor.shape[0] != len(order):
        return tensor  # as a transposed convolution may be told only its height and width
    if (value := editor.constant(tensor)) is not None:
        return editor.add_constant(value[list(order)], tensor.dtype)
    return gathered(editor, tensor, order)


def gathered(editor: Editor, tensor: TensorIr, order: Order) -> TensorIr:
    return editor.add("GatherV2", tensor, indices(editor, order), editor.add_constant(0, "int32"))


def indices(editor: Editor, values: Sequence[int]) -> TensorIr:
    return editor.add_constant(np.array(values, np.int32), "int32")


def inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def _named_inputs(node: NodeIr) -> list[tuple[str, TensorIr]]:
    names: Sequence[str] = node.operation.__match_args__
    return list(zip(names, node.inputs, strict=False))
