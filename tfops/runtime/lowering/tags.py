"""The tag by which the result node of a lowered op names that op.

A tag is a few underscore attrs, which TensorFlow carries along and otherwise ignores:

    _tfops_op           the logical op, then the op of the node that was tagged
    _tfops_inputs       for each logical input, its index among the node's inputs
    _tfops_outputs      the same for the outputs
    _tfops_attr_<name>  each logical attr

It holds no node or function name, since importing and loading change those.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfops.runtime.insts.views import NodeView
from tfops.runtime.registry import describe
from tfops.runtime.tf import nodes
from tfops.schema import kinds
from tfops.schema.attrs import Attr
from tfops.schema.protos import AttrValue
from tfops.schema.signature import Signature
from tfops.schema.traits import POSITIONS_ATTR, Trait

OP, INPUTS, OUTPUTS, ATTR = "_tfops_op", "_tfops_inputs", "_tfops_outputs", "_tfops_attr_"
# Of a result node inside the op's name scope, where another node has taken the op's own name.
SPARE_NAME = "tfops_result"
# A stored tag may lack one of these attrs, which then has the value of the one that it split from.
SPLIT_ATTRS = {POSITIONS_ATTR: "T"}


def scope_of(result_node: str) -> str:
    """The name scope that holds the other nodes of a lowered op."""
    scope, _, last = result_node.rpartition("/")
    return scope if scope and last.startswith(SPARE_NAME) else result_node


def logical_op_type(op: tf.Operation) -> str | None:
    """None for a node with no tag, or one that an optimiser has since turned into another op."""
    tag = nodes.read_attr(op, OP)
    if tag is None or tag.list.s[1:] != [op.type.encode()]:
        return None
    return str(tag.list.s[0].decode())


def is_tag_attr(name: str) -> bool:
    return name in (OP, INPUTS, OUTPUTS) or name.startswith(ATTR)


class TaggedView(NodeView):
    """The logical op behind a tagged node."""

    __slots__ = ("input_slots", "output_slots")

    def __init__(self, op: tf.Operation, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self.op = op
        self.input_slots = inputs
        self.output_slots = outputs

    @classmethod
    def of(cls, op: tf.Operation) -> TaggedView:
        return cls(op, op.get_attr(INPUTS), op.get_attr(OUTPUTS))

    def write_tag(self, op_type: str, attrs: Mapping[str, AttrValue]) -> None:
        tag = {
            OP: AttrValue(list={"s": [op_type.encode(), self.op.type.encode()]}),
            INPUTS: AttrValue(list={"i": self.input_slots}),
            OUTPUTS: AttrValue(list={"i": self.output_slots}),
            **{ATTR + name: value for name, value in attrs.items()},
        }
        for name, value in tag.items():
            nodes.set_attr(self.op, name, value)

    def covers_node(self) -> bool:
        """Whether the logical inputs and outputs are exactly the node's."""
        own = [*range(len(self.op.inputs))], [*range(len(self.op.outputs))]
        return own == ([*self.input_slots], [*self.output_slots])

    @property
    def inputs(self) -> Sequence[tf.Tensor]:
        inputs = self.op.inputs
        return [inputs[slot] for slot in self.input_slots]

    @property
    def outputs(self) -> Sequence[tf.Tensor]:
        outputs = self.op.outputs
        return [outputs[slot] for slot in self.output_slots]

    def slot(self, position: int) -> int:
        return self.input_slots[position]

    def attr(self, attr: Attr, signature: Signature) -> AttrValue | None:
        value = nodes.read_attr(self.op, ATTR + attr.name)
        if value is None and attr.name in SPLIT_ATTRS:
            return nodes.read_attr(self.op, ATTR + SPLIT_ATTRS[attr.name])
        if attr.kind is not kinds.FUNC or value is None:
            return value
        # For a function, the tag names the attr that holds it on the control-flow node.
        host = self.op
        while describe(host.type).has(Trait.IDENTITY):
            host = host.inputs[0].op
        return nodes.read_attr(host, value.s.decode()) or AttrValue()
