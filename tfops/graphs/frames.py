"""Where a node runs: in which TensorFlow 1 loops and branches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tfops.errors import GraphError
from tfops.graphs import graph_defs
from tfops.graphs.graph_defs import Node
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

MAX_DEPTH = 4  # of loops in loops: each multiplies the work on those inside it
_Frame: TypeAlias = tuple[bytes, ...]  # the names of the loops around a node


class Frames:
    """It is told of each node in dependency order, and answers for the node's outputs."""

    def __init__(self) -> None:
        self._loops: dict[str, _Frame] = {}
        self._branches: dict[str, int] = {}  # how many are open, for a node in or after any
        self._entries: set[str] = set()
        self._loop_tests: set[str] = set()

    @classmethod
    def of(cls, nodes: Mapping[str, Node]) -> Frames:
        frames = cls()
        for name, node in nodes.items():
            loop = node.proto.attr["frame_name"].s if "frame_name" in node.proto.attr else b""
            frames.note(name, node.proto.op, [n for n, _ in node.inputs], node.controls, loop)
        return frames

    def note(
        self,
        name: str,
        op_type: str,
        sources: Sequence[str],
        controls: Sequence[str],
        loop: bytes = b"",
    ) -> None:
        """`sources` yield its inputs. For an Enter node, `loop` is the name of its frame."""
        op = describe(op_type)
        if not (self._loops or self._branches or op.has(Trait.OLD_CONTROL_FLOW)):
            return
        needs = (*sources, *controls)
        loops = max(map(self.loops, needs), key=len, default=())
        if op.has(Trait.ENTER):
            loops += (loop,)
        elif op.has(Trait.EXIT):
            loops = loops[:-1]
        if loops:
            self._loops[name] = loops
        if op.has(Trait.ENTER, Trait.LOOP_TEST):
            (self._entries if op.has(Trait.ENTER) else self._loop_tests).add(name)
        depths = [self._branches[need] for need in needs if need in self._branches]
        if op.has(Trait.SWITCH) and self._loop_tests.isdisjoint(sources[-1:]):
            self._branches[name] = max(depths, default=0) + 1
        elif depths:
            closes = op.has(Trait.MERGE) and self._entries.isdisjoint(sources)
            self._branches[name] = max(max(depths) - closes, 0)

    def loops(self, name: str) -> _Frame:
        return self._loops.get(name, ())

    def is_conditional(self, name: str) -> bool:
        """Whether the node is in a loop, or in or after a branch."""
        return name in self._loops or name in self._branches

    def always_runs(self, name: str) -> bool:
        """Whether the node is outside all loops and branches, and so has a value in every run."""
        return not (name in self._loops or self._branches.get(name))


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
    frames: dict[str, _Frame] = {}  # of each node's inputs
    found = Frames.of(nodes)
    for name, node in nodes.items():
        around = {found.loops(need) for need in node.needs if need in frames}
        frames[name] = max(around, key=len, default=())
        if len(around) > 1 or len(found.loops(name)) > MAX_DEPTH:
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
