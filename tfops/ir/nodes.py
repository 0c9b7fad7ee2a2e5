"""A graph as data, and the questions that can be asked of it."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import tensorflow as tf

from tfops.errors import ArgumentTypeError, GraphError
from tfops.graphs import graph_defs, tensor_names
from tfops.graphs.frames import Frames
from tfops.graphs.library import Library
from tfops.ir import records
from tfops.ir.attr_values import RawAttrs
from tfops.ir.records import NewId, OpIr, Record
from tfops.ir.tensors import TensorIr
from tfops.runtime.registry import describe
from tfops.schema.protos import FunctionDef
from tfops.schema.traits import Trait
from tfops.types import Array


@dataclass(frozen=True, slots=True)
class NodeIr:
    """A node of a graph: its name, its place, and the record of its op."""

    name: str
    device: str
    control_inputs: tuple[str, ...]
    operation: OpIr
    extra_attrs: RawAttrs = ()  # those that the op's definition lacks, such as `_class`

    def __post_init__(self) -> None:
        if not isinstance(self.operation, OpIr):
            got = type(self.operation).__name__
            raise ArgumentTypeError(f"node {self.name!r}: expected an op's record, got {got}")
        object.__setattr__(self, "control_inputs", tuple(self.control_inputs))

    @property
    def op_type(self) -> str:
        """The name of its op, such as "MatMul"."""
        return records.op_type_of(self.operation)

    @property
    def inputs(self) -> tuple[TensorIr, ...]:
        """The tensors that it reads, in order. A list counts item by item."""
        return records.inputs_of(self.operation)

    @property
    def outputs(self) -> tuple[TensorIr, ...]:
        """The tensors that it yields, in order. A list counts item by item."""
        return records.outputs_of(self.operation)


class OutputIr(NamedTuple):
    """An output of a graph, and the name under which it is exported."""

    name: str  # as in "logits:0"; an export keeps it, whichever node comes to compute the tensor
    tensor: TensorIr


@dataclass(frozen=True, repr=False)
class FunctionData:
    """The base of FunctionIr, as GraphData is that of GraphIr."""

    name: str
    data: bytes  # the FunctionDef
    gradient: str = ""  # the function that is registered as its gradient
    gradient_of: tuple[str, ...] = ()  # the custom gradients that it computes, by their names
    _scope: _Scope | None = field(default=None, init=False, compare=False)

    @classmethod
    def of(cls, function: FunctionDef, gradient: str = "") -> Self:
        """Makes one from a FunctionDef, and the name of its gradient function if it has one."""
        return cls(
            function.signature.name, function.SerializeToString(deterministic=True), gradient
        )

    def definition(self) -> FunctionDef:
        """Returns a copy of its FunctionDef."""
        return FunctionDef.FromString(self.data)

    @classmethod
    def _like(cls, other: FunctionData) -> Self:
        return cls(other.name, other.data, other.gradient, other.gradient_of)

    @property
    def graph(self) -> GraphData:
        raise NotImplementedError

    def _context(self) -> tuple[Library, int]:
        """Returns the functions that it may call, and the version of its graph."""
        scope = self._scope or _Scope(type(self), (self,), tf.version.GRAPH_DEF_VERSION)
        return scope.library, scope.version

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.data, self.gradient, self.gradient_of)

    def __repr__(self) -> str:
        return f"<function {self.name!r}>"


class _Scope:
    """What a function needs of its graph: the functions that it may call, and the version."""

    def __init__(
        self, kind: type[FunctionData], functions: tuple[FunctionData, ...], version: int
    ) -> None:
        self.version = version
        self.functions = tuple(map(kind._like, functions))
        for function in self.functions:
            object.__setattr__(function, "_scope", self)

    @classmethod
    def of(
        cls, kind: type[FunctionData], functions: tuple[FunctionData, ...], version: int
    ) -> _Scope:
        """The one that they have, if it still fits, so that a rewrite reads none of them again."""
        scope = functions[0]._scope if functions and type(functions[0]) is kind else None
        fits = scope is not None and (scope.functions, scope.version) == (functions, version)
        return scope if scope and fits else cls(kind, functions, version)

    @cached_property
    def library(self) -> Library:
        return library_of(self.functions)


def library_of(functions: Sequence[FunctionData]) -> Library:
    library = Library(function.definition() for function in functions)
    library.gradients = {f.name: f.gradient for f in functions if f.gradient}
    library.custom_gradients = {name: f.name for f in functions for name in f.gradient_of}
    return library


def functions_of(library: Library) -> list[FunctionData]:
    computed: dict[str, list[str]] = {}
    for gradient, name in sorted(library.custom_gradients.items()):
        computed.setdefault(name, []).append(gradient)
    return [
        dataclasses.replace(
            FunctionData.of(function, library.gradients.get(name, "")),
            gradient_of=tuple(computed.get(name, ())),
        )
        for name, function in sorted(library.functions.items())
    ]


@dataclass(frozen=True, repr=False)
class GraphData:
    """Making one checks that it holds together, and puts the nodes in dependency order."""

    nodes: tuple[NodeIr, ...]
    outputs: tuple[OutputIr, ...] = ()
    targets: tuple[str, ...] = ()  # nodes that are run for their effect
    functions: tuple[FunctionData, ...] = ()
    version: int = tf.version.GRAPH_DEF_VERSION  # of the TensorFlow that wrote the nodes
    min_consumer: int = 0  # the oldest such version that may run them
    bad_consumers: tuple[int, ...] = ()  # and any later ones that may not

    _function_class: ClassVar[type[FunctionData]] = FunctionData

    def __post_init__(self) -> None:
        object.__setattr__(self, "outputs", tuple(OutputIr(*output) for output in self.outputs))
        for name in ("nodes", "targets", "functions", "bad_consumers"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "functions", self._index.scope.functions)
        object.__setattr__(self, "nodes", in_order(self._index.by_name, self._index.producers))
        for node in self.nodes:
            for tensor in node.inputs:
                self._place(tensor, f"node {node.name!r} reads")
        for name, tensor in self.outputs:
            self._place(tensor, f"the output {name!r} is")
        for name in self.targets:
            self.node(name)

    @property
    def operations(self) -> tuple[OpIr, ...]:
        """The records of its nodes, in order."""
        return tuple(node.operation for node in self.nodes)

    @cached_property
    def inputs(self) -> Mapping[str, TensorIr]:
        """The placeholders' tensors, by name."""
        found = (node for node in self.nodes if describe(node.op_type).has(Trait.PLACEHOLDER))
        return MappingProxyType({tensor_names.of(node.name): node.outputs[0] for node in found})

    def node(self, name: str) -> NodeIr:
        """Returns the node of this name, or raises a GraphError."""
        if name not in self._index.by_name:
            raise GraphError(f"the graph has no node {name!r}")
        return self._index.by_name[name]

    def function(self, name: str) -> FunctionData:
        """Returns the function of this name, or raises a GraphError."""
        for function in self.functions:
            if function.name == name:
                return function
        raise GraphError(f"the graph has no function {name!r}")

    def tensor(self, name: str) -> TensorIr:
        """Returns a tensor by an output's name or as "node:index", or raises a GraphError."""
        node, index = edge = tensor_names.edge(name)
        if edge in self._index.named_outputs:
            return self._index.named_outputs[edge]
        if index >= len(self.node(node).outputs):
            raise GraphError(f"the graph has no tensor {name!r}")
        return self.node(node).outputs[index]

    def producer(self, tensor: TensorIr) -> NodeIr:
        """Returns the node that yields the tensor, or raises a GraphError."""
        return self._place(tensor, "there is")[0]

    def consumers(self, tensor: TensorIr) -> tuple[NodeIr, ...]:
        """Returns the nodes that read the tensor, each once, in the graph's order."""
        self.producer(tensor)
        return tuple(self._consumers.get(tensor.id, ()))

    def constant(self, tensor: TensorIr) -> Array | None:
        """Returns a Const's read-only value, seen through Identity nodes, or else None."""
        node = self.producer(origin(tensor, self.producer))
        if describe(node.op_type).has(Trait.CONSTANT) and isinstance(node.operation, Record):
            return records.attrs_of(node.operation)["value"].numpy()  # type: ignore[no-any-return]
        return None

    def new_ids(self) -> NewId:
        """Returns a `new_id` for `create`, which gives ids that this graph does not use."""
        return itertools.count(max(self._index.producers, default=-1) + 1).__next__

    def __repr__(self) -> str:
        inputs, outputs = dict(self.inputs), dict(self.outputs)
        return f"<{type(self).__name__} of {len(self.nodes)} nodes, from {inputs} to {outputs}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, f.name) for f in dataclasses.fields(self))

    def _place(self, tensor: TensorIr, context: str) -> tuple[NodeIr, int]:
        place = self._index.producers.get(getattr(tensor, "id", -1))
        made = place and place[0].outputs[place[1]]
        if place is None or not (made is tensor or made == tensor):
            raise GraphError(f"{context} {tensor!r}, which no node of this graph yields")
        return place

    @cached_property
    def _consumers(self) -> dict[int, list[NodeIr]]:
        found: dict[int, list[NodeIr]] = {}
        for node in self.nodes:
            for id in {tensor.id for tensor in node.inputs}:
                found.setdefault(id, []).append(node)
        return found

    @cached_property
    def _index(self) -> GraphIndex:
        return GraphIndex(self)


class GraphIndex:
    """The tables by which a graph's parts are looked up."""

    def __init__(self, graph: GraphData) -> None:
        self.by_name = by_name(graph.nodes)
        self.producers = producers(graph.nodes)
        self.named_outputs = {tensor_names.edge(name): tensor for name, tensor in graph.outputs}
        self.scope = _Scope.of(graph._function_class, graph.functions, graph.version)
        self.is_pruned = False  # whether it is known to have no unused node or function
        self.annotated = b""  # its GraphDef with shapes, once `round_trip` has worked that out

    @cached_property
    def frames(self) -> Frames:
        frames = Frames()
        for node in in_order(self.by_name, self.producers):
            sources = [self.producers[tensor.id][0].name for tensor in node.inputs]
            frames.note(node.name, node.op_type, sources, node.control_inputs)
        return frames

    @property
    def library(self) -> Library:
        return self.scope.library


def index_of(graph: GraphData) -> GraphIndex:
    return graph._index


def by_name(nodes: Iterable[NodeIr]) -> dict[str, NodeIr]:
    found: dict[str, NodeIr] = {}
    for node in nodes:
        if node.name in found:
            raise GraphError(f"two nodes are called {node.name!r}")
        found[node.name] = node
    return found


def producers(nodes: Iterable[NodeIr]) -> dict[int, tuple[NodeIr, int]]:
    found: dict[int, tuple[NodeIr, int]] = {}
    for node in nodes:
        for index, tensor in enumerate(node.outputs):
            if tensor.id in found:
                other = found[tensor.id][0].name
                raise GraphError(f"nodes {other!r} and {node.name!r} both yield the id {tensor.id}")
            found[tensor.id] = node, index
    return found


def origin(
    tensor: TensorIr,
    producer: Callable[[TensorIr], NodeIr],
    is_open: Callable[[NodeIr], bool] = lambda node: True,
) -> TensorIr:
    """Follows a tensor back through the Identity nodes that are open."""
    while describe((node := producer(tensor)).op_type).has(Trait.IDENTITY) and is_open(node):
        tensor = node.inputs[[output.id for output in node.outputs].index(tensor.id)]
    return tensor


def needs(node: NodeIr, sources: Mapping[int, tuple[NodeIr, int]]) -> list[str]:
    for tensor in node.inputs:
        if tensor.id not in sources:
            raise GraphError(f"node {node.name!r} reads {tensor!r}, which no node yields")
    return [*(sources[tensor.id][0].name for tensor in node.inputs), *node.control_inputs]


def in_order(
    nodes: Mapping[str, NodeIr], sources: Mapping[int, tuple[NodeIr, int]]
) -> tuple[NodeIr, ...]:
    late = {name for name, node in nodes.items() if describe(node.op_type).has(Trait.BACK_EDGE)}
    order = graph_defs.in_order({name: needs(node, sources) for name, node in nodes.items()}, late)
    return tuple(nodes[name] for name in order)


def op_types(graph: GraphData) -> set[str]:
    """Returns the ops of its nodes, and of those in its functions."""
    functions = index_of(graph).library.functions.values()
    return {node.op_type for node in graph.nodes} | {n.op for f in functions for n in f.node_def}
