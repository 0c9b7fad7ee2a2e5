"""Insts for nodes that already exist."""

from __future__ import annotations

import functools
import types

import tensorflow as tf

from tfops.errors import ArgumentTypeError
from tfops.runtime.insts.inst import Inst, ListInst, OperandInst, accessor
from tfops.runtime.insts.views import EagerView, NodeView, View
from tfops.runtime.lowering import tags
from tfops.runtime.registry import describe
from tfops.runtime.tf import gradients
from tfops.schema import names
from tfops.schema.protos import OpDef
from tfops.schema.signature import Signature


def wrap(op: tf.Operation) -> Inst:
    """Returns the Inst of a node: of the logical op, if the node is a lowered op's result.

    An op with no generated class gets one made from its OpDef, with the same accessors. In a
    `tf.RegisterGradient` function, it also takes what a tape passes in place of a node.

    >>> with tf.Graph().as_default():
    ...     node = tf.matmul([[1.0]], [[2.0]], transpose_b=True).op
    >>> tfops.wrap(node).transpose_b()
    True
    """
    if gradients.is_recorded(op) and (recorded := class_for(op.type)):
        return recorded(view_of(op))
    if not isinstance(op, tf.Operation):
        hint = "; pass its .op" if isinstance(op, tf.Tensor | Inst) else ""
        raise ArgumentTypeError(f"wrap: expected a tf.Operation, got {type(op).__name__}{hint}")
    logical = tags.logical_op_type(op)
    if logical and (cls := class_for(logical)):
        return cls(tags.TaggedView.of(op))
    return (describe(op.type).inst or class_from(op.op_def))(NodeView(op))


def view_of(op: tf.Operation) -> View:
    """Of the first argument of a gradient function: a node, or a tape's record of a call."""
    if not gradients.is_recorded(op):
        return NodeView(op)
    signature = describe(op.type).signature
    assert signature is not None
    attrs = {name: attr.default for name, attr in signature.attrs.items() if attr.has_default}
    for name, value in gradients.recorded_attrs(op).items():
        if name in signature.attrs:
            attrs[name] = signature.attrs[name].check(value)
    return EagerView(signature.inputs.group(op.inputs or [], attrs.get), op.outputs or [], attrs)


def class_for(op_type: str) -> type[Inst] | None:
    """The op's generated class, or else one made from this TensorFlow's definition of it."""
    op = describe(op_type)
    return op.inst or (class_from(op.installed.definition) if op.installed else None)


def class_from(op_def: OpDef) -> type[Inst]:
    return _class_from(op_def.SerializeToString())


@functools.lru_cache(1024)
def _class_from(serialized_op_def: bytes) -> type[Inst]:
    signature = Signature(OpDef.FromString(serialized_op_def))
    accessors = {m.python_name: accessor(m, m in signature.inputs) for m in signature.members()}
    outputs = signature.outputs
    base = Inst if len(outputs) != 1 else ListInst if outputs.has_list else OperandInst
    return types.new_class(
        names.class_name(signature.op_type),
        (base,),
        {"op_type": signature.op_type, "signature": signature},
        lambda namespace: namespace.update(accessors, __slots__=()),
    )
