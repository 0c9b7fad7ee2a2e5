"""What the search reads from a graph: what its inputs are used for, and what its outputs need."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import judge
from tfops.graphs import graph_defs, tensor_names
from tfops.graphs.library import called_functions
from tfops.ir import GraphIr, NodeIr, TensorIr, records
from tfops.ir.convert import export
from tfops.ir.nodes import index_of
from tfops.ir.records import Record
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait
from tfops.shapes.graph import GraphShapes, infer

# The names that op definitions give to the inputs whose values decide the size of a result.
_SIZE_ARGUMENTS = frozenset(
    """crop_size delta dense_shape depth dims input_sizes limit multiples num num_elements
    num_samples num_segments output_shape paddings shape size""".split()  # noqa: SIM905
)


class Analysis:
    def __init__(self, graph: GraphIr) -> None:
        self.graph = graph
        self._inferred: tuple[str, GraphShapes] | None = None
        self._always_runs = index_of(graph).frames.always_runs
        self._position = {node.name: index for index, node in enumerate(graph.nodes)}

    def shapes(self, stated: Mapping[str, Sequence[Any]]) -> GraphShapes:
        """Infers them for these shapes of tensors. The last answer is kept for a later check."""
        if self._inferred is None or self._inferred[0] != str(stated):
            self._inferred = str(stated), infer(export.outline(self.graph), stated)
        return self._inferred[1]

    def ancestors(
        self, tensors: Iterable[str], only_floats: bool = False, fed: Iterable[str] = ()
    ) -> list[NodeIr]:
        """Returns the nodes whose values these tensors are made from, in dependency order.

        A signature may feed an inner tensor. What lies before those that are `fed` is left out.
        """
        cuts = {self._producer(self.graph.tensor(name)) for name in fed}

        def sources(name: str) -> list[str]:
            inputs = () if name in cuts else self.graph.node(name).inputs
            return [self._producer(x) for x in inputs if not only_floats or _may_round(x.dtype)]

        roots = (self._producer(self.graph.tensor(name)) for name in tensors)
        return self._in_order(graph_defs.reachable(roots, sources))

    def readers(self, tensor: str, through_floats: bool) -> list[NodeIr]:
        """Returns the nodes that depend on the tensor's values, and not only on its shape."""

        def onward(name: str) -> list[str]:
            node = self.graph.node(name)
            if describe(node.op_type).has(Trait.READS_SHAPE):
                return []
            passed = (x for x in node.outputs if through_floats or not x.dtype.is_floating)
            return [reader.name for x in passed for reader in self.graph.consumers(x)]

        start = self._producer(self.graph.tensor(tensor))
        return self._in_order(graph_defs.reachable([start], onward))

    def reads_data(self, tensor: str) -> bool:
        """Whether it comes from a training pipeline, which cannot serve as an input's default."""
        return any(
            describe(node.op_type).has(Trait.YIELDS_DATA) for node in self.ancestors([tensor])
        )

    def with_bodies(self, nodes: Iterable[NodeIr]) -> Iterator[tuple[GraphIr, NodeIr]]:
        """Yields these nodes and those of the functions that they call, each with its graph."""
        listed = list(nodes)
        yield from ((self.graph, node) for node in listed)
        if self.graph.functions:
            names = called_functions(map(light_node_def, listed))
            for name in sorted(index_of(self.graph).library.used_by(names)):
                body = self.graph.function(name).graph
                yield from ((body, node) for node in body.nodes)

    def tolerance(self, tensors: Iterable[str], through_choices: bool = False) -> float:
        """That of the coarsest dtype in which these tensors are computed. An input is exact.

        What lies before an integer or a bool counts only `through_choices`.
        """
        names = list(tensors)
        dtypes = {self.graph.tensor(name).dtype for name in names}
        for _, node in self.with_bodies(self.ancestors(names, only_floats=not through_choices)):
            if not describe(node.op_type).has(Trait.PLACEHOLDER, Trait.IDENTITY):
                dtypes.update(x.dtype for x in node.outputs)
        return max(judge.TOLERANCES.get(dtype.name, 0.0) for dtype in dtypes)

    def rows(self, tensor: str) -> int | None:
        """Returns the length of the shortest table for which an integer input gives indices."""
        readers = self.readers(tensor, through_floats=False)
        names, lengths = {node.name for node in readers}, list[int | None]()
        for node in (each for each in readers if describe(each.op_type).has(Trait.GATHERS)):
            table, indices, *axis = node.inputs
            shape = table.variable_shape or table.symbolic.static_shape
            at = self.graph.constant(axis[0]) if axis else np.zeros((), int)
            if shape and at is not None and self._producer(table) not in names:
                # Each index of a GatherNd has a coordinate for several axes.
                sizes = indices.symbolic.static_shape if node.op_type.endswith("Nd") else None
                lengths += shape[at.item() :][: (sizes and sizes[-1]) or 1]
        return min(filter(None, lengths), default=None)

    def decides_sizes(self, tensor: str) -> bool:
        """Whether an input's values may set the size of a tensor, and so the memory of a run."""
        readers = self.readers(tensor, through_floats=True)
        names = {n.name for n in readers if not describe(n.op_type).has(Trait.READS_SHAPE)}
        return any(
            self._producer(x) in names
            for node in readers
            for x in inputs_named(node, _SIZE_ARGUMENTS)
        )

    def predicates(self, nodes: Iterable[NodeIr]) -> dict[str, str]:
        """Returns the tensors that choose among branches, each with one of those branches."""
        found = {}
        for node in nodes:
            op = describe(node.op_type)
            if op.has(Trait.BRANCH, Trait.SWITCH):
                chooser = node.inputs[-1 if op.has(Trait.SWITCH) else 0]
                source = self.graph.producer(chooser)
                if self._always_runs(source.name) and self.graph.constant(chooser) is None:
                    found[tensor_names.of(source.name, source.outputs.index(chooser))] = node.name
        return found

    def inner_tensors(self, fetches: Iterable[str], fed: Collection[str]) -> dict[str, TensorIr]:
        """Returns the tensors that these are made from, and that have a value in every run."""
        found = {}
        inputs = {self._producer(self.graph.tensor(name)) for name in fed}
        for node in self.ancestors(fetches, fed=fed):
            is_source = describe(node.op_type).has(Trait.PLACEHOLDER, Trait.VARIABLE)
            is_source |= node.name in inputs
            for slot, x in enumerate(node.outputs if self._always_runs(node.name) else ()):
                name, is_plain = (
                    tensor_names.of(node.name, slot),
                    x.dtype not in (tf.resource, tf.variant),
                )
                is_used = slot == 0 or self.graph.consumers(x)
                if is_plain and is_used and not is_source and self.graph.tensor(name) == x:
                    found[name] = x
        return found | {name: self.graph.tensor(name) for name in fetches}

    def _producer(self, tensor: TensorIr) -> str:
        return self.graph.producer(tensor).name

    def _in_order(self, names: Iterable[str]) -> list[NodeIr]:
        return [self.graph.node(name) for name in sorted(names, key=self._position.__getitem__)]


def _may_round(dtype: tf.DType) -> bool:
    return not (dtype.is_integer or dtype in (tf.bool, tf.string))


def inputs_named(node: NodeIr, names: Collection[str]) -> Iterator[TensorIr]:
    if isinstance(node.operation, Record):
        for arg in records.field_map_of(type(node.operation)).signature.inputs:
            value: Any = getattr(node.operation, arg.python_name, None)
            if arg.name in names and isinstance(value, TensorIr):
                yield value
