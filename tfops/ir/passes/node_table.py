"""Changes that an Editor refuses, since they give tensors other dtypes or nodes other frames."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from tfops.errors import GraphError
from tfops.ir import GraphIr, NodeIr, OpIr, TensorIr


class NodeTable:
    """A graph's nodes, while they do not yet hold together."""

    def __init__(self, graph: GraphIr) -> None:
        self.graph = graph
        self.new_id = graph.new_ids()
        self.functions = {function.name: function for function in graph.functions}
        self.nodes: dict[str, NodeIr] = {}
        self._producers: dict[int, str] = {}
        for node in graph.nodes:
            self.put(node)

    def put(self, node: NodeIr) -> None:
        self.nodes[node.name] = node
        self._producers.update((tensor.id, node.name) for tensor in node.outputs)

    def producer(self, tensor: TensorIr) -> NodeIr:
        return self.nodes[self._producers[tensor.id]]

    def finish(self, check: Callable[[NodeIr], None]) -> GraphIr:
        """Returns the graph of the nodes that are still needed, each of which `check` is given."""
        graph, kept = self.graph, set[str]()
        ends = [*graph.inputs.values(), *(tensor for _, tensor in graph.outputs)]
        pending = [*(self._source(tensor) for tensor in ends), *graph.targets]
        while pending:
            if (name := pending.pop()) not in kept:
                kept.add(name)
                check(node := self.nodes[name])
                pending += [*map(self._source, node.inputs), *node.control_inputs]
        nodes = tuple(node for name, node in self.nodes.items() if name in kept)
        return dataclasses.replace(graph, nodes=nodes, functions=(*self.functions.values(),))

    def _source(self, tensor: TensorIr) -> str:
        if tensor not in (node := self.producer(tensor)).outputs:
            raise GraphError(f"an output of {node.name!r} is used, and would be lost")
        return node.name


def free_name(wanted: str, taken: Container[str]) -> str:
    names = (f"{wanted}_{number}" if number else wanted for number in range(2**31))
    return next(name for name in names if name not in taken)


def rewired(operation: OpIr, tensors: Mapping[TensorIr, TensorIr], **changes: object) -> OpIr:
    """Returns the record with these tensors in place of those of its own, and these attrs."""
    record: Any = operation
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if isinstance(value, TensorIr) and value in tensors:
            changes[field.name] = tensors[value]
        elif isinstance(value, tuple) and any(
            isinstance(x, TensorIr) and x in tensors for x in value
        ):
            changes[field.name] = tuple(tensors.get(x, x) for x in value)
    return dataclasses.replace(record, **changes) if changes else operation


def yielding(operation: OpIr, outputs: Iterable[TensorIr]) -> OpIr:
    """Returns a new record with these outputs, so that their readers need no change."""
    own = NodeIr("", "", (), operation).outputs
    return rewired(operation, dict(zip(own, outputs, strict=True)))


def sure_shape(tensor: TensorIr) -> tuple[int | None, ...] | None:
    return None if tensor.provisos else tensor.symbolic.static_shape
