"""Part of `for_tflite`: lets tensors be empty, as where a detector finds nothing."""

from __future__ import annotations

import functools

import tensorflow as tf

from tfops import ir, ops
from tfops.ir import Editor, GraphIr, Pass, TensorIr, Trait


def allow_empty_tensors(graph: GraphIr) -> GraphIr:
    return _copy_outputs(_defer_branches(graph))


def _copy_outputs(graph: GraphIr) -> GraphIr:
    """Python cannot read an empty output of a kernel that allocates as it runs. Gather does not."""
    editor, sizing = Editor(graph), (ir.ReshapeOpIr, ir.SliceOpIr, ir.StridedSliceOpIr)
    for _, tensor in graph.outputs:
        source = editor.producer(origin := editor.origin(tensor))
        allocates = editor.has(source, Trait.BRANCH, Trait.LOOP) or isinstance(
            source.operation, sizing
        )
        is_unforeseen = any("?" in str(size) for size in origin.shape or ())
        if allocates and is_unforeseen and tensor.dtype in (tf.float32, tf.int32, tf.int64):
            node = editor.split_off(origin)
            editor.replace(node, functools.partial(_copied, node.inputs[0]))
    return editor.finish()  # type: ignore[no-any-return]


def _copied(tensor: TensorIr) -> tf.Tensor:
    return tf.gather(x := tf.convert_to_tensor(tensor), tf.range(tf.shape(x)[0]))


def _defer_branches(graph: GraphIr) -> GraphIr:
    """TensorFlow Lite prepares both sides of an If, even one that is guarded against these shapes.

    But it prepares nothing past a shape that only a run can tell.
    """
    names: set[str] = set()

    def survey(editor: Editor) -> None:
        for node in editor.nodes(ir.IfOpIr, ir.StatelessIfOpIr):
            names.update(editor.attr(node, key).name for key in ("then_branch", "else_branch"))

    Pass(survey)(graph)
    for name in sorted(names):
        editor = Editor(body := graph.function(name).graph, graph)
        for tensor in body.inputs.values():
            is_open = None in (tensor.symbolic.static_shape or ())
            if is_open and tensor.dtype.is_floating and _is_read_at_once(editor, tensor):
                node = editor.split_off(tensor)
                editor.replace(node, functools.partial(_deferred, node.inputs[0]))
        if (changed := editor.finish()) is not body:
            graph = graph.replace_functions({name: changed})
    return graph


def _is_read_at_once(editor: Editor, tensor: TensorIr) -> bool:
    """False if nothing reads it, or if an earlier call has deferred it."""
    shapes = (n for n in editor.consumers(tensor) if isinstance(n.operation, ir.ShapeOpIr))
    later = (each.operation for node in shapes for each in editor.consumers(node.outputs[0]))
    return bool(editor.consumers(tensor)) and not any(
        isinstance(x, ir.BitwiseXorOpIr) for x in later
    )


def _deferred(tensor: TensorIr) -> tf.Tensor:
    """No optimiser sees through the BitwiseXor, which changes nothing."""
    hidden = ops.bitwise_xor(ops.shape(tensor), 0).z()
    known = enumerate(tensor.symbolic.static_shape or ())
    return tf.reshape(tensor, [hidden[axis] if size is None else size for axis, size in known])
