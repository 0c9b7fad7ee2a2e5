"""The Editor's tables of nodes and edges, and the questions that they answer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import graph_defs
from tfops.graphs.library import Library
from tfops.ir import records
from tfops.ir.constants import ConstantIr
from tfops.ir.nodes import GraphData, NodeIr, index_of, origin
from tfops.ir.records import OpIr, Record
from tfops.ir.rewriting.effects import Effects
from tfops.ir.tensors import TensorIr
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait
from tfops.types import Array

_COMMUTATIVE = Trait.COMMUTATIVE  # looked up once, since `has` is called very often


class GraphView:
    """The edges are kept in both directions, so that a change costs only what it touches."""

    def __init__(
        self, graph: GraphData, whole: GraphData | None = None, *, keep_unused: bool = False
    ) -> None:
        """Starts to edit `graph`. If that is a function's body, `whole` has the function."""
        self._keeps_unused = keep_unused
        self._is_loose = False  # whether `put` has been used
        self.whole = whole or graph
        self.changes = 0
        self._graph = graph
        self.is_body = whole is not None
        self._effects = Effects(graph)
        self._new_id = graph.new_ids()
        self._reshaped: set[str] = set()  # nodes after which shapes must be inferred again
        self._library = Library(index_of(graph).library.functions.values())
        self._added_functions = Library()
        self._nodes: dict[str, NodeIr] = {}
        self._ranks: dict[str, int] = {}  # no node depends on one of a higher rank
        self._producers: dict[int, str] = {}
        self._consumers: dict[int, dict[str, None]] = {}
        self._controls: dict[str, dict[str, None]] = {}
        self._dependants: dict[str, dict[str, None]] = {}
        self._moved: dict[int, TensorIr] = {}
        # Where Identity nodes led, and their names, so that a long chain is walked only once.
        self._origins: dict[int, TensorIr] = {}
        self._walked: set[str] = set()
        self._stale: set[str] = set()  # nodes whose inputs or control inputs have changed
        self._pending: list[NodeIr] = []
        self._output_ids = {tensor.id for _, tensor in graph.outputs}
        self._held: set[int] = set()  # tensors that a change in progress still needs
        self._targets = {
            n: None for n in graph.targets if whole is None or n in self._effects.guarded
        }
        self.changes += len(self._targets) < len(graph.targets)
        for rank, node in enumerate(graph.nodes):
            self._enter(node, rank)
        # TensorFlow runs the side effects in a function even if nothing depends on them.
        self._unattached: set[str] = set()
        if whole is not None and (acting := [*filter(self._effects.has_effect, graph.nodes)]):
            roots = [*(graph.producer(tensor).name for _, tensor in graph.outputs), *graph.targets]
            needed = graph_defs.reachable(roots, self.dependencies)
            self._unattached = {node.name for node in acting} - needed
        for node in graph.nodes:
            self._drop_if_dead(node.name)

    # Questions.

    def nodes(self, *classes: type[OpIr]) -> Iterator[NodeIr]:
        """Yields the nodes in dependency order, each as it is when its turn comes.

        Given record classes, it yields only their nodes. A node that has been removed is skipped,
        and one that is added meanwhile is left for the next call.
        """
        order = list(self._nodes)
        if self.changes:
            late = {name for name, node in self._nodes.items() if self.has(node, Trait.BACK_EDGE)}
            order = graph_defs.in_order({name: self.dependencies(name) for name in order}, late)
        for name in order:
            if name in self._nodes and isinstance(self._nodes[name].operation, classes or OpIr):
                yield self.node(name)

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    def node(self, name: str) -> NodeIr:
        """Returns the node of this name as it is now, or raises a GraphError if there is none."""
        if (node := self._nodes.get(name)) is None:
            raise GraphError(f"the graph has no node {name!r}; a change may have removed it")
        if name in self._stale:
            self._stale.remove(name)
            operation = records.rewired(
                node.operation, [*map(self._current, node.inputs)], node.outputs
            )
            node = NodeIr(name, node.device, (*self._controls[name],), operation, node.extra_attrs)
            self._nodes[name] = node
        return node

    def producer(self, tensor: TensorIr) -> NodeIr:
        """Returns the node that yields the tensor now."""
        if (name := self._producers.get(self._current(tensor).id)) is None:
            raise GraphError(f"no node of this graph yields {tensor!r}")
        return self.node(name)

    def consumers(self, tensor: TensorIr) -> tuple[NodeIr, ...]:
        """Returns the nodes that read the tensor now, each once."""
        return tuple(map(self.node, self._consumers.get(self._current(tensor).id, ())))

    def sole_consumer(self, tensor: TensorIr) -> NodeIr | None:
        """Returns the one node that reads the tensor, unless there are more or it is an output."""
        consumers = self._consumers.get((tensor := self._current(tensor)).id, {})
        is_sole = len(consumers) == 1 and tensor.id not in self._output_ids
        return self.node(next(iter(consumers))) if is_sole else None

    def is_used(self, tensor: TensorIr) -> bool:
        """Tells whether a node reads the tensor, or it is an output of the graph."""
        return bool(self._consumers.get(id := self._current(tensor).id)) or id in self._output_ids

    def is_output(self, element: NodeIr | TensorIr) -> bool:
        """Tells whether a tensor is an output of the graph, or a node yields one or is a target."""
        if isinstance(element, TensorIr):
            return self._current(element).id in self._output_ids
        return element.name in self._targets or any(
            t.id in self._output_ids for t in element.outputs
        )

    def dependencies(self, name: str) -> list[str]:
        """Names the nodes that this one reads, and then its control inputs."""
        inputs = map(self._current, self._nodes[name].inputs)
        return [*(self._producers[tensor.id] for tensor in inputs), *self._controls[name]]

    def control_dependants(self, name: str) -> list[str]:
        """Names the nodes that have this one as a control input."""
        return list(self._dependants.get(name, ()))

    def has(self, element: NodeIr | TensorIr, *traits: Trait) -> bool:
        """Tells whether a node's op, or that of a tensor's producer, has any of these traits."""
        if isinstance(element, TensorIr):
            element = self._nodes[self._producers[self._current(element).id]]
        if _COMMUTATIVE in traits and any(x.dtype == tf.string for x in element.outputs):
            traits = tuple(trait for trait in traits if trait is not _COMMUTATIVE)
        return describe(element.op_type).has(*traits)

    def attr(self, node: NodeIr, name: str) -> Any:
        """Returns an attr by its name in the op's definition, or None if there is none."""
        is_known = isinstance(node.operation, Record)
        return records.attrs_of(node.operation).get(name) if is_known else None  # type: ignore[arg-type]

    def origin(self, tensor: TensorIr) -> TensorIr:
        """Follows a tensor back through Identity nodes, but for one that reads a reference."""
        passed: list[int] = []

        def is_open(node: NodeIr) -> bool:
            if node.outputs[0].id in self._origins:
                return False
            if self.is_pinned(node) or any(map(self._is_reference, node.inputs)):
                return False
            passed.extend([node.outputs[0].id] if len(node.outputs) == 1 else [])
            self._walked.add(node.name)
            return True

        tensor = origin(self._current(tensor), self.producer, is_open)
        while (known := self._origins.get(tensor.id)) is not None:
            tensor = origin(self._current(known), self.producer, is_open)
        self._origins.update(dict.fromkeys(passed, tensor))
        return tensor

    def constant(self, tensor: TensorIr) -> Array | None:
        """Returns the read-only value of a constant, seen through Identity nodes, or else None."""
        value = self.constant_ir(tensor)
        return None if value is None else value.numpy()

    def constant_ir(self, tensor: TensorIr) -> ConstantIr | None:
        """Returns the same as `constant` in its stored form, where equal elements take no room."""
        node = self.producer(self.origin(tensor))
        is_known = self.has(node, Trait.CONSTANT) and not self.is_pinned(node)
        return self.attr(node, "value") if is_known else None

    def may_change(self, node: NodeIr) -> bool:
        """Tells whether the node only computes its outputs from its inputs, with a known op."""
        return (
            isinstance(node.operation, Record)
            and self._effects.is_pure(node)
            and not any(map(self._is_reference, node.inputs))
        )

    def is_stateful(self, node: NodeIr) -> bool:
        """Tells whether the node, or a function that it calls, reads or changes any state."""
        return self._effects.is_stateful(node)

    def has_effect(self, node: NodeIr) -> bool:
        """Tells whether running the node does more than yield its outputs."""
        return self._effects.has_effect(node)

    def is_pinned(self, node: NodeIr) -> bool:
        """Tells whether the node may share memory with one that writes in place."""
        return node.name in self._effects.pinned

    def is_ordering(self, name: str) -> bool:
        """Tells whether a control dependency on this node can change what the graph does."""
        return name in self._effects.guarded

    # Bookkeeping.

    def _by_name(self) -> dict[str, NodeIr]:
        return {name: self.node(name) for name in self._nodes}

    def _current(self, tensor: TensorIr) -> TensorIr:
        while tensor.id in self._moved:
            tensor = self._moved[tensor.id]
        return tensor

    def _is_reference(self, tensor: TensorIr) -> bool:
        signature = describe(
            self._nodes[self._producers[self._current(tensor).id]].op_type
        ).installed
        return bool(signature and signature.outputs.has_ref)

    def _forget_origins(self, changed: str) -> None:
        if changed in self._walked:
            self._origins, self._walked = {}, set()

    def _enter(self, node: NodeIr, rank: int) -> None:
        self._forget_origins(node.name)
        self._nodes[node.name], self._ranks[node.name] = node, rank
        self._controls[node.name] = dict.fromkeys(node.control_inputs)
        self._stale.discard(node.name)
        self._producers.update((tensor.id, node.name) for tensor in node.outputs)
        for tensor in node.inputs:
            self._consumers.setdefault(self._current(tensor).id, {})[node.name] = None
            self._stale.update([node.name] * (tensor.id in self._moved))
        for other in node.control_inputs:
            self._dependants.setdefault(other, {})[node.name] = None

    def _add(self, node: NodeIr, rank: int) -> None:
        self._enter(node, rank)
        ids = (self._current(tensor).id for tensor in node.inputs)
        self._effects.note(
            node, (self._nodes[self._producers[i]] for i in ids if i in self._producers)
        )

    def _leave(self, name: str) -> list[str]:
        """Cuts a node off from its dependencies, and returns them."""
        needed = self.dependencies(name)
        for tensor in self._nodes[name].inputs:
            self._consumers[self._current(tensor).id].pop(name, None)
        for other in self._controls.pop(name):
            del self._dependants[other][name]
        return needed

    def _users(self, node: NodeIr) -> int:
        """Counts a node's users. A graph input or output counts as having one more."""
        is_kept = self.is_output(node) or self.has(node, Trait.PLACEHOLDER)
        is_kept |= node.name in self._unattached
        uses = (len(self._consumers.get(x.id, ())) + (x.id in self._held) for x in node.outputs)
        return is_kept + len(self._dependants.get(node.name, ())) + sum(uses)

    def _drop_if_dead(self, first: str) -> None:
        pending = [] if self._keeps_unused else [first]
        while pending:
            if (name := pending.pop()) in self._nodes and not self._users(self._nodes[name]):
                pending += self._leave(name)
                del self._nodes[name]

    def _drop_unreachable(self) -> None:
        """Unlike counting users, this also removes a loop that nothing needs."""

        def source(tensor: TensorIr) -> str:
            if self._current(tensor) not in (node := self.producer(tensor)).outputs:
                raise GraphError(f"a result of {node.name!r} is used, and would be lost")
            return node.name

        ends = [*self._graph.inputs.values(), *(tensor for _, tensor in self._graph.outputs)]
        kept = graph_defs.reachable(
            [*map(source, ends), *self._targets, *self._unattached],
            lambda name: [*map(source, self._nodes[name].inputs), *self._controls[name]],
        )
        self._nodes = {name: node for name, node in self._nodes.items() if name in kept}
