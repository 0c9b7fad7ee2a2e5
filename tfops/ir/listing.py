"""A graph as text to read, and as a picture."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tfops.graphs import dot, tensor_names
from tfops.ir import attr_values, records
from tfops.ir.constants import MESSAGE_FIELDS, ConstantIr
from tfops.ir.nodes import GraphData, NodeIr, index_of
from tfops.ir.tensors import TensorIr
from tfops.runtime.registry import describe
from tfops.schema.text import printable
from tfops.schema.traits import Trait

_FIRST, _LAST = 40, 20  # nodes of a long graph
_MOST_ITEMS = 8  # of a node's inputs, of its outputs, or of a constant's elements


def listing(graph: GraphData, is_whole: bool = False) -> str:
    nodes, hidden = graph.nodes, len(graph.nodes) - _FIRST - _LAST
    if is_whole or hidden < 2:
        lines = [_line(graph, node) for node in nodes]
    else:
        lines = [_line(graph, node) for node in (*nodes[:_FIRST], *nodes[-_LAST:])]
        lines.insert(_FIRST, f"... {hidden} more nodes; graph.listing() has them all")
    outputs = [_name(graph, tensor) for _, tensor in graph.outputs]
    lines += [f"return {_listed([*outputs, *(f'^{name}' for name in graph.targets)])}".rstrip()]
    lines += [f"functions: {_listed([f.name for f in graph.functions])}"] * bool(graph.functions)
    return "\n".join(map(printable, lines))


def picture(graph: GraphData) -> str:
    """Constants are left out, unless they are outputs."""
    places, fetched = index_of(graph).producers, {tensor.id for _, tensor in graph.outputs}
    steps = {
        node.name: dot.Step(
            node.op_type,
            [(places[x.id][0].name, places[x.id][1]) for x in node.inputs],
            [*node.control_inputs],
            [*map(_type, node.outputs)],
        )
        for node in graph.nodes
        if not describe(node.op_type).has(Trait.CONSTANT) or node.outputs[0].id in fetched
    }
    return "\n".join(dot.lines(steps)) + "\n"


def _line(graph: GraphData, node: NodeIr) -> str:
    inputs = [*(_name(graph, x) for x in node.inputs), *(f"^{n}" for n in node.control_inputs)]
    arguments = ", ".join(filter(None, [_listed(inputs), *_attrs(node)]))
    types = f": {_listed([*map(_type, node.outputs)])}" * bool(node.outputs)
    return f"{node.name}{types} = {node.op_type}({arguments})" + f" on {node.device}" * bool(
        node.device
    )


def _attrs(node: NodeIr) -> Iterator[str]:
    """Those that a call would pass, but for the defaults and what the types show."""
    if not isinstance(node.operation, records.Record):
        return
    signature = records.field_map_of(type(node.operation)).signature
    values, is_input = (
        records.attrs_of(node.operation),
        describe(node.op_type).has(Trait.PLACEHOLDER),
    )
    for name, attr in {} if is_input else signature.passed_attrs.items():
        value = values[name]
        if isinstance(value, ConstantIr):
            is_short = math.prod(value.shape) <= _MOST_ITEMS and value.dtype not in MESSAGE_FIELDS
            yield _short(" ".join(str(value.numpy()).split())) if is_short else "..."
        elif attr.kind.name not in ("type", "shape") and not attr_values.is_default(attr, value):
            shown = [getattr(x, "name", x) for x in value] if isinstance(value, tuple) else value
            yield f"{name}={_short(repr(getattr(shown, 'name', shown)))}"


def _name(graph: GraphData, tensor: TensorIr) -> str:
    node, slot = index_of(graph).producers[tensor.id]
    return tensor_names.reference((node.name, slot))


def _type(tensor: TensorIr) -> str:
    return f"{tensor.dtype.name}{tensor.symbolic}"


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_ITEMS
    return ", ".join(items if more < 2 else [*items[:_MOST_ITEMS], f"and {more} more"])


def _short(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
