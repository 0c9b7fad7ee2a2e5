"""The pass `fold_batch_norms`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tfops.ir import Editor, NodeIr, Pass, TensorIr, Trait
from tfops.ir.passes import shared_weights
from tfops.ir.passes.simplifying import constants
from tfops.types import Array

# For each op whose second input is its weights: their axes that make the result's channels.
_CHANNEL_AXES = {
    "Conv2D": (3,),
    "Conv3D": (4,),
    "DepthwiseConv2dNative": (2, 3),
    "Conv2DBackpropInput": (2,),
    "Conv3DBackpropInputV2": (3,),
    "MatMul": (1,),
    "BatchMatMulV2": (1,),
}


class _Affine(NamedTuple):
    """`x * scale + shift`, by channel."""

    scale: Array | float = 1.0
    shift: Array | float = 0.0


class _Tail(NamedTuple):
    """A product and the nodes after it, with the weights and the bias that do the same."""

    chain: list[NodeIr]
    scale: Array  # which broadcasts against the weights
    weights: Array
    shift: Array
    is_plain_add: bool


@Pass
def fold_batch_norms(editor: Editor) -> None:
    """Moves scaling and shifting by channel into the weights and the bias before it.

    That covers fused batch norms, unless they are training, and those written as arithmetic.
    Weights that several nodes share are scaled only if all of those scale them alike.
    """
    constants.fold(editor)
    kernels: dict[TensorIr, TensorIr] = {}  # the scaled form of each shared weight
    for node in editor.nodes():
        if (tail := _tail_of(editor, node)) is None:
            continue
        weight = editor.origin(node.inputs[1])
        is_shared = weight in kernels or shared_weights.is_shared_weight(editor, weight)
        if not is_shared or not (tail.scale != 1).any():
            _fold(editor, tail, None)
        elif weight in kernels or _is_scaled_alike(editor, weight, tail):
            kernels[weight] = _fold(editor, tail, kernels.get(weight))


def _is_scaled_alike(editor: Editor, weight: TensorIr, tail: _Tail) -> bool:
    """Whether one scaled copy can take the weight's place for all its readers."""
    tails = [_tail_of(editor, each) for each in shared_weights.readers(editor, weight) or ()]
    return bool(tails) and all(each and np.array_equal(each.scale, tail.scale) for each in tails)


def _is_channels_first(node: NodeIr) -> bool:
    return str(getattr(node.operation, "data_format", "")).startswith("NC")


def _rearranges(editor: Editor, node: NodeIr) -> bool:
    return editor.has(node, Trait.RESHAPES) or node.op_type == "BatchToSpaceND"


def _tail_of(editor: Editor, linear: NodeIr) -> _Tail | None:
    """None unless the node has constant weights, and something after it can move into them."""
    if linear.op_type not in _CHANNEL_AXES or not linear.outputs[0].dtype.is_floating:
        return None
    stored = editor.constant_ir(linear.inputs[1]) if editor.may_change(linear) else None
    axes = _CHANNEL_AXES[linear.op_type]
    if stored is None or (axes == (1,) and len(stored.shape) != 2):
        return None
    if editor.attr(linear, "transpose_b") or editor.attr(linear, "adj_y"):
        axes = (0,)
    weights = stored.numpy()
    channels, is_first = int(np.prod([weights.shape[a] for a in axes])), _is_channels_first(linear)
    tensor, total, chain, steps = linear.outputs[0], _Affine(), [linear], []
    if tensor.shape is None or tensor.shape[1 if is_first else -1] != channels:
        return None
    while (node := editor.sole_consumer(tensor)) and editor.may_change(node):
        shape = node.outputs[0].shape
        if step := _affine(editor, node, tensor, channels, is_first):
            total = _Affine(total.scale * step.scale, total.shift * step.scale + step.shift)
            steps.append(node)
        elif not editor.has(node, Trait.IDENTITY) or len(node.inputs) > 1:
            keeps_channels = shape is not None and len(shape) > 1 and shape[-1] == channels
            is_last_axis = _rearranges(editor, node) and not is_first and keeps_channels
            if not is_last_axis or (node.op_type == "BatchToSpaceND" and not _has_tail(node)):
                break
        chain.append(node)
        tensor = node.outputs[0]
    # TensorFlow fuses a convolution with a BiasAdd, and without oneDNN that kernel has no groups.
    is_plain_add = editor.has(linear, Trait.CONVOLUTION) and _may_have_groups(linear, weights)
    is_unscaled = not np.any(np.not_equal(total.scale, 1))
    is_finished = len(steps) == 1 and (
        steps[0].op_type == "BiasAdd" or (is_plain_add and is_unscaled)
    )
    if not steps or is_finished or not editor.is_used(steps[-1].outputs[0]):
        return None
    dtype = weights.dtype
    by_axis = [size if axis in axes else 1 for axis, size in enumerate(weights.shape)]
    scale = np.broadcast_to(total.scale, channels).reshape(by_axis)
    is_scaled = (scale != 1).any()
    with np.errstate(all="ignore"):
        wide = np.float64 if dtype == np.float64 else np.float32
        scaled = (weights * scale.astype(wide)).astype(dtype, copy=False) if is_scaled else weights
        shift = np.broadcast_to(total.shift, channels).astype(dtype)
    if not (np.isfinite(shift).all() and np.isfinite(scaled).all()):
        return None
    return _Tail(chain[: chain.index(steps[-1]) + 1], scale, scaled, shift, is_plain_add)


def _fold(editor: Editor, tail: _Tail, kernel: TensorIr | None) -> TensorIr:
    """Returns the weights that the result reads. `kernel` has them, if they are there already."""
    (linear, *between, end), scale, scaled, shift, is_plain_add = tail
    dtype, is_first = linear.outputs[0].dtype, _is_channels_first(linear)
    # These nodes now yield other values, so they get other names.
    if kernel is None:
        kernel = editor.add_constant(scaled, dtype) if (scale != 1).any() else linear.inputs[1]
    result = editor.add_copy(linear, [linear.inputs[0], kernel, *linear.inputs[2:]])
    for node in between:
        if _rearranges(editor, node):
            result = editor.add_copy(node, [result, *node.inputs[1:]])
    last = end if len(end.outputs) == 1 else editor.split_off(end.outputs[0])
    if not shift.any():
        editor.forward(last, result)
    elif is_plain_add:
        by_channel = shift.reshape(-1, *[1] * (scaled.ndim - 2) * is_first)
        editor.set_op(last, "AddV2", result, editor.add_constant(by_channel, dtype))
    else:
        bias, layout = editor.add_constant(shift, dtype), "NCHW" if is_first else "NHWC"
        editor.set_op(last, "BiasAdd", result, bias, data_format=layout)
    return kernel


def _may_have_groups(node: NodeIr, weights: Array) -> bool:
    """Whether a convolution's input may have more channels than its kernel."""
    shape = node.inputs[0].shape
    return shape is None or bool(shape[1 if _is_channels_first(node) else -1] != weights.shape[-2])


def _has_tail(node: NodeIr) -> bool:
    """Whether the last axis is beyond those that BatchToSpaceND mixes."""
    x, block = node.inputs[0].shape, node.inputs[1].symbolic.static_shape
    return bool(x and block and block[0] is not None and block[0] + 1 < len(x))


def _affine(
    editor: Editor, node: NodeIr, x: TensorIr, channels: int, is_first: bool
) -> _Affine | None:
    """What the node does to `x`, if it only scales and shifts each channel."""
    others = [editor.constant_ir(tensor) for tensor in node.inputs if tensor != x]
    if x.shape is None or len(others) != len(node.inputs) - 1 or None in others or not others:
        return None
    is_left, rank = node.inputs[0] == x, len(x.shape)
    if editor.has(node, Trait.BATCH_NORM) or node.op_type == "BiasAdd":
        vectors = [value.numpy().astype(np.float64) for value in others if value]
        if not is_left or _is_channels_first(node) != is_first:
            return None
        if any(vector.shape != (channels,) for vector in vectors):
            return None
        if node.op_type == "BiasAdd":
            return _Affine(shift=vectors[0])
        if editor.attr(node, "is_training") or any(map(editor.is_used, node.outputs[1:])):
            return None
        gamma, beta, mean, variance = vectors
        with np.errstate(all="ignore"):
            scale = gamma / np.sqrt(variance + editor.attr(node, "epsilon"))
            return _Affine(scale, beta - mean * scale)
    if not editor.has(node, Trait.BROADCASTS) or len(others) > 1 or others[0] is None:
        return None
    shape = (1,) * (rank - len(others[0].shape)) + others[0].shape
    at = 1 if is_first else rank - 1
    if len(shape) > rank or any(n != 1 and (i, n) != (at, channels) for i, n in enumerate(shape)):
        return None
    value = others[0].numpy().astype(np.float64).ravel()
    match node.op_type:
        case "Mul":
            return _Affine(scale=value)
        case "RealDiv":
            return _Affine(scale=1 / value) if is_left and value.all() else None
        case "Sub":
            return _Affine(shift=-value) if is_left else _Affine(-1.0, value)
        case "Add" | "AddV2":
            return _Affine(shift=value)
    return None
