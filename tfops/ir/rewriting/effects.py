"""What a rewrite must respect: side effects, TensorFlow 1 frames, and memory that is written."""

from __future__ import annotations

from collections.abc import Iterable

from tfops.graphs import graph_defs
from tfops.graphs.effects import has_state
from tfops.graphs.frames import Frames
from tfops.graphs.library import called_functions
from tfops.ir.nodes import GraphData, NodeIr, index_of, needs
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

_CALLERS = (Trait.CALL, Trait.BRANCH, Trait.LOOP)


class Effects:
    """Sets of node names. `note` keeps them true for a node that is new or changed."""

    def __init__(self, graph: GraphData) -> None:
        self._library = index_of(graph).library
        self._calls: dict[frozenset[str], bool] = {}
        self.frames = Frames()
        self.guarded: set[str] = set()  # a control dependency on one of these has an effect
        acting = [node for node in graph.nodes if self.has_effect(node)]
        self._has_effects = bool(acting)
        # Where state is written, it also matters when it is read.
        self._has_writer = any(not describe(n.op_type).has(Trait.ASSERTION) for n in acting)
        for node in graph.nodes:
            self.note(node, map(graph.producer, node.inputs))
        self.pinned = pinned(graph)  # these must stay as they are

    def is_stateful(self, node: NodeIr) -> bool:
        """An op that is not known here is taken to be."""
        if not describe(node.op_type).has(*_CALLERS):
            return has_state(node.op_type, self._library)
        # A loop over variables is still a stateful op once they are frozen, so its nodes decide.
        names = frozenset(called_functions([light_node_def(node)])) - {node.op_type}
        if names not in self._calls:
            functions = self._library.functions
            used = {n.op for name in self._library.used_by(names) for n in functions[name].node_def}
            plain = (op for op in used if not describe(op).has(*_CALLERS))
            self._calls[names] = names.isdisjoint(functions) or any(
                has_state(op, self._library) for op in plain
            )
        return self._calls[names]

    def has_effect(self, node: NodeIr) -> bool:
        return self.is_stateful(node) and not describe(node.op_type).has(Trait.ONLY_READS)

    def is_pure(self, node: NodeIr) -> bool:
        """Whether it only computes its outputs from its inputs, and may be changed."""
        return not (
            self.is_stateful(node)
            or node.name in self.pinned
            or describe(node.op_type).has(Trait.PLACEHOLDER, Trait.OLD_CONTROL_FLOW)
        )

    def note(self, node: NodeIr, sources: Iterable[NodeIr]) -> None:
        """`sources` yield its inputs."""
        op, name, read = describe(node.op_type), node.name, [source.name for source in sources]
        needed = [*read, *node.control_inputs]
        self.frames.note(name, node.op_type, read, node.control_inputs)
        if op.has(Trait.EXIT):  # whatever its loop does comes before it
            is_guarded = self._has_effects
        else:
            is_own = self.is_stateful(node) if self._has_writer else self.has_effect(node)
            is_guarded = is_own or not self.guarded.isdisjoint(needed)
        if is_guarded or self.frames.is_conditional(name):
            self.guarded.add(name)
        else:
            self.guarded.discard(name)


def writing_functions(graph: GraphData) -> set[str]:
    """Those with an in-place op, or that call one with such an op."""
    library = index_of(graph).library
    direct = {
        name
        for name, function in library.functions.items()
        if any(describe(node.op).has(Trait.IN_PLACE) for node in function.node_def)
    }
    return {name for name in library.functions if direct and library.used_by([name]) & direct}


def pinned(graph: GraphData) -> set[str]:
    """Whatever may share memory that is written: any op may pass on that of its inputs."""
    writers, library = writing_functions(graph), index_of(graph).library

    def written(node: NodeIr) -> Iterable[str]:
        signature = library.signature(node.op_type)
        calls = writers and not writers.isdisjoint(called_functions([light_node_def(node)]))
        if target := getattr(node.operation, describe(node.op_type).written_input or "", None):
            return [graph.producer(target).name]
        if calls or describe(node.op_type).has(Trait.IN_PLACE):
            return sources(node.name)
        return sources(node.name)[:1] if signature and signature.inputs.has_ref else ()

    def sources(name: str) -> list[str]:
        node = graph.node(name)  # a Switch passes on nothing of its predicate
        inputs = node.inputs[:1] if describe(node.op_type).has(Trait.SWITCH) else node.inputs
        return [graph.producer(tensor).name for tensor in inputs]

    found = graph_defs.reachable([name for node in graph.nodes for name in written(node)], sources)
    readers: dict[str, list[str]] = {}
    for node in graph.nodes if found else ():
        for need in needs(node, index_of(graph).producers)[: len(node.inputs)]:
            readers.setdefault(need, []).append(node.name)
    return graph_defs.reachable(found, lambda name: readers.get(name, ()))
