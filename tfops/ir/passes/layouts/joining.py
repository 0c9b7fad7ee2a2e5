"""Part of `simplify`: joins transposes and reshapes, which may then cancel."""

from __future__ import annotations

from tfops.ir import Editor, NodeIr, Pass, TensorIr, Trait
from tfops.ir.passes.layouts.channels import Order, indices


@Pass
def join_layouts(editor: Editor) -> None:
    """Joins transposes and reshapes that follow each other, which may then cancel."""
    for node in editor.nodes():
        if node.op_type == "Transpose" and editor.may_change(node):
            _join_transposes(editor, node)
        elif editor.has(node, Trait.RESHAPES) and editor.may_change(node):
            _join_reshapes(editor, node)


def order_of(editor: Editor, node: NodeIr) -> Order | None:
    """Returns the constant order of a Transpose that may be changed, and None for other nodes."""
    is_open = node.op_type == "Transpose" and editor.may_change(node)
    if not is_open or (value := editor.constant(node.inputs[1])) is None:
        return None
    order = tuple(axis % value.size for axis in value.ravel().tolist())
    return order if len(set(order)) == len(order) else None


def _join_transposes(editor: Editor, node: NodeIr) -> None:
    if (order := order_of(editor, node)) is None:
        return
    x, inner = node.inputs[0], editor.producer(editor.origin(node.inputs[0]))
    if (first := order_of(editor, inner)) and len(first) == len(order):
        order, x = tuple(first[axis] for axis in order), inner.inputs[0]
    if order == tuple(range(len(order))):
        editor.forward(node, x)
    elif x != node.inputs[0]:
        perm = editor.add_constant(order, node.inputs[1].dtype)
        editor.set_op(node, "Transpose", x, perm)
    elif editor.has(inner, Trait.RESHAPES) and editor.may_change(inner) and editor.sole_consumer(x):
        _lift_over_new_axes(editor, node, inner, order)


# A 1-D convolution is a 2-D one between an ExpandDims and a Squeeze. The transposes of two such
# meet only once both work on the fewer axes.


def _lift_over_new_axes(editor: Editor, node: NodeIr, inner: NodeIr, order: Order) -> None:
    if (added := _extra_ones(inner.outputs[0], inner.inputs[0])) and inner.outputs[
        0
    ] in node.inputs:
        x = editor.add("Transpose", inner.inputs[0], _without(editor, order, added))
        *others, last = sorted(map(order.index, added))
        for axis in others:
            x = editor.add("ExpandDims", x, editor.add_constant(axis, "int32"))
        editor.set_op(node, "ExpandDims", x, editor.add_constant(last, "int32"))


def _sink_below_dropped_axes(editor: Editor, node: NodeIr, inner: NodeIr, order: Order) -> None:
    if dropped := [order[axis] for axis in _extra_ones(node.inputs[0], node.outputs[0])]:
        x = editor.add("Squeeze", inner.inputs[0], squeeze_dims=dropped)
        editor.set_op(node, "Transpose", x, _without(editor, order, dropped))


def _extra_ones(long: TensorIr, short: TensorIr) -> list[int]:
    """The axes of size 1 that one has and the other lacks, if the shapes differ in nothing else."""
    if long.shape is None or short.shape is None or long.provisos or short.provisos:
        return []
    extra, rest = [], list(short.shape)
    for axis, size in enumerate(long.shape):
        if rest[:1] == [size]:
            del rest[0]
        else:
            extra.append(axis)
    return extra if not rest and all(long.shape[axis] == 1 for axis in extra) else []


def _without(editor: Editor, order: Order, axes: list[int]) -> TensorIr:
    left = [axis for axis in order if axis not in axes]
    return indices(editor, list(map(sorted(left).index, left)))


def _join_reshapes(editor: Editor, node: NodeIr) -> None:
    [result], source = node.outputs, editor.producer(editor.origin(node.inputs[0]))
    inner = source if editor.has(source, Trait.RESHAPES) and editor.may_change(source) else None
    x = inner.inputs[0] if inner else node.inputs[0]
    target = _constant_target(result)
    is_computed = hasattr(node.operation, "shape") and editor.constant_ir(node.inputs[1]) is None
    is_all_for_this = inner is not None and editor.sole_consumer(inner.outputs[0]) is not None
    if x.shape is not None and x.shape == result.shape and result.provisos <= x.provisos:
        editor.forward(node, x)
    elif target is not None and (is_computed or is_all_for_this):
        dtype = "int32" if max(target, default=0) < 2**31 else "int64"
        editor.set_op(node, "Reshape", x, editor.add_constant(target, dtype))
    elif (order := order_of(editor, source)) and editor.sole_consumer(source.outputs[0]) == node:
        _sink_below_dropped_axes(editor, node, source, order)


def _constant_target(tensor: TensorIr) -> list[int] | None:
    """One open size can be written as -1, if no other is 0."""
    shape = tensor.symbolic.static_shape
    if shape is None or tensor.provisos or shape.count(None) > (0 not in shape):
        return None
    return [-1 if size is None else size for size in shape]
