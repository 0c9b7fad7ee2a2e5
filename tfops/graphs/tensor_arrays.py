"""Finds the TensorArrays whose contents cannot be followed along their flows.

A TensorArray is a resource, so an op sees every write that has run before it. Its flow, a scalar
that each write passes on, is only the usual way to order them. A control dependency is another.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping

from tfops.graphs.frames import Frames
from tfops.graphs.graph_defs import Node
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

_ARRAY = "TensorArrayV3"
_WRITERS = ("TensorArrayScatterV3", "TensorArraySplitV3", "TensorArrayWriteV3")
_WITHOUT_FLOW = "TensorArrayCloseV3"


def off_flow(nodes: Mapping[str, Node]) -> dict[str, str]:
    """For each such array, names an op that may see a write which its flow has not passed."""
    arrays = {(name, 0): name for name, node in nodes.items() if node.proto.op == _ARRAY}
    if not arrays:
        return {}
    # A set of writes is an int with a bit for each. Making an array counts as its first write.
    bits: dict[str, int] = {}
    writes = dict.fromkeys(arrays.values(), 0)
    users: dict[str, str] = {}
    loops = Frames.of(nodes).loops
    found = {}
    for name, node in nodes.items():
        op = describe(node.proto.op)
        for slot, sources in _passed(node).items():
            arrays.update(((name, slot), arrays[edge]) for edge in sources if edge in arrays)
        used = [arrays[edge] for edge in node.inputs if edge in arrays]
        if op.has(Trait.CALL, Trait.BRANCH, Trait.LOOP):
            found.update(dict.fromkeys(used, name))
        elif used and node.proto.op.startswith("TensorArray") and node.proto.op != _WITHOUT_FLOW:
            users[name] = used[0]
        if node.proto.op == _ARRAY or (name in users and node.proto.op in _WRITERS):
            bits[name] = 1 << len(bits)
            writes[users.get(name, name)] |= bits[name]

    # A back edge keeps the writes to the arrays that were made before its loop.
    lasting = {
        name: sum(each for array, each in writes.items() if len(loops(array)) < len(loops(name)))
        for name, node in nodes.items()
        if describe(node.proto.op).has(Trait.BACK_EDGE)
    }
    for kept in (dict.fromkeys(lasting, 0), lasting):  # within one iteration, and then over all
        earlier, carried = _followed(nodes, bits, kept)
        for name, array in users.items():
            if earlier[name] & writes[array] & ~carried.get(nodes[name].inputs[-1], 0):
                found.setdefault(array, name)
    return found


def _followed(
    nodes: Mapping[str, Node], bits: Mapping[str, int], kept: Mapping[str, int]
) -> tuple[dict[str, int], dict[Edge, int]]:
    """Returns the writes that each node depends on in any way, and those that each flow passed."""
    earlier: dict[str, int] = {}
    carried: dict[Edge, int] = {}
    before = None
    while before != (earlier, carried):
        before = dict(earlier), dict(carried)
        for name, node in nodes.items():
            mask = kept.get(name, -1)
            earlier[name] = mask & _union(earlier.get(n, 0) | bits.get(n, 0) for n in node.needs)
            for slot, sources in _passed(node).items():
                carried[name, slot] = mask & _union(carried.get(edge, 0) for edge in sources)
            if node.proto.op == _ARRAY:
                carried[name, 1] = bits[name]
            elif name in bits:
                carried[name, 0] = bits[name] | carried.get(node.inputs[-1], 0)
    return earlier, carried


def _union(sets: Iterable[int]) -> int:
    return functools.reduce(operator.or_, sets, 0)


def _passed(node: Node) -> dict[int, list[Edge]]:
    """For each output that is one of the node's inputs, the inputs that it may be."""
    op = describe(node.proto.op)
    if op.has(Trait.IDENTITY):
        return {slot: [edge] for slot, edge in enumerate(node.inputs)}
    if op.has(Trait.SWITCH):
        return {0: node.inputs[:1], 1: node.inputs[:1]}
    return {0: node.inputs} if op.has(Trait.OLD_CONTROL_FLOW) else {}
