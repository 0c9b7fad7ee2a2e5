"""GraphIr: a graph as data, with all that can be done with one."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from tfops.graphs.graph_defs import GraphSource
from tfops.ir.convert import bodies, building, capture, export
from tfops.ir.nodes import FunctionIr, GraphData, NodeIr
from tfops.ir.records import OpIr
from tfops.ir.rewriting import cleanup, edits, extracting
from tfops.ir.rewriting.rules import Rule, rewrite
from tfops.ir.serde import graphs as serde, operations
from tfops.ir.tensors import TensorIr
from tfops.schema.protos import GraphDef
from tfops.types import Output


class GraphIr(GraphData):
    """Immutable, hashable and equal by value. A rewrite returns a new graph."""

    @classmethod
    def from_graph(cls, graph: GraphSource, outputs: Iterable[Any] | None = None) -> Self:
        """Captures a `tf.Graph`, a GraphDef or a ConcreteFunction.

        `outputs` are tensors, Insts, nodes or their names, and only what they need is taken. By
        default they are a function's results, or whatever nothing else in a graph uses.
        """
        return cls(*capture.capture(graph, outputs))

    def to_graph_def(self, *, strip_default_attrs: bool = False) -> GraphDef:
        """Stock nodes only. Without its default attrs, a graph also loads in older runtimes."""
        return export.to_graph_def(self, strip_default_attrs)

    def build(self, inputs: Mapping[str, Any], *, name: str = "import") -> dict[str, Output[Any]]:
        """Adds it to the current graph, or runs it eagerly. Inputs and outputs go by name."""
        return building.build(self, inputs, name)

    def to_json(self) -> str:
        return serde.to_json(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return serde.from_json(cls, text)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON. If that fails, a file that was there is left as it was."""
        serde.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return serde.load(cls, path)

    def add(self, nodes: Iterable[NodeIr]) -> Self:
        return dataclasses.replace(self, nodes=(*self.nodes, *nodes))

    def replace(self, changes: Mapping[str, OpIr | Sequence[OpIr]]) -> Self:
        """Gives nodes other records, whose outputs take the places of the old ones in order.

        Of a list, the last record goes into the node, and the others become new nodes before it.
        """
        return edits.replace(self, changes)

    def replace_functions(self, changes: Mapping[str, GraphIr]) -> Self:
        """Gives functions other bodies, with the same arguments and the same dtypes of results."""
        return edits.with_functions(self, bodies.with_bodies(self, changes))

    def redirect(self, uses: Mapping[TensorIr, TensorIr]) -> Self:
        """Whatever read a key reads its value instead, except the node that yields the value."""
        return edits.redirect(self, uses)

    def rewrite(self, *rules: Rule) -> Self:
        """Applies the rules until none matches, in functions too. Unused nodes go."""
        return rewrite(self, rules)

    def extract(
        self, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None
    ) -> Self:
        """The part between these tensors. The inputs become placeholders of the same names."""
        return extracting.extract(self, inputs, outputs)

    def prune(self) -> Self:
        """Keeps the inputs, and what outputs and targets need. Waits for constants are dropped."""
        return cleanup.prune(self)

    def merge_equal(self) -> Self:
        """Keeps one of each set of stateless nodes that compute the same from the same."""
        return cleanup.merge_equal(self)


# These two are lower in the order of imports than what their methods need.
FunctionIr._read_body = functools.partial(bodies.as_graph, GraphIr)
OpIr._codec = operations
