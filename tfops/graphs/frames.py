"""Finds the TensorFlow 1 loops among a graph's nodes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from tfops.errors import GraphError
from tfops.graphs import graph_defs
from tfops.graphs.graph_defs import Edge, Node
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

MAX_DEPTH = 4  # of loops in loops: each multiplies the work on those inside it
_Frame: TypeAlias = tuple[bytes, ...]  # the names of the loops around a node


class Loop(NamedTuple):
    steps: list[Step]
    carried: dict[str, tuple[Edge, Edge]]  # for each Merge: its first value, and its later ones


Step: TypeAlias = str | Loop


def steps(nodes: Mapping[str, Node]) -> list[Step]:
    """The nodes' names in dependency order, with those of a loop together after its Enter nodes.

    If the loops are malformed or nested too deeply, just the names.
    """
    if not any(describe(node.proto.op).has(Trait.BACK_EDGE) for node in nodes.values()):
        return list(nodes)
    frames: dict[str, _Frame] = {}
    yields: dict[str, _Frame] = {}  # the frame that a node's outputs are in
    for name, node in nodes.items():
        op, around = describe(node.proto.op), {yields[n] for n in node.needs if n in yields}
        frames[name] = yields[name] = max(around, key=len, default=())
        if op.has(Trait.ENTER):
            yields[name] += (node.proto.attr["frame_name"].s,)
        elif op.has(Trait.EXIT):
            yields[name] = yields[name][:-1]
        if len(around) > 1 or len(yields[name]) > MAX_DEPTH:
            return list(nodes)
    try:
        return _level(nodes, frames, list(nodes), 0).steps
    except GraphError:
        return list(nodes)


def _level(
    nodes: Mapping[str, Node], frames: Mapping[str, _Frame], names: list[str], depth: int
) -> Loop:
    """An inner loop counts as one node, under the name of its first."""
    inner: dict[bytes, list[str]] = {}
    for name in names:
        if len(frames[name]) > depth:
            inner.setdefault(frames[name][depth], []).append(name)
    loops = {members[0]: members for members in inner.values()}
    units = {name: name for name in names} | {n: first for first in loops for n in loops[first]}
    needs: dict[str, list[str]] = {}
    carried = {}
    for name in names:
        node, unit = nodes[name], units[name]
        late = [e for e in node.inputs if describe(nodes[e[0]].proto.op).has(Trait.BACK_EDGE)]
        others = (n for n in node.needs if n in units and (n, 0) not in late)
        needs.setdefault(unit, []).extend(units[n] for n in others if units[n] != unit)
        if late and unit not in loops:
            first = [edge for edge in node.inputs if edge not in late]
            is_merge = describe(node.proto.op).has(Trait.MERGE) and len(first) == len(late) == 1
            if not (is_merge and depth and frames[late[0][0]] == frames[name]):
                raise GraphError(f"{name!r} is no loop's Merge")
            carried[name] = first[0], late[0]
            if first[0][0] in units:
                raise GraphError(f"{name!r} does not start with an Enter")
    ordered = graph_defs.in_order(needs, set())
    found = [_level(nodes, frames, loops[n], depth + 1) if n in loops else n for n in ordered]
    return Loop(found, carried)
