"""`infer`: the symbolic shape of every tensor of a graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from tfops import autograph
from tfops.errors import ArgumentTypeError, ArgumentValueError, Error
from tfops.graphs import elements, graph_defs, tensor_names
from tfops.graphs.graph_defs import GraphSource, Node
from tfops.graphs.library import Library
from tfops.graphs.tensor_names import Edge
from tfops.runtime.calls.sources import DIM_NAMES_ATTR
from tfops.runtime.registry import describe
from tfops.schema import kinds, text
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait
from tfops.shapes import records
from tfops.shapes.conditions import Condition, SymbolGen
from tfops.shapes.errors import ErrorKind, InferShapesError
from tfops.shapes.expr import Size
from tfops.shapes.tensor import StaticShape, SymTensor
from tfops.shapes.walker import Walker

InputShapes: TypeAlias = Mapping[Any, Sequence[Size | str | None] | SymTensor]


@autograph.leave_alone
class GraphShapes(Mapping[str, SymTensor]):
    """A SymTensor for each tensor's name. A tensor itself, or a node's name, is a key too."""

    def __init__(
        self, outputs: Mapping[str, list[SymTensor]], conditions: Sequence[Condition]
    ) -> None:
        self._outputs = outputs
        # What must hold for the graph to run. None of it is assumed in other tensors' shapes.
        self.conditions = tuple(dict.fromkeys(conditions))

    def __getitem__(self, key: object) -> SymTensor:
        name, index = _edge(key)
        if index >= len(self._outputs.get(name, ())):
            raise KeyError(key)
        return self._outputs[name][index]

    def outputs_of(self, node: str) -> tuple[SymTensor, ...]:
        """Returns the SymTensors of all outputs of the node of this name."""
        return tuple(self._outputs[node])

    def __iter__(self) -> Iterator[str]:
        return (
            tensor_names.of(name, i)
            for name, found in self._outputs.items()
            for i in range(len(found))
        )

    def __len__(self) -> int:
        return sum(map(len, self._outputs.values()))


def infer(graph: GraphSource, inputs: InputShapes | None = None) -> GraphShapes:
    """Infers the symbolic shape of every tensor in a graph.

    Args:
        graph: A `tf.Graph`, a GraphDef, a GraphIr or a ConcreteFunction.
        inputs: Shapes for tensors, in which a string is a symbol. Otherwise a placeholder's open
            sizes have the names that `tfops.placeholder` got, or else names like `x[0]`.

    Returns:
        A SymTensor for each tensor, and the conditions on the symbols.

    Raises:
        InferShapesError: A node cannot run, whatever the symbols stand for.

    >>> with tf.Graph().as_default() as graph:
    ...     y = ops.tile(tfops.placeholder(tfops.float32, ["n"]), [2], name="y")
    >>> print(shapes.infer(graph)["y"])
    [2*n]
    """
    graph_def = graph_defs.graph_def_of(graph)
    nodes = graph_defs.read_nodes(graph_def.node)
    library = Library(graph_def.library.function)
    found, walker = walked(graph_def, nodes, library, inputs or {}, strict=True)
    return GraphShapes(found, walker.sym_gen.conditions)


def lenient_shapes(
    graph_def: GraphDef, nodes: Mapping[str, Node], library: Library
) -> dict[str, list[SymTensor]]:
    """The outputs of each node, which are unknown for one that cannot run."""
    return walked(graph_def, nodes, library, {}, strict=False)[0]


def walked(
    graph_def: GraphDef,
    nodes: Mapping[str, Node],
    library: Library,
    inputs: InputShapes,
    strict: bool,
) -> tuple[dict[str, list[SymTensor]], Walker]:
    """If a recorded shape proves stale, it starts again, since it may have believed others."""
    walker = Walker(library, SymbolGen())
    while True:
        doubted = walker.doubts_records
        given = starting_points(nodes, inputs, walker, graph_def.versions.producer)
        try:
            found = walker.walk(nodes, given, strict)
        except InferShapesError:
            if walker.doubts_records == doubted:
                raise
        if walker.doubts_records == doubted:
            return found, walker
        walker = Walker(library, SymbolGen(), doubts_records=True)


def starting_points(
    nodes: Mapping[str, Node], inputs: InputShapes, walker: Walker, producer: int
) -> dict[Edge, SymTensor]:
    """The placeholders, and the other tensors that `inputs` names."""
    declared = {
        (name, 0): _declared(node, producer)
        for name, node in nodes.items()
        if describe(node.proto.op).has(Trait.PLACEHOLDER)
    }
    given = dict(declared)
    counts = walker.output_counts(nodes) if inputs else {}
    for key, shape in inputs.items():
        name, index = edge = _edge(key)
        if index >= counts.get(name, 0):
            known = ", ".join(repr(name) for name, _ in declared) or "none"
            raise ArgumentValueError(f"the graph has no tensor {key!r}; its inputs are {known}")
        stated = len(walker.sym_gen.conditions)
        try:
            given[edge] = _given(name, shape, declared.get(edge), walker.sym_gen)
        except Error as error:
            raise error.within(f"input {name!r}") from None
        new = walker.sym_gen.conditions[stated:]
        walker.sym_gen.conditions[stated:] = [dataclasses.replace(c, node=name) for c in new]
    return given


def _edge(key: object) -> Edge:
    name, *others = elements.names_of(key)
    if others:
        raise ArgumentTypeError(
            f"{key!r} has {1 + len(others)} outputs; use one of them as the key"
        )
    return tensor_names.edge(name)


def _declared(node: Node, producer: int) -> SymTensor:
    proto = node.proto
    shape: StaticShape = (
        kinds.check_shape(proto.attr["shape"].shape) if "shape" in proto.attr else None
    )
    # An import merges the recorded shape in, and a session then holds the feeds to both.
    [recorded, *_] = [*records.recorded_shapes(proto.attr), None]
    is_old = describe(proto.op).has(Trait.OLD_SHAPE_ATTR) and producer < 22
    if shape is None or (shape == () and (is_old or recorded)):
        shape = recorded
    elif recorded is not None and tf.TensorShape(shape).is_compatible_with(recorded):
        shape = tuple(tf.TensorShape(shape).merge_with(recorded).as_list())
    if shape is None:
        return SymTensor.unknown(f"the placeholder {proto.name!r} has no rank")
    texts = proto.attr[DIM_NAMES_ATTR].list.s if DIM_NAMES_ATTR in proto.attr else []
    names = dict(enumerate(map(text.to_text, texts)))
    return SymTensor.from_shape(
        (names.get(axis) or f"{proto.name}[{axis}]") if size is None else size
        for axis, size in enumerate(shape)
    )


def _given(
    name: str,
    shape: Sequence[Size | str | None] | SymTensor,
    declared: SymTensor | None,
    sym_gen: SymbolGen,
) -> SymTensor:
    """A size given as None stays as the placeholder has it."""
    own = declared.shape if declared else None
    if isinstance(shape, SymTensor):
        tensor = shape
    elif isinstance(shape, str) or not hasattr(shape, "__iter__"):
        raise InferShapesError(ErrorKind.INVALID_VALUE, f"{shape!r} is no list of sizes")
    else:
        usual = dict(enumerate(own or ()))
        tensor = SymTensor.from_shape(
            usual.get(axis, f"{name}[{axis}]") if size is None else size
            for axis, size in enumerate(shape)
        )
    if own is None or tensor.shape is None:
        return tensor
    if len(own) != len(tensor.shape):
        raise InferShapesError(ErrorKind.RANK, f"the placeholder is {declared}, not {tensor}")
    pairs = zip(tensor.shape, own, strict=True)
    try:
        sizes = [sym_gen.equal(new, old) if isinstance(old, int) else new for new, old in pairs]
    except InferShapesError as error:
        raise error.within(f"the placeholder is {declared}, not {tensor}") from None
    return dataclasses.replace(tensor, shape=tuple(sizes))
