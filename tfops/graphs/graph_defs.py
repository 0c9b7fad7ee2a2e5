"""The nodes of a GraphDef, with their edges and in dependency order."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import tensorflow as tf

from tfops.errors import ArgumentTypeError, GraphError
from tfops.graphs import tensor_names
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema.protos import AttrValue, GraphDef, NodeDef
from tfops.schema.traits import Trait


@runtime_checkable
class Exportable(Protocol):
    """A GraphIr."""

    def to_graph_def(self) -> GraphDef: ...


GraphSource: TypeAlias = tf.Graph | GraphDef | Exportable | tf.types.experimental.ConcreteFunction


class Node(NamedTuple):
    """Its proto may be shared, so it is never changed; the edges are those that count."""

    proto: NodeDef
    inputs: list[Edge]
    controls: list[str]

    @property
    def needs(self) -> list[str]:
        return [source for source, _ in self.inputs] + self.controls

    def write(
        self, name: str, proto: NodeDef, others: Container[str], spell: Callable[[Edge], str]
    ) -> None:
        proto.CopyFrom(self.proto)
        proto.name = name
        control_inputs = (f"^{control}" for control in dict.fromkeys(self.controls))
        proto.input[:] = [*map(spell, self.inputs), *control_inputs]
        move_colocations(proto, lambda other: other if other in others else None)


Nodes: TypeAlias = dict[str, Node]  # by name, each after those that it needs


def new_node(
    op_type: str, inputs: Sequence[Edge], controls: Sequence[str] = (), **attrs: object
) -> Node:
    """An attr is an AttrValue, or a dict of its fields."""
    # Protobuf 5 takes no dict for a message that is a value of a map.
    values = {key: AttrValue(**v) if isinstance(v, dict) else v for key, v in attrs.items()}
    return Node(NodeDef(op=op_type, attr=values), list(inputs), list(controls))


def passing_on(inputs: Sequence[Edge], dtypes: Sequence[int], controls: Sequence[str] = ()) -> Node:
    """A node that yields any number of tensors as they are."""
    if len(inputs) == 1:
        return new_node("Identity", inputs, controls, T={"type": dtypes[0]})
    if inputs:
        return new_node("IdentityN", inputs, controls, T={"list": {"type": dtypes}})
    return new_node("NoOp", [], controls)


def move_colocations(proto: NodeDef, new_name: Callable[[str], str | None]) -> None:
    """Drops those with a node that has no new name, which TensorFlow would refuse."""
    if "_class" in proto.attr:
        places = proto.attr["_class"].list.s
        others = [new_name(p.decode(errors="replace").removeprefix("loc:@")) for p in places]
        places[:] = [f"loc:@{other}".encode() for other in others if other]
        if not places:
            del proto.attr["_class"]


def graph_def_of(source: GraphSource) -> GraphDef:
    if isinstance(source, tf.types.experimental.ConcreteFunction):
        source = source.graph
    if isinstance(source, tf.Graph):
        try:
            return source.as_graph_def(add_shapes=True)
        except ValueError:  # TensorFlow has inferred a negative size; we can say for which node
            return source.as_graph_def()
    if isinstance(source, GraphDef):
        return source
    if not isinstance(source, Exportable):
        raise ArgumentTypeError(
            "expected a tf.Graph, a GraphDef, a GraphIr or a ConcreteFunction, "
            f"got {type(source).__name__}"
        )
    return source.to_graph_def()


def imported(graph_def: GraphDef) -> tf.Graph:
    with tf.Graph().as_default() as graph:
        try:
            tf.graph_util.import_graph_def(graph_def, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise GraphError(str(error)) from None
    return graph


def read_nodes(
    protos: Iterable[NodeDef], resolve: Callable[[str], Edge] = tensor_names.edge
) -> Nodes:
    nodes: Nodes = {}
    for proto in protos:
        node = Node(proto, [], [])
        for name in proto.input:
            if name[:1] == "^":
                node.controls.append(name[1:])
            else:
                node.inputs.append(resolve(name))
        if nodes.setdefault(proto.name, node) is not node:
            raise GraphError(f"two nodes are called {proto.name!r}")
    needs = {name: node.needs for name, node in nodes.items()}
    loops = {name for name, node in nodes.items() if describe(node.proto.op).has(Trait.BACK_EDGE)}
    return {name: nodes[name] for name in in_order(needs, loops)}


def in_order(needs: Mapping[str, Sequence[str]], late: set[str]) -> list[str]:
    """Puts each name after those that it needs, unless they are `late`. Keeps any other order."""
    done: dict[str, None] = {}
    for root in needs:
        path: dict[str, Iterator[str]] = {} if root in done else {root: iter(needs[root])}
        while path:
            name = next(reversed(path))
            for need in path[name]:
                if need not in needs:
                    raise GraphError(f"node {name!r} needs {need!r}, which is not in the graph")
                if need not in done and need not in late:
                    if need in path:
                        raise GraphError(f"node {need!r} depends on itself")
                    path[need] = iter(needs[need])
                    break
            else:
                done[path.popitem()[0]] = None
    return list(done)


def reachable(roots: Iterable[str], needs: Callable[[str], Iterable[str]]) -> set[str]:
    found, pending = set(), list(roots)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += needs(name)
    return found
